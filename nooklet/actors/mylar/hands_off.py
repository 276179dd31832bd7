"""The comics that Mylar may be working on, or is about to.

Its API does not show its post-processing. Its history does show what it has snatched and not yet filed.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import trio

from nooklet.releases.comics import names
from nooklet.runtime.clock import DAY
from nooklet.runtime.faults import Fault
from nooklet.services.mylar import Client, HistoryEntry
from nooklet.settings import Settings

# An issue whose file is corrupt stays Snatched for ever. A day also covers a Mylar in another time zone.
GRACE = DAY
_FILED = ("Post-Processed", "Downloaded")


async def reasons(settings: Settings, files: Sequence[Path], grace: float = GRACE) -> dict[Path, str]:
    """Those of `files` to leave alone for now, each with a sentence. It makes one call at most."""
    if not settings.mylar or not files:
        return {}
    try:
        history = await Client(settings.mylar.url, settings.mylar.key).history()
    except Fault as fault:
        return dict.fromkeys(files, f"Mylar may be working on it. {fault}")
    return await trio.to_thread.run_sync(lambda: _claimed(files, _expected(history, time.time(), grace)))


def _expected(history: Sequence[HistoryEntry], now: float, grace: float) -> list[HistoryEntry]:
    filed: dict[str | None, str] = defaultdict(str)
    for entry in history:
        if entry.status in _FILED and entry.issue_id:
            filed[entry.issue_id] = max(filed[entry.issue_id], entry.added or "")
    return [
        entry
        for entry in history
        if entry.status == "Snatched"
        and (entry.added or "") > filed[entry.issue_id]
        and _is_fresh(entry, now, grace)
    ]


def _is_fresh(entry: HistoryEntry, now: float, grace: float) -> bool:
    try:
        return abs(now - datetime.fromisoformat(entry.added or "").timestamp()) < grace
    except (ValueError, OverflowError):
        return False


def _claimed(files: Sequence[Path], expected: Sequence[HistoryEntry]) -> dict[Path, str]:
    by_id = {entry.issue_id: entry for entry in expected}
    by_series: dict[str, dict[str | None, HistoryEntry]] = defaultdict(dict)
    for entry in expected:
        by_series[names.series_key(entry.series or "")][names.number_key(entry.number or "")] = entry

    def claimant(name: str) -> HistoryEntry | None:
        found = [by_id.get(issue_id) for issue_id in names.issue_ids(name)]
        for key, rest in names.beginnings(name).items():
            if numbers := by_series.get(key):
                number = names.read(rest).number  # a pack has none, and may hold any
                found.append(numbers.get(number) if number else next(iter(numbers.values())))
        return next(filter(None, found), None)

    return {
        file: f"Mylar snatched {snatch.series} #{snatch.number} lately, and has not filed it yet."
        for file in (files if expected else ())
        if (snatch := claimant(file.name) or claimant(file.parent.name))
    }
