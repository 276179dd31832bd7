"""The settings in force: the environment's, over those that are stored."""

import dataclasses
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import apsw
import trio
from msgspec.structs import replace

from nooklet.runtime.faults import ConfigurationFault
from nooklet.runtime.transaction import Transaction
from nooklet.settings import FINISHED_VARIABLE, INDEXERS_VARIABLE, SERVERS_VARIABLE, WORK_VARIABLE, Settings
from nooklet.store import catalogue_keys, destinations, indexers, mylar, preferences, servers, traffic
from nooklet.store.connection import Store
from nooklet.store.data_folder import DATABASE_FILE, reading
from nooklet.store.downloads import Destination
from nooklet.store.entries import Entry
from nooklet.store.vault import Vault
from nooklet.usenet.indexers import Indexer
from nooklet.usenet.servers import Server

T = TypeVar("T")

log = logging.getLogger(__name__)


class Configuration:
    """The owner of the settings' tables. Read `current` at each use, because it changes."""

    def __init__(self, store: Store, environment: Settings) -> None:
        self.current = self.environment = environment
        self._store = store

    async def load(self) -> None:
        self.current = await self._store.database.read(self._merge)
        await self.create_own_roots()

    async def change(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` as one transaction. `current` follows before any watcher of the tables wakes."""

        def commit(tx: Transaction) -> T:
            result, settings = work(tx), self._merge(tx.db)
            tx.after_commit(lambda: setattr(self, "current", settings))
            return result

        return await self._store.database.write(commit)

    async def create_own_roots(self) -> None:
        """Only those in the data folder. Any other may be the mount point of a drive that is away."""
        for root in self.current.approved_roots:
            if root.is_relative_to(self.current.data_dir):
                try:
                    await trio.Path(root).mkdir(parents=True, exist_ok=True)
                except OSError as error:
                    log.warning("Cannot create the media folder %s: %s", root, error.strerror)

    def destination(self, destination_id: int | None = None) -> Destination:
        """Where to import: the default shelves, or everything into the one with this id."""
        settings = self.current
        if destination_id is None:
            return Destination(str(settings.movies_dir), str(settings.tv_dir), str(settings.other_dir))
        for shelf in settings.shelves:
            if shelf.id == destination_id:
                return Destination(str(shelf.path), str(shelf.path), str(shelf.path))
        raise ConfigurationFault(f"There is no destination with the id {destination_id}.")

    def servers(self, db: apsw.Connection) -> list[Entry[Server]]:
        """The environment's, then the stored ones, enabled or not."""
        return _locked(self.environment.servers, SERVERS_VARIABLE) + servers.load(db, self._store.vault)

    def indexers(self, db: apsw.Connection) -> list[Entry[Indexer]]:
        return _locked(self.environment.indexers, INDEXERS_VARIABLE) + indexers.load(db, self._store.vault)

    def are_all_indexers_disabled(self, db: apsw.Connection) -> bool:
        """Whether some indexer is set up, but none is in use."""
        return not self.current.indexers and bool(self.indexers(db))

    def _merge(self, db: apsw.Connection) -> Settings:
        return _merge(self.environment, db, self._store.vault)


def with_stored(settings: Settings) -> Settings:
    """The settings in force, for a command beside the daemon. It blocks, and only reads."""
    path = settings.data_dir / DATABASE_FILE
    try:
        if path.exists():
            with reading(path) as db, db:
                if db.table_exists(None, "servers"):
                    return _with_charges(
                        _merge(settings, db, Vault.open(settings.data_dir, create=False)), db
                    )
    except (OSError, apsw.Error) as error:
        raise ConfigurationFault(f"Cannot read the settings in {path}: {error}.") from error
    return settings


def _with_charges(settings: Settings, db: apsw.Connection) -> Settings:
    charged = {each.account_key: traffic.usage(db, each, time.time()).charged for each in settings.servers}
    return dataclasses.replace(settings, charged_elsewhere=charged)


def _merge(environment: Settings, db: apsw.Connection, vault: Vault) -> Settings:
    def folder(variable: str, stored: str | None, otherwise: Path) -> Path:
        return Path(stored) if stored and not environment.lock(variable) else otherwise

    storage = preferences.load_storage(db)
    tmdb_key = environment.catalogues.tmdb_key or catalogue_keys.load_tmdb(db, vault)
    after_environment = (
        replace(server, priority=len(environment.servers) + server.priority)
        for server in _enabled(servers.load(db, vault))
    )
    return dataclasses.replace(
        environment,
        servers=(*environment.servers, *after_environment),
        indexers=(*environment.indexers, *_enabled(indexers.load(db, vault))),
        work_dir=folder(WORK_VARIABLE, storage.work_dir, environment.work_dir),
        finished_dir=folder(FINISHED_VARIABLE, storage.finished_dir, environment.finished_dir),
        added_roots=tuple(map(Path, storage.media_roots)),
        destinations=tuple(destinations.load(db)),
        preferences=preferences.load(db),
        mylar=mylar.load(db, vault),
        catalogues=dataclasses.replace(environment.catalogues, tmdb_key=tmdb_key),
    )


def _enabled(entries: list[Entry[T]]) -> list[T]:
    return [entry.value for entry in entries if entry.enabled]


def _locked(values: Sequence[T], variable: str) -> list[Entry[T]]:
    return [Entry(f"env-{place}", value, locked=variable) for place, value in enumerate(values, 1)]
