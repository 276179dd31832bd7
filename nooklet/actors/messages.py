"""What the actors say to each other. Messages carry ids; a handler reloads the row."""

from typing import Literal

from nooklet.actors.notifier.topics import Topic
from nooklet.runtime.faults import Cause
from nooklet.runtime.messages import Command, Event, Message
from nooklet.usenet.manifest import Route


class _AboutDownload(Message, frozen=True):
    download_id: str

    @property
    def subject(self) -> str:
        return self.download_id


class FetchNzb(_AboutDownload, Command, frozen=True):
    """It was added by its address."""

    was_tried: bool = False
    in_doubt: float = 0.0  # seconds waited after answers that may mean a dead link; no clock changes it


class NzbUnavailable(_AboutDownload, Command, frozen=True):
    cause: Cause
    reason: str


class FinalizeDownload(_AboutDownload, Command, frozen=True):
    """Its articles are in: repair it, unpack it, and move it to the finished folder."""


class DownloadFinalized(_AboutDownload, Command, frozen=True):
    storage: str
    repaired: bool
    warnings: list[str]
    files: list[str]
    route: Route
    route_reason: str | None


class DownloadHeldUp(_AboutDownload, Command, frozen=True):
    """A step other than the transfer cannot go on now, and will be tried again."""

    cause: Cause
    reason: str
    retry_at: float


class FinalizingFailed(_AboutDownload, Command, frozen=True):
    cause: Cause
    reason: str
    keep_data: bool  # for the day that the cause is mended
    is_wrong_content: bool = False


class DataLost(_AboutDownload, Command, frozen=True):
    """What was fetched is gone from a drive that is there."""

    reason: str


class MoveStaging(_AboutDownload, Command, frozen=True):
    """Its turn has come, and its data lies in an earlier work folder."""


class FoldersChanged(_AboutDownload, Command, frozen=True):
    """Nothing of it is left to take from an earlier work or finished folder."""

    old_staging: str
    staging: str | None  # None if its data could not be moved


class RetryImport(_AboutDownload, Command, frozen=True):
    pass


class ImportFailed(_AboutDownload, Command, frozen=True):
    cause: Cause
    reason: str


class ReviewNeeded(_AboutDownload, Command, frozen=True):
    """Its import has a question for a person, which is in the table `reviews`."""

    question: str


class FinishRestore(Command, frozen=True):
    """Carry out the stored plan to bring a replaced file back, unless that is done."""

    item_id: str  # in the table `quarantine`


class ClearStaging(_AboutDownload, Command, frozen=True):
    folder: str


class StopForRemoval(_AboutDownload, Command, frozen=True):
    """It shares its subject with the download's other work, so it runs once that has let go."""

    keep_files: bool


class DiscardDownload(_AboutDownload, Command, frozen=True):
    keep_files: bool


class DownloadDiscarded(_AboutDownload, Command, frozen=True):
    """Its data is verified to be gone."""


class DownloadRemoved(_AboutDownload, Event, frozen=True):
    """Its row no longer exists."""


class DownloadCompleted(_AboutDownload, Event, frozen=True):
    """Its verified files are in the finished folder."""


class DownloadFailed(_AboutDownload, Event, frozen=True):
    pass


class DownloadImported(_AboutDownload, Event, frozen=True):
    """Its files are in the library."""


class Announcement(Event, frozen=True):
    """A notification for one user. `notifier/events.py` builds each kind."""

    user_id: int
    topic: Topic
    heading: str
    text: str


class LibraryChanged(Event, frozen=True):
    """These files came or went, other than by a download's import. Media servers scan their folders."""

    paths: tuple[str, ...]


class SendPending(Command, frozen=True):
    """Send all that one notification target or media server is owed."""

    table: Literal["notification_targets", "media_servers"]
    row_id: int

    @property
    def subject(self) -> str:
        return f"{self.table} {self.row_id}"


class SendNotification(Command, frozen=True):
    """Only version 0.1.0 stored these."""

    target_id: int
    topic: Topic
    heading: str
    text: str
    failures: int = 0

    @property
    def subject(self) -> str:
        return f"notification target {self.target_id}"


class ScanOnMediaServer(Command, frozen=True):
    """Only version 0.1.0 stored these."""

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
    """Time to read the feeds, and to see to the backlog."""


class ComicQuarantined(Event, frozen=True):
    """A corrupt archive has left a download folder."""

    item_id: str  # in the table `quarantine`


class MakeRound(Command, frozen=True):
    """Time for the janitor to look at the download folders."""
