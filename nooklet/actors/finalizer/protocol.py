"""The messages between the main process and a finalizer's process."""

from msgspec import Struct

from nooklet.runtime.faults import Cause
from nooklet.runtime.markers import Markers
from nooklet.usenet.manifest import Route
from nooklet.usenet.playable import FinishedVideo


class FinalizeOrder(Struct, frozen=True):
    """Tells the process which download to repair, unpack and move."""

    download_id: str
    staging: str
    folder: str
    title: str
    passwords: list[str]
    is_comic: bool = False
    has_target: bool = False  # a title to import into, so the importer will judge each video
    markers: Markers = Markers()

    def __repr__(self) -> str:
        return f"<Finalize {self.staging}>"


class StepProgress(Struct, frozen=True, tag=True):
    """The step that the process is at, and how far it is if that is known."""

    step: str
    fraction: float | None


class Finalized(Struct, frozen=True, tag=True):
    """Result: the verified files are in the finished folder."""

    storage: str
    repaired: bool
    warnings: list[str]
    files: list[str]
    route: Route
    route_reason: str | None
    videos: list[FinishedVideo] = []


class StagingGone(Struct, frozen=True, tag=True):
    """Result: the fetched data is gone, though its drive is there."""

    reason: str


class DriveGone(Struct, frozen=True, tag=True):
    """Result: a drive's marker went missing, so any failure says nothing about the download."""


class FinalizeFailure(Struct, frozen=True, tag=True):
    """Result: a step failed."""

    cause: Cause
    reason: str
    is_temporary: bool  # whether to wait and try again
    keep_data: bool
    is_wrong_content: bool = False


FinalizeResult = Finalized | StagingGone | DriveGone | FinalizeFailure
