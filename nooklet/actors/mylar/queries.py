"""Reads Mylar's state: which issue a comic is, what Mylar is working on, and whether it is set up right."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import trio

from nooklet.actors.checks import CheckResult
from nooklet.releases import comics
from nooklet.releases.comics import ComicIdentifiers, ComicIssue, UnmatchedComic
from nooklet.runtime.clock import DAY
from nooklet.runtime.faults import Fault
from nooklet.services.mylar import FailureHandling, HistoryEntry, MylarClient, MylarRefused, MylarSeries
from nooklet.settings import Settings
from nooklet.store.config import MylarConnection

# An issue whose file is corrupt stays Snatched for ever. A day also covers a Mylar in another time zone.
SNATCH_GRACE = DAY
_FILED = ("Post-Processed", "Downloaded")
_MAX_IDS = 5
_TEST_RELEASE = "Nooklet.is.testing.its.settings"
_UNCHECKED_SETTINGS = (
    "Mylar's API does not show failed_auto (Enable Automatic-Retry for Failed Downloads). Keep that on, or it"
    " will not search again. Give its SABnzbd client an administrator's key, and no post-processing script."
)


@dataclass(frozen=True)
class IssueLookup:
    """The issue that a comic was matched to, if any, and Mylar's history at that moment."""

    found: ComicIssue | UnmatchedComic
    history: list[HistoryEntry]

    def snatched_at(self, issue: ComicIssue) -> str:
        """When Mylar last sent a release of it to a downloader, in Mylar's words."""
        own = (each for each in self.history if each.issue_id == issue.id and each.status == "Snatched")
        return max((each.added or "" for each in own), default="")


async def look_up_issue(client: MylarClient, clues: ComicIdentifiers) -> IssueLookup:
    """Find a comic's issue in Mylar. Only the series that the clues lead to are read."""
    watched, history = await client.series(), await client.history()
    snatched_in = {each.series_id for each in history if each.issue_id in clues.ids}

    async def issues_of(titles: tuple[str, ...]) -> list[ComicIssue]:
        keys = {key for title in titles for key in comics.possible_series(title)}

        def fits(series: MylarSeries) -> bool:
            return series.id in snatched_in or comics.series_key(series.name or "") in keys

        fitting = await trio.to_thread.run_sync(lambda: list(filter(fits, watched)))
        return [issue for series in fitting for issue in await client.issues(series)]

    issues = await issues_of(clues.names)
    lacking = sorted(set(clues.ids) - {issue.id for issue in issues})[:_MAX_IDS]
    if titles := [title for each in lacking if (title := await client.series_name_of(each))]:
        issues = await issues_of((*clues.names, *titles))
    return IssueLookup(await trio.to_thread.run_sync(comics.match_issue, clues, issues), history)


async def comics_in_progress(
    settings: Settings, files: Sequence[Path], grace: float = SNATCH_GRACE
) -> dict[Path, str]:
    """Find those of `files` that Mylar may be working on, or is about to, each with a sentence that says so.

    Mylar's API does not show its post-processing, but its history shows what it has snatched and not yet
    filed. This makes one call at most.
    """
    if not settings.mylar or not files:
        return {}
    try:
        history = await MylarClient(settings.mylar.url, settings.mylar.key).history()
    except Fault as fault:
        return dict.fromkeys(files, f"Mylar may be working on it. {fault}")
    return await trio.to_thread.run_sync(
        lambda: _match_snatches(files, _pending_snatches(history, time.time(), grace))
    )


def _pending_snatches(history: Sequence[HistoryEntry], now: float, grace: float) -> list[HistoryEntry]:
    filed: dict[str | None, str] = defaultdict(str)
    for entry in history:
        if entry.status in _FILED and entry.issue_id:
            filed[entry.issue_id] = max(filed[entry.issue_id], entry.added or "")
    snatches = (each for each in history if each.status == "Snatched")
    unfiled = (each for each in snatches if (each.added or "") > filed[each.issue_id])
    return [each for each in unfiled if _is_recent(each, now, grace)]


def _is_recent(entry: HistoryEntry, now: float, grace: float) -> bool:
    try:
        return abs(now - datetime.fromisoformat(entry.added or "").timestamp()) < grace
    except (ValueError, OverflowError):
        return False


def _match_snatches(files: Sequence[Path], pending: Sequence[HistoryEntry]) -> dict[Path, str]:
    by_id = {entry.issue_id: entry for entry in pending}
    by_series: dict[str, dict[str | None, HistoryEntry]] = defaultdict(dict)
    for entry in pending:
        by_series[comics.series_key(entry.series or "")][comics.number_key(entry.number or "")] = entry

    def snatch_of(name: str) -> HistoryEntry | None:
        found = [by_id.get(issue_id) for issue_id in comics.issue_ids(name)]
        for key, rest in comics.possible_series(name).items():
            if numbers := by_series.get(key):
                number = comics.parse_after_series(rest).number  # a pack has none, and may hold any
                found.append(numbers.get(number) if number else next(iter(numbers.values())))
        return next(filter(None, found), None)

    return {
        file: f"Mylar snatched {snatch.series} #{snatch.number} recently, and has not post-processed it yet."
        for file in (files if pending else ())
        if (snatch := snatch_of(file.name) or snatch_of(file.parent.name))
    }


async def check_mylar(mylar: MylarConnection) -> list[CheckResult]:
    """Test the link to Mylar, for `nooklet doctor` and the Test button.

    Its settings cannot be read, but its answer to the report of a made-up release shows one.
    """
    client = MylarClient(mylar.url, mylar.key)
    try:
        watched = await client.series()
        handling = await client.report_failure(_TEST_RELEASE, briefly=True)
    except MylarRefused as fault:
        remedy = (
            "Turn on api_enabled in Mylar (Web Interface, Enable API), and copy its address and key again."
        )
        return [CheckResult(False, str(fault), remedy)]
    except Fault as fault:
        remedy = "Check the address and its port (usually 8090), and that Mylar runs."
        return [CheckResult(False, str(fault), remedy)]
    answers = CheckResult(True, f"Mylar answers at {mylar.url}, and watches {len(watched)} series.")
    if handling is FailureHandling.OFF:
        remedy = (
            "In Mylar, turn on failed_download_handling (Enable Failed Download Handling) and failed_auto."
        )
        return [answers, CheckResult(False, "Mylar ignores reports of failed downloads.", remedy)]
    return [answers, CheckResult(True, "Mylar's failed_download_handling is on.", _UNCHECKED_SETTINGS)]
