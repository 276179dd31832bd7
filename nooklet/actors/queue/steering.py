"""What people ask of a download, as transactions. Each raises NotAllowed if its state forbids it."""

from msgspec.structs import replace

from nooklet.actors.messages import FetchNzb, FinalizeDownload, RetryImport, StopForRemoval
from nooklet.actors.queue import lifecycle
from nooklet.actors.queue.lifecycle import NotAllowed
from nooklet.actors.queue.ordering import Place, reorder
from nooklet.releases.questions import Answer, Question
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit, downloads, library_files, queue_pauses, reviews
from nooklet.store.downloads import FINALIZING, Download, Priority, State
from nooklet.store.queue_pauses import EVERYONE


class NoSuchDownload(LookupError):
    pass


def require(tx: Transaction, download_id: str) -> Download:
    if not (download := downloads.get(tx.db, download_id)):
        raise NoSuchDownload(download_id)
    if download.removing:
        raise NotAllowed("This download is being removed.")
    return download


def try_again(tx: Transaction, download: Download) -> None:
    # Under its key, a message that is waiting for its time becomes due now.
    if download.state is State.FAILED:
        audit.record(tx, download.user_id, "download.retried", download.name)
        download = lifecycle.retry(download, downloads.last_position(tx.db) + 1)
    elif download.state is State.PAUSED:
        download = lifecycle.resume(download)
    elif download.reason is None and download.state not in (State.GRABBING, State.QUEUED):
        raise NotAllowed("This download has not failed, and it is not waiting.")
    elif download.state in FINALIZING:
        tx.send(FinalizeDownload(download.id), key=download.id)
    elif download.awaits_import:
        tx.send(RetryImport(download.id), key=download.id)
        if download.state is not State.IMPORTING:
            download = lifecycle.step(download, State.IMPORTING)
    if download.awaits_nzb:
        tx.send(FetchNzb(download.id), key=download.id)
    downloads.save(tx, lifecycle.end_wait(download))


def answer(tx: Transaction, download: Download, question: Question, given: Answer) -> None:
    if reviews.open_question(tx.db, download.id) != question:
        raise NotAllowed("This question has just been answered, or has changed.")
    reviews.record_answer(tx, download.id, given)
    audit.record(
        tx,
        download.user_id,
        "download.rejected" if given.is_rejection else "download.reviewed",
        download.name,
    )
    try_again(tx, download)


def begin_removal(tx: Transaction, download_id: str, *, keep_files: bool) -> None:
    """Asking twice is harmless, and tries again at once."""
    if not (download := downloads.get(tx.db, download_id)):
        raise NoSuchDownload(download_id)
    being_placed = download.reason is None and library_files.of_download(tx.db, download_id)
    if download.awaits_import and being_placed:
        raise NotAllowed("Its files are moving into the library right now.")
    downloads.save(tx, lifecycle.step(download, State.REMOVING))
    tx.send(StopForRemoval(download_id, keep_files and not download.staging))


def move(tx: Transaction, download: Download, place: Place, among: int) -> None:
    _require_turn(download)
    shown = [each for each in downloads.open_ones(tx.db) if among in (EVERYONE, each.user_id)]
    unchanged = set(shown)
    for index, each in enumerate(reorder(shown, download, place)):
        if index and each.state is State.FETCHING:  # it makes way, and keeps its progress
            each = lifecycle.step(each, State.QUEUED)
        if each not in unchanged:
            downloads.save(tx, each)


def set_priority(tx: Transaction, download: Download, priority: Priority) -> None:
    _require_turn(download)
    downloads.save(tx, replace(download, priority=priority))
    make_way(tx)


def set_paused(tx: Transaction, whose: int, *, paused: bool, is_admin: bool) -> None:
    if not paused and EVERYONE in queue_pauses.paused(tx.db):
        if not is_admin:
            raise NotAllowed("An administrator has paused everyone's downloads.")
        queue_pauses.set_paused(tx, EVERYONE, paused=False)
    queue_pauses.set_paused(tx, whose, paused=paused)
    make_way(tx)


def make_way(tx: Transaction) -> None:
    """End a transfer whose queue is paused, or that stands before a forced download."""
    waiting, paused = downloads.next_to_fetch(tx.db, tx.now), queue_pauses.paused(tx.db)
    forced = waiting is not None and waiting.priority is Priority.FORCE
    for running in downloads.in_state(tx.db, State.FETCHING):
        if running.priority is not Priority.FORCE and (forced or paused & {EVERYONE, running.user_id}):
            downloads.save(tx, lifecycle.step(running, State.QUEUED))


def _require_turn(download: Download) -> None:
    if not download.has_turn:
        raise NotAllowed(f"A download that is {download.state} has no place in the line.")
