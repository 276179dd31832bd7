"""What the main process and the pool say to each other."""

from msgspec import Struct

from nooklet.runtime.faults import Cause
from nooklet.runtime.markers import Markers
from nooklet.usenet.manifest import ProbeResult, Route
from nooklet.usenet.nntp.server_state import ServerChange
from nooklet.usenet.servers import Server
from nooklet.usenet.transfer.progress import TransferProgress


class Guarded(Struct, frozen=True, kw_only=True):
    markers: Markers = Markers()  # no folder is created on a drive that lacks its marker


class PoolOrder(Guarded, frozen=True, tag=True):
    job_id: str
    compressed_nzb: bytes
    staging: str
    servers: list[Server]
    title: str
    passwords: list[str]
    allowances: dict[str, int] = {}  # as in Allow

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.job_id}>"


class FetchOrder(PoolOrder, frozen=True):
    """A download's transfer. It ends the one before it."""

    videos: list[str] = []  # none means the whole release


class ProbeOrder(PoolOrder, frozen=True):
    """Only the steps before the bulk. Once its reports have an `offer`, it waits for Choose."""


class ChooseVideos(Struct, frozen=True, tag=True):
    job_id: str
    videos: list[str]


class StopJob(Struct, frozen=True, tag=True):
    """End it between articles, and keep its progress."""

    job_id: str


class LimitSpeed(Struct, frozen=True, tag=True):
    bytes_per_second: int  # 0 is none


class SetAllowances(Struct, frozen=True, tag=True):
    job_id: str
    allowances: dict[str, int]  # the bytes that it may take in all, by account key


class Fetched(Struct, frozen=True, tag=True):
    damaged: bool


class Probed(Struct, frozen=True, tag=True):
    sight: ProbeResult


class SelectionWidened(Struct, frozen=True, tag=True):
    """The chosen videos cannot be had without the rest, for which there may be no room."""

    reason: str


class Postponed(Struct, frozen=True, tag=True):
    """Not the release's fault. `affects_all` when any other download would meet the same."""

    cause: Cause
    reason: str
    seconds: float
    affects_all: bool
    awaits_server: bool = False  # it needs one that is down or used up, while others work


class JobRejected(Struct, frozen=True, tag=True):
    reason: str
    keep_data: bool = False
    is_wrong_content: bool = False


class Stopped(Struct, frozen=True, tag=True):
    pass


JobOutcome = Fetched | Probed | SelectionWidened | Postponed | JobRejected | Stopped


class JobReport(Struct, frozen=True):
    """Sent a few times a second. The last one of a job has its outcome."""

    job_id: str
    progress: TransferProgress
    received: dict[str, int]  # bytes off the wire in this run, by account key
    route: Route | None = None  # as expected, once it is planned
    offer: list[str] = []  # the videos that a probe may choose from
    outcome: JobOutcome | None = None
    servers: list[ServerChange] = []  # found by any job since the last report, and never repeated
