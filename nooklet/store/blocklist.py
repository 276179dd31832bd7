"""The blocklist: releases that are never taken again, because of their content or a person's word."""

from collections.abc import Collection
from typing import Any, Literal

import apsw
import msgspec
from msgspec import Struct

from nooklet.releases.plans.exclusions import Exclusion, name_key
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.titles import Slot
from nooklet.runtime.database import Transaction
from nooklet.store import rows

# "lesser" is less than its name claimed. Its own request may still take it, as what it is.
BlockKind = Literal["wrong_content", "wrong_length", "cut_short", "lesser", "no_upgrade", "bad_copy"]

_JSON_COLUMNS = ("slots", "media")
_LISTED = "FROM blocklist WHERE kind != 'no_upgrade'"  # nothing is wrong with such a release


class BlocklistEntry(Struct, frozen=True, kw_only=True):
    """A release on the blocklist."""

    id: int = 0
    title_id: int | None  # None blocks it for every title
    name: str
    fingerprint: str | None = None  # of its articles
    posted_at: float | None = None  # set when only that post was at fault
    kind: BlockKind
    reason: str
    slots: tuple[Slot, ...] = ()
    media: MediaInfo | None = None
    download_id: str | None = None
    request_id: int | None = None
    user_id: int
    at: float = 0.0

    @property
    def exclusion(self) -> Exclusion:
        opening = "It was downloaded before." if self.kind == "no_upgrade" else "It is on the blocklist:"
        reason = f"{opening} {self.reason}"
        return Exclusion(name_key(self.name), self.posted_at, None, self.fingerprint, reason)


def add(tx: Transaction, entry: BlocklistEntry) -> None:
    """Add an entry, in place of any earlier one for the same release and title."""
    values = msgspec.structs.asdict(entry) | {"id": None, "at": tx.now}
    values |= {name: rows.as_json(values[name]) for name in _JSON_COLUMNS}
    tx.db.execute(
        "DELETE FROM blocklist WHERE title_id IS :title_id AND name = :name AND posted_at IS :posted_at;"
        + rows.insertion("blocklist", values),
        values,
    )


def unblock(tx: Transaction, title_id: int, name: str) -> None:
    """Take off a release whose download is imported after all. A person's "bad copy" stands."""
    # A request that gave it up for its length may try it again.
    tx.db.execute(
        "DELETE FROM exclusions WHERE name = ? AND request_id IN"
        " (SELECT request_id FROM blocklist WHERE title_id = ? AND name = ? AND kind = 'wrong_length')",
        (name_key(name), title_id, name),
    )
    tx.db.execute(
        "DELETE FROM blocklist WHERE title_id = ? AND name = ? AND kind != 'bad_copy'", (title_id, name)
    )


def of_title(db: apsw.Connection, title_id: int) -> list[BlocklistEntry]:
    return _select(db, "FROM blocklist WHERE title_id = ? OR title_id IS NULL", title_id)


def named(db: apsw.Connection, keys: Collection[str]) -> list[BlocklistEntry]:
    """Return the listed entries, of any title, whose `name_key` is one of `keys`."""
    ids = [entry_id for entry_id, name in db.execute(f"SELECT id, name {_LISTED}") if name_key(name) in keys]
    return [entry for each in ids if (entry := get(db, each))]


def get(db: apsw.Connection, entry_id: int) -> BlocklistEntry | None:
    return next(iter(_select(db, "FROM blocklist WHERE id = ?", entry_id)), None)


def page(
    db: apsw.Connection, user_id: int | None, *, limit: int, offset: int
) -> tuple[list[BlocklistEntry], int]:
    """Return one user's entries or everyone's, newest first, and how many there are."""
    rest, values = _of_user(user_id)
    found = _select(db, f"{rest} ORDER BY id DESC LIMIT ? OFFSET ?", *values, limit, offset)
    return found, rows.count(db, rest, values)


def remove(tx: Transaction, entry_id: int) -> None:
    tx.db.execute("DELETE FROM blocklist WHERE id = ?", (entry_id,))


def clear(tx: Transaction, user_id: int | None) -> int:
    """Remove one user's entries, or everyone's. Returns how many there were."""
    rest, values = _of_user(user_id)
    tx.db.execute(f"DELETE {rest}", values)
    return tx.db.changes()


def _of_user(user_id: int | None) -> tuple[str, tuple[int, ...]]:
    return (f"{_LISTED} AND user_id = ?", (user_id,)) if user_id else (_LISTED, ())


def _select(db: apsw.Connection, rest: str, *values: Any) -> list[BlocklistEntry]:
    found = rows.select_dicts(db, BlocklistEntry.__struct_fields__, rest, values)
    decoded = [row | {name: msgspec.json.decode(row[name]) for name in _JSON_COLUMNS} for row in found]
    return msgspec.convert(decoded, list[BlocklistEntry])
