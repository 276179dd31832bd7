"""Posters, fetched for browsers and kept on disk. A browser names one by a key, never by its address."""

from __future__ import annotations

import contextlib
import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import trio
from cachetools import TTLCache

from nooklet.runtime import durable
from nooklet.runtime.clock import DAY, MINUTE
from nooklet.runtime.database import Database
from nooklet.services import http
from nooklet.services.catalogues.api import TIMEOUT, LazyHttpClient
from nooklet.store import titles

if TYPE_CHECKING:
    import httpx

MAX_POSTER_BYTES = 4 << 20
MAX_AGE = 145 * DAY  # browsers keep one for 30 days more, and TMDB allows six months
MAX_DISK_BYTES = 256 << 20
_MAX_OFFERED = 5000  # posters of recent search results
_MAX_CONCURRENT_FETCHES = 6
_IMAGE_HOSTS = ("image.tmdb.org", "static.tvmaze.com")
_SIGNATURES = {  # no SVG: it can hold a script
    rb"\xff\xd8\xff": "image/jpeg",
    rb"\x89PNG\r\n": "image/png",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF.{4}WEBP": "image/webp",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PosterImage:
    """A poster's bytes, with their media type."""

    content: bytes
    media_type: str


class PosterCache:
    """Fetches posters from the catalogues' hosts, and keeps them in a folder of bounded size."""

    def __init__(
        self,
        database: Database,
        folder: Path,
        bases: Iterable[str],
        transport: httpx.AsyncBaseTransport | None,
    ) -> None:
        self._database, self._folder, self._bases = database, folder, tuple(bases)
        # No connection stays idle, since TVmaze allows one and its API client uses that.
        self._connections = LazyHttpClient(0, transport)
        self._offered = TTLCache[str, str](_MAX_OFFERED, MAX_AGE, timer=trio.current_time)
        self._failed = TTLCache[str, bool](_MAX_OFFERED, MINUTE, timer=trio.current_time)
        self._locks = WeakValueDictionary[object, trio.Lock]()  # so that a poster is fetched once
        self._fetching, self._writing = trio.Semaphore(_MAX_CONCURRENT_FETCHES), trio.CapacityLimiter(1)
        self._used: int | None = None  # bytes

    async def aclose(self) -> None:
        await self._connections.aclose()

    def offer(self, address: str) -> None:
        """Let browsers ask for a poster that no stored title has."""
        self._offered[titles.poster_key(address)] = address

    async def get(self, key: str) -> PosterImage | None:
        if not re.fullmatch(r"[0-9a-f]{32}", key):
            return None
        async with self._locks.setdefault(key, trio.Lock()):
            if image := await trio.to_thread.run_sync(self._read, key):
                return image
            address = self._offered.get(key) or await self._database.read(
                lambda db: titles.poster_address(db, key)
            )
            if not address or key in self._failed:
                return None
            if image := await self._fetch(address):
                await trio.to_thread.run_sync(self._write, key, image.content, limiter=self._writing)
            else:
                self._failed[key] = True
            return image

    async def delete_old(self) -> None:
        """Delete the posters past MAX_AGE. One that a browser asks for again is fetched again."""
        self._offered.expire()
        before = self._database.time.surely_ago(MAX_AGE)
        await trio.to_thread.run_sync(self._delete_before, before, limiter=self._writing)

    async def _fetch(self, address: str) -> PosterImage | None:
        if not self._is_catalogue_address(address):
            return None
        client = await self._connections.client()
        with trio.move_on_after(2 * TIMEOUT), contextlib.suppress(http.NoReply):
            async with self._fetching:
                response, body = await http.fetch(
                    client, address, time_limit=TIMEOUT, max_bytes=MAX_POSTER_BYTES
                )
            return _image(body) if response.is_success else None
        return None

    def _is_catalogue_address(self, address: str) -> bool:
        import httpx  # read as the client will read it

        try:
            url = httpx.URL(address)
            own = [httpx.URL(base).netloc for base in self._bases]
            return url.netloc in own or (url.host in _IMAGE_HOSTS and url.port is None)
        except (httpx.InvalidURL, UnicodeError):
            return False

    def _read(self, key: str) -> PosterImage | None:
        try:
            content = (path := self._folder / key).read_bytes()
            # Its access time says when it was last shown, and its modification time when it was fetched.
            os.utime(path, (self._database.clock(), path.stat().st_mtime))
            return _image(content)
        except OSError:
            return None

    def _write(self, key: str, content: bytes) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            if self._used is None or self._used + len(content) > MAX_DISK_BYTES:
                self._used = _trim(self._folder, MAX_DISK_BYTES * 3 // 4)
            durable.write_atomically(self._folder / key, content)
            os.utime(self._folder / key, (now := self._database.clock(), now))
            self._used += len(content)
        except OSError as error:
            log.warning("Cannot keep a poster in %s: %s", self._folder, error.strerror)

    def _delete_before(self, moment: float) -> None:
        try:
            for status, path in _files(self._folder) if self._folder.exists() else ():
                if status.st_mtime < moment:
                    path.unlink()
                    self._used = None
        except OSError as error:
            log.warning("Cannot delete old posters in %s: %s", self._folder, error.strerror)


def _image(content: bytes) -> PosterImage | None:
    found = (kind for signature, kind in _SIGNATURES.items() if re.match(signature, content, re.DOTALL))
    return PosterImage(content, kind) if (kind := next(found, None)) else None


def _files(folder: Path) -> list[tuple[os.stat_result, Path]]:
    ours = (path for path in folder.iterdir() if re.fullmatch(r"\.?[0-9a-f]{32}(\.new)?", path.name))
    return [(path.stat(), path) for path in ours]


def _trim(folder: Path, limit: int) -> int:
    """Delete the least recently shown posters until the rest fit in `limit`. Returns the bytes left."""
    files = sorted(_files(folder), key=lambda each: each[0].st_atime_ns)
    used = sum(status.st_size for status, _ in files)
    for status, path in files:
        if used <= limit:
            break
        path.unlink()
        used -= status.st_size
    return used
