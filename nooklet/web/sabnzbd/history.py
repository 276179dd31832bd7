"""`mode=history`: the jobs whose transfer is over."""

from pathlib import Path

import apsw

from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import Cause
from nooklet.store import downloads
from nooklet.store.downloads import Download, State
from nooklet.web.activity.views import status_of
from nooklet.web.sabnzbd.call import Call, Reply, category_of, nzo_id
from nooklet.web.sabnzbd.formats import with_unit

MAX_PAGE = 10_000
# On exactly these words Sonarr and Radarr warn, where they would otherwise blocklist the release.
NOT_THE_RELEASES_FAULT = "Unpacking failed, write error or disk is full?"
_DAYS = {"day_size": 1, "week_size": 7, "month_size": 30, "total_size": float("inf")}


def wanted(call: Call, state: State | None = None) -> downloads.Filter:
    """What `call.select` picks."""
    return downloads.Filter(
        call.caller.user_id,
        call.text("search", 200),
        state,
        call.category,
        call.ids("nzo_ids") or None,
        hide_removing=True,
        hide_own_imports=call.category is not None,
    )


async def listing(call: Call) -> Reply:
    failed_only = call.flag("failed_only")
    closed = wanted(call, State.FAILED if failed_only else None)
    start, limit, now = call.start, min(call.limit or MAX_PAGE, MAX_PAGE), call.tree.database.clock()

    def read(db: apsw.Connection) -> Reply:
        unfinished = (
            []
            if failed_only
            else [each for each in call.select(downloads.open_ones(db)) if not each.has_turn]
        )
        page = unfinished[start:][:limit]
        page += downloads.closed_ones(
            db, closed, limit=limit - len(page), offset=max(0, start - len(unfinished))
        )
        count, sizes = downloads.totals_since(db, closed, [now - days * 24 * HOUR for days in _DAYS.values()])
        return {
            "noofslots": len(unfinished) + count,
            "ppslots": len(unfinished),
            **dict(zip(_DAYS, map(with_unit, sizes), strict=True)),
            "slots": [_slot(download) for download in page],
        }

    return {"history": await call.tree.database.read(read)}


def _slot(download: Download) -> Reply:
    notes = [*download.warnings.splitlines(), *filter(None, [download.reason])]
    storage = "" if download.destination else download.storage or ""  # no caller may import Nooklet's own
    return {
        "nzo_id": nzo_id(download),
        "name": _name(download),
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
        "retry": download.state is State.FAILED,
        "storage": storage,
        "path": storage,
        "script": "None",
        "stage_log": [{"name": "Download", "actions": notes}] if notes else [],
    }


def _name(download: Download) -> str:
    """Sonarr imports any parent folder that is named like the job, which must never be a shared one."""
    shared = Path(download.folder).parent.parts if download.folder else ()
    return f"{download.name} ({download.id})" if download.name in shared else download.name


def _fail_message(download: Download) -> str:
    if download.state is not State.FAILED:
        return ""
    if download.cause is Cause.CONTENT or download.awaits_nzb:
        return download.reason or ""
    return NOT_THE_RELEASES_FAULT
