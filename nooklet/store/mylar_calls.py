"""The failures reported to Mylar, and the replacements asked of it."""

from enum import StrEnum

import apsw
from msgspec import Struct
from msgspec.structs import replace

from nooklet.runtime.database import Transaction
from nooklet.store import rows


class Kind(StrEnum):
    """What a call tells Mylar."""

    REPORT = "report"
    REPLACEMENT = "replacement"


class MylarCallState(StrEnum):
    """How far a call to Mylar has got."""

    WAITING = "waiting"  # nothing has reached Mylar
    SENT = "sent"  # the intent is recorded, and the outcome is not
    DONE = "done"
    SKIPPED = "skipped"
    # These three are left to a person.
    UNMATCHED = "unmatched"
    REFUSED = "refused"
    UNSURE = "unsure"


OPEN = (MylarCallState.WAITING, MylarCallState.SENT)
NEEDS_A_PERSON = (MylarCallState.UNMATCHED, MylarCallState.REFUSED, MylarCallState.UNSURE)
ABOUT_TO = "Mylar is about to be asked."


class StoredMylarCall(Struct, frozen=True, kw_only=True):
    """One report to Mylar, or one request for a replacement."""

    id: int = 0
    kind: Kind
    about: str  # the id of a download, or of an item in quarantine
    name: str  # of the job or the file
    state: MylarCallState = MylarCallState.WAITING
    reason: str = ABOUT_TO
    issue_id: str | None = None
    issue_title: str | None = None
    candidates: str = "[]"  # issues, as JSON
    # How the issue stood just before the call, which tells afterwards whether that arrived.
    status_before: str | None = None
    snatched_before: str | None = None
    insisted: bool = False  # a person wants it sent, though it may be a second time
    tries: int = 0  # in this state
    sent_at: float | None = None
    at: float


def add(tx: Transaction, call: StoredMylarCall) -> StoredMylarCall:
    return replace(call, id=rows.insert(tx.db, "mylar_calls", call))


def save(tx: Transaction, call: StoredMylarCall) -> None:
    rows.save(tx.db, "mylar_calls", replace(call, at=tx.now))


def get(db: apsw.Connection, call_id: int) -> StoredMylarCall | None:
    return rows.select_one(db, StoredMylarCall, "FROM mylar_calls WHERE id = ?", (call_id,))


def latest_about(db: apsw.Connection, kind: Kind, about: str) -> StoredMylarCall | None:
    rest = "FROM mylar_calls WHERE kind = ? AND about = ? ORDER BY id DESC"
    return rows.select_one(db, StoredMylarCall, rest, (kind, about))


def replacement_sent(db: apsw.Connection, issue_id: str) -> StoredMylarCall | None:
    rest = "FROM mylar_calls WHERE kind = ? AND issue_id = ? AND sent_at IS NOT NULL ORDER BY id"
    return rows.select_one(db, StoredMylarCall, rest, (Kind.REPLACEMENT, issue_id))


def open_calls(db: apsw.Connection) -> list[StoredMylarCall]:
    return rows.select(db, StoredMylarCall, "FROM mylar_calls WHERE state IN (?, ?)", OPEN)


def postponed(db: apsw.Connection) -> tuple[int, int | None, str | None]:
    """Return how many calls await another try, and the id and the reason of the oldest."""
    count, oldest, reason = db.execute(
        "SELECT count(*), min(id), reason FROM mylar_calls WHERE tries > 0"
    ).get
    return count, oldest, reason


def newest(db: apsw.Connection, limit: int = 100, offset: int = 0) -> list[StoredMylarCall]:
    return rows.select(
        db, StoredMylarCall, "FROM mylar_calls ORDER BY id DESC LIMIT ? OFFSET ?", (limit, offset)
    )


def count(db: apsw.Connection) -> int:
    return rows.count(db, "FROM mylar_calls")


def sentence_for(db: apsw.Connection, item_id: str) -> str | None:
    """Return a sentence on what became of the replacement of a quarantined item."""
    call = latest_about(db, Kind.REPLACEMENT, item_id)
    return call.reason if call else None
