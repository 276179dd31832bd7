"""Trying out yt-dlp and its JavaScript runtime, for `nooklet doctor`."""

import contextlib
from pathlib import Path

import apsw
import trio

from nooklet.actors.checks import CheckResult
from nooklet.actors.youtube import updates
from nooklet.actors.youtube.calls import calling
from nooklet.actors.youtube.protocol import FindRuntime, Runtime
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store.data_folder import DATABASE_FILE, reading
from nooklet.store.youtube import tools
from nooklet.store.youtube.tools import Update
from nooklet.youtube.facts import Refusal

_REINSTALL = "Run scripts/run, or install yt-dlp[default,deno] where Nooklet is installed."


async def check_ytdlp(data_dir: Path) -> list[CheckResult]:
    update = await trio.to_thread.run_sync(_stored_update, data_dir)
    try:
        async with calling(updates.start_of(update, data_dir)) as call:
            await call.send(FindRuntime())
            runtime: Runtime = await call.receive(Runtime)
    except Refusal as refusal:
        remedy = "Go back to the packaged one under Settings, YouTube." if update.folder else _REINSTALL
        return [CheckResult(False, str(refusal), remedy)]
    origin = "an update" if update.folder else "the packaged one"
    started = CheckResult(True, f"yt-dlp {call.version} starts. It is {origin}.", update.trouble)
    if not runtime.path:
        return [
            started,
            CheckResult(False, "yt-dlp finds no Deno that it can use, so videos lose formats.", _REINSTALL),
        ]
    return [
        started,
        CheckResult(True, f"Deno {runtime.version}, yt-dlp's JavaScript runtime, is at {runtime.path}."),
    ]


def _stored_update(data_dir: Path) -> Update:
    """There may be no database yet, and one that cannot be read is another check's finding."""
    with (
        contextlib.suppress(OSError, apsw.Error, ConfigurationFault),
        reading(data_dir / DATABASE_FILE) as db,
    ):
        return updates.in_force(tools.load_update(db))
    return Update()
