"""The calls to yt-dlp itself, through its public API only."""

import contextlib
import io
import os
import re
import shutil
import sysconfig
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace

import yt_dlp
from yt_dlp.networking import Request, Response
from yt_dlp.networking.exceptions import HTTPError, RequestError, TransportError
from yt_dlp.networking.impersonate import ImpersonateTarget
from yt_dlp.utils import PagedList

from nooklet.runtime import logs
from nooklet.youtube.models import Obstacle, SourceKind, YouTubeError
from nooklet.youtube.ytdlp import Info, errors

_MAX_REDIRECTS = 5
_USABLE_DENO = re.compile(r"JS runtimes: deno-(\S+)$", re.M)  # an old one is followed by "(unsupported)"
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
    "format": lambda offer: offer["formats"][-1:],  # download.py makes the real choice
    "extractor_args": {
        "youtube": {"skip": ["translated_subs"]},
        "youtubetab": {"approximate_date": ["true"]},
    },
}


class YtDlpSession:
    """One configured `YoutubeDL`, with the warnings that it has given."""

    def __init__(self, cache: Path, cookies: str | None) -> None:
        self.version = str(yt_dlp.version.__version__)
        self.has_cookies = cookies is not None
        self.warnings: deque[str] = deque(maxlen=200)
        jar = io.StringIO(cookies) if cookies else None  # in memory, so they never reach the disk
        # Only warnings are kept. Errors are raised as well, and the rest is noise.
        logger = SimpleNamespace(warning=self.warnings.append, debug=lambda _: None, error=lambda _: None)
        self._ydl = yt_dlp.YoutubeDL(_OPTIONS | {"logger": logger, "cachedir": str(cache), "cookiefile": jar})
        for cookie in self._ydl.cookiejar:
            logs.conceal(cookie.value or "")
        self._ydl.get_info_extractor("Youtube")  # it loads late, and may be the part that is broken

    def runtime(self) -> tuple[str, ...]:
        """Return the version and path of Deno, or nothing if yt-dlp has none that it can use."""
        # Where yt-dlp looks by default. Its verbose header is the one public place that gives its verdict.
        folders = os.pathsep.join((sysconfig.get_path("scripts"), *os.get_exec_path()))
        if not (path := shutil.which("deno", path=folders)):
            return ()
        header: list[str] = []
        logger = SimpleNamespace(debug=header.append, warning=header.append, error=header.append)
        yt_dlp.YoutubeDL({"verbose": True, "logger": logger, "js_runtimes": {"deno": {"path": path}}}).close()
        found = _USABLE_DENO.search("\n".join(header))
        return (found[1], path) if found else ()

    def extract(self, url: str) -> Info:
        """Return a page as its extractor describes it. A playlist's entries are not fetched yet."""
        known: Info = {}
        for _ in range(_MAX_REDIRECTS):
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
        """Return a video's formats, ready to transfer, from the worst to the best as yt-dlp sees it."""
        ready = self._ydl.process_ie_result(dict(video), download=False)
        return list(ready.get("formats") or ([ready] if ready.get("url") else []))

    def on_progress(self, hook: Callable[[Info], None]) -> None:
        self._ydl.add_progress_hook(hook)

    def transfer(self, stream: Info, path: Path) -> None:
        """Download one stream to `path`, resuming the .part file beside it. Does nothing if `path` exists."""
        succeeded, _ = self._ydl.dl(str(path), stream)
        if not succeeded or not path.exists():
            raise YouTubeError(Obstacle.NETWORK, "The download from YouTube was interrupted.")

    def read(self, url: str, max_bytes: int, *, impersonate: bool = False) -> bytes:
        """Download up to `max_bytes`. With `impersonate`, pass for a browser if curl_cffi is installed."""
        with contextlib.closing(self._open(url, impersonate)) as response:
            data = bytearray()
            while len(data) < max_bytes and (block := response.read(max_bytes - len(data))):
                data += block
            return bytes(data)

    def _open(self, url: str, impersonate: bool) -> Response:
        if impersonate:
            try:
                return self._ydl.urlopen(Request(url, extensions={"impersonate": ImpersonateTarget()}))
            except RequestError as error:
                if isinstance(error, HTTPError | TransportError):  # any other says that it cannot impersonate
                    raise
        return self._ydl.urlopen(Request(url))


def classify_exception(error: Exception, subject: SourceKind) -> YouTubeError:
    """Turn whatever a call to yt-dlp raised into a YouTubeError."""
    classified = errors.classify(str(error) or type(error).__name__, subject)
    if classified.obstacle is Obstacle.OTHER and isinstance(error, TransportError):
        return errors.network_error(str(error))
    return classified
