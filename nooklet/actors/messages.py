"""The messages that actors send each other. Each carries ids, and its handler reloads the row.

They are stored by class and field name, so none may be renamed.
"""

from collections.abc import Sequence
from typing import Literal

from nooklet.actors.notifier.topics import Topic
from nooklet.runtime.faults import Cause
from nooklet.runtime.messages import Command, Event, Message
from nooklet.usenet.manifest import Route
from nooklet.usenet.playable import FinishedVideo


class _AboutDownload(Message, frozen=True):
    """The base of the messages about one download, which never run at the same time."""

    download_id: str

    @property
    def subject(self) -> str:
        return self.download_id


class FetchNzb(_AboutDownload, Command, frozen=True):
    """Fetch the NZB of a download that was added by its address."""

    was_tried: bool = False
    in_doubt: float = 0.0  # seconds waited after answers that may mean a dead link; no clock changes it


class NzbUnavailable(_AboutDownload, Command, frozen=True):
    """The NZB of a download could not be fetched from its address."""

    cause: Cause
    reason: str


class FinalizeDownload(_AboutDownload, Command, frozen=True):
    """Repair and unpack a fetched download, and move it to the finished folder."""


class DownloadFinalized(_AboutDownload, Command, frozen=True):
    """The finalizer has put a download's files in the finished folder."""

    storage: str
    repaired: bool
    warnings: list[str]
    files: list[str]
    route: Route
    route_reason: str | None
    videos: Sequence[FinishedVideo] = ()


class DownloadHeldUp(_AboutDownload, Command, frozen=True):
    """A step other than the transfer cannot go on now, and will be tried again."""

    cause: Cause
    reason: str
    retry_at: float


class FinalizingFailed(_AboutDownload, Command, frozen=True):
    """A download could not be repaired or unpacked."""

    cause: Cause
    reason: str
    keep_data: bool  # for a retry, once the cause is fixed
    is_wrong_content: bool = False


class DataLost(_AboutDownload, Command, frozen=True):
    """A download's data is gone, though its drive is there."""

    reason: str


class MoveStaging(_AboutDownload, Command, frozen=True):
    """Move a download's data from an earlier work folder to the present one."""


class FoldersChanged(_AboutDownload, Command, frozen=True):
    """A download has nothing left in an earlier work or finished folder."""

    old_staging: str
    staging: str | None  # None if its data could not be moved


class RetryImport(_AboutDownload, Command, frozen=True):
    """Try a download's import again."""


class ImportFailed(_AboutDownload, Command, frozen=True):
    """A download could not be imported."""

    cause: Cause
    reason: str


class ReviewNeeded(_AboutDownload, Command, frozen=True):
    """A download's import has a question for a person, which is in the table `reviews`."""

    question: str


class FinishRestore(Command, frozen=True):
    """Carry out the stored plan to bring a replaced file back, unless that is done."""

    item_id: str  # in the table `quarantine`


class ClearStaging(_AboutDownload, Command, frozen=True):
    """Delete a staging folder that its download no longer needs."""

    folder: str


class StopForRemoval(_AboutDownload, Command, frozen=True):
    """Stop a download that is being removed. Its subject makes this wait for the download's other work."""

    keep_files: bool


class DiscardDownload(_AboutDownload, Command, frozen=True):
    """Delete the data of a download that is being removed."""

    keep_files: bool


class DownloadDiscarded(_AboutDownload, Command, frozen=True):
    """A removed download's data is verified to be gone."""


class DownloadRemoved(_AboutDownload, Event, frozen=True):
    """A download's row no longer exists."""


class DownloadCompleted(_AboutDownload, Event, frozen=True):
    """A download's verified files are in the finished folder, for Nooklet to import."""


class DownloadFailed(_AboutDownload, Event, frozen=True):
    """A download has failed for good."""


class DownloadImported(_AboutDownload, Event, frozen=True):
    """A download's files are in the library."""


class Announcement(Event, frozen=True):
    """A notification for one user. `notifier/events.py` builds each kind."""

    user_id: int
    topic: Topic
    heading: str
    text: str


class LibraryChanged(Event, frozen=True):
    """Library files came or went, other than by a download's import. Media servers scan their folders."""

    paths: tuple[str, ...]


class SendPending(Command, frozen=True):
    """Send all that one notification target or media server is owed."""

    table: Literal["notification_targets", "media_servers"]
    row_id: int

    @property
    def subject(self) -> str:
        return f"{self.table} {self.row_id}"


class SendNotification(Command, frozen=True):
    """Send one notification. Only version 0.1.0 stored these, and the notifier still takes them."""

    target_id: int
    topic: Topic
    heading: str
    text: str
    failures: int = 0

    @property
    def subject(self) -> str:
        return f"notification target {self.target_id}"


class ScanOnMediaServer(Command, frozen=True):
    """Have a media server scan one folder. Only version 0.1.0 stored these."""

    server_id: int
    folder: str  # as Nooklet sees it
    failures: int = 0

    @property
    def subject(self) -> str:
        return f"media server {self.server_id}"


class ClearRuledOut(Command, frozen=True):
    """A request has ended, so the data of its failed downloads can go."""

    request_id: int


class RemoveHolding(Command, frozen=True):
    """Stop a title's plans and downloads, and forget it once they have ended."""

    holding_id: int
    by: int | None = None  # the user who asked


class LookAround(Command, frozen=True):
    """Read the indexers' feeds, and search for what is missing."""


class ComicQuarantined(Event, frozen=True):
    """A corrupt archive has left a download folder."""

    item_id: str  # in the table `quarantine`


class MakeRound(Command, frozen=True):
    """Run the janitor's cleanup of the download folders."""
