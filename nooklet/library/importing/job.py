"""The inputs of an import, and what its steps hand to each other."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path, PurePath
from typing import NamedTuple

from msgspec.structs import replace

from nooklet.library.naming import LibraryRoots
from nooklet.library.release_files import VideoIdentity
from nooklet.releases.owned_files import ImportRecord, OwnedFile, owned_by_slot
from nooklet.releases.qualities import MediaInfo, Profile, Quality
from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.releases.ranking.video_checks import Mismatch, VideoCopy
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.faults import ContentFault


class ImportPolicy(Enum):
    """What an import does where the library has a file already."""

    FILL = auto()  # a request: it keeps the library's file, and skips its own
    UPGRADE = auto()  # it replaces a file that is worse
    PICK = auto()  # it replaces a file that is no better, and asks about any other
    ASK = auto()  # an NZB that was added by hand
    RESTORE = auto()  # it replaces any file


class HeldForReview(Exception):
    """The import cannot go on until a person answers a question."""

    def __init__(self, question: ImportQuestion) -> None:
        super().__init__(question.text)
        self.question = question


class ImportRejected(ContentFault):
    """The release is not what it claims, and belongs on the blocklist."""

    def __init__(self, mismatch: Mismatch) -> None:
        super().__init__(mismatch.reason)
        self.mismatch = mismatch


class RejectedLength(NamedTuple):
    """An earlier release of the title whose running time was not the catalogue's."""

    release: str
    slots: tuple[Slot, ...]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class ImportJob:
    """A folder of files to bring into the library, and the rules for that."""

    id: str
    name: str  # the release's
    folder: Path
    user_id: int
    now: float
    policy: ImportPolicy
    roots: LibraryRoots
    approved_roots: Sequence[Path]
    listed_languages: tuple[str, ...] = ()  # by the release's indexer
    profile: Profile
    answer: ImportAnswer | None = None
    as_posted: bool = False
    # The rest is known only of a download that was fetched for a title.
    title: Title | None = None
    slots: tuple[Slot, ...] = ()
    fingerprint: str | None = None
    is_picked: bool = False
    accepts_lesser: bool = False
    allows_worse: bool = False
    rejected_lengths: Sequence[RejectedLength] = ()

    @cached_property
    def fetched_for(self) -> set[Slot]:
        """The slots that it was fetched for, with each season expanded to its episodes."""
        seasons = [slot.season for slot in self.slots if slot.is_season]
        episodes = (
            each.slot for each in (self.title.episodes if self.title else ()) if each.season in seasons
        )
        return {*episodes, *(slot for slot in self.slots if not slot.is_season)}


@dataclass(frozen=True, kw_only=True)
class ImportVideo:
    """One film, or one file's worth of episodes, in one or more parts."""

    parts: Mapping[PurePath, MediaInfo]  # by path in the job's folder, in order
    identities: Mapping[PurePath, VideoIdentity]
    # Each part's target without its extension, if its own name decides that and not a catalogue.
    stems: Mapping[PurePath, Path] = field(default_factory=dict)
    title: Title  # with no id if the names are all there is to go by
    slots: tuple[Slot, ...]
    imported: ImportRecord  # what the index is to know of it

    @cached_property
    def media(self) -> MediaInfo:
        return _join_parts(list(self.parts.values()))

    @property
    def quality(self) -> Quality:
        return self.media.quality(self.imported.quality)

    @property
    def copy(self) -> VideoCopy:
        return VideoCopy(self.quality, self.imported.languages, self.media, self.slots)


@dataclass(frozen=True, eq=False)
class ExistingFiles:
    """The files that a destination already has of one title."""

    root: Path
    destination_id: int | None = None  # None for a folder that has no index
    files: Sequence[OwnedFile] = ()
    empty_homes: Sequence[str] = ()  # folders that bear its name, and hold no video

    @cached_property
    def owned(self) -> dict[Slot, OwnedFile]:
        return owned_by_slot(self.files)

    @cached_property
    def _by_slot(self) -> dict[Slot, list[OwnedFile]]:
        found = defaultdict(list)
        for file in self.files:
            for slot in file.slots:
                found[slot].append(file)
        return found

    def holding(self, slots: Iterable[Slot]) -> list[OwnedFile]:
        """The files that hold any of `slots`."""
        return list({file.relative: file for slot in slots for file in self._by_slot.get(slot, ())}.values())

    def parts_of(self, file: OwnedFile) -> list[OwnedFile]:
        return [each for each in self.holding(file.slots) if file.is_same_video(each)]

    def copy_of(self, file: OwnedFile) -> VideoCopy:
        """The whole video that `file` is, or is a part of."""
        parts = [each.media for each in self.parts_of(file)]
        media = _join_parts([each for each in parts if each]) if all(parts) else None
        return VideoCopy(file.quality, file.imported.languages if file.imported else (), media, file.slots)


def _join_parts(parts: Sequence[MediaInfo]) -> MediaInfo:
    """The media info of a whole video that is split into `parts`."""
    lengths = [each.seconds or 0 for each in parts]
    return replace(
        min(parts, key=lambda each: each.lines),
        size=sum(each.size for each in parts),
        seconds=sum(lengths) if all(lengths) else None,
        is_cut_short=any(each.is_cut_short for each in parts),
    )
