"""Pure decisions about videos: which are wanted, what each still needs, and when to try again.

A sync calls `needed_steps` for every video of a source, so it must stay quick.
"""

import unicodedata
from collections.abc import Container, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.youtube import layouts
from nooklet.youtube.models import (
    Cooldown,
    SourceEntry,
    VideoProfile,
    VideoState,
    WrittenFile,
    YouTubeDownload,
    YouTubeSource,
    YouTubeVideo,
)

RETRY_FAILED_AFTER = DAY
_RETRY_BACKOFF = Backoff(15 * MINUTE, HOUR, 6 * HOUR, DAY)  # after a network failure or a rate limit
_BOT_CHECK_BACKOFF = Backoff(HOUR, 6 * HOUR, DAY)  # after a bot check
RATE_LIMITS_IN_A_ROW = 3  # then the limit is not about one video, and the others wait too
RATE_LIMIT_COOLDOWN = 15 * MINUTE
DRIVE_DELAY = 5 * MINUTE
CAPTIONS_WINDOW = 7 * DAY


class TrackedVideo(NamedTuple):
    """Everything stored about one video of one source."""

    source: YouTubeSource
    entry: SourceEntry
    video: YouTubeVideo
    download: YouTubeDownload | None

    @property
    def paths(self) -> list[str]:
        """The paths that must be checked on disk before `needed_steps` is called."""
        return [self.entry.path, *layouts.sidecars(self.entry, self.video)] if self.entry.path else []

    def written_file(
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
    """One thing that the reconciler can do for an entry."""

    FINISH_MOVE = auto()  # complete the move that is stored on the entry
    REUSE = auto()  # share a file that the destination already has
    THUMBNAIL = auto()  # fetch its picture
    DOWNLOAD = auto()  # queue a download
    PRIORITIZE = auto()  # put its download ahead of the backlog
    GIVE_UP = auto()  # close its download, because the video is unavailable
    IMPORT = auto()  # move the finished download into the destination
    RESET = auto()  # forget its file, so that it is fetched again
    RELOCATE = auto()  # move its file into the source's layout
    SIDECARS = auto()  # write the missing picture, NFO or subtitle files
    SUBTITLES = auto()  # fetch its captions


def choose_backlog(source: YouTubeSource, videos: Sequence[YouTubeVideo]) -> set[str]:
    """Return the ids of the first listing's videos that are to be fetched. `videos` are in entry order."""
    if source.kind == "video" or source.backlog in ("all", "since"):
        return {video.id for video in videos}
    if source.backlog != "newest":
        return set()
    if source.kind == "playlist" and all(video.published_at for video in videos if not video.obstacle):
        videos = sorted(videos, key=lambda video: video.published_at or 0)
    eligible = [each.id for each in videos if not each.is_unavailable and not filter_rejection(source, each)]
    return set(eligible[::-1][: source.backlog_count])


def skip_reason(source: YouTubeSource, entry: SourceEntry, video: YouTubeVideo) -> str | None:
    """Say why an entry is not to be fetched, or return None if it is wanted."""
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
    """Say which filter rejects the video, if any.

    A length that the listing lacks is checked when the download learns it.
    """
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


def needed_steps(tracked: TrackedVideo, present: Container[str], now: float) -> Iterator[ReconcileStep]:
    """Yield the steps that an entry needs, in order. After one is taken, ask again for the rest."""
    entry, video = tracked.entry, tracked.video
    if entry.origin:
        yield ReconcileStep.FINISH_MOVE
        return
    is_kept = entry.path or not (entry.skipped or video.is_unavailable)
    if is_kept and video.picture_url and not video.has_picture:
        yield ReconcileStep.THUMBNAIL
    if entry.path:
        yield from _steps_for_file(tracked, entry.path, present, now)
    elif not entry.skipped and (step := _download_step(tracked, now)):
        yield step


def reconcile_steps(tracked: TrackedVideo, present: Container[str], now: float) -> Iterator[ReconcileStep]:
    """Yield the needed steps, after a search for a file to share.

    That search alone is no reason to reconcile an entry.
    """
    if not (tracked.entry.path or tracked.entry.skipped or _download_state(tracked) is VideoState.CANCELLED):
        yield ReconcileStep.REUSE
    yield from needed_steps(tracked, present, now)


def can_reuse(tracked: TrackedVideo, file: WrittenFile) -> bool:
    """Whether an entry can use a file that is already in its destination.

    The file must have the source's profile. Once YouTube no longer offers the video, the file that the source
    had before will also do.
    """
    was_its_own = file.profile is not None and file.source_id == tracked.source.id
    return file.profile == tracked.source.profile or (was_its_own and tracked.video.is_unavailable)


def file_warning(tracked: TrackedVideo, present: Container[str]) -> str | None:
    """Return a warning about a file that no step can fix."""
    entry, video = tracked.entry, tracked.video
    if not entry.has_file:
        return None
    if entry.path not in present and video.is_unavailable:
        return f"Its file, {entry.path}, is gone, and YouTube no longer offers it."
    if _is_misplaced(tracked) and not can_be_named(tracked) and video.is_unavailable:
        return "It stays in its old place, because YouTube no longer tells when it was published."
    return None


def expected_files(entry: SourceEntry, video: YouTubeVideo) -> set[str]:
    """Return the entry's files, which must not be quarantined.

    Its picture counts even while the cached copy is lost.
    """
    return {entry.path, *layouts.sidecars(entry, replace(video, has_picture=True))} if entry.path else set()


def _download_state(tracked: TrackedVideo) -> VideoState | None:
    """Return the state of the entry's download, ignoring one that ended before the source was added."""
    download = tracked.download
    is_past = download and download.closed_at and download.closed_at < tracked.source.added_at
    return download.state if download and not is_past else None


def _download_step(tracked: TrackedVideo, now: float) -> ReconcileStep | None:
    download, state = tracked.download, _download_state(tracked)
    if state is VideoState.IMPORTING:
        return ReconcileStep.IMPORT
    if tracked.video.is_unavailable:
        return ReconcileStep.GIVE_UP if state in (VideoState.QUEUED, VideoState.FAILED) else None
    if not download or state in (None, VideoState.COMPLETED, VideoState.UNAVAILABLE):
        return ReconcileStep.DOWNLOAD
    if download.closed_at is None:
        return ReconcileStep.PRIORITIZE if download.is_backfill and not tracked.entry.can_wait else None
    # The age is negative if a clock that was ahead dated it.
    is_recent = 0 <= now - download.closed_at < RETRY_FAILED_AFTER
    return ReconcileStep.DOWNLOAD if state is VideoState.FAILED and not is_recent else None


def _steps_for_file(
    tracked: TrackedVideo, path: str, present: Container[str], now: float
) -> Iterator[ReconcileStep]:
    entry, video = tracked.entry, tracked.video
    if not video.is_unavailable and (path not in present or _is_wrong_container(tracked, path)):
        yield ReconcileStep.RESET
        return
    if path not in present:
        return
    if _is_misplaced(tracked) and can_be_named(tracked):
        yield ReconcileStep.RELOCATE
    if any(companion not in present for companion in layouts.sidecars(entry, video)):
        yield ReconcileStep.SIDECARS
    if video.captions == "missing" and not video.is_unavailable and (video.captions_retry_at or 0) <= now:
        yield ReconcileStep.SUBTITLES


def _is_wrong_container(tracked: TrackedVideo, path: str) -> bool:
    """Whether the file must be fetched again because the profile has changed to MP4.

    What the profile itself produced is the best that it can get, and another program's file is never
    replaced.
    """
    source, entry, _, _ = tracked
    is_of_other_profile = entry.profile not in (None, source.profile) and not entry.skipped
    return is_of_other_profile and source.profile.startswith("mp4") and not path.endswith(".mp4")


def _is_misplaced(tracked: TrackedVideo) -> bool:
    return tracked.entry.layout not in (tracked.source.layout, "found")


def can_be_named(tracked: TrackedVideo) -> bool:
    """Whether enough is known to name the file. Only a playlist in the TV layout needs no date."""
    return tracked.video.is_dated or (tracked.source.kind, tracked.source.layout) == ("playlist", "tv")


def retry_delay(failures_before: int) -> float | None:
    """Return the wait before the next try, or None if there have been too many."""
    return _RETRY_BACKOFF.delay(failures_before) if failures_before < len(_RETRY_BACKOFF.delays) else None


def cooldown_after_bot_check(last: Cooldown | None, reason: str, now: float) -> Cooldown:
    if last and last.count and last.until > now:  # another lane met the same one
        return last
    count = last.count if last else 0
    return Cooldown(now + _BOT_CHECK_BACKOFF.delay(count), reason, count + 1)


def next_premiere_check(starts_at: float | None, now: float) -> float:
    """Return when to check a premiere again. Premieres get moved, so a distant one is checked daily."""
    if starts_at is None:
        return now + HOUR
    return min(max(starts_at, now) + 15 * MINUTE, now + DAY)


def without_captions(video: YouTubeVideo, now: float, window_start: float) -> YouTubeVideo:
    """Record that a check found no captions, and choose when to check again.

    Automatic captions come within hours, so an old video waits a day. `window_start` is the time that is
    surely CAPTIONS_WINDOW ago.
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
    """Return the download queued again, with its failures forgotten."""
    return replace(
        download, state=VideoState.QUEUED, failures=0, reason=None, retry_at=None, staged=None, closed_at=None
    )


def close_download(
    download: YouTubeDownload, state: VideoState, reason: str | None, now: float
) -> YouTubeDownload:
    """Return the download ended in `state`. Once that is saved, its staging folder is cleared."""
    kept = download.fetched_bytes if state is VideoState.COMPLETED else 0
    return replace(
        download, state=state, reason=reason, retry_at=None, staged=None, fetched_bytes=kept, closed_at=now
    )
