"""The whole of Nooklet on the mock clock. Only the pool's process and the far sides are played."""

import contextlib
from functools import partial

import pytest
import trio

from nooklet.actors.catalogue.owner import Catalogue
from nooklet.actors.pool.client import PoolClient
from nooklet.app import running
from nooklet.demo.catalogue import DemoCatalogue
from nooklet.settings import load_settings
from tests.conftest import EPOCH
from tests.support.request_harness import RequestHarness
from tests.support.youtube import YouTubeHarness


class Home:
    """`harness` steers its requests, and `yt_harness` its YouTube sources."""

    def __init__(self, root):
        for part in ("video", "youtube"):
            (root / part).mkdir()
        self.harness, self.yt_harness = (
            RequestHarness(root / "video", None),
            YouTubeHarness(root / "youtube", None),
        )
        self.clock_error = 0.0  # of the wall clock
        self.libraries = self.harness.library, self.yt_harness.library
        self.settings = load_settings(
            {
                "NOOKLET_DATA_DIR": str(root / "data"),
                "NOOKLET_API_KEY": "0123456789abcdef" * 2,
                "NOOKLET_HEALTH_INTERVAL": "3600",
                "APPROVED_MEDIA_ROOTS": ";".join(map(str, self.libraries)),
                "NOOKLET_MOVIES_DIR": str(self.harness.library / "Movies"),
                "NOOKLET_TV_DIR": str(self.harness.library / "TV"),
                "NOOKLET_YOUTUBE_DIR": str(self.yt_harness.library),
            }
        )

    def wall_clock(self):
        return EPOCH + trio.current_time() + self.clock_error

    @contextlib.asynccontextmanager
    async def running(self, listener=None):
        async with running(self.settings, listener, self.wall_clock, steady=trio.current_time) as app:
            self.harness.database = self.yt_harness.database = app.database
            self.harness.requests, self.harness.scanner = app.requests, app.scanner
            yield app
            crashes = {name: each.last_error for name, each in app.supervisor.children.items()}
            assert not any(crashes.values()), crashes


@pytest.fixture
def home(tmp_path, no_threads, monkeypatch):
    home = Home(tmp_path)
    home.harness.services.run = lambda pulse: pulse.keep_beating()
    monkeypatch.setattr(PoolClient, "run", lambda _, pulse: pulse.keep_beating())
    monkeypatch.setattr("nooklet.app.Catalogue", partial(Catalogue, transport=DemoCatalogue().transport))
    for part, far in (
        ("Indexers", home.harness.services),
        ("Prober", home.harness.services),
        ("YtDlpRunner", home.yt_harness.fake),
    ):
        monkeypatch.setattr(f"nooklet.app.{part}", lambda *_, far=far: far)
    return home
