"""The API of the library: `/api/titles` for one title in full, `/api/library` and `/ws/library` for all.

The models come first, then the blocking functions that build them inside a read, then the routes. It writes
no table, and leaves the drives to the scanner.
"""

import contextlib
import logging
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import apsw
import msgspec
import trio
from msgspec import Meta, Struct
from quart import Blueprint, current_app

from nooklet.actors.application import Application
from nooklet.actors.scanner import ScanState
from nooklet.releases.owned_files import OwnedFile, quality_rank, wants_upgrade
from nooklet.releases.qualities import AudioRole, DynamicRange, MediaInfo, Profile, Quality, quality_name
from nooklet.releases.titles import FILM, Slot, Title, TitleKind
from nooklet.runtime.faults import ContentFault, Fault
from nooklet.runtime.text import as_text
from nooklet.settings import DestinationFolder
from nooklet.store import (
    config,
    downloads,
    holdings,
    library_listing,
    media_files,
    quarantine,
    requests,
    titles,
)
from nooklet.store.holdings import Holding
from nooklet.store.library_listing import LibraryRow
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.catalogue import poster_url
from nooklet.web.api.replies import Paging, model_from, not_found, replies
from nooklet.web.api.scans import scan_list
from nooklet.web.requests import models
from nooklet.web.requests.models import MediaRequest
from nooklet.web.websockets import KEEP_ALIVE_SECONDS, send_feed

_STATES_BY_URGENCY = ("blocked", "cancelling", "downloading", "searching", "partial", "waiting")
_DEBOUNCE = 0.5  # changes that come this close together go out as one
_REFRESH_TIMEOUT = 10.0  # then the reply goes out with what is known, and the page follows live
_MAX_CONCURRENT = 16

routes = Blueprint("library", __name__)
log = logging.getLogger(__name__)


class TitleEpisode(Struct, kw_only=True):
    season: int
    episode: int
    name: str
    air_date: date | None
    has_aired: bool


class FileAudio(Struct, kw_only=True):
    codec: str
    channels: int
    language: str | None
    role: AudioRole


class FileFacts(Struct, kw_only=True):
    """What ffprobe found in a file. One that it cannot read has a width of 0."""

    seconds: float | None
    width: int
    height: int
    container: str
    video_codec: str
    dynamic_range: DynamicRange | None
    audio: list[FileAudio]
    subtitles: tuple[str, ...]  # their languages
    is_cut_short: bool


class TitleVideo(Struct, kw_only=True):
    """A video file of a title. `slots` are pairs of season and episode, and a film's is [-1, 0]."""

    path: str  # relative to the destination, except for an administrator
    size: int
    quality: Quality
    quality_name: str | None
    slots: tuple[Slot, ...]
    facts: FileFacts | None  # none until it has been inspected
    edition: str | None
    release: str | None  # that it came from


class TitleFile(TitleVideo, kw_only=True):
    """A file of a title that is in the library."""

    id: int
    destination_id: int
    wants_upgrade: bool  # by the profile of the caller's holding
    upgrade_profiles: list[int]  # the ids of all the profiles that want a better one
    is_bad: bool
    can_reject: bool  # the caller may call it a bad copy


class TitleReplacedFile(TitleVideo, kw_only=True):
    """A file that an import has replaced. `path` is where it was; `id` is its id in `/api/quarantine`."""

    id: str
    reason: str
    at: float


class TitleDownload(Struct, kw_only=True):
    id: str
    name: str
    slots: tuple[Slot, ...]
    request_id: int | None  # none for one that was picked by hand


class TitleHolding(Struct, kw_only=True):
    id: int
    profile_id: int
    monitored: bool  # the film, or the seasons that have no choice of their own
    monitored_slots: list[Slot]  # with episode 0 for a season
    removing: bool


class TitlePlace(Struct, kw_only=True):
    """A title in one destination. The files are everyone's, and the rest is the caller's own."""

    destination_id: int
    name: str
    is_default: bool
    is_out_of_reach: bool  # its files are as they were last seen
    holding: TitleHolding | None
    files: list[TitleFile]  # the best first
    deleted: list[Slot]  # a person deleted their files, so they are not fetched again unasked
    replaced: list[TitleReplacedFile]  # newest first
    requests: list[MediaRequest]  # the open ones, and the latest for each film, season and episode
    downloads: list[TitleDownload]


class TitleDetails(Struct, kw_only=True):
    """A title with its episodes, and all that the library has of it."""

    id: int
    kind: TitleKind
    name: str
    year: int | None
    overview: str
    poster_url: str | None
    runtime: int | None  # minutes
    released_at: float | None
    has_ended: bool
    tmdb_id: int | None
    tvmaze_id: int | None
    tvdb_id: int | None
    imdb_id: str | None
    episodes: list[TitleEpisode]
    places: list[TitlePlace]
    files: list[TitleFile]  # those of all its places


class LibraryEntry(Struct, kw_only=True):
    """One of the caller's holdings, or else a folder that a scan found and that none of them covers."""

    kind: TitleKind
    name: str
    year: int | None
    destination_id: int
    files: int
    bytes: int
    folder_id: int | None = None
    holding_id: int | None = None
    title_id: int | None = None
    poster_url: str | None = None
    owned: int | None = None  # of the film, or of the episodes without the specials
    aired: int | None = None  # the same, with those that are owned early
    missing: int | None = None  # aired, monitored, and neither owned nor deleted
    deleted: int | None = None  # by a person
    state: str | None = None  # of its open request that most needs attention


class LibraryEntries(Struct):
    items: list[LibraryEntry]
    total: int


# Building the models


@dataclass(frozen=True)
class Viewer:
    """The user whom a reply is for, and the time at which they ask."""

    user_id: int
    is_admin: bool
    now: float


def _describe_title(
    db: apsw.Connection, title: Title, folders: Sequence[DestinationFolder], viewer: Viewer
) -> TitleDetails:
    """All that a title's page shows: its episodes, and its files and requests in each destination."""
    held = {each.destination_id: each for each in holdings.of_title(db, viewer.user_id, title.id)}
    kind = "movies" if title.kind == "movie" else "tv"
    places = [
        _place(db, title, folder, held.get(folder.id), viewer)
        for folder in folders
        if folder.kind == kind or folder.id in held
    ]
    return model_from(
        TitleDetails,
        title,
        poster_url=poster_url(title),
        episodes=[
            model_from(TitleEpisode, each, episode=each.number, has_aired=(each.airs_at or 0) <= viewer.now)
            for each in title.episodes
        ],
        places=places,
        files=[file for place in places for file in place.files],
    )


def _place(
    db: apsw.Connection, title: Title, folder: DestinationFolder, holding: Holding | None, viewer: Viewer
) -> TitlePlace:
    scan = media_files.last_scan(db, folder.id)
    known = config.load_profiles(db)
    files, deleted = media_files.look_up(db, title, folder.id)
    files.sort(key=lambda file: quality_rank(file.quality), reverse=True)
    all_requests = requests.of_holding(db, holding.id) if holding else []
    latest = {request.plan.slot: request for request in all_requests}
    return TitlePlace(
        destination_id=folder.id,
        name=folder.name,
        is_default=folder.is_default,
        is_out_of_reach=bool(scan and scan.is_out_of_reach),
        holding=_holding(db, holding, title) if holding else None,
        files=[_file(each, folder, known, holding, viewer) for each in files],
        deleted=sorted(deleted),
        replaced=[
            _replaced(each, folder, viewer)
            for each in quarantine.replaced_files(db, title, folder.id, folder.path)
        ],
        requests=[models.describe_request(db, each, viewer.now, poster_url) for each in latest.values()],
        downloads=[
            TitleDownload(id=each.id, name=each.name, slots=target.slots, request_id=each.request_id)
            for each in downloads.for_title(db, title.id, folder.id)
            if each.user_id == viewer.user_id and (target := each.import_target)
        ],
    )


def _holding(db: apsw.Connection, holding: Holding, title: Title) -> TitleHolding:
    overrides = holdings.monitoring_overrides(db, holding.id)
    parts = {slot for each in title.episodes for slot in (each.slot, Slot(each.season, 0))}
    slots = [FILM] if title.kind == "movie" else sorted(parts)
    monitored = [slot for slot in slots if holding.monitors(slot, overrides)]
    return model_from(TitleHolding, holding, monitored_slots=monitored)


def _file(
    file: OwnedFile,
    folder: DestinationFolder,
    known: Sequence[Profile],
    holding: Holding | None,
    viewer: Viewer,
) -> TitleFile:
    upgrade_profiles = [each.id for each in known if wants_upgrade(file, each)]
    return model_from(
        TitleFile,
        file,
        destination_id=folder.id,
        path=file.path if viewer.is_admin else as_text(file.relative),
        quality_name=_quality_name(file.quality),
        facts=file_facts(file.media),
        release=file.imported.release if file.imported else None,
        wants_upgrade=bool(holding and holding.profile_id in upgrade_profiles),
        upgrade_profiles=upgrade_profiles,
        can_reject=viewer.is_admin or bool(file.imported and file.imported.user_id == viewer.user_id),
    )


def _replaced(file: quarantine.ReplacedFile, folder: DestinationFolder, viewer: Viewer) -> TitleReplacedFile:
    item, video, path = file.item, file.item.video, Path(file.item.source)
    relative = path.relative_to(folder.path if path.is_relative_to(folder.path) else path.parent)
    return TitleReplacedFile(
        id=item.id,
        path=as_text(str(path if viewer.is_admin else relative)),
        size=item.size,
        quality=file.quality,
        quality_name=_quality_name(file.quality),
        slots=file.slots,
        facts=file_facts(video.media if video else None),
        edition=video.edition if video else None,
        release=video.imported.release if video and video.imported else None,
        reason=item.reason,
        at=item.at,
    )


def _quality_name(quality: Quality) -> str | None:
    return quality_name(quality) if quality.resolution or quality.source else None


def file_facts(media: MediaInfo | None) -> FileFacts | None:
    if media is None:
        return None
    return model_from(FileFacts, media, audio=[model_from(FileAudio, each) for each in media.audio])


def _describe_entry(db: apsw.Connection, listed: LibraryRow, viewer: Viewer) -> LibraryEntry:
    """One poster of the library page, for a holding or for a folder that no holding covers."""
    if listed.holding_id:
        return _holding_entry(db, listed.holding_id, viewer)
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
        poster_url=poster_url(title) if title else None,
    )


def _holding_entry(db: apsw.Connection, holding_id: int, viewer: Viewer) -> LibraryEntry:
    holding = holdings.get(db, holding_id)
    assert holding is not None
    title, overrides = titles.get(db, holding.title_id), holdings.monitoring_overrides(db, holding_id)
    assert title is not None
    files, deleted = media_files.look_up(db, title, holding.destination_id)
    owned = {slot for file in files for slot in file.slots}
    dates = {each.slot: each.airs_at for each in title.episodes}
    if title.kind == "movie":
        dates = {FILM: title.released_at}
    aired = {slot for slot, at in dates.items() if (at or 0) <= viewer.now or slot in owned}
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
        poster_url=poster_url(title),
        owned=len(regular & owned),
        aired=len(regular),
        missing=sum(holding.monitors(slot, overrides) for slot in aired - owned - deleted),
        deleted=len(deleted),
        state=next((state for state in _STATES_BY_URGENCY if state in states), None),
    )


# Routes


class LibraryQuery(Paging, kw_only=True):
    """Filters the library. `part` is `held` for the caller's titles, or `found` for the other folders."""

    search: Annotated[str, Meta(max_length=200)] = ""
    kind: Literal["", "movie", "series"] = ""
    part: Literal["", "held", "found"] = ""


class TitleQuery(Struct):
    """Options for reading a title.

    `refresh` first scans the title's folders, and asks the catalogue if what is stored is stale. Files that
    were never inspected get their `facts` a little later.
    """

    refresh: bool = False


class LibraryNews(Struct):
    """One message of the library's websocket."""

    scans: list[ScanState]
    changed: bool  # the list may have changed


@routes.get("/api/titles/<int(max=9007199254740992):title_id>")
@replies(TitleDetails)
async def title(title_id: int, query_args: TitleQuery) -> TitleDetails:
    """A stored title with its episodes, and its files and the caller's requests in each destination."""
    if query_args.refresh:
        await _scan_folders(title_id)
        with contextlib.suppress(ContentFault):  # there is none, which is answered below
            await application().catalogue.get(title_id)
    return await title_details(title_id)


async def _scan_folders(title_id: int) -> None:
    """Scan the title's folders, but only where it is or was, so that browsing wakes no drive."""
    places = (await title_details(title_id)).places
    ids = [
        each.destination_id for each in places if each.holding or each.files or each.deleted or each.replaced
    ]
    if found := await application().database.read(lambda db: titles.get(db, title_id)):
        await current_app.extensions["refresher"].refresh(found, ids)


async def title_details(title_id: int) -> TitleDetails:
    folders, viewer = application().settings.destination_folders, _viewer()

    def read(db: apsw.Connection) -> TitleDetails:
        if (found := titles.get(db, title_id)) is None:
            raise not_found("title")
        return _describe_title(db, found, folders, viewer)

    return await application().database.read(read)


@routes.get("/api/library")
@replies(LibraryEntries)
async def listing(query_args: LibraryQuery) -> LibraryEntries:
    """The caller's titles with what is owned and missing, and the folders that none of them covers."""
    query, viewer = query_args, _viewer()

    def read(db: apsw.Connection) -> LibraryEntries:
        found, total = library_listing.page(
            db,
            viewer.user_id,
            search=query.search,
            kind=query.kind or None,
            part=query.part or None,
            limit=query.limit,
            offset=query.offset,
        )
        return LibraryEntries([_describe_entry(db, each, viewer) for each in found], total)

    return await application().database.read(read)


@routes.websocket("/ws/library")
async def watch() -> None:
    async with contextlib.aclosing(_news()) as messages:
        await send_feed(messages)


async def _news() -> AsyncGenerator[str]:
    tables = ("library_scans", "media_folders", "media_files", "quarantine", "holdings", "requests")
    with application().database.watching(*tables) as wakeup:
        changed = True
        while True:
            scans = (await scan_list()).items
            yield msgspec.json.encode(LibraryNews(scans, changed)).decode()
            await trio.sleep(_DEBOUNCE)
            # A scan ends a moment after its last commit, and wakes nobody then.
            timeout = _DEBOUNCE if any(each.running for each in scans) else KEEP_ALIVE_SECONDS / 2
            with trio.move_on_after(timeout) as quiet:
                await wakeup.wait()
            changed = not quiet.cancelled_caught


def _viewer() -> Viewer:
    caller = access.caller()
    return Viewer(caller.user_id, caller.is_admin, application().database.clock())


class TitleRefresher:
    """Scans a title's folders when someone opens its page, and inspects its files afterwards.

    The work outlasts the HTTP request that asked for it, since a sleeping drive is slow to answer.
    """

    def __init__(self, app: Application) -> None:
        self._app = app
        self._nursery: trio.Nursery | None = None
        self._scans: dict[tuple[int, int], trio.Event] = {}  # by title and destination
        self._inspections: set[tuple[int, int]] = set()

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                await trio.sleep_forever()
        finally:
            self._nursery = None

    async def refresh(self, title: Title, destination_ids: list[int]) -> None:
        """Have the title's folders scanned, and wait a few seconds at most for that."""
        for destination_id in destination_ids:
            key = title.id, destination_id
            if self._nursery and key not in self._scans and len(self._scans) < _MAX_CONCURRENT:
                self._scans[key] = trio.Event()
                self._nursery.start_soon(self._scan_and_inspect, title, destination_id)
        with trio.move_on_after(_REFRESH_TIMEOUT):
            for destination_id in destination_ids:
                if (scanned := self._scans.get((title.id, destination_id))) is not None:
                    await scanned.wait()

    async def _scan_and_inspect(self, title: Title, destination_id: int) -> None:
        try:
            await self._scan(title, destination_id)
            await self._inspect(title, destination_id)
        except Fault as fault:
            log.info("%s was not refreshed: %s", title.label, fault)

    async def _scan(self, title: Title, destination_id: int) -> None:
        try:
            await self._app.scanner.scan_title(title, destination_id)
            await self._app.janitor.replaced.compare(self._app.settings.destination(destination_id))
        finally:
            self._scans.pop((title.id, destination_id)).set()

    async def _inspect(self, title: Title, destination_id: int) -> None:
        key = title.id, destination_id
        if key not in self._inspections and len(self._inspections) < _MAX_CONCURRENT:
            self._inspections.add(key)
            try:
                await self._app.scanner.inspect(title, destination_id)
            finally:
                self._inspections.remove(key)
