"""Requests on the mock clock, with the real database, queue, scanner and ranking.

The indexers and the news servers are played by `FakeServices`, and a test decides how each download ends.
"""

import contextlib
import shutil
from dataclasses import replace as change
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.discarder import Discarder
from nooklet.actors.indexer_search.indexers import FetchedNzb, IndexerResults, SearchLimiter
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.messages import Announcement, RetryImport
from nooklet.actors.pool.client import PoolClient
from nooklet.actors.prober import InspectedRelease, ViableRelease
from nooklet.actors.queue import lifecycle
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.actors.requests import blocklisting
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.owner import RequestOwner
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.actors.requests.watcher import TitleWatcher
from nooklet.actors.scanner import Scanner
from nooklet.releases.names import parse_name
from nooklet.releases.owned_files import ImportRecord
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Episode, Slot, Title
from nooklet.runtime.actor import Actor
from nooklet.runtime.faults import Cause
from nooklet.runtime.messages import Lane, Wakeup
from nooklet.settings import load_settings
from nooklet.store import blocklist, downloads, media_files, requests, titles
from nooklet.store.downloads import DownloadState
from nooklet.store.users import FIRST_ADMIN
from nooklet.supervisor import ChildSpec, Supervisor
from nooklet.usenet.nzb import NzbSummary, parse, unwrap
from nooklet.web.requests import models
from tests.conftest import EPOCH

SEARCH_TIME = 1.0
SEASON = Slot(1, 0)
HERON = Title(kind="movie", name="Heron Lake", year=2020, tmdb_id=7)


def show(episodes=3, seasons=1, airs_at=None):
    """`airs_at` gives some episodes' times on the mock clock. The others aired long ago."""
    times = {slot: None if at is None else EPOCH + at for slot, at in (airs_at or {}).items()}
    listed = tuple(
        Episode(season, number, f"Tide {number}", airs_at=times.get((season, number), EPOCH - 1e7))
        for season in range(1, seasons + 1)
        for number in range(1, episodes + 1)
    )
    return Title(kind="series", name="Salt Marsh", year=2020, tvmaze_id=5, episodes=listed)


def pack(group="A", quality="1080p", season=1):
    return f"Salt.Marsh.S{season:02}.{quality}.WEB-DL-{group}"


def single(number, group="A", quality="1080p", season=1):
    return f"Salt.Marsh.S{season:02}E{number:02}.{quality}.WEB-DL-{group}"


def film(group="A", quality="1080p"):
    return f"Heron.Lake.2020.{quality}.WEB-DL-{group}"


def fingerprint(upload):
    return upload.fingerprint if isinstance(upload, NzbSummary) else parse(unwrap(upload)).fingerprint()


class FakeServices:
    """What the indexers list, and what a probe finds. It outlives restarts."""

    def __init__(self):
        self.listed, self.feed, self.troubles = [], [], []
        self.search_fault = None
        self.nzb_faults, self.findings, self.videos, self.articles = {}, {}, {}, {}  # by release name
        self.inspections = {}  # by release name
        self.is_set_up = self.has_spare_quota = True
        self.searches, self.probed, self.chosen, self.feed_reads = [], [], {}, []
        self.searching = self.most_at_once = 0
        self._limiter = SearchLimiter()
        self.seen_working = Wakeup()

    def offer(self, *names, size=10**6, indexer="Index", posted_at=None):
        found = [Release(name=name, indexer=indexer, size=size, posted_at=posted_at) for name in names]
        self.listed += found
        return found

    def search_times(self, slot):
        return [round(time) for time, each in self.searches if each == slot]

    def has_source(self):
        return self.is_set_up

    def forget_refusals(self):
        pass

    async def has_quota_to_spare(self):
        return self.has_spare_quota

    async def search(self, title, slot, *, background=False, unattended=False):
        async with self._limiter.take():
            return await self._search(title, slot)

    async def _search(self, title, slot):
        self.searches.append((trio.current_time(), slot))
        self.searching += 1
        self.most_at_once = max(self.most_at_once, self.searching)
        try:
            await trio.sleep(SEARCH_TIME)
        finally:
            self.searching -= 1
        if self.search_fault:
            raise self.search_fault
        return IndexerResults(list(self.listed), self.troubles)

    async def recent(self, kind):
        self.feed_reads.append(trio.current_time())
        new, self.feed = self.feed, []
        return IndexerResults(new)

    async def fetch(self, release, *, unattended=False):
        if fault := self.nzb_faults.get((release.indexer, release.name), self.nzb_faults.get(release.name)):
            raise fault
        article = self.articles.get(release.name, f"{release.name}.{release.posted_at}")
        segments = f'<segments><segment bytes="1000" number="1">{article}@test</segment></segments>'
        return FetchedNzb(f'<nzb><file subject="video.mkv">{segments}</file></nzb>'.encode())

    def retry_servers(self):
        """No server is ever down for long here: a test sets each finding."""

    @contextlib.asynccontextmanager
    async def probe(self, nzb, name, *, password, judge=None, choose):
        self.probed.append(name)
        await trio.sleep(0.1)
        finding, videos = self.findings.get(name), self.videos.get(name, ())
        if isinstance(finding, Exception):
            raise finding
        self.chosen[name] = choose(videos) if choose else None
        if not finding and judge and (found := self.inspections.get(name)) and not await judge(found):
            finding = InspectedRelease("", found)
        if finding and hasattr(finding, "fingerprint"):
            finding = change(finding, fingerprint=fingerprint(nzb))
        yield finding or ViableRelease(fingerprint(nzb), tuple(videos), None)


class Listener(Actor):
    lane = Lane("listener", accepts=(Announcement,))

    def __init__(self, database, heard):
        super().__init__(database)
        self.heard = heard

    async def handle(self, delivery):
        self.heard.append((delivery.message.topic, delivery.message.heading))


class IdleImporter(Actor):
    """It takes the orders to import a download again. The test decides what comes of each."""

    lane = Lane("importer", accepts=(RetryImport,))

    async def handle(self, delivery):
        pass


class RequestHarness:
    def __init__(self, root, reopen):
        self.services, self.heard, self._reopen = FakeServices(), [], reopen
        self.library = root / "library"
        self.library.mkdir()
        self.settings = load_settings(
            {
                "NOOKLET_DATA_DIR": str(root / "data"),
                "APPROVED_MEDIA_ROOTS": str(self.library),
                "NOOKLET_MOVIES_DIR": str(self.library / "Movies"),
                "NOOKLET_TV_DIR": str(self.library / "TV"),
            }
        )

    @contextlib.asynccontextmanager
    async def running(self):
        with self._reopen() as store:
            self.database, self.supervisor = store.database, Supervisor()
            self.configuration = Configuration(store, self.settings)
            await self.configuration.load()
            self.queue = DownloadQueue(store, self.configuration, PoolClient(), LiveStatus())
            self.scanner = Scanner(self.database, self.configuration)
            deps = RequestDependencies(
                self.database, self.configuration, self.queue, self.services, self.services, self.scanner
            )
            self.requests = RequestOwner(deps, self.supervisor)
            actors = [
                Discarder(self.database, self.configuration),
                Listener(self.database, self.heard),
                IdleImporter(self.database),
                self.queue,
                self.scanner,
                self.requests,
                TitleWatcher(deps, self, self.requests),
            ]
            async with self.supervisor.running([ChildSpec(each.lane.name, each.run) for each in actors]):
                yield self
                crashes = {name: each.last_error for name, each in self.supervisor.children.items()}
                assert not any(crashes.values()), crashes

    async def get(self, title_id):
        """As the catalogue."""
        return await self.database.read(lambda db: titles.get(db, title_id))

    async def know(self, title):
        def commit(tx):
            known = titles.with_ids(tx.db, title.kind, tmdb_id=title.tmdb_id, tvmaze_id=title.tvmaze_id)
            return titles.save(tx, replace(title, id=known[0].id if known else 0))

        self.title = await self.database.write(commit)
        return self.title

    async def ask(self, title, slot=SEASON, user_id=FIRST_ADMIN, upgrade=False, **choice):
        """Returns the request's id, once its first searches are over."""
        slot = FILM if title.kind == "movie" else slot
        self.id = await self.requests.ask(
            await self.know(title), slot, HoldingChoice(user_id, **choice), upgrade=upgrade
        )
        await self.settle()
        return self.id

    async def settle(self):
        await trio.sleep(20)

    async def request(self, request_id=None):
        def read(db):
            request = requests.get(db, request_id or self.id)
            return request and models.describe_request(db, request, self.database.clock(), lambda title: None)

        return await self.database.read(read)

    async def state(self, request_id=None):
        return (await self.request(request_id)).state

    async def episodes(self, field="state"):
        return [getattr(each, field) for each in (await self.request()).episodes]

    async def attempts(self, request_id=None):
        return [(each.name, each.outcome) for each in (await self.request(request_id)).attempts]

    async def queued(self):
        return {each.name: each for each in await self.database.read(downloads.queue)}

    def put(self, *slots, quality="1080p WEB-DL"):
        """Files in the library. ffprobe can read none of them, so their names' claims stand."""
        paths = []
        for slot in slots:
            if slot == FILM:
                path = self.library / "Movies/Heron Lake (2020)" / f"Heron Lake (2020) {quality}.mkv"
            else:
                name = f"Salt Marsh - {Slot(*slot).code} - {quality}.mkv"
                path = self.library / f"TV/Salt Marsh (2020)/Season {slot[0]:02}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"video")
            paths.append(path)
        return paths

    async def files(self):
        """The indexed files of the last title, in its default destination."""
        destination_id = 1 if self.title.kind == "movie" else 2
        return await self.database.read(lambda db: media_files.of_title(db, self.title, destination_id))

    def unmount(self):
        return Path(shutil.move(self.library, self.library.with_name("away")))

    async def deliver(self, name, lacking=(), quality="1080p WEB-DL", settle=True):
        target = (await self.queued())[name].import_target
        self.put(*({*target.slots, *target.alongside} - {*lacking}), quality=quality)
        await self.scanner.scan_title(await self.get(target.title_id), target.destination_id)
        await self.change(
            name,
            lambda tx, row: lifecycle.record_import(tx, replace(row, state=DownloadState.IMPORTING)),
            settle,
        )

    async def import_(self, name, lacking=(), quality=None, **imported):
        """Like `deliver`, but the old files go, and the index knows where the new ones came from."""
        download = (await self.queued())[name]
        target, claimed = download.import_target, parse_name(quality or name).quality
        slots = {*target.slots} - {*lacking}
        old = [file for file in await self.files() if slots.intersection(file.slots)]
        assert target.replaces or not old
        for file in old:
            Path(file.path).unlink()
        await self.database.write(lambda tx: media_files.forget(tx, [file.id for file in old]))
        self.put(*slots, quality=f"{claimed.resolution}p")
        await self.scanner.scan_title(self.title, target.destination_id)
        new = [file for file in await self.files() if slots.intersection(file.slots)]

        def commit(tx, row):
            for file in new:
                known = ImportRecord(
                    claimed, self.title.id, file.slots, release=name, user_id=row.user_id, at=tx.now
                )
                encoded = msgspec.json.encode(replace(known, **imported)).decode()
                query = "UPDATE media_files SET imported = ?, title_id = ? WHERE id = ?"
                tx.db.execute(query, (encoded, self.title.id, file.id))
            blocklist.unblock(tx, self.title.id, name)
            lifecycle.record_import(tx, replace(row, state=DownloadState.IMPORTING))

        await self.change(name, commit)

    async def refuse(self, name, kind="lesser", picture=(1280, 720)):
        """Its import fails on what is inside its video, and its files stay in the finished folder."""

        def commit(tx, row):
            media = MediaInfo(1000, width=picture[0], height=picture[1])
            reason = f"Its video is {media.picture}."
            blocklisting.block_download(tx, row, kind, reason, media)
            failed = replace(
                row, state=DownloadState.REJECTED, fetched_bytes=1000, retry_at=None, shortage=None
            )
            downloads.save(tx, replace(failed, cause=Cause.CONTENT, reason=reason))

        await self.change(name, commit)

    async def active(self):
        """The names of the downloads that are under way, and have not been refused."""
        return sorted(name for name, each in (await self.queued()).items() if each.cause is not Cause.CONTENT)

    async def fail(self, name, cause=Cause.CONTENT, fetched=1000, settle=True):
        def fail(tx, row):
            lifecycle.fail(
                tx, replace(row, state=DownloadState.FETCHING, fetched_bytes=fetched), cause, "It broke."
            )

        await self.change(name, fail, settle)

    async def alter(self, name, **fields):
        await self.change(name, lambda tx, row: downloads.save(tx, replace(row, **fields)))

    async def change(self, name, work, settle=True):
        download_id = (await self.queued())[name].id
        await self.database.write(lambda tx: (row := downloads.get(tx.db, download_id)) and work(tx, row))
        if settle:
            await self.settle()
