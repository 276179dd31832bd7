"""Makes one video out of broken posts, by reading one post's lost ranges from others of the same file.

The posts may be packed in any way that has ranges. Another post is used only if its video has the same size,
and the same CRC or the same bytes where both have some. The result must then match a checksum of the whole.
"""

import contextlib
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import trio
from zlib_ng import zlib_ng

from nooklet.runtime import durable
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import rar
from nooklet.usenet.filenames import display_name
from nooklet.usenet.manifest import POSTED, FetchedFile, FileHealth, Manifest, ProbeResult
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.nzb import Nzb
from nooklet.usenet.placement.plan import PlacementPlan, read_chunks
from nooklet.usenet.playable import ByteRange
from nooklet.usenet.servers import Server
from nooklet.usenet.transfer.transfer import NzbTransfer, TransferOptions, VideoInspection
from nooklet.usenet.transfer.verification import IncompleteRelease
from nooklet.usenet.transfer.video_reader import (
    RangeLost,
    ReadableVideo,
    VideoReader,
    ranges_between,
)

_FILLED = "filled-video"  # the result's name in POSTED; like no key, so that a player finds it by its size
_SAMPLES, _SAMPLE_BYTES = 8, 64 << 10
_SECOND_PART = 0.5  # of the largest video's size; a smaller one is a sample or an extra
_LOSS_CHECK_INTERVAL = 1.0


class _Copy(NamedTuple):
    """One post's copy of the video."""

    reader: VideoReader
    video: ReadableVideo

    async def fetch(self, start: int, end: int) -> list[ByteRange]:
        """Fetch what the post has of a range, and return the parts that it lacks."""
        with contextlib.suppress(RangeLost):
            await self.reader.fetch(self.video, start, end - start, urgent=False)
        return self.reader.missing_ranges(self.video, start, end)

    async def read(self, start: int, end: int) -> bytes | None:
        """Return a range, or None if the post lacks any of it."""
        lacking = await self.fetch(start, end)
        return None if lacking else await self.reader.read(self.video, start, end - start, urgent=False)


class FillingTransfer(NzbTransfer):
    """Downloads the main video of an NZB that lists other posts, and fills its holes from those.

    The first post's staging folder is an ordinary one, so it may be that of a download which has failed.
    """

    def __init__(
        self,
        nzb: Nzb,
        folder: Path,
        servers: Sequence[Server],
        tls: ssl.SSLContext,
        options: TransferOptions,
        shared: SharedState,
    ) -> None:
        super().__init__(nzb, folder, servers, tls, options, shared)
        self._others = [
            NzbTransfer(post, folder / f"post-{number}", servers, tls, replace(options, videos=()), shared)
            for number, post in enumerate(nzb.other_posts, 2)
        ]

    def received_by_account(self) -> dict[str, int]:
        counts = (Counter(each.pool.received_by_account()) for each in (self, *self._others))
        return dict(sum(counts, Counter[str]()))

    async def probe(
        self, choose: Callable[[list[str]], Awaitable[list[str]]], inspect: VideoInspection | None = None
    ) -> ProbeResult:
        """Prove that the posts hold one file, and that the holes seen so far can be filled.

        It inspects nothing: the broken release had a probe of its own.
        """
        async with self._copies() as (own, others):
            await _fetch_fillings(own.reader.lost_ranges(own.video)[:_SAMPLES], others, _SAMPLE_BYTES)
            return ProbeResult([own.video.name])

    async def run(self) -> Manifest:
        if await trio.to_thread.run_sync(Manifest.exists, self.folder):
            return await trio.to_thread.run_sync(Manifest.load, self.folder)
        async with self._copies() as (own, others):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_follow_losses, own, others)
                holes = await own.fetch(0, own.video.size)
                nursery.cancel_scope.cancel()
            fillings = await _fetch_fillings(holes, others)
        # The writers have stopped, so no late article can land on a filled range.
        return await trio.to_thread.run_sync(self._complete, own, others, fillings)

    @contextlib.asynccontextmanager
    async def _copies(self) -> AsyncIterator[tuple[_Copy, list[_Copy]]]:
        """Open the posts, and yield the main video with those copies of it that are proven the same."""
        async with self._started(is_partial=True) as estimate, contextlib.AsyncExitStack() as stack:
            if not (videos := self.reader.videos) or self.reader.lacks_main_video:
                raise IncompleteRelease("Its video is compressed, or too little of it is left to find it.")
            if len(videos) > 1 and videos[1].size >= _SECOND_PART * videos[0].size:
                raise IncompleteRelease("It has several videos, and only one could be filled.")
            self.counter.want(estimate.payload)
            own, others = _Copy(self.reader, videos[0]), []
            for transfer in self._others:
                transfer.pool.rank = self.pool.rank
                if other := await _open_copy(transfer, own, stack):
                    others.append(other)
            if not others:
                raise IncompleteRelease("No other post could be proven to hold the same file.")
            if not any(each.video.crc is not None or each.video.checksum for each in (own, *others)):
                raise IncompleteRelease("No post has a checksum of the whole video, to verify it with.")
            yield own, others

    def _complete(self, own: _Copy, others: list[_Copy], fillings: list[tuple[_Copy, ByteRange]]) -> Manifest:
        """Fill the holes, verify the video, and leave it for the finalizer as a plain file. Blocking."""
        video = own.video
        video.path.touch()
        with video.path.open("r+b") as file:
            for other, (start, end) in fillings:
                file.seek(start)
                file.writelines(read_chunks(other.video.path, start, end - start))
            file.truncate(video.size)
        crc = 0
        for chunk in read_chunks(video.path, 0, video.size):
            crc = zlib_ng.crc32(chunk, crc)
        if not any(_is_verified(each, video.path, crc) for each in (own, *others)):
            raise ContentFault(f"{display_name(video.name)} fails its checksum after filling its holes.")
        durable.sync(video.path)
        # After a crash between these steps the journal no longer fits, and the transfer starts again.
        video.path.rename(self.folder / POSTED / _FILLED)
        durable.sync(self.folder / POSTED)
        PlacementPlan().save(self.folder)
        filled = sum(end - start for _, (start, end) in fillings)
        note = f"{filled:,} missing bytes came from another post of the same file. Only the video was kept."
        result = FetchedFile(_FILLED, video.name, video.name, video.size, FileHealth.PROVEN, crc)
        (manifest := Manifest([result], warnings=[note] * bool(filled))).save(self.folder)
        for transfer in self._others:
            durable.remove_tree(transfer.folder)
        return manifest


async def _open_copy(transfer: NzbTransfer, own: _Copy, stack: contextlib.AsyncExitStack) -> _Copy | None:
    """Open another post until `stack` closes, and return its copy of the video if it has one."""
    videos: Sequence[ReadableVideo] = ()
    try:
        videos = (await stack.enter_async_context(transfer.opened())).videos
    except* ContentFault:
        pass  # a wrong password, say, which is nothing against the other posts
    for video in videos:
        if video.size == own.video.size and await _is_same(own, other := _Copy(transfer.reader, video)):
            return other
    return None


async def _is_same(one: _Copy, other: _Copy) -> bool:
    """Whether two videos of one size have the same CRC, or else the same bytes in every shared sample."""
    if one.video.crc is not None and other.video.crc is not None:
        return one.video.crc == other.video.crc
    size, verdicts = one.video.size, []

    async def compare(start: int) -> None:
        end = min(start + _SAMPLE_BYTES, size)
        if (ours := await one.read(start, end)) and (theirs := await other.read(start, end)):
            verdicts.append(ours == theirs)

    async with trio.open_nursery() as nursery:
        for number in range(_SAMPLES):
            nursery.start_soon(compare, size * number // _SAMPLES)
    return bool(verdicts) and all(verdicts)


async def _follow_losses(own: _Copy, others: list[_Copy]) -> None:
    """Fetch each loss from the others as it shows, so that a hole in all of them ends the transfer early."""
    while True:
        await _fetch_fillings(own.reader.lost_ranges(own.video), others)
        await trio.sleep(_LOSS_CHECK_INTERVAL)


async def _fetch_fillings(
    holes: list[ByteRange], others: list[_Copy], at_most: int | None = None
) -> list[tuple[_Copy, ByteRange]]:
    """Fetch the holes, or `at_most` bytes of each, and return which post has each part.

    Raises IncompleteRelease if no post has one.
    """
    fillings: list[tuple[_Copy, ByteRange]] = []
    lacking = [(start, min(end, start + at_most) if at_most else end) for start, end in holes]

    async def fetch(other: _Copy, start: int, end: int) -> None:
        missing = await other.fetch(start, end)
        lacking.extend(missing)
        fillings.extend((other, each) for each in ranges_between(missing, start, end))

    for other in others:
        wanted, lacking[:] = list(lacking), []
        async with trio.open_nursery() as nursery:
            for hole in wanted:
                nursery.start_soon(partial(fetch, other, *hole))
    if lacking:
        raise IncompleteRelease("A part of the video is missing from every post of it.")
    return fillings


def _is_verified(copy: _Copy, path: Path, crc: int) -> bool:
    """Whether the file at `path`, which has this CRC, matches the checksum that a post gives. Blocking."""
    video = copy.video
    if video.crc is not None or not video.checksum:
        return video.crc == crc
    is_crc = len(video.checksum.value) == 4
    digest = crc.to_bytes(4, "little") if is_crc else rar.blake2sp(read_chunks(path, 0, video.size))
    return copy.reader.matches_checksum(video, digest)
