"""The SABnzbd modes that list jobs: `queue`, `status` and `history`.

A job is in the queue until its transfer is over, and in the history from then on. Clients throw on a status
or a format that they do not know.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import apsw

from nooklet.runtime.clock import DAY
from nooklet.runtime.drive import space
from nooklet.runtime.faults import Cause
from nooklet.store import downloads
from nooklet.store.downloads import EVERYONE, FINALIZING, Download, DownloadState
from nooklet.web.activity.models import Item
from nooklet.web.activity.views import read_queue_view, status_of
from nooklet.web.sabnzbd import config
from nooklet.web.sabnzbd.protocol import (
    VERSION,
    ApiCall,
    Reply,
    category_of,
    clock_time,
    gibibytes,
    mebibytes,
    nzo_id,
    with_unit,
)

_MIN_BYTES_LEFT = 10_486  # 0.01 MiB: Mylar stops waiting for a job with nothing left
_DISK_TIMEOUT = 1.0
MAX_PAGE = 10_000
# On exactly these words Sonarr and Radarr warn, where they would otherwise blocklist the release.
NOT_THE_RELEASES_FAULT = "Unpacking failed, write error or disk is full?"
_TOTALS_IN_DAYS = {"day_size": 1, "week_size": 7, "month_size": 30, "total_size": float("inf")}


@dataclass(frozen=True)
class _QueuedJob:
    """A download in the queue, with its sizes as clients are told them."""

    download: Download
    item: Item

    @property
    def left(self) -> int:
        return max(self.item.remaining_bytes, _MIN_BYTES_LEFT)

    @property
    def size(self) -> int:
        return max(self.item.total_bytes, self.left)


async def list_queue(call: ApiCall) -> Reply:
    return {"queue": await _describe_queue(call)}


async def status(call: ApiCall) -> Reply:
    settings, queue = call.app.settings, await _describe_queue(call)
    del queue["slots"]
    folders = {"completedir": str(settings.finished_dir), "downloaddir": str(settings.work_dir)}
    return {"status": queue | folders}


async def _describe_queue(call: ApiCall) -> Reply:
    app = call.app
    view = await read_queue_view(app)
    # Mylar follows a job by its id. It abandons one that is `Grabbing`, or spends seconds unfinished
    # in the history. So a job that is asked for by id waits here, in plain words, until its verdict.
    by_id = bool(call.ids("nzo_ids"))
    jobs = [
        _QueuedJob(download, view.item(download))
        for download in call.select(view.downloads)
        if download.awaits_transfer or (by_id and download.state in FINALIZING)
    ]
    paused = not view.paused.isdisjoint((EVERYONE, call.caller.user_id))
    page = list(enumerate(zip(jobs, _seconds_left(jobs), strict=True)))[call.start :][: call.limit or None]
    return {
        "version": VERSION,
        "paused": paused,
        "paused_all": paused,
        "pause_int": "0",
        "noofslots": len(jobs),
        "noofslots_total": sum(each.awaits_transfer and call.sees(each) for each in view.downloads),
        "start": call.start,
        "limit": call.limit,
        "categories": config.category_names(call),
        "scripts": [],
        "have_warnings": "0",
        "have_quota": False,
        **_totals(jobs, paused=paused),
        **await config.speed_limit_fields(app),
        **await _disk_space(app.settings.work_dir, 1),
        **await _disk_space(app.settings.finished_dir, 2),
        "slots": [_queue_slot(job, index, seconds, by_id=by_id) for index, (job, seconds) in page],
    }


def _totals(jobs: list[_QueuedJob], *, paused: bool) -> Reply:
    speed = sum(job.item.speed for job in jobs)
    to_come = sum(job.left for job in jobs if job.download.state is not DownloadState.PAUSED)
    active = any(job.download.state is DownloadState.FETCHING for job in jobs)
    return {
        "status": "Downloading" if active else "Paused" if paused else "Idle",
        "speed": with_unit(speed),
        "kbpersec": f"{speed / 1024:.2f}",
        "timeleft": clock_time(to_come / speed if speed else 0),
        **_sizes(sum(job.size for job in jobs), sum(job.left for job in jobs)),
    }


def _seconds_left(jobs: list[_QueuedJob]) -> Iterator[float]:
    """Yield the time until each job is fetched, including the jobs before it, or 0 if that is unknown."""
    speed, ahead = sum(job.item.speed for job in jobs), 0
    for job in jobs:
        if speed and job.item.status in ("queued", "fetching"):
            ahead += job.item.remaining_bytes
            yield ahead / speed
        else:
            yield 0


def _queue_slot(job: _QueuedJob, index: int, seconds_left: float, *, by_id: bool) -> Reply:
    download, item = job.download, job.item
    label = item.step or (item.reason if item.cause else None)
    return {
        "nzo_id": nzo_id(download),
        "index": index,
        "filename": download.name.replace("ENCRYPTED /", "ENCRYPTED "),  # Sonarr would fail it for that
        "cat": category_of(download),
        "status": _queue_status(download, by_id=by_id),
        "priority": download.priority.name.capitalize(),
        "percentage": str(int(100 * item.progress)),
        "timeleft": clock_time(seconds_left),
        "labels": [label] if label else [],
        "time_added": int(download.added_at),
        "script": "None",
        "unpackopts": config.REPAIR_UNPACK_DELETE,
        **_sizes(job.size, job.left),
    }


def _queue_status(download: Download, *, by_id: bool) -> str:
    if download.state in (DownloadState.GRABBING, DownloadState.QUEUED):
        return "Grabbing" if download.state is DownloadState.GRABBING and not by_id else "Queued"
    return "Paused" if download.state is DownloadState.PAUSED else "Downloading"


def _sizes(size: int, left: int) -> Reply:
    return {
        "mb": mebibytes(size),
        "mbleft": mebibytes(left),
        "size": with_unit(size, "B"),
        "sizeleft": with_unit(left, "B"),
    }


async def _disk_space(folder: Path, number: int) -> Reply:
    """Return the fields for one folder's disk. They are zero if the disk does not answer."""
    total, free = await space(folder, _DISK_TIMEOUT) or (0, 0)
    return {
        f"diskspace{number}": gibibytes(free),
        f"diskspace{number}_norm": with_unit(free),
        f"diskspacetotal{number}": gibibytes(total),
    }


def history_filter(call: ApiCall, state: DownloadState | None = None) -> downloads.HistoryFilter:
    """Build the database filter that matches the same downloads as `call.select`."""
    return downloads.HistoryFilter(
        call.caller.user_id,
        call.text("search", 200),
        state,
        call.category,
        call.ids("nzo_ids") or None,
        hide_removing=True,
        hide_own_imports=call.category is not None,
    )


async def list_history(call: ApiCall) -> Reply:
    failed_only = call.flag("failed_only")
    closed = history_filter(call, DownloadState.FAILED if failed_only else None)
    start, limit, now = call.start, min(call.limit or MAX_PAGE, MAX_PAGE), call.app.database.clock()

    def read(db: apsw.Connection) -> Reply:
        still_open = [] if failed_only else call.select(downloads.queue(db))
        unfinished = [each for each in still_open if not each.awaits_transfer]
        page = unfinished[start:][:limit]
        page += downloads.history(db, closed, limit=limit - len(page), offset=max(0, start - len(unfinished)))
        since = [now - days * DAY for days in _TOTALS_IN_DAYS.values()]
        count, sizes = downloads.totals_since(db, closed, since)
        return {
            "noofslots": len(unfinished) + count,
            "ppslots": len(unfinished),
            **dict(zip(_TOTALS_IN_DAYS, map(with_unit, sizes), strict=True)),
            "slots": [_history_slot(download) for download in page],
        }

    return {"history": await call.app.database.read(read)}


def _history_slot(download: Download) -> Reply:
    notes = [*download.warnings.splitlines(), *filter(None, [download.reason])]
    storage = "" if download.destination else download.storage or ""  # no caller may import Nooklet's own
    return {
        "nzo_id": nzo_id(download),
        "name": _history_name(download),
        "nzb_name": f"{download.name}.nzb",
        "category": category_of(download),
        "status": "Moving" if download.awaits_import else status_of(download).capitalize(),
        "bytes": download.total_bytes,
        "downloaded": download.fetched_bytes,
        "size": with_unit(download.total_bytes, "B"),
        "download_time": round(download.transfer_seconds),
        "time_added": int(download.added_at),
        "completed": int(download.finished_at or 0),
        "fail_message": _fail_message(download),
        "action_line": "" if download.closed_at else download.reason or "",
        "retry": download.state is DownloadState.FAILED,
        "storage": storage,
        "path": storage,
        "script": "None",
        "stage_log": [{"name": "Download", "actions": notes}] if notes else [],
    }


def _history_name(download: Download) -> str:
    """Return the job's name, with its id added if a parent folder has the same name.

    Sonarr imports any parent folder that is named like the job, which must never be a shared one.
    """
    shared = Path(download.folder).parent.parts if download.folder else ()
    return f"{download.name} ({download.id})" if download.name in shared else download.name


def _fail_message(download: Download) -> str:
    if download.state is not DownloadState.FAILED:
        return ""
    if download.cause is Cause.CONTENT or download.awaits_nzb:
        return download.reason or ""
    return NOT_THE_RELEASES_FAULT
