"""The releases that a request has set aside, because their video was less than their name claimed."""

from dataclasses import dataclass

import apsw

from nooklet.releases.listings import Release
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.plans.exclusions import Exclusion, name_key, why_excluded
from nooklet.releases.titles import Slot
from nooklet.store import attempts, blocklist, downloads, titles
from nooklet.store.blocklist import Blocked

TRIED = "This request has tried it already."
TAKEN = "It was less than its name claimed, and this request has tried it as what it is."


@dataclass(frozen=True)
class SetAside:
    release: Release  # as far as it is known without the indexer
    media: MediaInfo
    slots: tuple[Slot, ...]  # that it can supply
    is_pack: bool
    kept_download: str | None  # the id of its download, while that has its files

    def is_of(self, release: Release) -> bool:
        return name_key(release.name) == name_key(self.release.name)


def set_aside(db: apsw.Connection, request_id: int, title_id: int) -> list[SetAside]:
    """Those that the request may still take as what they are."""
    if not (entries := _own(db, request_id, title_id)):
        return []
    tried = {each.download_id: each for each in attempts.of_request(db, request_id)}
    excluded = _other_than_tried(db, request_id)
    found = []
    for entry in entries:
        attempt, download = tried.get(entry.download_id or ""), downloads.get(db, entry.download_id or "")
        if not (attempt and entry.media):
            continue
        release = Release(name=attempt.name, indexer=attempt.indexer)
        if why_excluded(excluded, release, entry.fingerprint):
            continue
        slots, kept_id = entry.slots, None
        if download and download.awaits_import and not download.removing and download.bound_to:
            slots, kept_id = download.bound_to.slots, download.id
        elif attempt.slot.is_season:  # fetched anew, it may supply any episode
            slots = tuple(
                each.slot for each in titles.episodes(db, title_id) if each.season == attempt.season
            )
        found.append(SetAside(release, entry.media, slots, attempt.slot.is_season, kept_id))
    return found


def download_ids(db: apsw.Connection, request_id: int, title_id: int) -> set[str | None]:
    return {entry.download_id for entry in _own(db, request_id, title_id)}


def exclusions(db: apsw.Connection, request_id: int, title_id: int, *, is_set_aside: bool) -> list[Exclusion]:
    """All that keeps a release from this request: the blocklist, and its own exclusions."""
    entries = blocklist.of_title(db, title_id)
    if not is_set_aside:
        return [*(each.exclusion for each in entries), *attempts.exclusions(db, request_id)]
    others = (each.exclusion for each in entries if not _is_own(each, request_id))
    return [*others, *_other_than_tried(db, request_id)]


def _own(db: apsw.Connection, request_id: int, title_id: int) -> list[Blocked]:
    return [entry for entry in blocklist.of_title(db, title_id) if _is_own(entry, request_id)]


def _is_own(entry: Blocked, request_id: int) -> bool:
    return entry.kind == "lesser" and entry.request_id == request_id


def _other_than_tried(db: apsw.Connection, request_id: int) -> list[Exclusion]:
    return [each for each in attempts.exclusions(db, request_id) if each.reason != TRIED]
