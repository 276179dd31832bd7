"""The channels, playlists and videos of the demo site, and the errors that it can give."""

import base64
import hashlib
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from nooklet.youtube.addresses import SITE, video_url

ERRORS = {
    "network": "Unable to download API page: HTTP Error 503: Service Unavailable",
    "rate_limit": "Video unavailable. This content isn't available, try again later.",
    "rate_limit_hour": "The current session has been rate-limited by YouTube for up to an hour.",
    "rate_limit_429": "Unable to download API page: HTTP Error 429: Too Many Requests",
    "rate_limit_account": "Video unavailable. This content isn\N{RIGHT SINGLE QUOTATION MARK}t available.",
    "bot_check": "Sign in to confirm you\N{RIGHT SINGLE QUOTATION MARK}re not a bot.",
    "bot_check_captcha": "Video unavailable. YouTube is requiring a captcha challenge before playback",
    "bot_check_address": "All player responses are invalid. Your IP is likely being blocked by Youtube",
    "upcoming": "Premieres in 3 hours",
    "upcoming_stream": "This live event will begin in 2 days.",
    "private": "Private video. Sign in if you've been granted access to this video",
    "members": "Join this channel to get access to members-only content like this video.",
    "members_level": "This video is available to this channel's members on level: Friend.",
    "age": "Sign in to confirm your age. This video may be inappropriate for some users.",
    "region": "The uploader has not made this video available in your country",
    "removed": "Video unavailable. This video has been removed by the uploader",
    "removed_violation": "This video has been removed for violating YouTube's Terms of Service",
    "removed_bare": "Video unavailable",
}  # each name begins with the obstacle that it stands for


def made_up_id(seed: str, length: int = 11) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(seed.encode()).digest()).decode()[:length]


@dataclass
class DemoTrack:
    """A caption track of a demo video."""

    language: str
    cues: Sequence[tuple[float, float, str]]
    automatic: bool = False  # it then rolls, and is also offered in translation
    formats: Sequence[str] = ("srt", "vtt")
    status: int = 200


@dataclass
class DemoVideo:
    """A demo video. Its fields decide which streams, captions and failures the site offers for it."""

    id: str
    title: str
    _: KW_ONLY
    channel: "DemoChannel | None" = field(default=None, repr=False, compare=False)
    description: str = ""
    published_at: float = field(default_factory=lambda: int(time.time()))
    seconds: float = 4  # as stated
    footage_seconds: int = 4  # of the streams themselves
    scene: str = ""  # any name draws a landscape; each new one costs an encoding
    heights: Sequence[int] = (360, 720, 1080)  # H.264, beside a stream of AAC
    webm_heights: Sequence[int] = ()  # VP9, beside a stream of Opus
    single_file: str | None = None  # "mp4" or "webm": that, at the first height, is all there is
    is_portrait: bool = False
    fragments: int = 0  # split each stream into so many
    lost_fragment: int | None = None
    padding: int = 200_000  # bytes added to each MP4 picture stream, so that there is something to resume
    picture: str | None = "jpg"  # or "webp"
    language: str | None = "en"
    dubs: Sequence[str] = ()
    captions: Sequence[DemoTrack] = ()
    withholds_captions: bool = False  # with only a warning
    is_short: bool = False
    live_status: str = "not_live"
    starts_at: float | None = None
    availability: str = "public"  # any other needs the site's `cookie`, except "unlisted"
    error: str | None = None  # such as ERRORS["removed"]; listings do not show it
    omits: Sequence[str] = ()  # fields left out of all that yt-dlp is told

    @property
    def url(self) -> str:
        return video_url(self.id)


@dataclass(kw_only=True)
class DemoCollection:
    """What a demo channel and a demo playlist have in common."""

    id: str
    title: str
    description: str = ""
    videos: list[DemoVideo] = field(default_factory=list)
    error: str | None = None
    breaks_after: int | None = None  # the page after so many videos fails
    breaks_with: str = ERRORS["network"]
    breaks_quietly: bool = False  # with a warning of incomplete data, as if the list had ended


@dataclass(kw_only=True)
class DemoChannel(DemoCollection):
    """A demo channel, with its newest video first. If it has nothing but Shorts, it has no videos tab."""

    handle: str  # without the @

    @property
    def url(self) -> str:
        return f"{SITE}/@{self.handle}"

    def upload(self, title: str, **fields: Any) -> DemoVideo:
        video_id = fields.pop("id", None) or made_up_id(f"{self.id} {len(self.videos)} {title}")
        self.videos.insert(0, video := DemoVideo(video_id, title, channel=self, **fields))
        return video


@dataclass(kw_only=True)
class DemoPlaylist(DemoCollection):
    """A playlist on the stand-in site."""

    channel: DemoChannel | None = None

    @property
    def url(self) -> str:
        return f"{SITE}/playlist?list={self.id}"
