import pytest

from tests.support.comics import CleanupDirs


@pytest.fixture
def dirs(tmp_path):
    return CleanupDirs(tmp_path)
