import pytest

from nooklet.runtime.faults import ContentFault
from tests.support.archives import make_par2, make_rar, video

FILM = video()
HASH = "a3f9c2e81b7d4f60a3f9"


def test_hostile_and_repeated_names_land_safely_inside_the_result(job):
    names = ["../up.txt", "/top.txt", "", "a", "A/b.txt", "a\\B.txt", "x" * 300 + ".txt", "d/" * 400 + "deep"]
    job.post({name: name.encode() + b"." for name in names}).post({"x" * 301 + ".txt": b"again"})
    assert set(job.result()) == {
        "up.txt",
        "top.txt",
        "unnamed",
        "a (2)",
        "A/b.txt",
        "A/B (2).txt",
        "x" * 251 + ".txt",
        "x" * 247 + " (2).txt",
        "deep",
    }


@pytest.mark.parametrize(
    ("signature", "suffix"),
    [
        (b"\x1a\x45\xdf\xa3", ".mkv"),
        (b"\0\0\0\x20ftypisom", ".mp4"),
        (b"RIFF\0\0\0\0AVI ", ".avi"),
        ((b"G" + bytes(187)) * 5, ".ts"),
    ],
    ids=["mkv", "mp4", "avi", "ts"],
)
@pytest.mark.parametrize("name", [HASH, f"{HASH}.mkv", "video"])
def test_a_lone_unnamed_video_takes_the_title(job, name, signature, suffix):
    film = video(signature=signature)
    assert job.post({name: film}).result(title="AC/DC Live 1991") == {f"AC_DC Live 1991{suffix}": film}


def test_subtitles_follow_the_renamed_video_and_a_sample_does_not_hinder_it(job):
    job.post(make_rar("a", {f"{HASH}.mkv": FILM, f"{HASH}.en.srt": b"Hi", "sample.mkv": video(5000)}))
    assert set(job.result(title="Film.2020.mkv")) == {"Film.2020.mkv", "Film.2020.en.srt", "sample.mkv"}


def test_several_unnamed_episodes_only_gain_their_extension(job):
    job.post({f"{HASH}1": video(seed=1), f"{HASH}2": video(seed=2)})
    assert set(job.result()) == {f"{HASH}1.mkv", f"{HASH}2.mkv"}


def test_a_well_named_video_keeps_its_name(job):
    assert set(job.post({"Other.Name.2019.mkv": FILM}).result()) == {"Other.Name.2019.mkv"}


@pytest.mark.parametrize(
    ("files", "title"),
    [
        ({"Film.mkv.exe": b"MZ"}, "Film"),
        ({"Issue 1.cbz.lnk": b"L"}, "Issue 1"),
        ({"Codec.scr": b"MZ", "Read me.txt": b"run it"}, "Show.S01E02.1080p.WEB-DL"),
        ({"Film.mkv.exe": b"MZ", "Sample/film-sample.mkv": FILM}, "Film"),
    ],
)
def test_a_program_in_place_of_the_video_fails_the_release(job, files, title):
    assert "holds a program" in job.post(make_rar("a", files)).refusal(ContentFault, title=title)


def test_a_program_beside_the_video_is_left_out_with_a_warning(job):
    assert job.post({"Film.mkv": FILM, "Visit.exe": b"MZ"}).result() == {"Film.mkv": FILM}
    assert job.finish().warnings == ["Left out Visit.exe, which is a program."]


def test_software_that_claims_to_be_nothing_else_is_delivered(job):
    assert job.post({"setup.exe": b"MZ"}).result(title="Some Editor 7.1 x64") == {"setup.exe": b"MZ"}


def test_par2_files_and_finder_clutter_from_an_archive_are_not_kept(job):
    inside = {"Film.mkv": FILM, "__MACOSX/._Film.mkv": b"fork"} | make_par2("Film", {"Film.mkv": FILM})
    assert job.post(make_rar("a", inside)).result() == {"Film.mkv": FILM}


@pytest.mark.parametrize("files", [{}, {"Film.mkv": b""}, {"Film.zip": b"PK\5\6" + bytes(18)}])
def test_an_empty_release_fails(job, files):
    assert "is empty" in job.post(files).refusal(ContentFault)
