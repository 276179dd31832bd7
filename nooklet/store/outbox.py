"""The notifications and scans that have yet to go out. Each recipient's share is bounded."""

from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

import apsw
from msgspec import Struct

from nooklet.runtime.transaction import Transaction
from nooklet.store import rows

MOST_PER_TOPIC = 50
MOST_SCANS = 50


class Notification(Struct, frozen=True):
    id: int
    topic: str
    heading: str
    text: str
    count: int  # it and the older ones that were dropped to make room


def notifications(db: apsw.Connection, target_id: int) -> list[Notification]:
    """Oldest first."""
    return rows.select(
        db, Notification, "FROM pending_notifications WHERE target_id = ? ORDER BY id", (target_id,)
    )


def add_notification(tx: Transaction, target_id: int, topic: str, heading: str, text: str) -> None:
    """Past the limit, the topic's oldest one is dropped, and only counted."""
    same, count = [each for each in notifications(tx.db, target_id) if each.topic == topic], 1
    if len(same) >= MOST_PER_TOPIC:
        remove_notifications(tx, same[:1])
        count += same[0].count
    tx.db.execute(
        "INSERT INTO pending_notifications VALUES (NULL, ?, ?, ?, ?, ?)",
        (target_id, topic, heading, text, count),
    )


def remove_notifications(tx: Transaction, done: Iterable[Notification]) -> None:
    tx.db.executemany("DELETE FROM pending_notifications WHERE id = ?", [(each.id,) for each in done])


def scans(db: apsw.Connection, server_id: int) -> dict[int, str]:
    """The folders by id. One that changes again gets a new id, so a scan under way does not stand for it."""
    return dict(
        db.execute("SELECT id, folder FROM pending_scans WHERE server_id = ? ORDER BY id", (server_id,))
    )


def add_scans(tx: Transaction, server_id: int, folders: Iterable[str], roots: Collection[str]) -> None:
    """Past the limit, folders are merged into their parents, but not beyond the destinations in `roots`."""
    earlier, new = scans(tx.db, server_id), {*map(PurePosixPath, folders)}
    wanted = _merged({*map(PurePosixPath, earlier.values()), *new}, {*map(PurePosixPath, roots)})
    changed = {each for folder in new for each in (folder, *folder.parents)}
    kept = {id: path for id, folder in earlier.items() if (path := PurePosixPath(folder)) in wanted - changed}
    remove_scans(tx, earlier.keys() - kept.keys())
    added = [(server_id, str(folder)) for folder in sorted(wanted - {*kept.values()})]
    tx.db.executemany("INSERT INTO pending_scans VALUES (NULL, ?, ?)", added)


def remove_scans(tx: Transaction, ids: Iterable[int]) -> None:
    tx.db.executemany("DELETE FROM pending_scans WHERE id = ?", [(each,) for each in ids])


def _merged(folders: set[PurePosixPath], roots: set[PurePosixPath]) -> set[PurePosixPath]:
    while True:
        folders = {
            each for each in folders if folders.isdisjoint(each.parents)
        }  # a scan takes in those below
        deepest = max((len(each.parts) for each in folders - roots), default=0)
        if len(folders) <= MOST_SCANS or deepest <= 1:
            return folders
        folders = {
            each.parent if len(each.parts) == deepest and each not in roots else each for each in folders
        }
