"""The actor that sends reports and replacement requests to Mylar.

A call makes Mylar search, so it is not safe to repeat. Its row is the intent: once that says `sent`,
only a check of Mylar's state moves it on, unless Mylar is known to have done nothing.
"""

import logging
from pathlib import Path

import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import ComicQuarantined, DownloadFailed
from nooklet.actors.mylar import call_states
from nooklet.actors.mylar.call_states import AdvanceMylarCall, schedule_step, with_state
from nooklet.actors.mylar.queries import look_up_issue
from nooklet.actors.notifier import events
from nooklet.library.comics import contents
from nooklet.releases.comics import ComicIdentifiers, ComicIssue
from nooklet.runtime.actor import Actor
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import Fault
from nooklet.runtime.messages import Delivery, Lane
from nooklet.runtime.text import as_text
from nooklet.services.mylar import (
    MylarClient,
    MylarHttpError,
    MylarRefused,
    MylarUnanswered,
    MylarUnreachable,
)
from nooklet.store import downloads, mylar_calls, quarantine
from nooklet.store.downloads import DownloadState
from nooklet.store.mylar_calls import NEEDS_A_PERSON, OPEN, Kind, MylarCallState, StoredMylarCall

BACKOFF = Backoff(0.0, MINUTE / 2, MINUTE, 2 * MINUTE)
_CLUES_TIMEOUT = 30.0  # for reading a corrupt archive

_MylarMessage = DownloadFailed | ComicQuarantined | AdvanceMylarCall

log = logging.getLogger(__name__)


class MylarActor(Actor[_MylarMessage]):
    """Takes each call to Mylar one step further, until it is done or needs a person."""

    # Calls take one place at most, so news is noted at once, and holds no download's subject for long.
    lane = Lane("mylar", accepts=(DownloadFailed, ComicQuarantined, AdvanceMylarCall), concurrency=2)

    def __init__(self, database: Database, configuration: Configuration) -> None:
        super().__init__(database)
        self._configuration = configuration

    async def handle(self, delivery: Delivery[_MylarMessage]) -> None:
        message = delivery.message
        call = await self._advance(message.call_id) if isinstance(message, AdvanceMylarCall) else None

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            if isinstance(message, DownloadFailed):
                self._note_failure(tx, message.download_id)
            elif isinstance(message, ComicQuarantined):
                self._note_quarantine(tx, message.item_id)
            elif call:
                self._record(tx, call)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: _MylarMessage, error: str) -> None:
        call = mylar_calls.get(tx.db, message.call_id) if isinstance(message, AdvanceMylarCall) else None
        if call and call.state in OPEN:
            why = f"Nooklet crashed repeatedly while handling it ({error})."
            self._record(tx, call_states.as_unsure(call, why))

    def _note_failure(self, tx: Transaction, download_id: str) -> None:
        mylar, download = self._configuration.current.mylar, downloads.get(tx.db, download_id)
        if not (mylar and download and download.from_mylar and download.state is DownloadState.FAILED):
            return
        earlier = mylar_calls.latest_about(tx.db, Kind.REPORT, download_id)
        if earlier and (earlier.sent_at or earlier.state in OPEN):  # a person retried it, and it failed again
            return
        call = StoredMylarCall(kind=Kind.REPORT, about=download_id, name=download.name, at=tx.now)
        if objection := call_states.why_not_report(download, mylar):
            mylar_calls.add(tx, with_state(call, MylarCallState.SKIPPED, objection))
        else:
            schedule_step(tx, mylar_calls.add(tx, call).id)

    def _note_quarantine(self, tx: Transaction, item_id: str) -> None:
        item = self._configuration.current.mylar and quarantine.get(tx.db, item_id, even_deleting=True)
        if item and not mylar_calls.latest_about(tx.db, Kind.REPLACEMENT, item_id):
            name = as_text(Path(item.source).name)
            call = StoredMylarCall(kind=Kind.REPLACEMENT, about=item_id, name=name, at=tx.now)
            schedule_step(tx, mylar_calls.add(tx, call).id)

    async def _advance(self, call_id: int) -> StoredMylarCall | None:
        """Take one step of a call, and return it as it then stands."""
        call = await self.database.read(lambda db: mylar_calls.get(db, call_id))
        if not call or call.state not in OPEN:
            return None
        if not (mylar := self._configuration.current.mylar):
            state = MylarCallState.UNSURE if call.state is MylarCallState.SENT else MylarCallState.SKIPPED
            return with_state(call, state, "Mylar was removed from the settings meanwhile.")
        client = MylarClient(mylar.url, mylar.key)
        try:
            return await (self._reconcile if call.state is MylarCallState.SENT else self._begin)(client, call)
        except Fault as fault:
            return _postponed(call, fault)

    async def _begin(self, client: MylarClient, call: StoredMylarCall) -> StoredMylarCall:
        if not (clues := await self._clues(call)):
            return with_state(call, MylarCallState.SKIPPED, "It has been retried or restored meanwhile.")
        lookup = await look_up_issue(client, clues)
        issue = lookup.found if isinstance(lookup.found, ComicIssue) else None

        def decide(tx: Transaction) -> StoredMylarCall:
            if call.kind is Kind.REPORT:
                planned = call_states.plan_report(call, lookup)
            else:
                earlier = mylar_calls.replacement_sent(tx.db, issue.id) if issue else None
                planned = call_states.plan_replacement(call, lookup, earlier)
            if planned.state is MylarCallState.SENT:
                mylar_calls.save(tx, planned := replace(planned, sent_at=tx.now))
            return planned

        planned = await self.database.write(decide)
        if planned.state is not MylarCallState.SENT:
            return planned
        try:
            return await _send(client, planned, issue)
        except (MylarUnanswered, MylarHttpError) as fault:
            return replace(planned, reason=f"{fault} Nooklet will check whether the call arrived.")
        except (MylarUnreachable, MylarRefused) as fault:
            return _postponed(call, fault)  # as it was before the intent

    async def _reconcile(self, client: MylarClient, call: StoredMylarCall) -> StoredMylarCall:
        if not call.issue_id:
            why = "no answer came, and its name does not tell which issue it is."
            return call_states.as_unsure(call, why)
        return call_states.reconcile(call, await look_up_issue(client, _clues_of_issue(call)))

    async def _clues(self, call: StoredMylarCall) -> ComicIdentifiers | None:
        """The clues to which issue a call is about. None if the call is no longer wanted."""
        if call.kind is Kind.REPORT:
            download = await self.database.read(lambda db: downloads.get(db, call.about))
            is_retried = download and download.state is not DownloadState.FAILED
            return None if is_retried else ComicIdentifiers.of_name(call.name)
        item = await self.database.read(lambda db: quarantine.get(db, call.about, even_deleting=True))
        if not item:
            return None
        if call.issue_id:
            return _clues_of_issue(call)
        archive = self._configuration.current.quarantine_dir / item.id / Path(item.source).name
        inside = ComicIdentifiers()
        with trio.move_on_after(_CLUES_TIMEOUT):
            inside = await trio.to_thread.run_sync(
                contents.read_clues, archive, trio.from_thread.check_cancelled, abandon_on_cancel=True
            )
        return ComicIdentifiers.of_name(call.name) + inside

    def _record(self, tx: Transaction, call: StoredMylarCall) -> None:
        mylar_calls.save(tx, call)
        tx.after_commit(lambda: log.info("%s: %s", call.name, call.reason))
        if call.state in OPEN:
            schedule_step(tx, call.id, BACKOFF.delay(call.tries))
        elif call.state in NEEDS_A_PERSON and (mylar := self._configuration.current.mylar):
            tx.send(events.comic_needs_attention(mylar.user_id, call.name, call.reason))


async def _send(client: MylarClient, call: StoredMylarCall, issue: ComicIssue | None) -> StoredMylarCall:
    if call.kind is Kind.REPORT:
        return call_states.after_report(call, await client.report_failure(call.name))
    assert issue
    await client.search_again(issue.id)
    # Mylar's source says OK to an annual without marking it, so that is believed only once it shows.
    return call if issue.is_annual else call_states.after_request(call)


def _clues_of_issue(call: StoredMylarCall) -> ComicIdentifiers:
    """The clues for a call whose issue is known. The names only lead to its series."""
    assert call.issue_id
    return ComicIdentifiers((call.issue_id,), (call.issue_title or call.name,))


def _postponed(call: StoredMylarCall, fault: Fault) -> StoredMylarCall:
    was_sent = call.state is MylarCallState.SENT
    what = "will check again later whether the call arrived" if was_sent else "tries again later"
    return replace(call, reason=f"{fault} Nooklet {what}.", tries=call.tries + 1)
