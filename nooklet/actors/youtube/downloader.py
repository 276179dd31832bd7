"""The lane of downloads: one transfer at a time, new uploads before backfill."""

import logging
from functools import partial

import trio
from msgspec.structs import replace

from nooklet.actors.live_status import LiveStatus
from nooklet.actors.youtube import outcomes, posting, resting, wanting
from nooklet.actors.youtube.messages import CookiesChanged, ReconcileVideo
from nooklet.actors.youtube.runner import Runner
from nooklet.actors.youtube.staging import Staging
from nooklet.actors.youtube.transfer import Transfer
from nooklet.runtime import actor, logs
from nooklet.runtime.actor import Actor
from nooklet.runtime.database import Database
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store.youtube import cooling, downloads, videos
from nooklet.youtube import schedule
from nooklet.youtube.facts import Obstacle, Refusal
from nooklet.youtube.records import Download, State

log = logging.getLogger(__name__)


class Downloader(Actor[CookiesChanged]):
    lane = Lane("youtube-downloads", accepts=(CookiesChanged,))

    def __init__(self, database: Database, runner: Runner, staging: Staging, live_status: LiveStatus) -> None:
        super().__init__(database)
        self._runner, self._staging, self._live_status = runner, staging, live_status
        self._rate_limits = 0

    async def handle(self, delivery: Delivery[CookiesChanged]) -> None:
        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            cooling.clear(tx)
            for obstacle in (Obstacle.AGE, Obstacle.MEMBERS):
                for video in videos.blocked_by(tx.db, obstacle):
                    wanting.forget_obstacle(tx, video.id)
                    posting.once(tx, ReconcileVideo(video.id))

        await self.database.write(commit)

    async def work(self) -> None:
        await self.database.write(_requeue_interrupted)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._staging.keep_tidy)
            while True:
                await self._transfer(await self._next())
                self._staging.release()

    async def _next(self) -> Download:
        database = self.database
        with database.watching(*downloads.TABLES) as doorbell:
            while True:
                await resting.wait_out(database)
                async with self._staging.turn:
                    download, due = await database.write(_start_next)
                    self._staging.in_use = download.id if download else None
                if download:
                    return download
                wait = (
                    float("inf") if due is None else min(due - database.clock(), actor.MAINTENANCE_INTERVAL)
                )
                await doorbell.wait(wait)

    async def _transfer(self, download: Download) -> None:
        logs.job.set(download.id)
        log.info("Fetching the video %s", download.video_id)
        try:
            fault = await Transfer(
                self.database, self._runner, self._staging, self._live_status, download
            ).run()
        except Exception as error:  # or this one download would crash the lane at every start
            log.exception("The download crashed")
            await self.database.write(partial(_fail_crashed, download.id, logs.describe(error)))
            return
        await self._count(fault if isinstance(fault, Refusal) else None)

    async def _count(self, refusal: Refusal | None) -> None:
        is_limited = refusal is not None and refusal.obstacle is Obstacle.RATE_LIMIT
        self._rate_limits = self._rate_limits + 1 if is_limited else 0
        if refusal and self._rate_limits >= schedule.RATE_LIMITS_IN_A_ROW:
            await self.database.write(lambda tx: outcomes.rate_limited_throughout(tx, refusal))


def _start_next(tx: Transaction) -> tuple[Download | None, float | None]:
    if download := downloads.next_to_fetch(tx.db, tx.now):
        downloads.save(tx, download := replace(download, state=State.FETCHING, reason=None, retry_at=None))
        return download, None
    return None, downloads.next_due(tx.db, tx.now)


def _requeue_interrupted(tx: Transaction) -> None:
    for download in downloads.in_state(tx.db, State.FETCHING):
        outcomes.wait(tx, download, None, None)


def _fail_crashed(download_id: str, error: str, tx: Transaction) -> None:
    if (download := downloads.get(tx.db, download_id)) and download.state is State.FETCHING:
        outcomes.fail(tx, download, f"Its download crashed ({error}).")
