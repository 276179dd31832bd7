"""Builds every actor and starts them under the supervisor. No other module wires them together."""

import contextlib
import socket
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from nooklet.actors.application import Application
from nooklet.actors.catalogue.owner import Catalogue
from nooklet.actors.configuration import Configuration
from nooklet.actors.discarder import Discarder
from nooklet.actors.finalizer.actor import Finalizer
from nooklet.actors.grabber import Grabber
from nooklet.actors.importer.actor import Importer
from nooklet.actors.indexer_search.indexers import Indexers
from nooklet.actors.janitor.actor import Janitor
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.liveness.backlogs import BacklogReader
from nooklet.actors.liveness.kuma_push import KumaPusher
from nooklet.actors.liveness.monitor import HealthMonitor, mark_running, mark_stopped
from nooklet.actors.liveness.server_retries import ServerRetrier
from nooklet.actors.mylar.actor import MylarActor
from nooklet.actors.notifier.actor import Notifier
from nooklet.actors.pool.client import PoolClient
from nooklet.actors.prober import Prober
from nooklet.actors.pruner import Pruner
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.interactive_search import InteractiveSearch
from nooklet.actors.requests.owner import RequestOwner
from nooklet.actors.requests.watcher import TitleWatcher
from nooklet.actors.scanner import Scanner
from nooklet.actors.streaming.streams import VideoStreams
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.actors.youtube.service import YouTubeService
from nooklet.runtime.clock import Clock
from nooklet.runtime.timekeeper import uptime
from nooklet.settings import Settings
from nooklet.store.connection import open_store
from nooklet.supervisor import ChildSpec, Supervisor

# An answer needs the interpreter dozens of times, and a busy thread makes it wait this long each time.
_SWITCH_INTERVAL = 0.0001


@contextlib.asynccontextmanager
async def running(
    settings: Settings,
    listener: socket.socket | None = None,
    clock: Clock | None = None,
    *,
    steady: Clock | None = None,
    before_start: Callable[[Application], Awaitable[None]] | None = None,
    scans_new_destinations: bool = True,
) -> AsyncIterator[Application]:
    """Run Nooklet for as long as the block lasts; with its web server, if given a `listener`."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    with open_store(settings.data_dir, clock or time.time, steady=steady or clock or uptime) as store:
        configuration, live_status, pool = Configuration(store, settings), LiveStatus(), PoolClient()
        await configuration.load()
        database = store.database
        deps = RequestDependencies(
            database,
            configuration,
            DownloadQueue(store, configuration, pool, live_status),
            Indexers(database, configuration),
            Prober(database, configuration, pool),
            Scanner(database, configuration, scans_new_destinations=scans_new_destinations),
        )
        requests = RequestOwner(deps, supervisor := Supervisor())
        backlogs = BacklogReader(database, configuration, supervisor, live_status, deps.indexers)
        monitor = HealthMonitor(database, settings, supervisor, backlogs, pool.outages)
        app = Application(
            configuration,
            store,
            live_status,
            deps.queue,
            supervisor,
            streams=VideoStreams(database, deps.queue, pool),
            catalogue=Catalogue(database, configuration),
            indexers=deps.indexers,
            prober=deps.prober,
            outages=pool.outages,
            notifier=Notifier(store, configuration),
            janitor=Janitor(database, configuration),
            scanner=deps.scanner,
            importer=Importer(database, configuration, deps.scanner),
            requests=requests,
            monitor=monitor,
            pusher=KumaPusher(store, settings, monitor),
            interactive_search=InteractiveSearch(deps, requests),
            youtube=YouTubeService(database, configuration, YtDlpRunner(store, configuration), live_status),
        )
        children = [
            ChildSpec("markers", configuration.markers.run),
            ChildSpec("notifier", app.notifier.run),
            ChildSpec("discarder", Discarder(database, configuration).run),
            ChildSpec("janitor", app.janitor.run),
            ChildSpec("pruner", Pruner(database, configuration, app.catalogue).run),
            ChildSpec("mylar", MylarActor(database, configuration).run),
            ChildSpec("scanner", app.scanner.run),
            ChildSpec("importer", app.importer.run),
            ChildSpec("finalizer", Finalizer(store, configuration, live_status).run),
            ChildSpec("pool", pool.run, has_process=True),
            ChildSpec("prober", app.prober.run),
            ChildSpec("queue", app.queue.run),
            ChildSpec("grabber", Grabber(store, configuration, app.queue).run),
            ChildSpec("requests", app.requests.run),
            ChildSpec("servers", ServerRetrier(database, configuration, pool, app.queue, requests).run),
            ChildSpec("watcher", TitleWatcher(deps, app.catalogue, app.requests).run),
            *app.youtube.children,
        ]
        if listener:
            from nooklet.web.server import WebServer  # slow to import, and `nooklet get` needs none

            children.append(ChildSpec("web", WebServer(app, listener).run))
            # Last to start and first to stop, so that neither raises an alarm.
            children += [ChildSpec("monitor", monitor.run), ChildSpec("kuma", app.pusher.run)]
            if mark_running(settings.data_dir):
                await monitor.count_main_crash()
        if before_start:
            await before_start(app)
        async with contextlib.aclosing(app.catalogue), app.supervisor.running(children):
            try:
                yield app
            finally:  # before the workers stop, for a slow stop is cut short, and was still asked for
                if listener and not isinstance(sys.exception(), Exception):
                    mark_stopped(settings.data_dir)
