"""Single settings that are made in the UI. Only `Configuration` writes here."""

from typing import Any

import apsw
import msgspec
from msgspec import Struct

from nooklet.runtime.transaction import Transaction


class Preferences(Struct, frozen=True):
    """Each field is a row, stored once it is changed. So a new one needs a default and no migration."""

    speed_limit: int = 0  # bytes a second; 0 is none
    categories: tuple[str, ...] = ("tv", "movies", "comics")
    allowed_hosts: tuple[str, ...] = ()  # private hosts that anyone's URL may name
    park_interrupted: bool = False  # pause every transfer that a crash cuts off
    history_days: int = 365  # then the pruner deletes a record
    quarantine_days: int = 0  # then a replaced or quarantined file is deleted; 0 is never


class Storage(Struct, frozen=True):
    """The folders that were chosen in the UI, kept in the same way."""

    work_dir: str | None = None
    finished_dir: str | None = None
    media_roots: tuple[str, ...] = ()


def load(db: apsw.Connection) -> Preferences:
    return msgspec.convert(_stored(db), Preferences)


def load_storage(db: apsw.Connection) -> Storage:
    return msgspec.convert(_stored(db), Storage)


def change(tx: Transaction, **values: Any) -> None:
    tx.db.executemany(
        "INSERT OR REPLACE INTO preferences (name, value) VALUES (?, ?)",
        [(name, msgspec.json.encode(value).decode()) for name, value in values.items()],
    )


def _stored(db: apsw.Connection) -> dict[str, Any]:
    return {
        name: msgspec.json.decode(value) for name, value in db.execute("SELECT name, value FROM preferences")
    }
