"""The states of a call to Mylar: what to send, what came of it, and what a person may do about it.

A function that takes `tx` is a part of one transaction. Every other is pure.
"""

import msgspec
from msgspec.structs import replace

from nooklet.actors.mylar.queries import IssueLookup
from nooklet.releases.comics import ComicIssue, UnmatchedComic
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause
from nooklet.runtime.messages import Command
from nooklet.services.mylar import FailureHandling
from nooklet.store import mylar_calls
from nooklet.store.config import MylarConnection
from nooklet.store.downloads import Download
from nooklet.store.mylar_calls import Kind, MylarCallState, StoredMylarCall

_MAX_LOOKUPS = 3  # of Mylar's state, after a call whose answer did not come
_MAX_CANDIDATES = 20
_OWNED = ("Downloaded", "Archived")
_UNWANTED = ("Skipped", "Ignored")
_NO_NEW_SEARCH = "Mylar rejected the release, but does not search again: turn on its failed_auto."
_REPORT_OUTCOMES = {
    FailureHandling.SEARCHING: (MylarCallState.DONE, "Mylar rejected the release, and searched again."),
    FailureHandling.REJECTED: (MylarCallState.DONE, _NO_NEW_SEARCH),
    FailureHandling.OFF: (
        MylarCallState.REFUSED,
        "Mylar ignored the report: turn on its failed_download_handling.",
    ),
    FailureHandling.UNKNOWN_RELEASE: (
        MylarCallState.REFUSED,
        "Mylar does not know this release, or it is of a story arc or a one-off. Mark it Failed in Mylar.",
    ),
}


class AdvanceMylarCall(Command, frozen=True):
    """The Mylar actor's message to itself, to take the next step of a call."""

    call_id: int

    @property
    def subject(self) -> str:
        return "mylar"  # one at a time, so that each sees what the one before it did


def schedule_step(tx: Transaction, call_id: int, delay: float = 0) -> None:
    tx.send(AdvanceMylarCall(call_id), due=tx.now + delay, key=str(call_id))


def with_state(call: StoredMylarCall, state: MylarCallState, reason: str) -> StoredMylarCall:
    return replace(call, state=state, reason=reason, tries=0)


def candidates_of(call: StoredMylarCall) -> list[ComicIssue]:
    return msgspec.json.decode(call.candidates, type=list[ComicIssue])


def why_not_report(download: Download, mylar: MylarConnection) -> str | None:
    """The reason not to report a failed download, if any.

    Mylar knows a report by its name alone, so only the very job that it sent may be reported.
    """
    if download.user_id != mylar.user_id:
        return "It was added with another user's key than the one that Mylar is set to use."
    if mylar.categories and (download.category or "").lower() not in map(str.lower, mylar.categories):
        return f"Its category, {download.category or 'none'}, is not one of Mylar's."
    if download.cause is not Cause.CONTENT or download.awaits_nzb:
        return f"The release is not at fault, so Mylar keeps it. {download.reason}"
    return None


def plan_report(call: StoredMylarCall, lookup: IssueLookup) -> StoredMylarCall:
    """Decide whether to send a report. Mylar finds the issue by the release's name, so Nooklet need not."""
    found = lookup.found
    if isinstance(found, UnmatchedComic):
        snatched = [each for each in found.candidates if each.status == "Snatched"]
        if len(snatched) != 1:
            return _as_sent(replace(call, issue_id=None, issue_title=None))
        found = snatched[0]
    call = _with_issue(call, found, lookup)
    if found.status in _OWNED + _UNWANTED:  # a report would undo that
        return with_state(call, MylarCallState.SKIPPED, f"Mylar has {found.title} as {found.status} by now.")
    return _as_sent(call)


def plan_replacement(
    call: StoredMylarCall, lookup: IssueLookup, earlier: StoredMylarCall | None
) -> StoredMylarCall:
    """Decide whether to ask for a replacement.

    `earlier` is the request that has gone out for the same issue.
    """
    found = lookup.found
    if isinstance(found, UnmatchedComic):
        offered = msgspec.json.encode(found.candidates[:_MAX_CANDIDATES]).decode()
        reason = f"{found.reason} No replacement is asked for until you pick its issue."
        call = replace(call, candidates=offered, issue_id=None, issue_title=None)
        return with_state(call, MylarCallState.UNMATCHED, reason)
    call = _with_issue(call, found, lookup)
    if found.status in _OWNED:
        return with_state(call, MylarCallState.SKIPPED, f"Mylar has {found.title} already.")
    if earlier and not call.insisted:
        reason = f"Mylar was asked for {found.title} before, for {earlier.name}."
        return with_state(call, MylarCallState.SKIPPED, reason)
    return _as_sent(call)


def after_report(call: StoredMylarCall, handling: FailureHandling) -> StoredMylarCall:
    return with_state(call, *_REPORT_OUTCOMES[handling])


def after_request(call: StoredMylarCall) -> StoredMylarCall:
    return with_state(call, MylarCallState.DONE, f"Mylar was asked for another copy of {call.issue_title}.")


def reconcile(call: StoredMylarCall, lookup: IssueLookup) -> StoredMylarCall:
    """Judge by Mylar's state whether a call arrived. No sign of it is no proof that it never will."""
    issue = lookup.found
    if isinstance(issue, UnmatchedComic):
        return as_unsure(call, "Mylar no longer lists its issue.")
    if lookup.snatched_at(issue) != call.snatched_before:
        return with_state(call, MylarCallState.DONE, f"Mylar has snatched {issue.title} again.")
    has_changed = issue.status != call.status_before
    if issue.status in ("Wanted", *_OWNED) and (has_changed or call.kind is Kind.REPLACEMENT):
        return with_state(call, MylarCallState.DONE, f"Mylar now has {issue.title} as {issue.status}.")
    if call.tries + 1 < _MAX_LOOKUPS:  # Failed may be on its way to Wanted
        return replace(call, tries=call.tries + 1)
    if issue.status == "Failed" and has_changed and call.kind is Kind.REPORT:
        return with_state(call, MylarCallState.DONE, _NO_NEW_SEARCH)
    return as_unsure(call, f"{issue.title} is still {issue.status} there.")


def as_unsure(call: StoredMylarCall, why: str) -> StoredMylarCall:
    reason = f"Mylar may not have acted on it: {why} Look in Mylar; Nooklet does not send it again by itself."
    return with_state(call, MylarCallState.UNSURE, reason)


def can_pick(call: StoredMylarCall) -> bool:
    return call.state is MylarCallState.UNMATCHED


def can_resend(call: StoredMylarCall) -> bool:
    was_passed_over = call.kind is Kind.REPLACEMENT and call.state is MylarCallState.SKIPPED
    return was_passed_over or call.state in (MylarCallState.REFUSED, MylarCallState.UNSURE)


def pick_issue(tx: Transaction, call: StoredMylarCall, issue_id: str) -> StoredMylarCall:
    """Say which issue a call is about. Any will do, not only a candidate. It is still asked for only once."""
    title = next((each.title for each in candidates_of(call) if each.id == issue_id), None)
    return _reopen(tx, replace(call, issue_id=issue_id, issue_title=title))


def resend(tx: Transaction, call: StoredMylarCall) -> StoredMylarCall:
    return _reopen(tx, replace(call, insisted=True))


def retry_open_calls(tx: Transaction) -> None:
    """Try each open call again now, as the settings have changed."""
    for call in mylar_calls.open_calls(tx.db):
        schedule_step(tx, call.id)


def _reopen(tx: Transaction, call: StoredMylarCall) -> StoredMylarCall:
    mylar_calls.save(tx, call := with_state(call, MylarCallState.WAITING, mylar_calls.ABOUT_TO))
    schedule_step(tx, call.id)
    return call


def _with_issue(call: StoredMylarCall, issue: ComicIssue, lookup: IssueLookup) -> StoredMylarCall:
    before = {"status_before": issue.status, "snatched_before": lookup.snatched_at(issue)}
    return replace(call, issue_id=issue.id, issue_title=issue.title, candidates="[]", **before)


def _as_sent(call: StoredMylarCall) -> StoredMylarCall:
    return with_state(call, MylarCallState.SENT, "Mylar is being asked, and has not answered yet.")
