"""One round, for the daemon and for `nooklet cleanup`."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path

import apsw

from nooklet.actors.mylar import hands_off
from nooklet.library.cleanup import acting, judging
from nooklet.library.cleanup.grounds import Finding, Grounds, resolved
from nooklet.runtime.drive import Drive
from nooklet.runtime.timekeeper import Timekeeper
from nooklet.settings import Settings
from nooklet.store import downloads
from nooklet.usenet.filenames import is_comic

_BATCH = 25  # Mylar is asked again after so many actions


def busy_folders(db: apsw.Connection) -> list[str]:
    return [path for each in downloads.with_data(db) for path in (each.staging, each.folder) if path]


class Round:
    def __init__(
        self, settings: Settings, busy: Callable[[], Awaitable[list[str]]], time: Timekeeper | None = None
    ) -> None:
        self._settings, self._busy, self._time = settings, busy, time
        self._drive = Drive("A download or library folder")

    async def grounds(
        self,
        folders: Iterable[Path | str],
        libraries: Iterable[Path | str],
        settle: float,
        *,
        unattended: bool,
    ) -> Grounds:
        """Unattended, a file that was only just moved in waits too."""
        settings, settle = self._settings, self._apparent(settle)
        others = (*(shelf.path for shelf in settings.shelves), settings.work_dir, settings.youtube_work_dir)

        def resolve() -> Grounds:
            proof = resolved(libraries)
            [data_dir] = resolved([settings.data_dir])
            return Grounds(
                resolved(folders), proof, (*proof, *resolved(others)), data_dir, settle, unattended
            )

        return await self._drive.run(resolve)

    async def findings(self, grounds: Grounds, *, apply: bool) -> AsyncIterator[Finding]:
        """Raises a Fault if a folder is missing or silent."""
        if apply:
            await self._drive.run(partial(acting.resume, grounds))
        found = await self._drive.run(partial(judging.survey, grounds, await self._busy_now()))
        due = [finding for finding in found if finding.outcome != "kept"]
        size = _BATCH if apply else len(due) + 1
        for start in range(0, len(due), size):
            batch = due[start : start + size]
            comics = [each.file.path for each in batch if is_comic(each.file.path.name)]
            grace = self._apparent(hands_off.GRACE)
            claims = await hands_off.reasons(self._settings, comics, grace) if comics else {}
            for finding in batch:
                if claim := claims.get(finding.file.path):
                    yield finding.kept(claim)
                else:
                    yield await self._carry_out(grounds, finding) if apply else finding
        for finding in found:
            if finding.outcome == "kept":
                yield finding

    def _apparent(self, age: float) -> float:
        """How old a file must look to be surely `age` old, as the clock may have been set forward."""
        return self._time.now() - self._time.surely_ago(age) if self._time and age else age

    async def _carry_out(self, grounds: Grounds, finding: Finding) -> Finding:
        if any(map(finding.file.path.is_relative_to, await self._busy_now())):
            return finding.kept(judging.AT_WORK)
        categories = self._settings.preferences.categories
        return await self._drive.run(partial(acting.carry_out, grounds, finding, categories))

    async def _busy_now(self) -> tuple[Path, ...]:
        folders = await self._busy()
        return await self._drive.run(lambda: resolved(folders))
