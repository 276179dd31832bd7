import errno
import itertools
import os
import random
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from nooklet.library import files
from nooklet.library.files import TargetTaken, check_writable, is_inside, move_file, move_tree
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from tests.support.folders import files_in

FILM = random.Random(1).randbytes(1024 * 1024 + 17)


def put(path, data=FILM):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def failing(code):
    def fail(*args):
        raise OSError(code, os.strerror(code))

    return fail


@pytest.fixture
def here(tmp_path):
    return tmp_path / "here"


@pytest.fixture
def other_disk(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert os.stat(folder).st_dev != tmp_path.stat().st_dev
        yield Path(folder)


@pytest.fixture(params=["same disk", "other disk"])
def there(request, tmp_path):
    return tmp_path / "there" if request.param == "same disk" else request.getfixturevalue("other_disk")


@pytest.fixture(params=["renameat2", "hard links", "neither"])
def abilities(request, monkeypatch):
    """Stand in for NFS, which lacks RENAME_NOREPLACE, and for shares that lack hard links too."""
    if request.param != "renameat2":
        monkeypatch.setattr(files, "_rename_noreplace", failing(errno.EINVAL))
    if request.param == "neither":
        monkeypatch.setattr(os, "link", failing(errno.EPERM))


def killed_at(step, action, *args):
    """Run `action` in a child that gets SIGKILL before its nth system call that changes a disk."""
    steps = itertools.count()
    changes = {"open", "write", "fsync", "link", "rename", "replace", "unlink", "mkdir", "rmdir"}

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in changes and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    child = os.fork()
    if child == 0:
        try:
            sys.setprofile(watch)
            action(*args)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def test_a_file_moves_into_new_folders_and_a_repeat_changes_nothing(here, there, abilities):
    source = put(here / "a.mkv")
    for _ in range(2):
        move_file(source, there / "Film" / "b.mkv")
        assert files_in(there) == {"Film/b.mkv": FILM}
        assert files_in(here) == {}


def test_a_move_on_one_disk_copies_nothing(here, abilities):
    inode = put(here / "a.mkv").stat().st_ino
    move_file(here / "a.mkv", here / "b.mkv")
    assert (here / "b.mkv").stat().st_ino == inode


def test_a_name_of_255_bytes_can_be_staged(here, other_disk):
    move_file(put(here / "a"), other_disk / ("n" * 255))
    assert files_in(other_disk) == {"n" * 255: FILM}


def test_an_identical_file_counts_as_moved(here, there):
    move_file(put(here / "a.mkv"), put(there / "a.mkv"))
    assert (files_in(here), files_in(there)) == ({}, {"a.mkv": FILM})


@pytest.mark.parametrize("owned", [FILM[:-1] + b"?", b""], ids=["last byte differs", "empty"])
def test_a_different_file_is_never_overwritten(here, there, owned):
    with pytest.raises(TargetTaken, match=r"already at .*a\.mkv"):
        move_file(put(here / "a.mkv"), put(there / "a.mkv", owned))
    assert (files_in(here), files_in(there)) == ({"a.mkv": FILM}, {"a.mkv": owned})


def test_a_file_that_appears_during_the_move_is_not_overwritten(here, there, abilities, monkeypatch):
    monkeypatch.setattr(files, "make_folders", lambda folder: put(folder / "a.mkv", b"a rival's"))
    with pytest.raises(TargetTaken):
        move_file(put(here / "a.mkv"), there / "a.mkv")
    assert (files_in(here), files_in(there)) == ({"a.mkv": FILM}, {"a.mkv": b"a rival's"})


def test_a_file_moved_onto_itself_stays(here, tmp_path):
    source = put(here / "a.mkv")
    (tmp_path / "alias").symlink_to(here)
    move_file(source, source)
    move_file(source, tmp_path / "alias" / "a.mkv")
    move_tree(here, tmp_path / "alias")
    assert files_in(here) == {"a.mkv": FILM}


def test_links_and_pipes_do_not_move(here, there):
    (here / "link").symlink_to(put(here / "a.mkv"))
    os.mkfifo(here / "pipe")
    for name in ("link", "pipe"):
        with pytest.raises(ContentFault, match="not a regular file"):
            move_file(here / name, there / name)
    with pytest.raises(ContentFault, match="not a regular file"):
        move_tree(here, there)
    assert files_in(there) == {}


def test_a_link_to_the_source_is_not_taken_for_a_copy_of_it(here):
    (here / "link").symlink_to(put(here / "a.mkv"))
    with pytest.raises(TargetTaken):
        move_file(here / "a.mkv", here / "link")
    assert (here / "a.mkv").read_bytes() == FILM


@pytest.mark.parametrize("move", [move_file, move_tree])
def test_a_missing_source_is_explained(here, move):
    with pytest.raises(InfrastructureFault, match=r"Cannot move .*: no such file or directory\.$"):
        move(here / "a", here / "b")


def test_a_full_disk_keeps_the_source_and_leaves_no_litter(here, other_disk, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(InfrastructureFault, match="no space left on device"):
        move_file(put(here / "a.mkv"), other_disk / "a.mkv")
    assert (files_in(here), files_in(other_disk)) == ({"a.mkv": FILM}, {})


def test_a_copy_that_the_disk_garbles_is_not_published(here, other_disk, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: os.pwrite(descriptor, b"garbled", 100))
    with pytest.raises(InfrastructureFault, match="did not read back the same"):
        move_file(put(here / "a.mkv"), other_disk / "a.mkv")
    assert (files_in(here), files_in(other_disk)) == ({"a.mkv": FILM}, {})


def test_a_file_move_killed_at_any_step_is_finished_by_a_repeat(here, there, abilities):
    for step in itertools.count():
        source, target = put(here / "a.mkv"), there / str(step) / "a.mkv"
        if not killed_at(step, move_file, source, target):
            break
        assert FILM in (files_in(here).get("a.mkv"), files_in(target.parent).get("a.mkv"))
        assert files_in(target.parent).get("a.mkv") in (None, b"", FILM)
        move_file(source, target)
        assert (files_in(here), files_in(target.parent)) == ({}, {"a.mkv": FILM})
    assert step >= 6


def test_a_tree_move_killed_at_any_step_is_finished_by_a_repeat(here, there, abilities):
    for step in itertools.count():
        put(here / "Subs" / "a.srt", b"words")
        put(here / "a.mkv", b"film")
        target = put(there / str(step) / "earlier", b"kept").parent
        if not killed_at(step, move_tree, here, target):
            break
        move_tree(here, target)
        assert files_in(target) == {"Subs/a.srt": b"words", "a.mkv": b"film", "earlier": b"kept"}
        assert not here.exists()
    assert step >= 12


def test_a_tree_on_one_disk_moves_in_one_rename(here, tmp_path):
    inode = put(here / "a.mkv").parent.stat().st_ino
    for _ in range(2):
        move_tree(here, tmp_path / "finished" / "job")
    assert (tmp_path / "finished" / "job").stat().st_ino == inode


def test_one_conflict_in_a_tree_moves_nothing(here, there):
    put(here / "a.mkv")
    put(here / "z.mkv")
    put(there / "z.mkv", b"mine")
    with pytest.raises(TargetTaken):
        move_tree(here, there)
    assert files_in(there) == {"z.mkv": b"mine"}


def test_containment_follows_links_and_whole_names(tmp_path):
    root = put(tmp_path / "media" / "a.mkv").parent
    (root / "out").symlink_to(tmp_path)
    (tmp_path / "alias").symlink_to(root)
    assert is_inside(root / "not" / "yet", tmp_path / "alias")
    assert not is_inside(root / "out" / "a.mkv", root)
    assert not is_inside(root / ".." / "a.mkv", root)
    assert not is_inside(tmp_path / "media2", root)


def test_checking_a_folder_creates_it_and_leaves_it_empty(here):
    check_writable(here / "new")
    assert list((here / "new").iterdir()) == []


def test_an_unwritable_folder_is_named_with_the_cause(here, monkeypatch):
    with pytest.raises(ConfigurationFault, match=r"folder .*a\.mkv: not a directory\.$"):
        check_writable(put(here / "a.mkv"))
    monkeypatch.setattr(os, "fsync", failing(errno.EDQUOT))
    with pytest.raises(ConfigurationFault, match="quota exceeded"):
        check_writable(here)
    assert list(files_in(here)) == ["a.mkv"]
