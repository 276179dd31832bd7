import tempfile

from nooklet.library.comics.archives import scratch_folder


def test_a_bench_that_a_kill_left_goes_and_one_in_use_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (comic := tmp_path / "Heron 1.cbr").write_bytes(b"pages")
    (left := tmp_path / "nooklet-comic-left").mkdir()
    (left / "comic.rar").symlink_to(comic)

    with scratch_folder() as first, scratch_folder() as second:
        assert set(tmp_path.iterdir()) == {comic, first, second}

    assert list(tmp_path.iterdir()) == [comic]
