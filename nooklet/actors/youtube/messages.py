"""What the lane's actors say to each other. A video's messages share a subject, which is its lock.

Sending the lane's messages. Of its own, one at a time is enough.
"""

from pathlib import Path

from msgspec.structs import replace

from nooklet.actors.messages import LibraryChanged
from nooklet.runtime.database import Transaction
from nooklet.runtime.messages import Command, Event, Message
from nooklet.store.youtube import sources
from nooklet.youtube.models import SourceEntry, YouTubeSource


class _AboutSource(Message, frozen=True):
    source_id: int

    @property
    def subject(self) -> str:
        return f"source {self.source_id}"


class _AboutVideo(Message, frozen=True):
    video_id: str

    @property
    def subject(self) -> str:
        return f"video {self.video_id}"


class SourceAdded(_AboutSource, Event, frozen=True):
    pass


class SyncSource(_AboutSource, Command, frozen=True):
    """Look at the source's `next_sync_at`, and sync if that has come."""


class VideoDiscovered(_AboutVideo, Event, frozen=True):
    """A source has a new video that is to be fetched."""


class ReconcileVideo(_AboutVideo, Command, frozen=True):
    pass


class FetchThumbnail(_AboutVideo, Command, frozen=True):
    pass


class FetchSubtitles(_AboutVideo, Command, frozen=True):
    pass


class CookiesChanged(Event, frozen=True):
    """What YouTube refused without them may be had now."""


URGENT = 0.0  # a due time that goes ahead of a backfill's messages


def due_time(entry: SourceEntry) -> float | None:
    return None if entry.can_wait else URGENT


def send_once(
    tx: Transaction, step: ReconcileVideo | FetchThumbnail | FetchSubtitles, due: float | None = None
) -> None:
    tx.send(step, due=due, key=step.video_id)


def schedule_sync(tx: Transaction, source: YouTubeSource, due: float) -> YouTubeSource:
    """Also saves the source."""
    sources.save(tx, source := replace(source, next_sync_at=due))
    tx.send(SyncSource(source.id), due=due, key=str(source.id))
    return source


def notify_media_servers(tx: Transaction, root: Path, *paths: str) -> None:
    """They scan the folder that holds a path, and that is to be the show's."""
    tx.send(LibraryChanged(tuple({str(root.joinpath(*Path(path).parts[:2])) for path in paths})))
