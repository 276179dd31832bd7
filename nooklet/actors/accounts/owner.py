"""The accounts owner: the only writer of users, logins and keys."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import apsw
import trio
from msgspec.structs import replace

from nooklet.actors.accounts import changes, credentials
from nooklet.actors.accounts.credentials import Credential, LoginToken
from nooklet.actors.accounts.passwords import Passwords
from nooklet.actors.accounts.refusals import Conflict, NotProven
from nooklet.actors.accounts.unsaved import UnsavedLogins
from nooklet.runtime.database import Database
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.transaction import Transaction
from nooklet.store import audit, logins, users
from nooklet.store.logins import Purpose
from nooklet.store.users import User

_FAILURE_NOTED_EVERY = 600
_USE_NOTED_EVERY = 300

T = TypeVar("T")


class Accounts:
    """Each call hashes first and then commits once. Those that sign someone in return the login's token."""

    def __init__(self, database: Database, data_dir: Path) -> None:
        self._database, self._passwords = database, Passwords()
        self._failure_noted_at: dict[int, float] = {}
        self._unsaved, self._writing = UnsavedLogins(data_dir), trio.StrictFIFOLock()

    async def holder(self, credential: Credential) -> User | None:
        """Whose it is, if it is still good."""
        now = self._database.clock()
        user, last_used_at = await self._database.read(
            lambda db: credentials.look_up(db, self._unsaved, credential, now)
        )
        if user and now - last_used_at >= _USE_NOTED_EVERY:
            with contextlib.suppress(InfrastructureFault):  # a full disk must not lock people out
                await self._write(lambda tx: credentials.note_use(tx, credential))
        return user

    async def issue_link(self, purpose: Purpose, user_id: int) -> str:
        return await self._write(lambda tx: logins.issue_link(tx, purpose, user_id))

    async def set_up(self, link: str, name: str, password: str, address: str) -> str:
        def invited(db: apsw.Connection) -> int:
            if not users.needs_setup(db):
                raise Conflict("Nooklet is already set up: sign in instead.")
            if (user_id := logins.link_holder(db, Purpose.SETUP, link)) is None:
                raise NotProven(
                    "This link is not valid: use the one that Nooklet printed when it last started."
                )
            return user_id

        def commit(tx: Transaction) -> str:
            user = changes.require(tx, invited(tx.db))
            user = replace(user, name=changes.free_name(tx, name, user.id), password_hash=password_hash)
            users.save(tx, user)
            logins.end_all(tx, user.id)
            audit.record(tx, user.id, "user.set_up", user.name)
            return _begin_login(tx, user.id, address)

        await self._database.read(invited)  # a stranger gets no hashing done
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
        except InfrastructureFault:  # they may have come to see what is wrong
            self._unsaved.begin(token := logins.new_token(), user, address, self._database.clock())
            return token

    async def note_failure(self, name: str, address: str) -> None:
        """Only for real accounts, and only now and then: a stranger must not fill the audit trail."""
        user, now = await self._database.read(lambda db: users.named(db, name)), self._database.clock()
        if user and now >= self._failure_noted_at.get(user.id, 0) + _FAILURE_NOTED_EVERY:
            self._failure_noted_at[user.id] = now
            with contextlib.suppress(InfrastructureFault):
                await self._write(lambda tx: audit.record(tx, user.id, "login.failed", f"from {address}"))

    async def enter(self, link: str, address: str) -> str | None:
        def commit(tx: Transaction) -> str | None:
            if (user_id := logins.link_holder(tx.db, Purpose.SIGN_IN, link)) is None:
                return None
            logins.spend_link(tx, Purpose.SIGN_IN)
            return _begin_login(tx, user_id, address)

        return await self._write(commit)

    async def sign_out(self, login: str) -> None:
        try:
            await self._write(lambda tx: logins.end(tx, logins.digest(login)))
        except InfrastructureFault as fault:
            if not await self.holder(LoginToken(login)):
                return
            try:
                async with self._writing:
                    await trio.to_thread.run_sync(self._unsaved.end, login)
            except OSError:
                raise fault from None
            self._database.wake_watchers({"logins"})

    async def change_password(self, user_id: int, current: str, new: str, keep_login: str) -> None:
        wrong = NotProven("That is not your current password.")
        user = await self._database.read(lambda db: users.get(db, user_id))
        if not user or not await self._passwords.matches(user.password_hash, current):
            raise wrong
        password_hash = await self._passwords.hash(new)

        def commit(tx: Transaction) -> None:
            if not users.has_same_password(tx.db, user):
                raise wrong
            changes.set_password(tx, changes.require(tx, user_id), password_hash, user_id, keep_login)

        await self._write(commit)

    async def add_user(self, name: str, password: str, *, is_admin: bool, by: int) -> User:
        password_hash = await self._passwords.hash(password)
        return await self._write(
            lambda tx: changes.add_user(tx, name, password_hash, is_admin=is_admin, by=by)
        )

    async def change_user(
        self,
        user_id: int,
        *,
        by: int,
        name: str | None = None,
        password: str | None = None,
        is_admin: bool | None = None,
        keep_login: str = "",
    ) -> User:
        password_hash = None if password is None else await self._passwords.hash(password)

        def commit(tx: Transaction) -> User:
            user = changes.require(tx, user_id)
            if name is not None:
                user = changes.rename(tx, user, name, by)
            if is_admin is not None:
                user = changes.set_rights(tx, user, is_admin=is_admin, by=by)
            if password_hash:
                user = changes.set_password(tx, user, password_hash, by, keep_login)
            return user

        return await self._write(commit)

    async def remove_user(self, user_id: int, *, by: int) -> None:
        await self._write(lambda tx: changes.remove_user(tx, changes.require(tx, user_id), by))

    async def add_key(self, user_id: int, name: str) -> tuple[int, str]:
        return await self._write(lambda tx: changes.add_key(tx, changes.require(tx, user_id), name))

    async def remove_key(self, user_id: int, key_id: int) -> None:
        await self._write(lambda tx: changes.remove_key(tx, user_id, key_id))

    async def _write(self, work: Callable[[Transaction], T]) -> T:
        """Unsaved logins go first in the same transaction, so that whatever ends logins ends those too."""
        async with self._writing:
            marks, result = await self._database.write(lambda tx: (self._unsaved.save(tx), work(tx)))
            for mark in marks:
                with contextlib.suppress(OSError), trio.CancelScope(shield=True):
                    await trio.Path(mark).unlink()
        return result


def _begin_login(tx: Transaction, user_id: int, address: str) -> str:
    audit.record(tx, user_id, "login.succeeded", f"from {address}")
    logins.add(tx, user_id, logins.digest(token := logins.new_token()))
    return token
