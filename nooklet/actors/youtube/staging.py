"""The folders of unfinished downloads, and the room on their drive."""

import logging
import re
import secrets
from functools import partial
from pathlib import Path

import apsw
import trio

from nooklet.actors import disk_space
from nooklet.actors.configuration import Configuration
from nooklet.releases import capacity
from nooklet.releases.capacity import Admission, BlockedByDisk, SpaceNeed
from nooklet.runtime import durable
from nooklet.runtime.database import Database
from nooklet.runtime.doorbell import Doorbell
from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import Markers
from nooklet.settings import Settings
from nooklet.store.youtube import downloads
from nooklet.youtube.records import Download, State

_ID = re.compile(r"yt-[0-9a-f]{16}")
_TIDY_INTERVAL = _WATCH_INTERVAL = 1.0

log = logging.getLogger(__name__)


def new_id() -> str:
    return f"yt-{secrets.token_hex(8)}"


def root(settings: Settings) -> Path:
    return settings.youtube_work_dir / "incomplete"


class Staging:
    def __init__(self, database: Database, configuration: Configuration) -> None:
        self._database, self._configuration = database, configuration
        self._root = root(configuration.current)
        self._drives = disk_space.DiskGauge()
        self.turn = trio.Lock()  # held while a download starts, so that its folder is not being cleared
        self.in_use: str | None = None
        self._doorbell = Doorbell()

    def folder(self, download: Download) -> Path:
        return self._root / download.id

    def release(self) -> None:
        self.in_use = None
        self._doorbell.ring()

    async def require(self) -> Markers:
        """Raises InfrastructureFault while the drive is away."""
        return await self._configuration.markers.require(self._root)

    async def until_back(self) -> None:
        """Wait for as long as the drive is known to be away. The marker keeper looks for it."""
        with self._database.watching("folder_markers") as doorbell:
            while self._configuration.current.markers.trouble(self._root):
                await doorbell.wait()

    async def admit(self, download: Download) -> tuple[Admission, int | None]:
        """Also returns the drive. Usenet downloads count where they share it."""
        settings = self._configuration.current
        own = await self._drives.look(self._root, self._root)
        if isinstance(own, BlockedByDisk):
            return own, None
        theirs = await self._drives.look(settings.work_dir, settings.finished_dir)
        device = own[0].device
        shared = (
            [] if isinstance(theirs, BlockedByDisk) else [disk for disk in theirs if disk.device == device]
        )
        others = await self._database.read(disk_space.usenet_jobs) if shared else []
        job = SpaceNeed(download.total_bytes, download.fetched_bytes, device=device)
        return capacity.admit(job, others, shared or own), device

    async def until_nearly_full(self) -> None:
        await self._drives.until_nearly_full(self._root, _WATCH_INTERVAL)

    async def keep_tidy(self) -> None:
        with self._database.watching("youtube_downloads", doorbell=self._doorbell) as doorbell:
            while True:
                try:
                    async with self.turn:
                        await self._tidy()
                except (OSError, Fault) as error:
                    log.warning("Cannot tidy %s: %s", self._root, error)
                await doorbell.wait()
                await trio.sleep(_TIDY_INTERVAL)

    async def _tidy(self) -> None:
        found = await on_disk(self._root, lambda: list(self._root.glob("yt-*")))
        for folder in found:
            is_idle = _ID.fullmatch(folder.name) and folder.name != self.in_use
            if is_idle and await self._database.read(partial(_is_over, folder.name)):
                await on_disk(self._root, partial(durable.remove_tree, folder))


def _is_over(download_id: str, db: apsw.Connection) -> bool:
    download = downloads.get(db, download_id)
    return not download or download.state not in (State.QUEUED, State.FETCHING, State.IMPORTING)
