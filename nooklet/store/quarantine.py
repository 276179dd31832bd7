"""What lies in the quarantine folder. Whoever puts a file there adds its row."""

import os
from typing import Any, NamedTuple

import apsw
import msgspec

from nooklet.library.quarantine import Receipt, ReplacedVideo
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
    def of(cls, receipt: Receipt) -> "Item":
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
    def receipt(self) -> Receipt:
        return Receipt(**self._asdict())


_HELD = "FROM quarantine WHERE restored_at IS NULL"
_THERE = f"{_HELD} AND NOT is_missing"


def add(tx: Transaction, item: Item, *, is_settled: bool = True) -> None:
    video = item.video
    tx.db.execute(
        "INSERT OR IGNORE INTO quarantine (id, source, size, reason, at, is_settled, folder, destination_id,"
        " title_id, video) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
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


def get(db: apsw.Connection, item_id: str) -> Item | None:
    return next(iter(_select(db, f"{_HELD} AND id = ?", item_id)), None)


def of_title(db: apsw.Connection, title_id: int, destination_id: int) -> list[Item]:
    """The title's replaced videos, newest first."""
    return _select(
        db, f"{_THERE} AND title_id = ? AND destination_id = ? ORDER BY +at DESC", title_id, destination_id
    )


def newest(db: apsw.Connection, limit: int = 100, offset: int = 0) -> list[Item]:
    return _select(db, f"{_THERE} ORDER BY at DESC LIMIT ? OFFSET ?", limit, offset)


def count(db: apsw.Connection) -> int:
    total: int = db.execute(f"SELECT count(*) {_THERE}").get
    return total


def places(db: apsw.Connection) -> dict[str, tuple[str, bool]]:
    """By id: its file's path inside the folder, and whether that was missing."""
    found: Any = db.execute(f"SELECT id, source, is_missing {_HELD}")
    return {id: (f"{id}/{os.path.basename(os.fsdecode(source))}", bool(was)) for id, source, was in found}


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
