"""The settings in force: those of the environment, laid over those that are stored."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import apsw
from msgspec.structs import replace

from nooklet.actors.drive_monitor import DriveMonitor
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.runtime.markers import Markers
from nooklet.settings import FINISHED_VARIABLE, INDEXERS_VARIABLE, SERVERS_VARIABLE, WORK_VARIABLE, Settings
from nooklet.store import config, quotas
from nooklet.store.config import SettingsEntry
from nooklet.store.connection import Store
from nooklet.store.data_folder import DATABASE_FILE, reading
from nooklet.store.downloads import DEFAULT_DESTINATIONS, ImportFolders
from nooklet.store.vault import Vault
from nooklet.usenet.indexers import Indexer
from nooklet.usenet.servers import Server

T = TypeVar("T")


class Configuration:
    """The settings in force, and the way to change the stored ones.

    Read `current` at each use, because it changes.
    """

    def __init__(self, store: Store, environment: Settings) -> None:
        self.current = self.environment = environment
        self._store = store
        self.markers = DriveMonitor(store.database, lambda: self.current, self._commit)

    async def load(self) -> None:
        self.current = await self._store.database.read(self._merge)
        await self.markers.set_up()

    async def change(self, work: Callable[[Transaction], T]) -> T:
        """Run `work` as one transaction. `current` follows before any watcher of the tables wakes."""
        folders = self.current.marked_folders
        result = await self._commit(work)
        if self.current.marked_folders != folders:
            await self.markers.set_up()
        return result

    async def _commit(self, work: Callable[[Transaction], T]) -> T:
        def commit(tx: Transaction) -> T:
            result, settings = work(tx), self._merge(tx.db)
            tx.after_commit(lambda: setattr(self, "current", settings))
            return result

        return await self._store.database.write(commit)

    def destination(self, destination_id: int | None = None) -> ImportFolders:
        """Return where to import: the default destinations, or for everything the one with this id."""
        settings = self.current
        if destination_id is None:
            movies, tv, other = map(str, (settings.movies_dir, settings.tv_dir, settings.other_dir))
            return ImportFolders(movies, tv, other, id=DEFAULT_DESTINATIONS)
        path = str(settings.destination(destination_id).path)
        return ImportFolders(path, path, path, id=destination_id)

    def current_destination(self, stored: ImportFolders) -> ImportFolders:
        """Return the present folders of a download's destination, or the defaults if it was removed."""
        if stored.id is None and stored.movies == stored.tv == stored.other:  # a folder, and no destination
            return stored
        is_there = any(folder.id == stored.id for folder in self.current.destination_folders)
        return replace(self.destination(stored.id if is_there else None), as_posted=stored.as_posted)

    def servers(self, db: apsw.Connection) -> list[SettingsEntry[Server]]:
        """Return the environment's news servers and then the stored ones, enabled or not."""
        stored = config.load_servers(db, self._store.vault)
        return _environment_entries(self.environment.servers, SERVERS_VARIABLE) + stored

    def indexers(self, db: apsw.Connection) -> list[SettingsEntry[Indexer]]:
        stored = config.load_indexers(db, self._store.vault)
        return _environment_entries(self.environment.indexers, INDEXERS_VARIABLE) + stored

    def are_all_indexers_disabled(self, db: apsw.Connection) -> bool:
        """Return whether some indexer is set up, but none is in use."""
        return not self.current.indexers and bool(self.indexers(db))

    def _merge(self, db: apsw.Connection) -> Settings:
        return _merge(self.environment, db, self._store.vault)


def with_stored_settings(settings: Settings) -> Settings:
    """Return the settings in force, for a command that runs beside the daemon. It blocks, and only reads."""
    path = settings.data_dir / DATABASE_FILE
    try:
        if path.exists():
            with reading(path) as db, db:
                if db.table_exists(None, "servers"):
                    vault = Vault.open(settings.data_dir, create=False)
                    return _with_quota_usage(_merge(settings, db, vault), db)
    except (OSError, apsw.Error) as error:
        raise ConfigurationFault(f"Cannot read the settings in {path}: {error}.") from error
    return settings


def _with_quota_usage(settings: Settings, db: apsw.Connection) -> Settings:
    charged = {
        each.account_key: quotas.server_traffic(db, each, time.time()).charged for each in settings.servers
    }
    return dataclasses.replace(settings, charged_elsewhere=charged)


def _merge(environment: Settings, db: apsw.Connection, vault: Vault) -> Settings:
    def folder(variable: str, stored: str | None, otherwise: Path) -> Path:
        return Path(stored) if stored and not environment.lock(variable) else otherwise

    storage = config.load_storage(db)
    tmdb_key = environment.catalogues.tmdb_key or config.load_tmdb_key(db, vault)
    after_environment = (
        replace(server, priority=len(environment.servers) + server.priority)
        for server in _enabled(config.load_servers(db, vault))
    )
    settings = dataclasses.replace(
        environment,
        servers=(*environment.servers, *after_environment),
        indexers=(*environment.indexers, *_enabled(config.load_indexers(db, vault))),
        work_dir=folder(WORK_VARIABLE, storage.work_dir, environment.work_dir),
        finished_dir=folder(FINISHED_VARIABLE, storage.finished_dir, environment.finished_dir),
        added_roots=tuple(map(Path, storage.media_roots)),
        destinations=tuple(config.load_destinations(db)),
        preferences=config.load_preferences(db),
        mylar=config.load_mylar(db, vault),
        catalogues=dataclasses.replace(environment.catalogues, tmdb_key=tmdb_key),
    )
    in_use = (each for each in config.load_markers(db) if Path(each.folder) in settings.marked_folders)
    return dataclasses.replace(settings, markers=Markers(tuple(in_use)))


def _enabled(entries: list[SettingsEntry[T]]) -> list[T]:
    return [entry.value for entry in entries if entry.enabled]


def _environment_entries(values: Sequence[T], variable: str) -> list[SettingsEntry[T]]:
    return [SettingsEntry(f"env-{number}", value, locked=variable) for number, value in enumerate(values, 1)]
