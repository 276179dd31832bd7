"""Acts on a cleanup round's findings: removes a proven download, or quarantines a corrupt comic.

Each action first reads its evidence afresh, and neither a crash nor a change at any moment can lose a
file. The file is first renamed, which takes it out of other programs' way, and is checked under that name.
A note says so beforehand, and whoever finds the note puts the file back.
"""

import contextlib
import fcntl
import hashlib
import itertools
import os
import secrets
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nooklet.library import files, quarantine
from nooklet.library.cleanup import checker
from nooklet.library.cleanup.model import CleanupFinding, CleanupScope, SeenFile, sha256_of, stamp_of
from nooklet.library.comics import contents
from nooklet.library.comics.archives import CorruptComic, UnverifiableComic
from nooklet.library.files import copy_verified, os_errors_as_faults
from nooklet.library.quarantine import RECEIPT_FILE, QuarantineReceipt, read_receipt, write_receipt
from nooklet.runtime import durable, progress
from nooklet.runtime.faults import Fault, InfrastructureFault
from nooklet.usenet.filenames import is_comic

_LOCK_TIMEOUT = 120.0  # for another round to release the lock


class EvidenceChanged(Exception):
    """The evidence for a finding no longer holds, so its file is kept."""


class RemovalReceipt(Struct, frozen=True):
    """The receipt of a removed download."""

    source: str
    sha256: str
    size: int
    reason: str
    at: float
    library_copy: str


class _PendingRemoval(Struct, frozen=True):
    """The note that a file is renamed for removal, from which a later round can put it back."""

    source: str
    aside: str
    receipt: str  # it may already say that the source is removed
    is_quarantined: bool


def undo_interrupted(scope: CleanupScope) -> None:
    """Put back any file whose removal a crash cut off."""
    with os_errors_as_faults(f"undo a removal that was cut off (see {scope.state_dir})"), _exclusive(scope):
        pass


def apply_finding(
    scope: CleanupScope, finding: CleanupFinding, keep_folders: Collection[str]
) -> CleanupFinding:
    """Remove or quarantine a finding's file, and return what became of it.

    An emptied folder goes too, unless it has one of the names to keep.
    """
    try:
        with os_errors_as_faults("finish with it"), _exclusive(scope):
            checker.require_folders(scope)
            if finding.outcome == "corrupt":
                return _quarantine(scope, finding)
            _remove(scope, finding)
    except (EvidenceChanged, Fault) as reason:
        return finding.kept(str(reason))
    except UnverifiableComic as doubt:
        return finding.kept(f"Reading it a second time failed. {doubt}")
    folder = finding.file.path.parent
    if folder not in scope.downloads and folder.name not in keep_folders:
        with contextlib.suppress(OSError):
            folder.rmdir()
    return finding._replace(outcome="removed")


def _remove(scope: CleanupScope, finding: CleanupFinding) -> None:
    file, copy = finding.file, finding.copy
    assert copy is not None
    if not copy.is_unchanged():
        raise EvidenceChanged(f"The library's {copy.path} changed after it was read.")
    sha256 = _hash_unchanged(file)
    if not _has_same_content(file, sha256, copy):
        raise EvidenceChanged(f"The library's {copy.path} no longer matches it.")
    durable.sync(copy.path)
    now = time.time()
    removal = RemovalReceipt(str(file.path), sha256, file.stamp.size, finding.reason, now, str(copy.path))
    durable.make_folders(scope.receipts)
    name = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(now))}-{_id_of(file, sha256)}.json"
    _remove_safely(scope, file, sha256, removal, scope.receipts / name, [copy])


def _has_same_content(file: SeenFile, sha256: str, copy: SeenFile) -> bool:
    if not is_comic(file.path.name):
        return sha256_of(copy.path) == sha256
    try:
        return not contents.difference(contents.read_contents(file.path), contents.read_contents(copy.path))
    except CorruptComic:
        return False


def _quarantine(scope: CleanupScope, finding: CleanupFinding) -> CleanupFinding:
    file = finding.file
    for folder in (*scope.downloads, *scope.untouchable):
        if scope.quarantine.is_relative_to(folder):
            raise EvidenceChanged(
                f"{finding.reason} It stays, because the quarantine folder lies inside {folder}."
            )
    sha256 = _hash_unchanged(file)
    receipt = QuarantineReceipt(
        _id_of(file, sha256), str(file.path), file.stamp.size, finding.reason, time.time(), sha256
    )
    place = quarantine.path_of(receipt, scope.quarantine)
    earlier = read_receipt(at := place.with_name(RECEIPT_FILE), QuarantineReceipt)
    if earlier and earlier.restored_at:
        raise EvidenceChanged(f"{finding.reason} It stays, because a person restored it from quarantine.")
    if not _is_corrupt(file):
        raise EvidenceChanged("On a second reading it was not corrupt.")
    if not (place.is_file() and sha256_of(place) == sha256):
        _copy_to_quarantine(file, place, sha256)
    receipt = earlier or receipt
    write_receipt(at, replace(receipt, is_source_removed=False))
    copies = [SeenFile(place, stamp_of(place.lstat())), *filter(None, [finding.copy])]
    _remove_safely(scope, file, sha256, replace(receipt, is_source_removed=True), at, copies)
    return finding._replace(outcome="quarantined", reason=f"{finding.reason} It is now at {place}.")


def _is_corrupt(file: SeenFile) -> bool:
    try:
        contents.read_contents(file.path)
    except CorruptComic:
        return True
    return False


def _copy_to_quarantine(file: SeenFile, place: Path, sha256: str) -> None:
    durable.make_folders(place.parent)
    staged = place.with_name(".partial")
    try:
        quarantine.require_space(file.path, place.parent)
        staged.unlink(missing_ok=True)
        copy_verified(file.path, staged)
        if sha256_of(staged) != sha256:
            raise EvidenceChanged("Its copy in quarantine did not read back the same.")
        staged.replace(place)
        durable.sync(place.parent)
    finally:
        staged.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            place.parent.rmdir()


def _hash_unchanged(file: SeenFile) -> str:
    if not file.is_unchanged():
        raise EvidenceChanged("It changed or disappeared after it was read.")
    return sha256_of(file.path)


def _id_of(file: SeenFile, sha256: str) -> str:
    """A receipt's id, which is the same at each try, so that one which was cut off is found again."""
    return hashlib.sha256(os.fsencode(file.path) + sha256.encode()).hexdigest()[:16]


@contextlib.contextmanager
def _exclusive(scope: CleanupScope) -> Iterator[None]:
    """Hold the lock that lets one round at a time change anything.

    It first undoes what a crash left half done.
    """
    durable.make_folders(scope.state_dir)
    with (scope.state_dir / "lock").open("w") as lock:
        _acquire(lock.fileno())
        _undo(scope)
        yield


def _acquire(lock: int) -> None:
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.02)
        progress.note()
    raise InfrastructureFault("Another cleanup round is running.")


def _remove_safely(
    scope: CleanupScope, file: SeenFile, sha256: str, receipt: Struct, at: Path, copies: Sequence[SeenFile]
) -> None:
    """Remove `file` if it has that hash and `copies` stand without it, having written `receipt` to `at`."""
    mark = secrets.token_hex(8)
    aside = file.path.with_name(f".nooklet-{mark}.aside")
    note = _PendingRemoval(str(file.path), str(aside), str(at), isinstance(receipt, QuarantineReceipt))
    write_receipt(scope.state_dir / f"{mark}.json", note)
    try:
        if not file.is_unchanged():
            raise EvidenceChanged("It changed after it was read.")
        file.path.rename(aside)
        moved = SeenFile(aside, stamp_of(aside.lstat()))
        if not files.is_regular(aside) or sha256_of(aside) != sha256:
            raise EvidenceChanged("It changed after it was read.")
        write_receipt(at, receipt)
        for copy in copies:
            # A pool or a share may go on showing the old name for a while, but cannot hide the new one.
            if os.path.lexists(copy.path.with_name(aside.name)):
                raise EvidenceChanged(f"It is the same file as {copy.path}, reached by another path.")
            if not copy.is_unchanged():
                raise EvidenceChanged(f"{copy.path} changed after it was read.")
        if not moved.is_unchanged():
            raise EvidenceChanged("It changed after it was read.")
        aside.unlink()
        durable.sync(aside.parent)
    finally:
        _undo(scope)


def _undo(scope: CleanupScope) -> None:
    for unfinished in scope.state_dir.glob(".*.json.new"):
        unfinished.unlink()
    for path in scope.state_dir.glob("*.json"):
        if not (note := read_receipt(path, _PendingRemoval)):
            continue
        aside, at = Path(note.aside), Path(note.receipt)
        durable.temporary_of(at).unlink(missing_ok=True)
        if os.path.lexists(aside):
            if not note.is_quarantined:
                at.unlink(missing_ok=True)
            elif receipt := read_receipt(at, QuarantineReceipt):
                write_receipt(at, replace(receipt, is_source_removed=False))
            _put_back(aside, Path(note.source))
        if aside.parent.is_dir():  # or else its drive may be away, with the file on it
            path.unlink()


def _put_back(aside: Path, source: Path) -> None:
    """Give a file its name back. If another file has come to have that name, both are kept."""
    names = (source.with_stem(f"{source.stem[:50]} (earlier {count})") for count in itertools.count(1))
    free = next(name for name in itertools.chain([source], names) if not os.path.lexists(name))
    if files.is_regular(aside):
        files.move_file(aside, free)
    else:
        aside.rename(free)
