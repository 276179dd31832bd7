"""Inspects a result of an interactive search when a user asks. It queues nothing, and blocks nothing."""

import contextlib
import sys
from dataclasses import dataclass, field, replace
from typing import Literal

import trio
from cachetools import TTLCache

from nooklet.actors.indexer_search.indexers import FetchedNzb
from nooklet.actors.prober import DeadRelease, InspectedRelease
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.library.importing.preview import ImportPreview
from nooklet.releases.inspections import ReleaseInspection
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.faults import InfrastructureFault

TIMEOUT = 2 * MINUTE  # with the wait for its turn
_KEPT_NZB_BYTES = 16 << 20
_KEPT_VIDEOS = 2000

ReportVerdict = Literal["passes", "lesser", "partly_wrong", "wrong", "broken", "unknown", "unchecked"]


class InspectionBusy(Exception):
    """The user's last inspection has not ended yet."""


@dataclass(frozen=True)
class ResultReport:
    """What is in a search result, with a verdict and its reason."""

    verdict: ReportVerdict
    reason: str
    inspection: ReleaseInspection = field(default_factory=ReleaseInspection)

    def judged(self, preview: ImportPreview, release: Release, slots: tuple[Slot, ...]) -> "ResultReport":
        """Return it with the verdict of the import's content checks, if it has none yet. Blocking."""
        if self.verdict != "unchecked":
            return self
        forecast = preview.forecast(release, slots, self.inspection, accepts_lesser=False)
        if wrong := forecast.rejection:
            return replace(self, verdict="lesser" if wrong.kind == "lesser" else "wrong", reason=wrong.reason)
        if forecast.left_out:
            reason = " ".join(each.reason for each in forecast.left_out)
            return replace(self, verdict="partly_wrong", reason=reason)
        if forecast.doubt:
            return replace(self, verdict="unknown", reason=forecast.doubt)
        return replace(self, verdict="passes", reason="Nothing in it contradicts its name or the catalogue.")


class ResultInspector:
    """Runs users' inspections one at a time, so that requests keep the other probes.

    It keeps the latest NZBs and findings for an hour, since each NZB counts against an indexer's quota.
    """

    def __init__(self, deps: RequestDependencies) -> None:
        self._deps = deps
        self._turn = trio.StrictFIFOLock()
        self._waiting_users: set[int] = set()
        self._nzbs = TTLCache[Release, FetchedNzb](
            _KEPT_NZB_BYTES, HOUR, getsizeof=lambda nzb: sys.getsizeof(nzb.content)
        )
        self._reports = TTLCache[Release, ResultReport](
            _KEPT_VIDEOS, HOUR, getsizeof=lambda report: len(report.inspection.videos) + 1
        )

    async def nzb_of(self, release: Release) -> FetchedNzb:
        """Return the NZB that an inspection kept, or else fetch it."""
        return self._nzbs.get(release) or await self._deps.indexers.fetch(release)

    async def inspect(self, release: Release, user_id: int) -> ResultReport:
        """Return what is in a release, checked against no title. Raises a Fault, or InspectionBusy."""
        if report := self._reports.get(release):
            return report
        if user_id in self._waiting_users:
            raise InspectionBusy("Another release is being inspected for you. Try again when that is done.")
        self._waiting_users.add(user_id)
        try:
            with trio.move_on_after(TIMEOUT):
                async with self._turn:
                    return self._reports.get(release) or await self._inspect(release)
        finally:
            self._waiting_users.remove(user_id)
        raise InfrastructureFault("The inspection took too long. Try again when less is downloading.")

    async def _inspect(self, release: Release) -> ResultReport:
        nzb = await self.nzb_of(release)
        with contextlib.suppress(ValueError):  # it is larger than the cache
            self._nzbs[release] = nzb
        verdict = await self._deps.prober.inspect(nzb.content, release.name, nzb.password)
        if isinstance(verdict, DeadRelease):
            return ResultReport("wrong" if verdict.is_wrong_content else "broken", verdict.reason)
        if not isinstance(verdict, InspectedRelease):
            raise InfrastructureFault(verdict.reason)
        found = verdict.inspection
        if not any(each.media for each in found.videos):
            return ResultReport("unknown", "None of its videos can be read before the download.", found)
        report = ResultReport("unchecked", "A search by words has no title to check it against.", found)
        if all(each.media for each in found.videos):  # or else another try may read more
            self._reports[release] = report
        return report
