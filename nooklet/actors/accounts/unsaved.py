"""Sign-ins and sign-outs that the database could not take, because its drive was full."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nooklet.runtime import durable
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit, logins, users
from nooklet.store.users import User

_SIGNED_OUT = "signed-out-"


@dataclass(frozen=True)
class _SignIn:
    user: User
    address: str
    at: float


class UnsavedLogins:
    """They hold at once, and are saved with the next change to the accounts that the database takes.

    A sign-in is kept in memory, so a restart ends it. A sign-out must outlast a restart, so it is an
    empty file, for which a full drive still has room. The methods that touch files block.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sign_ins: dict[bytes, _SignIn] = {}  # by the token's digest, oldest first

    def begin(self, token: str, user: User, address: str, now: float) -> None:
        self._sign_ins[logins.digest(token)] = _SignIn(user, address, now)
        theirs = [digest for digest, each in self._sign_ins.copy().items() if each.user.id == user.id]
        for digest in theirs[: -logins.MOST_PER_USER]:
            self._sign_ins.pop(digest, None)

    def holder(self, token: str, now: float) -> User | None:
        """The user as they were when they signed in."""
        found = self._sign_ins.get(logins.digest(token))
        return found.user if found and now - found.at < logins.IDLE_LIFETIME else None

    def end(self, token: str) -> None:
        """Raises OSError if the drive takes not even an empty file."""
        self._mark(token).touch(0o600)
        durable.sync(self._folder)
        self._sign_ins.pop(logins.digest(token), None)

    def has_ended(self, token: str) -> bool:
        return self._mark(token).exists()

    def save(self, tx: Transaction) -> list[Path]:
        """Write them all. Returns the files to delete once that is committed."""
        for digest, each in self._sign_ins.copy().items():
            if users.has_same_password(tx.db, each.user):
                logins.add(tx, each.user.id, digest)
                audit.record(tx, each.user.id, "login.succeeded", f"from {each.address}")
            tx.after_commit(partial(self._sign_ins.pop, digest, None))
        marks = list(self._folder.glob(_SIGNED_OUT + "[0-9a-f]" * 64))
        for mark in marks:
            logins.end(tx, bytes.fromhex(mark.name.removeprefix(_SIGNED_OUT)))
        return marks

    def _mark(self, token: str) -> Path:
        return self._folder / (_SIGNED_OUT + logins.digest(token).hex())
