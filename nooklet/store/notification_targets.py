"""Where each user's notifications go."""

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

import apsw

from nooklet.runtime.transaction import Transaction
from nooklet.store.last_tries import LastTry
from nooklet.store.vault import Vault

_SELECT = (
    "SELECT id, user_id, name, service, url, topics, enabled, tried_at, trouble, retry_at"
    " FROM notification_targets"
)


@dataclass(frozen=True)
class Target:
    id: int  # 0 until it is saved
    user_id: int
    name: str
    service: str
    url: str = field(repr=False)  # Apprise's; all of it is secret
    topics: tuple[str, ...]
    enabled: bool = True
    last_try: LastTry = field(default_factory=LastTry)


def get(db: apsw.Connection, vault: Vault, target_id: int) -> Target | None:
    return next((_target(vault, row) for row in db.execute(f"{_SELECT} WHERE id = ?", (target_id,))), None)


def of_user(db: apsw.Connection, vault: Vault, user_id: int) -> list[Target]:
    return [_target(vault, row) for row in db.execute(f"{_SELECT} WHERE user_id = ? ORDER BY id", (user_id,))]


def save(tx: Transaction, vault: Vault, target: Target) -> Target:
    url, topics = vault.seal(target.url.encode()), json.dumps(target.topics)
    saved = tx.db.execute(
        "INSERT INTO notification_targets (id, user_id, name, service, url, topics, enabled)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE"
        " SET name = ?3, service = ?4, url = ?5, topics = ?6, enabled = ?7 RETURNING id",
        (target.id or None, target.user_id, target.name, target.service, url, topics, target.enabled),
    ).get
    return dataclasses.replace(target, id=saved)


def remove(tx: Transaction, target_id: int) -> None:
    tx.db.execute("DELETE FROM notification_targets WHERE id = ?", (target_id,))


def remove_all(tx: Transaction, user_id: int) -> None:
    tx.db.execute("DELETE FROM notification_targets WHERE user_id = ?", (user_id,))


def _target(vault: Vault, row: Any) -> Target:
    target_id, user_id, name, service, sealed, topics, enabled, *last_try = row
    url, chosen = vault.unseal(sealed).decode(), tuple(json.loads(topics))
    return Target(target_id, user_id, name, service, url, chosen, bool(enabled), LastTry(*last_try))
