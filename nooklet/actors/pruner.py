"""Deletes old records once a day, so that the data folder grows only with the library."""

from functools import partial

import trio

from nooklet.actors.catalogue.owner import RENEW_AFTER, Catalogue
from nooklet.actors.configuration import Configuration
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.database import Database, waits_for_disk
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.store import pruning

SEARCHES_KEPT = 30 * DAY
_FIRST_PAUSE = HOUR  # time to raise the limit after a restore
_WITH_THE_HISTORY = (
    pruning.history,
    pruning.import_records,
    pruning.mylar_reports,
    pruning.video_history,
    pruning.audit_trail,
    pruning.dead_letters,
    pruning.titles,
    pruning.traffic,
)


class Pruner:
    """The actor that deletes old records. It needs no mailbox: what one pass leaves, the next one finds."""

    def __init__(self, database: Database, configuration: Configuration, catalogue: Catalogue) -> None:
        self._database, self._configuration, self._catalogue = database, configuration, catalogue

    async def run(self, pulse: Heartbeat) -> None:
        waits_for_disk.set(True)
        pause = _FIRST_PAUSE
        while True:
            pulse.beat(next_within=pause + DAY)
            await trio.sleep(pause)
            await self.prune()
            pause = DAY

    async def prune(self) -> None:
        kept = self._configuration.current.preferences.history_days * DAY
        # A title that was only looked at is not worth renewing, however long the history is kept.
        fixed = [(pruning.searches, SEARCHES_KEPT), (pruning.titles, RENEW_AFTER - DAY)]
        for step, age in [*((each, kept) for each in _WITH_THE_HISTORY), *fixed]:
            while await self._database.write(partial(step, before=self._database.time.surely_ago(age))):
                pass
        await self._forget_videos()
        await self._catalogue.renew_old_data()

    async def _forget_videos(self) -> None:
        unused = await self._database.read(pruning.unused_videos)
        for start in range(0, len(unused), pruning.BATCH):
            forget = partial(pruning.forget_videos, video_ids=unused[start : start + pruning.BATCH])
            for video_id in await self._database.write(forget):
                picture = self._configuration.current.thumbnails_dir / f"{video_id}.jpg"
                await trio.to_thread.run_sync(partial(picture.unlink, missing_ok=True))
