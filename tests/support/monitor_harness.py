"""The liveness monitor on the mock clock, with the real database, mailboxes and supervisor."""

import contextlib

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.liveness.backlogs import BacklogReader
from nooklet.actors.liveness.monitor import HealthMonitor
from nooklet.actors.messages import Announcement
from nooklet.actors.pool.client import ServerOutages
from nooklet.runtime import progress
from nooklet.runtime.actor import Actor
from nooklet.runtime.messages import Command, Lane
from nooklet.settings import load_settings
from nooklet.supervisor import ChildSpec, Supervisor


class Job(Command, frozen=True):
    about: str | None = None
    seconds: float = float("inf")
    moves: bool = False

    @property
    def subject(self):
        return self.about


class OtherJob(Job, frozen=True):
    pass


class Worker(Actor):
    lane = Lane("one", accepts=(Job,), concurrency=2)
    paused_until = 0

    async def until_ready(self):
        await trio.sleep_until(self.paused_until)

    async def handle(self, delivery):
        with trio.move_on_after(delivery.message.seconds):
            while True:
                await trio.sleep(100)
                if delivery.message.moves:
                    progress.note()


class OtherWorker(Worker):
    lane = Lane("other", accepts=(OtherJob,))


class Listener(Actor):
    lane = Lane("listener", accepts=(Announcement,))

    def __init__(self, database, heard):
        super().__init__(database)
        self.heard = heard

    async def handle(self, delivery):
        self.heard.append(delivery.message.heading.removeprefix("Nooklet is "))


async def hang(*_):
    await trio.sleep_forever()


async def start_monitor(database, configuration, supervisor, live_status=None, indexers=None, outages=None):
    backlogs = BacklogReader(database, configuration, supervisor, live_status or LiveStatus(), indexers)
    monitor = HealthMonitor(
        database, configuration.environment, supervisor, backlogs, outages or ServerOutages()
    )
    await supervisor.start(ChildSpec("monitor", monitor.run))
    return monitor


def failing(monitor):
    return [finding.name for finding in monitor.findings() if not finding.ok]


async def failing_during(monitor, seconds):
    """Every check that fails at some time."""
    seen = set()
    for _ in range(round(seconds / 10)):
        await trio.sleep(10)
        seen.update(failing(monitor))
    return seen


class MonitorHarness:
    def __init__(self, root, reopen):
        self.heard, self._reopen = [], reopen
        # The server is never called: no queue runs here.
        self.environment = {
            "NOOKLET_DATA_DIR": str(root / "data"),
            "NOOKLET_USENET_SERVERS": "nntp://127.0.0.1",
        }

    @contextlib.asynccontextmanager
    async def running(self, **workers):
        with self._reopen() as store:
            self.database, self.supervisor = store.database, Supervisor()
            self.worker = Worker(self.database)
            actors = (self.worker, OtherWorker(self.database), Listener(self.database, self.heard))
            runs = {actor.lane.name: actor.run for actor in actors} | workers
            async with self.supervisor.running(ChildSpec(*each) for each in runs.items()):
                configuration = Configuration(store, load_settings(self.environment))
                self.monitor = await start_monitor(self.database, configuration, self.supervisor)
                yield self

    async def send(self, message, after=0):
        await self.database.write(lambda tx: tx.send(message, due=tx.now + after))

    async def after(self, seconds):
        """The checks that fail then."""
        await trio.sleep(seconds)
        return failing(self.monitor)

    async def during(self, seconds):
        return await failing_during(self.monitor, seconds)

    def finding(self, name):
        return next(finding for finding in self.monitor.findings() if finding.name == name)
