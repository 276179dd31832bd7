"""Calls to yt-dlp, each in a process of its own. Every call has a deadline, and fails with a Refusal."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube import pictures, protocol
from nooklet.actors.youtube.calls import Call, DidNotStart, calling
from nooklet.actors.youtube.protocol import Advanced, Downloaded, Found, Listed, Proposed
from nooklet.actors.youtube.updates import Updates, start_of
from nooklet.runtime import progress
from nooklet.store.connection import Store
from nooklet.store.youtube import tools
from nooklet.youtube.facts import Address, Captions, Details, Listing, Profile, Progress, Upload

MERGE_SECONDS = 2 * 3600.0


class Runner:
    def __init__(self, store: Store, configuration: Configuration) -> None:
        self._store, self._data_dir = store, configuration.current.data_dir
        self._configuration = configuration
        self.updates = Updates(store.database, self._data_dir)

    async def list(self, address: Address, limit: int | None = None) -> Listing:
        """All of it or its first `limit`, and never a part. A video's listing holds that one video."""
        uploads: list[Upload] = []
        async with self._calling(protocol.ListUploads(address, limit)) as call:
            while isinstance(message := await call.receive(Found | Listed), Found):
                uploads += message.uploads
                progress.note()
        heading: Listing = message.heading
        return replace(heading, uploads=tuple(uploads))

    async def picture(self, url: str) -> bytes:
        """As a JPEG. It needs no yt-dlp, so it starts no process unless it has to convert."""
        return await pictures.fetch(url)

    async def captions(self, video_id: str) -> Captions:
        """If there seem to be none but yt-dlp warned, that is a Refusal."""
        async with self._calling(protocol.FetchCaptions(video_id)) as call:
            answer: protocol.Captioned = await call.receive(protocol.Captioned)
        return answer.captions

    async def download(
        self,
        video_id: str,
        profile: Profile,
        folder: Path,
        approve: Callable[[Details], Awaitable[bool]],
        report: Callable[[Progress], None],
    ) -> Path | None:
        """The finished file in `folder`, flushed. None if `approve`, which sees any obstacle, said no.

        Approving an obstacle other than a Short raises it. Cancellation leaves what the next call resumes.
        """
        order = protocol.Download(video_id, profile, str(folder), self._configuration.current.markers)
        async with self._calling(order) as call:
            await call.send(await approve((await call.receive(Proposed)).details))
            patience = None
            while isinstance(message := await call.receive(Advanced | Downloaded, patience), Advanced):
                report(message.progress)
                patience = MERGE_SECONDS if message.progress.is_merging else None
        return Path(message.path) if message.path else None

    @contextlib.asynccontextmanager
    async def _calling(self, order: protocol.Order) -> AsyncIterator[Call]:
        async with contextlib.AsyncExitStack() as stack:
            update = await self.updates.current()
            try:
                call = await stack.enter_async_context(calling(await self._start(update)))
            except DidNotStart:
                if not update.folder:
                    raise
                await self.updates.reconsider(update)
                call = await stack.enter_async_context(
                    calling(await self._start(await self.updates.current()))
                )
            await call.send(order)
            yield call

    async def _start(self, update: tools.Update) -> protocol.Start:
        cookies = await self._store.database.read(lambda db: tools.load_cookies(db, self._store.vault))
        return start_of(update, self._data_dir, cookies)
