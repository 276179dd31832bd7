"""The stored films and series, with their episodes."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import apsw
import msgspec
from msgspec.structs import replace

from nooklet.releases import owned_files
from nooklet.releases.titles import CatalogueName, Episode, Title, TitleKind
from nooklet.runtime.database import Transaction
from nooklet.store import rows

_COLUMNS = tuple(field for field in Title.__struct_fields__ if field != "episodes")


class TitleSource(NamedTuple):
    """Which catalogue a title came from, and when."""

    source: CatalogueName
    refreshed_at: float
    earlier_names: tuple[str, ...]
    fetched_at: float  # earlier than `refreshed_at` once the catalogue no longer lists it


def get(db: apsw.Connection, title_id: int) -> Title | None:
    title = briefs(db, [title_id]).get(title_id)
    return replace(title, episodes=episodes(db, title_id)) if title else None


def briefs(db: apsw.Connection, ids: Iterable[int]) -> dict[int, Title]:
    """Return titles by id, without their episodes."""
    found = _select(db, "id IN (SELECT value FROM json_each(?))", (rows.as_json(list(ids)),))
    return {title.id: title for title in found}


def episodes(db: apsw.Connection, title_id: int) -> tuple[Episode, ...]:
    query = "FROM episodes WHERE title_id = ? ORDER BY season, number"
    return tuple(rows.select(db, Episode, query, (title_id,)))


def with_ids(
    db: apsw.Connection,
    kind: TitleKind,
    *,
    tmdb_id: int | None = None,
    tvmaze_id: int | None = None,
    tvdb_id: int | None = None,
    imdb_id: str | None = None,
) -> list[Title]:
    """Return the titles that have any of these ids, without their episodes."""
    condition = "+kind = ? AND (tmdb_id = ? OR tvmaze_id = ? OR tvdb_id = ? OR imdb_id = ?)"
    return _select(db, condition, (kind, tmdb_id, tvmaze_id, tvdb_id, imdb_id))


def named(db: apsw.Connection, kind: TitleKind, name: str) -> list[Title]:
    return _select(db, "kind = ? AND name = ? COLLATE NOCASE", (kind, name))


def of_kind(db: apsw.Connection, kind: TitleKind) -> list[Title]:
    """Return all the stored films, or all the series, without their episodes."""
    return _select(db, "+kind = ?", (kind,))


def origin(db: apsw.Connection, title_id: int) -> TitleSource:
    query = "SELECT source, refreshed_at, earlier_names, fetched_at FROM titles WHERE id = ?"
    source, refreshed_at, names, fetched_at = db.execute(query, (title_id,)).get
    return TitleSource(source, refreshed_at, tuple(msgspec.json.decode(names)), fetched_at)


def fetched_before(db: apsw.Connection, source: CatalogueName, before: float) -> list[int]:
    """Return the ids of the titles that this catalogue has not described since then, oldest first."""
    query = "SELECT id FROM titles WHERE fetched_at < ? AND source = ? ORDER BY fetched_at"
    found: Any = db.execute(query, (before, source))
    return [title_id for (title_id,) in found]


def poster_key(address: str) -> str:
    """Return the name under which a browser asks for a poster."""
    return hashlib.sha256(address.encode()).hexdigest()[:32]


def poster_address(db: apsw.Connection, key: str) -> str | None:
    address: str | None = db.execute("SELECT poster FROM titles WHERE poster_key = ? LIMIT 1", (key,)).get
    return address


def save(tx: Transaction, title: Title, known: TitleSource | None = None) -> Title:
    """Add a title, or replace the one that has its id. Without an origin it counts as just fetched."""
    known = known or TitleSource("tvmaze" if title.tvmaze_id else "tmdb", tx.now, (), tx.now)
    values = {column: getattr(title, column) for column in _COLUMNS} | {
        "id": title.id or None,
        "aliases": rows.as_json(title.aliases),
        "sort_key": owned_files.sort_key(title.name),
        "match_keys": rows.as_json(sorted(owned_files.match_keys(title))),
        "poster_key": poster_key(title.poster) if title.poster else None,
        "source": known.source,
        "refreshed_at": known.refreshed_at,
        "fetched_at": known.fetched_at,
        "earlier_names": rows.as_json(known.earlier_names),
    }
    title_id = rows.upsert(tx.db, "titles", values)
    _save_episodes(tx, title_id, title.episodes)
    return replace(title, id=title_id)


def mark_refreshed(tx: Transaction, title_id: int) -> None:
    tx.db.execute("UPDATE titles SET refreshed_at = ? WHERE id = ?", (tx.now, title_id))


def _save_episodes(tx: Transaction, title_id: int, wanted: tuple[Episode, ...]) -> None:
    """Write only the episodes that differ: a daily show has thousands."""
    stored = set(episodes(tx.db, title_id))
    tx.db.executemany(
        "DELETE FROM episodes WHERE title_id = ? AND season = ? AND number = ?",
        [(title_id, *episode.slot) for episode in stored.difference(wanted)],
    )
    tx.db.executemany(
        rows.insertion("episodes", ("title_id", *Episode.__struct_fields__)),
        [msgspec.to_builtins(each) | {"title_id": title_id} for each in wanted if each not in stored],
    )


def _select(db: apsw.Connection, condition: str, values: tuple[Any, ...]) -> list[Title]:
    found = rows.select_dicts(db, _COLUMNS, f"FROM titles WHERE {condition}", values)
    decoded = [row | {"aliases": msgspec.json.decode(row["aliases"])} for row in found]
    return msgspec.convert(decoded, list[Title], strict=False)
