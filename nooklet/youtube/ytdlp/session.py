"""Calls to yt-dlp itself."""

import contextlib
import io
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import yt_dlp
from yt_dlp.networking import Request
from yt_dlp.networking.exceptions import TransportError
from yt_dlp.utils import PagedList

from nooklet.runtime import logs
from nooklet.youtube.models import Obstacle, SourceKind, YouTubeError
from nooklet.youtube.ytdlp import Info, errors

_MOST_REDIRECTS = 5
_OPTIONS = {
    "color": "never",
    "noprogress": True,
    "noplaylist": True,
    "extract_flat": "in_playlist",
    "socket_timeout": 30,
    "retries": 5,
    "fragment_retries": 5,
    "skip_unavailable_fragments": False,
    # The reason for having no formats then comes as a warning, beside a premiere's title and date.
    "ignore_no_formats_error": True,
    # Extractors look for captions only if these are set. Nothing here has yt-dlp write them.
    "writesubtitles": True,
    "writeautomaticsub": True,
    "format": lambda offer: offer["formats"][-1:],  # formats.py makes the real choice
    "extractor_args": {
        "youtube": {"skip": ["translated_subs"]},
        "youtubetab": {"approximate_date": ["true"]},
    },
}


class _Logger:
    """It keeps the warnings. Errors are raised as well, and the rest is chatter."""

    def __init__(self, warnings: deque[str]) -> None:
        self.warning = warnings.append

    def debug(self, message: str) -> None:
        pass

    error = debug


class YtDlpSession:
    def __init__(self, cache: Path, cookies: str | None) -> None:
        self.version = str(yt_dlp.version.__version__)
        self.has_cookies = cookies is not None
        self.warnings: deque[str] = deque(maxlen=200)
        jar = io.StringIO(cookies) if cookies else None  # in memory, so they never reach the disk
        self._ydl = yt_dlp.YoutubeDL(
            _OPTIONS | {"logger": _Logger(self.warnings), "cachedir": str(cache), "cookiefile": jar}
        )
        for cookie in self._ydl.cookiejar:
            logs.conceal(cookie.value or "")
        self._ydl.get_info_extractor("Youtube")  # it loads late, and may be the part that is broken

    def runtime(self) -> tuple[str, ...]:
        """The version and path of the Deno that yt-dlp has found by itself, if it can use that."""
        found = self._ydl._js_runtimes["deno"].info
        return (found.version, found.path) if found and found.supported else ()

    def extract(self, url: str) -> Info:
        """The page as its extractor describes it, with a playlist's entries yet to be fetched."""
        known: Info = {}
        for _ in range(_MOST_REDIRECTS):
            info: Info = self._ydl.extract_info(url, download=False, process=False) or {}
            if not info:
                break
            if info.get("_type") not in ("url", "url_transparent"):
                return info | known
            url = info["url"]
            if info["_type"] == "url_transparent":
                known = {k: v for k, v in info.items() if v and k not in ("_type", "url", "id")} | known
        raise YouTubeError(Obstacle.OTHER, "yt-dlp found nothing at that address.")

    def entries(self, playlist: Info) -> Iterator[Info]:
        entries = playlist.get("entries") or ()
        for entry in entries.getslice() if isinstance(entries, PagedList) else entries:
            if entry and entry.get("_type") == "playlist":
                yield from self.entries(entry)
            elif entry:
                yield entry

    def formats(self, video: Info) -> list[Info]:
        """Ready to transfer, from the worst to the best as yt-dlp sees it."""
        ready = self._ydl.process_ie_result(dict(video), download=False)
        return list(ready.get("formats") or ([ready] if ready.get("url") else []))

    def on_progress(self, hook: Callable[[Info], None]) -> None:
        self._ydl.add_progress_hook(hook)

    def transfer(self, stream: Info, path: Path) -> None:
        """It continues the .part file beside `path`, and does nothing if `path` is there."""
        succeeded, _ = self._ydl.dl(str(path), stream)
        if not succeeded or not path.exists():
            raise YouTubeError(Obstacle.NETWORK, "The transfer from YouTube broke off.")

    def read(self, url: str, most_bytes: int, impersonate: object = None) -> bytes:
        """`impersonate` is the extractor's wish to pass for a browser, which takes curl_cffi."""
        browser, _ = self._ydl._parse_impersonate_targets(impersonate)
        request = Request(url, extensions={"impersonate": browser} if browser else {})
        with contextlib.closing(self._ydl.urlopen(request)) as response:
            data = bytearray()
            while len(data) < most_bytes and (block := response.read(most_bytes - len(data))):
                data += block
            return bytes(data)


def classify_exception(error: Exception, subject: SourceKind) -> YouTubeError:
    """Whatever a call to yt-dlp raised, as a Refusal."""
    refusal = errors.classify(str(error) or type(error).__name__, subject)
    if refusal.obstacle is Obstacle.OTHER and isinstance(error, TransportError):
        return errors.network_error(str(error))
    return refusal
