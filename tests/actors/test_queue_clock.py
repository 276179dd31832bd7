import time

from nooklet.runtime import actor
from nooklet.runtime.clock import DAY, uptime
from nooklet.store.downloads import State
from tests.support.world import ending, until


async def test_a_wait_that_began_while_the_clock_was_ahead_ends_in_its_usual_time(world, monkeypatch):
    monkeypatch.setattr(actor, "MAINTENANCE_INTERVAL", 0.1)
    error, skipped = 30 * DAY, 0
    world.provider.refusal = "481 Authentication failed"
    async with world.running(
        clock=lambda: time.time() + error + skipped, steady=lambda: uptime() + skipped
    ) as tree:
        download = await tree.queue.add(world.submission(world.film()))
        await until(tree, download, lambda row: row.reason)
        world.provider.refusal, error = None, 0
        await tree.database.read(lambda db: None)
        skipped = DAY
        assert (await ending(tree, download)).state is State.COMPLETED
