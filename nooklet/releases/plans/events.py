"""The events that `transitions.advance` applies to a plan: snapshots, results of searches, and commands."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

from nooklet.releases.plans.model import SettingsPage
from nooklet.releases.titles import Slot


class TrackedState(StrEnum):
    """What a download's state means for a plan."""

    ACTIVE = "active"
    STUCK = "stuck"  # a path, a mount or the downloader is at fault
    FAILED = "failed"  # the release is at fault
    IMPORTED = "imported"
    REMOVED = "removed"


@dataclass(frozen=True)
class TrackedDownload:
    """A download of the plan's title into the plan's destination, whoever started it."""

    name: str
    state: TrackedState
    slots: tuple[Slot, ...] = ()
    reason: str | None = None
    fetched_bytes: int = 0
    is_picked: bool = False  # by the plan's own user, who hears of its import anyway
    is_lesser: bool = False  # it was set aside as less than its name claimed

    @property
    def is_refunded(self) -> bool:
        """Whether it has failed without costing an attempt."""
        return self.state is TrackedState.FAILED and (self.is_lesser or not self.fetched_bytes)


@dataclass(frozen=True)
class TitleSnapshot:
    """What the library, the catalogue and the queue hold of the plan's title right now."""

    monitored: Mapping[Slot, float | None]  # with the time that each airs
    owned: Mapping[Slot, int]  # with the id of the newest file
    improvable: Collection[Slot]  # owned, but an upgrade is wanted
    downloads: Mapping[str, TrackedDownload]  # by id; one that is not here was removed
    has_leftovers: bool = False  # some download of the plan's still holds data
    aired: Collection[Slot] = ()  # all of a season's, monitored or not
    lesser: Collection[Slot] = ()  # a release that was set aside could still be taken for these
    bad: Collection[Slot] = ()  # some file of these is a bad copy


@dataclass(frozen=True)
class FolderScanned:
    """The title's folder was scanned, or `trouble` says why it could not be."""

    trouble: str | None = None


@dataclass(frozen=True)
class Submitted:
    """A release that supplies `slots` was queued, by the search for `slot`."""

    slot: Slot
    download_id: str
    name: str
    slots: tuple[Slot, ...]


@dataclass(frozen=True)
class NothingFound:
    """The search found no release to try, but another one soon might."""

    slot: Slot
    reason: str


@dataclass(frozen=True)
class NothingUsable:
    """The search has tried or rejected every candidate, or has used up its probes."""

    slot: Slot
    reason: str


@dataclass(frozen=True)
class NoRoomYet:
    """The best release has to wait for disk space, or for a place in the queue."""

    slot: Slot
    reason: str


@dataclass(frozen=True)
class LesserPackIsNext:
    """No single release of an episode is better than a pack that was set aside."""

    slot: Slot


@dataclass(frozen=True)
class ServiceOutage:
    """The indexers or the news servers are down, so any other search would fail too."""

    slot: Slot
    reason: str
    setup: SettingsPage = "servers"


@dataclass(frozen=True)
class BlockerFound:
    """A search or a scan met a fault that blocks the plan until a retry finds it gone."""

    reason: str
    setup: SettingsPage
    slot: Slot | None = None  # whose search met it
    awaited_room: int | None = None


@dataclass(frozen=True)
class SeenInFeed:
    """A new release may be available for the slot, so its search need not wait."""

    slot: Slot


@dataclass(frozen=True)
class SetupFixed:
    """Something on a settings page has changed or works again, so the plans that wait for it retry."""

    setup: SettingsPage
    is_certain: bool = True  # False if it was only seen to work for another caller


@dataclass(frozen=True)
class Restarted:
    """Nooklet has started, perhaps with new settings or drives, so blockers are retried. Other waits stay."""


@dataclass(frozen=True)
class DownloadsRetried:
    """The stuck downloads that were due have been started again, or all of them if a person asked."""

    by_person: bool = False


@dataclass(frozen=True)
class SearchAgain:
    """A user asks to search for the slot now."""

    slot: Slot


@dataclass(frozen=True)
class ResumeRequest:
    """A user resumes a blocked request."""


@dataclass(frozen=True)
class StopRequest:
    """A user stops the request."""

    by: int | None = None  # the user who asked, if that may be another than the request's


SearchMiss = NothingFound | NothingUsable | NoRoomYet
SearchFailure = SearchMiss | LesserPackIsNext | ServiceOutage | BlockerFound
PlanCommand = (
    SeenInFeed | SetupFixed | Restarted | DownloadsRetried | SearchAgain | ResumeRequest | StopRequest
)
PlanEvent = TitleSnapshot | FolderScanned | Submitted | SearchFailure | PlanCommand
