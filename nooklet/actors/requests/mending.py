"""Has plans go on when what holds them up may have been mended."""

from collections.abc import Collection
from functools import partial

from nooklet.actors.requests import stepping
from nooklet.actors.requests.means import Means
from nooklet.releases.plans.events import OutageOver, Resume
from nooklet.releases.plans.model import Setup
from nooklet.runtime.transaction import Transaction
from nooklet.settings import Settings
from nooklet.store import requests


async def resume_after_changes(means: Means) -> None:
    """A start tries every block again, as it may bring a new environment or a drive. It ends no wait."""
    before: dict[Setup, object] = {}
    with means.database.watching(
        "indexers", "servers", "preferences", "destinations", "folder_markers"
    ) as doorbell:
        while True:
            pages = _pages(means.configuration.current)
            if changed := {page for page in pages if pages[page] != before.get(page)}:
                await means.database.write(partial(carry_on if before else _resume, changed))
            before = pages
            await doorbell.wait()


def carry_on(mended: Collection[Setup], tx: Transaction) -> None:
    _resume(mended, tx)
    if "indexers" in mended or "servers" in mended:
        for request in requests.open_ones(tx.db):
            if request.plan.outage_until > tx.now:
                stepping.step(tx, request.id, OutageOver())


def _pages(settings: Settings) -> dict[Setup, object]:
    away = [each.folder for each in settings.markers if each.trouble]
    return {
        "indexers": settings.indexers,
        "servers": settings.servers,
        "storage": (settings.work_dir, settings.finished_dir, away),
        "destinations": (settings.shelves, settings.approved_roots, away),
    }


def _resume(changed: Collection[Setup], tx: Transaction) -> None:
    for request in requests.open_ones(tx.db):
        if request.plan.setup in changed and stepping.step(tx, request.id).plan.block:
            stepping.step(tx, request.id, Resume())
