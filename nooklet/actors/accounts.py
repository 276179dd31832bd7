"""User accounts: their passwords, logins, one-time links and API keys.

`Accounts` is the way in. The functions that take a transaction are its steps, and their `by` is the user
whom the audit trail names.
"""

import contextlib
import secrets
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import apsw
import argon2
import trio
from msgspec.structs import replace

from nooklet.actors.errors import Conflict, InvalidInput, RecordNotFound, WrongCredentials
from nooklet.actors.messages import RemoveHolding
from nooklet.actors.notifier import recipients
from nooklet.actors.queue import commands as queue_commands
from nooklet.actors.youtube.commands import remove_sources_of_user
from nooklet.runtime import durable
from nooklet.runtime.database import Database, Transaction
from nooklet.runtime.faults import InfrastructureFault
from nooklet.store import audit, credentials, holdings, users
from nooklet.store.credentials import LinkPurpose
from nooklet.store.users import StoredUser

_SIGN_OUT_PREFIX = "signed-out-"
CREDENTIAL_TABLES = ("users", "logins", "api_keys")  # a change to these may end a credential
_MIN_PASSWORD_LENGTH, _MAX_PASSWORD_LENGTH = 8, 256
_CONCURRENT_HASHES = 2  # each takes 64 MiB
_MAX_WAITING_HASHES = 64
T = TypeVar("T")
_MAX_NAME_LENGTH = 64
_MAX_KEYS = 100
_MAX_USERS = 1000
_FAILURE_AUDIT_INTERVAL = 600  # seconds between two audit entries for one user's wrong passwords
_LAST_USED_INTERVAL = 300  # seconds between two updates of a credential's last use


@dataclass(frozen=True)
class LoginToken:
    """The token of a browser's login, from its cookie."""

    secret: str = field(repr=False)


@dataclass(frozen=True)
class UserKey:
    """An API key that a user made."""

    secret: str = field(repr=False)


@dataclass(frozen=True)
class AdminKey:
    """NOOKLET_API_KEY, which has already been compared. It acts as the longest-standing administrator."""


Credential = LoginToken | UserKey | AdminKey


class Accounts:
    """The owner of the users, logins and API keys, and the only writer of their tables.

    Each method hashes any password first, and then commits once. Those that sign someone in return the
    login's token.
    """

    def __init__(self, database: Database, data_dir: Path) -> None:
        self._database, self._passwords = database, _PasswordHasher()
        self._failure_audited_at: dict[int, float] = {}
        self._unsaved, self._write_lock = _UnsavedLogins(data_dir), trio.StrictFIFOLock()

    async def authenticate(self, credential: Credential) -> StoredUser | None:
        """Return the user whose credential this is, if it is still valid."""
        now = self._database.clock()
        user, last_used_at = await self._database.read(
            lambda db: _find_user(db, self._unsaved, credential, now)
        )
        if user and now - last_used_at >= _LAST_USED_INTERVAL:
            with contextlib.suppress(InfrastructureFault):  # a full disk must not lock people out
                await self._write(lambda tx: _record_use(tx, credential))
        return user

    async def issue_link(self, purpose: LinkPurpose, user_id: int) -> str:
        return await self._write(lambda tx: credentials.issue_link(tx, purpose, user_id))

    async def set_up(self, link: str, name: str, password: str, address: str) -> str:
        def invited_user_id(db: apsw.Connection) -> int:
            if not users.needs_setup(db):
                raise Conflict("Nooklet is already set up: sign in instead.")
            if (user_id := credentials.link_user(db, LinkPurpose.SETUP, link)) is None:
                raise WrongCredentials(
                    "This link is not valid: use the one that Nooklet printed when it last started."
                )
            return user_id

        def commit(tx: Transaction) -> str:
            user = _require_user(tx, invited_user_id(tx.db))
            user = replace(user, name=_require_unused_name(tx, name, user.id), password_hash=password_hash)
            users.save(tx, user)
            credentials.end_logins(tx, user.id)
            audit.record(tx, user.id, "user.set_up", user.name)
            return _begin_login(tx, user.id, address)

        await self._database.read(invited_user_id)  # first, so that a stranger cannot cause any hashing
        password_hash = await self._passwords.hash(password)
        return await self._write(commit)

    async def sign_in(self, name: str, password: str, address: str) -> str | None:
        user = await self._database.read(lambda db: users.named(db, name))
        if not await self._passwords.matches(user.password_hash if user else None, password) or not user:
            return None

        def commit(tx: Transaction) -> str | None:
            return _begin_login(tx, user.id, address) if users.has_same_password(tx.db, user) else None

        try:
            return await self._write(commit)
        except InfrastructureFault:  # the disk is full, and they may have come to see what is wrong
            self._unsaved.begin(token := credentials.new_token(), user, address, self._database.clock())
            return token

    async def record_failed_login(self, name: str, address: str) -> None:
        """Audit a wrong password: only for real accounts, and seldom, so that no stranger fills the trail."""
        user, now = await self._database.read(lambda db: users.named(db, name)), self._database.clock()
        if user and now >= self._failure_audited_at.get(user.id, 0) + _FAILURE_AUDIT_INTERVAL:
            self._failure_audited_at[user.id] = now
            with contextlib.suppress(InfrastructureFault):
                await self._write(lambda tx: audit.record(tx, user.id, "login.failed", f"from {address}"))

    async def sign_in_with_link(self, link: str, address: str) -> str | None:
        def commit(tx: Transaction) -> str | None:
            if (user_id := credentials.link_user(tx.db, LinkPurpose.SIGN_IN, link)) is None:
                return None
            credentials.use_link(tx, LinkPurpose.SIGN_IN)
            return _begin_login(tx, user_id, address)

        return await self._write(commit)

    async def sign_out(self, login: str) -> None:
        try:
            await self._write(lambda tx: credentials.end_login(tx, credentials.digest(login)))
        except InfrastructureFault as fault:
            if not await self.authenticate(LoginToken(login)):
                return
            try:
                async with self._write_lock:
                    await trio.to_thread.run_sync(self._unsaved.end, login)
            except OSError:
                raise fault from None
            self._database.wake_watchers({"logins"})

    async def change_password(self, user_id: int, current: str, new: str, keep_login: str) -> None:
        wrong = WrongCredentials("That is not your current password.")
        user = await self._database.read(lambda db: users.get(db, user_id))
        if not user or not await self._passwords.matches(user.password_hash, current):
            raise wrong
        password_hash = await self._passwords.hash(new)

        def commit(tx: Transaction) -> None:
            if not users.has_same_password(tx.db, user):
                raise wrong
            _set_password(tx, _require_user(tx, user_id), password_hash, user_id, keep_login)

        await self._write(commit)

    async def add_user(self, name: str, password: str, *, is_admin: bool, by: int) -> StoredUser:
        password_hash = await self._passwords.hash(password)
        return await self._write(lambda tx: _add_user(tx, name, password_hash, is_admin=is_admin, by=by))

    async def change_user(
        self,
        user_id: int,
        *,
        by: int,
        name: str | None = None,
        password: str | None = None,
        is_admin: bool | None = None,
        keep_login: str = "",
    ) -> StoredUser:
        password_hash = None if password is None else await self._passwords.hash(password)

        def commit(tx: Transaction) -> StoredUser:
            user = _require_user(tx, user_id)
            if name is not None:
                user = _rename(tx, user, name, by)
            if is_admin is not None:
                user = _set_rights(tx, user, is_admin=is_admin, by=by)
            if password_hash:
                user = _set_password(tx, user, password_hash, by, keep_login)
            return user

        return await self._write(commit)

    async def remove_user(self, user_id: int, *, by: int) -> None:
        await self._write(lambda tx: remove_user(tx, _require_user(tx, user_id), by))

    async def add_key(self, user_id: int, name: str) -> tuple[int, str]:
        return await self._write(lambda tx: _add_key(tx, _require_user(tx, user_id), name))

    async def remove_key(self, user_id: int, key_id: int) -> None:
        await self._write(lambda tx: _remove_key(tx, user_id, key_id))

    async def _write(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` in a transaction that first stores the unsaved logins, so that it can end those too."""
        async with self._write_lock:
            sign_out_files, result = await self._database.write(lambda tx: (self._unsaved.save(tx), work(tx)))
            for path in sign_out_files:
                with contextlib.suppress(OSError), trio.CancelScope(shield=True):
                    await trio.Path(path).unlink()
        return result


def _find_user(
    db: apsw.Connection, unsaved: "_UnsavedLogins", credential: Credential, now: float
) -> tuple[StoredUser | None, float]:
    """Return a credential's user, and when its use was last saved. It blocks, and only reads."""
    found: credentials.Login | credentials.ApiKey | None
    match credential:
        case AdminKey():
            return users.administrators(db)[0], now
        case LoginToken(secret):
            if unsaved.has_ended(secret):
                return None, now
            if (user := unsaved.find_user(secret, now)) and users.has_same_password(db, user):
                return users.get(db, user.id), 0
            found = credentials.find_login(db, secret, now)
        case UserKey(secret):
            found = credentials.find_key(db, secret)
    return (users.get(db, found.user_id), found.last_used_at or 0) if found else (None, now)


def _record_use(tx: Transaction, credential: Credential) -> None:
    match credential:
        case LoginToken(secret):
            credentials.touch_login(tx, secret)
        case UserKey(secret):
            credentials.touch_key(tx, secret)


def _begin_login(tx: Transaction, user_id: int, address: str) -> str:
    audit.record(tx, user_id, "login.succeeded", f"from {address}")
    credentials.add_login(tx, user_id, credentials.digest(token := credentials.new_token()))
    return token


def clean_name(typed: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if not 1 <= len(name) <= _MAX_NAME_LENGTH or not name.isprintable():
        raise InvalidInput(f"A name needs 1 to {_MAX_NAME_LENGTH} printable characters.")
    return name


def _require_user(tx: Transaction, user_id: int) -> StoredUser:
    if not (user := users.get(tx.db, user_id)):
        raise RecordNotFound("There is no such user.")
    return user


def _require_unused_name(tx: Transaction, typed: str, user_id: int | None = None) -> str:
    name = clean_name(typed)
    if (other := users.named(tx.db, name)) and other.id != user_id:
        raise Conflict(f"There is already a user named {other.name}.")
    return name


def _add_user(tx: Transaction, name: str, password_hash: str, *, is_admin: bool, by: int) -> StoredUser:
    if len(users.all_users(tx.db)) >= _MAX_USERS:
        raise Conflict(f"Nooklet allows at most {_MAX_USERS:,} users: remove one first.")
    user = users.add(tx, _require_unused_name(tx, name), password_hash, is_admin=is_admin)
    audit.record(tx, by, "user.added", f"{user.name}, an administrator" if is_admin else user.name)
    return user


def _rename(tx: Transaction, user: StoredUser, name: str, by: int) -> StoredUser:
    renamed = replace(user, name=_require_unused_name(tx, name, user.id))
    if renamed != user:
        users.save(tx, renamed)
        audit.record(tx, by, "user.renamed", f"{user.name} to {renamed.name}")
    return renamed


def _set_rights(tx: Transaction, user: StoredUser, *, is_admin: bool, by: int) -> StoredUser:
    changed = replace(user, is_admin=is_admin)
    if changed != user:
        _require_another_administrator(tx, user)
        users.save(tx, changed)
        audit.record(tx, by, "user.promoted" if is_admin else "user.demoted", user.name)
    return changed


def _set_password(
    tx: Transaction, user: StoredUser, password_hash: str, by: int, keep_login: str
) -> StoredUser:
    changed = replace(user, password_hash=password_hash)
    users.save(tx, changed)
    credentials.end_logins(tx, user.id, but=keep_login)
    audit.record(tx, by, "user.password_changed", user.name)
    return changed


def remove_user(tx: Transaction, user: StoredUser, by: int) -> None:
    _require_another_administrator(tx, user)
    credentials.end_logins(tx, user.id)
    credentials.remove_keys(tx, user.id)
    recipients.remove_targets_of_user(tx, user.id)
    for holding_id in holdings.ids_of(tx.db, user.id):
        tx.send(RemoveHolding(holding_id, by), key=str(holding_id))
    remove_sources_of_user(tx, user.id)
    queue_commands.forget_user(tx, user.id)
    users.remove(tx, user)
    audit.record(tx, by, "user.removed", user.name)


def _add_key(tx: Transaction, user: StoredUser, name: str) -> tuple[int, str]:
    if len(credentials.keys_of_user(tx.db, user.id)) >= _MAX_KEYS:
        raise Conflict(f"A user may have at most {_MAX_KEYS} keys: remove one first.")
    audit.record(tx, user.id, "key.added", name)
    return credentials.add_key(tx, user.id, name)


def _remove_key(tx: Transaction, user_id: int, key_id: int) -> None:
    if not (key := next((key for key in credentials.keys_of_user(tx.db, user_id) if key.id == key_id), None)):
        raise RecordNotFound("There is no such key.")
    credentials.remove_key(tx, key.id)
    audit.record(tx, user_id, "key.removed", key.name)


def _require_another_administrator(tx: Transaction, user: StoredUser) -> None:
    """Refuse to lose the last administrator. One with no password cannot sign in, and does not count."""
    others = (other for other in users.administrators(tx.db) if other.id != user.id)
    if user.is_admin and not any(other.password_hash for other in others):
        raise Conflict(f"{user.name} is the last administrator: make someone else an administrator first.")


class _PasswordHasher:
    """Hashes and verifies passwords with Argon2id, in threads, and only a few at a time."""

    def __init__(self) -> None:
        self._hasher = argon2.PasswordHasher()
        self._limiter = trio.CapacityLimiter(_CONCURRENT_HASHES)

    async def hash(self, password: str) -> str:
        password = unicodedata.normalize("NFC", password)
        if not _MIN_PASSWORD_LENGTH <= len(password) <= _MAX_PASSWORD_LENGTH:
            raise InvalidInput(
                f"A password needs {_MIN_PASSWORD_LENGTH} to {_MAX_PASSWORD_LENGTH} characters."
            )
        return await self._run_in_thread(lambda: self._hasher.hash(password))

    async def matches(self, password_hash: str | None, password: str) -> bool:
        """Verify a password. With no hash it takes as long, so the time does not show who has an account."""

        def verify() -> bool:
            if password_hash is None:
                self._hasher.hash(secrets.token_hex())
                return False
            try:
                return self._hasher.verify(password_hash, unicodedata.normalize("NFC", password))
            except argon2.exceptions.VerifyMismatchError:
                return False

        return await self._run_in_thread(verify)

    async def _run_in_thread(self, work: Callable[[], T]) -> T:
        if self._limiter.statistics().tasks_waiting >= _MAX_WAITING_HASHES:
            raise InfrastructureFault("Too many people are signing in at once: try again in a moment.")
        return await trio.to_thread.run_sync(work, limiter=self._limiter)


@dataclass(frozen=True)
class _UnsavedLogin:
    """A sign-in that is kept in memory until the database can take it."""

    user: StoredUser
    address: str
    at: float


class _UnsavedLogins:
    """Sign-ins and sign-outs that the database could not take, because its drive was full.

    They take effect at once, and are saved with the next change to the accounts that the database takes. A
    sign-in is kept in memory, so a restart ends it. A sign-out must outlast a restart, so it is an empty
    file, for which a full drive still has room. The methods that touch files block.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sign_ins: dict[bytes, _UnsavedLogin] = {}  # by the token's digest, oldest first

    def begin(self, token: str, user: StoredUser, address: str, now: float) -> None:
        self._sign_ins[credentials.digest(token)] = _UnsavedLogin(user, address, now)
        theirs = [digest for digest, each in self._sign_ins.copy().items() if each.user.id == user.id]
        for digest in theirs[: -credentials.MAX_LOGINS_PER_USER]:
            self._sign_ins.pop(digest, None)

    def find_user(self, token: str, now: float) -> StoredUser | None:
        """Return the login's user, as they were when they signed in."""
        found = self._sign_ins.get(credentials.digest(token))
        return found.user if found and now - found.at < credentials.IDLE_LIFETIME else None

    def end(self, token: str) -> None:
        """Record a sign-out. Raises OSError if the drive takes not even an empty file."""
        self._sign_out_file(token).touch(0o600)
        durable.sync(self._folder)
        self._sign_ins.pop(credentials.digest(token), None)

    def has_ended(self, token: str) -> bool:
        return self._sign_out_file(token).exists()

    def save(self, tx: Transaction) -> list[Path]:
        """Store the unsaved sign-ins and sign-outs. Returns the files to delete once that is committed."""
        for digest, each in self._sign_ins.copy().items():
            if users.has_same_password(tx.db, each.user):
                credentials.add_login(tx, each.user.id, digest)
                audit.record(tx, each.user.id, "login.succeeded", f"from {each.address}")
            tx.after_commit(partial(self._sign_ins.pop, digest, None))
        sign_out_files = list(self._folder.glob(_SIGN_OUT_PREFIX + "[0-9a-f]" * 64))
        for path in sign_out_files:
            credentials.end_login(tx, bytes.fromhex(path.name.removeprefix(_SIGN_OUT_PREFIX)))
        return sign_out_files

    def _sign_out_file(self, token: str) -> Path:
        return self._folder / (_SIGN_OUT_PREFIX + credentials.digest(token).hex())
