"""`mode=queue`. Clients throw on a status or a format that they do not know."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nooklet.runtime.drive import space
from nooklet.store.downloads import FINALIZING, Download, State
from nooklet.store.queue_pauses import EVERYONE
from nooklet.web.activity.models import Item
from nooklet.web.activity.views import read_scene
from nooklet.web.sabnzbd import config, speed_limit
from nooklet.web.sabnzbd.call import VERSION, Call, Reply, category_of, nzo_id
from nooklet.web.sabnzbd.formats import clock_time, gibibytes, mebibytes, with_unit

_LEAST_LEFT = 10_486  # 0.01 MiB: Mylar stops waiting for a job with nothing left
_DISK_PATIENCE = 1.0


@dataclass(frozen=True)
class _Job:
    download: Download
    item: Item

    @property
    def left(self) -> int:
        return max(self.item.remaining_bytes, _LEAST_LEFT)

    @property
    def size(self) -> int:
        return max(self.item.total_bytes, self.left)


async def listing(call: Call) -> Reply:
    return {"queue": await describe(call)}


async def status(call: Call) -> Reply:
    settings, queue = call.tree.settings, await describe(call)
    del queue["slots"]
    folders = {"completedir": str(settings.finished_dir), "downloaddir": str(settings.work_dir)}
    return {"status": queue | folders}


async def describe(call: Call) -> Reply:
    tree = call.tree
    scene = await read_scene(tree)
    # Mylar follows a job by its id. It abandons one that is `Grabbing`, or spends seconds unfinished
    # in the history. So a job that is asked for by id waits here, in plain words, until its verdict.
    followed = bool(call.ids("nzo_ids"))
    jobs = [
        _Job(download, scene.item(download))
        for download in call.select(scene.downloads)
        if download.has_turn or (followed and download.state in FINALIZING)
    ]
    paused = not scene.paused.isdisjoint((EVERYONE, call.caller.user_id))
    page = list(enumerate(zip(jobs, _seconds_left(jobs), strict=True)))[call.start :][: call.limit or None]
    return {
        "version": VERSION,
        "paused": paused,
        "paused_all": paused,
        "pause_int": "0",
        "noofslots": len(jobs),
        "noofslots_total": sum(each.has_turn and call.sees(each) for each in scene.downloads),
        "start": call.start,
        "limit": call.limit,
        "categories": config.category_names(call),
        "scripts": [],
        "have_warnings": "0",
        "have_quota": False,
        **_totals(jobs, paused=paused),
        **await speed_limit.describe(tree),
        **await _disk_space(tree.settings.work_dir, 1),
        **await _disk_space(tree.settings.finished_dir, 2),
        "slots": [_slot(job, index, seconds, followed=followed) for index, (job, seconds) in page],
    }


def _totals(jobs: list[_Job], *, paused: bool) -> Reply:
    speed = sum(job.item.speed for job in jobs)
    to_come = sum(job.left for job in jobs if job.download.state is not State.PAUSED)
    active = any(job.download.state is State.FETCHING for job in jobs)
    return {
        "status": "Downloading" if active else "Paused" if paused else "Idle",
        "speed": with_unit(speed),
        "kbpersec": f"{speed / 1024:.2f}",
        "timeleft": clock_time(to_come / speed if speed else 0),
        **_sizes(sum(job.size for job in jobs), sum(job.left for job in jobs)),
    }


def _seconds_left(jobs: list[_Job]) -> Iterator[float]:
    """Until each job is fetched, which includes the wait for those before it. 0 when that is unknown."""
    speed, ahead = sum(job.item.speed for job in jobs), 0
    for job in jobs:
        if speed and job.item.status in ("queued", "fetching"):
            ahead += job.item.remaining_bytes
            yield ahead / speed
        else:
            yield 0


def _slot(job: _Job, index: int, seconds_left: float, *, followed: bool) -> Reply:
    download, item = job.download, job.item
    label = item.step or (item.reason if item.cause else None)
    return {
        "nzo_id": nzo_id(download),
        "index": index,
        "filename": download.name.replace("ENCRYPTED /", "ENCRYPTED "),  # Sonarr would fail it for that
        "cat": category_of(download),
        "status": _status(download, followed=followed),
        "priority": download.priority.name.capitalize(),
        "percentage": str(int(100 * item.progress)),
        "timeleft": clock_time(seconds_left),
        "labels": [label] if label else [],
        "time_added": int(download.added_at),
        "script": "None",
        "unpackopts": config.REPAIR_UNPACK_DELETE,
        **_sizes(job.size, job.left),
    }


def _status(download: Download, *, followed: bool) -> str:
    if download.state in (State.GRABBING, State.QUEUED):
        return "Grabbing" if download.state is State.GRABBING and not followed else "Queued"
    return "Paused" if download.state is State.PAUSED else "Downloading"


def _sizes(size: int, left: int) -> Reply:
    return {
        "mb": mebibytes(size),
        "mbleft": mebibytes(left),
        "size": with_unit(size, "B"),
        "sizeleft": with_unit(left, "B"),
    }


async def _disk_space(folder: Path, number: int) -> Reply:
    """Zero for a disk that does not answer."""
    total, free = await space(folder, _DISK_PATIENCE) or (0, 0)
    return {
        f"diskspace{number}": gibibytes(free),
        f"diskspace{number}_norm": with_unit(free),
        f"diskspacetotal{number}": gibibytes(total),
    }
