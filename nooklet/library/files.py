"""Safe file operations: moves that overwrite nothing, and deletions that check their result.

Each loses nothing, and can be repeated after a kill at any instant. Everything here blocks. The
post-processing process imports this on the fast path, so keep imports light.
"""

import errno
import functools
import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from nooklet.runtime import durable, progress
from nooklet.runtime.durable import make_folders, sync
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault, reason_of

_CHUNK = 1024 * 1024
_AT_FDCWD = -100
_RENAME_NOREPLACE = 1
# The ways in which filesystems say that they lack an operation.
_UNSUPPORTED = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EPERM, errno.EMLINK}


class TargetTaken(ConfigurationFault):
    """A different file is where one should go, and only a person may choose between them."""

    def __init__(self, target: Path) -> None:
        super().__init__(f"A different file is already at {target}, and Nooklet never overwrites one.")


def move_file(source: Path, target: Path) -> None:
    """Move a regular file. An identical file at the target counts as moved, a different one is a fault."""
    with os_errors_as_faults(f"move {source} to {target}"):
        _clear_interrupted_move(source, target)
        if not os.path.lexists(source) and is_regular(target):
            sync(target.parent)
            return
        _require_regular(source)
        if not os.path.lexists(target):
            make_folders(target.parent)
            with suppress(FileExistsError):  # another move came first, perhaps with the same bytes
                _move_to_free_name(source, target)
                return
        if not _same_entry(source, target):
            check_free_or_identical(source, target)
            sync(target)
            _unlink_source(source, target)


def move_tree(source: Path, target: Path) -> None:
    """Move a folder of regular files, merging it into `target` if that exists."""
    with os_errors_as_faults(f"move {source} to {target}"):
        if not os.path.lexists(source) and target.is_dir():
            sync(target.parent)
            return
        if not stat.S_ISDIR(source.lstat().st_mode):
            raise ContentFault(f"Cannot move {source}: it is not a folder.")
        if target.exists() and source.samefile(target):
            return
        if is_inside(target, source):
            raise ConfigurationFault(f"Cannot move {source} to {target}: that is inside it.")
        files = regular_files(source)
        make_folders(target.parent)
        if not _rename_folder(source, target):
            _merge_folders(files, source, target)
        sync(source.parent)


def delete_tree(folder: Path) -> None:
    """Delete a folder that Nooklet itself made, and check that it is gone."""
    with os_errors_as_faults(f"remove {folder}"):
        durable.remove_tree(folder)
        _require_gone(folder)


def delete_files(folder: Path, names: Iterable[str]) -> None:
    """Delete these files in `folder`, then the folders that this leaves empty. All else stays."""
    with os_errors_as_faults(f"remove {folder}"):
        if not is_folder(folder):
            return
        for path in (folder / name for name in names):
            if is_regular(path) and is_inside(path, folder):
                path.unlink()
                _require_gone(path)
        for path in (*walk(folder), folder):
            if is_folder(path) and not any(path.iterdir()):
                path.rmdir()
        sync(folder.parent)


def is_inside(path: Path, root: Path) -> bool:
    """Whether `path`, which need not exist, is `root` or under it once symlinks are resolved."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def check_approved(target: Path, approved_roots: Sequence[Path]) -> None:
    """Raise a Fault unless `target` lies in an approved media folder, and that folder is there."""
    roots = [root for root in approved_roots if is_inside(target.parent, root)]
    if not roots:
        raise ConfigurationFault(f"Cannot import to {target}: it leads outside the approved media folders.")
    for root in roots:
        if not root.is_dir():
            raise InfrastructureFault(f"The media folder {root} is missing, so its drive may not be mounted.")


def check_writable(folder: Path) -> None:
    """Create `folder` if it is absent, and prove that it takes a file."""
    probe = folder / f".nooklet-{os.urandom(8).hex()}.probe"
    try:
        with suppress(FileExistsError):  # a file is in the way: the probe's error says so better
            make_folders(folder)
        try:
            probe.write_bytes(b"probe")
            sync(probe)
        finally:
            probe.unlink(missing_ok=True)
    except OSError as error:
        raise ConfigurationFault(f"Cannot write to the folder {folder}: {reason_of(error)}.") from error


def check_free_or_identical(source: Path, target: Path) -> None:
    if os.path.lexists(target) and not is_identical(source, target):
        raise TargetTaken(target)


def is_identical(source: Path, other: Path) -> bool:
    """Whether `other` is a regular file with the bytes of `source`."""
    return is_regular(other) and _same_bytes(source, other)


def is_regular(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def regular_files(folder: Path) -> list[Path]:
    """List every file under `folder`, in order. A link, a device or a pipe among them is a fault."""
    files = [path for path in walk(folder) if not is_folder(path)]
    for path in files:
        _require_regular(path)
    return files


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def walk(folder: Path) -> Iterator[Path]:
    """Yield everything under `folder`, each folder after its contents. Unlike `rglob`, it hides no error."""
    for path in sorted(folder.iterdir()):
        if is_folder(path):
            yield from walk(path)
        yield path


@contextmanager
def os_errors_as_faults(action: str) -> Iterator[None]:
    """Turn an OSError into the fault "Cannot <action>: <reason>."."""
    try:
        yield
    except OSError as error:
        raise InfrastructureFault(f"Cannot {action}: {reason_of(error)}.") from error


def _require_regular(path: Path) -> None:
    if not stat.S_ISREG(path.lstat().st_mode):
        raise ContentFault(f"Cannot move {path}: it is not a regular file.")


def _move_to_free_name(source: Path, target: Path) -> None:
    staged, claim = _temporary_names(source, target)
    try:
        _rename_exclusively(source, target, claim)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        try:
            copy_verified(source, staged)
            _rename_exclusively(staged, target, claim)
        finally:
            staged.unlink(missing_ok=True)
    _unlink_source(source, target)


def _unlink_source(source: Path, target: Path) -> None:
    """Drop the old name, but only once the new one would survive a power cut."""
    sync(target.parent)
    source.unlink(missing_ok=True)
    sync(source.parent)
    progress.note()


def _temporary_names(source: Path, target: Path) -> tuple[Path, Path]:
    """Hidden names that a repeat of this move finds again, and that no other move uses."""
    mark = hashlib.sha256(bytes(source) + b"\0" + bytes(target)).hexdigest()[:16]
    return target.with_name(f".nooklet-{mark}.part"), target.with_name(f".nooklet-{mark}.claim")


def _clear_interrupted_move(source: Path, target: Path) -> None:
    staged, claim = _temporary_names(source, target)
    if staged.exists():
        staged.unlink()
    if claim.exists():
        if is_regular(source) and is_regular(target) and target.stat().st_size == 0:
            target.unlink()
        claim.unlink()


def _rename_exclusively(old: Path, new: Path, claim: Path) -> None:
    """Give a file the name `new`, or raise FileExistsError. The name `old` may remain as well."""
    for attempt in (_rename_noreplace, os.link):
        try:
            attempt(old, new)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
        else:
            return
    _rename_over_placeholder(old, new, claim)


def _rename_over_placeholder(old: Path, new: Path, claim: Path) -> None:
    """Reserve the name with an empty file. After a kill, `claim` shows that the empty file is ours."""
    claim.touch()
    try:
        sync(claim.parent)
        new.touch(exist_ok=False)
        try:
            old.replace(new)
        except OSError:
            new.unlink()
            raise
        sync(new.parent)
    finally:
        claim.unlink()


def _rename_noreplace(old: Path, new: Path) -> None:
    import ctypes

    renameat2 = _renameat2()
    if renameat2 is None:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if renameat2(_AT_FDCWD, bytes(old), _AT_FDCWD, bytes(new), _RENAME_NOREPLACE) != 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))


@functools.cache
def _renameat2() -> Callable[[int, bytes, int, bytes, int], int] | None:
    import ctypes

    return getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)


def copy_verified(source: Path, staged: Path) -> None:
    """Write the new file `staged`, flush it and read it back. After a failure the caller removes it."""
    with (
        open(source, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as original,
        open(staged, "xb") as copy,
    ):
        while chunk := original.read(_CHUNK):
            copy.write(chunk)
            progress.note()
        copy.flush()
        os.fsync(copy.fileno())
        if hasattr(os, "posix_fadvise"):  # so that the comparison reads the disk, not the cache
            os.posix_fadvise(copy.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if not _same_bytes(source, staged):
        raise InfrastructureFault(f"The copy of {source} in {staged.parent} did not read back the same.")


def _same_bytes(one: Path, other: Path) -> bool:
    # Not filecmp: it remembers verdicts by size and time, which is no proof.
    if one.stat().st_size != other.stat().st_size:
        return False
    with one.open("rb") as first, other.open("rb") as second:
        while chunk := first.read(_CHUNK):
            if chunk != second.read(_CHUNK):
                return False
            progress.note()
    return True


def _same_entry(source: Path, target: Path) -> bool:
    """Whether removing one path would remove the other, which is not so for two hard links."""
    if not source.parent.samefile(target.parent):
        return False
    # Where case is ignored, two spellings reach one entry and only one of them is listed.
    return source.name == target.name or not {source.name, target.name} <= set(os.listdir(source.parent))


def _rename_folder(source: Path, target: Path) -> bool:
    try:
        source.rename(target)  # replaces nothing but an empty folder
    except OSError as error:
        if error.errno in (errno.EXDEV, errno.ENOTEMPTY, errno.EEXIST, errno.EBUSY):
            return False
        raise
    sync(target.parent)
    return True


def _merge_folders(files: list[Path], source: Path, target: Path) -> None:
    moves = [(file, target / file.relative_to(source)) for file in files]
    for old, new in moves:
        _clear_interrupted_move(old, new)
        check_free_or_identical(old, new)
    make_folders(target)
    for old, new in moves:
        move_file(old, new)
    for claim in target.rglob(".nooklet-*.claim"):  # left by a kill just after a file had moved
        claim.unlink()
    for folder in walk(source):
        make_folders(target / folder.relative_to(source))
        folder.rmdir()
    source.rmdir()


def _require_gone(path: Path) -> None:
    if os.path.lexists(path):
        raise InfrastructureFault(f"{path} is still there after it was deleted.")
