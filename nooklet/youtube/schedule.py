"""When things are tried again."""

from msgspec.structs import replace

from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.youtube.records import Cooling, Video

RETRY_DELAYS = (15 * MINUTE, HOUR, 6 * HOUR, DAY)  # after a network failure or a rate limit
COOLING_DELAYS = (HOUR, 6 * HOUR, DAY)  # after a bot check
RATE_LIMITS_IN_A_ROW = 3  # then the limit is not about one video, and the others wait too
DRIVE_DELAY = 5 * MINUTE
CAPTIONS_WINDOW = 7 * DAY


def retry_delay(failures_before: int) -> float | None:
    return RETRY_DELAYS[failures_before] if failures_before < len(RETRY_DELAYS) else None


def after_bot_check(last: Cooling | None, reason: str, now: float) -> Cooling:
    if last and last.count and last.until > now:  # another lane met the same one
        return last
    count = last.count if last else 0
    return Cooling(now + COOLING_DELAYS[min(count, len(COOLING_DELAYS) - 1)], reason, count + 1)


def premiere_check(starts_at: float | None, now: float) -> float:
    """Premieres get moved, so a distant one is looked at daily."""
    if starts_at is None:
        return now + HOUR
    return min(max(starts_at, now) + 15 * MINUTE, now + DAY)


def without_captions(video: Video, now: float, window_start: float) -> Video:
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
