"""The stored configuration: servers, indexers, destinations, profiles, keys, preferences and drive markers.

`Configuration` reads it, and joins it with the environment's settings.
"""

import json
import os
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import apsw
import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from nooklet.releases.qualities import Profile
from nooklet.runtime.database import Transaction
from nooklet.runtime.markers import Marker, Markers
from nooklet.store import rows
from nooklet.store.vault import Vault
from nooklet.usenet.indexers import Indexer
from nooklet.usenet.servers import Server

T = TypeVar("T", covariant=True)
DEFAULT_PROFILE_ID = 1  # the built-in "Any"
_SELECT_PROFILES = "SELECT id, name, is_built_in, wishes FROM profiles"


@dataclass(frozen=True)
class SettingsEntry(Generic[T]):
    """A server or an indexer as Settings lists it."""

    id: str  # a row's number, or "env-1" for the environment's first
    value: T
    enabled: bool = True
    locked: str | None = None  # the variable that sets it


def load_servers(db: apsw.Connection, vault: Vault) -> list[SettingsEntry[Server]]:
    """Return the stored news servers, the preferred ones first."""
    entries = []
    columns = ("id", "enabled", *Server.__struct_fields__)
    for row in rows.select_dicts(db, columns, "FROM servers ORDER BY priority, id"):
        row_id, enabled = row.pop("id"), row.pop("enabled")
        row["tls"] = bool(row["tls"])
        row["username"] = vault.unseal(row["username"]).decode()
        row["password"] = vault.unseal_secret(row["password"])
        entries.append(SettingsEntry(str(row_id), Server(**row), bool(enabled)))
    return entries


def save_server(
    tx: Transaction, vault: Vault, server: Server, *, enabled: bool, server_id: str | None = None
) -> SettingsEntry[Server]:
    """Add a server, or replace the one with this id."""
    login = {name: vault.seal(getattr(server, name).encode()) for name in ("username", "password")}
    row = asdict(server) | login | {"id": server_id, "enabled": enabled}
    return SettingsEntry(str(rows.upsert(tx.db, "servers", row)), server, enabled)


def remove_server(tx: Transaction, server_id: str) -> None:
    tx.db.execute("DELETE FROM servers WHERE id = ?", (server_id,))


def load_indexers(db: apsw.Connection, vault: Vault) -> list[SettingsEntry[Indexer]]:
    entries = []
    columns = ("id", "enabled", *Indexer.__struct_fields__)
    for row in rows.select_dicts(db, columns, "FROM indexers ORDER BY id"):
        row_id, enabled, row["key"] = row.pop("id"), row.pop("enabled"), vault.unseal_secret(row["key"])
        entries.append(SettingsEntry(str(row_id), Indexer(**row), bool(enabled)))
    return entries


def save_indexer(
    tx: Transaction, vault: Vault, indexer: Indexer, *, enabled: bool, indexer_id: str | None = None
) -> SettingsEntry[Indexer]:
    """Add an indexer, or update the one with this id."""
    row = asdict(indexer) | {"id": indexer_id, "key": vault.seal(indexer.key.encode()), "enabled": enabled}
    return SettingsEntry(str(rows.upsert(tx.db, "indexers", row)), indexer, enabled)


def remove_indexer(tx: Transaction, indexer_id: str) -> None:
    tx.db.execute("DELETE FROM indexers WHERE id = ?", (indexer_id,))


DestinationKind = Literal["movies", "tv", "youtube", "other"]


class StoredDestination(Struct, frozen=True):
    """A library folder that downloads may be sent to, as it is stored."""

    id: int
    name: str
    kind: DestinationKind
    path: str | None  # only a default has none, until someone chooses one
    is_default: bool = False


DEFAULT_DESTINATION_ROWS = (
    StoredDestination(1, "Movies", "movies", None, is_default=True),
    StoredDestination(2, "TV", "tv", None, is_default=True),
    StoredDestination(3, "YouTube", "youtube", None, is_default=True),
    StoredDestination(4, "Other", "other", None, is_default=True),
)


def load_destinations(db: apsw.Connection) -> list[StoredDestination]:
    return rows.select(db, StoredDestination, "FROM destinations ORDER BY id")


def add_destination(tx: Transaction, name: str, kind: DestinationKind, path: str) -> int:
    return rows.insert(tx.db, "destinations", StoredDestination(0, name, kind, path))


def save_destination(tx: Transaction, destination: StoredDestination) -> None:
    rows.save(tx.db, "destinations", destination)


def remove_destination(tx: Transaction, destination_id: int) -> None:
    tx.db.execute("DELETE FROM destinations WHERE id = ?", (destination_id,))


def load_tmdb_key(db: apsw.Connection, vault: Vault) -> str | None:
    sealed = db.execute("SELECT key FROM catalogue_keys WHERE source = 'tmdb'").get
    return None if sealed is None else vault.unseal_secret(sealed)


def save_tmdb_key(tx: Transaction, vault: Vault, key: str) -> None:
    tx.db.execute("INSERT OR REPLACE INTO catalogue_keys VALUES ('tmdb', ?)", (vault.seal(key.encode()),))


def remove_tmdb_key(tx: Transaction) -> None:
    tx.db.execute("DELETE FROM catalogue_keys WHERE source = 'tmdb'")


class MylarConnection(Struct, frozen=True):
    """The address and key of the user's Mylar."""

    url: str
    key: str
    user_id: int  # whose key Mylar adds its jobs with
    categories: tuple[str, ...] = ("comics",)  # none means any

    def __repr__(self) -> str:
        return f"<Mylar {self.url}>"


def load_mylar(db: apsw.Connection, vault: Vault) -> MylarConnection | None:
    row: Any = db.execute("SELECT url, key, user_id, categories FROM mylar").fetchone()
    if not row:
        return None
    url, sealed, user_id, categories = row
    return MylarConnection(url, vault.unseal_secret(sealed), user_id, tuple(json.loads(categories)))


def save_mylar(tx: Transaction, vault: Vault, mylar: MylarConnection) -> None:
    tx.db.execute(
        "INSERT OR REPLACE INTO mylar VALUES (1, ?, ?, ?, ?)",
        (mylar.url, vault.seal(mylar.key.encode()), mylar.user_id, json.dumps(mylar.categories)),
    )


def remove_mylar(tx: Transaction) -> None:
    tx.db.execute("DELETE FROM mylar")


class Preferences(Struct, frozen=True):
    """Single settings. Each is a row, stored once it is changed, so a new one needs only a default."""

    speed_limit: int = 0  # bytes a second; 0 is none
    categories: tuple[str, ...] = ("tv", "movies", "comics")
    allowed_hosts: tuple[str, ...] = ()  # private hosts that anyone's URL may name
    park_interrupted: bool = False  # pause every transfer that a crash cuts off
    history_days: int = 365  # then the pruner deletes a record
    quarantine_days: int = 0  # then a replaced or quarantined file is deleted; 0 is never


class StorageFolders(Struct, frozen=True):
    """The folders that were chosen in the UI. They are stored like the preferences."""

    work_dir: str | None = None
    finished_dir: str | None = None
    media_roots: tuple[str, ...] = ()


def load_preferences(db: apsw.Connection) -> Preferences:
    return msgspec.convert(_stored_preferences(db), Preferences)


def load_storage(db: apsw.Connection) -> StorageFolders:
    return msgspec.convert(_stored_preferences(db), StorageFolders)


def change_preferences(tx: Transaction, **values: Any) -> None:
    tx.db.executemany(
        "INSERT OR REPLACE INTO preferences (name, value) VALUES (?, ?)",
        [(name, rows.as_json(value)) for name, value in values.items()],
    )


def _stored_preferences(db: apsw.Connection) -> dict[str, Any]:
    found = db.execute("SELECT name, value FROM preferences")
    return {name: msgspec.json.decode(value) for name, value in found}


def get_profile(db: apsw.Connection, profile_id: int) -> Profile | None:
    row = db.execute(f"{_SELECT_PROFILES} WHERE id = ?", (profile_id,)).fetchone()
    return _profile(*row) if row else None


def load_profiles(db: apsw.Connection) -> list[Profile]:
    return [_profile(*row) for row in db.execute(f"{_SELECT_PROFILES} ORDER BY id")]


def add_profile(tx: Transaction, profile: Profile) -> int:
    row = {"id": None, "name": profile.name, "is_built_in": False, "wishes": _wishes(profile)}
    return int(rows.upsert(tx.db, "profiles", row))


def save_profile(tx: Transaction, profile: Profile) -> None:
    tx.db.execute(
        "UPDATE profiles SET name = ?, wishes = ? WHERE id = ?", (profile.name, _wishes(profile), profile.id)
    )


def remove_profile(tx: Transaction, profile_id: int) -> bool:
    """Remove a profile. Returns False if something still refers to it."""
    try:
        tx.db.execute("DELETE FROM profiles WHERE id = ?", (profile_id,))
    except apsw.ConstraintError:
        return False
    return True


def _profile(profile_id: int, name: str, is_built_in: int, wishes: str) -> Profile:
    columns = {"id": profile_id, "name": name, "is_built_in": bool(is_built_in)}
    return msgspec.convert(msgspec.json.decode(wishes) | columns, Profile)


def _wishes(profile: Profile) -> str:
    fields = asdict(profile)
    del fields["id"], fields["name"], fields["is_built_in"]
    return rows.as_json(fields)


def load_markers(db: apsw.Connection) -> Markers:
    """Return every recorded marker. A folder that is no longer used keeps its own, in case it is again."""
    if not db.table_exists(None, "folder_markers"):  # a command may read a database before its upgrade
        return Markers()
    found: Any = db.execute("SELECT folder, id, mount_point, trouble FROM folder_markers ORDER BY folder")
    return Markers(tuple(Marker(os.fsdecode(row[0]), row[1], os.fsdecode(row[2]), row[3]) for row in found))


def save_marker(tx: Transaction, marker: Marker) -> None:
    values = (os.fsencode(marker.folder), marker.id, os.fsencode(marker.mount_point), marker.trouble)
    tx.db.execute("INSERT OR REPLACE INTO folder_markers VALUES (?, ?, ?, ?)", values)
