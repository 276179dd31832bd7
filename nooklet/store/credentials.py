"""What proves who a caller is: browsers' logins, one-time links and API keys, all stored as hashes."""

import hashlib
import secrets
from enum import StrEnum

import apsw
from msgspec import Struct

from nooklet.runtime.database import Transaction
from nooklet.store import rows

IDLE_LIFETIME = 30 * 24 * 3600
MAX_LOGINS_PER_USER = 50


class LinkPurpose(StrEnum):
    """What a one-time link is for."""

    SETUP = "setup"
    SIGN_IN = "sign_in"


class Login(Struct, frozen=True):
    """A signed-in browser."""

    id: int
    user_id: int
    last_used_at: float


def digest(secret: str) -> bytes:
    """Hash a token or a key. A fast hash is enough, since the secret is long and random."""
    return hashlib.sha256(secret.encode()).digest()


def find_login(db: apsw.Connection, token: str, now: float) -> Login | None:
    return rows.select_one(
        db, Login, "FROM logins WHERE digest = ? AND last_used_at > ?", (digest(token), now - IDLE_LIFETIME)
    )


def new_token() -> str:
    return secrets.token_urlsafe(32)


def add_login(tx: Transaction, user_id: int, token_digest: bytes) -> None:
    """Store a login. The user's longest-idle logins make room for it."""
    tx.db.execute(
        "DELETE FROM logins WHERE id IN"
        " (SELECT id FROM logins WHERE user_id = ? ORDER BY last_used_at DESC LIMIT -1 OFFSET ?)",
        (user_id, MAX_LOGINS_PER_USER - 1),
    )
    tx.db.execute(
        "INSERT INTO logins (user_id, digest, last_used_at) VALUES (?, ?, ?)",
        (user_id, token_digest, tx.now),
    )


def touch_login(tx: Transaction, token: str) -> None:
    tx.db.execute("UPDATE logins SET last_used_at = ? WHERE digest = ?", (tx.now, digest(token)))


def end_login(tx: Transaction, token_digest: bytes) -> None:
    tx.db.execute("DELETE FROM logins WHERE digest = ?", (token_digest,))


def end_logins(tx: Transaction, user_id: int, *, but: str = "") -> None:
    """End all of a user's logins, and their unused links."""
    tx.db.execute("DELETE FROM logins WHERE user_id = ? AND digest != ?", (user_id, digest(but)))
    tx.db.execute("DELETE FROM one_time_links WHERE user_id = ?", (user_id,))


def issue_link(tx: Transaction, purpose: LinkPurpose, user_id: int) -> str:
    """Make a one-time link, in place of the last for that purpose, and return its token."""
    token = secrets.token_urlsafe(24)
    tx.db.execute("REPLACE INTO one_time_links VALUES (?, ?, ?)", (purpose, user_id, digest(token)))
    return token


def link_user(db: apsw.Connection, purpose: LinkPurpose, token: str) -> int | None:
    user_id: int | None = db.execute(
        "SELECT user_id FROM one_time_links WHERE purpose = ? AND digest = ?", (purpose, digest(token))
    ).get
    return user_id


def use_link(tx: Transaction, purpose: LinkPurpose) -> None:
    tx.db.execute("DELETE FROM one_time_links WHERE purpose = ?", (purpose,))


_PREFIX_LENGTH = 6


class ApiKey(Struct, frozen=True):
    """An API key, without its secret."""

    id: int
    user_id: int
    name: str
    prefix: str  # to tell it from the others by
    created_at: float
    last_used_at: float | None


def find_key(db: apsw.Connection, key: str) -> ApiKey | None:
    return rows.select_one(db, ApiKey, "FROM api_keys WHERE digest = ?", (digest(key),))


def keys_of_user(db: apsw.Connection, user_id: int) -> list[ApiKey]:
    return rows.select(db, ApiKey, "FROM api_keys WHERE user_id = ? ORDER BY id", (user_id,))


def add_key(tx: Transaction, user_id: int, name: str) -> tuple[int, str]:
    """Make an API key. Returns its id, and the key itself, which cannot be had again."""
    key = secrets.token_hex(16)  # the shape of a SABnzbd key, which some clients insist on
    tx.db.execute(
        "INSERT INTO api_keys (user_id, name, prefix, digest, created_at) VALUES (?, ?, ?, ?, ?)",
        (user_id, name, key[:_PREFIX_LENGTH], digest(key), tx.now),
    )
    return tx.db.last_insert_rowid(), key


def touch_key(tx: Transaction, key: str) -> None:
    tx.db.execute("UPDATE api_keys SET last_used_at = ? WHERE digest = ?", (tx.now, digest(key)))


def remove_key(tx: Transaction, key_id: int) -> None:
    tx.db.execute("DELETE FROM api_keys WHERE id = ?", (key_id,))


def remove_keys(tx: Transaction, user_id: int) -> None:
    tx.db.execute("DELETE FROM api_keys WHERE user_id = ?", (user_id,))
