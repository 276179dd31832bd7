"""The parts of a running Nooklet that the web server and the command line may call."""

from dataclasses import dataclass

from nooklet.actors.catalogue.owner import Catalogue
from nooklet.actors.configuration import Configuration
from nooklet.actors.importer.actor import Importer
from nooklet.actors.indexer_search.indexers import Indexers
from nooklet.actors.janitor.actor import Janitor
from nooklet.actors.live_status import LiveStatus, QueueHold
from nooklet.actors.liveness.kuma_push import KumaPusher
from nooklet.actors.liveness.monitor import HealthMonitor
from nooklet.actors.notifier.actor import Notifier
from nooklet.actors.pool.client import ServerOutages
from nooklet.actors.prober import Prober
from nooklet.actors.queue.actor import DownloadQueue
from nooklet.actors.requests.interactive_search import InteractiveSearch
from nooklet.actors.requests.owner import RequestOwner
from nooklet.actors.scanner import Scanner
from nooklet.actors.streaming.streams import VideoStreams
from nooklet.actors.youtube.service import YouTubeService
from nooklet.runtime.database import DISK_RETRY_DELAY, Database
from nooklet.runtime.faults import Cause
from nooklet.settings import Settings
from nooklet.store.connection import Store
from nooklet.supervisor import Supervisor


@dataclass(frozen=True)
class Application:
    """A running Nooklet. `nooklet.app.running` builds it."""

    configuration: Configuration
    store: Store
    live_status: LiveStatus
    queue: DownloadQueue
    supervisor: Supervisor
    streams: VideoStreams
    scanner: Scanner
    importer: Importer
    requests: RequestOwner
    interactive_search: InteractiveSearch
    catalogue: Catalogue
    indexers: Indexers
    prober: Prober
    outages: ServerOutages
    notifier: Notifier
    youtube: YouTubeService
    janitor: Janitor
    monitor: HealthMonitor
    pusher: KumaPusher

    @property
    def database(self) -> Database:
        return self.store.database

    @property
    def settings(self) -> Settings:
        return self.configuration.current

    @property
    def hold(self) -> QueueHold | None:
        """Why no transfer can run, if that is so."""
        if trouble := self.database.trouble:
            return QueueHold(Cause.INFRASTRUCTURE, trouble, self.database.clock() + DISK_RETRY_DELAY)
        return self.queue.hold
