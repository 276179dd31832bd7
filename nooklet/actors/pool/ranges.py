"""Tells the main process when a range of a video is on the disk, and fetches ahead of its player.

This runs in the pool's process. The bytes stay in the staging folder, where the main process reads them.
"""

import contextlib
from collections.abc import Iterator

import trio

from nooklet.actors.pool.protocol import RANGE_TIMEOUT, RangeAnswer, RangeRequest
from nooklet.runtime.link import ProcessLink
from nooklet.usenet.nntp.errors import ArticlesUnanswered, ServerFault
from nooklet.usenet.transfer.transfer import NzbTransfer
from nooklet.usenet.transfer.video_reader import RangeLost, ReadableVideo, ReaderClosed, VideoReader

READ_AHEAD = 32 << 20
_FETCHED_TOGETHER = 2 << 20  # after a seek; more would only delay the first bytes
_LONGEST_ANSWER = 16 << 20
_READ_AHEAD_WAIT = 0.25  # its articles stay urgent after that


class RangeService:
    """Answers the main process's requests for the videos of the running transfers."""

    def __init__(self, link: ProcessLink) -> None:
        self._link = link
        self._transfers: dict[str, NzbTransfer] = {}  # by job id
        self._offered = trio.lowlevel.ParkingLot()

    @contextlib.contextmanager
    def offering(self, job_id: str, transfer: NzbTransfer) -> Iterator[None]:
        """Answer for this transfer for the length of the block."""
        self._transfers[job_id] = transfer
        self._offered.unpark_all()
        try:
            yield
        finally:
            if self._transfers.get(job_id) is transfer:
                del self._transfers[job_id]

    async def answer(self, request: RangeRequest) -> None:
        """Answer once the request's first byte is there, or cannot be had just now, and then read ahead."""
        with trio.move_on_after(RANGE_TIMEOUT) as waiting:
            while not (transfer := self._transfers.get(request.job_id)):  # its order may still be on its way
                await self._offered.park()
            await transfer.reader.has_opened.wait()
        if waiting.cancelled_caught or transfer is None:
            return await self._link.send(RangeAnswer(request.number))
        reader, videos = transfer.reader, transfer.playable_videos()
        if not (video := next((each for each in videos if each.id == request.video), None)):
            return await self._link.send(
                RangeAnswer(request.number, [reader.staged(each, []) for each in videos])
            )
        with trio.move_on_at(waiting.deadline):
            await _wait_for_start(reader, video, request)
        held = request.offset, reader.held_until(video, request.offset, request.offset + _LONGEST_ANSWER)
        await self._link.send(RangeAnswer(request.number, [reader.staged(video, [held])]))
        with trio.move_on_after(_READ_AHEAD_WAIT):
            await _try_fetch(reader, video, request.offset, READ_AHEAD)
        return None


async def _wait_for_start(reader: VideoReader, video: ReadableVideo, request: RangeRequest) -> None:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_try_fetch, reader, video, request.offset, min(request.length, _FETCHED_TOGETHER))
        await _try_fetch(reader, video, request.offset, 1)
        nursery.cancel_scope.cancel()


async def _try_fetch(reader: VideoReader, video: ReadableVideo, offset: int, length: int) -> None:
    """Fetch what can be had of a range. The transfer meets a server's fault too, and reports it."""
    with contextlib.suppress(RangeLost, ReaderClosed, ServerFault, ArticlesUnanswered):
        await reader.fetch(video, offset, length)
