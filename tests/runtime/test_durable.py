import errno
import os

import pytest

from nooklet.runtime import durable
from tests.support.folders import files_in


def test_a_write_to_a_full_disk_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    durable.write_atomically(tmp_path / "plan", b"old")
    monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(OSError, match="No space"):
        durable.write_atomically(tmp_path / "plan", b"new")

    assert files_in(tmp_path) == {"plan": b"old"}
