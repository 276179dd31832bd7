import io
import os
import random
import stat
import zipfile
from functools import partial
from pathlib import Path

import pytest

from nooklet.runtime import programs as runtime_programs
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.runtime.programs import find_program
from nooklet.usenet.postprocessing import unpacking
from tests.support.archives import make_7z, make_rar, make_spanned_zip, make_zip, video
from tests.support.rar4 import make_rar4

FILM = video(200_000)
FILES = {"Film.mkv": FILM, "Subs/empty.srt": b"", "Subs/-en.srt": b"Hello\n" * 50, "@list.txt": b"x"}
PASSWORD = '-p\xe4 \xdf"\u5bc6 '

WHOLE = {"rar5": make_rar, "rar4": make_rar4, "7z": make_7z, "zip": make_zip}
RAR_SETS = {
    "rar5 volumes": partial(make_rar, volume_bytes=60_000),
    "rar5 solid": partial(make_rar, volume_bytes=60_000, level=3, switches=["-s", "-rr"]),
    "rar4 old names": partial(make_rar4, volume_bytes=60_000),
    "rar4 new names": partial(make_rar4, volume_bytes=60_000, old_names=False),
    "rar4 cut between files": partial(make_rar4, volume_bytes=100_000),
}
SPLIT = RAR_SETS | {
    "rar2": partial(make_rar4, volume_bytes=60_000, numbered=False),
    "7z.001": partial(make_7z, volume_bytes=60_000),
    "zip.001": partial(make_zip, volume_bytes=60_000),
    "z01": make_spanned_zip,
}
LOCKED = {
    "rar": partial(make_rar, password=PASSWORD, volume_bytes=60_000),
    "rar headers": partial(make_rar, password=PASSWORD, hide_names=True, volume_bytes=120_000),
    "7z": partial(make_7z, password=PASSWORD),
    "7z headers": partial(make_7z, password=PASSWORD, hide_names=True, volume_bytes=120_000),
}


def each(makers):
    return pytest.mark.parametrize("make", makers.values(), ids=makers)


def scrambled(files, suffix=""):
    chance = random.Random(1)
    contents = chance.sample(list(files.values()), len(files))
    return {chance.randbytes(12).hex() + suffix: content for content in contents}


def zip_of(*entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, mode, content in entries:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = mode << 16
            archive.writestr(entry, content)
    return {"Film.zip": buffer.getvalue()}


@each(WHOLE | SPLIT)
def test_an_archive_is_replaced_by_what_it_holds(job, make):
    job.post(make("-Film", FILES) | {"Film.nfo": b"notes"})
    assert job.result() == FILES | {"Film.nfo": b"notes"}
    assert job.finish().route == "tools"
    assert job.steps[-1] == ("extracting", 1.0)


@each(WHOLE | RAR_SETS)
@pytest.mark.parametrize("suffix", ["", ".rar", ".mkv"])
def test_scrambled_archives_are_known_and_ordered_by_their_headers(job, make, suffix):
    assert job.post(scrambled(make("Film", FILES), suffix)).result() == FILES


def test_more_than_a_hundred_old_style_volumes_are_followed(job):
    volumes = make_rar4("Film", {"Film.mkv": FILM}, volume_bytes=1900)
    assert job.post(scrambled(volumes)).result() == {"Film.mkv": FILM}


@pytest.mark.parametrize("disguise", [dict, scrambled])
def test_each_set_of_a_season_is_unpacked(job, disguise):
    episodes = {f"Show.S01E0{number}.mkv": video(seed=number) for number in (1, 2, 3)}
    volumes = {}
    for make, (name, content) in zip([make_rar, make_rar, make_rar4], episodes.items(), strict=True):
        volumes |= make(name[:-4], {name: content}, volume_bytes=40_000)
    assert job.post(disguise(volumes)).result() == episodes


def test_a_volume_posted_twice_is_used_once(job):
    volumes = make_rar("Film", FILES, volume_bytes=60_000)
    assert job.post(volumes).post(volumes).result() == FILES


def test_rar_volumes_named_like_pieces_are_not_joined(job):
    volumes = make_rar("Film", FILES, volume_bytes=60_000).values()
    assert job.post({f"Film.{number:03}": data for number, data in enumerate(volumes, 1)}).result() == FILES


def test_a_plain_split_file_is_joined(job):
    job.post({"Film.mkv.002": FILM[90_000:], "Film.mkv.001": FILM[:90_000], "Notes.H.264": b"text"})
    assert job.result() == {"Film.mkv": FILM, "Notes.H.264": b"text"}


def test_a_rar_cut_into_plain_pieces_is_joined_and_unpacked(job):
    data = make_rar("Film", FILES)["Film.rar"]
    assert job.post({"Film.rar.001": data[:90_000], "Film.rar.002": data[90_000:]}).result() == FILES


@pytest.mark.parametrize("numbers", [(1, 3), (2, 3)])
def test_a_plain_split_file_with_a_gap_fails(job, numbers):
    job.post({f"Film.mkv.00{number}": FILM for number in numbers})
    assert "is missing" in job.refusal(ContentFault)


@each({name: make for name, make in SPLIT.items() if name != "rar2"})
@pytest.mark.parametrize("lost", [0, 1, -1])
def test_a_missing_volume_is_named_as_the_cause(job, make, lost):
    volumes = make("Film", FILES)
    del volumes[list(volumes)[lost]]
    assert "is missing" in job.post(volumes).refusal(ContentFault)


@each(WHOLE)
def test_a_crc_error_is_named_as_the_cause(job, make):
    ((name, data),) = make("Film", FILES).items()
    job.post({name: data[:50_000] + b"rot" + data[50_003:]})
    assert "CRC" in job.refusal(ContentFault, passwords=["unneeded"])


@each(WHOLE)
@pytest.mark.parametrize("spoil", [lambda data: data[:50_000], lambda data: b"<html>Removed</html>"])
def test_an_archive_that_is_cut_short_or_no_archive_fails(job, make, spoil):
    ((name, data),) = make("Film", FILES).items()
    assert "cut short" in job.post({name: spoil(data)}).refusal(ContentFault)


@each(LOCKED)
def test_a_locked_archive_waits_for_the_right_password(job, make, monkeypatch):
    job.post(make("Film", FILES))
    monkeypatch.setenv("LC_ALL", "C")
    assert "needs a password" in job.refusal(ContentFault)
    sentence = job.refusal(ContentFault, passwords=["hunter2"])
    assert "is wrong" in sentence
    assert "hunter2" not in sentence
    assert job.result(passwords=["hunter2", "", PASSWORD]) == FILES


def test_a_locked_zip_opens_with_the_second_password(job):
    job.post(make_zip("Film", FILES, password="right"))
    assert "needs a password" in job.refusal(ContentFault)
    assert job.result(passwords=["wrong", "right"]) == FILES


def test_scrambled_volumes_with_locked_headers_are_ordered(job):
    assert job.post(scrambled(LOCKED["rar headers"]("Film", FILES))).result(passwords=[PASSWORD]) == FILES


def test_no_password_reaches_a_command_line_or_an_environment(job, programs, tmp_path):
    job.post(make_rar("a", make_7z("b", FILES, password="secret"), password="secret"))
    programs.only()
    for name in ("unrar", "7zz"):
        programs.script(name, f'(echo {name} "$@"; env) >> "{tmp_path}/seen"; exec {name} "$@"')
    assert job.result(passwords=["secret"]) == FILES
    seen = (tmp_path / "seen").read_text()
    assert "7zz x" in seen
    assert "secret" not in seen


def test_archives_nest_three_deep_and_no_deeper(new_job):
    nested = make_rar("c", make_7z("b", make_zip("a", FILES)), volume_bytes=90_000)
    assert new_job("three").post(nested).result() == FILES
    assert "more than 3 deep" in new_job("four").post(make_zip("d", nested)).refusal(ContentFault)


def test_comics_and_documents_stay_whole(job):
    pages = {"01.jpg": b"page"}
    zipped = make_zip("a", pages)["a.zip"]
    books = {
        "One.cbr": make_rar("a", pages)["a.rar"],
        "Two.cb7": make_7z("a", pages)["a.7z"],
        "a3f9c2e81b7d4f60a3f9.cbz": zipped,
        "a3f9c2e81b7d4f60a3f9.epub": zipped,
        "Drawing.kra": zipped,
    }
    assert job.post(make_rar("Books", books)).result() == books


@pytest.mark.parametrize("name", ["../out.mkv", "a/../../out.mkv", "{tmp}/out.mkv", "C:\\out.mkv", "..\\out"])
@each({"zip": lambda name: zip_of((name, 0o100644, FILM)), "rar": lambda name: make_rar4("a", {name: FILM})})
def test_a_path_that_leads_outside_is_refused(job, tmp_path, make, name):
    assert "leads outside" in job.post(make(name.format(tmp=tmp_path))).refusal(ContentFault)
    assert list(tmp_path.iterdir()) == [job.staging]


@each(
    {
        "rar symlink": lambda: make_rar("a", {"link": Path("Film.mkv")}),
        "7z symlink": lambda: make_7z("a", {"link": Path("Film.mkv")}),
        "zip symlink": lambda: make_zip("a", {"link": Path("Film.mkv")}),
        "rar4 symlink": lambda: make_rar4("a", {"link": b"Film.mkv"}, mode=0o120777),
        "rar reference": lambda: make_rar("a", {"a.mkv": FILM, "b.mkv": FILM}, switches=["-oi"]),
        "zip device": lambda: zip_of(("disk", 0o060644, b"")),
    }
)
def test_links_and_devices_are_refused(job, make):
    assert "a link or a device" in job.post(make()).refusal(ContentFault)


def test_members_get_ordinary_modes_and_names_that_the_disk_accepts(job):
    job.post(zip_of(("a?.mkv", 0o104755, b"1"), ("A_.mkv", 0o100000, b"2"), ("b" * 300, 0o100644, b"3")))
    assert job.result() == {"a_.mkv": b"1", "A_ (2).mkv": b"2", "b" * 255: b"3"}
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (job.staging / "result").iterdir()}
    assert modes == {stat.S_IMODE(job.staging.stat().st_mode) & 0o666}


def test_a_bomb_is_refused_from_its_listing(job, monkeypatch):
    monkeypatch.setattr(unpacking, "ALLOWANCE_BYTES", 1000)
    assert "100 times" in job.post(make_7z("a", {"a.mkv": bytes(2_000_000)})).refusal(ContentFault)


def test_too_many_files_are_refused(job):
    job.post(zip_of(*((str(number), 0o100644, b"") for number in range(20_001))))
    assert "more than 20,000 files" in job.refusal(ContentFault)


@pytest.mark.parametrize("output", ["yes", "echo little"])
def test_output_that_differs_from_the_listing_is_stopped(job, programs, output):
    job.post(make_zip("Film", FILES))
    programs.only()
    programs.script("7zz", f'[ "$1" = x ] && exec {output}; exec 7zz "$@"')
    assert "does not hold what its headers declare" in job.refusal(ContentFault)


def test_a_tool_that_falls_silent_is_stopped(job, programs, monkeypatch, tmp_path):
    job.post(make_rar("Film", FILES))
    monkeypatch.setattr(runtime_programs, "SILENCE_SECONDS", 0.5)
    programs.only()
    programs.script("unrar", f'echo $$ > "{tmp_path}/pid"; exec sleep 60')
    assert "no progress" in job.refusal(InfrastructureFault)
    with pytest.raises(ProcessLookupError):
        os.getpgid(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize(("make", "program"), [(make_rar, "unrar"), (make_7z, "7zz"), (make_zip, "7zz")])
def test_a_missing_unpacker_is_named_and_can_be_installed(job, programs, make, program):
    job.post(make("Film", FILES))
    programs.only("par2")
    assert f"needs {program}" in job.refusal(ConfigurationFault)
    programs.only(program)
    assert job.result() == FILES


def test_7z_stands_in_for_7zz_unless_it_is_p7zip(job, programs):
    job.post(make_7z("Film", FILES))
    programs.only()
    programs.script("7z", "echo 7-Zip 16.02; echo p7zip Version 16.02")
    assert find_program("7zz") is None
    programs.script("7z", 'exec 7zz "$@"')
    assert job.result() == FILES
