"""What a probe can say of a release."""

import hashlib
from dataclasses import dataclass

from nooklet.actors.queue.intake import HeadStart
from nooklet.releases.capacity import Blocked, TooLarge, Wait
from nooklet.usenet import nzb


@dataclass(frozen=True)
class Viable:
    """Nothing speaks against it, and there is room."""

    fingerprint: str
    videos: tuple[str, ...]  # with their folders; none if they cannot be known yet
    head_start: HeadStart
    reason: str = "Its samples are on the servers."

    @property
    def chosen(self) -> tuple[str, ...]:
        """None means that the whole release will be fetched."""
        return self.head_start.choice.videos if self.head_start.choice else ()


@dataclass(frozen=True)
class Dead:
    """A verdict on the release itself, which no later try would change."""

    reason: str
    fingerprint: str | None = None  # None if it is no NZB
    is_wrong_content: bool = False


Finding = Viable | Dead | Wait | Blocked | TooLarge


def fingerprint(upload: bytes) -> str:
    """The same for one post, whichever indexer lists it. Raises ContentFault for no NZB. It blocks."""
    return fingerprint_of(nzb.parse(nzb.unwrap(upload)))


def fingerprint_of(listing: nzb.Nzb) -> str:
    message_ids = sorted({each for file in listing.files for each in file.message_ids})
    return hashlib.sha256("\n".join(message_ids).encode()).hexdigest()
