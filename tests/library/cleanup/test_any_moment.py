"""A kill, or another program's change, before each step that the janitor takes on a disk."""

import contextlib
import itertools
import os
import sys
import time

import pytest

from tests.support.comics import CleanupDirs, cbz, flipped, pages
from tests.support.folders import files_in

COMIC, NEWER = cbz(pages()), cbz(pages(1))
STEPS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.link"}
KILLED, UNREACHED = 9, 3
CASES = {
    "corrupt": ("1.cbz", flipped(COMIC), COMIC),
    "comic": ("1.cbz", COMIC, cbz(pages() | {"ComicInfo.xml": b"<ComicInfo/>"})),
    "video": ("1.mkv", b"a film", b"a film"),
}


def interrupted(dirs, finding, step, interruption):
    """The exit code of a process that carries it out, and calls `interruption` before that step."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code, left = 1, step

    def before(event, arguments):
        nonlocal left
        if event in STEPS and (left := left - 1) == -1:
            interruption(event, arguments)

    try:
        sys.addaudithook(before)
        dirs.apply(finding)
        code = UNREACHED if left >= 0 else 0
    finally:
        os._exit(code)


def each_step(tmp_path, case, interruption):
    name, source, copy = CASES[case]
    for step in itertools.count():
        dirs = CleanupDirs(tmp_path / str(step))
        dirs.stock({name: source}, {name: copy})
        [finding] = dirs.check()
        code = interrupted(dirs, finding, step, lambda *call, dirs=dirs: interruption(dirs, name, *call))
        if code == UNREACHED:
            assert step > 15
            return
        assert code in (0, KILLED)
        yield dirs


def everything(dirs):
    return [*files_in(dirs.downloads).values(), *files_in(dirs.scope.quarantine).values()]


def receipts(dirs):
    return list(dirs.scope.receipts.glob("[!.]*.json"))


@pytest.mark.parametrize("case", CASES)
def test_after_a_kill_the_next_round_ends_as_if_there_had_been_none(tmp_path, case, monkeypatch):
    name, source, copy = CASES[case]
    for dirs in each_step(tmp_path, case, lambda *_: os._exit(KILLED)):
        assert source in everything(dirs) or (case != "corrupt" and receipts(dirs))
        with monkeypatch.context() as later:  # so that its receipt has another name
            later.setattr(time, "time", lambda now=time.time: now() + 60)
            dirs.round()

        assert (files_in(dirs.downloads), files_in(dirs.library)) == ({}, {name: copy})
        assert not [*dirs.scope.state_dir.glob("*.json*"), *dirs.scope.receipts.glob("*.new")]
        assert (everything(dirs).count(source), len(receipts(dirs))) == (
            (1, 0) if case == "corrupt" else (0, 1)
        )


@pytest.mark.parametrize("case", CASES)
def test_a_source_that_changes_after_a_kill_is_kept(tmp_path, case):
    name, source, copy = CASES[case]
    for dirs in each_step(tmp_path, case, lambda *_: os._exit(KILLED)):
        dirs.stock({name: NEWER})
        was_aside = source in files_in(dirs.downloads).values()
        dirs.round()

        assert (files_in(dirs.downloads), files_in(dirs.library)) == ({name: NEWER}, {name: copy})
        assert not was_aside or source in everything(dirs) or receipts(dirs)


@pytest.mark.parametrize("how", ["rewritten", "replaced"])
@pytest.mark.parametrize("case", CASES)
def test_a_source_that_changes_between_two_steps_is_kept(tmp_path, case, how):
    def change(dirs, name, *_):
        path = dirs.downloads / name
        with contextlib.suppress(FileNotFoundError):
            was = path.stat()
            path.unlink() if how == "replaced" else path.write_bytes(NEWER)
            os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
        if not path.exists():
            path.write_bytes(NEWER)

    name, _, copy = CASES[case]
    for dirs in each_step(tmp_path, case, change):
        assert (files_in(dirs.downloads)[name], files_in(dirs.library)) == (NEWER, {name: copy})
        assert not list(dirs.downloads.glob(".*"))


@pytest.mark.parametrize("case", ["comic", "video"])
def test_a_library_copy_that_goes_before_the_last_check_keeps_the_source(tmp_path, case):
    name, source, _ = CASES[case]

    def lose_the_copy(dirs, name, event, arguments):
        is_too_late = not files_in(dirs.downloads) or (
            str(arguments[0]).endswith(".aside") and event == "os.remove"
        )
        if not is_too_late:
            (dirs.library / name).unlink()

    for dirs in each_step(tmp_path, case, lose_the_copy):
        if not files_in(dirs.library):
            assert (files_in(dirs.downloads), receipts(dirs)) == ({name: source}, [])
