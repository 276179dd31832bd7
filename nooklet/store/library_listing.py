"""A user's holdings and the folders that none of them covers, as one list. It only reads."""

from typing import Any, Literal, NamedTuple

import apsw
from msgspec import Struct

from nooklet.releases import owned_files
from nooklet.releases.matching import words_of
from nooklet.releases.owned_files import TitleFolder
from nooklet.releases.titles import Title, TitleKind
from nooklet.store import rows, titles

LibraryPart = Literal["held", "found"]

_MOST_WORDS = 20
_IDS = ("tmdb_id", "tvdb_id", "tvmaze_id", "imdb_id")
_HELD_HERE = "holding.user_id = :user AND holding.destination_id = folder.destination_id"
_HAS_OTHER_ID = " OR ".join(f"folder.{id} != title.{id}" for id in _IDS)
# `owned_files.is_folder_of`, as far as an index can answer it.
_COVERED_BY_NAME = f"""
    SELECT folder.id FROM holdings AS holding
    CROSS JOIN titles AS title ON title.id = holding.title_id
    CROSS JOIN json_each(title.match_keys) AS name
    CROSS JOIN media_folders AS folder ON {_HELD_HERE} AND folder.match_key = name.value
    WHERE coalesce(abs(folder.year - title.year), 0) <= 1 AND ({_HAS_OTHER_ID}) IS NOT TRUE"""
_HOLDS = f"EXISTS (SELECT 1 FROM holdings AS holding WHERE {_HELD_HERE} AND holding.title_id"
_IS_COVERED = " OR ".join(
    [
        f"folder.id IN ({_COVERED_BY_NAME})",
        f"folder.title_id IS NOT NULL AND {_HOLDS} = folder.title_id)",
        *(
            f"folder.{id} IS NOT NULL AND {_HOLDS} IN (SELECT id FROM titles WHERE {id} = folder.{id}))"
            for id in _IDS
        ),
    ]
)
_PARTS: dict[LibraryPart, str] = {
    "held": """SELECT holding.id AS holding_id, NULL AS folder_id, sort_key, year FROM holdings AS holding
        CROSS JOIN titles ON titles.id = title_id WHERE user_id = :user""",
    "found": f"""SELECT NULL AS holding_id, id AS folder_id, sort_key, year FROM media_folders AS folder
        WHERE files > 0 AND NOT ({_IS_COVERED})""",
}


class LibraryRow(NamedTuple):
    """A row of the Library page: a holding, or a folder that no holding covers."""

    holding_id: int | None
    folder_id: int | None


class IndexedFolder(Struct, frozen=True):
    """A film's or a series' folder, as the scanner read it."""

    id: int
    destination_id: int
    kind: TitleKind
    name: str
    year: int | None
    tmdb_id: int | None
    tvdb_id: int | None
    tvmaze_id: int | None
    imdb_id: str | None
    title_id: int | None
    files: int
    bytes: int

    @property
    def ids(self) -> dict[str, Any]:
        return {id: value for id in _IDS if (value := getattr(self, id))}


def page(
    db: apsw.Connection,
    user_id: int,
    *,
    search: str = "",
    kind: TitleKind | None = None,
    part: LibraryPart | None = None,
    limit: int,
    offset: int,
) -> tuple[list[LibraryRow], int]:
    """Return a page of rows by name, and their count. Each word of `search` is in the name, or the year."""
    typed = [word for word in words_of(search) if word not in owned_files.ARTICLES] or words_of(search)
    words = {f"word{place}": word for place, word in enumerate(typed[:_MOST_WORDS])}
    terms = "".join(f" AND instr(sort_key || ' ' || coalesce(year, ''), :{name})" for name in words)
    terms += " AND kind = :kind" if kind else ""
    chosen = " UNION ALL ".join(query + terms for name, query in _PARTS.items() if part in (None, name))
    found = db.execute(
        f"SELECT holding_id, folder_id FROM ({chosen}) ORDER BY sort_key, year, folder_id, holding_id",
        words | {"user": user_id, "kind": kind},
    ).fetchall()
    return [LibraryRow._make(row) for row in found[offset : offset + limit]], len(found)


def folder(db: apsw.Connection, folder_id: int) -> IndexedFolder | None:
    return rows.select_one(db, IndexedFolder, "FROM media_folders WHERE id = ?", (folder_id,))


def known_title(db: apsw.Connection, found: IndexedFolder) -> Title | None:
    """Return the stored title that a folder certainly belongs to, without its episodes."""
    if found.title_id:
        return titles.briefs(db, [found.title_id]).get(found.title_id)
    ids = found.ids
    place = TitleFolder("", found.kind, found.name, found.year, **ids)
    namesakes = [each for each in titles.named(db, found.kind, found.name) if found.year == each.year]
    fitting = titles.with_ids(db, found.kind, **ids) or namesakes
    return fitting[0] if len(fitting) == 1 and owned_files.is_folder_of(place, fitting[0]) else None
