"""The blocklist: which entries rule a release out, every change to it, and marking a file as a bad copy.

An entry keeps the facts of a video, and what those mean depends on the profile and the library. Every
function blocks, so call it inside a read or a transaction. The queue and the importer do, so this module
imports neither.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import NamedTuple

import apsw

from nooklet.actors.errors import Forbidden, RecordNotFound
from nooklet.actors.requests import transactions
from nooklet.actors.requests.transactions import (
    HoldingChoice,
    RequestOptions,
    advance_request,
    slot_label,
)
from nooklet.actors.scanner import set_bad_copy
from nooklet.library import path_parser
from nooklet.library.importing.identification import ExistingFiles, RejectedLength
from nooklet.library.importing.preview import ImportPreview
from nooklet.releases import owned_files
from nooklet.releases.matching import edition_key
from nooklet.releases.name_mapping import parse_for_title
from nooklet.releases.owned_files import OwnedFile
from nooklet.releases.plans.exclusions import Exclusion, name_key
from nooklet.releases.plans.transitions import RequestConflict, SeenInFeed, StopRequest
from nooklet.releases.qualities import MediaInfo, Profile, resolution_class
from nooklet.releases.ranking import ReleaseFacts, video_checks
from nooklet.releases.ranking.video_checks import VideoCopy
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.database import Transaction
from nooklet.runtime.text import as_text
from nooklet.settings import Settings
from nooklet.store import (
    audit,
    blocklist,
    downloads,
    holdings,
    imports,
    library_listing,
    media_files,
    requests,
    titles,
)
from nooklet.store.blocklist import BlockKind, BlocklistEntry
from nooklet.store.downloads import Download
from nooklet.store.imports import LibraryFile


class ActingUser(NamedTuple):
    """The user who changes the blocklist, or marks a file."""

    user_id: int
    is_admin: bool

    @property
    def visible_user_id(self) -> int | None:
        """Whose entries they see. None for an administrator, who sees everyone's."""
        return None if self.is_admin else self.user_id


# Which entries apply


@dataclass(frozen=True)
class BlocklistVerdicts:
    """A title's blocklist, as it applies to one profile and destination. The mappings are by `name_key`."""

    exclusions: list[Exclusion] = field(default_factory=list)  # of the releases that stay blocked
    facts: dict[str, ReleaseFacts] = field(default_factory=dict)  # of the releases that are allowed
    blocked_facts: dict[str, ReleaseFacts] = field(default_factory=dict)
    lesser: list[Exclusion] = field(default_factory=list)  # allowed, but not under another name

    def against(self, release: Release, own: Sequence[Exclusion]) -> list[Exclusion]:
        """All the exclusions to check `release` against, for a request that has these of its `own`."""
        if name_key(release.name) in self.facts:
            return [*self.exclusions, *transactions.other_than_tried(own)]
        return [*self.exclusions, *self.lesser, *own]


def evaluate(
    db: apsw.Connection,
    title: Title,
    profile: Profile,
    destination_id: int,
    wanted: Collection[Slot] = (),
    set_aside: Collection[Release] = (),
) -> BlocklistVerdicts:
    """Decide which of a title's blocklist entries apply to this profile and destination.

    `wanted` are the slots that a request or a feed would fill or upgrade. An interactive search gives none.
    """
    verdicts = BlocklistVerdicts()
    if not (entries := blocklist.of_title(db, title.id)):
        return verdicts
    library = ExistingFiles(Path(), files=media_files.of_title(db, title, destination_id))
    evaluator = _EntryEvaluator(title, profile, library, wanted)
    aside = {name_key(each.name) for each in set_aside}
    bad_videos = [entry.media for entry in entries if entry.kind == "bad_copy"]
    for entry in entries:
        name, is_allowed = name_key(entry.name), False
        if entry.media and entry.slots:
            if entry.kind == "lesser" and name in aside:
                is_allowed, facts = True, ReleaseFacts(entry.media, is_lesser=True, is_set_aside=True)
            else:
                is_allowed, facts = evaluator.judge(entry)
                is_same_as_bad = entry.kind == "wrong_content" and entry.media in bad_videos
                is_allowed = is_allowed and not is_same_as_bad
            (verdicts.facts if is_allowed else verdicts.blocked_facts)[name] = facts
            if is_allowed and facts.is_lesser:
                verdicts.lesser.append(entry.exclusion)
        if not is_allowed:
            verdicts.exclusions.append(entry.exclusion)
    return verdicts


@dataclass(frozen=True)
class _EntryEvaluator:
    """Judges single blocklist entries against one profile and the files in one destination."""

    title: Title
    profile: Profile
    library: ExistingFiles
    wanted: Collection[Slot]

    def judge(self, entry: BlocklistEntry) -> tuple[bool, ReleaseFacts]:
        """Whether the release may be fetched: the import's own checks, run on the facts that were kept."""
        assert entry.media is not None
        named = parse_for_title(entry.name, self.title)
        copy = VideoCopy(entry.media.quality(named.quality), named.languages, entry.media, entry.slots)
        mismatches = video_checks.find_mismatches(copy, entry.name, self.title, self.profile)
        faults = {each.kind for each in mismatches}
        if video_checks.is_confirmed_length(copy.seconds, copy.slots, self.library.files):
            faults.discard("wrong_length")
        facts = ReleaseFacts(entry.media, is_lesser="lesser" in faults)
        is_smaller = resolution_class(copy.quality) < resolution_class(named.quality)
        is_misnamed = copy.quality != named.quality or copy.languages != named.languages
        if entry.kind in ("bad_copy", "cut_short") or faults - {"lesser"}:
            return False, facts
        if entry.kind == "wrong_content" and not is_misnamed:  # so it was not blocked by a profile's rules
            return False, facts
        if entry.kind == "no_upgrade" and not self._is_useful(copy, named.edition):
            return False, facts
        # A language that another profile refused, and that this one takes if only as its second choice.
        is_wanted_here = entry.kind == "wrong_content" and not is_smaller
        return not facts.is_lesser or is_wanted_here or self._replaces_bad_copy(copy), facts

    def _replaces_bad_copy(self, copy: VideoCopy) -> bool:
        bad = owned_files.awaiting_replacement(self.library.files)
        return any(slot in self.wanted and slot in copy.slots for slot, _ in bad)

    def _is_useful(self, copy: VideoCopy, edition: str | None) -> bool:
        """Whether a release that was once no upgrade would now fill a gap, or replace a worse file."""
        if not self.wanted or any(slot not in self.library.owned for slot in self.wanted):
            return True
        files = self.library.holding(copy.slots)
        same_edition = (each for each in files if edition_key(each.edition) == edition_key(edition))
        best = owned_files.best_by_slot(each for each in same_edition if not each.is_bad)
        held = (self.library.copy_of(best[slot]) for slot in copy.slots if slot in best)
        return any(
            each.media and video_checks.is_upgrade(copy, each, self.title, self.profile) for each in held
        )


def rejected_lengths(db: apsw.Connection, title_id: int) -> list[RejectedLength]:
    """The running times for which releases of a title were blocked."""
    return [
        RejectedLength(each.name, each.slots, each.media.seconds)
        for each in blocklist.of_title(db, title_id)
        if each.kind == "wrong_length" and each.media and each.media.seconds
    ]


def import_preview(db: apsw.Connection, title: Title, profile: Profile, destination_id: int) -> ImportPreview:
    """Read what the import's content checks need to know, so that they can run on an inspection."""
    files = media_files.of_title(db, title, destination_id)
    return ImportPreview(title, profile, files, rejected_lengths(db, title.id))


def unblock_confirmed_lengths(tx: Transaction, download_id: str) -> None:
    """After an import whose length a person confirmed, have the releases of about that length tried again."""
    download = downloads.get(tx.db, download_id)
    target = download.import_target if download else None
    if not (target and (title := titles.get(tx.db, target.title_id))):
        return
    files = media_files.of_title(tx.db, title, target.destination_id)
    arrivals = (file.imported for file in files if not {*file.slots}.isdisjoint(target.slots))
    if not any(each and each.is_length_confirmed for each in arrivals):
        return
    for entry in blocklist.of_title(tx.db, title.id):
        seconds = entry.media.seconds if entry.media else None
        if entry.kind == "wrong_length" and video_checks.is_confirmed_length(seconds, entry.slots, files):
            blocklist.unblock(tx, title.id, entry.name)
    for holding in holdings.in_destination(tx.db, title.id, target.destination_id):
        for request in requests.open_of(tx.db, holding.id):
            for slot in request.plan.missing:
                advance_request(tx, request.id, SeenInFeed(slot))


# Adding and removing entries


def block_download(
    tx: Transaction,
    download: Download,
    kind: BlockKind,
    reason: str,
    media: MediaInfo | None = None,
    slots: tuple[Slot, ...] = (),
) -> None:
    """Block the release that `download` fetched for a title. `media` is of the video for `slots`."""
    if target := download.import_target:
        entry = BlocklistEntry(
            title_id=target.title_id,
            name=download.name,
            fingerprint=target.fingerprint,
            posted_at=target.posted_at if kind == "cut_short" else None,
            kind=kind,
            reason=reason,
            slots=slots or target.slots,
            media=media,
            download_id=download.id,
            request_id=download.request_id,
            user_id=download.user_id,
        )
        blocklist.add(tx, entry)


def unblock_imported(tx: Transaction, download: Download, confirmed: Iterable[str]) -> None:
    """Take an imported download off the blocklist, with the releases whose length it has `confirmed`."""
    if target := download.import_target:
        for name in (download.name, *confirmed):
            blocklist.unblock(tx, target.title_id, name)


def remove_entry(tx: Transaction, entry_id: int, by: ActingUser) -> bool:
    """Remove an entry at a user's wish. False if there is none, or if it is not theirs to remove."""
    entry = blocklist.get(tx.db, entry_id)
    if not entry or by.visible_user_id not in (None, entry.user_id):
        return False
    blocklist.remove(tx, entry_id)
    audit.record(tx, by.user_id, "blocklist.removed", entry.name)
    return True


def clear_entries(tx: Transaction, by: ActingUser) -> None:
    """Remove all of a user's entries, or for an administrator everyone's."""
    if count := blocklist.clear(tx, by.visible_user_id):
        audit.record(tx, by.user_id, "blocklist.cleared", f"Entries: {count}")


# Bad copies


@dataclass(frozen=True)
class _LibraryVideo:
    """One video of a title, in one file or in several parts."""

    title: Title
    destination_id: int
    file: OwnedFile
    ids: list[int]  # of all its parts
    others: list[OwnedFile]  # the title's other files


def mark_bad_copy(
    tx: Transaction,
    file_id: int,
    title_id: int | None,
    by: ActingUser,
    options: RequestOptions,
    settings: Settings,
) -> list[int]:
    """Mark a file as a bad copy, blocklist its release, and return the requests that fetch another.

    Raises RecordNotFound, Forbidden or RequestConflict.
    """
    video = _find_video(tx.db, file_id, title_id, by)
    file, title = video.file, video.title
    if not file.slots:
        raise RequestConflict(
            f"This file matches no episode of {title.name}, so no other copy can be fetched."
        )
    set_bad_copy(tx, video.ids, is_bad=True)
    if name := _release_name(tx.db, file):
        entry = BlocklistEntry(
            title_id=title.id,
            name=name,
            fingerprint=file.imported.fingerprint if file.imported else None,
            kind="bad_copy",
            reason=f"{slot_label(title, file.slots[0])} was marked as a bad copy.",
            slots=file.slots,
            media=file.media,
            user_id=by.user_id,
        )
        blocklist.add(tx, entry)
    audit.record(tx, by.user_id, "file.rejected", as_text(file.relative))
    # Someone who does not hold the title gets the profile that it is held with.
    held = holdings.in_destination(tx.db, title.id, video.destination_id)
    held.sort(key=lambda each: each.user_id != by.user_id)
    choice = HoldingChoice(by.user_id, video.destination_id, held[0].profile_id if held else None)
    holding = transactions.ensure_holding(tx, title, choice, settings)
    transactions.schedule_watcher(tx)
    opened = [transactions.open_user_request(tx, holding, slot, options) for slot in file.slots]
    for request_id, slot in zip(opened, file.slots, strict=True):
        advance_request(tx, request_id, SeenInFeed(slot))  # one that was open already need not wait
    return opened


def unmark_bad_copy(tx: Transaction, file_id: int, title_id: int | None, by: ActingUser) -> None:
    """Take back the mark: the release leaves the blocklist, and the search for another copy stops."""
    video = _find_video(tx.db, file_id, title_id, by)
    if not video.file.is_bad:
        return
    set_bad_copy(tx, video.ids, is_bad=False)
    audit.record(tx, by.user_id, "file.accepted", as_text(video.file.relative))
    still_bad = [each for each in video.others if each.is_bad]
    name = _release_name(tx.db, video.file)
    if all(_release_name(tx.db, each) != name for each in still_bad):
        for entry in blocklist.of_title(tx.db, video.title.id):
            if entry.kind == "bad_copy" and entry.name == name:
                blocklist.remove(tx, entry.id)
    slots = {*video.file.slots}.difference(*(each.slots for each in still_bad))
    for holding in holdings.in_destination(tx.db, video.title.id, video.destination_id):
        for request in requests.open_of(tx.db, holding.id):
            advance_request(tx, request.id, StopRequest(by.user_id) if request.plan.slot in slots else None)


def recheck_bad_copies(tx: Transaction) -> None:
    """End the requests whose bad copy has been replaced by a restored file."""
    for request in requests.for_bad_copies(tx.db):
        advance_request(tx, request.id)


def _find_video(db: apsw.Connection, file_id: int, title_id: int | None, by: ActingUser) -> _LibraryVideo:
    if not (located := media_files.locate(db, file_id)):
        raise RecordNotFound("There is no such file.")
    destination_id, folder_id, imported_as = located
    known = imported_as or title_id
    videos = [
        video
        for each in ([known] if known else _possible_titles(db, folder_id))
        if (title := titles.get(db, each)) and (video := _video_of(db, title, destination_id, file_id))
    ]
    if not by.is_admin and not (videos and _user_of(db, videos[0].file) == by.user_id):
        raise Forbidden("Only an administrator, or the user whose download brought this file, may do this.")
    held = [each for each in videos if holdings.in_destination(db, each.title.id, destination_id)]
    if len(held or videos) != 1:
        raise RequestConflict("Nooklet cannot tell which title this file belongs to. Give its `title_id`.")
    return (held or videos)[0]


def _possible_titles(db: apsw.Connection, folder_id: int) -> list[int]:
    """The ids of the stored titles that a file in this folder may belong to."""
    if not (folder := library_listing.folder(db, folder_id)):
        return []
    if known := library_listing.known_title(db, folder):
        return [known.id]
    title_folder = owned_files.TitleFolder("", folder.kind, folder.name, folder.year, **folder.ids)
    return [
        each.id for each in titles.of_kind(db, folder.kind) if owned_files.is_folder_of(title_folder, each)
    ]


def _video_of(db: apsw.Connection, title: Title, destination_id: int, file_id: int) -> _LibraryVideo | None:
    files = media_files.of_title(db, title, destination_id)
    if not (file := next((each for each in files if each.id == file_id), None)):
        return None
    ids = [each.id for each in files if each is file or _are_parts(file, each)]
    return _LibraryVideo(title, destination_id, file, ids, [each for each in files if each.id not in ids])


def _are_parts(one: OwnedFile, other: OwnedFile) -> bool:
    is_split = (one.claim.part and other.claim.part) or (one.claim.is_disc and other.claim.is_disc)
    first, second = ((each.slots, each.folder, edition_key(each.edition)) for each in (one, other))
    return bool(is_split) and first == second


def _import_record(db: apsw.Connection, file: OwnedFile) -> LibraryFile | None:
    """The record of the file's import, for one whose index entry does not say where it came from."""
    placed = imports.last_placed(db, file.path)
    return placed if placed and placed.size == file.size else None


def _user_of(db: apsw.Connection, file: OwnedFile) -> int | None:
    if file.imported and file.imported.user_id:
        return file.imported.user_id
    return placed.user_id if (placed := _import_record(db, file)) else None


def _release_name(db: apsw.Connection, file: OwnedFile) -> str | None:
    if file.imported and file.imported.release:
        return file.imported.release
    if (placed := _import_record(db, file)) and (download := downloads.get(db, placed.download_id)):
        return download.name
    path = PurePath(as_text(file.relative))
    for name in (path_parser.without_part(path.stem), path.parent.name):
        parsed = path_parser.parse_stem(name)
        if parsed.title and (parsed.resolution or parsed.source):
            return name
    return None
