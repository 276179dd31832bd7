"""A person says that a file in the library is a bad copy, or takes that back."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple

import apsw

from nooklet.actors.requests import stepping, wishes
from nooklet.actors.requests.wishes import Asking, Place
from nooklet.library import path_parser
from nooklet.releases import claims
from nooklet.releases.claims import OwnedFile
from nooklet.releases.editions import edition_key
from nooklet.releases.plans.events import Sighted, Stop
from nooklet.releases.plans.transitions import Refused
from nooklet.releases.titles import Title
from nooklet.runtime.text import as_text
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Settings
from nooklet.store import (
    audit,
    blocklist,
    downloads,
    holdings,
    library_files,
    library_listing,
    media_files,
    media_index,
    requests,
    titles,
)
from nooklet.store.blocklist import Blocked
from nooklet.store.library_files import LibraryFile


class NoSuchFile(LookupError):
    pass


class NotTheirFile(Exception):
    """Another user's download brought the file, or none did."""


class Person(NamedTuple):
    user_id: int
    is_admin: bool


@dataclass(frozen=True)
class _Copy:
    """One video of a title, in one file or in several parts."""

    title: Title
    destination_id: int
    file: OwnedFile
    ids: list[int]  # of all its parts
    others: list[OwnedFile]  # the title's other files


def mark(
    tx: Transaction, file_id: int, title_id: int | None, by: Person, asking: Asking, settings: Settings
) -> list[int]:
    """Returns the requests that fetch another copy. Raises NoSuchFile, NotTheirFile or Refused."""
    copy = _find(tx.db, file_id, title_id, by)
    file, title = copy.file, copy.title
    if not file.slots:
        raise Refused(f"This file is no known episode of {title.name}, so no other copy can be fetched.")
    media_index.mark_bad(tx, copy.ids)
    if name := _release_name(tx.db, file):
        entry = Blocked(
            title_id=title.id,
            name=name,
            fingerprint=file.imported.fingerprint if file.imported else None,
            kind="bad_copy",
            reason=f"{stepping.label(title, file.slots[0])} was marked as a bad copy.",
            slots=file.slots,
            media=file.media,
            user_id=by.user_id,
        )
        blocklist.add(tx, entry)
    audit.record(tx, by.user_id, "file.rejected", as_text(file.relative))
    # Someone who does not hold the title gets the profile that it is held with.
    held = holdings.in_destination(tx.db, title.id, copy.destination_id)
    held.sort(key=lambda each: each.user_id != by.user_id)
    place = Place(by.user_id, copy.destination_id, held[0].profile_id if held else None)
    holding = wishes.hold(tx, title, place, settings)
    wishes.plan_next_look(tx)
    opened = [wishes.open_personal(tx, holding, slot, asking) for slot in file.slots]
    for request_id, slot in zip(opened, file.slots, strict=True):
        stepping.step(tx, request_id, Sighted(slot))  # one that was open already need not wait
    return opened


def unmark(tx: Transaction, file_id: int, title_id: int | None, by: Person) -> None:
    """Its release leaves the blocklist, and the search for another copy stops."""
    copy = _find(tx.db, file_id, title_id, by)
    if not copy.file.is_bad:
        return
    media_index.mark_bad(tx, copy.ids, is_bad=False)
    audit.record(tx, by.user_id, "file.accepted", as_text(copy.file.relative))
    still_bad = [each for each in copy.others if each.is_bad]
    name = _release_name(tx.db, copy.file)
    if all(_release_name(tx.db, each) != name for each in still_bad):
        for entry in blocklist.of_title(tx.db, copy.title.id):
            if entry.kind == "bad_copy" and entry.name == name:
                blocklist.remove(tx, entry.id)
    slots = {*copy.file.slots}.difference(*(each.slots for each in still_bad))
    for holding in holdings.in_destination(tx.db, copy.title.id, copy.destination_id):
        for request in requests.open_of(tx.db, holding.id):
            stepping.step(tx, request.id, Stop(by.user_id) if request.plan.slot in slots else None)


def look_again(tx: Transaction) -> None:
    """End the requests whose bad copy has given way to a restored file."""
    for request in requests.for_bad_copies(tx.db):
        stepping.step(tx, request.id)


def _find(db: apsw.Connection, file_id: int, title_id: int | None, by: Person) -> _Copy:
    if not (located := media_files.locate(db, file_id)):
        raise NoSuchFile
    destination_id, folder_id, imported_as = located
    known = imported_as or title_id
    copies = [
        copy
        for each in ([known] if known else _possible_titles(db, folder_id))
        if (title := titles.get(db, each)) and (copy := _copy(db, title, destination_id, file_id))
    ]
    if not by.is_admin and not (copies and _user_of(db, copies[0].file) == by.user_id):
        raise NotTheirFile
    held = [each for each in copies if holdings.in_destination(db, each.title.id, destination_id)]
    if len(held or copies) != 1:
        raise Refused("It is not known which title this file is of: give that as `title_id`.")
    return (held or copies)[0]


def _possible_titles(db: apsw.Connection, folder_id: int) -> list[int]:
    """The ids of the stored titles that a found file in this folder may be of."""
    if not (folder := library_listing.folder(db, folder_id)):
        return []
    if sure := library_listing.known_title(db, folder):
        return [sure.id]
    place = claims.TitleFolder("", folder.kind, folder.name, folder.year, **folder.ids)
    return [each.id for each in titles.of_kind(db, folder.kind) if claims.is_folder_of(place, each)]


def _copy(db: apsw.Connection, title: Title, destination_id: int, file_id: int) -> _Copy | None:
    files = media_files.of_title(db, title, destination_id)
    if not (file := next((each for each in files if each.id == file_id), None)):
        return None
    ids = [each.id for each in files if each is file or _are_parts(file, each)]
    return _Copy(title, destination_id, file, ids, [each for each in files if each.id not in ids])


def _are_parts(one: OwnedFile, other: OwnedFile) -> bool:
    is_split = (one.claim.part and other.claim.part) or (one.claim.is_disc and other.claim.is_disc)
    first, second = ((each.slots, each.folder, edition_key(each.edition)) for each in (one, other))
    return bool(is_split) and first == second


def _placement(db: apsw.Connection, file: OwnedFile) -> LibraryFile | None:
    """The record of the file's import, for one whose index entry does not say where it came from."""
    placed = library_files.last_placed(db, file.path)
    return placed if placed and placed.size == file.size else None


def _user_of(db: apsw.Connection, file: OwnedFile) -> int | None:
    if file.imported and file.imported.user_id:
        return file.imported.user_id
    return placed.user_id if (placed := _placement(db, file)) else None


def _release_name(db: apsw.Connection, file: OwnedFile) -> str | None:
    if file.imported and file.imported.release:
        return file.imported.release
    if (placed := _placement(db, file)) and (download := downloads.get(db, placed.download_id)):
        return download.name
    path = PurePath(as_text(file.relative))
    for name in (path_parser.without_part(path.stem), path.parent.name):
        parsed = path_parser.parse_stem(name)
        if parsed.title and (parsed.resolution or parsed.source):
            return name
    return None
