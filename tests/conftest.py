import time

import pytest
import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.demo.indexer import DemoIndexer
from nooklet.demo.youtube import DemoYouTube
from nooklet.runtime import actor, heartbeat
from nooklet.runtime.clock import HOUR
from nooklet.settings import load_settings
from nooklet.store.connection import open_store
from tests.support.daemon import Daemon
from tests.support.mylar import LoopbackMylar
from tests.support.package_index import PackageIndex
from tests.support.request_world import RequestWorld
from tests.support.world import World
from tests.support.youtube import YouTubeHarness

EPOCH = 1_800_000_000


@pytest.fixture
def world(tmp_path):
    with World.inside(tmp_path) as world:
        yield world


@pytest.fixture
def request_world(world, daemon):
    with DemoIndexer() as indexer:
        yield RequestWorld(world, daemon, indexer)


@pytest.fixture
def youtube(monkeypatch):
    """Every yt-dlp that the test starts, through a daemon too, finds this site in YouTube's place."""
    with DemoYouTube() as site:
        for variable, value in site.environment.items():
            monkeypatch.setenv(variable, value)
        yield site


@pytest.fixture
def mylar():
    with LoopbackMylar() as mylar:
        yield mylar.start()


@pytest.fixture
def runner(tmp_path, youtube):
    """The calls to yt-dlp, with no actor running."""
    settings = load_settings({"NOOKLET_DATA_DIR": str(tmp_path / "data")})
    with open_store(settings.data_dir, time.time) as store:
        yield YtDlpRunner(store, Configuration(store, settings))


@pytest.fixture
def package_index(tmp_path, monkeypatch):
    with PackageIndex.for_pip(tmp_path / "index", monkeypatch) as index:
        yield index


@pytest.fixture
def daemon(world):
    """Not yet started."""
    daemon = Daemon(world)
    yield daemon
    daemon.kill()


@pytest.fixture
def reopen(tmp_path):
    """Opens one data folder, as often as asked, for a test on the mock clock."""
    return lambda: open_store(tmp_path / "data", lambda: EPOCH + trio.current_time(), inline=True)


@pytest.fixture
def no_threads(monkeypatch):
    """For tests in which days pass: the mock clock would jump past a busy thread."""

    async def inline(function, *arguments, **options):
        await trio.lowlevel.checkpoint()
        return function(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", inline)
    monkeypatch.setattr(heartbeat, "INTERVAL", HOUR)
    monkeypatch.setattr(actor, "MAINTENANCE_INTERVAL", HOUR)


@pytest.fixture
def yt_harness(tmp_path, reopen, no_threads):
    """The YouTube actors with a fake YouTube, not yet running."""
    return YouTubeHarness(tmp_path, reopen)
