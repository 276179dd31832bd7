"""Builds the YouTube actors, and offers previews and the layout migration to the web and the commands."""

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
    """The YouTube part of the application. `children` are its actors, for the supervisor."""

    def __init__(
        self, database: Database, configuration: Configuration, runner: YtDlpRunner, live_status: LiveStatus
    ) -> None:
        self.runner, self._database = runner, database
        self._previews = trio.CapacityLimiter(_PREVIEWS_AT_ONCE)
        destinations, thumbnails = VideoDestinations(configuration), ThumbnailCache(configuration, runner)
        show_sidecars = ShowSidecars(database, thumbnails)
        self.migration = LayoutMigration(database, configuration, destinations, show_sidecars)
        actors = (
            VideoReconciler(database, configuration, destinations, thumbnails),
            ThumbnailFetcher(database, thumbnails),
            SubtitleFetcher(database, runner),
            VideoDownloader(database, runner, VideoStaging(database, configuration), live_status),
            SourceSyncer(database, configuration, runner, destinations, show_sidecars),
        )
        self.children = [ChildSpec(each.lane.name, each.run) for each in actors]

    async def preview(self, address: SourceAddress) -> SourceListing:
        """List the start of a source without storing it. Raises YouTubeError, also during a cooldown."""
        database = self._database
        if cooldown := await database.read(lambda db: downloads.current_cooldown(db, database.clock())):
            raise YouTubeError(Obstacle.BOT_CHECK, cooldown.reason, cooldown.until)
        if not self._previews.available_tokens:
            raise YouTubeError(Obstacle.RATE_LIMIT, "Other previews are under way: try again in a moment.")
        try:
            async with self._previews:
                return await self.runner.list(address, PREVIEW_LENGTH)
        except YouTubeError as error:
            if (bot_check := error).obstacle is Obstacle.BOT_CHECK:
                await database.write(lambda tx: downloader.start_bot_check_cooldown(tx, bot_check))
            raise
