"""Reads the library's index: which videos the destinations hold of a title."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import apsw
import msgspec

from nooklet.releases import matching, owned_files
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.owned_files import FileClaim, ImportRecord, OwnedFile, TitleFolder
from nooklet.releases.titles import Slot, Title
from nooklet.store import media_index

_FOLDER_COLUMNS = ", ".join(f"folder.{field}" for field in TitleFolder.__struct_fields__)
_IDS = ("tmdb_id", "tvdb_id", "tvmaze_id", "imdb_id")
_AFTER_ALL = "\U0010ffff"
_CLAIM, _IMPORTED = msgspec.json.Decoder(FileClaim), msgspec.json.Decoder(ImportRecord)
_MEDIA = msgspec.json.Decoder(MediaInfo)


class _FileRow(NamedTuple):
    path: str
    size: int
    claim: FileClaim
    imported: ImportRecord | None
    folder: TitleFolder
    id: int
    media: MediaInfo | None
    is_bad: bool
    is_deleted: bool


class TitleFiles(NamedTuple):
    """A title's videos in one destination."""

    files: list[OwnedFile]  # with second copies, parts, bad copies, and those that are no known episode
    deleted: set[Slot]  # a person deleted their files, and none has come since

    @property
    def owned(self) -> dict[Slot, OwnedFile]:
        return owned_files.owned_by_slot(self.files)


def owned(db: apsw.Connection, title: Title, destination_id: int) -> dict[Slot, OwnedFile]:
    return look_up(db, title, destination_id).owned


def of_title(db: apsw.Connection, title: Title, destination_id: int) -> list[OwnedFile]:
    return look_up(db, title, destination_id).files


def look_up(db: apsw.Connection, title: Title, destination_id: int) -> TitleFiles:
    """Return a title's videos in a destination.

    A `title` with no id is known by its name alone, and matches what was imported under any id.
    """
    if not (scan := media_index.last_scan(db, destination_id)):
        return TitleFiles([], set())
    is_its_folder = functools.cache(lambda folder: owned_files.is_folder_of(folder, title))
    rows = [
        row
        for row in _candidates(db, title, destination_id)
        if _belongs(row, title, in_its_folder=is_its_folder(row.folder))
    ]
    root = os.path.join(scan.root, "")
    files = _files([row for row in rows if not row.is_deleted], title, root)
    gone = _files([row for row in rows if row.is_deleted], title, root)
    deleted = {slot for file in gone for slot in file.slots}
    return TitleFiles(files, deleted.difference(*(file.slots for file in files)))


def _files(rows: list[_FileRow], title: Title, root: str) -> list[OwnedFile]:
    slots = {
        row.path: row.imported.slots
        for row in rows
        if row.imported and row.imported.slots and (row.imported.title_id == title.id or not title.id)
    }
    if len(slots) < len(rows):
        slots = owned_files.slots_claimed({row.path: row.claim for row in rows}, title) | slots
    files = []
    for row in sorted(rows, key=lambda row: row.path):
        claimed = row.imported.quality if row.imported else row.claim.quality
        file = OwnedFile(
            path=_shown(os.fsencode(root + row.path)),
            size=row.size,
            quality=row.media.quality(claimed) if row.media else claimed,
            slots=slots[row.path],
            relative=row.path,
            folder=row.folder,
            claim=row.claim,
            id=row.id,
            imported=row.imported,
            media=row.media,
            is_bad=row.is_bad,
        )
        files.append(file)
    return _without_namesakes(files, title)


def locate(db: apsw.Connection, file_id: int) -> tuple[int, int, int | None] | None:
    """Return the ids of a file's destination and folder, and of its title if it was imported as one."""
    query = "SELECT destination_id, folder_id, title_id FROM media_files WHERE id = ? AND deleted_at IS NULL"
    found: tuple[int, int, int | None] | None = db.execute(query, (file_id,)).get
    return found


def totals(db: apsw.Connection, destination_id: int) -> tuple[int, int]:
    """Return a destination's count of videos, and their bytes."""
    query = "SELECT total(files), total(bytes) FROM media_folders WHERE destination_id = ?"
    files, size = db.execute(query, (destination_id,)).get
    return int(files), int(size)


def _candidates(db: apsw.Connection, title: Title, destination_id: int) -> Iterator[_FileRow]:
    ranges = [(destination_id, prefix, prefix + _AFTER_ALL) for prefix in owned_files.key_prefixes(title)]
    lookups: list[tuple[str, Any]] = [
        ("destination_id = ? AND match_key BETWEEN ? AND ?", each) for each in ranges
    ]
    lookups += [(f"+destination_id = ? AND {id} = ?", (destination_id, getattr(title, id))) for id in _IDS]
    folder_ids = {
        row[0]
        for condition, values in lookups
        for row in _select(
            db, f"SELECT id, {_FOLDER_COLUMNS} FROM media_folders AS folder WHERE {condition}", values
        )
        if owned_files.is_folder_of(_folder(row[1:]), title)
    }
    lookups = [("folder_id = ?", (folder_id,)) for folder_id in folder_ids]
    lookups += [("file.destination_id = ? AND other_key BETWEEN ? AND ?", each) for each in ranges]
    lookups.append(("+file.destination_id = ? AND file.title_id = ?", (destination_id, title.id)))
    query = (
        f"SELECT file.id, file.path, size, claim, imported, media, is_bad, deleted_at, {_FOLDER_COLUMNS}"
        " FROM media_files AS file JOIN media_folders AS folder ON folder.id = folder_id WHERE "
    )
    folder_of = functools.cache(_folder)
    for row in {row for condition, values in lookups for row in _select(db, query + condition, values)}:
        file_id, path, size, claim, imported, media, is_bad, deleted_at = row[:8]
        yield _FileRow(
            os.fsdecode(path),
            size,
            _CLAIM.decode(claim),
            imported and _IMPORTED.decode(imported),
            folder_of(row[8:]),
            file_id,
            media and _MEDIA.decode(media),
            bool(is_bad),
            deleted_at is not None,
        )


def _belongs(row: _FileRow, title: Title, *, in_its_folder: bool) -> bool:
    if title.id and row.imported and row.imported.title_id:
        return row.imported.title_id == title.id
    if in_its_folder:
        return True
    other = row.claim.other_name
    return bool(
        other and row.folder.kind == title.kind and matching.is_name_of(other, row.claim.other_year, title)
    )


def _without_namesakes(files: list[OwnedFile], title: Title) -> list[OwnedFile]:
    """Leave out the files of another show with the same name.

    Beside "Show (2005)" or "Show (US)", a folder "Show" that has the same episodes is another show.
    """
    certain: set[Slot] = set()
    vague: dict[TitleFolder, set[Slot]] = defaultdict(set)
    is_certain = functools.cache(lambda folder: owned_files.is_confirmed_folder_of(folder, title))
    for file in files:
        if is_certain(file.folder):
            certain.update(file.slots)
        elif file.folder.is_own and not file.claim.other_name:
            vague[file.folder].update(file.slots)
    return [file for file in files if certain.isdisjoint(vague.get(file.folder, ()))]


def _select(db: apsw.Connection, query: str, values: Any) -> list[Any]:
    return db.execute(query, values).fetchall()


def _folder(columns: Any) -> TitleFolder:
    path, *rest, is_own = columns
    return TitleFolder(os.fsdecode(path), *rest, is_own=bool(is_own))  # type: ignore[misc]


def _shown(path: bytes) -> str:
    return path.decode(errors="replace")
