"""The `doctor` command, which checks the servers, folders and programs."""

import os
from collections.abc import Iterable
from functools import partial

from rich.console import Console
from rich.text import Text

from nooklet.actors import checks
from nooklet.actors.checks import CheckResult
from nooklet.actors.configuration import with_stored_settings
from nooklet.actors.mylar.queries import check_mylar
from nooklet.actors.youtube.runner import check_ytdlp
from nooklet.runtime.faults import Fault
from nooklet.runtime.programs import PROGRAMS
from nooklet.settings import (
    DATA_VARIABLE,
    FINISHED_VARIABLE,
    NO_SERVER,
    WORK_VARIABLE,
    Settings,
    load_settings,
)


async def doctor() -> bool:
    """Run and print every check. Returns whether all passed."""
    settings, console, faults = load_settings(os.environ), Console(soft_wrap=True), 0
    try:
        settings = with_stored_settings(settings)
    except Fault as fault:
        remedy = "Run this as Nooklet's user. Only the environment's settings are checked below."
        faults += _report(console, "Stored settings", [CheckResult(False, str(fault), remedy)])
    faults += _report(console, "News servers", await _check_servers(settings))
    if settings.indexers:
        tests = (partial(checks.check_indexer, indexer) for indexer in settings.indexers)
        faults += _report(console, "Indexers", await checks.gather(tests))
    if settings.mylar:
        faults += _report(console, "Mylar", await check_mylar(settings.mylar))
    faults += _report(console, "Folders", await _check_folders(settings))
    programs = [*map(checks.check_program, PROGRAMS), *await check_ytdlp(settings.data_dir)]
    faults += _report(console, "Programs", programs)
    console.print(f"{faults} to fix." if faults else "All is well.", highlight=False)
    return not faults


async def _check_servers(settings: Settings) -> list[CheckResult]:
    example = "For example: export NOOKLET_USENET_SERVERS='nntps://user:password@host:563?connections=20'"
    from_urls = {server.account for server in load_settings(os.environ).servers}
    found = await checks.gather(
        partial(checks.check_server, server, is_from_url=server.account in from_urls)
        for server in settings.servers
    )
    return found or [CheckResult(False, NO_SERVER, example)]


async def _check_folders(settings: Settings) -> list[CheckResult]:
    found = [
        await checks.check_folder(settings.data_dir, DATA_VARIABLE, settings),
        await checks.check_folder(settings.work_dir, WORK_VARIABLE, settings),
        await checks.check_folder(settings.finished_dir, FINISHED_VARIABLE, settings),
    ]
    in_use = (each for each in settings.destination_folders if each.in_use)
    return found + [await checks.check_destination(each, settings) for each in in_use]


def _report(console: Console, heading: str, outcomes: Iterable[CheckResult]) -> int:
    console.print(heading, style="bold")
    faults = 0
    for check in dict.fromkeys(outcomes):  # destinations in one media folder share its fault
        mark = Text("  ok    ", "green") if check.ok else Text("  FAULT ", "bold red")
        console.print(mark + Text(check.finding))
        if check.remedy:
            console.print(Text(f"        {check.remedy}", "dim"))
        faults += not check.ok
    console.print()
    return faults
