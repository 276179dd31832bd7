"""Which of a source's videos are fetched, and why the others are not.

What a stored video still needs. A sync asks this of every one, so it is pure and quick.

When things are tried again.
"""

import unicodedata
from collections.abc import Container, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.youtube import layouts
from nooklet.youtube.models import (
    Cooldown,
    SourceEntry,
    VideoDownloadState,
    VideoProfile,
    WrittenFile,
    YouTubeDownload,
    YouTubeSource,
    YouTubeVideo,
)


def choose_backlog(source: YouTubeSource, videos: Sequence[YouTubeVideo]) -> set[str]:
    """The chosen ids of a first listing, which is given in the order of its entries."""
    if source.kind == "video" or source.backlog in ("all", "since"):
        return {video.id for video in videos}
    if source.backlog != "newest":
        return set()
    if source.kind == "playlist" and all(video.published_at for video in videos if not video.obstacle):
        videos = sorted(videos, key=lambda video: video.published_at or 0)
    fitting = [
        video.id for video in videos if not video.is_unavailable and not filter_rejection(source, video)
    ]
    return set(fitting[::-1][: source.backlog_count])


def skip_reason(source: YouTubeSource, entry: SourceEntry, video: YouTubeVideo) -> str | None:
    if entry.by_hand is not None:
        return None if entry.by_hand else "You chose to skip it."
    if not entry.is_listed:
        return f"It is no longer in the {source.kind}."
    if not entry.is_chosen:
        return "It is not in the backlog that you chose."
    since = source.backlog_since if source.backlog == "since" and entry.is_backfill else None
    if since and video.published_at and video.published_at < since:
        return "It is older than the backlog that you chose."
    return filter_rejection(source, video)


def filter_rejection(source: YouTubeSource, video: YouTubeVideo) -> str | None:
    """A length that the listing lacks is judged when the download learns it."""
    title, wanted = _normalized(video.title), _phrases(source.title_includes)
    if wanted and not any(_normalized(phrase) in title for phrase in wanted):
        return f"Its title lacks “{'” or “'.join(wanted)}”."
    for phrase in _phrases(source.title_excludes):
        if _normalized(phrase) in title:
            return f"Its title has “{phrase}”."
    if video.seconds and video.seconds < (source.min_seconds or 0):
        return "It is shorter than the least length that you set."
    if video.seconds and video.seconds > (source.max_seconds or float("inf")):
        return "It is longer than the greatest length that you set."
    return None


def _phrases(text: str) -> list[str]:
    return [phrase.strip() for phrase in text.split(",") if phrase.strip()]


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


RETRY_FAILED_AFTER = DAY


class TrackedVideo(NamedTuple):
    source: YouTubeSource
    entry: SourceEntry
    video: YouTubeVideo
    download: YouTubeDownload | None

    @property
    def paths(self) -> list[str]:
        """Those of which `needed_steps` must know whether they are there."""
        return [self.entry.path, *layouts.sidecars(self.entry, self.video)] if self.entry.path else []

    def written(
        self, path: str, size: int, digest: str | None = None, profile: VideoProfile | None = None
    ) -> WrittenFile:
        return WrittenFile(
            destination_id=self.source.destination_id,
            path=path,
            source_id=self.source.id,
            video_id=self.video.id,
            profile=profile,
            size=size,
            digest=digest,
        )


class ReconcileStep(Enum):
    FINISH_MOVE = auto()
    REUSE = auto()
    THUMBNAIL = auto()
    DOWNLOAD = auto()
    PRIORITIZE = auto()
    GIVE_UP = auto()
    PUBLISH = auto()
    RESET = auto()
    RELOCATE = auto()
    SIDECARS = auto()
    SUBTITLES = auto()


def needed_steps(case: TrackedVideo, present: Container[str], now: float) -> Iterator[ReconcileStep]:
    """In order. After a step, the rest must be worked out again."""
    entry, video = case.entry, case.video
    if entry.origin:
        yield ReconcileStep.FINISH_MOVE
        return
    is_kept = entry.path or not (entry.skipped or video.is_unavailable)
    if is_kept and video.picture_url and not video.has_picture:
        yield ReconcileStep.THUMBNAIL
    if entry.path:
        yield from _needs_of_file(case, entry.path, present, now)
    elif not entry.skipped and (step := _next_for_download(case, now)):
        yield step


def reconcile_steps(case: TrackedVideo, present: Container[str], now: float) -> Iterator[ReconcileStep]:
    """Its needs, after a look for a file to share. That look alone is no reason to reconcile it."""
    if not (case.entry.path or case.entry.skipped or _state(case) is VideoDownloadState.CANCELLED):
        yield ReconcileStep.REUSE
    yield from needed_steps(case, present, now)


def can_reuse(case: TrackedVideo, file: WrittenFile) -> bool:
    """One of its profile. Once YouTube no longer offers the video, also the one that it had before."""
    was_its_own = file.profile is not None and file.source_id == case.source.id
    return file.profile == case.source.profile or (was_its_own and case.video.is_unavailable)


def file_warning(case: TrackedVideo, present: Container[str]) -> str | None:
    """A warning about a file that no step can put right."""
    entry, video = case.entry, case.video
    if not entry.has_file:
        return None
    if entry.path not in present and not _can_fetch_again(case):
        return f"Its file, {entry.path}, is gone, and YouTube no longer offers it."
    if _is_misplaced(case) and not can_be_named(case) and video.is_unavailable:
        return "It stays in its old place, because YouTube no longer tells when it was published."
    return None


def expected_files(entry: SourceEntry, video: YouTubeVideo) -> set[str]:
    """The files that the sweep must leave. A picture is among them while its cached copy is lost."""
    return {entry.path, *layouts.sidecars(entry, replace(video, has_picture=True))} if entry.path else set()


def _state(case: TrackedVideo) -> VideoDownloadState | None:
    """Of its download. How one ended before the source was added does not count."""
    download = case.download
    is_past = download and download.closed_at and download.closed_at < case.source.added_at
    return download.state if download and not is_past else None


def _next_for_download(case: TrackedVideo, now: float) -> ReconcileStep | None:
    download, state = case.download, _state(case)
    if state is VideoDownloadState.IMPORTING:
        return ReconcileStep.PUBLISH
    if case.video.is_unavailable:
        return (
            ReconcileStep.GIVE_UP if state in (VideoDownloadState.QUEUED, VideoDownloadState.FAILED) else None
        )
    if not download or state in (None, VideoDownloadState.COMPLETED, VideoDownloadState.UNAVAILABLE):
        return ReconcileStep.DOWNLOAD
    if download.closed_at is None:
        return ReconcileStep.PRIORITIZE if download.is_backfill and not case.entry.can_wait else None
    is_recent = (
        0 <= now - download.closed_at < RETRY_FAILED_AFTER
    )  # a clock that was ahead dated it in the future
    return ReconcileStep.DOWNLOAD if state is VideoDownloadState.FAILED and not is_recent else None


def _needs_of_file(
    case: TrackedVideo, path: str, present: Container[str], now: float
) -> Iterator[ReconcileStep]:
    entry, video = case.entry, case.video
    if _can_fetch_again(case) and (path not in present or _is_wrong_container(case, path)):
        yield ReconcileStep.RESET
        return
    if path not in present:
        return
    if _is_misplaced(case) and can_be_named(case):
        yield ReconcileStep.RELOCATE
    if any(companion not in present for companion in layouts.sidecars(entry, video)):
        yield ReconcileStep.SIDECARS
    if video.captions == "missing" and not video.is_unavailable and (video.captions_retry_at or 0) <= now:
        yield ReconcileStep.SUBTITLES


def _can_fetch_again(case: TrackedVideo) -> bool:
    return not case.video.is_unavailable


def _is_wrong_container(case: TrackedVideo, path: str) -> bool:
    """What the profile itself produced is the best that it can get, and a found file is not ours."""
    is_of_other_profile = case.entry.profile not in (None, case.source.profile) and not case.entry.skipped
    return is_of_other_profile and case.source.profile.startswith("mp4") and not path.endswith(".mp4")


def _is_misplaced(case: TrackedVideo) -> bool:
    return case.entry.layout not in (case.source.layout, "found")


def can_be_named(case: TrackedVideo) -> bool:
    return case.video.is_dated or (case.source.kind, case.source.layout) == ("playlist", "tv")


RETRY_DELAYS = (15 * MINUTE, HOUR, 6 * HOUR, DAY)  # after a network failure or a rate limit
COOLDOWN_DELAYS = (HOUR, 6 * HOUR, DAY)  # after a bot check
RATE_LIMITS_IN_A_ROW = 3  # then the limit is not about one video, and the others wait too
DRIVE_DELAY = 5 * MINUTE
CAPTIONS_WINDOW = 7 * DAY


def retry_delay(failures_before: int) -> float | None:
    return RETRY_DELAYS[failures_before] if failures_before < len(RETRY_DELAYS) else None


def cooldown_after_bot_check(last: Cooldown | None, reason: str, now: float) -> Cooldown:
    if last and last.count and last.until > now:  # another lane met the same one
        return last
    count = last.count if last else 0
    return Cooldown(now + COOLDOWN_DELAYS[min(count, len(COOLDOWN_DELAYS) - 1)], reason, count + 1)


def next_premiere_check(starts_at: float | None, now: float) -> float:
    """Premieres get moved, so a distant one is looked at daily."""
    if starts_at is None:
        return now + HOUR
    return min(max(starts_at, now) + 15 * MINUTE, now + DAY)


def without_captions(video: YouTubeVideo, now: float, window_start: float) -> YouTubeVideo:
    """After a clean check that found none. Automatic ones come within hours, so an old video waits a day.

    `window_start` is the time that is surely CAPTIONS_WINDOW ago.
    """
    missed_at = video.captions_missed_at or now
    published_at = video.published_at or missed_at
    is_over = max(missed_at, published_at) <= window_start
    return replace(
        video,
        captions="unavailable" if is_over else "missing",
        captions_missed_at=missed_at,
        captions_retry_at=None if is_over else now + (HOUR if now - published_at < 2 * DAY else DAY),
        captions_trouble=None,
    )


def reset_download(download: YouTubeDownload) -> YouTubeDownload:
    return replace(
        download,
        state=VideoDownloadState.QUEUED,
        failures=0,
        reason=None,
        retry_at=None,
        staged=None,
        closed_at=None,
    )


def close_download(
    download: YouTubeDownload, state: VideoDownloadState, reason: str | None, now: float
) -> YouTubeDownload:
    """Its staging folder is cleared."""
    kept = download.fetched_bytes if state is VideoDownloadState.COMPLETED else 0
    return replace(
        download, state=state, reason=reason, retry_at=None, staged=None, fetched_bytes=kept, closed_at=now
    )
