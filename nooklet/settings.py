"""Nooklet's settings, and how the environment sets them. docs/configuration.md describes each variable."""

import ipaddress
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nooklet import address
from nooklet.address import value_of
from nooklet.releases.titles import TitleKind
from nooklet.runtime import logs
from nooklet.runtime.faults import ConfigurationFault, parsing
from nooklet.runtime.markers import Markers
from nooklet.services.catalogues.api import CatalogueSettings, parse_base_url, parse_tmdb_key
from nooklet.services.kuma import parse_push_url
from nooklet.store.config import (
    DEFAULT_DESTINATION_ROWS,
    DestinationKind,
    MylarConnection,
    Preferences,
    StoredDestination,
)
from nooklet.usenet.indexers import Indexer, parse_indexer
from nooklet.usenet.servers import Server, parse_server

HEALTH_INTERVAL = 10.0
STALL_SECONDS = 15 * 60.0
MAX_TRANSFERS = 12
_SHORTEST_SECONDS = 0.1
_LONGEST_SECRET = 100_000
NO_SERVER = "No news server is set up: add one in Settings, or name one in NOOKLET_USENET_SERVERS."

SERVERS_VARIABLE = "NOOKLET_USENET_SERVERS"
INDEXERS_VARIABLE = "NOOKLET_INDEXERS"
TMDB_KEY_VARIABLE = "NOOKLET_TMDB_KEY"
KUMA_VARIABLE = "NOOKLET_KUMA_PUSH_URL"
DATA_VARIABLE = address.DATA_VARIABLE
WORK_VARIABLE = "DOWNLOAD_ENGINE_WORK_DIR"
FINISHED_VARIABLE = "DOWNLOAD_ENGINE_DIR"
YOUTUBE_WORK_VARIABLE = "YOUTUBE_WORK_DIR"
ROOTS_VARIABLE = "APPROVED_MEDIA_ROOTS"
DESTINATION_VARIABLES = {
    "movies": "NOOKLET_MOVIES_DIR",
    "tv": "NOOKLET_TV_DIR",
    "youtube": "NOOKLET_YOUTUBE_DIR",
}
_DEFAULT_FOLDER_NAMES = {default.kind: default.name for default in DEFAULT_DESTINATION_ROWS}
URL_PREFIX = r"(/[A-Za-z0-9_~-][A-Za-z0-9._~-]*)+"
# The kinds of destination that are scanned and indexed, with the kind of title that each holds.
TITLE_KINDS: dict[str, TitleKind] = {"movies": "movie", "tv": "series"}

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


@dataclass(frozen=True)
class DestinationFolder:
    """A destination, with the folder that is in force."""

    id: int
    name: str
    kind: DestinationKind
    path: Path
    is_default: bool
    locked: str | None  # the variable that sets it
    in_use: bool  # False for the YouTube default while nobody has chosen its folder

    def lies_in(self, root: Path) -> bool:
        return self.path.is_relative_to(root)


@dataclass(frozen=True)
class Settings:
    """All settings in force. `load_settings` reads the environment; `Configuration` adds the rest."""

    data_dir: Path
    host: str
    port: int
    api_key: str | None = field(repr=False)
    servers: tuple[Server, ...]  # the enabled ones
    indexers: tuple[Indexer, ...]  # likewise
    work_dir: Path
    finished_dir: Path
    youtube_work_dir: Path
    media_roots: tuple[Path, ...]  # the environment's; empty when the operator named none
    named_folders: Mapping[str, Path]  # by the variable that names each
    added_roots: tuple[Path, ...] = ()
    destinations: tuple[StoredDestination, ...] = DEFAULT_DESTINATION_ROWS
    url_prefix: str = ""
    trusted_proxies: tuple[Network, ...] = ()
    catalogues: CatalogueSettings = field(default_factory=CatalogueSettings)
    preferences: Preferences = field(default_factory=Preferences)
    mylar: MylarConnection | None = None
    max_transfers: int = MAX_TRANSFERS  # Usenet downloads in flight at once
    health_interval: float = HEALTH_INTERVAL
    stall_seconds: float = STALL_SECONDS
    kuma_push_url: str | None = field(default=None, repr=False)  # the environment's
    # For a command beside the daemon: what the daemon has used of each account's quota.
    charged_elsewhere: Mapping[str, int] = field(default_factory=dict)
    markers: Markers = field(default_factory=Markers)
    leaves_markers: bool = True  # False for `nooklet get`

    def lock(self, variable: str) -> str | None:
        """Return `variable` if the environment sets that folder, which then cannot be changed in the UI."""
        return variable if variable in self.named_folders else None

    @cached_property
    def destination_folders(self) -> tuple[DestinationFolder, ...]:
        return tuple(map(self._resolve, self.destinations))

    @property
    def indexed_destinations(self) -> list[DestinationFolder]:
        """The film and TV destinations."""
        return [each for each in self.destination_folders if each.kind in TITLE_KINDS]

    def destination(self, destination_id: int) -> DestinationFolder:
        """Find a destination by its id, or raise ConfigurationFault."""
        for each in self.destination_folders:
            if each.id == destination_id:
                return each
        raise ConfigurationFault(f"There is no destination with the id {destination_id}.")

    def group_by_destination(self, paths: Iterable[Path]) -> dict[DestinationFolder, list[Path]]:
        """Group paths by the film or TV destination that holds them: of nested ones, the innermost."""
        found: dict[DestinationFolder, list[Path]] = {}
        for path in paths:
            around = [each for each in self.destination_folders if path.is_relative_to(each.path)]
            deepest = max((len(each.path.parts) for each in around), default=0)
            for each in around:
                if each.kind in TITLE_KINDS and len(each.path.parts) == deepest:
                    found.setdefault(each, []).append(path)
        return found

    @property
    def movies_dir(self) -> Path:
        return self._default_folder("movies")

    @property
    def tv_dir(self) -> Path:
        return self._default_folder("tv")

    @property
    def youtube_dir(self) -> Path:
        return self._default_folder("youtube")

    @property
    def other_dir(self) -> Path:
        return self._default_folder("other")

    @property
    def quarantine_dir(self) -> Path:
        return self.data_dir / "quarantine"

    @property
    def thumbnails_dir(self) -> Path:
        """The cache of `<id>.jpg` for videos, channels and playlists, so that pages wake no library drive."""
        return self.data_dir / "thumbnails"

    @property
    def approved_roots(self) -> tuple[Path, ...]:
        """The media roots: the folders under which Nooklet may write library files.

        A root must exist before an import, so a default destination inside an added root is not one itself.
        """
        defaults = (
            folder.path
            for folder in self.destination_folders
            if folder.is_default and not any(map(folder.lies_in, self.added_roots))
        )
        return self.media_roots or tuple(dict.fromkeys((*defaults, *self.added_roots)))

    @property
    def scratch_folders(self) -> tuple[Path, ...]:
        """The work folders, which may be wiped at any time."""
        return self.work_dir, self.youtube_work_dir

    @cached_property
    def marked_folders(self) -> tuple[Path, ...]:
        """The folders that get a marker, each after those that hold it."""
        destinations = (folder.path for folder in self.destination_folders)
        folders = {*self.scratch_folders, self.finished_dir, *self.approved_roots, *destinations}
        return tuple(sorted(folders)) if self.leaves_markers else ()

    def _default_folder(self, kind: DestinationKind) -> Path:
        stored = next(each for each in self.destinations if each.is_default and each.kind == kind)
        return self._resolve(stored).path

    def _resolve(self, stored: StoredDestination) -> DestinationFolder:
        locked = self.lock(DESTINATION_VARIABLES.get(stored.kind, "")) if stored.is_default else None
        chosen = self.named_folders[locked] if locked else stored.path
        path = Path(chosen) if chosen else self._unchosen_folder(stored.kind)
        in_use = bool(chosen) or stored.kind != "youtube"
        return DestinationFolder(stored.id, stored.name, stored.kind, path, stored.is_default, locked, in_use)

    def _unchosen_folder(self, kind: DestinationKind) -> Path:
        usual = self.data_dir / "library" / _DEFAULT_FOLDER_NAMES[kind]
        if kind not in ("youtube", "other") or not self.media_roots:
            return usual
        # Few operators name these two, so they have to find a place among the roots.
        places = (usual, self.movies_dir.parent / usual.name, self.movies_dir / usual.name)
        approved = (place for place in places if any(map(place.is_relative_to, self.media_roots)))
        return next(approved, self.media_roots[0] / usual.name)


def load_settings(environment: Mapping[str, str]) -> Settings:
    """Read the settings from `environment`. Raises ConfigurationFault, naming the variable, for a bad one."""
    variables = (DATA_VARIABLE, WORK_VARIABLE, FINISHED_VARIABLE, YOUTUBE_WORK_VARIABLE)
    typed = {each: value_of(environment, each) for each in (*variables, *DESTINATION_VARIABLES.values())}
    named = {variable: _path(value) for variable, value in typed.items() if value}
    data = address.data_dir(environment)
    host, port = address.bind(environment)
    roots = (root.strip() for root in value_of(environment, ROOTS_VARIABLE).split(";"))
    return Settings(
        data_dir=data,
        host=host,
        port=port,
        api_key=_secret(environment, "NOOKLET_API_KEY") or None,
        servers=_servers(_secret(environment, SERVERS_VARIABLE)),
        indexers=_indexers(_secret(environment, INDEXERS_VARIABLE)),
        work_dir=named.get(WORK_VARIABLE, data / "work"),
        finished_dir=named.get(FINISHED_VARIABLE, data / "finished"),
        youtube_work_dir=named.get(YOUTUBE_WORK_VARIABLE, data / "youtube"),
        url_prefix=_url_prefix(value_of(environment, "NOOKLET_URL_PREFIX")),
        trusted_proxies=_proxies(value_of(environment, "NOOKLET_TRUSTED_PROXIES")),
        media_roots=tuple(_path(root) for root in roots if root),
        named_folders=named,
        catalogues=_catalogues(environment),
        max_transfers=_max_transfers(value_of(environment, "NOOKLET_MAX_TRANSFERS")),
        health_interval=_seconds(environment, "NOOKLET_HEALTH_INTERVAL", HEALTH_INTERVAL),
        stall_seconds=_seconds(environment, "NOOKLET_STALL_SECONDS", STALL_SECONDS),
        kuma_push_url=_kuma(_secret(environment, KUMA_VARIABLE)),
    )


def _path(value: str | Path) -> Path:
    return Path(os.path.expanduser(value)).absolute()


def _secret(environment: Mapping[str, str], variable: str) -> str:
    value = value_of(environment, variable)
    if not value and (file := value_of(environment, f"{variable}_FILE")):
        try:
            with open(file, encoding="utf-8-sig") as opened:
                text = opened.read(_LONGEST_SECRET + 1)
        except OSError as error:
            raise ConfigurationFault(f"Cannot read {variable}_FILE: {error}.") from None
        except UnicodeError:
            raise ConfigurationFault(f"{variable}_FILE is not UTF-8 text: save {file} as that.") from None
        if len(text) > _LONGEST_SECRET:
            raise ConfigurationFault(
                f"{variable}_FILE holds over {_LONGEST_SECRET:,} characters: is {file} right?"
            )
        if not (value := text.strip()):
            raise ConfigurationFault(f"{variable}_FILE names {file}, which is empty: fill it, or unset that.")
    logs.conceal(value)
    return value


def _max_transfers(typed: str) -> int:
    if typed and typed not in map(str, range(1, MAX_TRANSFERS + 1)):
        raise ConfigurationFault(f"NOOKLET_MAX_TRANSFERS must be from 1 to {MAX_TRANSFERS}, not {typed!r}.")
    return int(typed) if typed else MAX_TRANSFERS


def _seconds(environment: Mapping[str, str], variable: str, otherwise: float) -> float:
    typed = value_of(environment, variable)
    if typed and not (re.fullmatch(r"[0-9]{0,7}[.]?[0-9]+", typed) and float(typed) >= _SHORTEST_SECONDS):
        raise ConfigurationFault(f"{variable} must be {_SHORTEST_SECONDS} seconds or more, not {typed!r}.")
    return float(typed) if typed else otherwise


def _kuma(typed: str) -> str | None:
    with parsing(KUMA_VARIABLE):
        return parse_push_url(typed) if typed else None


def _url_prefix(typed: str) -> str:
    prefix = f"/{typed.strip().strip('/')}".rstrip("/")
    if prefix and not re.fullmatch(URL_PREFIX, prefix):
        raise ConfigurationFault(f"NOOKLET_URL_PREFIX must be a path, such as /nooklet, not {typed!r}.")
    return prefix


def _proxies(typed: str) -> tuple[Network, ...]:
    with parsing("In NOOKLET_TRUSTED_PROXIES,"):
        return tuple(ipaddress.ip_network(each, strict=False) for each in re.findall(r"[^\s,;]+", typed))


def _catalogues(environment: Mapping[str, str]) -> CatalogueSettings:
    given: dict[str, str] = {}
    parsers = {"tmdb_key": parse_tmdb_key, "tmdb_url": parse_base_url, "tvmaze_url": parse_base_url}
    for name, parse in parsers.items():
        variable = f"NOOKLET_{name.upper()}"
        typed = _secret(environment, variable) if parse is parse_tmdb_key else value_of(environment, variable)
        with parsing(variable):
            given |= {name: parse(typed)} if typed else {}
    logs.conceal(given.get("tmdb_key", ""))
    return CatalogueSettings(**given)


def _servers(urls: str) -> tuple[Server, ...]:
    servers = []
    for place, url in enumerate(urls.split()):
        with parsing(f"Server {place + 1} in {SERVERS_VARIABLE}"):
            servers.append(parse_server(url, priority=place))
        logs.conceal(servers[-1].password)
    return tuple(servers)


def _indexers(urls: str) -> tuple[Indexer, ...]:
    indexers = []
    for place, url in enumerate(urls.split(), 1):
        with parsing(f"Indexer {place} in {INDEXERS_VARIABLE}"):
            indexers.append(parse_indexer(url))
        logs.conceal(indexers[-1].key)
    return tuple(indexers)
