"""Words why a Usenet or YouTube download is waiting or has failed, and what happens next.

The pages, the API and the terminal all show these messages, so they agree. Every function is pure.
"""

from dataclasses import dataclass

from nooklet.actors.live_status import LiveProgress, QueueHold
from nooklet.runtime.faults import Cause
from nooklet.store.downloads import FINALIZING, Download, DownloadState, SpaceShortage
from nooklet.youtube.models import VideoState, YouTubeDownload

SOURCE_PAUSED = "Its source is paused."
_AUTOMATIC_RETRY = "Nooklet will retry automatically, and keeps what it has fetched."
_FIX_IN_SETTINGS = "Fix that in Settings, and it continues automatically."
_RULED_OUT = "Its request has ruled this release out, and continues without it."
_AFTER_SHORTAGE = {
    SpaceShortage.IN_USE: "It starts when those downloads have ended. Resume or remove any that are paused.",
    SpaceShortage.BLOCKED: "It continues automatically once there is space. See Settings > Storage.",
}


@dataclass(frozen=True)
class StatusMessage:
    """Why a download is not progressing, what happens next or what a person can do, and when."""

    reason: str | None = None
    next_step: str | None = None
    cause: Cause | None = None
    next_at: float | None = None


_WAITING = StatusMessage("Waiting for its turn.", "It starts when those before it are fetched.")
_PAUSED = StatusMessage("The queue is paused.", "It starts once the queue is resumed and its turn comes.")
_FETCHED = StatusMessage(
    "All its articles have been fetched.", "It is checked and unpacked after those before it."
)


def usenet_status(
    download: Download, live: LiveProgress, hold: QueueHold | None, *, queue_paused: bool
) -> StatusMessage:
    """Describe a Usenet download. The message is empty if there is nothing to explain."""
    cause, reason = download.cause, download.reason
    if download.removing:
        if reason:
            return StatusMessage(reason, _AUTOMATIC_RETRY, cause, download.retry_at)
        return StatusMessage("It is being removed.", "It disappears once its data is gone.")
    if download.state is DownloadState.FAILED:
        return StatusMessage(reason, _after_failure(download), cause)
    if download.state is DownloadState.IN_REVIEW:
        return StatusMessage(reason, "Nothing of it is imported until you answer.", cause)
    if download.state is DownloadState.PAUSED:
        next_step = _AUTOMATIC_RETRY if download.retry_at else "It continues from here when you resume it."
        return StatusMessage(reason or "It is paused.", next_step, cause, download.retry_at)
    is_held = download.state is DownloadState.FETCHING and hold and not live.speed
    if download.state in (DownloadState.GRABBING, DownloadState.QUEUED) or is_held:
        return _queued(_usenet_wait(download), hold, _WAITING, queue_paused=queue_paused)
    if reason and not live.step:
        next_step = _AUTOMATIC_RETRY if download.retry_at else _after_setback(download)
        return StatusMessage(reason, next_step, cause, download.retry_at)
    if download.state in FINALIZING and not live.step:
        return _FETCHED
    if download.awaits_import:
        return StatusMessage("It is verified.", "Its files are moving into the library.")
    return StatusMessage()


def video_status(
    download: YouTubeDownload,
    cooldown: QueueHold | None,
    *,
    source_paused: bool,
    queue_paused: bool,
    blockage: str | None,
    now: float,
) -> StatusMessage:
    """Describe a YouTube download. `blockage` is set while its destination takes no file, and says why."""
    if download.state is not VideoState.QUEUED:
        return StatusMessage(download.reason, next_at=None if source_paused else download.retry_at)
    own_wait, reason = None, download.reason
    if source_paused:
        own_wait = StatusMessage(SOURCE_PAUSED)
    elif download.retry_at and not queue_paused and download.retry_at > (cooldown.until if cooldown else now):
        own_wait = StatusMessage(reason, next_at=download.retry_at)
    if blockage is not None:
        reason = f"An earlier video is still waiting to be moved to its destination. {blockage}".strip()
    return _queued(own_wait, cooldown, StatusMessage(reason), queue_paused=queue_paused)


def _queued(
    own_wait: StatusMessage | None, hold: QueueHold | None, otherwise: StatusMessage, *, queue_paused: bool
) -> StatusMessage:
    """Name what a download in either queue waits for: something of its own, a pause, a hold, or its turn."""
    if own_wait:
        return own_wait
    if queue_paused:
        return _PAUSED
    if hold:
        next_step = _FIX_IN_SETTINGS if hold.cause is Cause.CONFIGURATION else _AUTOMATIC_RETRY
        return StatusMessage(hold.reason, next_step, hold.cause, hold.until)
    return otherwise


def _usenet_wait(download: Download) -> StatusMessage | None:
    if download.retry_at and download.reason:
        next_step = _AFTER_SHORTAGE[download.shortage] if download.shortage else _AUTOMATIC_RETRY
        return StatusMessage(download.reason, next_step, download.cause, download.retry_at)
    if download.state is DownloadState.GRABBING:
        return StatusMessage("Its NZB is being fetched.", "Then it joins the queue.")
    return None


def _after_setback(download: Download) -> str:
    if not (download.state is DownloadState.REJECTED and download.binding):
        return "Fix the problem, then retry. Its files are safe in the finished folder."
    if download.request_id:
        return _RULED_OUT
    return "Nothing of it was imported. Its files stay in the finished folder until it is removed."


def _after_failure(download: Download) -> str:
    if download.request_id:
        return _RULED_OUT if download.cause is Cause.CONTENT else "Its request will retry it automatically."
    if download.staging:
        return "Fix the problem, then retry. What was fetched is kept until you remove it."
    if download.cause is Cause.CONTENT:
        return "It will not be retried automatically. Look for another release, or retry this one."
    return "It will not be retried automatically. Fix the problem, then retry."
