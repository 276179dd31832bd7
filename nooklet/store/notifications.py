"""The notifier's tables: notification targets, media servers, their retries, and what has yet to go out."""

import dataclasses
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any, Literal

import apsw
import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.store.vault import Vault

RecipientTable = Literal["notification_targets", "media_servers"]


class LastTry(Struct, frozen=True):
    """How the last delivery to a notification target or a media server went."""

    at: float | None = None
    trouble: str | None = None
    retry_at: float | None = None


class RetryState(Struct, frozen=True):
    """The last try, with what decides on the next."""

    tried_at: float | None = None
    trouble: str | None = None
    retry_at: float | None = None
    failures: int = 0  # in a row
    is_refused: bool = False


def record_try(tx: Transaction, table: RecipientTable, row_id: int, last: LastTry) -> None:
    tx.db.execute(
        f"UPDATE {table} SET tried_at = ?, trouble = ?, retry_at = ? WHERE id = ?",
        (last.at, last.trouble, last.retry_at, row_id),
    )


def retry_state(db: apsw.Connection, table: RecipientTable, row_id: int) -> RetryState:
    found = rows.select_one(db, RetryState, f"FROM {table} WHERE id = ?", (row_id,))
    return found or RetryState()


def count_failures(
    tx: Transaction, table: RecipientTable, row_id: int, failures: int, *, is_refused: bool
) -> None:
    tx.db.execute(
        f"UPDATE {table} SET failures = ?, is_refused = ? WHERE id = ?", (failures, is_refused, row_id)
    )


@dataclass(frozen=True)
class NotificationTarget:
    """An Apprise address that gets a user's notifications."""

    id: int  # 0 until it is saved
    user_id: int
    name: str
    service: str
    url: str = field(repr=False)  # Apprise's; all of it is secret
    topics: tuple[str, ...]
    enabled: bool = True
    last_try: LastTry = field(default_factory=LastTry)


def get_target(db: apsw.Connection, vault: Vault, target_id: int) -> NotificationTarget | None:
    return next(iter(_targets(db, vault, "id = ?", target_id)), None)


def targets_of_user(db: apsw.Connection, vault: Vault, user_id: int) -> list[NotificationTarget]:
    return _targets(db, vault, "user_id = ? ORDER BY id", user_id)


def save_target(tx: Transaction, vault: Vault, target: NotificationTarget) -> NotificationTarget:
    row = {"id": target.id or None, "user_id": target.user_id, "name": target.name, "enabled": target.enabled}
    row |= {"service": target.service, "topics": json.dumps(target.topics)}
    saved = rows.upsert(tx.db, "notification_targets", {**row, "url": vault.seal(target.url.encode())})
    return dataclasses.replace(target, id=saved)


def remove_target(tx: Transaction, target_id: int) -> None:
    tx.db.execute("DELETE FROM notification_targets WHERE id = ?", (target_id,))


def remove_targets(tx: Transaction, user_id: int) -> None:
    tx.db.execute("DELETE FROM notification_targets WHERE user_id = ?", (user_id,))


def _targets(db: apsw.Connection, vault: Vault, where: str, value: int) -> list[NotificationTarget]:
    columns = "id, user_id, name, service, url, topics, enabled, tried_at, trouble, retry_at"
    found: Any = db.execute(f"SELECT {columns} FROM notification_targets WHERE {where}", (value,))
    return [_target(vault, row) for row in found]


def _target(vault: Vault, row: Any) -> NotificationTarget:
    id, user_id, name, service, sealed, topics, enabled, *last_try = row
    url, chosen = vault.unseal(sealed).decode(), tuple(json.loads(topics))
    return NotificationTarget(id, user_id, name, service, url, chosen, bool(enabled), LastTry(*last_try))


MediaServerKind = Literal["plex", "jellyfin", "emby"]


class PathMapping(Struct, frozen=True, forbid_unknown_fields=True):
    """One folder, as Nooklet sees it and as the server does."""

    local: str
    remote: str


class MediaServer(Struct, frozen=True):
    """A Plex, Jellyfin or Emby server that is told of new files."""

    id: int  # 0 until it is saved
    name: str
    kind: MediaServerKind
    url: str
    token: str
    mappings: tuple[PathMapping, ...] = ()
    enabled: bool = True
    last_try: LastTry = LastTry()

    def sees(self, folder: str) -> PurePath:
        """Return `folder` as the server sees it. The deepest mapping that holds it decides."""
        path = PurePosixPath(folder)
        fitting = [each for each in self.mappings if path.is_relative_to(each.local)]
        if not fitting:
            return path
        mapping = max(fitting, key=lambda each: len(PurePosixPath(each.local).parts))
        return remote_path(mapping.remote).joinpath(*path.relative_to(mapping.local).parts)

    def __repr__(self) -> str:
        return f"<MediaServer {self.name}>"


def remote_path(text: str) -> PurePath:
    """Parse a path of the media server, which may run on Windows."""
    return PurePosixPath(text) if text.startswith("/") else PureWindowsPath(text)


def media_servers(db: apsw.Connection, vault: Vault) -> list[MediaServer]:
    columns = "id, name, kind, url, token, mappings, enabled, tried_at, trouble, retry_at"
    return [_server(vault, row) for row in db.execute(f"SELECT {columns} FROM media_servers ORDER BY id")]


def get_media_server(db: apsw.Connection, vault: Vault, server_id: int) -> MediaServer | None:
    return next((server for server in media_servers(db, vault) if server.id == server_id), None)


def save_media_server(tx: Transaction, vault: Vault, server: MediaServer) -> MediaServer:
    row = asdict(server) | {"id": server.id or None, "token": vault.seal(server.token.encode())}
    del row["last_try"]
    saved = rows.upsert(tx.db, "media_servers", row | {"mappings": rows.as_json(server.mappings)})
    return replace(server, id=saved)


def remove_media_server(tx: Transaction, server_id: int) -> None:
    tx.db.execute("DELETE FROM media_servers WHERE id = ?", (server_id,))


def _server(vault: Vault, row: Any) -> MediaServer:
    server_id, name, kind, url, sealed, mappings, enabled, *last_try = row
    token = vault.unseal_secret(sealed)
    mapped = msgspec.json.decode(mappings, type=tuple[PathMapping, ...])
    return MediaServer(server_id, name, kind, url, token, mapped, bool(enabled), LastTry(*last_try))


MAX_PER_TOPIC = 50
MAX_SCANS = 50


class PendingNotification(Struct, frozen=True):
    """A notification that has yet to go out."""

    id: int
    topic: str
    heading: str
    text: str
    count: int  # it and the older ones that were dropped to make room


def pending_notifications(db: apsw.Connection, target_id: int) -> list[PendingNotification]:
    """Return what is waiting for a target, oldest first."""
    return rows.select(
        db, PendingNotification, "FROM pending_notifications WHERE target_id = ? ORDER BY id", (target_id,)
    )


def add_notification(tx: Transaction, target_id: int, topic: str, heading: str, text: str) -> None:
    """Queue a notification. Past the limit, the topic's oldest one is dropped, and only counted."""
    same, count = [each for each in pending_notifications(tx.db, target_id) if each.topic == topic], 1
    if len(same) >= MAX_PER_TOPIC:
        remove_notifications(tx, same[:1])
        count += same[0].count
    tx.db.execute(
        "INSERT INTO pending_notifications VALUES (NULL, ?, ?, ?, ?, ?)",
        (target_id, topic, heading, text, count),
    )


def remove_notifications(tx: Transaction, done: Iterable[PendingNotification]) -> None:
    tx.db.executemany("DELETE FROM pending_notifications WHERE id = ?", [(each.id,) for each in done])


def pending_scans(db: apsw.Connection, server_id: int) -> dict[int, str]:
    """Return the folders that a server has yet to scan, by id.

    One that changes again gets a new id, so that a scan under way does not stand for it.
    """
    return dict(
        db.execute("SELECT id, folder FROM pending_scans WHERE server_id = ? ORDER BY id", (server_id,))
    )


def add_scans(tx: Transaction, server_id: int, folders: Iterable[str], roots: Collection[str]) -> None:
    """Queue folders to scan. Past the limit they merge into their parents, up to the `roots`."""
    earlier, new = pending_scans(tx.db, server_id), {*map(PurePosixPath, folders)}
    wanted = _merged({*map(PurePosixPath, earlier.values()), *new}, {*map(PurePosixPath, roots)})
    changed = {each for folder in new for each in (folder, *folder.parents)}
    kept = {id: path for id, folder in earlier.items() if (path := PurePosixPath(folder)) in wanted - changed}
    remove_scans(tx, earlier.keys() - kept.keys())
    added = [(server_id, str(folder)) for folder in sorted(wanted - {*kept.values()})]
    tx.db.executemany("INSERT INTO pending_scans VALUES (NULL, ?, ?)", added)


def remove_scans(tx: Transaction, ids: Iterable[int]) -> None:
    tx.db.executemany("DELETE FROM pending_scans WHERE id = ?", [(each,) for each in ids])


def _merged(folders: set[PurePosixPath], roots: set[PurePosixPath]) -> set[PurePosixPath]:
    while True:
        # A scan takes in the folders below.
        folders = {each for each in folders if folders.isdisjoint(each.parents)}
        deepest = max((len(each.parts) for each in folders - roots), default=0)
        if len(folders) <= MAX_SCANS or deepest <= 1:
            return folders
        folders = {
            each.parent if len(each.parts) == deepest and each not in roots else each for each in folders
        }
