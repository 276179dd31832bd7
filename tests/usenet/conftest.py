import pytest

from nooklet.demo.provider import DemoProvider
from nooklet.usenet.nntp import scheduler
from tests.support.transfers import Release


@pytest.fixture(autouse=True)
def _quick_reconnects(monkeypatch):
    monkeypatch.setattr(scheduler, "RECONNECT_DELAYS", (0.01, 0.05))


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path)


@pytest.fixture
def provider(release):
    with DemoProvider(release.spool) as provider:
        yield provider


@pytest.fixture
def backup(release):
    with DemoProvider(release.spool) as provider:
        yield provider
