"""The messages between the main process and the pool's process."""

from msgspec import Struct

from nooklet.releases.inspections import ReleaseInspection
from nooklet.runtime.faults import Cause
from nooklet.runtime.markers import Markers
from nooklet.usenet.manifest import ProbeResult, Route, TransferProgress
from nooklet.usenet.nntp.server_state import ServerChange
from nooklet.usenet.playable import StagedVideo
from nooklet.usenet.servers import Server

RANGE_TIMEOUT = 5.0  # seconds within which a RangeRequest is answered


class _WithMarkers(Struct, frozen=True, kw_only=True):
    """The keyword-only part of an order."""

    markers: Markers = Markers()  # no folder is created on a drive that lacks its marker


class PoolOrder(_WithMarkers, frozen=True, tag=True):
    """Starts a job in the pool: a transfer or a probe."""

    job_id: str
    compressed_nzb: bytes
    staging: str
    servers: list[Server]
    title: str
    passwords: list[str]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.job_id}>"


class FetchOrder(PoolOrder, frozen=True):
    """Starts a download's transfer. RankJobs gives its place among the others."""

    videos: list[str] = []  # none means the whole release


class ProbeOrder(PoolOrder, frozen=True):
    """Starts a probe, which takes only a transfer's first steps.

    Once its reports have an `offer`, it waits for ChooseVideos. Once they have an `inspection`, it waits for
    ContinueProbe.
    """

    inspects: bool = False  # whether ffprobe reads the chosen videos


class ChooseVideos(Struct, frozen=True, tag=True):
    """Tells a probe which of the videos that it offered are wanted."""

    job_id: str
    videos: list[str]


class ContinueProbe(Struct, frozen=True, tag=True):
    """Tells a probe that nothing in its inspection speaks against the release."""

    job_id: str


class StopJob(Struct, frozen=True, tag=True):
    """Stops a job between articles, keeping its progress."""

    job_id: str


class LimitSpeed(Struct, frozen=True, tag=True):
    """Sets the speed limit that all jobs share."""

    bytes_per_second: int  # 0 is no limit


class SetAllowances(Struct, frozen=True, tag=True):
    """Sets how much of the servers' quotas the jobs may use between them."""

    allowances: dict[str, int]  # the bytes that this process may take in all, by account key


class RankJobs(Struct, frozen=True, tag=True):
    """Sets the order in which the transfers are served, from the head of the queue on."""

    job_ids: list[str]


class RangeRequest(Struct, frozen=True, tag=True):
    """Asks a transfer which videos it has, or to fetch a range of one of them first."""

    number: int
    job_id: str
    video: str | None = None  # by its id
    offset: int = 0
    length: int = 0


class RangeAnswer(Struct, frozen=True, tag=True):
    """Answers a RangeRequest with the videos, or with the one video and what it holds from the offset on."""

    number: int
    videos: list[StagedVideo] | None = None  # None while they are not known


JobUpdate = ChooseVideos | ContinueProbe | StopJob
PoolCommand = (
    FetchOrder | ProbeOrder | JobUpdate | LimitSpeed | SetAllowances | RankJobs | ServerChange | RangeRequest
)


class Fetched(Struct, frozen=True, tag=True):
    """Outcome: the transfer is complete. If `damaged`, it needs a repair."""

    damaged: bool


class Probed(Struct, frozen=True, tag=True):
    """Outcome: the probe is complete."""

    result: ProbeResult


class SelectionWidened(Struct, frozen=True, tag=True):
    """Outcome: the chosen videos need the whole release, for which there may be no disk space."""

    reason: str


class Postponed(Struct, frozen=True, tag=True):
    """Outcome: the job cannot go on now, through no fault of the release.

    `affects_all` is set when any other download would meet the same fault.
    """

    cause: Cause
    reason: str
    seconds: float
    affects_all: bool
    awaits_server: bool = False  # it needs one that is down or used up, while others work


class JobRejected(Struct, frozen=True, tag=True):
    """Outcome: the release itself is bad."""

    reason: str
    keep_data: bool = False
    is_wrong_content: bool = False
    is_incomplete: bool = False


class Stopped(Struct, frozen=True, tag=True):
    """Outcome: the job was stopped, and can be resumed."""


JobOutcome = Fetched | Probed | SelectionWidened | Postponed | JobRejected | Stopped


class JobReport(Struct, frozen=True, tag=True):
    """A job's progress, sent a few times a second. A job's last report has its outcome."""

    job_id: str
    progress: TransferProgress
    received: dict[str, int]  # bytes off the wire in this run, by account key
    route: Route | None = None  # as expected, once it is planned
    offer: list[str] = []  # the videos that a probe may choose from
    outcome: JobOutcome | None = None
    servers: list[ServerChange] = []  # found by any job since the last report, and never repeated
    traffic: dict[str, int] = {}  # bytes off the wire for all jobs of this process, by account key
    has_backlog: bool = False  # it has work for more connections than it gets
    inspection: ReleaseInspection | None = None  # while a probe waits for the verdict on it
