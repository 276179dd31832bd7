"""Moving to quarantine what Nooklet wrote, and no longer accounts for."""

import logging
from functools import partial
from pathlib import Path

import apsw
from msgspec.structs import replace

from nooklet.actors.youtube.posting import tell_media_servers
from nooklet.actors.youtube.shelves import Shelf
from nooklet.library import quarantine
from nooklet.library.quarantine import QuarantineReceipt
from nooklet.runtime.database import Database
from nooklet.runtime.transaction import Transaction
from nooklet.store import quarantine as quarantined
from nooklet.store.youtube import shows, sources, videos, written
from nooklet.youtube import layouts, needs
from nooklet.youtube.disk import Disk, digest
from nooklet.youtube.needs import Case
from nooklet.youtube.records import Source, Written

log = logging.getLogger(__name__)


async def sweep_video(database: Database, shelf: Shelf, case: Case) -> None:
    """Call it only while the entry's own file is there: an old file goes after its successor has come."""
    for file, heir in await database.read(partial(_left_behind, case)):
        if heir:
            await database.write(partial(written.record, file=replace(file, source_id=heir)))
        else:
            await _sweep(database, shelf, file, f"“{case.video.title}” is now at {case.entry.path}.")


async def sweep_show(database: Database, shelf: Shelf, source: Source) -> None:
    """Its own files, once no source uses the show and no episode is left."""
    for file in await database.read(partial(_of_unused_show, source)):
        if not await shelf.do(partial(Disk.has_episodes, folder=Path(file.path).parent.name)):
            await _sweep(database, shelf, file, f"“{source.name}” is now in the folder layout.")


def _left_behind(case: Case, db: apsw.Connection) -> list[tuple[Written, int | None]]:
    """The source's files that the entry has no use for, each with another source that has."""
    source, entry, video, _ = case
    users = {
        path: other.source_id
        for other in (*videos.entries_in_destination(db, source.destination_id, video.id), entry)
        for path in needs.accounted_for(other, video)
    }
    return [
        (file, users.get(file.path))
        for file in written.of_video(db, source.destination_id, video.id)
        if file.source_id == source.id and users.get(file.path) != source.id
    ]


def _of_unused_show(source: Source, db: apsw.Connection) -> list[Written]:
    if source.layout == "tv" or not (show := shows.find(db, source)):
        return []
    others = sources.in_destination(db, source.destination_id)
    if any(other.layout == "tv" and other.show_id == source.show_id for other in others):
        return []
    paths = (f"{show.folder}/{name}" for name in (layouts.SHOW_NFO, layouts.POSTER))
    return [file for path in paths if (file := written.get(db, source.destination_id, path))]


async def _sweep(database: Database, shelf: Shelf, file: Written, reason: str) -> None:
    receipt = QuarantineReceipt(
        id=digest(f"{file.destination_id} {file.path} {file.written_at}".encode())[:16],
        source=str(shelf.disk.root / file.path),
        size=file.size,
        reason=reason,
        at=database.clock(),
    )
    is_away = await shelf.haul(partial(_put_away, file, receipt, shelf.quarantine_dir))
    await database.write(partial(_record, file, receipt if is_away else None, shelf.disk.root))


def _put_away(file: Written, receipt: QuarantineReceipt, quarantine_dir: Path, disk: Disk) -> bool:
    """A file that a person has changed is theirs now."""
    if not disk.is_as_written(file.path, file.size, file.digest):
        disk.check_mounted()
        return quarantine.path_of(receipt, quarantine_dir).exists()
    is_away = quarantine.move_to_quarantine(receipt, quarantine_dir)
    disk.prune(Path(receipt.source).parent)
    return is_away


def _record(file: Written, receipt: QuarantineReceipt | None, root: Path, tx: Transaction) -> None:
    written.forget(tx, file.destination_id, file.path)
    if receipt:
        log.info("%s is now in quarantine", receipt.source)
        quarantined.add(tx, quarantined.Item.of(receipt))
        tell_media_servers(tx, root, file.path)
