"""A piece of work, and what must have become of it in the end."""

import hashlib
import time
from dataclasses import dataclass, field


def digest(data):
    return hashlib.sha256(data).hexdigest()


@dataclass
class Job:
    """Files are SHA-256 digests, by their path in the rig's root."""

    shape: str
    name: str
    path: str  # the POST that asks for it, with `options`
    options: dict = field(default_factory=dict)
    table: str | None = None  # where its row is
    ending: str | None = None  # that row's last state
    files: dict[str, str] = field(default_factory=dict)
    removed: dict[str, str] = field(default_factory=dict)  # by the janitor, with a receipt
    quarantined: dict[str, str] = field(default_factory=dict)
    id: object = None  # once it is accepted
    made_at: float = field(default_factory=time.monotonic)


_STATES = {
    "downloads": "SELECT state FROM downloads WHERE id = ? AND closed_at IS NOT NULL",
    "requests": "SELECT state FROM requests WHERE id = ? AND closed_at IS NOT NULL",
    "youtube_sources": "SELECT state FROM youtube_entries JOIN youtube_downloads USING (video_id)"
    " WHERE source_id = ? AND closed_at IS NOT NULL AND state != 'failed'",  # that is tried again a day later
}


def ending_of(job, places):
    """None while it is open."""
    return next((state for (state,) in places.query(_STATES[job.table], job.id)), None)


def is_over(job, places):
    if job.table is None:
        return not any((places.root / path).exists() for path in job.removed | job.quarantined)
    ending = ending_of(job, places)
    if job.table == "youtube_sources" and ending == "completed":  # the companions follow the video
        return all((places.root / path).exists() for path in job.files)
    return ending is not None
