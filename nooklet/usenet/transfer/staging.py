"""A transfer's staging folder: writing, flushing and journaling articles, and resuming from them."""

import contextlib
import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import trio
from msgspec import structs

from nooklet.runtime import durable
from nooklet.usenet.manifest import POSTED
from nooklet.usenet.nntp.articles import Article
from nooklet.usenet.nzb import Nzb
from nooklet.usenet.placement.layout import PLACED, MemberPart, StagingLayout, read_at
from nooklet.usenet.placement.plan import PlacementPlan
from nooklet.usenet.rar import NoMatchingPassword
from nooklet.usenet.transfer.journal import (
    JOURNAL,
    ArticleRecord,
    DeclaredFile,
    JournalCheckpoint,
    TransferJournal,
)
from nooklet.usenet.transfer.posted_file import PostedFile

CHECKPOINT_INTERVAL = 0.25
_WAITING_ARTICLES = 8  # between the connections and the disk
_MAX_UNFLUSHED = 256 << 20  # beyond this the transfer waits for the disk, so a crash repeats little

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
        self._passwords = passwords
        self._journal = TransferJournal(folder / JOURNAL)
        self._to_write, self._incoming = trio.open_memory_channel[_Write](_WAITING_ARTICLES)
        self._unwritten = self._unflushed_bytes = 0
        self._unflushed = JournalCheckpoint()
        self._touched: set[Path] = set()
        self._checkpointing = trio.Lock()
        self._drained = trio.lowlevel.ParkingLot()

    @property
    def _is_worth_caching(self) -> bool:
        return self.will_be_read or not self.is_planned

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
        """Wait until everything that was put can be read back."""
        while self._unwritten:
            await self._drained.park()

    async def apply_plan(self, plan: PlacementPlan) -> None:
        """From now on, write by `plan`."""
        await self.drain()
        await trio.to_thread.run_sync(plan.save, self.folder)
        self.layout = await trio.to_thread.run_sync(StagingLayout, self.folder, plan, self._passwords)
        self.is_planned = True

    async def move_fetched_into_place(self) -> None:
        """Bring the articles that the plan was read from to their places, and drop their old files."""
        planned = [file for file in self.files if file.stored in self.layout.plan.volumes]
        for file in planned:
            for piece in [piece for piece in file.pieces.values() if not piece.placed]:
                data = await trio.to_thread.run_sync(read_at, self.path(file), piece.offset, piece.length)
                file.pieces[piece.segment] = piece = structs.replace(piece, placed=True)
                await self._enqueue(piece, data)
        await self.drain()
        await self._checkpoint()
        for file in planned:
            await trio.Path(self.path(file)).unlink(missing_ok=True)

    def trim(self) -> None:
        """Cut off what a corrupt article, or one that was never journaled, left past a file's end."""
        for file in self.files:
            if file.pieces and (path := self.path(file)).exists() and path.stat().st_size > file.end:
                os.truncate(path, file.end)
                durable.sync(path)

    async def _enqueue(self, piece: ArticleRecord, data: bytes | bytearray) -> None:
        self._unwritten += 1
        await self._to_write.send((piece, data))

    async def _write_forever(self) -> None:
        while True:
            await self._write_batch([await self._incoming.receive()])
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
        self._unwritten -= len(batch)
        if not self._unwritten:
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
            await self._checkpoint()
            await trio.sleep_until(next_one)

    async def _checkpoint(self) -> None:
        async with self._checkpointing:
            if self._unflushed.pieces:
                checkpoint, touched = self._unflushed, self._touched
                self._unflushed, self._touched, self._unflushed_bytes = JournalCheckpoint(), set(), 0
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(self._flush, checkpoint, touched)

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
            for path, size in (
                layout.min_sizes(file.stored, piece.offset, piece.end) if piece.placed else whole
            ):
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
