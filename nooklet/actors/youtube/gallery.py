"""The pictures of videos, channels and playlists, in the data folder."""

import contextlib
import re

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube.runner import Runner
from nooklet.library import files
from nooklet.runtime import durable
from nooklet.youtube.facts import Refusal

_OF_A_VIDEO = re.compile(r"https://i\d?\.ytimg\.com/vi/[\w-]+/")


class Gallery:
    def __init__(self, configuration: Configuration, runner: Runner) -> None:
        self._folder, self._runner = configuration.current.thumbnails_dir, runner

    async def read(self, youtube_id: str) -> bytes | None:
        try:
            return await trio.to_thread.run_sync((self._folder / f"{youtube_id}.jpg").read_bytes)
        except FileNotFoundError:
            return None

    async def fetch(self, youtube_id: str, url: str) -> bytes:
        picture = await self._largest(url)
        await trio.to_thread.run_sync(self._keep, youtube_id, picture)
        return picture

    async def _largest(self, url: str) -> bytes:
        """A listing names only small ones. Most videos have a large one beside those."""
        if folder := _OF_A_VIDEO.match(url):
            with contextlib.suppress(Refusal):
                return await self._runner.picture(f"{folder[0]}maxresdefault.jpg")
        return await self._runner.picture(url)

    def _keep(self, youtube_id: str, picture: bytes) -> None:
        with files.os_errors_as_faults(f"write to {self._folder}"):
            durable.make_folders(self._folder)
            durable.write_whole(self._folder / f"{youtube_id}.jpg", picture)
