import time

from nooklet.library import files
from nooklet.runtime import actor
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.timekeeper import uptime
from tests.support.world import until


async def test_a_wait_that_began_while_the_clock_was_ahead_ends_in_its_usual_time(world, monkeypatch):
    def refuse(*_):
        raise InfrastructureFault("The drive is busy.")

    monkeypatch.setattr(actor, "MAINTENANCE_INTERVAL", 0.1)
    error, skipped = 30 * DAY, 0
    async with world.running(
        clock=lambda: time.time() + error + skipped, steady=lambda: uptime() + skipped
    ) as app:
        with monkeypatch.context() as busy:
            busy.setattr(files, "move_file", refuse)
            download = await app.queue.add(world.submission(world.film(), imported=True))
            waiting = await until(app, download, lambda row: row.reason)
        assert waiting.retry_at > time.time() + 29 * DAY
        error = 0
        await until(app, download, lambda row: row.retry_at is None or row.retry_at < time.time() + HOUR)
        skipped = HOUR
        await until(app, download, lambda row: row.imported_at)
