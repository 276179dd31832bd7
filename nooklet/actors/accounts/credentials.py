"""What a request can show to prove whose it is. Checking one is a read."""

from dataclasses import dataclass, field

import apsw

from nooklet.actors.accounts.unsaved import UnsavedLogins
from nooklet.runtime.transaction import Transaction
from nooklet.store import api_keys, logins, users
from nooklet.store.users import User

TABLES = ("users", "logins", "api_keys")  # a change to these may end a credential


@dataclass(frozen=True)
class LoginToken:
    secret: str = field(repr=False)


@dataclass(frozen=True)
class UsersKey:
    secret: str = field(repr=False)


@dataclass(frozen=True)
class OperatorsKey:
    """NOOKLET_API_KEY, already compared. It acts as the longest-standing administrator."""


Credential = LoginToken | UsersKey | OperatorsKey


def look_up(
    db: apsw.Connection, unsaved: UnsavedLogins, credential: Credential, now: float
) -> tuple[User | None, float]:
    """Its holder, and when its use was last saved. It blocks."""
    found: logins.Login | api_keys.ApiKey | None
    match credential:
        case OperatorsKey():
            return users.administrators(db)[0], now
        case LoginToken(secret):
            if unsaved.has_ended(secret):
                return None, now
            if (user := unsaved.holder(secret, now)) and users.has_same_password(db, user):
                return users.get(db, user.id), 0
            found = logins.find(db, secret, now)
        case UsersKey(secret):
            found = api_keys.find(db, secret)
    return (users.get(db, found.user_id), found.last_used_at or 0) if found else (None, now)


def note_use(tx: Transaction, credential: Credential) -> None:
    match credential:
        case LoginToken(secret):
            logins.touch(tx, secret)
        case UsersKey(secret):
            api_keys.touch(tx, secret)
