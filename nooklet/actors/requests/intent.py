"""What a person's request means, given what the library holds: fetch what is missing, or else upgrade."""

from collections.abc import Collection

import apsw
from msgspec.structs import replace

from nooklet.actors.requests import surveys
from nooklet.actors.requests.surveys import Subject
from nooklet.releases import upgrades
from nooklet.releases.plans.model import Plan, Scan, Standing, Want
from nooklet.releases.titles import Slot
from nooklet.runtime.transaction import Transaction
from nooklet.store import holdings, media_files


def settle(tx: Transaction, plan: Plan, about: Subject) -> Plan:
    """Act on `plan.asked`, now that the title's folder has been scanned.

    Someone who asks for the rest of a series has not asked to have the files that they own replaced.
    """
    owned = media_files.owned(tx.db, about.title, about.holding.destination_id)
    if plan.slot.is_season:
        _monitor_the_rest(
            tx, plan, about, missing={*surveys.aired(about.title, plan.slot, tx.now)} - {*owned}
        )
    profile, is_asked = about.profile, _asks_for_upgrade(plan, about, owned, tx.now)
    is_in_vain = is_asked and profile.cutoff_resolution is None and not profile.proper_days
    note = f"The profile {profile.name} has no upgrade cutoff, so no better release was looked for."
    return replace(
        plan,
        asked=None,
        is_upgrade_asked=is_asked,
        no_upgrades=note if is_in_vain else "",
        # What an open plan has settled is looked at anew.
        wants=tuple(
            Want(want.slot, due_at=tx.now) if want.standing is Standing.OWNED and not want.is_news else want
            for want in plan.wants
        ),
    )


def to_inspect(plan: Plan, about: Subject, now: float, db: apsw.Connection) -> set[Slot]:
    """The slots whose files the plan would upgrade, should their facts be below the cutoff."""
    if about.profile.cutoff_resolution is None:
        return set()
    library = media_files.look_up(db, about.title, about.holding.destination_id)
    is_asked = _asks_for_upgrade(plan, about, library.owned, now)
    files = (file for file in library.files if upgrades.may_upgrade(file, about.profile, is_asked=is_asked))
    return {slot for file in files for slot in file.slots} & {*surveys.aired(about.title, plan.slot, now)}


def _asks_for_upgrade(plan: Plan, about: Subject, owned: Collection[Slot], now: float) -> bool:
    if plan.is_upgrade_asked or not plan.asked:
        return plan.is_upgrade_asked
    scope = surveys.aired(about.title, None if plan.asked == "series" else plan.slot, now)
    return bool(scope) and all(slot in owned for slot in scope)


def _monitor_the_rest(tx: Transaction, plan: Plan, about: Subject, missing: set[Slot]) -> None:
    """Episodes that a person has unmonitored are left out, unless the request can be for nothing else."""
    holding, exceptions = about.holding, holdings.exceptions(tx.db, about.holding.id)
    unmonitored = {slot for slot in missing if not holding.monitors(slot, exceptions)}
    under_way = {want.slot for want in plan.wants} if plan.scan is Scan.DONE else set()
    if missing <= unmonitored | under_way:
        for slot in unmonitored:
            holdings.set_monitored(tx, holding.id, slot, monitored=True)
