import threading

import pytest
import trio

from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import InfrastructureFault


async def test_a_dead_mount_takes_a_few_threads_and_none_that_other_work_needs(tmp_path):
    back, stuck = threading.Event(), []

    def dead_nfs():
        stuck.append(None)
        back.wait()

    try:
        for _ in range(10):
            with pytest.raises(InfrastructureFault, match="did not answer"):
                await on_disk(tmp_path / "dead", dead_nfs, timeout=0.01)
        assert len(stuck) <= 3
        assert trio.to_thread.current_default_thread_limiter().borrowed_tokens == 0
        assert await on_disk(tmp_path, tmp_path.exists)
    finally:
        back.set()
