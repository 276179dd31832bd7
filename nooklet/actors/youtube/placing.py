"""Giving an entry its file: a download's, another entry's, or its own from an older layout."""

from functools import partial
from pathlib import Path

import apsw
from msgspec.structs import replace

from nooklet.actors.youtube import cases, moving, outcomes, wanting
from nooklet.actors.youtube.shelves import Shelf
from nooklet.library import files
from nooklet.runtime.database import Database
from nooklet.runtime.transaction import Transaction
from nooklet.store.youtube import downloads, shows, videos, written
from nooklet.youtube import layouts, needs
from nooklet.youtube.disk import Disk
from nooklet.youtube.facts import Profile
from nooklet.youtube.needs import Case
from nooklet.youtube.records import State, Written


class Placing:
    def __init__(self, database: Database, shelf: Shelf, case: Case) -> None:
        self._database, self._shelf, self._case = database, shelf, case

    async def publish(self, staging_dir: Path) -> None:
        download = self._case.download
        assert download is not None
        assert download.staged is not None
        staged = Path(download.staged)
        if not await self._shelf.do(lambda _: files.is_regular(staged)):
            await self._database.write(partial(_fetch_again, download.id))
        elif not await self._shelf.do(lambda _: files.is_inside(staged, staging_dir)):
            await self._database.write(partial(_fail, download.id, f"{staged} lies outside {staging_dir}."))
        else:
            await self._bring(download.staged, download.profile, keep_origin=False)

    async def reuse(self) -> None:
        """Share a file of this video that the destination has already, if one will do."""
        source, _, video, _ = self._case
        ours = await self._database.read(lambda db: written.of_video(db, source.destination_id, video.id))
        for file in ours:
            if needs.will_do(self._case, file) and await self._shelf.do(partial(_holds, file)):
                await self._bring(file.path, file.profile, keep_origin=True)
                return

    async def relocate(self) -> None:
        entry = self._case.entry
        assert entry.path is not None
        is_shared = entry.path in await self._database.read(self._paths_of_others)
        await self._bring(entry.path, entry.profile, keep_origin=is_shared)

    async def _bring(self, origin: str, profile: Profile | None, *, keep_origin: bool) -> None:
        """The move is stored on the entry before it is made, so that a crash repeats it."""
        was, path = self._case, await self._place_for(origin, profile)

        def intend(tx: Transaction) -> Case | None:
            if not _still_stands(tx.db, was):  # the last moment to cancel
                return None
            fields = {"path": path, "layout": was.source.layout, "profile": profile}
            videos.change_entry(tx, was.entry.id, origin=origin, keeps_origin=keep_origin, **fields)
            return cases.of_entry(tx.db, was.entry.id)

        if intended := await self._database.write(intend):
            await moving.finish(self._database, self._shelf, intended)

    async def _place_for(self, origin: str, profile: Profile | None) -> str:
        stem = await self._database.write(lambda tx: stem_for(tx, self._case))
        if profile and Path(origin).parent == Path(stem).parent:  # ours, from before its title changed
            return origin
        others = await self._database.read(
            lambda db: self._paths_of_others(db) + self._paths_left_by_others(db)
        )
        return await self._shelf.haul(
            lambda disk: disk.place_for(disk.root / origin, stem, profile or "kept", others)
        )

    def _paths_of_others(self, db: apsw.Connection) -> list[str]:
        source, entry, video, _ = self._case
        neighbours = videos.entries_in_destination(db, source.destination_id, video.id)
        return [other.path for other in neighbours if other.path and other.id != entry.id]

    def _paths_left_by_others(self, db: apsw.Connection) -> list[str]:
        """A removed source's file has no entry, but keeps its name."""
        source, _, video, _ = self._case
        ours = written.of_video(db, source.destination_id, video.id)
        return [file.path for file in ours if file.profile and file.source_id != source.id]


def stem_for(tx: Transaction, case: Case) -> str:
    if case.source.layout == "folder":
        return layouts.folder_stem(case.source, case.video)
    show = shows.ensure(tx, case.source)
    return layouts.tv_stem(show.folder, shows.give_number(tx, case.source, show, case.video), case.video)


def _still_stands(db: apsw.Connection, was: Case) -> bool:
    def terms(case: Case) -> object:
        return case.entry.path, case.entry.skipped, case.download and case.download.staged

    case = cases.of_entry(db, was.entry.id)
    return case is not None and terms(case) == terms(was)


def _holds(file: Written, disk: Disk) -> bool:
    return disk.holds(file.path, file.size)


def _fetch_again(download_id: str, tx: Transaction) -> None:
    if (download := downloads.get(tx.db, download_id)) and download.state is State.IMPORTING:
        downloads.save(tx, replace(wanting.afresh(download), fetched_bytes=0))


def _fail(download_id: str, reason: str, tx: Transaction) -> None:
    if (download := downloads.get(tx.db, download_id)) and download.state is State.IMPORTING:
        outcomes.fail(tx, download, reason)
