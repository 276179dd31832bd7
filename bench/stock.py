"""Fills a database as years of use would. The library's files are only indexed: no disk holds them."""

import random
from dataclasses import dataclass
from pathlib import Path

from nooklet.releases.owned_files import FileClaim, ImportRecord, ScannedFile, TitleFolder
from nooklet.releases.plans.model import FolderScan, Phase, RequestPlan, Standing, Want
from nooklet.releases.qualities import Quality
from nooklet.releases.titles import Episode, Slot, Title
from nooklet.runtime.clock import DAY
from nooklet.runtime.database import Transaction
from nooklet.runtime.messages import Router
from nooklet.store import audit, config, downloads, holdings, imports, media_files, requests, titles, users
from nooklet.store.youtube import downloads as video_downloads
from nooklet.store.youtube import sources, transcripts, videos
from nooklet.youtube import models
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.models import Cue

MEMBER = 2  # the plain user, who has a tenth of everything
_TV, _YOUTUBE = 2, 3  # the default destinations
_SEASONS, _EPISODES, _CANDIDATES = 3, 10, 20
_SPAN = 300 * DAY  # of the history
_SYLLABLES = [start + end for start in "bdgklmst" for end in ("a", "en", "or", "il")]


@dataclass(frozen=True)
class Size:
    history: int = 100_000
    series: int = 2_000
    channels: int = 100
    videos: int = 50_000


def stock(tx: Transaction, size: Size, tv_folder: Path) -> None:
    chance = random.Random(0)
    words = ["".join(chance.choices(_SYLLABLES, k=3)) for _ in range(5000)]

    def phrase(length: int) -> str:
        return " ".join(chance.choices(words, k=length))

    users.add(tx, "member", "", is_admin=False)
    media_files.save_scan(tx, _TV, media_files.LastScan(tv_folder, scanned_at=tx.now))
    for number in range(size.history):
        _add_download(tx, number, phrase(2).title(), tx.now - _SPAN * (1 - number / size.history))
    for number in range(size.series):
        _add_series(tx, number, [phrase(2).title() for _ in range(4)])
    for channel in range(size.channels):
        source = _add_channel(tx, channel, phrase(2).title())
        for number in range(channel, size.videos, size.channels):
            _add_video(tx, source, number, phrase(6).capitalize(), [f"the {phrase(9)}" for _ in range(6)])


def _owner(number: int) -> int:
    return MEMBER if number % 10 == 1 else users.FIRST_ADMIN


def _add_download(tx: Transaction, number: int, show: str, at: float) -> None:
    """A third are Sonarr's, and one in 23 has failed."""
    has_failed, is_sonarrs = number % 23 == 22, number % 3 == 0
    is_imported = not has_failed and not is_sonarrs
    download = downloads.Download(
        id=f"{number:016x}",
        user_id=_owner(number),
        name=f"{show.replace(' ', '.')}.S01E{number % 24 + 1:02}.1080p.WEB-DL.DDP5.1.H.264-BENCH",
        category="tv" if is_sonarrs else None,
        destination=None
        if is_sonarrs
        else '{"movies":"/media/Movies","tv":"/media/TV","other":"/media/Other"}',
        state=downloads.DownloadState("failed" if has_failed else "imported" if is_imported else "completed"),
        position=number,
        total_bytes=1 << 31,
        fetched_bytes=1 << 31,
        strip=bytes([2]) * 120,
        folder=None if has_failed else f"/downloads/{show} {number}",
        added_at=at,
        finished_at=at,
        imported_at=at if is_imported else None,
        closed_at=at,
    )
    downloads.save(tx, download)
    audit.record(tx, download.user_id, f"download.{download.state}", download.name)
    if is_imported:
        source, target = (f"{folder}/{download.name}.mkv" for folder in (download.folder, "/media/TV"))
        imports.plan_files(tx, [imports.LibraryFile(download.user_id, download.id, source, target, 1)])
        imports.mark_placed(tx, download.id)


def _add_series(tx: Transaction, number: int, names: list[str]) -> None:
    """Monitored and complete, with a closed request for each season."""
    episodes = tuple(
        Episode(season + 1, place + 1, f"Part {place + 1}", airs_at=1e9)
        for season in range(_SEASONS)
        for place in range(_EPISODES)
    )
    title = Title(
        kind="series",
        name=names[0],
        aliases=tuple(names[1:]),
        year=2001,
        overview=" ".join(names * 5),
        tvmaze_id=number + 1,
        episodes=episodes,
    )
    title = titles.save(tx, title)
    holding = holdings.add(tx, _owner(number), title.id, _TV, config.DEFAULT_PROFILE_ID)
    holdings.set_monitored(tx, holding.id, Slot(_SEASONS, 0), monitored=True)
    folder = TitleFolder(title.label, "series", title.name, title.year)
    sightings = (
        ScannedFile(
            f"{title.label}/Season {slot.season:02}/{title.label} - {slot.code}.mkv",
            1 << 31,
            0,
            folder,
            FileClaim(seasons=(slot.season,), episodes=(slot.episode,), folder_season=slot.season),
            imported=ImportRecord(Quality(resolution=1080), title.id, (slot,)),
        )
        for slot in (each.slot for each in episodes)
    )
    media_files.add(tx, _TV, sightings)
    for season in range(1, _SEASONS + 1):
        _add_request(tx, holding, title, Slot(season, 0))


def _add_request(tx: Transaction, holding: holdings.Holding, title: Title, slot: Slot) -> None:
    wants = tuple(Want(each.slot, Standing.OWNED) for each in title.season(slot.season))
    plan = RequestPlan(slot=slot, phase=Phase.SUCCEEDED, scan=FolderScan.DONE, wants=wants)
    then = Transaction(tx.db, tx.now - DAY, Router())
    request_id = requests.add(then, holding, plan, is_automatic=False)
    names = [f"{title.name}.S{slot.season:02}.1080p.WEB-DL-G{rank}" for rank in range(_CANDIDATES)]
    found = [
        requests.StoredCandidate(*slot, name, "Index", 1 << 34, 1e9, rank, "acceptable", "It fits.", then.now)
        for rank, name in enumerate(names)
    ]
    requests.record_candidates(tx, request_id, slot, found)
    attempt = requests.Attempt(
        download_id=f"{request_id:016x}",
        request_id=request_id,
        season=slot.season,
        episode=0,
        name=names[0],
        indexer="Index",
        outcome="imported",
        submitted_at=then.now,
    )
    requests.add_attempt(tx, attempt)
    audit.record(tx, holding.user_id, "request.succeeded", title.label)


def _add_channel(tx: Transaction, number: int, name: str) -> models.YouTubeSource:
    """No sync is posted for it, so YouTube is never called."""
    source = models.YouTubeSource(
        user_id=_owner(number),
        kind="channel",
        url=f"https://www.youtube.com/@bench{number}",
        destination_id=_YOUTUBE,
        layout="tv",
        remote_id=f"UC{number:022}",
        title=name,
        listed_at=tx.now,
        next_sync_at=tx.now + DAY,
    )
    source = sources.add(tx, source)
    sources.set_categories(tx, source.id, [f"Topic {number % 5}"])
    return source


def _add_video(
    tx: Transaction, source: models.YouTubeSource, number: int, title: str, lines: list[str]
) -> None:
    video = models.YouTubeVideo(
        id=f"v{number:010}",
        title=title,
        channel=source.title,
        seconds=600,
        published_at=1e9 + number,
        is_dated=True,
        has_picture=True,
        captions="saved",
        language="en",
    )
    videos.save(tx, video)
    videos.set_description(tx, video.id, " ".join(lines))
    transcripts.save(tx, video.id, [Cue(place, place + 1, line) for place, line in enumerate(lines)])
    path = f"{source.title}/Season 2001/{title} [{video.id}].mp4"
    entry = models.SourceEntry(
        source_id=source.id, video_id=video.id, path=path, layout="tv", profile=source.profile
    )
    case = TrackedVideo(source, videos.add_entry(tx, entry), video, None)
    for each in case.paths:
        videos.record_file(tx, case.written_file(each, 1, profile=source.profile if each == path else None))
    download = models.YouTubeDownload(
        id=f"yt-{number:016x}",
        user_id=source.user_id,
        video_id=video.id,
        destination_id=_YOUTUBE,
        profile=source.profile,
        state=models.VideoState.COMPLETED,
        closed_at=tx.now - number,
    )
    video_downloads.save(tx, download)
