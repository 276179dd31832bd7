"""What can happen to a plan."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

from nooklet.releases.plans.model import SettingsPage
from nooklet.releases.titles import Slot


class TrackedState(StrEnum):
    """Of a download."""

    ACTIVE = "active"
    STUCK = "stuck"  # a path, a mount or the downloader is at fault
    FAILED = "failed"  # the release is
    IMPORTED = "imported"
    REMOVED = "removed"


@dataclass(frozen=True)
class TrackedDownload:
    """A download of this title into this destination."""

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
    """The library, the catalogue and the queue, as they stand."""

    monitored: Mapping[Slot, float | None]  # with the time that each airs
    owned: Mapping[Slot, int]  # with the id of the newest file
    improvable: Collection[Slot]  # owned, but an upgrade is wanted
    fetches: Mapping[str, TrackedDownload]  # by id; one that is not here was removed
    has_leftovers: bool = False  # some download of the plan's still holds data
    aired: Collection[Slot] = ()  # all of a season's, monitored or not
    lesser: Collection[Slot] = ()  # a release that was set aside could still be taken for these
    bad: Collection[Slot] = ()  # some file of these is a bad copy


@dataclass(frozen=True)
class FolderScanned:
    trouble: str | None = None


@dataclass(frozen=True)
class Submitted:
    slot: Slot
    download_id: str
    name: str
    slots: tuple[Slot, ...]


@dataclass(frozen=True)
class NothingFound:
    slot: Slot
    reason: str


@dataclass(frozen=True)
class NothingUsable:
    """No candidate is left, or the pass has used its probes."""

    slot: Slot
    reason: str


@dataclass(frozen=True)
class NoRoomYet:
    slot: Slot
    reason: str


@dataclass(frozen=True)
class LesserPackIsNext:
    """No single release of an episode is better than a pack that was set aside."""

    slot: Slot


@dataclass(frozen=True)
class ServiceOutage:
    """Of the indexers or the news servers, so any other search would meet it too."""

    slot: Slot
    reason: str
    setup: SettingsPage = "servers"


@dataclass(frozen=True)
class BlockerFound:
    """A fault that blocks the plan until a retry finds it gone."""

    reason: str
    setup: SettingsPage
    slot: Slot | None = None  # whose search met it
    awaited_room: int | None = None


@dataclass(frozen=True)
class SeenInFeed:
    """An indexer's feed has a new release for it."""

    slot: Slot


@dataclass(frozen=True)
class SetupFixed:
    """Something on a page of the settings has changed or works again, so what waits for it tries now."""

    setup: SettingsPage
    is_certain: bool = True  # False if it was only seen to work for another caller


@dataclass(frozen=True)
class Restarted:
    """A start may bring a new environment or a drive, so a blocker is tried again. It ends no other wait."""


@dataclass(frozen=True)
class DownloadsRetried:
    """The stuck downloads that were due have been started again, or all of them if a person asked."""

    by_person: bool = False


@dataclass(frozen=True)
class SearchAgain:
    slot: Slot


@dataclass(frozen=True)
class ResumeRequest:
    pass


@dataclass(frozen=True)
class StopRequest:
    by: int | None = None  # the user who asked, if that may be another than the request's


SearchMiss = NothingFound | NothingUsable | NoRoomYet
SearchFailure = SearchMiss | LesserPackIsNext | ServiceOutage | BlockerFound
PlanCommand = (
    SeenInFeed | SetupFixed | Restarted | DownloadsRetried | SearchAgain | ResumeRequest | StopRequest
)
PlanEvent = TitleSnapshot | FolderScanned | Submitted | SearchFailure | PlanCommand
