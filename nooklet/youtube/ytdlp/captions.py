"""Chooses and fetches a video's captions.

It takes the original language, uploaded captions before automatic ones, and never a translation.
"""

from dataclasses import dataclass
from urllib.parse import urlsplit

from nooklet.youtube import subtitle_formats
from nooklet.youtube.models import Captions, Cue, Obstacle, YouTubeError
from nooklet.youtube.ytdlp import Info, errors, extraction, info_dicts
from nooklet.youtube.ytdlp.session import YtDlpSession

MAX_BYTES = 16 << 20


@dataclass(frozen=True)
class CaptionTrack:
    """The captions of one language, either uploaded or automatic."""

    language: str
    is_automatic: bool
    renditions: list[Info]  # one for each file format


def fetch(session: YtDlpSession, video_id: str) -> Captions:
    """Fetch the best track. If there seems to be none but yt-dlp warned, that raises YouTubeError."""
    video, details = extraction.look_up_video(session, video_id)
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
    """Return the tracks in the video's original language, the best first."""
    if not (language := info_dicts.original_language(video)):
        return []
    spoken = {video.get("language"), *(each.get("language") for each in video.get("formats") or ())}
    uploaded, automatic = video.get("subtitles") or {}, video.get("automatic_captions") or {}
    # Speech recognition that YouTube cannot translate stands alone, and has no suffix.
    untranslated = [
        key for key in automatic if key.endswith(info_dicts.ORIGINAL_SUFFIX) or len(automatic) == 1
    ]
    found = (
        CaptionTrack(
            language, tracks is automatic, [each for each in tracks[key] or () if _is_untranslated(each)]
        )
        for tracks, keys in ((uploaded, uploaded), (automatic, untranslated))
        for key in sorted(keys, key=lambda key: (key not in spoken, len(key)))
        if info_dicts.base_language(key) == language
    )
    return [track for track in found if track.renditions]


def _is_untranslated(rendition: Info) -> bool:
    return "tlang=" not in (rendition.get("url") or "")


def _cues(session: YtDlpSession, track: CaptionTrack) -> list[Cue]:
    readable = [each for ext in ("vtt", "srt") for each in track.renditions if _extension(each) == ext]
    if not readable:
        raise YouTubeError(Obstacle.OTHER, "YouTube offers these captions as neither WebVTT nor SRT.")
    best = readable[0]
    data = best.get("data") or session.read(
        best["url"], MAX_BYTES + 1, impersonate=bool(best.get("impersonate"))
    )
    if len(data) > MAX_BYTES:
        raise YouTubeError(Obstacle.OTHER, f"The captions are larger than {MAX_BYTES >> 20} MiB.")
    text = (data if isinstance(data, str) else data.decode(errors="replace")).lstrip("\ufeff")
    cues = subtitle_formats.parse(text)
    if not cues and "-->" not in text and not text.startswith("WEBVTT"):
        raise YouTubeError(Obstacle.OTHER, "YouTube listed captions, but sent none.")
    return subtitle_formats.unroll(cues) if track.is_automatic else cues


def _extension(rendition: Info) -> str | None:
    if "m3u8" in (rendition.get("protocol") or ""):
        return None
    return str(rendition.get("ext") or urlsplit(rendition.get("url") or "").path.rpartition(".")[2])
