"""The lane of subtitles: one fetch at a time, so that a backfill does not flood YouTube."""

import logging

import trio
from msgspec.structs import replace

from nooklet.actors.youtube import learning, posting, resting
from nooklet.actors.youtube.messages import FetchSubtitles, ReconcileVideo
from nooklet.actors.youtube.runner import Runner
from nooklet.runtime.database import Database
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.transaction import Transaction
from nooklet.store.youtube import transcripts, videos
from nooklet.youtube import schedule
from nooklet.youtube.facts import Captions, Obstacle, Refusal
from nooklet.youtube.records import Video

log = logging.getLogger(__name__)


class Subtitles(resting.Caller[FetchSubtitles]):
    lane = Lane("youtube-subtitles", accepts=(FetchSubtitles,))

    def __init__(self, database: Database, runner: Runner) -> None:
        super().__init__(database)
        self._runner, self._rate_limits = runner, 0

    async def until_ready(self) -> None:
        if self._rate_limits >= schedule.RATE_LIMITS_IN_A_ROW:  # captions have a limit of their own
            await trio.sleep(schedule.RETRY_DELAYS[0])
            self._rate_limits -= 1
        await super().until_ready()

    async def handle(self, delivery: Delivery[FetchSubtitles]) -> None:
        video_id = delivery.message.video_id
        video = await self.database.read(lambda db: videos.get_if_kept(db, video_id))
        if not video or video.captions != "missing":
            return
        answer: Captions | Refusal
        try:
            answer = await self._runner.captions(video_id)
        except Refusal as refusal:
            answer = refusal
            log.warning("No subtitles for %s: %s", video.title, refusal)
        is_limited = isinstance(answer, Refusal) and answer.obstacle is Obstacle.RATE_LIMIT
        self._rate_limits = self._rate_limits + 1 if is_limited else 0

        def commit(tx: Transaction) -> None:
            current = videos.get(tx.db, video_id) or video
            if isinstance(answer, Captions):
                tx.ack(delivery)
                _record(tx, current, answer, self.database.time.surely_ago(schedule.CAPTIONS_WINDOW))
            elif answer.obstacle is Obstacle.BOT_CHECK:
                resting.after_bot_check(tx, answer)
                tx.snooze(delivery, 0)
            else:
                tx.ack(delivery)
                _record_failure(tx, current, answer)

        await self.database.write(commit)


def _record(tx: Transaction, video: Video, captions: Captions, window_start: float) -> None:
    video = learning.record_details(tx, video, captions.details)
    if captions.language:
        transcripts.save(tx, video.id, captions.cues)
        video = replace(
            video, captions="saved", language=captions.language, captions_retry_at=None, captions_trouble=None
        )
    else:
        video = schedule.without_captions(video, tx.now, window_start)
    videos.save(tx, video)
    posting.once(tx, ReconcileVideo(video.id))


def _record_failure(tx: Transaction, video: Video, refusal: Refusal) -> None:
    """They stay missing, and the next sync asks again, unless the video itself is gone."""
    if refusal.obstacle.is_terminal:
        video = learning.obstructed(video, refusal.obstacle, str(refusal))
    videos.save(tx, replace(video, captions_trouble=str(refusal)))
