"""Asks Plex, Jellyfin or Emby to scan folders, and tests the connection to one."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from nooklet.actors.notifier.retries import NoLibraryForFolder
from nooklet.runtime import progress
from nooklet.runtime.faults import ConfigurationFault
from nooklet.services.media_servers import Jellyfin, Plex, ServerLibrary
from nooklet.store.notifications import MediaServer, remote_path


async def scan(server: MediaServer, folders: Mapping[int, str], done: set[int]) -> None:
    """Have each folder scanned, and add its key to `done`.

    Raises a Fault if the server fails, and at the end NoLibraryForFolder for any folder that no library
    holds.
    """
    client, unmatched = _client(server), None
    libraries = await client.libraries()
    for key, folder in folders.items():
        if not (parts := list(_parts(libraries, path := server.sees(folder)))):
            unmatched = path  # the server would accept the call, and do nothing
        elif isinstance(client, Jellyfin):
            for part in dict.fromkeys(part for _, part in parts):
                await client.scan(str(part))
        else:
            for library, part in parts:
                await client.scan(library, str(part))
        done.update([key] if parts else ())
        progress.note()
    if unmatched:
        raise NoLibraryForFolder(f"No library of {server.name} holds {unmatched}. Check the path mapping.")


async def check_libraries(server: MediaServer, destinations: Iterable[str]) -> str:
    """Say which of the server's libraries hold our destinations, or raise a Fault. It starts no scan."""
    libraries, paths = await _client(server).libraries(), [server.sees(each) for each in destinations]
    names = [each.name for each in libraries if any(any(_parts([each], path)) for path in paths)]
    if not names:
        theirs = ", ".join(folder for library in libraries for folder in library.folders)[:500] or "none"
        raise ConfigurationFault(
            f"{server.name} answers, but none of its folders ({theirs}) holds a destination"
            f" ({', '.join(map(str, paths))}). Add a path mapping, or a library there."
        )
    return f"{server.name} answers, and will see new files in {', '.join(names)[:500]}."


def _client(server: MediaServer) -> Plex | Jellyfin:
    if server.kind == "plex":
        return Plex(server.name, server.url, server.token)
    return Jellyfin(server.name, server.url, server.token, is_emby=server.kind == "emby")


def _roots(library: ServerLibrary) -> list[PurePath]:
    return [remote_path(folder) for folder in library.folders if folder]


def _parts(libraries: Iterable[ServerLibrary], path: PurePath) -> Iterator[tuple[ServerLibrary, PurePath]]:
    """Yield what each library has of `path`. A merged scan's folder may hold several libraries."""
    for library in libraries:
        if any(map(path.is_relative_to, _roots(library))):
            yield library, path
        else:
            yield from ((library, root) for root in _roots(library) if root.is_relative_to(path))
