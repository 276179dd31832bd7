"""Time the sync of a large, unchanged channel: `python -m bench.youtube --help`."""

import os
import time
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.youtube import commands
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.actors.youtube.service import YouTubeService
from nooklet.demo.youtube import DemoYouTube
from nooklet.runtime import mailbox
from nooklet.runtime.clock import HOUR
from nooklet.runtime.database import Database, Transaction
from nooklet.settings import load_settings
from nooklet.store.connection import open_store
from nooklet.store.users import FIRST_ADMIN
from nooklet.store.youtube import sources, videos
from nooklet.supervisor import Supervisor
from nooklet.youtube import layouts
from nooklet.youtube.decisions import TrackedVideo
from nooklet.youtube.models import (
    ListedVideo,
    SourceAddress,
    SourceEntry,
    SourceListing,
    VideoNumber,
    YouTubeSource,
    YouTubeVideo,
)

_YOUTUBE = 3  # the default destination
_SYNCS, _MOST_SECONDS = 5, 2.0
_LISTED = 500


class _Listed(YtDlpRunner):
    """Has the listing at hand, so that only what follows it is timed."""

    listing: SourceListing

    async def list(self, address: SourceAddress, limit: int | None = None) -> SourceListing:
        return self.listing


@click.command(context_settings={"show_default": True})
@click.option("--videos", "count", type=click.IntRange(1), default=5000, help="Each has five files.")
def main(count: int) -> None:
    """Print the median time from asking for a sync until the lane is idle. Fails if that is too long."""
    with TemporaryDirectory(prefix="nooklet-bench-") as folder:
        seconds = median(trio.run(_measure, Path(folder), count))
    click.echo(f"A sync of {count:,} unchanged videos took {seconds:.2f} s beyond the listing.")
    with TemporaryDirectory(prefix="nooklet-bench-") as folder:
        cpu_seconds = median(trio.run(_listing_costs, Path(folder)))
    click.echo(f"yt-dlp took {cpu_seconds:.2f} CPU seconds to list {_LISTED} videos of a loopback channel.")
    if seconds > _MOST_SECONDS:
        raise click.ClickException(f"It may take {_MOST_SECONDS} s.")


async def _measure(folder: Path, count: int) -> list[float]:
    settings = load_settings({"NOOKLET_DATA_DIR": str(folder)})
    uploads = tuple(ListedVideo(id=f"v{number:010}", title=f"Episode {number}") for number in range(count))
    with open_store(folder, time.time) as store:
        database, configuration = store.database, Configuration(store, settings)
        await configuration.load()
        runner = _Listed(store, configuration)
        runner.listing = SourceListing(id="UCbench", title="Bench", channel_id="UCbench", uploads=uploads)
        lane = YouTubeService(database, configuration, runner, LiveStatus())
        source_id = await database.write(lambda tx: _stock(tx, settings.youtube_dir, uploads))
        async with Supervisor().running(lane.children):
            return [await _sync(database, lane, source_id) for _ in range(_SYNCS)]


async def _listing_costs(folder: Path) -> list[float]:
    def spent() -> float:
        return os.times().children_user + os.times().children_system

    with DemoYouTube() as site, open_store(folder, time.time) as store:
        os.environ.update(site.environment)
        channel = site.add_channel("bench", "Bench")
        for number in range(_LISTED):
            channel.upload(f"Episode {number}")
        configuration = Configuration(store, load_settings({"NOOKLET_DATA_DIR": str(folder)}))
        await configuration.load()
        marks = [spent()]
        for _ in range(_SYNCS):
            await YtDlpRunner(store, configuration).list(SourceAddress("channel", channel.url))
            marks.append(spent())
    return [after - before for before, after in pairwise(marks)]


def _stock(tx: Transaction, root: Path, uploads: tuple[ListedVideo, ...]) -> int:
    """A channel whose every video is in the library, with its pictures, NFO and subtitles."""
    url = "https://www.youtube.com/@bench"
    source = sources.add(
        tx,
        YouTubeSource(
            user_id=FIRST_ADMIN, kind="channel", url=url, destination_id=_YOUTUBE, layout="tv", listed_at=1
        ),
    )
    for place, upload in enumerate(uploads):
        video = YouTubeVideo(
            id=upload.id,
            title=upload.title,
            channel_id="UCbench",
            published_at=1e9 + place * 24 * HOUR,
            is_dated=True,
            has_picture=True,
            captions="saved",
            language="en",
        )
        path = layouts.tv_stem("Bench", VideoNumber(2001 + place // 365, 10101 + place % 365), video) + ".mp4"
        entry = SourceEntry(
            source_id=source.id, video_id=video.id, path=path, layout="tv", profile=source.profile
        )
        videos.save(tx, video)
        tracked = TrackedVideo(source, videos.add_entry(tx, entry), video, None)
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        for each in tracked.paths:
            (root / each).touch()
            videos.record_file(tx, tracked.written_file(each, 0))
    return source.id


async def _sync(database: Database, lane: YouTubeService, source_id: int) -> float:
    def ask(tx: Transaction) -> None:
        source = sources.get(tx.db, source_id)
        assert source is not None
        commands.sync_now(tx, source)

    lanes, started = [child.name for child in lane.children], time.time()
    with database.watching("messages") as wakeup:
        await database.write(ask)
        while await database.read(lambda db: mailbox.has_due(db, lanes, time.time())):
            await wakeup.wait()
    seconds, source = time.time() - started, await database.read(lambda db: sources.get(db, source_id))
    if not source or source.trouble or (source.listed_at or 0) < started:
        raise click.ClickException(f"The sync failed: {source and source.trouble}")
    return seconds


if __name__ == "__main__":
    main()
