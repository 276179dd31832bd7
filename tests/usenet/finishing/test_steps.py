import itertools
import os
import resource
import shutil
import signal
import sys

import pytest

from nooklet.runtime.faults import InfrastructureFault
from tests.support.archives import make_par2, make_rar, make_zip, video

FILM = video()
FILES = {"Film.mkv": FILM, "Subs/Film.srt": b"Hello"}
CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "subprocess.Popen"}


def in_a_child(work):
    """Run `work` in a process group of its own, and return its exit code."""
    child = os.fork()
    if not child:
        try:
            os.setpgid(0, 0)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def die(*_):
    os.killpg(0, signal.SIGKILL)


def killed_before_change(job, number):
    """Whether the job got as far as that change to the disk, where it was killed."""

    def work():
        changes = itertools.count()
        sys.addaudithook(lambda event, _: event in CHANGES and next(changes) == number and die())
        job.finish()

    code = in_a_child(work)
    assert code in (0, -signal.SIGKILL)
    return code != 0


def bare():
    return {"files": FILES}


def damaged_and_nested():
    volumes = make_rar("Film", make_zip("Film", FILES), volume_bytes=60_000)
    arrived = {"Film.part1.rar": bytes(5000) + volumes["Film.part1.rar"][5000:]}
    return {"files": volumes, "par2": make_par2("Film", volumes, blocks=3), "arrived": arrived}


@pytest.mark.parametrize("release", [bare, damaged_and_nested])
def test_a_kill_before_any_change_to_the_disk_makes_no_difference(new_job, release):
    posting = release()
    expected = new_job("undisturbed").post(**posting).finish()
    for number in itertools.count():
        job = new_job(str(number)).post(**posting)
        if not killed_before_change(job, number):
            break
        assert job.result() == FILES
        assert job.finish() == expected
    assert number > 5


def test_a_kill_in_the_middle_of_extraction_makes_no_difference(job):
    job.post(make_rar("Film", FILES))

    def work():
        job._note = lambda step, fraction: fraction and die()
        job.finish()

    assert in_a_child(work) == -signal.SIGKILL
    assert job.read("unpacked")
    assert job.result() == FILES


@pytest.mark.parametrize("arrived", [bytes(5000) + FILM[5000:], None], ids=["holed", "lost"])
def test_a_kill_while_par2_writes_makes_no_difference(job, programs, arrived):
    film = {"Film.mkv": FILM}
    job.post(film, par2=make_par2("Film", film, blocks=3 if arrived else 25), arrived={"Film.mkv": arrived})
    programs.only()
    programs.script("par2", "[ -e 0 ] && mv 0 0.1; head -c 100000 /dev/zero > 0; kill -9 0")
    assert in_a_child(job.finish) == -signal.SIGKILL
    programs.only("par2")
    assert job.result() == film


def test_a_finished_job_answers_again_after_its_result_has_gone(job):
    finished = job.post(make_rar("Film", FILES)).finish()
    shutil.rmtree(job.staging / "result")
    assert job.finish() == finished
    assert not (job.staging / "result").exists()


def test_an_intact_video_is_moved_without_being_opened(job):
    job.post({"Film.mkv": FILM}, par2=make_par2("Film", {"Film.mkv": FILM}))
    fetched = job.staging / "posted" / "0"
    inode = fetched.stat().st_ino

    def forbid(event, details):
        assert event != "subprocess.Popen"
        assert not (event == "open" and str(details[0]).endswith((str(fetched), "Film.mkv")))

    assert in_a_child(lambda: (sys.addaudithook(forbid), job.finish())) == 0
    assert (job.staging / "result" / "Film.mkv").stat().st_ino == inode


def test_a_failed_write_blames_the_disk_and_loses_nothing(job):
    job.post(make_rar("Film", FILES))

    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        assert job.refusal(InfrastructureFault) == f"Cannot write to {job.staging}: file too large."

    assert in_a_child(work) == 0
    assert job.result() == FILES


def test_a_fetched_file_that_has_shrunk_is_not_delivered(job):
    job.post(FILES)
    os.truncate(job.staging / "posted" / "0", 10)
    assert "Film.mkv was changed or removed" in job.refusal(InfrastructureFault)
