"""Asks yt-dlp's extractors for a video's page, its captions, or the listing of a channel or a playlist."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from urllib.parse import unquote, urlsplit

import msgspec

from nooklet.youtube import subtitles
from nooklet.youtube.addresses import video_url
from nooklet.youtube.models import (
    Captions,
    Cue,
    ListedVideo,
    Obstacle,
    SourceAddress,
    SourceListing,
    VideoMetadata,
    YouTubeError,
)
from nooklet.youtube.ytdlp import Info, errors, info_dicts
from nooklet.youtube.ytdlp.session import YtDlpSession, classify_exception

MAX_ENTRIES = 200_000
_BATCH = 200
_NO_TAB = re.compile(r"does not have an? \S+ tab")
_INCOMPLETE = re.compile(r"incomplete data|unable to download api page", re.I)
_RETRYING = re.compile(r"retrying", re.I)  # if the last try fails too, that is said again
_NOT_FINISHED = (Obstacle.UPCOMING, Obstacle.LIVE)
_OnBatch = Callable[[tuple[ListedVideo, ...]], None]
MAX_CAPTION_BYTES = 16 << 20


def look_up_video(session: YtDlpSession, video_id: str) -> tuple[Info, VideoMetadata]:
    """Fetch a video's page. Either the video has streams, or its metadata names an obstacle."""
    video = _extract_video(session, video_id)
    details = info_dicts.video_metadata(video, video_id, has_cookies=session.has_cookies)
    if info_dicts.has_streams(video) or details.obstacle in _NOT_FINISHED:
        return video, details
    error = errors.from_warnings(session.warnings)
    if error and error.obstacle is Obstacle.UPCOMING:
        return video, msgspec.structs.replace(details, obstacle=Obstacle.UPCOMING)
    if error:
        raise error
    if details.obstacle:
        return video, details
    reason = errors.sanitize(session.warnings[-1]) if session.warnings else "yt-dlp may need an update"
    raise YouTubeError(Obstacle.OTHER, f"YouTube offers no stream of this video: {reason}.")


def list_uploads(
    session: YtDlpSession, address: SourceAddress, limit: int | None, found: _OnBatch
) -> SourceListing:
    """List a source, and return its header.

    Its videos go to `found` in batches, which count only if this returns.
    """
    name = unquote(re.split(r"[/=]", address.url)[-1])
    if address.kind == "video":
        return _list_video(session, name, found)
    try:
        page = session.extract(f"{address.url}/videos" if address.kind == "channel" else address.url)
    except Exception as error:
        if not _NO_TAB.search(str(error)):
            raise
        page = session.extract(address.url)
        # That gives its Shorts and streams, or for a "Topic" channel the playlist of its uploads.
        if "list=UU" not in page.get("webpage_url", ""):
            page |= {"entries": ()}
    if "entries" not in page:
        raise errors.from_warnings(session.warnings) or YouTubeError(
            Obstacle.OTHER, f"yt-dlp found no {address.kind} at that address."
        )
    incomplete = YouTubeError(Obstacle.NETWORK, f"YouTube sent only a part of the {address.kind}'s videos.")
    uploads = islice(_unique_uploads(session, page), limit)
    try:
        while batch := tuple(islice(uploads, _BATCH)):
            found(batch)
    except Exception as error:
        if classify_exception(error, address.kind).obstacle.is_terminal:
            raise incomplete from None  # its first page came, so it is not gone
        raise
    if any(_INCOMPLETE.search(warning) and not _RETRYING.search(warning) for warning in session.warnings):
        raise incomplete
    return info_dicts.listing_header(page, address.kind, name)


def _extract_video(session: YtDlpSession, video_id: str) -> Info:
    try:
        return session.extract(video_url(video_id))
    except Exception as error:
        # When every request fails, the error says only that no player answered. The warnings say why.
        cause = errors.from_warnings(session.warnings)
        is_unexplained = classify_exception(error, "video").obstacle is Obstacle.OTHER
        if is_unexplained and cause and not cause.obstacle.is_terminal:
            raise cause from None
        raise


def _unique_uploads(session: YtDlpSession, page: Info) -> Iterator[ListedVideo]:
    seen = set()
    for count, entry in enumerate(session.entries(page)):
        if count == MAX_ENTRIES:
            raise YouTubeError(Obstacle.OTHER, f"Nooklet lists at most {MAX_ENTRIES:,} videos of one source.")
        upload = info_dicts.listed_video(entry, has_cookies=session.has_cookies)
        if upload and upload.id not in seen:
            seen.add(upload.id)
            yield upload


def _list_video(session: YtDlpSession, video_id: str, found: _OnBatch) -> SourceListing:
    try:
        _, video = look_up_video(session, video_id)
    except YouTubeError:
        raise
    except Exception as error:
        if classify_exception(error, "video").obstacle is not Obstacle.UPCOMING:
            raise
        video = VideoMetadata(id=video_id, title=video_id, obstacle=Obstacle.UPCOMING)
    found((msgspec.convert(video, ListedVideo, from_attributes=True),))
    return msgspec.convert(video, SourceListing, from_attributes=True)


@dataclass(frozen=True)
class CaptionTrack:
    """The captions of one language, either uploaded or automatic."""

    language: str
    is_automatic: bool
    renditions: list[Info]  # one for each file format


def fetch_captions(session: YtDlpSession, video_id: str) -> Captions:
    """Fetch the best track. If there seems to be none but yt-dlp warned, that raises YouTubeError."""
    video, details = look_up_video(session, video_id)
    for track in candidate_tracks(video):
        if cues := _cues(session, track):
            return Captions(details, track.language, tuple(cues))
    if details.obstacle and not info_dicts.has_streams(video):
        raise errors.for_obstacle(details.obstacle, retry_at=details.starts_at)
    if session.warnings:
        warning = next((each for each in session.warnings if "subtitle" in each), session.warnings[-1])
        known = errors.from_warnings(session.warnings)
        obstacle = known.obstacle if known and not known.obstacle.is_terminal else Obstacle.OTHER
        raise YouTubeError(obstacle, f"YouTube may be withholding the captions: {errors.sanitize(warning)}.")
    return Captions(details)


def candidate_tracks(video: Info) -> list[CaptionTrack]:
    """Return the tracks in the video's original language, uploaded ones first, and never a translation."""
    if not (language := info_dicts.original_language(video)):
        return []
    spoken = {video.get("language"), *(each.get("language") for each in video.get("formats") or ())}
    uploaded, automatic = video.get("subtitles") or {}, video.get("automatic_captions") or {}
    # Speech recognition that YouTube cannot translate stands alone, and has no suffix.
    original = [key for key in automatic if key.endswith(info_dicts.ORIGINAL_SUFFIX) or len(automatic) == 1]
    return [
        CaptionTrack(language, tracks is automatic, untranslated)
        for tracks, keys in ((uploaded, uploaded), (automatic, original))
        for key in sorted(keys, key=lambda key: (key not in spoken, len(key)))
        if info_dicts.base_language(key) == language
        if (untranslated := [each for each in tracks[key] or () if "tlang=" not in (each.get("url") or "")])
    ]


def _cues(session: YtDlpSession, track: CaptionTrack) -> list[Cue]:
    readable = [each for ext in ("vtt", "srt") for each in track.renditions if _extension(each) == ext]
    if not readable:
        raise YouTubeError(Obstacle.OTHER, "YouTube offers these captions as neither WebVTT nor SRT.")
    best, limit = readable[0], MAX_CAPTION_BYTES + 1
    data = best.get("data") or session.read(best["url"], limit, impersonate=bool(best.get("impersonate")))
    if len(data) > MAX_CAPTION_BYTES:
        raise YouTubeError(Obstacle.OTHER, f"The captions are larger than {MAX_CAPTION_BYTES >> 20} MiB.")
    text = (data if isinstance(data, str) else data.decode(errors="replace")).lstrip("\ufeff")
    cues = subtitles.parse(text)
    if not cues and "-->" not in text and not text.startswith("WEBVTT"):
        raise YouTubeError(Obstacle.OTHER, "YouTube listed captions, but sent none.")
    return subtitles.unroll(cues) if track.is_automatic else cues


def _extension(rendition: Info) -> str | None:
    if "m3u8" in (rendition.get("protocol") or ""):
        return None
    return str(rendition.get("ext") or urlsplit(rendition.get("url") or "").path.rpartition(".")[2])
