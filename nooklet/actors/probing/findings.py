"""What a probe can say of a release."""

from dataclasses import dataclass

from nooklet.actors.queue.intake import HeadStart
from nooklet.releases.capacity import Blocked, TooLarge, Wait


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


@dataclass(frozen=True)
class Undecided:
    """It cannot be judged just now, though another release may be. It must not be excluded."""

    reason: str
    awaits_server: bool = False  # what the working servers lack may be on one that is down


Finding = Viable | Dead | Undecided | Wait | Blocked | TooLarge
