"""The messages between the YouTube actors, and helpers that send them.

A video's messages share a subject, so only one of them is handled at a time.
"""

from pathlib import Path

from msgspec.structs import replace

from nooklet.actors.messages import LibraryChanged
from nooklet.runtime.database import Transaction
from nooklet.runtime.messages import Command, Event, Message
from nooklet.store.youtube import sources
from nooklet.youtube.models import SourceEntry, YouTubeSource

URGENT = 0.0  # a due time that goes ahead of a backlog's messages


class _AboutSource(Message, frozen=True):
    """Base of the messages about one source."""

    source_id: int

    @property
    def subject(self) -> str:
        return f"source {self.source_id}"


class _AboutVideo(Message, frozen=True):
    """Base of the messages about one video."""

    video_id: str

    @property
    def subject(self) -> str:
        return f"video {self.video_id}"


class SourceAdded(_AboutSource, Event, frozen=True):
    """A user has added a source, which now needs its first sync."""


class SyncSource(_AboutSource, Command, frozen=True):
    """Sync the source, if its `next_sync_at` has come."""


class VideoDiscovered(_AboutVideo, Event, frozen=True):
    """A source has a new video that is to be fetched."""


class ReconcileVideo(_AboutVideo, Command, frozen=True):
    """Take whatever steps the video's entries still need."""


class FetchThumbnail(_AboutVideo, Command, frozen=True):
    """Download the video's picture into the thumbnail cache."""


class FetchSubtitles(_AboutVideo, Command, frozen=True):
    """Download the video's captions into the database."""


class CookiesChanged(Event, frozen=True):
    """New cookies were saved, so what YouTube refused before may work now."""


def due_time(entry: SourceEntry) -> float | None:
    """Return the due time for an entry's messages: now for backlog, and URGENT for the rest."""
    return None if entry.can_wait else URGENT


def send_once(
    tx: Transaction, message: ReconcileVideo | FetchThumbnail | FetchSubtitles, due: float | None = None
) -> None:
    """Send a message about a video, unless the same one is already waiting."""
    tx.send(message, due=due, key=message.video_id)


def schedule_sync(tx: Transaction, source: YouTubeSource, due: float) -> YouTubeSource:
    """Save the source with its next sync at `due`, and send the message for that."""
    sources.save(tx, source := replace(source, next_sync_at=due))
    tx.send(SyncSource(source.id), due=due, key=str(source.id))
    return source


def notify_media_servers(tx: Transaction, root: Path, *paths: str) -> None:
    """Have the media servers scan the show of each path.

    They scan the folder that holds what they are given, so each path is cut to two parts.
    """
    tx.send(LibraryChanged(tuple({str(root.joinpath(*Path(path).parts[:2])) for path in paths})))
