"""Reads videos, listings and languages from yt-dlp's info dictionaries. It does not import yt-dlp."""

import contextlib
import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from nooklet.runtime.clock import DAY
from nooklet.runtime.faults import ContentFault
from nooklet.youtube import addresses
from nooklet.youtube.models import ListedVideo, Obstacle, SourceKind, SourceListing, VideoMetadata
from nooklet.youtube.ytdlp import Info

_MAX_SECONDS = 4_000_000_000
_MAX_NAME_LENGTH = 500
_MAX_DESCRIPTION_LENGTH = 20_000
_MAX_URL_LENGTH = 2000
_LIVE = {"is_live": Obstacle.LIVE, "is_upcoming": Obstacle.UPCOMING, "post_live": Obstacle.UPCOMING}
_RESTRICTIONS = {
    "private": Obstacle.PRIVATE,
    "subscriber_only": Obstacle.MEMBERS,
    "premium_only": Obstacle.MEMBERS,
    "needs_auth": Obstacle.AGE,
}
_PLACEHOLDERS = {"[Private video]": Obstacle.PRIVATE, "[Deleted video]": Obstacle.REMOVED}
ORIGINAL_SUFFIX = "-orig"  # on automatic captions that are no translation
_ORIGINAL_SOUND, _DEFAULT_SOUND = 10, 5
_RENAMED = {"iw": "he", "in": "id", "ji": "yi"}  # YouTube still uses the old codes
_NO_LANGUAGE = ("und", "zxx", "mul")


def listed_video(entry: Info, *, has_cookies: bool) -> ListedVideo | None:
    """Read one item of a listing. Returns None if it is not a video."""
    if not (video_id := _video_id(entry)):
        return None
    # Only the video's own page can tell whether the cookies open it.
    restriction = None if has_cookies else _RESTRICTIONS.get(entry.get("availability", ""))
    obstacle = _short_or_live(entry) or restriction
    if not entry.get("duration"):
        obstacle = _PLACEHOLDERS.get(entry.get("title", ""), obstacle)
    timestamp = _published_at(entry)
    if timestamp and timestamp % DAY == 0:  # rounded to a day, so it may be as late as that day's end
        timestamp = max(timestamp, min(timestamp + DAY - 1, time.time()))
    return ListedVideo(**_common(entry, video_id), published_at=timestamp, obstacle=obstacle)


def video_metadata(video: Info, video_id: str, *, has_cookies: bool) -> VideoMetadata:
    restriction = _RESTRICTIONS.get(video.get("availability", ""))
    is_open = has_streams(video) and (has_cookies or restriction is Obstacle.AGE)
    obstacle = _short_or_live(video) or (None if is_open else restriction)
    return VideoMetadata(
        **_common(video, video_id),
        published_at=_published_at(video),
        obstacle=obstacle,
        description=_text(video.get("description"), _MAX_DESCRIPTION_LENGTH),
        starts_at=_seconds(video.get("release_timestamp")) if obstacle is Obstacle.UPCOMING else None,
    )


def listing_header(page: Info, kind: SourceKind, name_in_address: str) -> SourceListing:
    """Read a channel or a playlist, without its videos."""
    title, channel, channel_id = _text(page.get("title")), _channel(page), _id(page.get("channel_id"))
    listing_id = _id(page.get("id")) or re.sub(r"[^A-Za-z0-9_-]", "_", name_in_address)[:64]
    if kind == "channel":
        title = channel = channel or title.removesuffix(" - Videos") or name_in_address
        listing_id = channel_id = channel_id or listing_id
    return SourceListing(
        id=listing_id,
        title=title or listing_id,
        description=_text(page.get("description"), _MAX_DESCRIPTION_LENGTH),
        channel=channel,
        channel_id=channel_id,
        picture_url=_avatar(page) if kind == "channel" else _picture(page),
    )


def has_streams(video: Info) -> bool:
    """Whether anything can be downloaded. Storyboards are formats too, with neither picture nor sound."""
    formats = video.get("formats") or [video]
    return any(each.get("url") and not each.get("vcodec") == each.get("acodec") == "none" for each in formats)


def base_language(code: object) -> str | None:
    """Return a language's base code: `es` for `es-US`, and None for a non-language such as `live_chat`."""
    match = re.match(r"([a-z]{2,3})($|[-_.])", code.lower()) if isinstance(code, str) else None
    return _RENAMED.get(match[1], match[1]) if match and match[1] not in _NO_LANGUAGE else None


def original_language(video: Info) -> str | None:
    """Return the language that a video was made in, from the best evidence that names only one.

    Each dub may have captions of its own.
    """
    formats = video.get("formats") or ()
    evidence: tuple[Iterable[object], ...] = (
        (each.get("language") for each in formats if each.get("language_preference") == _ORIGINAL_SOUND),
        (video.get("language"),),
        (key for key in video.get("automatic_captions") or () if key.endswith(ORIGINAL_SUFFIX)),
        (each.get("language") for each in formats if each.get("language_preference") == _DEFAULT_SOUND),
        (each.get("language") for each in formats),
        video.get("subtitles") or (),
    )
    for codes in evidence:
        if len(named := set(filter(None, map(base_language, codes)))) == 1:
            return named.pop()
    return None


def _common(info: Info, video_id: str) -> dict[str, Any]:
    return {
        "id": video_id,
        "title": _text(info.get("title")) or video_id,
        "seconds": _seconds(info.get("duration")),
        "picture_url": _picture(info),
        "channel": _channel(info),
        "channel_id": _id(info.get("channel_id")),
    }


def _video_id(entry: Info) -> str:
    if entry.get("ie_key") in ("YoutubeTab", "YoutubePlaylist"):
        return ""
    if entry.get("id"):
        return _id(str(entry["id"]))
    with contextlib.suppress(ContentFault):
        return addresses.parse(entry.get("url") or "", "video").url.rpartition("=")[2]
    return ""


def _short_or_live(info: Info) -> Obstacle | None:
    links = (info.get("url") if info.get("_type") else None, info.get("webpage_url"))
    if info.get("media_type") == "short" or any("/shorts/" in (link or "") for link in links):
        return Obstacle.SHORT
    return _LIVE.get(info.get("live_status") or ("is_live" if info.get("is_live") else ""))


def _published_at(info: Info) -> float | None:
    if timestamp := _seconds(info.get("timestamp")):
        return timestamp
    with contextlib.suppress(ValueError):
        return datetime.strptime(str(info.get("upload_date")), "%Y%m%d").replace(tzinfo=UTC).timestamp()
    return _seconds(info.get("release_timestamp"))


def _picture(info: Info) -> str | None:
    """Return the thumbnail's address.

    A video's `thumbnails` include guesses, without a size, that may not exist.
    """
    return _url(info.get("thumbnail")) or _largest(_thumbnails(info))


def _avatar(page: Info) -> str | None:
    def is_named(picture: Info, word: str) -> bool:
        return word in f"{picture.get('id')} {picture['url'].rpartition('/')[2]}"

    pictures = [each for each in _thumbnails(page) if not is_named(each, "banner")]
    square = [each for each in pictures if each.get("width") and each["width"] == each.get("height")]
    named = [each for each in pictures if is_named(each, "avatar")]
    unknown = [each for each in pictures if not each.get("width") and (each.get("preference") or 0) >= -1]
    return _largest(square or named or unknown) or _url(page.get("thumbnail"))


def _thumbnails(info: Info) -> list[Info]:
    return [each for each in info.get("thumbnails") or () if _url(each.get("url"))]


def _largest(pictures: list[Info]) -> str | None:
    ranked = sorted(pictures, key=lambda each: (each.get("width") or 0, each.get("preference") or 0))
    return _url(ranked[-1]["url"]) if ranked else None


def _url(value: object) -> str | None:
    if not isinstance(value, str) or len(value) > _MAX_URL_LENGTH:
        return None
    url = f"https:{value}" if value.startswith("//") else value
    return url if url.startswith(("http://", "https://")) else None


def _channel(info: Info) -> str:
    return _text(info.get("channel")) or _text(info.get("uploader"))


def _id(value: object) -> str:
    return value if isinstance(value, str) and addresses.ID.fullmatch(value) else ""


def _seconds(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 < value < _MAX_SECONDS else None


def _text(value: object, longest: int = _MAX_NAME_LENGTH) -> str:
    """Clean and shorten a text.

    JSON can carry half of a surrogate pair, which no database or file name takes.
    """
    return re.sub(r"[\x00\ud800-\udfff]", "", str(value or "")).strip()[:longest]
