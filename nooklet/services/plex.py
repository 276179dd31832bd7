"""The client of Plex."""

from urllib.parse import quote

from msgspec import Struct, field

from nooklet.services.media_servers import MediaServerApi, ServerLibrary


class _Location(Struct):
    path: str


class _Section(Struct):
    key: str | int
    title: str = ""
    locations: list[_Location] = field(name="Location", default_factory=list)


class _Container(Struct):
    sections: list[_Section] = field(name="Directory", default_factory=list)


class _Sections(Struct):
    container: _Container = field(name="MediaContainer")


class Plex:
    def __init__(self, name: str, url: str, token: str) -> None:
        self._api = MediaServerApi(name, url, {"X-Plex-Token": token})

    async def libraries(self) -> list[ServerLibrary]:
        sections = (await self._api.read("/library/sections", _Sections)).container.sections
        return [
            ServerLibrary(str(each.key), each.title, [at.path for at in each.locations]) for each in sections
        ]

    async def scan(self, library: ServerLibrary, folder: str) -> None:
        section, path = quote(library.id, safe=""), quote(folder, safe="")  # a space as %20, never as +
        await self._api.call("GET", f"/library/sections/{section}/refresh?path={path}")
