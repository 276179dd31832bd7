import pytest

from tests.support.monitor_harness import MonitorHarness


@pytest.fixture
def liveness(tmp_path, reopen):
    """Not yet running."""
    return MonitorHarness(tmp_path, reopen)
