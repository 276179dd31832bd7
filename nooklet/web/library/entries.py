"""From a page of the library's index to what its posters say. It blocks."""

import apsw

from nooklet.releases.titles import FILM
from nooklet.store import holdings, library_listing, media_files, titles
from nooklet.store.library_listing import Listed
from nooklet.web.library.details import Onlooker
from nooklet.web.library.models import LibraryEntry

_MOST_PRESSING = ("blocked", "cancelling", "downloading", "searching", "partial", "waiting")


def describe(db: apsw.Connection, listed: Listed, who: Onlooker) -> LibraryEntry:
    if listed.holding_id:
        return _of_holding(db, listed.holding_id, who)
    assert listed.folder_id is not None
    folder = library_listing.folder(db, listed.folder_id)
    assert folder is not None
    title = library_listing.known_title(db, folder)
    return LibraryEntry(
        kind=folder.kind,
        name=folder.name,
        year=folder.year,
        destination_id=folder.destination_id,
        files=folder.files,
        bytes=folder.bytes,
        folder_id=folder.id,
        title_id=title.id if title else None,
        poster_url=who.poster(title) if title else None,
    )


def _of_holding(db: apsw.Connection, holding_id: int, who: Onlooker) -> LibraryEntry:
    holding = holdings.get(db, holding_id)
    assert holding is not None
    title, exceptions = titles.get(db, holding.title_id), holdings.exceptions(db, holding_id)
    assert title is not None
    files, deleted = media_files.look_up(db, title, holding.destination_id)
    owned = {slot for file in files for slot in file.slots}
    dates = {each.slot: each.airs_at for each in title.episodes}
    if title.kind == "movie":
        dates = {FILM: title.released_at}
    aired = {slot for slot, at in dates.items() if (at or 0) <= who.now or slot in owned}
    regular = {slot for slot in aired if slot.season != 0}
    states = holdings.open_states(db, holding_id)
    return LibraryEntry(
        kind=title.kind,
        name=title.name,
        year=title.year,
        destination_id=holding.destination_id,
        files=len(files),
        bytes=sum(file.size for file in files),
        holding_id=holding_id,
        title_id=title.id,
        poster_url=who.poster(title),
        owned=len(regular & owned),
        aired=len(regular),
        missing=sum(holding.monitors(slot, exceptions) for slot in aired - owned - deleted),
        deleted=len(deleted),
        state=next((state for state in _MOST_PRESSING if state in states), None),
    )
