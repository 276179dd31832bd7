"""Turns yt-dlp's errors and warnings into YouTubeErrors. Most are in YouTube's words, which can change."""

import re
from collections.abc import Collection

from nooklet.runtime import logs
from nooklet.youtube.models import Obstacle, SourceKind, YouTubeError

_MAX_QUOTE_LENGTH = 200
# Temporary causes come first: throttling can read "Video unavailable", and a bot check "Sign in".
_PATTERNS = {
    Obstacle.BOT_CHECK: r"not a bot|captcha|ip is likely being blocked",
    Obstacle.RATE_LIMIT: r"try again later|content isn't available|rate.limit|http error 429"
    r"|too many requests",
    Obstacle.NETWORK: r"http error (403|408|5\d\d)|unable to download|timed out|connection (reset|refused"
    r"|aborted|broken)|remote end closed|name resolution|failed to resolve|network is unreachable"
    r"|incomplete ?(yt initial )?(data|read)|content too short|bytes read|got error|giving up after"
    r"|fragment .*not found|did not get any data|urlopen error|\[ssl",
    Obstacle.UPCOMING: r"live event will begin|premieres? (in|on|will begin)|live event has ended"
    r"|(processing this video|still being processed)",
    Obstacle.PRIVATE: r"private video|(video|playlist) is private",
    Obstacle.MEMBERS: r"members.only|channel's members|premium members",
    Obstacle.AGE: r"confirm your age|age.restricted|inappropriate for some users",
    Obstacle.REGION: r"in your country|geo.restrict|not available from your location",
    Obstacle.REMOVED: r"removed (by|for)|(has been|was) (removed|terminated)|no longer available"
    r"|(channel|playlist|video) does not exist|^(this )?video (is )?unavailable$",
}
_DRIVE = "no space left on device|disk quota exceeded|read-only file system|file too large|input/output error"
_STALE_COOKIES = "cookies are no longer valid"
_OPENED_BY_COOKIES = (Obstacle.PRIVATE, Obstacle.MEMBERS, Obstacle.AGE)
_MESSAGES = {
    Obstacle.BOT_CHECK: "YouTube asks for proof that this is not a bot. Wait, or add cookies in Settings.",
    Obstacle.RATE_LIMIT: "YouTube is limiting the requests from this machine.",
    Obstacle.UPCOMING: "This {} has not premiered yet, or YouTube is still processing it.",
    Obstacle.PRIVATE: "This {} is private.",
    Obstacle.MEMBERS: "This {} is for paying members only.",
    Obstacle.AGE: "This {} is age-restricted, and needs the cookies of an adult's account.",
    Obstacle.REGION: "This {} is not available in this country.",
    Obstacle.REMOVED: "This {} has been removed from YouTube, or never existed.",
    Obstacle.LIVE: "This {} is a live stream.",
    Obstacle.SHORT: "This {} is a Short.",
}


def for_obstacle(
    obstacle: Obstacle, subject: SourceKind = "video", retry_at: float | None = None
) -> YouTubeError:
    return YouTubeError(obstacle, _MESSAGES[obstacle].format(subject), retry_at)


def network_error(text: str) -> YouTubeError:
    return YouTubeError(Obstacle.NETWORK, f"The connection to YouTube failed: {sanitize(text)}.")


def disk_error(lower_text: str) -> YouTubeError | None:
    found = re.search(_DRIVE, lower_text)
    return YouTubeError(Obstacle.DRIVE, f"Cannot write the download: {found[0]}.") if found else None


def classify(text: str, subject: SourceKind = "video") -> YouTubeError:
    plain = _plain(text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if error := disk_error(plain):
        return error
    if subject != "video" and "http error 404" in plain:
        return for_obstacle(Obstacle.REMOVED, subject)
    for obstacle, pattern in _PATTERNS.items():
        if re.search(pattern, plain):
            return network_error(text) if obstacle is Obstacle.NETWORK else for_obstacle(obstacle, subject)
    return YouTubeError(Obstacle.OTHER, f"yt-dlp failed: {sanitize(text)}.")


def from_warnings(warnings: Collection[str]) -> YouTubeError | None:
    """Return the most temporary of the causes that the warnings name."""
    order = list(_PATTERNS)
    known = (each for each in map(classify, warnings) if each.obstacle in order)
    found = min(known, key=lambda each: order.index(each.obstacle), default=None)
    if found and found.obstacle in _OPENED_BY_COOKIES and any(_STALE_COOKIES in each for each in warnings):
        return YouTubeError(Obstacle.OTHER, "YouTube no longer accepts the cookies, so export them again.")
    return found


def sanitize(text: str) -> str:
    """Make a message of yt-dlp's fit to be shown and stored: short, with no secrets or addresses."""
    text = _plain(logs.redact(text))
    text = re.split(r"\(caused by |; please report this issue|\. (Use|See) +(--|http)", text)[0]
    # Addresses are signed, and the network library also names them without their host.
    text = re.sub(r"\w+://\S+|/\S*\?\S+", "(an address)", text)
    return text[:_MAX_QUOTE_LENGTH].rstrip(". ") or "it gave no reason"


def _plain(text: str) -> str:
    text = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text)
    text = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return re.sub(r"^((ERROR|WARNING): )*(\[[\w:+.-]+\] (\S+: )?)?", "", text).rstrip(".")
