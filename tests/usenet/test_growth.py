"""Ten times the input costs at most fifteen times the work, from the NZB to the library's names."""

from pathlib import Path, PurePath

import pytest

from nooklet.demo.provider import DemoProvider
from nooklet.library.naming import LibraryRoots, lay_out_release
from nooklet.usenet.transfer import staging
from nooklet.usenet.transfer.transfer import TransferOptions
from tests.support.archives import make_par2, make_rar, video
from tests.support.transfers import Release
from tests.support.work import assert_linear, counting_lines

FEW = 12
ROOTS = LibraryRoots(Path("Movies"), Path("TV"), Path("Other"))


def code(number):
    return f"S{number // 50 + 1:02}E{number % 50 + 1:02}"


def episodes(count, ending="mkv"):
    return {f"Show.{code(number)}.{ending}": video(600, seed=f"{number}{ending}") for number in range(count)}


def loose_files(release, count):
    release.post(files := episodes(count) | episodes(count, "sample.mkv"))
    return files, []


def protected_files(release, count):
    release.post((files := episodes(count)) | make_par2("Show", files, slice_bytes=600, blocks=count // 5))
    return files, release.ids(".mkv")[::6]


def a_set_for_each_file(release, count):
    release.post(files := episodes(count), article_bytes=300)
    for name, content in files.items():
        release.post(make_par2(name, {name: content}, slice_bytes=300, blocks=1))
    return files, [release.posted[name].ids[1] for name in list(files)[::6]]


def volumes(release, count):
    files = {"Film.mkv": video(count * 2000)}
    packed = make_rar("Film", files, volume_bytes=2400, password="heron")
    release.options = TransferOptions("Film 2020", ["heron"])
    release.post(packed, article_bytes=600)
    release.post(make_par2("Film", packed, slice_bytes=600, blocks=count // 2))
    return files, [file.ids[1] for file in list(release.posted.values())[: len(packed) - 1 : 4]]


def members(release, count):
    release.post(make_rar("Show", files := episodes(count), volume_bytes=2000))
    return files, []


def segments(release, count):
    packed = make_rar("Film", files := {"Film.mkv": video(count * 2000)})
    release.post(packed, article_bytes=500)
    release.post(make_par2("Film", packed, slice_bytes=500, blocks=count))
    return files, release.ids(".rar")[5:-5:8]


@pytest.mark.parametrize(
    "shape", [loose_files, protected_files, a_set_for_each_file, volumes, members, segments]
)
async def test_a_transfer_and_its_finishing(tmp_path, no_threads, monkeypatch, shape):
    monkeypatch.setattr(staging.durable, "sync", lambda *_, **__: None)  # it only takes time
    monkeypatch.setattr(
        "nooklet.usenet.transfer.transfer._ESTIMATE_INTERVAL", 3600
    )  # as it goes by the clock
    counts = []
    for count in (FEW, 10 * FEW):
        (folder := tmp_path / str(count)).mkdir()
        files, lost = shape(release := Release(folder), count)
        with DemoProvider(release.spool, missing=set(lost)) as provider, counting_lines() as lines:
            manifest = await release.transfer(provider).run()
            delivered = release.finish()[1]
        assert (delivered, manifest.damaged) == (files, bool(lost))
        counts.append(lines)
    assert_linear(*counts)


@pytest.mark.parametrize(
    "names",
    [
        ["Show.{code}.mkv", "Show.{code}.en.srt", "Show.{code}.sample.mkv"],
        ["Show.{code}.720p.mkv", "Subs/{code}.srt"],
        ["Show.{code}/video.mkv", "Show.{code}/video.srt", "Show.{code}/English.srt"],
        ["Show.{code}.mkv", "Subs/Show.{code}/2_English.srt"],
        ["Show.S01E01.mkv", "Subs/{number}/English.srt"],
        ["Film.{number}.{year}.1080p.mkv", "Subs/Other.{year}.srt"],
    ],
    ids=" ".join,
)
def test_naming(names):
    counts = []
    for count in (FEW, 10 * FEW):
        files = {
            PurePath(name.format(code=code(number), number=number, year=1920 + number // 2)): size
            for name, size in zip(names, (1000, 10, 10), strict=False)
            for number in range(count)
        }
        with counting_lines() as lines:
            layout = lay_out_release(files, "Collection", ROOTS)
        assert layout.identities
        counts.append(lines)
    assert_linear(*counts)
