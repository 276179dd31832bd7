"""Waits for downloads, requests and YouTube sources, and shows their progress in a terminal."""

from collections.abc import Sequence
from datetime import timedelta

import apsw
from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn
from rich.table import Column

from nooklet.actors.application import Application
from nooklet.actors.live_status import LiveProgress
from nooklet.releases.plans.model import RequestStatus, request_status
from nooklet.runtime import heartbeat, mailbox
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.messages import Wakeup
from nooklet.runtime.text import printable
from nooklet.store import downloads, requests
from nooklet.store.downloads import Download
from nooklet.store.youtube import downloads as youtube_downloads
from nooklet.store.youtube import sources
from nooklet.supervisor import Condition


def _has_ended(download: Download) -> bool:
    """Whether it is in the library, or has a reason not to be."""
    return download.imported_at is not None or download.reason is not None


async def follow_downloads(app: Application, ids: Sequence[str]) -> list[Download]:
    """Show a bar for each download until all have ended. Returns them as they ended."""
    console = Console(stderr=True)
    bars = Progress(
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=2)),
        BarColumn(bar_width=None, table_column=Column(ratio=1)),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}", table_column=Column(no_wrap=True, min_width=28)),
        console=console,
        expand=True,
        transient=not console.is_terminal,
    )
    tasks: dict[str, TaskID] = {}
    with app.database.watching("downloads") as wakeup, app.live_status.watching(wakeup), bars:
        while True:
            found = await app.database.read(lambda db: [downloads.get(db, each) for each in ids])
            rows = [download for download in found if download]
            for download in rows:
                if download.id not in tasks:
                    tasks[download.id] = bars.add_task(printable(download.name), total=1, status="")
                live = app.live_status.downloads.get(download.id, LiveProgress())
                fraction, words = _describe(download, live)
                bars.update(tasks[download.id], completed=fraction, status=words)
            if all(map(_has_ended, rows)):
                return rows
            await _next_change(app, wakeup)


async def follow_request(app: Application, request_id: int) -> RequestStatus | None:
    """Wait until it has ended, is blocked or has postponed a step. None if its title was removed."""
    with app.database.watching("requests") as wakeup:
        while request := await app.database.read(lambda db: requests.with_plan(db, request_id)):
            found = request_status(request.plan, app.database.clock())
            if request.plan.is_closed or request.plan.block or found.next_at:
                return found
            await _next_change(app, wakeup)
    return None


async def follow_source(app: Application, source_id: int) -> None:
    """Wait until the YouTube lane has nothing left to do now. Raises whatever holds the source up."""

    def is_busy(db: apsw.Connection) -> bool:
        source = sources.get(db, source_id)
        waiting = youtube_downloads.awaited_by(db, source).values() if source else ()
        reasons = (source and source.trouble, *(each.reason for each in waiting))
        if reason := next(filter(None, reasons), None):
            raise InfrastructureFault(reason)
        lanes = [child.name for child in app.youtube.children]
        return bool(waiting) or mailbox.has_due(db, lanes, app.database.clock())

    with app.database.watching("messages", "youtube_downloads") as wakeup:
        while await app.database.read(is_busy):
            await _next_change(app, wakeup)


async def _next_change(app: Application, wakeup: Wakeup) -> None:
    """Wait for a change or a heartbeat. Raises a Fault if the database or a worker has failed."""
    if app.database.trouble:
        raise InfrastructureFault(app.database.trouble)
    for name, child in app.supervisor.children.items():
        if child.condition is Condition.DEAD:
            raise InfrastructureFault(f"Nooklet's {name} keeps crashing ({child.last_error}).")
    await wakeup.wait(heartbeat.INTERVAL)


def _describe(download: Download, live: LiveProgress) -> tuple[float, str]:
    if progress := live.progress:
        left = "" if live.seconds_left is None else f", {duration(live.seconds_left)} left"
        return progress.done_bytes / progress.wanted_bytes, f"{decimal(int(live.speed))}/s{left}"
    if live.step:
        return 1, live.step + ("" if live.fraction is None else f" {live.fraction:.0%}")
    if download.imported_at:
        return 1, "repaired, in the library" if download.repaired else "verified, in the library"
    if download.awaits_import:
        return 1, "not imported" if download.reason else "importing"
    return download.fetched_bytes / max(download.total_bytes, 1), download.state


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
