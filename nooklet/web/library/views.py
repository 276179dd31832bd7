"""Builds a title's details and the library's entries from stored rows. Blocking: call it inside a read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import apsw

from nooklet.releases.media_info import MediaInfo
from nooklet.releases.owned_files import OwnedFile, quality_rank, wants_upgrade
from nooklet.releases.qualities import Profile, Quality, quality_name
from nooklet.releases.titles import FILM, Slot, Title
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
from nooklet.web.api.replies import model_from
from nooklet.web.library.models import (
    FileAudio,
    FileFacts,
    LibraryEntry,
    TitleDetails,
    TitleDownload,
    TitleEpisode,
    TitleFile,
    TitleHolding,
    TitlePlace,
    TitleReplacedFile,
)
from nooklet.web.requests import views

_STATES_BY_URGENCY = ("blocked", "cancelling", "downloading", "searching", "partial", "waiting")


@dataclass(frozen=True)
class ViewContext:
    """Who is looking, when, and how a poster's URL is made for them."""

    user_id: int
    is_admin: bool
    now: float
    poster: Callable[[Title], str | None]


def describe_title(
    db: apsw.Connection, title: Title, folders: Sequence[DestinationFolder], viewer: ViewContext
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
        poster_url=viewer.poster(title),
        episodes=[
            TitleEpisode(
                season=each.season,
                episode=each.number,
                name=each.name,
                air_date=each.air_date,
                has_aired=(each.airs_at or 0) <= viewer.now,
            )
            for each in title.episodes
        ],
        places=places,
        files=[file for place in places for file in place.files],
    )


def _place(
    db: apsw.Connection, title: Title, folder: DestinationFolder, holding: Holding | None, viewer: ViewContext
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
        requests=[views.describe(db, each, viewer.now, viewer.poster) for each in latest.values()],
        downloads=[
            TitleDownload(id=each.id, name=each.name, slots=target.slots, request_id=each.request_id)
            for each in downloads.for_title(db, title.id, folder.id)
            if each.user_id == viewer.user_id and (target := each.import_target)
        ],
    )


def _holding(db: apsw.Connection, holding: Holding, title: Title) -> TitleHolding:
    exceptions = holdings.monitoring_overrides(db, holding.id)
    slots = {slot for each in title.episodes for slot in (each.slot, Slot(each.season, 0))}
    return TitleHolding(
        id=holding.id,
        profile_id=holding.profile_id,
        monitored=holding.monitored,
        monitored_slots=[
            slot
            for slot in ([FILM] if title.kind == "movie" else sorted(slots))
            if holding.monitors(slot, exceptions)
        ],
        removing=holding.removing,
    )


def _file(
    file: OwnedFile,
    folder: DestinationFolder,
    known: Sequence[Profile],
    holding: Holding | None,
    viewer: ViewContext,
) -> TitleFile:
    upgrade_profiles = [each.id for each in known if wants_upgrade(file, each)]
    return model_from(
        TitleFile,
        file,
        destination_id=folder.id,
        path=file.path if viewer.is_admin else as_text(file.relative),
        quality_name=_quality_name(file.quality),
        facts=_facts(file.media),
        release=file.imported.release if file.imported else None,
        wants_upgrade=bool(holding and holding.profile_id in upgrade_profiles),
        upgrade_profiles=upgrade_profiles,
        can_reject=viewer.is_admin or bool(file.imported and file.imported.user_id == viewer.user_id),
    )


def _replaced(
    file: quarantine.ReplacedFile, folder: DestinationFolder, viewer: ViewContext
) -> TitleReplacedFile:
    item, video, path = file.item, file.item.video, Path(file.item.source)
    relative = path.relative_to(folder.path if path.is_relative_to(folder.path) else path.parent)
    return TitleReplacedFile(
        id=item.id,
        path=as_text(str(path if viewer.is_admin else relative)),
        size=item.size,
        quality=file.quality,
        quality_name=_quality_name(file.quality),
        slots=file.slots,
        facts=_facts(video.media if video else None),
        edition=video.edition if video else None,
        release=video.imported.release if video and video.imported else None,
        reason=item.reason,
        at=item.at,
    )


def _quality_name(quality: Quality) -> str | None:
    return quality_name(quality) if quality.resolution or quality.source else None


def _facts(media: MediaInfo | None) -> FileFacts | None:
    if media is None:
        return None
    return model_from(FileFacts, media, audio=[model_from(FileAudio, each) for each in media.audio])


def describe_entry(db: apsw.Connection, listed: LibraryRow, viewer: ViewContext) -> LibraryEntry:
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
        poster_url=viewer.poster(title) if title else None,
    )


def _holding_entry(db: apsw.Connection, holding_id: int, viewer: ViewContext) -> LibraryEntry:
    holding = holdings.get(db, holding_id)
    assert holding is not None
    title, exceptions = titles.get(db, holding.title_id), holdings.monitoring_overrides(db, holding_id)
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
        poster_url=viewer.poster(title),
        owned=len(regular & owned),
        aired=len(regular),
        missing=sum(holding.monitors(slot, exceptions) for slot in aired - owned - deleted),
        deleted=len(deleted),
        state=next((state for state in _STATES_BY_URGENCY if state in states), None),
    )
