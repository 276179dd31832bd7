"""The Usenet queue and its history, the queue's pauses, and each download's encrypted NZB and passwords."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple, cast

import apsw
import msgspec
from msgspec import Struct

from nooklet.releases.matching import folded
from nooklet.releases.titles import Slot
from nooklet.runtime import codec
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause
from nooklet.store import rows, text_search
from nooklet.store.vault import Vault
from nooklet.usenet.manifest import Route

EVERYONE = 0  # in place of a user's id
REQUESTED_TOPIC = "downloads/requested"  # to watch only the downloads that a request may await


def paused_users(db: apsw.Connection) -> set[int]:
    return {user_id for (user_id,) in db.execute("SELECT user_id FROM queue_pauses")}


def set_paused(tx: Transaction, user_id: int, *, paused: bool) -> None:
    if paused:
        tx.db.execute("INSERT OR IGNORE INTO queue_pauses VALUES (?)", (user_id,))
    else:
        tx.db.execute("DELETE FROM queue_pauses WHERE user_id = ?", (user_id,))


class DownloadState(StrEnum):
    """The state of a download. `actors/queue` has the steps between them."""

    GRABBING = "grabbing"  # its NZB is being fetched
    QUEUED = "queued"
    PAUSED = "paused"
    FETCHING = "fetching"
    REPAIRING = "repairing"
    EXTRACTING = "extracting"
    IMPORTING = "importing"
    IN_REVIEW = "in_review"  # its import waits for a person's answer
    REJECTED = "rejected"  # its import was refused for its content, and its files are kept
    IMPORTED = "imported"
    COMPLETED = "completed"  # its files are in the finished folder, for its caller to import
    FAILED = "failed"
    REMOVING = "removing"


FINALIZING = (DownloadState.REPAIRING, DownloadState.EXTRACTING)
AWAITING_IMPORT = (DownloadState.IMPORTING, DownloadState.IN_REVIEW, DownloadState.REJECTED)
AWAITING_TRANSFER = (
    DownloadState.GRABBING,
    DownloadState.QUEUED,
    DownloadState.PAUSED,
    DownloadState.FETCHING,
)


class SpaceShortage(StrEnum):
    """Why there is no disk space for a queued download."""

    IN_USE = "in-use"  # by other downloads
    BLOCKED = "blocked"


class Priority(IntEnum):
    """A download's priority, with SABnzbd's values."""

    LOW = -1
    NORMAL = 0
    HIGH = 1
    FORCE = 2


DEFAULT_DESTINATIONS = 0


class ImportFolders(Struct, frozen=True):
    """Where a download is imported. The folders are those of when it was added."""

    movies: str
    tv: str
    other: str
    as_posted: bool = False  # keep the posted names, and put everything under `other`
    id: int | None = None  # of the destination that it follows, or DEFAULT_DESTINATIONS


class ImportTarget(Struct, frozen=True):
    """What a download was fetched for, and so what its files may be imported as."""

    title_id: int
    destination_id: int
    slots: tuple[Slot, ...]
    replaces: bool = False  # the files that hold these slots now
    alongside: tuple[Slot, ...] = ()  # other episodes in the same video, which arrive with it
    fingerprint: str | None = None  # of the release's articles
    posted_at: float | None = None
    profile_id: int | None = None  # that a pick was judged by; a request's is its holding's
    accepts_lesser: bool = False  # nothing better passed, so it is taken though it is less than it claimed
    allows_worse: bool = False  # an administrator said that it may replace a better file
    languages: tuple[str, ...] = ()  # that the release's indexer listed


class FileSelection(Struct, frozen=True):
    """The only videos of a release that are wanted."""

    videos: tuple[str, ...]
    size: int  # of their articles, as the NZB declares it


class Download(Struct, frozen=True, kw_only=True):
    """A Usenet download, in the queue or in the history. SABnzbd calls it a job."""

    id: str
    user_id: int
    name: str
    category: str | None = None
    state: DownloadState = DownloadState.QUEUED
    priority: Priority = Priority.NORMAL
    position: int  # its place among those of its priority
    forced_by_admin: bool = False  # so its force also holds against other users, and everyone's pause
    keeps_turn: bool = False  # its transfer was cut off, and goes on before any other starts
    is_following: bool = False  # it is being fetched, with what the head of the queue leaves idle
    destination: str | None = None  # ImportFolders as JSON; None when the caller imports it
    binding: str | None = None  # an ImportTarget as JSON
    request_id: int | None = None  # the plan that it is an attempt of
    choice: str | None = None  # a FileSelection as JSON
    whole_reason: str | None = None  # why it takes the whole release, though only a part is wanted
    total_bytes: int
    fetched_bytes: int = 0
    articles_total: int = 0
    articles_done: int = 0
    articles_missing: int = 0
    strip: bytes = b""  # as in usenet.transfer.tally.Progress
    awaits_nzb: bool = False  # only its address is known so far
    is_name_provisional: bool = False  # it was made from that address
    from_mylar: bool = False  # that address led back to a Mylar
    removed_by: int | None = None  # None when Nooklet removes it by itself
    transfer_seconds: float = 0.0
    interruptions: int = 0  # crashes since it last made progress
    setbacks: int = 0  # automatic retries so far, which lengthen the next wait
    cause: Cause | None = None
    reason: str | None = None  # why it waits, failed, or could not be imported
    retry_at: float | None = None
    shortage: SpaceShortage | None = None
    staging: str | None = None  # its place in the work folder
    probe_folder: str | None = None  # the name of the one that it adopted, wherever that is mounted
    folder: str | None = None  # its place in the finished folder
    storage: str | None = None  # what its caller imports: `folder`, or the only file or comic in it
    route: Route | None = None  # as expected once it is planned, and as taken once it is completed
    route_reason: str | None = None  # why the tools were needed
    videos: str | None = None  # its FinishedVideos as JSON
    repaired: bool = False
    warnings: str = ""  # a line each
    added_at: float
    finished_at: float | None = None
    imported_at: float | None = None
    closed_at: float | None = None  # when it became history: failed, imported, or left for its caller

    @property
    def import_target(self) -> ImportTarget | None:
        return msgspec.json.decode(self.binding, type=ImportTarget) if self.binding else None

    @property
    def chosen(self) -> FileSelection | None:
        return msgspec.json.decode(self.choice, type=FileSelection) if self.choice else None

    @property
    def videos_to_fetch(self) -> tuple[str, ...]:
        """The names of the only videos to fetch. Empty means the whole release."""
        return choice.videos if (choice := self.chosen) and not self.whole_reason else ()

    @property
    def awaits_import(self) -> bool:
        return self.state in AWAITING_IMPORT

    @property
    def removing(self) -> bool:
        return self.state is DownloadState.REMOVING

    @property
    def is_current(self) -> bool:
        """Whether it is the head of the queue: in its transfer, or to go on before any other starts."""
        return (self.state is DownloadState.FETCHING and not self.is_following) or self.keeps_turn

    @property
    def is_postponed(self) -> bool:
        """Whether a fault has put it back, so that it goes after all others. `_POSTPONED` says the same."""
        has_fault = self.retry_at is not None and self.cause is not None and self.shortage is None
        return has_fault and self.priority is not Priority.FORCE

    def is_stopped_by(self, pauses: set[int]) -> bool:
        """Whether a queue pause stops it.

        Force gets past its owner's pause. Only an administrator's gets past the pause for everyone.
        """
        if self.priority is Priority.FORCE:
            return EVERYONE in pauses and not self.forced_by_admin
        return not pauses.isdisjoint((EVERYONE, self.user_id))

    @property
    def awaits_transfer(self) -> bool:
        """Whether its transfer is still to come, or under way."""
        return self.state in AWAITING_TRANSFER


@dataclass(frozen=True)
class HistoryFilter:
    """A filter on the history. A field that is None matches anything."""

    user_id: int | None
    search: str = ""  # each of its words is in the name
    state: str | None = None  # "completed" takes in those that were imported
    category: str | None = None
    ids: Sequence[str] | None = None
    hide_removing: bool = False
    hide_own_imports: bool = False  # leaves those that a caller imports

    def as_sql(self) -> tuple[str, list[object]]:
        is_done = self.state == DownloadState.COMPLETED
        equal = {"user_id": self.user_id, "state": None if is_done else self.state, "category": self.category}
        plus = "+" * (self.ids is not None)  # it leaves SQLite no index but that of the ids
        terms: list[tuple[str, object]] = [
            (f"{plus}{name} = ?", value) for name, value in equal.items() if value
        ]
        terms += [
            (f"{text_search.for_like('name')} LIKE ?", f"%{word}%")
            for word in re.findall(r"[^\W_]+", folded(self.search))
        ]
        if self.ids is not None:
            terms.append(("id IN (SELECT value FROM json_each(?))", json.dumps(list(self.ids))))
        conditions = "".join(f" AND {condition}" for condition, _ in terms)
        conditions += " AND +state IN ('completed', 'imported')" * is_done
        conditions += " AND state != 'removing'" * self.hide_removing
        conditions += " AND destination IS NULL" * self.hide_own_imports
        return f"FROM downloads WHERE {plus}closed_at IS NOT NULL{conditions}", [value for _, value in terms]


_OPEN = "FROM downloads WHERE closed_at IS NULL"
_REQUESTED = f"{_OPEN} AND binding IS NOT NULL"
_READY = """state = 'queued' AND (
    (priority = 2 AND forced_by_admin) OR NOT EXISTS (
        SELECT 1 FROM queue_pauses AS pause
        WHERE pause.user_id = 0 OR (pause.user_id = downloads.user_id AND priority != 2)
    )
)"""
_DUE = f"{_READY} AND coalesce(retry_at, 0) <= ?"
_POSTPONED = "retry_at IS NOT NULL AND cause IS NOT NULL AND shortage IS NULL AND priority != 2"
_QUEUE_ORDER = "priority DESC, position"


def get(db: apsw.Connection, download_id: str) -> Download | None:
    return rows.select_one(db, Download, "FROM downloads WHERE id = ?", (download_id,))


def queue(db: apsw.Connection) -> list[Download]:
    """Return everyone's queue: those past their transfer, the head, and then the rest in order."""
    waits = "is_following OR state IN ('grabbing', 'queued', 'paused')"
    is_head = "keeps_turn OR (state = 'fetching' AND NOT is_following)"
    stage = f"CASE WHEN {is_head} THEN 1 WHEN {waits} THEN 2 ELSE 0 END"
    return rows.select(db, Download, f"{_OPEN} ORDER BY {stage}, {_QUEUE_ORDER}")


def count_open(db: apsw.Connection) -> int:
    return rows.count(db, _OPEN)


def history(db: apsw.Connection, wanted: HistoryFilter, *, limit: int, offset: int = 0) -> list[Download]:
    """Return a page of the history, newest first."""
    rest, values = wanted.as_sql()
    return rows.select(
        db, Download, f"{rest} ORDER BY closed_at DESC LIMIT ? OFFSET ?", (*values, limit, offset)
    )


def count_history(db: apsw.Connection, wanted: HistoryFilter) -> int:
    return rows.count(db, *wanted.as_sql())


def totals_since(
    db: apsw.Connection, wanted: HistoryFilter, moments: Sequence[float]
) -> tuple[int, list[float]]:
    """Return how many there are in all, and the bytes of those that were closed after each moment."""
    rest, values = wanted.as_sql()
    sums = ", total(fetched_bytes) FILTER (WHERE closed_at > ?)" * len(moments)
    count, *sizes = db.execute(f"SELECT count(*){sums} {rest}", cast(Any, (*moments, *values))).get
    return count, sizes


def last_closed(db: apsw.Connection, user_id: int) -> int:
    """Return when the user's history last grew, in milliseconds."""
    query = "SELECT max(closed_at) FROM downloads WHERE user_id = ? AND closed_at IS NOT NULL"
    return int((db.execute(query, (user_id,)).get or 0) * 1000)


def in_state(db: apsw.Connection, state: DownloadState) -> list[Download]:
    return rows.select(db, Download, f"{_OPEN} AND state = ? ORDER BY {_QUEUE_ORDER}", (state,))


def is_any_fetching(db: apsw.Connection) -> bool:
    return db.execute(f"SELECT 1 {_OPEN} AND state = 'fetching' LIMIT 1").get is not None


def with_data(db: apsw.Connection) -> list[Download]:
    """Return the open downloads that have a place in the work folder, or files in the finished one."""
    return rows.select(db, Download, f"{_OPEN} AND (staging IS NOT NULL OR folder IS NOT NULL)")


def for_title(db: apsw.Connection, title_id: int, destination_id: int) -> list[Download]:
    """Return the open downloads that were fetched for a title in a destination."""
    rest = f"{_REQUESTED} AND binding ->> 'title_id' = ? AND binding ->> 'destination_id' = ?"
    return rows.select(db, Download, rest, (title_id, destination_id))


def request_states(db: apsw.Connection) -> list[tuple[Any, ...]]:
    """Return the title's id and the state, without progress, of each download that a request may await."""
    select = "SELECT binding ->> 'title_id', id, state, cause, reason"
    plans = "SELECT id FROM requests WHERE closed_at IS NULL"
    tried = f"SELECT download_id FROM attempts WHERE request_id IN ({plans})"
    failed = f"FROM downloads WHERE id IN ({tried}) AND +state IN ('failed', 'removing')"
    return list(db.execute(f"{select} {_REQUESTED} UNION ALL {select} {failed}"))


def any_awaits_disk_space(db: apsw.Connection) -> bool:
    return db.execute(f"SELECT 1 {_OPEN} AND shortage IS NOT NULL LIMIT 1").get is not None


def recheck_disk_space(tx: Transaction) -> None:
    tx.db.execute(
        "UPDATE downloads SET retry_at = ? WHERE closed_at IS NULL AND shortage IS NOT NULL", (tx.now,)
    )


def end_waits_for_servers(tx: Transaction) -> None:
    """Make every postponed transfer due, but for those that wait for disk space."""
    postponed = "state = 'queued' AND shortage IS NULL AND retry_at > ?1"
    tx.db.execute(f"UPDATE downloads SET retry_at = ?1 WHERE closed_at IS NULL AND {postponed}", (tx.now,))


def next_to_fetch(db: apsw.Connection, now: float) -> Download | None:
    """Return the download that was cut off, or else the first in order. Postponed ones go last."""
    queries = (
        f"FROM downloads WHERE keeps_turn AND {_DUE}",
        f"{_OPEN} AND {_DUE} AND NOT ({_POSTPONED}) ORDER BY {_QUEUE_ORDER}",
        f"{_OPEN} AND {_DUE} ORDER BY retry_at, {_QUEUE_ORDER}",
    )
    return next(filter(None, (rows.select_one(db, Download, each, (now,)) for each in queries)), None)


def due_among(db: apsw.Connection, ids: Sequence[str], now: float) -> Download | None:
    """Return the first of these downloads that could start now."""
    found = (rows.select_one(db, Download, f"{_OPEN} AND id = ? AND {_DUE}", (each, now)) for each in ids)
    return next(filter(None, found), None)


def current(db: apsw.Connection) -> list[Download]:
    """Return the downloads in flight, and any that was cut off and keeps its turn."""
    return in_state(db, DownloadState.FETCHING) + rows.select(db, Download, "FROM downloads WHERE keeps_turn")


def forced_and_due(db: apsw.Connection, now: float) -> list[Download]:
    return rows.select(db, Download, f"{_OPEN} AND priority = 2 AND (is_following OR {_DUE})", (now,))


def parked(db: apsw.Connection) -> list[Download]:
    """Return the downloads that were paused after crashes, and not by a person."""
    return rows.select(db, Download, f"{_OPEN} AND state = 'paused' AND cause IS NOT NULL AND interruptions")


def oldest_postponed(db: apsw.Connection) -> Download | None:
    """Return the oldest of the queued downloads that a fault has postponed."""
    postponed = "retry_at IS NOT NULL AND cause IS NOT NULL AND shortage IS NOT 'in-use'"
    return rows.select_one(db, Download, f"{_OPEN} AND {_READY} AND {postponed} ORDER BY added_at")


def reasons_before_import(db: apsw.Connection) -> list[str]:
    """Return the reasons why downloads wait that have yet to reach the finished folder."""
    states = "('queued', 'repairing', 'extracting')"
    is_fault = "cause IS NOT NULL AND retry_at IS NOT NULL AND shortage IS NOT 'in-use'"
    query = f"SELECT DISTINCT reason {_OPEN} AND state IN {states} AND {is_fault} LIMIT 100"
    return [reason for (reason,) in db.execute(query)]


def next_retry(db: apsw.Connection) -> float | None:
    soonest: float | None = db.execute(f"SELECT min(retry_at) {_OPEN} AND {_READY}").get
    return soonest


def last_position(db: apsw.Connection) -> int:
    return int(db.execute(f"SELECT coalesce(max(position), 0) {_OPEN}").get)


def folder_is_reserved(db: apsw.Connection, folder: str) -> bool:
    """Whether some download has, or will have, its files in `folder`."""
    query = "SELECT 1 FROM downloads WHERE folder = ? AND imported_at IS NULL LIMIT 1"
    return db.execute(query, (folder,)).get is not None


def adopted_folders(db: apsw.Connection, names: Sequence[str]) -> set[str]:
    """Return those of the probe folders `names` that a download has taken over. The discarder clears them."""
    query = "SELECT probe_folder FROM downloads WHERE probe_folder IN (SELECT value FROM json_each(?))"
    return {name for (name,) in db.execute(query, (json.dumps(list(names)),))}


def topic(download_id: str) -> str:
    """Return what to watch, in place of the whole table, for the saving or the deletion of one download."""
    return f"downloads/{download_id}"


def save(tx: Transaction, download: Download) -> None:
    rows.save(tx.db, "downloads", download)
    tx.notify(topic(download.id))
    if download.binding or download.request_id:
        tx.notify(REQUESTED_TOPIC)


def delete(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM downloads WHERE id = ?", (download_id,))
    tx.notify(topic(download_id))
    tx.notify(REQUESTED_TOPIC)


def finished_files(db: apsw.Connection, download_id: str) -> list[str]:
    found = db.execute("SELECT path FROM finished_files WHERE download_id = ?", (download_id,))
    return [path for (path,) in found]


def set_finished_files(tx: Transaction, download_id: str, paths: Sequence[str]) -> None:
    tx.db.execute("DELETE FROM finished_files WHERE download_id = ?", (download_id,))
    tx.db.executemany("INSERT INTO finished_files VALUES (?, ?)", [(download_id, path) for path in paths])


def open_by_state(db: apsw.Connection) -> dict[str, int]:
    """Count the open downloads by the metrics' names: "completed" is every state that awaits an import."""
    counts = dict(db.execute(f"SELECT state, count(*) {_OPEN} GROUP BY state"))
    named: dict[str, Sequence[DownloadState]] = {"queued": (DownloadState.GRABBING, DownloadState.QUEUED)}
    named |= {state.value: [state] for state in (DownloadState.PAUSED, DownloadState.FETCHING, *FINALIZING)}
    named["completed"] = AWAITING_IMPORT
    return {name: sum(counts.get(state, 0) for state in states) for name, states in named.items()}


def to_transfer(db: apsw.Connection) -> tuple[int, str | None]:
    """Count the downloads that wait for neither a person nor another's disk space, and give one's reason."""
    wanted = f"(state = 'fetching' OR ({_READY} AND shortage IS NOT 'in-use'))"
    count, reason = db.execute(f"SELECT count(*), max(reason) {_OPEN} AND {wanted}").get
    return count, reason


class DelayedDownload(NamedTuple):
    """A download that is delayed before or after its transfer."""

    stage: str
    id: str
    name: str
    reason: str | None
    retry_at: float | None


def delayed(db: apsw.Connection) -> list[DelayedDownload]:
    """Return the downloads, outside a transfer, that were postponed or that no message or person awaits."""
    stage = "CASE WHEN state IN ('grabbing', 'removing', 'importing') THEN state ELSE 'finalizing' END"
    has_message = "EXISTS (SELECT 1 FROM messages WHERE subject = downloads.id)"
    found = db.execute(
        f"""SELECT {stage}, id, name, reason, CASE WHEN {has_message} THEN retry_at END FROM downloads
        WHERE rowid IN (
            SELECT rowid {_OPEN} AND state IN ('grabbing', 'repairing', 'extracting', 'importing')
            UNION ALL SELECT rowid FROM downloads WHERE state = 'removing'
        ) AND (retry_at IS NOT NULL OR (NOT {has_message} AND (state = 'removing' OR reason IS NULL)))
        ORDER BY added_at, id"""
    )
    return [DelayedDownload(*row) for row in found]


def create_source(tx: Transaction, vault: Vault, download_id: str, url: str | None) -> None:
    tx.db.execute(
        "INSERT INTO download_sources (download_id, passwords, url) VALUES (?, ?, ?)",
        (download_id, vault.seal(codec.encode([])), vault.seal(url.encode()) if url else None),
    )


def set_nzb(tx: Transaction, download_id: str, sealed_nzb: bytes) -> None:
    """Store a download's NZB. It is written as a blob, for SQLite would copy a bound value twice."""
    query = "UPDATE download_sources SET nzb = zeroblob(?), url = NULL WHERE download_id = ? RETURNING rowid"
    for (row,) in tx.db.execute(query, (len(sealed_nzb), download_id)).fetchall():
        with tx.db.blob_open("main", "download_sources", "nzb", cast(int, row), True) as blob:
            blob.write(sealed_nzb)


def add_passwords(tx: Transaction, vault: Vault, download_id: str, new: Iterable[str]) -> None:
    """Add archive passwords to a download. The newest are tried first."""
    known = dict.fromkeys([*new, *passwords(tx.db, vault, download_id)])
    sealed = vault.seal(codec.encode(list(known)))
    tx.db.execute("UPDATE download_sources SET passwords = ? WHERE download_id = ?", (sealed, download_id))


def clear_source(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM download_sources WHERE download_id = ?", (download_id,))


def compressed_nzb(db: apsw.Connection, vault: Vault, download_id: str) -> bytes:
    """Return a download's NZB, in the form that `Nzb.unpack` takes."""
    return _decrypt(db, vault, download_id, "nzb")


def source_url(db: apsw.Connection, vault: Vault, download_id: str) -> str:
    return _decrypt(db, vault, download_id, "url").decode()


def passwords(db: apsw.Connection, vault: Vault, download_id: str) -> list[str]:
    found: list[str] = codec.decode(_decrypt(db, vault, download_id, "passwords"), list[str])
    return found


def _decrypt(db: apsw.Connection, vault: Vault, download_id: str, column: str) -> bytes:
    query = f"SELECT {column} FROM download_sources WHERE download_id = ?"
    return vault.unseal(db.execute(query, (download_id,)).get)
