"""SABnzbd's conventions: a call's parameters, job ids, categories, and the formats of sizes and times.

Its size units are powers of 1024.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from quart.datastructures import FileStorage

from nooklet.actors.application import Application
from nooklet.releases.matching import folded
from nooklet.store import downloads
from nooklet.store.downloads import Download
from nooklet.web.access import Caller

VERSION = "5.0.0"  # the SABnzbd whose API this follows; clients choose their calls by it
ID_PREFIX = "SABnzbd_nzo_"
NO_CATEGORY = "*"
_MAX_TEXT_LENGTH = 4000
_MAX_CATEGORY_LENGTH = 100
Reply = dict[str, Any]
UNITS = ("", "K", "M", "G", "T")


class InvalidCall(Exception):
    """A call has a missing or bad parameter, or is not allowed. The message goes to the client."""


@dataclass(frozen=True)
class ApiCall:
    """One request to the SABnzbd API: its caller, and its parameters as typed values."""

    app: Application
    caller: Caller
    parameters: Mapping[str, str] = field(repr=False)
    files: Mapping[str, FileStorage]

    def text(self, name: str, max_length: int = _MAX_TEXT_LENGTH) -> str:
        if len(value := self.parameters.get(name, "")) > max_length:
            raise InvalidCall(f"{name} is over the limit of {max_length} characters.")
        return value

    def number(self, name: str, default: int = 0) -> int:
        try:
            return max(-(1 << 31), min(int(self.text(name) or default), 1 << 31))
        except ValueError:
            raise InvalidCall(f"{name} must be a whole number.") from None

    def flag(self, name: str) -> bool:
        return self.text(name).lower() in ("1", "true")

    def ids(self, name: str) -> list[str]:
        """Return the download ids in a parameter that lists `nzo_id`s."""
        given = (each.strip() for each in self.parameters.get(name, "").split(","))
        return [each.removeprefix(ID_PREFIX) for each in given if each]

    @property
    def start(self) -> int:
        return max(0, self.number("start"))

    @property
    def limit(self) -> int:
        """The page size that was asked for, or 0 for no limit."""
        return max(0, self.number("limit"))

    @property
    def category(self) -> str | None:
        name = (self.text("cat", _MAX_CATEGORY_LENGTH) or self.text("category", _MAX_CATEGORY_LENGTH)).strip()
        if name.lower() in ("", NO_CATEGORY, "default", "none"):
            return None
        known = self.app.settings.preferences.categories
        return next((each for each in known if each.lower() == name.lower()), name)

    def sees(self, download: Download) -> bool:
        return download.user_id == self.caller.user_id and not download.removing

    def select(self, among: list[Download]) -> list[Download]:
        """Keep the downloads that the caller sees, and that `category`, `nzo_ids` and `search` match."""
        category, ids, words = self.category, set(self.ids("nzo_ids")), folded(self.text("search")).split()
        return [
            download
            for download in among
            if self.sees(download)
            and category in (None, category_of(download))
            and (not ids or download.id in ids)
            and all(word in folded(download.name) for word in words)
        ]

    async def jobs(self) -> list[Download]:
        """Return the caller's downloads that the parameter `value` names."""
        ids = self.ids("value")
        found = await self.app.database.read(lambda db: [downloads.get(db, each) for each in ids])
        return [download for download in found if download and self.sees(download)]

    async def job(self) -> Download:
        if len(found := await self.jobs()) != 1:
            raise InvalidCall("There is no such job.")
        return found[0]


def nzo_id(download: Download) -> str:
    return ID_PREFIX + download.id


def category_of(download: Download) -> str:
    """Return the category that clients are shown.

    Clients import whatever is in their category, so a download that Nooklet imports itself has none.
    """
    return download.category if download.category and not download.destination else NO_CATEGORY


def mebibytes(size: float) -> str:
    return f"{size / (1 << 20):.2f}"


def gibibytes(size: float) -> str:
    return f"{size / (1 << 30):.2f}"


def with_unit(size: float, suffix: str = "") -> str:
    """Format a size such as `1.3 M`. Clients split it at the space, so that stays even with no unit."""
    power = min(max(int(size).bit_length() - 1, 0) // 10, len(UNITS) - 1)
    return f"{size / 1024**power:.{1 if power else 0}f} {UNITS[power]}{suffix}"


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    return f"{days}:{hours:02}:{minutes:02}:{seconds:02}" if days else f"{hours}:{minutes:02}:{seconds:02}"
