"""The lane's actors, wired together, and what the web may ask of them."""

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.youtube import downloader
from nooklet.actors.youtube.destinations import VideoDestinations
from nooklet.actors.youtube.downloader import VideoDownloader, VideoStaging
from nooklet.actors.youtube.migration import LayoutMigration
from nooklet.actors.youtube.reconciler import VideoReconciler
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.actors.youtube.sidecars import ShowSidecars, SubtitleFetcher, ThumbnailCache, ThumbnailFetcher
from nooklet.actors.youtube.sync import SourceSyncer
from nooklet.runtime.database import Database
from nooklet.store.youtube import downloads
from nooklet.supervisor import ChildSpec
from nooklet.youtube.models import Obstacle, SourceAddress, SourceListing, YouTubeError

PREVIEW_LENGTH = 200
_PREVIEWS_AT_ONCE = 2


class YouTubeService:
    def __init__(
        self, database: Database, configuration: Configuration, runner: YtDlpRunner, live_status: LiveStatus
    ) -> None:
        self.runner, self._database = runner, database
        self._previews = trio.CapacityLimiter(_PREVIEWS_AT_ONCE)
        shelves, thumbnails = VideoDestinations(configuration), ThumbnailCache(configuration, runner)
        show_sidecars = ShowSidecars(database, thumbnails)
        self.migration = LayoutMigration(database, configuration, shelves, show_sidecars)
        actors = (
            VideoReconciler(database, configuration, shelves, thumbnails),
            ThumbnailFetcher(database, thumbnails),
            SubtitleFetcher(database, runner),
            VideoDownloader(database, runner, VideoStaging(database, configuration), live_status),
            SourceSyncer(database, runner, shelves, show_sidecars),
        )
        self.children = [ChildSpec(each.lane.name, each.run) for each in actors]

    async def preview(self, address: SourceAddress) -> SourceListing:
        """Raises a Refusal, also while the lane cools."""
        if rest := await self._database.read(
            lambda db: downloads.current_cooldown(db, self._database.clock())
        ):
            raise YouTubeError(Obstacle.BOT_CHECK, rest.reason, rest.until)
        if not self._previews.available_tokens:
            raise YouTubeError(Obstacle.RATE_LIMIT, "Other previews are under way: try again in a moment.")
        try:
            async with self._previews:
                return await self.runner.list(address, PREVIEW_LENGTH)
        except YouTubeError as error:
            if (refusal := error).obstacle is Obstacle.BOT_CHECK:
                await self._database.write(lambda tx: downloader.start_bot_check_cooldown(tx, refusal))
            raise
