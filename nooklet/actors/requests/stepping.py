"""One step of a plan, as part of a transaction: its new state, its attempts and its news."""

import dataclasses
import logging

from nooklet.actors.messages import Announcement, ClearRuledOut
from nooklet.actors.requests import intent, surveys
from nooklet.actors.requests.surveys import Subject
from nooklet.releases.plans.events import Event, Fate, Miss, Scanned, Submitted, Survey
from nooklet.releases.plans.model import Phase, Plan, Scan, Standing
from nooklet.releases.plans.status import status
from nooklet.releases.plans.transitions import Refused, advance
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.transaction import Transaction
from nooklet.store import attempts, audit, candidates, requests
from nooklet.store.attempts import Attempt
from nooklet.store.requests import Request

log = logging.getLogger(__name__)


def step(tx: Transaction, request_id: int, event: Event | None = None) -> Request:
    """Take a survey, so that `event` meets the world as it is now. Raises Refused."""
    if (request := requests.with_plan(tx.db, request_id)) is None:
        raise Refused("This request no longer exists.")
    about = surveys.subject(tx.db, request.holding_id)
    plan = request.plan
    if plan.asked and plan.phase is Phase.OPEN and (plan.scan is Scan.DONE or event == Scanned()):
        plan = intent.settle(tx, plan, about)
    survey = before = surveys.survey(tx.db, dataclasses.replace(request, plan=plan), about, tx.now)
    if isinstance(event, Submitted):  # or the plan would take its own new download for another's
        others = {key: fetch for key, fetch in survey.fetches.items() if key != event.download_id}
        before = dataclasses.replace(survey, fetches=others)
    plan = advance(plan, before, tx.now)
    if event:
        plan = advance(advance(plan, event, tx.now), survey, tx.now)
    _close_attempts(tx, request_id, survey)
    is_freed = event is None and request.plan.block and not request.plan.blocker  # its download went on
    if (is_freed or isinstance(event, Submitted | Miss)) and not plan.block:
        requests.note_block(tx, request_id, None)
    if plan != request.plan:
        requests.save_plan(tx, request_id, plan)
        _tell(tx, request, plan, about)
        if plan.is_closed and survey.has_leftovers:
            tx.send(ClearRuledOut(request_id))
    return dataclasses.replace(request, plan=plan)


def label(title: Title, slot: Slot) -> str:
    if slot == FILM:
        return title.label
    return f"{title.name}, season {slot.season}" if slot.is_season else f"{title.name} {slot.code}"


def _close_attempts(tx: Transaction, request_id: int, survey: Survey) -> None:
    for attempt in attempts.of_request(tx.db, request_id):
        fetch = survey.fetches.get(attempt.download_id)
        if attempt.outcome != "pending":
            if fetch and fetch.fate is Fate.IMPORTED and attempt.outcome != "imported":  # it was retried
                _note_import(tx, attempt)
            continue
        if fetch is None:
            attempts.close(tx, attempt.download_id, "removed", None)
            candidates.conclude(tx, attempt, "excluded", "Its download was removed.")
        elif fetch.fate is Fate.FAILED:
            attempts.close(
                tx, attempt.download_id, "refunded" if fetch.is_refunded else "failed", fetch.reason
            )
            candidates.conclude(tx, attempt, "failed", fetch.reason or "Its download failed.")
        elif fetch.fate is Fate.IMPORTED:
            _note_import(tx, attempt)


def _note_import(tx: Transaction, attempt: Attempt) -> None:
    attempts.close(tx, attempt.download_id, "imported", None)
    candidates.conclude(tx, attempt, "imported", "It was downloaded and imported.")


def _tell(tx: Transaction, request: Request, plan: Plan, about: Subject) -> None:
    """A person hears of a plan when it has delivered or needs them, and never while it recovers."""
    name, (state, reason, _) = label(about.title, plan.slot), status(plan, tx.now)
    if plan.is_closed:
        audit.record(tx, plan.stopped_by or request.user_id, f"request.{state}", name)
        tx.after_commit(lambda: log.info("%s: %s", name, reason))
    if plan.phase is Phase.SUCCEEDED and any(want.is_news for want in plan.wants):
        tx.send(Announcement(request.user_id, "ready", f"{name} is ready", reason))
    elif _is_new_block(request.plan, plan) and requests.note_block(tx, request.id, _block_key(plan)):
        tx.send(Announcement(request.user_id, "attention", f"{name} needs you", reason))


def _is_new_block(before: Plan, after: Plan) -> bool:
    has_moved = before.blocker and after.blocker and before.setup != after.setup
    return bool(after.block and (has_moved or not before.block))


def _block_key(plan: Plan) -> str | None:
    """What stays the same while a block does. Its reason may hold a changing number."""
    stuck = (want.download_id for want in plan.wants if want.standing is Standing.STUCK)
    return plan.setup if plan.blocker else next(stuck)
