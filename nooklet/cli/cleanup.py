"""The `cleanup` command, which removes downloads that are proven to be in the library."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import apsw
import trio

from nooklet.actors.configuration import with_stored_settings
from nooklet.actors.janitor.actor import CleanupRound, busy_folders
from nooklet.library.cleanup.model import DEFAULT_SETTLE_SECONDS
from nooklet.runtime.faults import ConfigurationFault
from nooklet.runtime.text import as_text, printable
from nooklet.settings import Settings, load_settings
from nooklet.store.data_folder import DATABASE_FILE, reading

_DRY_RUN_LABELS = {"proven": "would remove", "corrupt": "would quarantine"}


async def cleanup(
    folders: Sequence[Path], libraries: Sequence[Path], settle: float | None, *, apply: bool
) -> None:
    settings = await trio.to_thread.run_sync(with_stored_settings, load_settings(os.environ))
    cleanup_round = CleanupRound(settings, partial(trio.to_thread.run_sync, _busy_folders, settings))
    settle = DEFAULT_SETTLE_SECONDS if settle is None else settle
    scope = await cleanup_round.scope(folders, libraries, settle, unattended=False)
    counts: Counter[str] = Counter()
    async for finding in cleanup_round.findings(scope, apply=apply):
        counts[word := _DRY_RUN_LABELS.get(finding.outcome, finding.outcome)] += 1
        path, reason = (printable(as_text(str(each))) for each in (finding.file.path, finding.reason))
        print(f"{word}: {path}\n  {reason}", flush=True)
    summary = ", ".join(f"{word} {count}" for word, count in counts.items()) or "no comic or video is there"
    print(f"\n{summary.capitalize()}.", *(() if apply else ["Nothing was changed: add --apply to do this."]))


def _busy_folders(settings: Settings) -> list[str]:
    path = settings.data_dir / DATABASE_FILE
    try:
        if path.exists():
            with reading(path) as db:
                return busy_folders(db)
    except (OSError, apsw.Error) as error:
        raise ConfigurationFault(f"Cannot read the unfinished downloads in {path}: {error}.") from error
    return []
