"""The `reset-password` command, which works whether or not the daemon is running."""

import os
import sys
import time

import click

from nooklet.actors.accounts import Accounts
from nooklet.actors.errors import RecordNotFound
from nooklet.cli import daemon_api
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import Settings, load_settings
from nooklet.store import users
from nooklet.store.connection import open_store
from nooklet.store.data_folder import DATABASE_FILE, AlreadyRunning

_TIMEOUT = 30
_PAGE = 500


def ask_for_password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("New password", hide_input=True, confirmation_prompt=True))
    try:
        return sys.stdin.buffer.readline(4096).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise click.ClickException("The password on standard input is not UTF-8.") from None


async def reset_password(name: str, password: str) -> None:
    settings = load_settings(os.environ)
    if not (settings.data_dir / DATABASE_FILE).exists():
        raise ConfigurationFault(f"There is no database in {settings.data_dir}: set NOOKLET_DATA_DIR.")
    try:
        await _in_the_database(settings, name, password)
    except AlreadyRunning:
        await _through_the_daemon(settings, name, password)
    print("The password is changed, and every login of that user has ended.")


async def _in_the_database(settings: Settings, name: str, password: str) -> None:
    with open_store(settings.data_dir, time.time) as store:
        everyone = await store.database.read(users.all_users)
        user_id = _find_user_id(name, {user.name: user.id for user in everyone})
        operator, *_ = await store.database.read(users.administrators)
        accounts = Accounts(store.database, settings.data_dir)
        await accounts.change_user(user_id, password=password, by=operator.id)


async def _through_the_daemon(settings: Settings, name: str, password: str) -> None:
    async with daemon_api.connect(settings, _TIMEOUT) as call:
        ids: dict[str, int] = {}
        while page := (await call("GET", f"/api/users?limit={_PAGE}&offset={len(ids)}"))["items"]:
            ids |= {user["name"]: user["id"] for user in page}
        await call("PATCH", f"/api/users/{_find_user_id(name, ids)}", {"password": password})


def _find_user_id(typed: str, ids: dict[str, int]) -> int:
    for name, user_id in ids.items():
        if users.fold_name(name) == users.fold_name(typed):
            return user_id
    raise RecordNotFound(f"There is no user named {typed}; the users are {', '.join(ids)}.")
