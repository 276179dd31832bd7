import pytest

from tests.support.request_harness import RequestHarness


@pytest.fixture
def harness(tmp_path, reopen, no_threads):
    """Not yet running."""
    return RequestHarness(tmp_path, reopen)
