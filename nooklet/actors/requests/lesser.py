"""The releases that a request has set aside, because their video was less than their name claimed."""

from collections.abc import Iterable
from dataclasses import dataclass

import apsw

from nooklet.releases.listings import Release
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.plans.exclusions import Exclusion, name_key, why_excluded
from nooklet.releases.titles import Slot
from nooklet.store import attempts, blocklist, downloads, titles
from nooklet.store.blocklist import Blocked

TRIED = "This request has tried it already."
TAKEN = "Its video was known from an earlier download, and this request has tried it as what it is."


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
    excluded = other_than_tried(attempts.exclusions(db, request_id))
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


def other_than_tried(exclusions: Iterable[Exclusion]) -> list[Exclusion]:
    return [each for each in exclusions if each.reason != TRIED]


def _own(db: apsw.Connection, request_id: int, title_id: int) -> list[Blocked]:
    entries = blocklist.of_title(db, title_id)
    return [entry for entry in entries if entry.kind == "lesser" and entry.request_id == request_id]
