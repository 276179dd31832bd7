"""The client of Mylar. Its errors come under HTTP 200, and its successes have no single shape."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto
from http import HTTPStatus
from typing import Generic, TypeVar
from urllib.parse import parse_qsl

import msgspec
import trio
from msgspec import Struct

from nooklet.releases.comics import ComicIssue
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from nooklet.services import http

TIMEOUT = 30.0
SEARCH_TIMEOUT = 2 * MINUTE  # Mylar searches before it answers
_MAX_REPLY_BYTES = 64 << 20  # its history is not paged
_LONGEST_QUOTE = 200
# Without these, Mylar queues the report, and its post-processing thread dies of it.
_SCRIPT_VERSIONS = {"apc_version": "2.04", "comicrn_version": "1.01"}

T = TypeVar("T")


class MylarUnreachable(InfrastructureFault):
    """No connection was made, so Mylar has done nothing."""


class MylarUnanswered(InfrastructureFault):
    """No usable answer came, so Mylar may or may not have acted on the call."""


class MylarRefused(ConfigurationFault):
    """Mylar, or whatever is at its address, refused the call."""


class MylarHttpError(MylarRefused):
    """Mylar's address gave a redirect or an HTTP error. It may be a proxy's, so Mylar may have acted."""


class FailureHandling(Enum):
    """What Mylar made of the report of a failure."""

    SEARCHING = auto()
    REJECTED = auto()  # `failed_auto` is off
    OFF = auto()  # `failed_download_handling` is off
    UNKNOWN_RELEASE = auto()


class MylarSeries(Struct, frozen=True):
    """A comic series that Mylar watches."""

    id: str
    name: str | None = None
    year: str | int | None = None


class HistoryEntry(Struct, frozen=True):
    """One row of Mylar's history of snatched and downloaded issues."""

    issue_id: str | None = msgspec.field(name="IssueID", default=None)
    series_id: str | None = msgspec.field(name="ComicID", default=None)
    series: str | None = msgspec.field(name="ComicName", default=None)
    number: str | None = msgspec.field(name="Issue_Number", default=None)
    status: str | None = msgspec.field(name="Status", default=None)
    added: str | None = msgspec.field(name="DateAdded", default=None)  # Mylar's local time; sorts as text


class _Issue(Struct, rename="camel"):
    id: str
    number: str | None = None
    status: str | None = None
    issue_date: str | None = None
    release_date: str | None = None
    comic_name: str | None = None


class _Comic(Struct):
    issues: list[_Issue]
    annuals: list[_Issue] = []


class _Success(Struct, Generic[T]):
    data: T


class _Error(Struct):
    message: str


class _Failure(Struct):
    error: _Error


class _NoSuchIssue(MylarRefused):
    pass


def is_mylar_link(url: str) -> bool:
    """Whether a Mylar made this address, to hand over an NZB."""
    return ("cmd", "downloadNZB") in parse_qsl(url.partition("?")[2])


@dataclass(frozen=True)
class MylarClient:
    """Calls Mylar's API. Each call raises MylarUnreachable, MylarUnanswered or a ConfigurationFault."""

    url: str
    key: str = field(repr=False)

    async def series(self) -> list[MylarSeries]:
        return await self._read(_Success[list[MylarSeries]], "getIndex")

    async def history(self) -> list[HistoryEntry]:
        return await self._read(_Success[list[HistoryEntry]], "getHistory")

    async def issues(self, series: MylarSeries) -> list[ComicIssue]:
        comic = await self._read(_Success[_Comic], "getComic", id=series.id)
        return [
            *(_issue(series, each, is_annual=False) for each in comic.issues),
            *(_issue(series, each, is_annual=True) for each in comic.annuals),
        ]

    async def series_name_of(self, issue_id: str) -> str | None:
        try:
            found = await self._read(_Success[list[_Issue]], "getIssueInfo", id=issue_id)
        except _NoSuchIssue:
            return None
        return found[0].comic_name if found else None

    async def search_again(self, issue_id: str) -> None:
        """Mark an issue as Wanted, which starts a search. No release is blocked."""
        if (await self._call("queueIssue", SEARCH_TIMEOUT, id=issue_id)).strip(b'" \r\n') != b"OK":
            raise MylarUnanswered("Mylar gave an answer that Nooklet does not know.")

    async def report_failure(self, name: str, *, briefly: bool = False) -> FailureHandling:
        # Mylar insists on a folder, but of a failed download it only logs it.
        job = {"nzb_name": name, "nzb_folder": "Nooklet", "failed": "1"}
        time_limit = TIMEOUT if briefly else SEARCH_TIMEOUT
        answer = (await self._call("forceProcess", time_limit, **job, **_SCRIPT_VERSIONS)).strip()
        if not answer:
            return FailureHandling.OFF
        if b"Successfully marked as Failed" in answer:
            return (
                FailureHandling.SEARCHING if b"Sending back to search" in answer else FailureHandling.REJECTED
            )
        if b"Unable to locate" in answer:
            return FailureHandling.UNKNOWN_RELEASE
        raise MylarUnanswered("Mylar gave an answer that Nooklet does not know.")

    async def _read(self, shape: type[_Success[T]], command: str, **parameters: str) -> T:
        body = await self._call(command, TIMEOUT, **parameters)
        try:
            return (await trio.to_thread.run_sync(lambda: msgspec.json.decode(body, type=shape))).data
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise MylarRefused(f"{self.url} is not Mylar's address: something else answered.") from None

    async def _call(self, command: str, time_limit: float, **parameters: str) -> bytes:
        query = {"apikey": self.key, "cmd": command, **parameters}
        try:
            reply, body = await http.fetch_once(
                f"{self.url}/api", time_limit=time_limit, max_bytes=_MAX_REPLY_BYTES, params=query
            )
        except http.NotConnected as error:
            raise MylarUnreachable(f"Cannot reach Mylar: {error}.") from None
        except http.TlsFailed as error:
            raise MylarUnanswered(f"TLS with Mylar failed: {error}.") from None
        except http.NoReply as error:
            raise MylarUnanswered(f"Mylar did not answer: {self._quote(str(error))}.") from None
        if reply.is_server_error or reply.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            raise MylarUnanswered(f"Mylar is out of order: it answered with HTTP {reply.status_code}.")
        if not reply.is_success:
            raise MylarHttpError(f"{self.url} is not Mylar's API: it answered with HTTP {reply.status_code}.")
        if re.match(rb'\s*\{\s*"success"\s*:\s*false', body):
            raise self._refusal(body)
        return body

    def _refusal(self, body: bytes) -> MylarRefused:
        try:
            words = msgspec.json.decode(body, type=_Failure).error.message
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            words = "it gave no reason"
        kind = _NoSuchIssue if words.startswith("No issue found") else MylarRefused
        return kind(f"Mylar refused the call: {self._quote(words)}.")

    def _quote(self, words: str) -> str:
        return words.replace(self.key, "***")[:_LONGEST_QUOTE].strip(" .")


def _issue(series: MylarSeries, listed: _Issue, *, is_annual: bool) -> ComicIssue:
    years = tuple(filter(None, map(_year, (listed.issue_date, listed.release_date))))
    name, number, status = series.name or "", listed.number or "", listed.status or ""
    return ComicIssue(listed.id, name, _year(series.year), number, is_annual, years, status)


def _year(date: str | int | None) -> int | None:
    """The year of a date, or None for the 0000-00-00 that Mylar writes when it has none."""
    return int(found[0]) if (found := re.match("[12][0-9]{3}", str(date))) else None
