"""Why a download is where it is, and what happens next. Pages, the API and the terminal all show this."""

from dataclasses import dataclass

from nooklet.actors.live_status import LiveProgress, QueueHold
from nooklet.runtime.faults import Cause
from nooklet.store.downloads import FINALIZING, Download, DownloadState, SpaceShortage

_BY_ITSELF = "Nooklet tries again by itself, and keeps what it has."
_RULED_OUT = "Its request ruled this release out, and went on without it."
_AFTER_SHORTAGE = {
    SpaceShortage.IN_USE: "It starts once they have ended. Resume or remove any of them that is paused.",
    SpaceShortage.BLOCKED: "It goes on by itself once there is room. Settings > Storage shows the drives.",
}


@dataclass(frozen=True)
class StatusMessage:
    reason: str | None = None
    next_step: str | None = None
    cause: Cause | None = None
    next_at: float | None = None


def usenet_status(
    download: Download, live: LiveProgress, hold: QueueHold | None, *, queue_paused: bool
) -> StatusMessage:
    cause, reason = download.cause, download.reason
    if download.removing:
        if reason:
            return StatusMessage(reason, _BY_ITSELF, cause, download.retry_at)
        return StatusMessage("It is being removed.", "It disappears once its data is gone.")
    if download.state is DownloadState.FAILED:
        return StatusMessage(reason, _after_failure(download), cause)
    if download.state is DownloadState.IN_REVIEW:
        return StatusMessage(reason, "Nothing of it is imported until you answer.", cause)
    if download.state is DownloadState.PAUSED:
        next_step = _BY_ITSELF if download.retry_at else "It goes on from here when you resume it."
        return StatusMessage(reason or "It is paused.", next_step, cause, download.retry_at)
    is_held = download.state is DownloadState.FETCHING and hold and not live.speed
    if download.state in (DownloadState.GRABBING, DownloadState.QUEUED) or is_held:
        return _in_the_queue(download, hold, queue_paused=queue_paused)
    if reason and not live.step:
        next_step = _BY_ITSELF if download.retry_at else _after_setback(download)
        return StatusMessage(reason, next_step, cause, download.retry_at)
    if download.state in FINALIZING and not live.step:
        return StatusMessage("Its articles are in.", "It is checked and unpacked after those before it.")
    if download.awaits_import:
        return StatusMessage("It is verified.", "Its files are moving into the library.")
    return StatusMessage()


def _after_setback(download: Download) -> str:
    if not (download.state is DownloadState.REJECTED and download.binding):
        return "Its files are safe in the finished folder. Mend that, then retry."
    if download.request_id:
        return _RULED_OUT
    return "Nothing of it was imported. Its files stay in the finished folder until it is removed."


def _after_failure(download: Download) -> str:
    if download.request_id:
        return _RULED_OUT if download.cause is Cause.CONTENT else "Its request tries it again by itself."
    if download.staging:
        return "Mend that, then retry. What was fetched is kept until you remove it."
    if download.cause is Cause.CONTENT:
        return "Nothing more happens by itself. Look for another release, or retry this one."
    return "Nothing more happens by itself. Retry it once that is mended."


def _in_the_queue(download: Download, hold: QueueHold | None, *, queue_paused: bool) -> StatusMessage:
    if download.retry_at and download.reason:
        next_step = _AFTER_SHORTAGE[download.shortage] if download.shortage else _BY_ITSELF
        return StatusMessage(download.reason, next_step, download.cause, download.retry_at)
    if download.state is DownloadState.GRABBING:
        return StatusMessage("Its NZB is being fetched.", "Then it takes its turn.")
    if queue_paused:
        return StatusMessage(
            "The queue is paused.", "It starts once the queue is resumed and its turn comes."
        )
    if hold:
        mend = "It goes on as soon as that is mended in Settings."
        return StatusMessage(
            hold.reason, mend if hold.cause is Cause.CONFIGURATION else _BY_ITSELF, hold.cause, hold.until
        )
    return StatusMessage("Waiting for its turn.", "It starts when those before it are fetched.")
