"""The files in quarantine, the videos that upgrades replaced, and the sizes of the drives that hold them."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import msgspec

from nooklet.library import path_parser
from nooklet.library.quarantine import REPLACED_BY, QuarantineReceipt, ReplacedVideo
from nooklet.releases import owned_files
from nooklet.releases.qualities import Quality
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.database import Transaction
from nooklet.store import rows


class QuarantineItem(NamedTuple):
    """A file that was put aside, and can be restored."""

    id: str  # the name of its folder
    source: str
    size: int
    reason: str
    at: float
    folder: str | None = None  # as in its receipt
    video: ReplacedVideo | None = None

    @classmethod
    def of(cls, receipt: QuarantineReceipt) -> "QuarantineItem":
        return cls(*(getattr(receipt, field) for field in cls._fields))

    @property
    def receipt(self) -> QuarantineReceipt:
        return QuarantineReceipt(**self._asdict())


_HELD = "FROM quarantine WHERE restored_at IS NULL"
_THERE = f"{_HELD} AND NOT is_missing"
_IS_REPLACED = f"reason GLOB '{REPLACED_BY}*'"
# A stored plan names each item that it brings back or puts away. Until it ends, that may be the only copy.
_IS_IN_USE = """(
    EXISTS (SELECT 1 FROM restore_plans WHERE item_id = :id OR instr(plan, CAST(:id AS BLOB)))
    OR EXISTS (SELECT 1 FROM import_plans WHERE instr(plan, CAST(:id AS BLOB)))
)"""


def add(tx: Transaction, item: QuarantineItem, *, is_settled: bool = True) -> None:
    row = item._asdict() | {"source": os.fsencode(item.source), "is_settled": is_settled}
    row["folder"] = os.fsencode(item.folder) if item.folder else None
    row["video"] = rows.as_json(item.video) if item.video else None
    row |= {name: item.video and getattr(item.video, name) for name in ("destination_id", "title_id")}
    # The janitor may have come upon the receipt first, and it trusts no title in one.
    tx.db.execute(
        f"{rows.insertion('quarantine', row)} ON CONFLICT DO UPDATE"
        " SET title_id = excluded.title_id, video = excluded.video"
        " WHERE title_id IS NULL AND excluded.title_id IS NOT NULL",
        row,
    )


def get(db: apsw.Connection, item_id: str, *, even_deleting: bool = False) -> QuarantineItem | None:
    rest = f"{_HELD} AND id = ? AND (? OR deleting_for IS NULL)"
    return next(iter(_select(db, rest, item_id, even_deleting)), None)


def get_listed(db: apsw.Connection, item_id: str) -> QuarantineItem | None:
    return next(iter(_select(db, f"{_THERE} AND id = ?", item_id)), None)


def of_title(db: apsw.Connection, title_id: int, destination_id: int) -> list[QuarantineItem]:
    """Return a title's replaced videos, newest first."""
    return _select(
        db, f"{_THERE} AND title_id = ? AND destination_id = ? ORDER BY +at DESC", title_id, destination_id
    )


def replaced_without_title(db: apsw.Connection, root: Path) -> list[QuarantineItem]:
    """Return the replaced videos that came from under `root`, and whose row names no title."""
    prefix = bytes(root).rstrip(b"/")
    rest = f"{_THERE} AND title_id IS NULL AND source > ? AND source < ? AND {_IS_REPLACED}"
    return _select(db, rest, prefix + b"/", prefix + b"0")


def replaced_with(db: apsw.Connection, item_id: str) -> list[QuarantineItem]:
    """Return the items that one import put aside, this one among them. Their ids begin alike."""
    prefix = item_id.rpartition("-")[0]
    return _select(db, f"{_HELD} AND id BETWEEN ? AND ?", f"{prefix}-", f"{prefix}.")


def newest(
    db: apsw.Connection, limit: int = 100, offset: int = 0, *, replaced: bool = False
) -> list[QuarantineItem]:
    """Return a page of items; with `replaced`, only replaced videos. A `limit` of -1 is none."""
    return _select(db, f"{_listed(replaced)} ORDER BY at DESC LIMIT ? OFFSET ?", limit, offset)


def older_than(db: apsw.Connection, moment: float) -> list[QuarantineItem]:
    return _select(db, f"{_THERE} AND at < ? ORDER BY at", moment)


def totals(db: apsw.Connection, *, replaced: bool = False) -> tuple[int, int]:
    """Return how many items are listed, and their bytes."""
    items, size = db.execute(f"SELECT count(*), total(size) {_listed(replaced)}").get
    return items, int(size)


def places(db: apsw.Connection, folder: str | None = None) -> dict[str, tuple[str, bool]]:
    """Return by id, for the items in `folder`, the file's path inside it and whether it was missing."""
    found: Any = db.execute(
        f"SELECT id, source, is_missing {_HELD} AND folder IS ?", (os.fsencode(folder) if folder else None,)
    )
    return {id: (f"{id}/{os.path.basename(os.fsdecode(source))}", bool(was)) for id, source, was in found}


def begin_deletion(tx: Transaction, item_id: str, user_id: int) -> bool:
    """Mark an item as being deleted. False if it is gone, or if a restore or an import is using it."""
    tx.db.execute(
        "UPDATE quarantine SET deleting_for = :user"
        f" WHERE id = :id AND restored_at IS NULL AND NOT {_IS_IN_USE}"
        " AND (NOT is_missing OR deleting_for IS NOT NULL)",
        {"user": user_id, "id": item_id},
    )
    return tx.db.changes() > 0


def cancel_deletion(tx: Transaction, item_id: str) -> None:
    tx.db.execute("UPDATE quarantine SET deleting_for = NULL WHERE id = ?", (item_id,))


def end_deletion(tx: Transaction, item_id: str) -> None:
    """Record that an item's file is gone.

    A row of the data folder's quarantine stays: Mylar may yet have to be asked for its comic.
    """
    tx.db.execute(
        "DELETE FROM quarantine WHERE id = :id AND folder IS NOT NULL;"
        " UPDATE quarantine SET deleting_for = NULL, is_missing = 1 WHERE id = :id",
        {"id": item_id},
    )


def unfinished_deletions(db: apsw.Connection) -> list[tuple[QuarantineItem, int]]:
    """Return each item whose deletion was cut off, with the user who asked for that."""
    users: dict[str, int] = dict(db.execute(f"SELECT id, deleting_for {_HELD} AND deleting_for IS NOT NULL"))
    return [(item, users[item.id]) for item in _select(db, f"{_HELD} AND deleting_for IS NOT NULL")]


def mark_missing(tx: Transaction, changes: dict[str, bool]) -> None:
    tx.db.executemany("UPDATE quarantine SET is_missing = ?2 WHERE id = ?1", changes.items())


def settled_ids(db: apsw.Connection) -> set[str]:
    return {str(item_id) for (item_id,) in db.execute("SELECT id FROM quarantine WHERE is_settled")}


def settle(tx: Transaction, item_id: str) -> bool:
    """Mark an item as settled. Returns False if it was so already."""
    tx.db.execute("UPDATE quarantine SET is_settled = 1 WHERE id = ? AND NOT is_settled", (item_id,))
    return tx.db.changes() > 0


def mark_restored(tx: Transaction, item_id: str) -> None:
    tx.db.execute("UPDATE quarantine SET restored_at = ? WHERE id = ?", (tx.now, item_id))


def _listed(replaced: bool) -> str:
    return f"{_THERE} AND {_IS_REPLACED}" if replaced else _THERE


def _select(db: apsw.Connection, rest: str, *values: Any) -> list[QuarantineItem]:
    found = rows.select_dicts(db, QuarantineItem._fields, rest, values)
    for row in found:
        row |= {name: os.fsdecode(row[name]) for name in ("source", "folder") if row[name] is not None}
        row["video"] = row["video"] and msgspec.json.decode(row["video"], type=ReplacedVideo)
    return [QuarantineItem(**row) for row in found]


class ReplacedFile(NamedTuple):
    """A replaced video, with the episodes and the quality that it had."""

    item: QuarantineItem
    slots: tuple[Slot, ...]
    quality: Quality


def replaced_files(db: apsw.Connection, title: Title, destination_id: int, root: Path) -> list[ReplacedFile]:
    """Return a title's replaced videos, newest first, by the title that their row names or by their path.

    `root` is the destination's folder.
    """
    found = [
        ReplacedFile(item, item.video.slots, item.video.quality)
        for item in of_title(db, title.id, destination_id)
        if item.video
    ]
    prefixes, named = owned_files.key_prefixes(title), {}
    untitled = {item.id: item for item in replaced_without_title(db, root)}
    for item in untitled.values():
        path = Path(item.source).relative_to(root)
        if any(path_parser.may_name_title(part, prefixes) for part in path.parts):
            recognised = path_parser.parse_path(path.as_posix(), title.kind)
            if recognised and owned_files.is_folder_of(recognised[0], title):
                named[item.id] = recognised[1]
    for item_id, slots in owned_files.slots_claimed(named, title).items():
        item = untitled[item_id]
        found.append(ReplacedFile(item, slots, (item.video or named[item_id]).quality))
    return sorted(found, key=lambda each: each.item.at, reverse=True)


_ITEMS = """FROM quarantine LEFT JOIN quarantine_drives AS drive
    ON drive.folder = coalesce(quarantine.folder, x'') WHERE restored_at IS NULL AND NOT is_missing"""


class QuarantineUsage(NamedTuple):
    """How much of a drive the quarantine takes."""

    folder: str | None  # one of those on the drive; None is the data folder's quarantine
    used: int  # by the items on the drive
    total: int


def unmeasured_items(db: apsw.Connection) -> list[str | None]:
    """Return the folders that have gained an item since they were last measured."""
    found: Any = db.execute(f"SELECT DISTINCT quarantine.folder {_ITEMS} AND at > coalesce(measured_at, -1)")
    return [folder and os.fsdecode(folder) for (folder,) in found]


def save_drives(tx: Transaction, folder: str | None, device: int, total: int) -> None:
    values = (os.fsencode(folder or ""), str(device), total, tx.now)
    tx.db.execute("INSERT OR REPLACE INTO quarantine_drives VALUES (?, ?, ?, ?)", values)


def drive_usage(db: apsw.Connection) -> list[QuarantineUsage]:
    query = f"SELECT max(drive.folder), sum(size), total {_ITEMS} AND total > 0 GROUP BY device, total"
    found: Any = db.execute(query)
    return [QuarantineUsage(os.fsdecode(folder) or None, used, total) for folder, used, total in found]
