"""The lane's actors, wired together, and what the web may ask of them."""

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.youtube import resting
from nooklet.actors.youtube.downloader import Downloader
from nooklet.actors.youtube.gallery import Gallery
from nooklet.actors.youtube.migrating import Migration
from nooklet.actors.youtube.reconciler import Reconciler
from nooklet.actors.youtube.runner import Runner
from nooklet.actors.youtube.shelves import Shelves
from nooklet.actors.youtube.show_files import ShowFiles
from nooklet.actors.youtube.staging import Staging
from nooklet.actors.youtube.subtitles import Subtitles
from nooklet.actors.youtube.syncs import Syncs
from nooklet.actors.youtube.thumbnails import Thumbnails
from nooklet.runtime.database import Database
from nooklet.store.youtube import cooling
from nooklet.supervisor import ChildSpec
from nooklet.youtube.facts import Address, Listing, Obstacle, Refusal

PREVIEW_LENGTH = 200
_PREVIEWS_AT_ONCE = 2


class YouTube:
    def __init__(
        self, database: Database, configuration: Configuration, runner: Runner, live_status: LiveStatus
    ) -> None:
        self.runner, self._database = runner, database
        self._previews = trio.CapacityLimiter(_PREVIEWS_AT_ONCE)
        shelves, gallery = Shelves(configuration), Gallery(configuration, runner)
        show_files = ShowFiles(database, gallery)
        self.migration = Migration(database, configuration, shelves, show_files)
        actors = (
            Reconciler(database, configuration, shelves, gallery),
            Thumbnails(database, gallery),
            Subtitles(database, runner),
            Downloader(database, runner, Staging(database, configuration), live_status),
            Syncs(database, runner, shelves, show_files),
        )
        self.children = [ChildSpec(each.lane.name, each.run) for each in actors]

    async def preview(self, address: Address) -> Listing:
        """Raises a Refusal, also while the lane cools."""
        if rest := await self._database.read(lambda db: cooling.current(db, self._database.clock())):
            raise Refusal(Obstacle.BOT_CHECK, rest.reason, rest.until)
        if not self._previews.available_tokens:
            raise Refusal(Obstacle.RATE_LIMIT, "Other previews are under way: try again in a moment.")
        try:
            async with self._previews:
                return await self.runner.list(address, PREVIEW_LENGTH)
        except Refusal as error:
            if (refusal := error).obstacle is Obstacle.BOT_CHECK:
                await self._database.write(lambda tx: resting.after_bot_check(tx, refusal))
            raise
