"""The files in quarantine, and the replaced videos. Whoever puts a file away adds its row."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import apsw
import msgspec

from nooklet.library.quarantine import REPLACED_BY, QuarantineReceipt, ReplacedVideo
from nooklet.runtime.transaction import Transaction


class Item(NamedTuple):
    id: str  # the name of its folder
    source: str
    size: int
    reason: str
    at: float
    folder: str | None = None  # as in its receipt
    video: ReplacedVideo | None = None

    @classmethod
    def of(cls, receipt: QuarantineReceipt) -> "Item":
        return cls(
            receipt.id,
            receipt.source,
            receipt.size,
            receipt.reason,
            receipt.at,
            receipt.folder,
            receipt.video,
        )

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


def add(tx: Transaction, item: Item, *, is_settled: bool = True) -> None:
    video = item.video
    tx.db.execute(
        "INSERT INTO quarantine (id, source, size, reason, at, is_settled, folder, destination_id,"
        " title_id, video) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        # The janitor may have come upon the receipt first, and it trusts no title in one.
        " ON CONFLICT DO UPDATE SET title_id = excluded.title_id, video = excluded.video"
        " WHERE title_id IS NULL AND excluded.title_id IS NOT NULL",
        (
            *(item.id, os.fsencode(item.source), item.size, item.reason, item.at, is_settled),
            os.fsencode(item.folder) if item.folder else None,
            *(
                (video.destination_id, video.title_id, msgspec.json.encode(video).decode())
                if video
                else [None] * 3
            ),
        ),
    )


def get(db: apsw.Connection, item_id: str, *, even_deleting: bool = False) -> Item | None:
    rest = f"{_HELD} AND id = ? AND (? OR deleting_for IS NULL)"
    return next(iter(_select(db, rest, item_id, even_deleting)), None)


def get_listed(db: apsw.Connection, item_id: str) -> Item | None:
    return next(iter(_select(db, f"{_THERE} AND id = ?", item_id)), None)


def of_title(db: apsw.Connection, title_id: int, destination_id: int) -> list[Item]:
    """The title's replaced videos, newest first."""
    return _select(
        db, f"{_THERE} AND title_id = ? AND destination_id = ? ORDER BY +at DESC", title_id, destination_id
    )


def replaced_without_title(db: apsw.Connection, root: Path) -> list[Item]:
    """The replaced videos that came from under `root`, and whose row names no title."""
    prefix = bytes(root).rstrip(b"/")
    rest = f"{_THERE} AND title_id IS NULL AND source > ? AND source < ? AND {_IS_REPLACED}"
    return _select(db, rest, prefix + b"/", prefix + b"0")


def replaced_with(db: apsw.Connection, item_id: str) -> list[Item]:
    """The items that one import put away, this one among them. Their ids begin alike."""
    prefix = item_id.rpartition("-")[0]
    return _select(db, f"{_HELD} AND id BETWEEN ? AND ?", f"{prefix}-", f"{prefix}.")


def newest(db: apsw.Connection, limit: int = 100, offset: int = 0, *, replaced: bool = False) -> list[Item]:
    """With `replaced`, only the videos that another replaced. A `limit` of -1 is none."""
    return _select(db, f"{_listed(replaced)} ORDER BY at DESC LIMIT ? OFFSET ?", limit, offset)


def older_than(db: apsw.Connection, moment: float) -> list[Item]:
    return _select(db, f"{_THERE} AND at < ? ORDER BY at", moment)


def totals(db: apsw.Connection, *, replaced: bool = False) -> tuple[int, int]:
    """How many items are listed, and their bytes."""
    items, size = db.execute(f"SELECT count(*), total(size) {_listed(replaced)}").get
    return items, int(size)


def places(db: apsw.Connection, folder: str | None = None) -> dict[str, tuple[str, bool]]:
    """For the items in `folder`, by id: its file's path inside that, and whether it was missing."""
    found: Any = db.execute(
        f"SELECT id, source, is_missing {_HELD} AND folder IS ?", (os.fsencode(folder) if folder else None,)
    )
    return {id: (f"{id}/{os.path.basename(os.fsdecode(source))}", bool(was)) for id, source, was in found}


def begin_deletion(tx: Transaction, item_id: str, user_id: int) -> bool:
    """False if it is not listed any more, or if a restore or an import is using it."""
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
    """A row of the data folder's quarantine stays: Mylar may yet have to be asked for its comic."""
    tx.db.execute(
        "DELETE FROM quarantine WHERE id = :id AND folder IS NOT NULL;"
        " UPDATE quarantine SET deleting_for = NULL, is_missing = 1 WHERE id = :id",
        {"id": item_id},
    )


def unfinished_deletions(db: apsw.Connection) -> list[tuple[Item, int]]:
    """Each item whose deletion was cut off, with the user who asked for that."""
    users: dict[str, int] = dict(db.execute(f"SELECT id, deleting_for {_HELD} AND deleting_for IS NOT NULL"))
    return [(item, users[item.id]) for item in _select(db, f"{_HELD} AND deleting_for IS NOT NULL")]


def mark_missing(tx: Transaction, changes: dict[str, bool]) -> None:
    tx.db.executemany("UPDATE quarantine SET is_missing = ?2 WHERE id = ?1", changes.items())


def settled_ids(db: apsw.Connection) -> set[str]:
    return {str(item_id) for (item_id,) in db.execute("SELECT id FROM quarantine WHERE is_settled")}


def settle(tx: Transaction, item_id: str) -> bool:
    """False if it was settled already."""
    tx.db.execute("UPDATE quarantine SET is_settled = 1 WHERE id = ? AND NOT is_settled", (item_id,))
    return tx.db.changes() > 0


def mark_restored(tx: Transaction, item_id: str) -> None:
    tx.db.execute("UPDATE quarantine SET restored_at = ? WHERE id = ?", (tx.now, item_id))


def _listed(replaced: bool) -> str:
    return f"{_THERE} AND {_IS_REPLACED}" if replaced else _THERE


def _select(db: apsw.Connection, rest: str, *values: Any) -> list[Item]:
    found: Any = db.execute(f"SELECT {', '.join(Item._fields)} {rest}", values)
    return [
        Item(
            id,
            os.fsdecode(source),
            size,
            reason,
            at,
            folder and os.fsdecode(folder),
            video and msgspec.json.decode(video, type=ReplacedVideo),
        )
        for id, source, size, reason, at, folder, video in found
    ]
