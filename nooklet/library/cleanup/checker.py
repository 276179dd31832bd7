"""Checks each file in the download folders against the library, and changes nothing.

A file is *proven* if the library has its contents, *corrupt* if it is a damaged comic, and otherwise
*kept*. Any doubt keeps a file.
"""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import apsw

from nooklet.library.cleanup import model
from nooklet.library.cleanup.model import CleanupFinding, CleanupScope, SeenFile, sha256_of
from nooklet.library.comics import contents
from nooklet.library.comics.archives import CorruptComic, UnverifiableComic
from nooklet.library.comics.contents import ComicContents
from nooklet.library.files import os_errors_as_faults
from nooklet.library.quarantine import REPLACED_FOLDER
from nooklet.runtime import codec, durable, progress
from nooklet.runtime.clock import DAY
from nooklet.runtime.faults import InfrastructureFault, reason_of
from nooklet.usenet.filenames import is_comic

IN_USE = "Nooklet is still working on it."

_CACHE_LIFETIME = 90 * DAY
_CACHE_SCHEMA = """CREATE TABLE IF NOT EXISTS readings (
    path BLOB, kind TEXT, stamp TEXT, value BLOB, damage TEXT, used_at REAL, PRIMARY KEY (path, kind)
) WITHOUT ROWID"""

T = TypeVar("T")


def check_downloads(scope: CleanupScope, busy: Collection[Path]) -> list[CleanupFinding]:
    """Return a finding for each file.

    `busy` are the folders of unfinished jobs. Raises a Fault if a folder is missing.
    """
    require_folders(scope)
    with os_errors_as_faults(f"write to {scope.state_dir}"):
        durable.make_folders(scope.state_dir)
    found = _walk(scope.downloads, (*scope.untouchable, scope.quarantine))

    def check_all(cache: _ReadCache) -> list[CleanupFinding]:
        checker = _DownloadChecker(scope, cache, busy)
        return [checker.check(file) for file in found]

    return _with_cache(scope.state_dir / "cache.db", check_all)


def require_folders(scope: CleanupScope) -> None:
    for folder in (*scope.downloads, *scope.libraries):
        if not folder.is_dir():
            raise InfrastructureFault(
                f"{folder} is missing, so its drive may not be mounted. Nothing was touched."
            )


def _walk(roots: Sequence[Path], skip: Collection[Path]) -> list[SeenFile]:
    found: dict[Path, SeenFile] = {}
    for root in roots:
        with os_errors_as_faults(f"read {root}"):
            found |= {file.path: file for file in model.walk_media(root, skip)}
    return list(found.values())


class _CacheDamaged(apsw.Error):
    """A value in the cache is not what was stored."""


class _ReadCache:
    """Caches the hashes and comic contents that earlier rounds read, by each file's stamp.

    It only picks candidates: every action reads afresh. Its methods raise what the readers raise.
    """

    def __init__(self, db: apsw.Connection) -> None:
        self._db, self._now = db, time.time()

    def outline(self, file: SeenFile) -> str:
        return self._cached(file, "outline", str, contents.read_outline)

    def contents(self, file: SeenFile) -> ComicContents:
        return self._cached(file, "contents", ComicContents, contents.read_contents)

    def sha256(self, file: SeenFile) -> str:
        return self._cached(file, "sha256", str, sha256_of)

    def _cached(self, file: SeenFile, name: str, kind: type[T], read: Callable[[Path], T]) -> T:
        progress.note()
        key = (bytes(file.path), name, str(file.stamp[1:]))  # a drive's number may change at boot
        query = "SELECT value, damage, used_at FROM readings WHERE path = ? AND kind = ? AND stamp = ?"
        found: Any = self._db.execute(query, key).get
        if found:
            value, damage, used_at = found
        else:
            try:
                value, damage = codec.encode(read(file.path)), None
            except CorruptComic as corrupt:
                value, damage = None, str(corrupt)
        if not found or used_at < self._now - _CACHE_LIFETIME / 3:
            row = (*key, value, damage, self._now)
            self._db.execute("REPLACE INTO readings VALUES (?, ?, ?, ?, ?, ?)", row)
        if damage:
            raise CorruptComic(damage)
        try:
            decoded: T = codec.decode(value, kind)
        except (ValueError, TypeError) as error:
            raise _CacheDamaged from error
        return decoded


def _with_cache(path: Path, job: Callable[[_ReadCache], T]) -> T:
    """Run `job` with the cache at `path`. If that proves damaged, `job` starts again with an empty one."""
    try:
        with contextlib.suppress(apsw.CorruptError, apsw.NotADBError, _CacheDamaged), _open_cache(path) as db:
            return job(_ReadCache(db))
        for ending in ("", "-wal", "-shm"):
            Path(f"{path}{ending}").unlink(missing_ok=True)
        with _open_cache(path) as db:
            return job(_ReadCache(db))
    except (apsw.Error, OSError) as error:
        raise InfrastructureFault(
            f"Cannot use {path} ({error}). It is only a cache, and may be deleted."
        ) from error


@contextlib.contextmanager
def _open_cache(path: Path) -> Iterator[apsw.Connection]:
    with contextlib.closing(apsw.Connection(str(path))) as db:
        db.set_busy_timeout(10_000)
        db.pragma("journal_mode", "wal")
        db.pragma("synchronous", "normal")
        db.execute(_CACHE_SCHEMA)
        db.execute("DELETE FROM readings WHERE used_at < ?", (time.time() - _CACHE_LIFETIME,))
        yield db


class _LibraryIndex:
    """Looks up the library's files in several ways.

    It reads only as far as a question needs, so that a round with nothing to do wakes no drive.
    """

    def __init__(self, scope: CleanupScope, cache: _ReadCache) -> None:
        self._scope, self._cache = scope, cache

    @cached_property
    def everything(self) -> list[SeenFile]:
        found = _walk(self._scope.libraries, [self._scope.quarantine])
        # A walk skips hidden folders, but a library may be named as one, or as a link into one.
        return [file for file in found if not file.is_forbidden and REPLACED_FOLDER not in file.path.parts]

    @cached_property
    def by_identity(self) -> dict[tuple[int, ...], SeenFile]:
        return {identity: file for file in self.everything for identity in file.identities}

    @cached_property
    def by_lookalike_key(self) -> dict[tuple[str, int, int], SeenFile]:
        return {file.lookalike_key: file for file in self.everything}

    @cached_property
    def linked_to(self) -> dict[Path, SeenFile]:
        return {Path(os.path.realpath(file.path)): file for file in self.everything if file.is_link}

    @cached_property
    def by_stem(self) -> dict[str, SeenFile]:
        return {file.path.stem.casefold(): file for file in self.everything}

    @cached_property
    def videos_by_size(self) -> dict[int, list[SeenFile]]:
        found = defaultdict(list)
        for file in self.everything:
            if not file.is_link and not is_comic(file.path.name):
                found[file.stamp.size].append(file)
        return found

    @cached_property
    def comics_by_outline(self) -> dict[str, list[SeenFile]]:
        found = defaultdict(list)
        for file in self.everything:
            if not file.is_link and is_comic(file.path.name):
                with contextlib.suppress(CorruptComic, UnverifiableComic):
                    found[self._cache.outline(file)].append(file)
        return found


class _DownloadChecker:
    """Works out the finding for one file after another."""

    def __init__(self, scope: CleanupScope, cache: _ReadCache, busy: Collection[Path]) -> None:
        self._scope, self._library, self._cache, self._busy = scope, _LibraryIndex(scope, cache), cache, busy

    def check(self, file: SeenFile) -> CleanupFinding:
        if reason := self._reason_to_skip(file) or self._reason_library_needs_it(file):
            return CleanupFinding(file, "kept", reason)
        try:
            finding = self._compare_with_library(file)
        except UnverifiableComic as doubt:
            finding = CleanupFinding(file, "kept", f"Nooklet cannot tell whether it is intact. {doubt}")
        except CorruptComic as damage:
            lookalike = self._library.by_lookalike_key.get(file.lookalike_key)
            finding = CleanupFinding(file, "corrupt", str(damage), lookalike)
        except OSError as error:
            finding = CleanupFinding(file, "kept", f"It cannot be compared: {reason_of(error)}.")
        return finding if file.is_unchanged() else finding.kept("It changed while it was being read.")

    def _reason_to_skip(self, file: SeenFile) -> str | None:
        if file.is_forbidden:
            return "Nooklet has no permission to read it."
        if file.is_link:
            return "It is a symbolic link."
        if any(map(file.path.is_relative_to, self._scope.untouchable)):
            return "It lies inside a library, or inside Nooklet's work folder."
        if REPLACED_FOLDER in file.path.parts:
            return "It is a replaced video, which is kept so that it can be restored."
        if any(map(file.path.is_relative_to, self._busy)):
            return IN_USE
        root = next(root for root in self._scope.downloads if file.path.is_relative_to(root))
        if any(re.fullmatch(r"mylar_\w+", part) for part in file.path.relative_to(root).parent.parts):
            return "It lies in a folder in which Mylar does its post-processing."
        if file.is_unfinished:
            return "It is still being downloaded."
        return None if self._has_settled(file) else "It changed recently, and has not settled yet."

    def _reason_library_needs_it(self, file: SeenFile) -> str | None:
        for identity in file.identities:
            if same := self._library.by_identity.get(identity):
                return f"It is the same file that the library has as {same.path}, reached by another path."
        for path in (file.path, *file.path.parents):
            if link := self._library.linked_to.get(path):
                return f"The library's {link.path} is a symbolic link that leads to it."
        return None

    def _has_settled(self, file: SeenFile) -> bool:
        now, written, arrived = self._scope.began_at, file.stamp.modified / 1e9, file.stamp.changed / 1e9
        if written > now + DAY:  # the date that an archive gave it
            written = arrived
        changed = max(written, arrived) if self._scope.settles_from_arrival else written
        return not self._scope.settle or now - changed >= self._scope.settle

    def _compare_with_library(self, file: SeenFile) -> CleanupFinding:
        compared = list(self._comic_copies(file) if is_comic(file.path.name) else self._video_copies(file))
        copies = [copy for copy, flaw in compared if not flaw]
        if not compared:
            why = self._why_absent(file)
        elif not copies:
            why = f"The library's {compared[0][0].path} {compared[0][1]}."
        elif len(copies) > 1:
            why = f"It is ambiguous: {copies[0].path} and {copies[1].path} both match it."
        elif not self._has_settled(copy := copies[0]):
            why = f"The library's {copy.path} changed recently, and has not settled yet."
        else:
            return CleanupFinding(file, "proven", f"Its content is in the library as {copy.path}.", copy)
        return CleanupFinding(file, "kept", why)

    def _why_absent(self, file: SeenFile) -> str:
        if not self._library.everything:
            return "The library is empty, so its drive may not be mounted."
        if not (namesake := self._library.by_stem.get(file.path.stem.casefold())):
            return "It is not in the library."
        flaw = "is a symbolic link" if namesake.is_link else "is another version, or cannot be read"
        return f"The library's {namesake.path} {flaw}."

    def _comic_copies(self, file: SeenFile) -> Iterator[tuple[SeenFile, str | None]]:
        source = self._cache.contents(file)
        if not source.page_count:
            raise UnverifiableComic("It has no pages.")
        for copy in self._library.comics_by_outline.get(self._cache.outline(file), ()):
            try:
                yield copy, contents.difference(source, self._cache.contents(copy))
            except (CorruptComic, UnverifiableComic):
                yield copy, "cannot be read"

    def _video_copies(self, file: SeenFile) -> Iterator[tuple[SeenFile, str | None]]:
        for copy in self._library.videos_by_size.get(file.stamp.size, ()) if file.stamp.size else ():
            yield copy, None if self._cache.sha256(copy) == self._cache.sha256(file) else "has other bytes"
