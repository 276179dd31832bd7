import hashlib
import re
import struct

import pytest

from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from tests.support.archives import make_par2, make_rar, video
from tests.support.garbling import par2_packets, with_packet

FILM = video()
FILES = {"Film.mkv": FILM, "Subs/Film.srt": b"1\nHello\n" * 100}
HOLED = FILM[:20_000] + bytes(9000) + FILM[29_000:]


@pytest.fixture(scope="module")
def par2():
    return make_par2("Film", FILES, blocks=30)


@pytest.mark.parametrize(
    "arrived",
    [HOLED, bytes(9000) + FILM[9000:], FILM[:90_000], FILM + b"more", b"", None, FILM],
    ids=["hole", "no head", "short", "long", "empty", "lost", "intact after all"],
)
def test_a_damaged_file_is_repaired(job, par2, arrived):
    job.post(FILES, par2=par2, arrived={"Film.mkv": arrived})
    assert job.result() == FILES
    assert job.finish().repaired


def test_repair_reports_its_progress(job, par2):
    job.post(FILES, par2=par2, arrived={"Film.mkv": HOLED}).finish()
    assert job.steps[0] == ("repairing", None)
    assert job.steps[1:]
    assert all(step == "repairing" and 0 <= fraction <= 1 for step, fraction in job.steps[1:])


def test_a_recovery_volume_with_a_hole_still_helps(job, par2):
    holed = {name: data[:-3000] + bytes(3000) if "vol" in name else data for name, data in par2.items()}
    assert job.post(FILES, par2=holed, arrived={"Film.mkv": HOLED}).result() == FILES


def test_too_few_blocks_fail_the_release(job):
    job.post(FILES, par2=make_par2("Film", FILES, blocks=1), arrived={"Film.mkv": HOLED})
    assert "too few recovery blocks" in job.refusal(ContentFault)


def test_a_hole_that_nothing_covers_is_never_delivered(job):
    job.post(FILES, arrived={"Film.mkv": HOLED})
    assert job.refusal(ContentFault) == "Film.mkv is damaged, and no PAR2 file can repair it."


def test_unreadable_par2_files_fail_the_release(job):
    job.post(FILES, par2={"Film.par2": b"PAR2\0PKT" * 50}, arrived={"Film.mkv": HOLED})
    assert "so are the PAR2 files" in job.refusal(ContentFault)


def test_damaged_volumes_are_repaired_and_then_unpacked(job):
    volumes = make_rar("Film", FILES, volume_bytes=40_000)
    job.post(volumes, par2=make_par2("Film", volumes), arrived={"Film.part1.rar": None})
    assert job.result() == FILES


def test_two_sets_may_use_the_same_name(job):
    first, second = {"Film.mkv": video(seed=1)}, {"Film.mkv": FILM}
    job.post(first, par2=make_par2("a", first))
    job.post(second, par2=make_par2("b", second), arrived={"Film.mkv": HOLED})
    assert job.result() == {"Film.mkv": first["Film.mkv"], "Film (2).mkv": FILM}


def renamed_inside(data, old, new):
    """Change a name in a PAR2 file, keeping its packets valid."""
    packets = [packet.replace(old, new) for packet in re.split(b"(?=PAR2\0PKT)", data)[1:]]
    return b"".join(packet[:16] + hashlib.md5(packet[32:]).digest() + packet[32:] for packet in packets)


def test_a_wrong_hash_of_a_sound_slice_does_not_stop_the_repair(job):
    par2 = make_par2("Film", {"Film.mkv": FILM})
    packet = next(each for each in par2_packets(par2["Film.par2"]) if b"IFSC" in each[1])
    par2 = with_packet(par2, packet, packet[2][:16] + bytes(16) + packet[2][32:])
    assert job.post({"Film.mkv": FILM}, par2=par2, arrived={"Film.mkv": HOLED}).result() == {"Film.mkv": FILM}


def test_a_made_up_slice_size_is_not_written_out(job, programs):
    par2 = make_par2("Film", {"Film.mkv": FILM}, slice_bytes=1 << 17, blocks=1)
    packet = next(each for each in par2_packets(par2["Film.par2"]) if b"Main" in each[1])
    par2 = with_packet(par2, packet, struct.pack("<Q", 1 << 24) + packet[2][8:])
    job.post({"Film.mkv": FILM}, par2=par2, arrived={"Film.mkv": HOLED})
    programs.only()
    programs.script("par2", "exit 7")
    assert "too few recovery blocks" in job.refusal(ContentFault)


def test_a_file_with_a_name_of_one_character_is_repaired(job):
    par2 = make_par2("Film", {"four": FILM})  # par2 0.8.1 aborts if it is to make a set for such a name
    par2 = {name: renamed_inside(data, b"four", b"a\0\0\0") for name, data in par2.items()}
    assert job.post({"a": FILM}, par2=par2, arrived={"a": HOLED}).result() == {"Some Film 2020.mkv": FILM}


@pytest.mark.parametrize("template", ["../../{}", "{tmp}/{}", "..\\..\\{}"])
def test_a_name_in_the_set_cannot_lead_par2_out_of_the_job(job, tmp_path, template):
    hostile = template.format("out.mkv", tmp=tmp_path)
    stand_in = "x" * len(hostile)
    par2 = make_par2("Film", {stand_in: FILM}, blocks=30)
    par2 = {name: renamed_inside(data, stand_in.encode(), hostile.encode()) for name, data in par2.items()}
    ((name, content),) = job.post({hostile: FILM}, par2=par2, arrived={hostile: None}).result().items()
    assert name.endswith("out.mkv")
    assert content == FILM
    assert list(tmp_path.iterdir()) == [job.staging]


def test_par2_is_not_run_for_an_intact_set(job, par2, programs):
    job.post(FILES, par2=par2)
    programs.only()
    programs.script("par2", "exit 7")
    assert job.result() == FILES
    assert (job.finish().warnings, job.finish().repaired, job.steps) == ([], False, [])


def test_success_from_par2_is_not_believed_without_the_file(job, par2, programs):
    job.post(FILES, par2=par2, arrived={"Film.mkv": None})
    programs.only()
    programs.script("par2", "exit 0")
    assert "did not restore" in job.refusal(ContentFault)


def test_a_repair_that_cannot_write_keeps_the_fetched_file(job, par2, programs):
    job.post(FILES, par2=par2, arrived={"Film.mkv": HOLED})
    programs.only()
    programs.script("par2", 'trap "" XFSZ; ulimit -f 2; exec par2 "$@"')
    job.refusal(InfrastructureFault)
    programs.only("par2")
    assert job.result() == FILES


def test_without_par2_an_intact_release_goes_on_with_a_warning(job, par2, programs):
    job.post(FILES, par2=par2)
    programs.only()
    assert job.result() == FILES
    assert "par2 is not installed" in job.finish().warnings[0]


@pytest.mark.parametrize(
    "problem", [{"arrived": {"Film.mkv": HOLED}}, {"posted_names": {"Film.mkv": "a3f9c2e81b7d4f60a3f9"}}]
)
def test_without_par2_anything_else_waits_until_it_is_installed(job, par2, programs, problem):
    job.post(FILES, par2=par2, **problem)
    programs.only()
    assert "par2" in job.refusal(ConfigurationFault)
    programs.only("par2")
    assert job.result() == FILES
