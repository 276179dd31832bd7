"""The SABnzbd modes that add, pause, reorder, retry and delete jobs."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import IO

from nooklet.actors.queue.commands import Submission
from nooklet.actors.queue.lifecycle import NoSuchDownload
from nooklet.store import downloads
from nooklet.store.downloads import EVERYONE, Download, DownloadState, Priority
from nooklet.web.sabnzbd import listings
from nooklet.web.sabnzbd.config import DEFAULT_PRIORITY
from nooklet.web.sabnzbd.protocol import ApiCall, InvalidCall, Reply, nzo_id

_PAUSED = -2  # a priority, to SABnzbd
_UNPAUSED = (DownloadState.GRABBING, DownloadState.QUEUED, DownloadState.FETCHING)
_HISTORY_GROUPS = {"all": None, "failed": DownloadState.FAILED, "completed": DownloadState.COMPLETED}


async def add_file(call: ApiCall) -> Reply:
    if (upload := call.files.get("name", call.files.get("nzbfile"))) is None:
        raise InvalidCall("Send the NZB as the file field `name`.")
    return await _add(call, upload.filename or "", upload=upload.stream)


async def add_url(call: ApiCall) -> Reply:
    return await _add(call, "", url=call.text("name").strip())


async def _add(call: ApiCall, name: str, *, upload: bytes | IO[bytes] = b"", url: str | None = None) -> Reply:
    priority = call.number("priority", DEFAULT_PRIORITY)
    submission = Submission(
        user_id=call.caller.user_id,
        name=call.text("nzbname") or name,
        upload=upload,
        url=url,
        password=call.text("password") or None,
        category=call.category,
        priority=_priority(priority),
        paused=priority == _PAUSED,
    )
    return _done([await call.app.queue.add(submission)])


async def pause_queue(call: ApiCall) -> Reply:
    caller = call.caller
    whose = EVERYONE if caller.is_admin else caller.user_id
    await call.app.queue.set_paused(whose, paused=True, by=caller.user_id, is_admin=caller.is_admin)
    return {"status": True}


async def resume_queue(call: ApiCall) -> Reply:
    """Resume the caller's queue. An administrator's call also ends the pause for everyone."""
    caller = call.caller
    await call.app.queue.set_paused(caller.user_id, paused=False, by=caller.user_id, is_admin=caller.is_admin)
    return {"status": True}


async def pause(call: ApiCall) -> Reply:
    return await _apply_to_jobs(call, call.app.queue.pause, unless=(DownloadState.PAUSED,))


async def resume(call: ApiCall) -> Reply:
    return await _apply_to_jobs(call, call.app.queue.resume, unless=_UNPAUSED)


async def _apply_to_jobs(
    call: ApiCall, action: Callable[[str], Awaitable[None]], unless: tuple[DownloadState, ...]
) -> Reply:
    if not (jobs := await call.jobs()):
        raise InvalidCall("There is no such job.")
    for job in jobs:
        if job.state not in unless or (job.state is DownloadState.PAUSED and job.retry_at):  # or auto-paused
            await action(job.id)
    return _done(jobs)


async def retry(call: ApiCall) -> Reply:
    job = await call.job()
    await call.app.queue.retry(job.id, call.text("password") or None)
    return {"status": True, "nzo_id": nzo_id(job)}


async def set_priority(call: ApiCall) -> Reply:
    job, priority = await call.job(), call.number("value2")
    if priority == _PAUSED:
        await pause(call)
    else:
        await call.app.queue.set_priority(job.id, _priority(priority))
    return await _position_of(call, job)


async def switch(call: ApiCall) -> Reply:
    """Move a job to the place in `value2`, which is an index or another job."""
    job, unfinished = await call.job(), await _unfinished(call)
    queued = _in_queue(call, unfinished)
    if call.text("value2").isdecimal():
        displaced = queued[: call.number("value2") + 1][-1:]
    else:
        displaced = [each for each in queued if each.id in call.ids("value2")]
    if not displaced:
        raise InvalidCall("value2 must be a position in the queue, or a job in it.")
    await call.app.queue.move(job.id, unfinished.index(displaced[0]), call.caller.user_id)
    return {"result": await _position_of(call, job)}


async def purge_queue(call: ApiCall) -> Reply:
    return await _remove(call, call.select(_in_queue(call, await _unfinished(call))))


async def delete_from_queue(call: ApiCall) -> Reply:
    if call.text("value").lower() == "all":
        return await purge_queue(call)
    return await _remove(call, await call.jobs())


async def delete_from_history(call: ApiCall) -> Reply:
    if (which := call.text("value").lower()) not in _HISTORY_GROUPS:
        return await _remove(call, await call.jobs())
    wanted = listings.history_filter(call, _HISTORY_GROUPS[which])
    jobs = await call.app.database.read(lambda db: downloads.history(db, wanted, limit=listings.MAX_PAGE))
    return await _remove(call, jobs)


async def _remove(call: ApiCall, jobs: list[Download]) -> Reply:
    """Remove these jobs. One that is already gone is no error, because clients repeat this call."""
    if any(job.awaits_import for job in jobs):
        raise InvalidCall("Nooklet is importing this job into its library.")
    for job in jobs:
        with contextlib.suppress(NoSuchDownload):
            await call.app.queue.remove(job.id, keep_files=not call.flag("del_files"))
    return _done(jobs)


async def _unfinished(call: ApiCall) -> list[Download]:
    """Return the caller's open downloads: the list in which `DownloadQueue.move` counts positions."""
    everyones = await call.app.database.read(downloads.queue)
    return [download for download in everyones if download.user_id == call.caller.user_id]


def _in_queue(call: ApiCall, unfinished: list[Download]) -> list[Download]:
    return [download for download in unfinished if download.awaits_transfer and call.sees(download)]


async def _position_of(call: ApiCall, job: Download) -> Reply:
    for position, each in enumerate(_in_queue(call, await _unfinished(call))):
        if each.id == job.id:
            return {"position": position, "priority": int(each.priority)}
    return {"position": -1, "priority": int(job.priority)}


def _priority(number: int) -> Priority:
    return Priority(number) if number in list(Priority) else Priority.NORMAL


def _done(jobs: list[Download]) -> Reply:
    return {"status": True, "nzo_ids": [nzo_id(job) for job in jobs]}
