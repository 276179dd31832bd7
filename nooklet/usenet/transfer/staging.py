"""Fills a transfer's staging folder with articles, and resumes from what an earlier run left there.

`ArticleFetcher` asks the server pool for articles, `StagingFolder` writes, flushes and journals them, and
`ProgressCounter` counts them cheaply enough to be updated for each one.
"""

import contextlib
import hashlib
import logging
import os
import ssl
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import trio
from msgspec import structs

from nooklet.runtime import durable
from nooklet.runtime.messages import Wakeup
from nooklet.usenet.manifest import POSTED, StripCell, TransferProgress
from nooklet.usenet.nntp.connection import Article
from nooklet.usenet.nntp.errors import ServerFault
from nooklet.usenet.nntp.pool import ServerPool
from nooklet.usenet.nntp.request import ArticleRequest
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.nzb import Nzb
from nooklet.usenet.placement.plan import PLACED, MemberPart, PlacementPlan, StagingLayout, read_at
from nooklet.usenet.rar import NoMatchingPassword
from nooklet.usenet.servers import Server
from nooklet.usenet.transfer.posted_file import (
    JOURNAL,
    ArticleRecord,
    DeclaredFile,
    JournalCheckpoint,
    PostedFile,
    TransferJournal,
)

CHECKPOINT_INTERVAL = 0.25
_WAITING_ARTICLES = 8  # between the connections and the disk
_GATHER_SECONDS = 0.1  # that articles wait for others to be written with, unless somebody waits for them
_MAX_UNFLUSHED = 256 << 20  # beyond this the transfer waits for the disk, so a crash repeats little
_LARGEST_ARTICLE = 10 << 20
_STRIP_CELLS = 120
_NOT_WANTED, _WANTED, _GOT, _LOST = range(4)  # the progress counter's marks

SegmentRef = tuple[PostedFile, int]  # a file, and one of its segments
_Write = tuple[ArticleRecord, bytes | bytearray]

log = logging.getLogger(__name__)


class StagingFolder:
    """Writes a transfer's articles to the disk in a thread, and journals them.

    `files` describes what has been put. Once drained it can be read, and the journal soon follows.
    """

    def __init__(self, folder: Path, nzb: Nzb, passwords: Sequence[str]) -> None:
        self.folder = folder
        self.files = [PostedFile(index, listing) for index, listing in enumerate(nzb.files)]
        self.layout = StagingLayout(folder, PlacementPlan(), passwords)
        self.is_planned = False
        self.will_be_read = False  # by par2 or an unpacker, so that it is worth keeping in the page cache
        self.has_readers = False  # of a video's ranges; direct writes do not go well with their cached reads
        self._passwords = passwords
        self._journal = TransferJournal(folder / JOURNAL)
        self._to_write, self._incoming = trio.open_memory_channel[_Write](_WAITING_ARTICLES)
        self._put_count = self._written_count = self._flushed_count = self._unflushed_bytes = 0
        self._unwritten: list[ArticleRecord] = []
        self._unflushed = JournalCheckpoint()
        self._touched: set[Path] = set()
        self._checkpointing = trio.Lock()
        self._drained, self._gathering = trio.lowlevel.ParkingLot(), trio.CancelScope()

    @property
    def _is_worth_caching(self) -> bool:
        return self.will_be_read or self.has_readers or not self.is_planned

    @property
    def is_flushed(self) -> bool:
        return self._flushed_count == self._written_count

    def path(self, file: PostedFile) -> Path:
        """Where a file lies that the plan does not place."""
        return self.layout.posted_path(file.stored)

    def read(self, file: PostedFile, offset: int, length: int) -> bytes:
        """Read bytes of a posted file. Blocking."""
        return bytes(self.layout.read(file.stored, offset, length))

    async def resume(self) -> None:
        """Load what earlier runs left in the folder."""
        if layout := await trio.to_thread.run_sync(resume, self.folder, self.files, self._passwords):
            self.layout, self.is_planned = layout, True

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[None]:
        """Run the writer for the length of the block. However that ends, what was written is journaled."""
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write_forever)
                nursery.start_soon(self._checkpoint_forever)
                yield
                await self.drain()
                nursery.cancel_scope.cancel()
        finally:
            with trio.CancelScope(shield=True):
                await self._checkpoint()

    async def put(self, file: PostedFile, segment: int, article: Article) -> bool:
        """Queue an article to be written. False if it contradicts one that is already there."""
        placed = file.stored in self.layout.plan.volumes
        piece = ArticleRecord(
            file.index, segment, article.offset, len(article.data), article.crc, article.intact, placed
        )
        if not file.fits(piece):
            return False
        file.add(piece)
        if heading := _new_declaration(file, article):
            file.heading = heading
            self._unflushed.headings.append(heading)
        await self._enqueue(piece, article.data)
        return True

    async def drain(self) -> None:
        """Wait until everything that was put before this call can be read back."""
        count = self._put_count
        while self._written_count < count:
            self._gathering.cancel()
            await self._drained.park()

    def unwritten(self, file: PostedFile) -> list[ArticleRecord]:
        """Return the articles that `file` lists already, but which cannot be read back yet."""
        return [piece for piece in self._unwritten if piece.file == file.index]

    async def apply_plan(self, plan: PlacementPlan) -> None:
        """From now on, write by `plan`."""

        def save() -> StagingLayout:
            plan.save(self.folder)
            return StagingLayout(self.folder, plan, self._passwords)

        await self.drain()
        self.layout = await trio.to_thread.run_sync(save)
        self.is_planned = True

    async def move_fetched_into_place(self) -> None:
        """Bring the articles that the plan was read from to their places."""
        planned = (file for file in self.files if file.stored in self.layout.plan.volumes)
        unplaced = [piece for file in planned for piece in file.pieces.values() if not piece.placed]

        def read(batch: list[ArticleRecord]) -> list[bytes]:
            return [read_at(self.path(self.files[each.file]), each.offset, each.length) for each in batch]

        for start in range(0, len(unplaced), _WAITING_ARTICLES):
            batch = unplaced[start : start + _WAITING_ARTICLES]
            for piece, data in zip(batch, await trio.to_thread.run_sync(read, batch), strict=True):
                self.files[piece.file].pieces[piece.segment] = piece = structs.replace(piece, placed=True)
                await self._enqueue(piece, data)
        await self.drain()

    async def remove_moved_files(self) -> None:
        """Journal the new places of the articles that were moved, and then delete their old files."""

        def remove() -> None:
            for stored in self.layout.plan.volumes:
                self.layout.posted_path(stored).unlink(missing_ok=True)

        if self.layout.plan.volumes:
            await self._checkpoint()
            await trio.to_thread.run_sync(remove)

    def trim(self) -> None:
        """Cut off what a corrupt article, or one that was never journaled, left past a file's end."""
        for file in self.files:
            if file.pieces and (path := self.path(file)).exists() and path.stat().st_size > file.end:
                os.truncate(path, file.end)
                durable.sync(path)

    async def _enqueue(self, piece: ArticleRecord, data: bytes | bytearray) -> None:
        self._put_count += 1
        self._unwritten.append(piece)
        if len(self._unwritten) >= _WAITING_ARTICLES:
            self._gathering.cancel()
        await self._to_write.send((piece, data))

    async def _write_forever(self) -> None:
        while True:
            batch = [await self._incoming.receive()]
            # Going to the thread and back costs as much as writing an article.
            if len(self._unwritten) < _WAITING_ARTICLES and not (self._drained or self.has_readers):
                with trio.CancelScope() as self._gathering:
                    await trio.sleep(_GATHER_SECONDS)
            await self._write_batch(batch)
            del batch
            if self._unflushed_bytes > _MAX_UNFLUSHED:
                await self._checkpoint()

    async def _write_batch(self, batch: list[_Write]) -> None:
        with contextlib.suppress(trio.WouldBlock):
            while len(batch) < _WAITING_ARTICLES:
                batch.append(self._incoming.receive_nowait())
        touched: set[Path] = set()
        parts = await trio.to_thread.run_sync(self._write, batch, touched)
        self._touched |= touched
        self._unflushed.parts += parts
        self._unflushed.pieces += [piece for piece, _ in batch]
        self._unflushed_bytes += sum(piece.length for piece, _ in batch)
        self._written_count += len(batch)
        for piece, _ in batch:
            self._unwritten.remove(piece)
        self._drained.unpark_all()

    def _write(self, batch: list[_Write], touched: set[Path]) -> list[MemberPart]:
        if self._is_worth_caching:
            self.layout.writer.keep_cached()
        parts = []
        for piece, data in batch:
            crc = piece.crc if piece.intact else None
            parts += self.layout.write(self.files[piece.file].stored, piece.offset, data, crc, touched)
        return parts

    async def _checkpoint_forever(self) -> None:
        while True:
            next_one = trio.current_time() + CHECKPOINT_INTERVAL
            if self._unflushed.pieces:
                await self._checkpoint()
            await trio.sleep_until(next_one)

    async def _checkpoint(self) -> None:
        async with self._checkpointing:
            if self._unflushed.pieces:
                checkpoint, touched = self._unflushed, self._touched
                self._unflushed, self._touched, self._unflushed_bytes = JournalCheckpoint(), set(), 0
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(self._flush, checkpoint, touched)
                self._flushed_count += len(checkpoint.pieces)

    def _flush(self, checkpoint: JournalCheckpoint, touched: set[Path]) -> None:
        for path in touched:
            durable.sync(path, evict=not self._is_worth_caching)
        for folder in {path.parent for path in touched}:
            durable.sync(folder)
        self._journal.append(checkpoint)


def _new_declaration(file: PostedFile, article: Article) -> DeclaredFile | None:
    known = file.heading
    if not article.intact:
        return None
    if known is None:
        return DeclaredFile(file.index, article.file_name, article.file_size)
    if known.size and known.size != article.file_size:
        return DeclaredFile(file.index, known.name, 0)
    return None


def resume(folder: Path, files: list[PostedFile], passwords: Sequence[str]) -> StagingLayout | None:
    """Fill `files` from the journal, and return the layout if there is a plan already. Blocking.

    A folder that does not hold what its journal claims is cleared, and the transfer starts again.
    """
    try:
        return _replay(folder, files, passwords)
    except (ValueError, LookupError, NoMatchingPassword) as doubt:
        log.warning("Starting again, because the journal cannot be trusted: %s", doubt)
        durable.remove_tree(folder)
        files[:] = [PostedFile(file.index, file.listing) for file in files]
        return _replay(folder, files, passwords)


def _replay(folder: Path, files: list[PostedFile], passwords: Sequence[str]) -> StagingLayout | None:
    for subfolder in (POSTED, PLACED):
        durable.make_folders(folder / subfolder)
    plan, journal, listing = PlacementPlan.load(folder), TransferJournal(folder / JOURNAL), _digest(files)
    layout = StagingLayout(folder, plan or PlacementPlan(), passwords)
    min_sizes: dict[Path, int] = defaultdict(int)
    is_new = True
    for checkpoint in journal.replay():
        if is_new and checkpoint.listing != listing:
            raise ValueError("it is another NZB's")
        is_new = False
        _apply(checkpoint, files, layout, min_sizes)
    if is_new:
        if plan or any(any((folder / subfolder).iterdir()) for subfolder in (POSTED, PLACED)):
            raise ValueError("it is gone, and its files are not")
        journal.append(JournalCheckpoint(listing=listing))
    _check_files(files, layout, min_sizes)
    return layout if plan else None


def _apply(
    checkpoint: JournalCheckpoint, files: list[PostedFile], layout: StagingLayout, min_sizes: dict[Path, int]
) -> None:
    for heading in checkpoint.headings:
        files[heading.file].heading = heading
    for piece in checkpoint.pieces:
        if piece.intact:  # a corrupt one is asked for again
            files[piece.file].add(piece)
    for part in checkpoint.parts:
        layout.remember(part)
        if part.plain_end > part.plain_start:
            path = layout.member_path(part.member)
            min_sizes[path] = max(min_sizes[path], part.plain_end)


def _check_files(files: list[PostedFile], layout: StagingLayout, min_sizes: dict[Path, int]) -> None:
    """Raise ValueError if a file is shorter than the journal says.

    People tidy folders, and some filesystems lose more than they should in a power cut.
    """
    for file in files:
        for piece in file.pieces.values():
            whole = [(layout.posted_path(file.stored), piece.end)]
            sizes = layout.min_sizes(file.stored, piece.offset, piece.end) if piece.placed else whole
            for path, size in sizes:
                min_sizes[path] = max(min_sizes[path], size)
    for path, size in min_sizes.items():
        if not path.exists() or path.stat().st_size < size:
            raise ValueError(f"{path.name} is shorter than it says")


def _digest(files: list[PostedFile]) -> bytes:
    """Hash every message id, a thousand at a time: joined whole, they may take 100 MiB."""
    digest = hashlib.sha256()
    for number, file in enumerate(files):
        digest.update(b"\n" if number else b"")
        ids = file.listing.message_ids
        for start in range(0, len(ids), 1000):
            digest.update((b" " if start else b"") + " ".join(ids[start : start + 1000]).encode())
    return digest.digest()


class ProgressCounter:
    """Keeps one mark for each article: not wanted, wanted, fetched or lost."""

    def __init__(self, files: list[PostedFile]) -> None:
        self._files = files
        self._starts = [0, *accumulate(len(file.listing.sizes) for file in files)]
        self._marks = bytearray(self._starts[-1])
        self._done_bytes = self._wanted_bytes = 0

    def want(self, files: Iterable[PostedFile]) -> None:
        for file in files:
            for segment in range(len(file.listing.sizes)):
                if self._marks[self._starts[file.index] + segment] == _NOT_WANTED:
                    self._mark(file, segment, _GOT if file.has(segment) else _unfetched(file, segment))

    def want_only(self, segments: Iterable[tuple[PostedFile, int]]) -> None:
        """Count only these segments, beyond what has arrived. A loss elsewhere does not count."""
        wanted = set(segments)
        for file in self._files:
            for segment in file.segments:
                if file.has(segment):
                    self._mark(file, segment, _GOT)
                elif (file, segment) not in wanted:
                    self._mark(file, segment, _NOT_WANTED)
        self.want_also(wanted)

    def want_also(self, segments: Iterable[tuple[PostedFile, int]]) -> None:
        for file, segment in segments:
            if not self.is_settled(file, segment):
                self._mark(file, segment, _unfetched(file, segment))

    def forget(self, files: Iterable[PostedFile]) -> None:
        """Stop counting files that turned out not to be needed."""
        for file in files:
            for segment in range(len(file.listing.sizes)):
                self._mark(file, segment, _NOT_WANTED)

    def settle(self, file: PostedFile, segment: int, *, intact: bool) -> None:
        self._mark(file, segment, _GOT if intact else _LOST)

    def is_settled(self, file: PostedFile, segment: int) -> bool:
        return self._marks[self._starts[file.index] + segment] >= _GOT

    def progress(self) -> TransferProgress:
        marks = self._marks.replace(bytes([_NOT_WANTED]), b"")
        count, cells = len(marks), min(_STRIP_CELLS, len(marks))
        strip = bytes(_cell(marks[count * i // cells : count * (i + 1) // cells]) for i in range(cells))
        got, lost = marks.count(_GOT), marks.count(_LOST)
        return TransferProgress(self._done_bytes, self._wanted_bytes, got, lost, count, strip)

    def _mark(self, file: PostedFile, segment: int, mark: int) -> None:
        place, size = self._starts[file.index] + segment, file.listing.sizes[segment]
        before, self._marks[place] = self._marks[place], mark
        self._wanted_bytes += size * ((mark >= _WANTED) - (before >= _WANTED))
        self._done_bytes += size * ((mark >= _GOT) - (before >= _GOT))


def _unfetched(file: PostedFile, segment: int) -> int:
    return _LOST if segment in file.lost else _WANTED


def _cell(marks: bytearray) -> StripCell:
    if _LOST in marks:
        return StripCell.MISSING
    if _WANTED not in marks:
        return StripCell.DONE
    return StripCell.STARTED if _GOT in marks else StripCell.WAITING


class ArticleFetcher:
    """Requests segments, puts the articles into the staging folder, and counts progress and losses."""

    def __init__(
        self, staging: StagingFolder, servers: Sequence[Server], tls: ssl.SSLContext, shared: SharedState
    ) -> None:
        self.pool = ServerPool(servers, tls, self._accept, shared)
        self.counter = ProgressCounter(staging.files)
        self.unanswered: ServerFault | None = None  # why some article was given up without a denial
        self.losses = Wakeup()
        self._staging = staging

    def is_pending(self, file: PostedFile, segment: int) -> bool:
        """Whether this segment is still to be asked for."""
        return not file.has(segment) and not self.counter.is_settled(file, segment)

    async def fetch(self, segments: Iterable[SegmentRef], *, urgent: bool = False) -> None:
        """Fetch those of these segments that are pending, and return once what came can be read."""
        await self.pool.fetch((_request(*ref) for ref in segments if self.is_pending(*ref)), urgent=urgent)
        await self._staging.drain()

    async def fetch_files(self, files: Iterable[PostedFile]) -> None:
        self.counter.want(files := list(files))
        await self.fetch((file, segment) for file in files for segment in file.segments)

    async def seem_missing(self, segments: Iterable[SegmentRef]) -> list[SegmentRef]:
        """Return the segments that the first server says it lacks. Only a hint: STAT errs both ways."""
        requests = [_request(*ref, is_stat=True) for ref in segments]
        await self.pool.fetch(requests)
        return [(self._staging.files[each.file], each.segment) for each in requests if each.is_missing]

    async def _accept(self, request: ArticleRequest, article: Article | None) -> None:
        if request.is_stat:
            return
        file, segment = self._staging.files[request.file], request.segment
        if article and article.is_uuencoded:
            article = _place_uuencoded(file, segment, article)
        elif article and article.part:
            article = _place_by_number(file, segment, article)
        # Even a corrupt article is kept: most of its slices may be good.
        kept = article and _is_plausible(file, article) and await self._staging.put(file, segment, article)
        self.counter.settle(file, segment, intact=file.has(segment))
        if file.has(segment):
            return
        self._staging.will_be_read = True
        if request.unanswered:
            self.unanswered = request.unanswered
        if article and kept:
            file.claimed_crc = article.claimed_crc
        else:
            file.lost.add(segment)
            self.losses.wake()


def _request(file: PostedFile, segment: int, *, is_stat: bool = False) -> ArticleRequest:
    return ArticleRequest(file.index, segment, file.listing.message_ids[segment], is_stat)


def _place_by_number(file: PostedFile, segment: int, article: Article) -> Article | None:
    """Work out the offset of an article that gives only its part number.

    All parts but the last are of one length. A wrong guess leaves a gap or an overlap, and so shows.
    """
    length = len(article.data)
    if article.part == 1:
        return article if not segment or article.total or length >= article.file_size else None
    if article.part < (article.total or len(file.segments)):
        return replace(article, offset=(article.part - 1) * length) if article.intact else None
    if article.file_size > length:
        return replace(article, offset=article.file_size - length)
    return replace(article, offset=(article.part - 1) * file.pieces[0].length) if file.has(0) else None


def _is_plausible(file: PostedFile, article: Article) -> bool:
    """Guard against an offset that would make a file of terabytes. The NZB may lack segments."""
    return 0 <= article.offset <= (len(file.segments) + 100) * _LARGEST_ARTICLE


def _place_uuencoded(file: PostedFile, segment: int, part: Article) -> Article | None:
    """Work out the offset of a uuencoded part from its number, or return None if that cannot be done.

    Such parts say neither where they belong nor how long their file is. A wrong guess leaves a gap or an
    overlap, so the file is not taken for whole.
    """
    is_last = segment == file.segments[-1]
    offset = 0 if part.file_name else None  # only the first part has a name
    if offset is None and segment and file.listing.is_consecutive:
        offset = _uuencoded_offset(file, segment, 0 if is_last else len(part.data))
    if offset is None:
        return None
    return replace(part, offset=offset, intact=part.intact and (part.ends_file or not is_last))


def _uuencoded_offset(file: PostedFile, segment: int, usual: int) -> int | None:
    """Guess a part's offset. Posters cut by lines, so only the first and last parts differ in length."""
    if file.has(segment - 1):
        return file.pieces[segment - 1].end
    inner = (each for each in file.pieces.values() if each.intact and 0 < each.segment < file.segments[-1])
    usual = next((piece.length for piece in inner), usual)
    first = file.pieces[0].length if file.has(0) else usual
    return first + (segment - 1) * usual if usual else None
