"""What a stored video still needs. A sync asks this of every one, so it is pure and quick."""

from collections.abc import Container, Iterator
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from nooklet.runtime.clock import DAY
from nooklet.youtube import layouts
from nooklet.youtube.facts import Profile
from nooklet.youtube.records import Download, Entry, Source, State, Video, Written

RECOVER_AFTER = DAY


class Case(NamedTuple):
    source: Source
    entry: Entry
    video: Video
    download: Download | None

    @property
    def paths(self) -> list[str]:
        """Those of which `needs` must know whether they are there."""
        return [self.entry.path, *layouts.companions(self.entry, self.video)] if self.entry.path else []

    def written(
        self, path: str, size: int, digest: str | None = None, profile: Profile | None = None
    ) -> Written:
        return Written(
            destination_id=self.source.destination_id,
            path=path,
            source_id=self.source.id,
            video_id=self.video.id,
            profile=profile,
            size=size,
            digest=digest,
        )


class Step(Enum):
    FINISH_MOVE = auto()
    REUSE = auto()
    THUMBNAIL = auto()
    DOWNLOAD = auto()
    HURRY = auto()
    GIVE_UP = auto()
    PUBLISH = auto()
    RESET = auto()
    RELOCATE = auto()
    COMPANIONS = auto()
    SUBTITLES = auto()


def needs(case: Case, present: Container[str], now: float) -> Iterator[Step]:
    """In order. After a step, the rest must be worked out again."""
    entry, video = case.entry, case.video
    if entry.origin:
        yield Step.FINISH_MOVE
        return
    is_kept = entry.path or not (entry.skipped or video.is_unavailable)
    if is_kept and video.picture_url and not video.has_picture:
        yield Step.THUMBNAIL
    if entry.path:
        yield from _needs_of_file(case, entry.path, present, now)
    elif not entry.skipped and (step := _next_for_download(case, now)):
        yield step


def steps(case: Case, present: Container[str], now: float) -> Iterator[Step]:
    """Its needs, after a look for a file to share. That look alone is no reason to reconcile it."""
    if not (case.entry.path or case.entry.skipped or _state(case) is State.CANCELLED):
        yield Step.REUSE
    yield from needs(case, present, now)


def will_do(case: Case, file: Written) -> bool:
    """One of its profile. Once YouTube no longer offers the video, also the one that it had before."""
    was_its_own = file.profile is not None and file.source_id == case.source.id
    return file.profile == case.source.profile or (was_its_own and case.video.is_unavailable)


def stranding(case: Case, present: Container[str]) -> str | None:
    """A warning about a file that no step can put right."""
    entry, video = case.entry, case.video
    if not entry.has_file:
        return None
    if entry.path not in present and not _can_fetch_again(case):
        return f"Its file, {entry.path}, is gone, and YouTube no longer offers it."
    if _is_misplaced(case) and not can_be_named(case) and video.is_unavailable:
        return "It stays in its old place, because YouTube no longer tells when it was published."
    return None


def accounted_for(entry: Entry, video: Video) -> set[str]:
    """The files that the sweep must leave. A picture is among them while its cached copy is lost."""
    return {entry.path, *layouts.companions(entry, replace(video, has_picture=True))} if entry.path else set()


def _state(case: Case) -> State | None:
    """Of its download. How one ended before the source was added does not count."""
    download = case.download
    is_past = download and download.closed_at and download.closed_at < case.source.added_at
    return download.state if download and not is_past else None


def _next_for_download(case: Case, now: float) -> Step | None:
    download, state = case.download, _state(case)
    if state is State.IMPORTING:
        return Step.PUBLISH
    if case.video.is_unavailable:
        return Step.GIVE_UP if state in (State.QUEUED, State.FAILED) else None
    if not download or state in (None, State.COMPLETED, State.UNAVAILABLE):
        return Step.DOWNLOAD
    if download.closed_at is None:
        return Step.HURRY if download.is_backfill and not case.entry.can_wait else None
    is_recent = 0 <= now - download.closed_at < RECOVER_AFTER  # a clock that was ahead dated it in the future
    return Step.DOWNLOAD if state is State.FAILED and not is_recent else None


def _needs_of_file(case: Case, path: str, present: Container[str], now: float) -> Iterator[Step]:
    entry, video = case.entry, case.video
    if _can_fetch_again(case) and (path not in present or _is_wrong_container(case, path)):
        yield Step.RESET
        return
    if path not in present:
        return
    if _is_misplaced(case) and can_be_named(case):
        yield Step.RELOCATE
    if any(companion not in present for companion in layouts.companions(entry, video)):
        yield Step.COMPANIONS
    if video.captions == "missing" and not video.is_unavailable and (video.captions_retry_at or 0) <= now:
        yield Step.SUBTITLES


def _can_fetch_again(case: Case) -> bool:
    return not case.video.is_unavailable


def _is_wrong_container(case: Case, path: str) -> bool:
    """What the profile itself produced is the best that it can get, and a found file is not ours."""
    is_of_other_profile = case.entry.profile not in (None, case.source.profile) and not case.entry.skipped
    return is_of_other_profile and case.source.profile.startswith("mp4") and not path.endswith(".mp4")


def _is_misplaced(case: Case) -> bool:
    return case.entry.layout not in (case.source.layout, "found")


def can_be_named(case: Case) -> bool:
    return case.video.is_dated or (case.source.kind, case.source.layout) == ("playlist", "tv")
