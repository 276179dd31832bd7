"""The library's index of folders and videos, and how each destination's last scan went.

`look_up` finds a title's videos. The scanner keeps the index up to date with the functions after it.
"""

import functools
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import msgspec

from nooklet import __version__
from nooklet.releases import matching, owned_files
from nooklet.releases.owned_files import (
    FileClaim,
    ImportRecord,
    IndexedFile,
    OwnedFile,
    ScannedFile,
    TitleFolder,
    match_key,
    sort_key,
)
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.database import Transaction
from nooklet.store import rows

_SAMPLE_FILES = 16
_KNOWN = (
    "SELECT path, id, size, modified, mount, imported, media, is_bad FROM media_files"
    " WHERE destination_id = ? AND deleted_at IS NULL"
)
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
    if not (scan := last_scan(db, destination_id)):
        return TitleFiles([], set())
    is_its_folder = functools.cache(lambda folder: owned_files.is_folder_of(folder, title))
    found = _candidates(db, title, destination_id)
    own = [row for row in found if _belongs(row, title, in_its_folder=is_its_folder(row.folder))]
    root = os.path.join(scan.root, "")
    files = _files([row for row in own if not row.is_deleted], title, root)
    gone = _files([row for row in own if row.is_deleted], title, root)
    deleted = {slot for file in gone for slot in file.slots}
    return TitleFiles(files, deleted.difference(*(file.slots for file in files)))


def _files(found: list[_FileRow], title: Title, root: str) -> list[OwnedFile]:
    slots = {
        row.path: row.imported.slots
        for row in found
        if row.imported and row.imported.slots and (row.imported.title_id == title.id or not title.id)
    }
    if len(slots) < len(found):
        slots = owned_files.slots_claimed({row.path: row.claim for row in found}, title) | slots
    files = []
    for row in sorted(found, key=lambda row: row.path):
        claimed = row.imported.quality if row.imported else row.claim.quality
        file = OwnedFile(
            path=os.fsencode(root + row.path).decode(errors="replace"),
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


def path_of(db: apsw.Connection, file_id: int) -> tuple[int, str] | None:
    """Return the id of a file's destination, and its path in there."""
    query = "SELECT destination_id, path FROM media_files WHERE id = ? AND deleted_at IS NULL"
    found = db.execute(query, (file_id,)).get
    return (found[0], os.fsdecode(found[1])) if found else None


def totals(db: apsw.Connection, destination_id: int) -> tuple[int, int]:
    """Return a destination's count of videos, and their bytes."""
    query = "SELECT total(files), total(bytes) FROM media_folders WHERE destination_id = ?"
    files, size = db.execute(query, (destination_id,)).get
    return int(files), int(size)


def _candidates(db: apsw.Connection, title: Title, destination_id: int) -> Iterator[_FileRow]:
    ranges = [(destination_id, prefix, prefix + _AFTER_ALL) for prefix in owned_files.key_prefixes(title)]
    by_name = "destination_id = ? AND match_key BETWEEN ? AND ?"
    lookups: list[tuple[str, Any]] = [(by_name, each) for each in ranges]
    lookups += [(f"+destination_id = ? AND {id} = ?", (destination_id, getattr(title, id))) for id in _IDS]
    query = f"SELECT id, {_FOLDER_COLUMNS} FROM media_folders AS folder WHERE "
    folders = _select_any(db, query, lookups)
    folder_ids = {row[0] for row in folders if owned_files.is_folder_of(_folder(row[1:]), title)}
    lookups = [("folder_id = ?", (folder_id,)) for folder_id in folder_ids]
    lookups += [("file.destination_id = ? AND other_key BETWEEN ? AND ?", each) for each in ranges]
    lookups.append(("+file.destination_id = ? AND file.title_id = ?", (destination_id, title.id)))
    query = (
        f"SELECT file.id, file.path, size, claim, imported, media, is_bad, deleted_at, {_FOLDER_COLUMNS}"
        " FROM media_files AS file JOIN media_folders AS folder ON folder.id = folder_id WHERE "
    )
    folder_of = functools.cache(_folder)
    for row in _select_any(db, query, lookups):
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


def _select_any(db: apsw.Connection, query: str, lookups: list[tuple[str, Any]]) -> set[Any]:
    """Return the rows that meet any of the conditions. Each is asked by itself, so that it has an index."""
    return {row for condition, values in lookups for row in db.execute(query + condition, values)}


def _folder(columns: Any) -> TitleFolder:
    path, *rest, is_own = columns
    return TitleFolder(os.fsdecode(path), *rest, is_own=bool(is_own))  # type: ignore[misc]


def sample_files(db: apsw.Connection, destination_id: int) -> list[str]:
    """Return one video each of a few titles, from all over the destination."""
    query = "SELECT id FROM media_folders WHERE destination_id = ? AND files > 0"
    ids = db.execute(query, (destination_id,)).fetchall()
    query = "SELECT path FROM media_files WHERE folder_id = ? AND deleted_at IS NULL LIMIT 1"
    return [os.fsdecode(db.execute(query, each).get) for each in ids[:: len(ids) // _SAMPLE_FILES + 1]]


def mounts(db: apsw.Connection, destination_id: int) -> list[str]:
    """Return the folders inside the destination at which another drive begins."""
    query = "SELECT DISTINCT mount FROM media_files WHERE destination_id = ? AND mount IS NOT NULL"
    found: Any = db.execute(query, (destination_id,))
    return [os.fsdecode(mount) for (mount,) in found]


def invalidate(tx: Transaction, destination_id: int) -> None:
    """Have the next scan read every name afresh. Only what Nooklet knows of its own imports is kept."""
    query = "SELECT id FROM media_files WHERE destination_id = ? AND imported IS NULL AND deleted_at IS NULL"
    found: Any = tx.db.execute(query, (destination_id,)).fetchall()
    forget(tx, [file_id for (file_id,) in found])
    tx.db.execute("UPDATE media_files SET modified = -1 WHERE destination_id = ?", (destination_id,))


def clear(tx: Transaction, destination_id: int) -> None:
    tx.db.execute("DELETE FROM media_folders WHERE destination_id = ?", (destination_id,))


def known(
    db: apsw.Connection, destination_id: int, within: Collection[str] | None = None
) -> dict[str, IndexedFile]:
    """Return by path all of a destination's videos, or those at or under the paths `within`."""
    found: Any
    if within is None:
        found = db.execute(_KNOWN, (destination_id,))
    else:
        paths = [os.fsencode(path) for path in within]
        bounds = [bound for path in paths for bound in ((path, path), (path + b"/", path + b"0"))]  # "/" + 1
        query = f"{_KNOWN} AND path BETWEEN ? AND ?"
        found = (row for bound in bounds for row in db.execute(query, (destination_id, *bound)))
    return {
        os.fsdecode(path): IndexedFile(
            row_id,
            size,
            modified,
            mount and os.fsdecode(mount),
            imported and _IMPORTED.decode(imported),
            media and _MEDIA.decode(media),
            bool(is_bad),
        )
        for path, row_id, size, modified, mount, imported, media, is_bad in found
    }


def forget(tx: Transaction, ids: Iterable[int]) -> None:
    touched = tx.db.executemany(
        "DELETE FROM media_files WHERE id = ? RETURNING folder_id", [(id,) for id in ids]
    )
    _recount(tx, {folder_id for (folder_id,) in touched})


def mark_deleted(tx: Transaction, ids: Iterable[int]) -> None:
    """Record that a person deleted these files, so that they are not fetched again unasked."""
    touched = tx.db.executemany(
        "UPDATE media_files SET deleted_at = ?, media = NULL, is_bad = 0 WHERE id = ? RETURNING folder_id",
        [(tx.now, id) for id in ids],
    )
    _recount(tx, {folder_id for (folder_id,) in touched})


def mark_bad(tx: Transaction, ids: Iterable[int], *, is_bad: bool = True) -> None:
    tx.db.executemany("UPDATE media_files SET is_bad = ? WHERE id = ?", [(is_bad, id) for id in ids])


def record_media(tx: Transaction, found: Mapping[int, MediaInfo]) -> None:
    """Store what ffprobe found in the files with these ids, unless one has another size by now."""
    tx.db.executemany(
        "UPDATE media_files SET media = ? WHERE id = ? AND size = ? AND deleted_at IS NULL",
        [(_as_json(media), id, media.size) for id, media in found.items()],
    )


def forget_paths(tx: Transaction, destination_id: int, paths: Collection[str]) -> None:
    forget(tx, [each.id for each in known(tx.db, destination_id, paths).values()])


def add(tx: Transaction, destination_id: int, scanned: Iterable[ScannedFile]) -> None:
    """Index scanned files. A path that is indexed already keeps its newer row, which an import made."""
    folders: dict[TitleFolder, int] = {}
    emptied: set[Any] = set()
    for each in scanned:
        query = "DELETE FROM media_files WHERE destination_id = ? AND path = ? AND deleted_at IS NOT NULL"
        gone = tx.db.execute(f"{query} RETURNING folder_id", (destination_id, os.fsencode(each.path)))
        emptied.update(folder_id for (folder_id,) in gone)
        if each.folder not in folders:
            folders[each.folder] = _folder_id(tx, destination_id, each.folder)
        title_id = each.imported.title_id if each.imported else None
        tx.db.execute(
            "INSERT INTO media_files (destination_id, folder_id, path, size, modified, mount, claim,"
            " other_key, imported, title_id, media, is_bad, read_by)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            (
                destination_id,
                folders[each.folder],
                os.fsencode(each.path),
                each.size,
                each.modified,
                os.fsencode(each.mount) if each.mount else None,
                _as_json(each.claim),
                _other_key(each.claim),
                _as_json(each.imported),
                title_id,
                _as_json(each.media),
                each.is_bad,
                __version__,
            ),
        )
        if title_id:
            tx.db.execute(
                "UPDATE media_folders SET title_id = ? WHERE id = ?", (title_id, folders[each.folder])
            )
    _recount(tx, {*folders.values(), *emptied})


def read_by_another_version(db: apsw.Connection, destination_id: int) -> list[tuple[int, str, bool]]:
    """Return each video whose name another version parsed: its id, its path, and whether it was imported.

    Deleted ones are among them.
    """
    query = (
        "SELECT id, path, imported IS NOT NULL FROM media_files WHERE destination_id = ? AND read_by IS NOT ?"
    )
    found: Any = db.execute(query, (destination_id, __version__))
    return [(file_id, os.fsdecode(path), bool(is_imported)) for file_id, path, is_imported in found]


def revise(
    tx: Transaction, destination_id: int, readings: Mapping[int, tuple[TitleFolder, FileClaim] | None]
) -> None:
    """Store what these files' names say now. Each keeps its id, its facts and whether it was deleted."""
    touched: set[int] = set()
    for file_id, reading in readings.items():
        query = "SELECT folder_id, title_id, imported IS NOT NULL FROM media_files WHERE id = ?"
        if not (row := tx.db.execute(query, (file_id,)).get):
            continue
        old_folder_id, title_id, is_imported = row
        touched.add(old_folder_id)
        if reading:
            folder, claim = reading
            touched.add(folder_id := _folder_id(tx, destination_id, folder))
            tx.db.execute(
                "UPDATE media_files SET folder_id = ?, claim = ?, other_key = ? WHERE id = ?",
                (folder_id, _as_json(claim), _other_key(claim), file_id),
            )
            query = "UPDATE media_folders SET title_id = coalesce(title_id, ?) WHERE id = ?"
            tx.db.execute(query, (title_id, folder_id))
        elif not is_imported:
            forget(tx, [file_id])
        tx.db.execute("UPDATE media_files SET read_by = ? WHERE id = ?", (__version__, file_id))
    _recount(tx, touched)


def _other_key(claim: FileClaim) -> str | None:
    return match_key(claim.other_name) if claim.other_name else None


def _as_json(value: object) -> str | None:
    return None if value is None else rows.as_json(value)


def _folder_id(tx: Transaction, destination_id: int, folder: TitleFolder) -> int:
    row = msgspec.structs.asdict(folder) | {
        "path": os.fsencode(folder.path),
        "destination_id": destination_id,
        "match_key": match_key(folder.name),
        "sort_key": sort_key(folder.name),
    }
    same = " AND ".join(f"{column} IS :{column}" for column in row if column != "name")
    insert = rows.insertion("media_folders", row) + " RETURNING id"
    query = f"SELECT id FROM media_folders INDEXED BY media_folders_by_name WHERE {same} LIMIT 1"
    folder_id: int = tx.db.execute(query, row).get or tx.db.execute(insert, row).get
    return folder_id


def _recount(tx: Transaction, folder_ids: Iterable[Any]) -> None:
    tx.db.executemany(
        "UPDATE media_folders SET (files, bytes) ="
        " (SELECT count(*), coalesce(sum(size), 0) FROM media_files"
        " WHERE folder_id = :id AND deleted_at IS NULL) WHERE id = :id;"
        " DELETE FROM media_folders WHERE id = :id"
        " AND NOT EXISTS (SELECT 1 FROM media_files WHERE folder_id = :id)",
        [{"id": folder_id} for folder_id in folder_ids],
    )


class LastScan(NamedTuple):
    """Where a destination was last seen, and how that scan went."""

    root: Path  # where the indexed files were seen
    scanned_at: float | None = None  # the end of the last full scan
    trouble: str | None = None
    looks_emptied: bool = False
    is_out_of_reach: bool = False  # the trouble is with all of it


def last_scan(db: apsw.Connection, destination_id: int) -> LastScan | None:
    query = f"SELECT {', '.join(LastScan._fields)} FROM library_scans WHERE destination_id = ?"
    row: Any = db.execute(query, (destination_id,)).fetchone()
    return LastScan(Path(os.fsdecode(row[0])), row[1], row[2], bool(row[3]), bool(row[4])) if row else None


def save_scan(tx: Transaction, destination_id: int, scan: LastScan) -> None:
    tx.db.execute(
        "INSERT OR REPLACE INTO library_scans VALUES (?, ?, ?, ?, ?, ?)",
        (destination_id, bytes(scan.root), *scan[1:]),
    )


def forget_scan(tx: Transaction, destination_id: int) -> None:
    tx.db.execute("DELETE FROM library_scans WHERE destination_id = ?", (destination_id,))
