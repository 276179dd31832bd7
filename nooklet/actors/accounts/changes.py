"""Changes to users and keys, as transactions. `by` is the user whom the audit trail names."""

import unicodedata

from msgspec.structs import replace

from nooklet.actors.accounts.refusals import Conflict, Missing, Unacceptable
from nooklet.actors.messages import RemoveHolding
from nooklet.runtime.transaction import Transaction
from nooklet.store import api_keys, audit, holdings, logins, notification_targets, queue_pauses, users
from nooklet.store.users import User
from nooklet.store.youtube import downloads as youtube_downloads
from nooklet.store.youtube import sources as youtube_sources

LONGEST_NAME = 64
MOST_KEYS = 100
MOST_USERS = 1000


def tidy_name(typed: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if not 1 <= len(name) <= LONGEST_NAME or not name.isprintable():
        raise Unacceptable(f"A name needs 1 to {LONGEST_NAME} printable characters.")
    return name


def require(tx: Transaction, user_id: int) -> User:
    if not (user := users.get(tx.db, user_id)):
        raise Missing("There is no such user.")
    return user


def free_name(tx: Transaction, typed: str, user_id: int | None = None) -> str:
    name = tidy_name(typed)
    if (holder := users.named(tx.db, name)) and holder.id != user_id:
        raise Conflict(f"There is already a user named {holder.name}.")
    return name


def add_user(tx: Transaction, name: str, password_hash: str, *, is_admin: bool, by: int) -> User:
    if len(users.everyone(tx.db)) >= MOST_USERS:
        raise Conflict(f"There may be {MOST_USERS:,} users: remove one first.")
    user = users.add(tx, free_name(tx, name), password_hash, is_admin=is_admin)
    audit.record(tx, by, "user.added", f"{user.name}, an administrator" if is_admin else user.name)
    return user


def rename(tx: Transaction, user: User, name: str, by: int) -> User:
    renamed = replace(user, name=free_name(tx, name, user.id))
    if renamed != user:
        users.save(tx, renamed)
        audit.record(tx, by, "user.renamed", f"{user.name} to {renamed.name}")
    return renamed


def set_rights(tx: Transaction, user: User, *, is_admin: bool, by: int) -> User:
    changed = replace(user, is_admin=is_admin)
    if changed != user:
        _require_another_administrator(tx, user)
        users.save(tx, changed)
        audit.record(tx, by, "user.promoted" if is_admin else "user.demoted", user.name)
    return changed


def set_password(tx: Transaction, user: User, password_hash: str, by: int, keep_login: str) -> User:
    changed = replace(user, password_hash=password_hash)
    users.save(tx, changed)
    logins.end_all(tx, user.id, but=keep_login)
    audit.record(tx, by, "user.password_changed", user.name)
    return changed


def remove_user(tx: Transaction, user: User, by: int) -> None:
    _require_another_administrator(tx, user)
    logins.end_all(tx, user.id)
    api_keys.remove_all(tx, user.id)
    notification_targets.remove_all(tx, user.id)
    for holding_id in holdings.ids_of(tx.db, user.id):
        tx.send(RemoveHolding(holding_id, by), key=str(holding_id))
    youtube_sources.delete_of_user(tx, user.id)
    youtube_downloads.drop_unwanted(tx)
    queue_pauses.set_paused(tx, user.id, paused=False)
    users.remove(tx, user)
    audit.record(tx, by, "user.removed", user.name)


def add_key(tx: Transaction, user: User, name: str) -> tuple[int, str]:
    if len(api_keys.of_user(tx.db, user.id)) >= MOST_KEYS:
        raise Conflict(f"A user may have {MOST_KEYS} keys: remove one first.")
    audit.record(tx, user.id, "key.added", name)
    return api_keys.add(tx, user.id, name)


def remove_key(tx: Transaction, user_id: int, key_id: int) -> None:
    if not (key := next((key for key in api_keys.of_user(tx.db, user_id) if key.id == key_id), None)):
        raise Missing("There is no such key.")
    api_keys.remove(tx, key.id)
    audit.record(tx, user_id, "key.removed", key.name)


def _require_another_administrator(tx: Transaction, user: User) -> None:
    """One with no password cannot sign in, and so does not count."""
    others = (other for other in users.administrators(tx.db) if other.id != user.id)
    if user.is_admin and not any(other.password_hash for other in others):
        raise Conflict(f"{user.name} is the last administrator: appoint another first.")
