"""The titles that people keep, and which parts of them are monitored."""

from collections.abc import Mapping

import apsw
from msgspec import Struct

from nooklet.releases.titles import Slot
from nooklet.runtime.database import Transaction
from nooklet.store import rows


class Holding(Struct, frozen=True, kw_only=True):
    """A title that a user keeps in a destination, with a profile: Sonarr's series, or Radarr's movie."""

    id: int
    user_id: int
    title_id: int
    destination_id: int
    profile_id: int
    monitored: bool
    removing: bool
    added_at: float
    swept_at: float

    def monitors(self, slot: Slot, exceptions: Mapping[Slot, bool]) -> bool:
        """Whether `slot` is monitored. Specials are so only when they are asked for."""
        otherwise = exceptions.get(Slot(slot.season, 0), self.monitored and slot.season != 0)
        return exceptions.get(slot, otherwise)


def get(db: apsw.Connection, holding_id: int) -> Holding | None:
    return rows.select_one(db, Holding, "FROM holdings WHERE id = ?", (holding_id,))


def of_title(db: apsw.Connection, user_id: int, title_id: int) -> list[Holding]:
    rest = "FROM holdings WHERE user_id = ? AND title_id = ? ORDER BY id"
    return rows.select(db, Holding, rest, (user_id, title_id))


def in_destination(db: apsw.Connection, title_id: int, destination_id: int) -> list[Holding]:
    """Return everyone's holdings of a title in one destination."""
    rest = "FROM holdings WHERE title_id = ? AND +destination_id = ? ORDER BY id"
    return rows.select(db, Holding, rest, (title_id, destination_id))


def ids_of(db: apsw.Connection, user_id: int) -> list[int]:
    return [each for (each,) in db.execute("SELECT id FROM holdings WHERE user_id = ?", (user_id,))]


def page(
    db: apsw.Connection, user_id: int, title_id: int | None, *, limit: int, offset: int
) -> tuple[list[Holding], int]:
    """Return a page of holdings, newest first, and how many there are."""
    rest, values = "FROM holdings WHERE user_id = ? AND title_id = coalesce(?, title_id)", (user_id, title_id)
    found = rows.select(db, Holding, f"{rest} ORDER BY id DESC LIMIT ? OFFSET ?", (*values, limit, offset))
    return found, rows.count(db, rest, values)


def monitored(db: apsw.Connection) -> list[Holding]:
    """Return the holdings with anything monitored, or with an open request."""
    rest = """FROM holdings WHERE NOT removing
        AND (monitored
            OR EXISTS (SELECT 1 FROM monitoring AS part WHERE holding_id = holdings.id AND part.monitored)
            OR EXISTS (SELECT 1 FROM requests WHERE holding_id = holdings.id AND closed_at IS NULL))
        ORDER BY id"""
    return rows.select(db, Holding, rest)


def open_states(db: apsw.Connection, holding_id: int) -> set[str]:
    """Return the states of a holding's open requests, as of their last change."""
    query = "SELECT state FROM requests WHERE holding_id = ? AND closed_at IS NULL"
    return {state for (state,) in db.execute(query, (holding_id,))}


def any_in(db: apsw.Connection, destination_id: int) -> bool:
    return bool(db.execute("SELECT 1 FROM holdings WHERE destination_id = ? LIMIT 1", (destination_id,)).get)


def add(tx: Transaction, user_id: int, title_id: int, destination_id: int, profile_id: int) -> Holding:
    tx.db.execute(
        "INSERT INTO holdings (user_id, title_id, destination_id, profile_id, monitored, removing, added_at)"
        " VALUES (?, ?, ?, ?, 0, 0, ?)",
        (user_id, title_id, destination_id, profile_id, tx.now),
    )
    holding = get(tx.db, tx.db.last_insert_rowid())
    assert holding is not None
    return holding


def save(tx: Transaction, holding: Holding) -> None:
    rows.save(tx.db, "holdings", holding)


def mark_searched(tx: Transaction, holding_id: int) -> None:
    tx.db.execute("UPDATE holdings SET swept_at = ? WHERE id = ?", (tx.now, holding_id))


def delete(tx: Transaction, holding_id: int) -> None:
    tx.db.execute("DELETE FROM holdings WHERE id = ?", (holding_id,))


def monitoring_overrides(db: apsw.Connection, holding_id: int) -> dict[Slot, bool]:
    found = db.execute(
        "SELECT season, episode, monitored FROM monitoring WHERE holding_id = ?", (holding_id,)
    )
    return {Slot(season, episode): bool(monitored) for season, episode, monitored in found}


def set_monitored(tx: Transaction, holding_id: int, slot: Slot, *, monitored: bool) -> None:
    tx.db.execute("INSERT OR REPLACE INTO monitoring VALUES (?, ?, ?, ?)", (holding_id, *slot, monitored))


def forget_monitoring_overrides(tx: Transaction, holding_id: int, season: int | None = None) -> None:
    tx.db.execute(
        "DELETE FROM monitoring WHERE holding_id = ? AND season = coalesce(?, season)", (holding_id, season)
    )
