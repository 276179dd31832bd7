import threading
import time

import trio

from nooklet.runtime import large_jobs


async def test_jobs_from_different_tasks_never_overlap():
    busy, were_alone = threading.Lock(), []

    def job():
        were_alone.append(is_alone := busy.acquire(blocking=False))
        time.sleep(0.02)
        if is_alone:
            busy.release()

    async def take_a_turn():
        async with large_jobs.limiter():
            await trio.to_thread.run_sync(job)

    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(take_a_turn)
    assert were_alone == [True] * 4
