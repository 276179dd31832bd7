"""The `watch` command, which follows the daemon's activity feed.

In a terminal it redraws the queue in place. Anywhere else it prints a line for each change.
"""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable

import httpx
import msgspec
import trio
from rich.console import Console, ConsoleOptions, RenderResult
from rich.filesize import decimal
from rich.live import Live
from rich.segment import Segment
from rich.table import Table
from rich.text import Text
from trio_websocket import (
    ConnectionClosed,
    ConnectionRejected,
    HandshakeError,
    WebSocketConnection,
    open_websocket_url,
)

from nooklet.cli.progress import duration
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault, InfrastructureFault, innermost
from nooklet.runtime.text import printable
from nooklet.runtime.tls import client_context
from nooklet.settings import Settings, load_settings
from nooklet.store.vault import API_KEY_FILE
from nooklet.web.activity.models import History, Item, Snapshot, Summary, Update
from nooklet.web.requests.models import MediaRequest
from nooklet.web.youtube.views import VideoDownload, YouTubeNews

_LOST = "The connection is lost; trying again."
_STATUSES_BY_COLOUR = {
    "cyan": ("fetching", "searching", "downloading"),
    "dim": ("queued", "waiting", "partial", "ruled out"),
    "yellow": ("paused", "blocked"),
    "green": ("completed", "succeeded"),
    "red": ("failed",),
}
_COLOURS = {status: colour for colour, statuses in _STATUSES_BY_COLOUR.items() for status in statuses}
_CELLS = {
    ".": ("·", "dim"),
    "-": ("▄", "cyan"),
    "#": ("█", "cyan"),
    "x": ("x", "bold red"),
    "r": ("r", "bold yellow"),
}

_SILENCE = 40.0  # the feed speaks at least every 15 s
_TIMEOUT = 10.0
_RECONNECT_DELAY = 1.0
_LARGEST_MESSAGE = 64 << 20
_LARGEST_PAGE = 500
_decode = msgspec.json.Decoder(Snapshot | Update).decode


async def watch(url: str | None, *, everyone: bool) -> None:
    settings, console = load_settings(os.environ), Console()
    url, key = _base_url(url, settings), _key(settings)
    display = (LiveDisplay if console.is_interactive else LineDisplay)(console, show_owners=everyone)
    with contextlib.ExitStack() as stack:
        if isinstance(display, LiveDisplay):
            stack.enter_context(Live(display, console=console, transient=True))
        await _ActivityFollower(url, key, everyone, display).run()


class _ActivityFollower:
    """Reads the daemon's websockets, and passes each change to the display."""

    def __init__(self, url: str, key: str, everyone: bool, display: "LineDisplay") -> None:
        self._url, self._everyone, self._display = url, everyone, display
        self._headers = [(b"X-Api-Key", key.encode())]
        self._items: dict[str, Item] = {}
        self._requests: dict[int, MediaRequest] = {}
        self._has_connected = False

    def _address(self, path: str, **query: int) -> httpx.URL:
        return httpx.URL(self._url + path, params={"everyone": self._everyone, **query})

    async def run(self) -> None:
        """Follow for ever, and reconnect when the connection is lost.

        Raises a Fault if the key is refused, or if the first connection fails.
        """
        while True:
            try:
                await self._listen()
            except* (OSError, HandshakeError, ConnectionClosed, trio.TooSlowError, httpx.HTTPError) as group:
                if fault := self._fault(innermost(group)):
                    raise fault from None
            except* msgspec.DecodeError:
                raise ConfigurationFault(f"{self._url} runs another version of Nooklet.") from None
            self._display.lose_connection()
            await trio.sleep(_RECONNECT_DELAY)

    async def _listen(self) -> None:
        async with self._feed("/ws/activity") as feed, trio.open_nursery() as nursery:
            await self._apply(_decode(await _next(feed)))
            self._has_connected = True
            nursery.start_soon(self._follow_youtube)
            while True:
                await self._apply(_decode(await _next(feed)))

    async def _follow_youtube(self) -> None:
        async with self._feed("/ws/youtube") as feed:
            while True:
                self._display.show_video(msgspec.json.decode(await _next(feed), type=YouTubeNews).running)

    def _feed(self, path: str) -> contextlib.AbstractAsyncContextManager[WebSocketConnection]:
        return open_websocket_url(
            "ws" + str(self._address(path)).removeprefix("http"),
            ssl_context=client_context() if self._address(path).scheme == "https" else None,
            extra_headers=self._headers,
            max_message_size=_LARGEST_MESSAGE,
            connect_timeout=_TIMEOUT,
            disconnect_timeout=1,
        )

    async def _apply(self, message: Snapshot | Update) -> None:
        known = self._items | {item.id: item for item in message.items}
        order = [item.id for item in message.items] if isinstance(message, Snapshot) else message.order
        items = known if order is None else {each: known[each] for each in order}
        if gone := [item for item in known.values() if item.id not in items]:
            endings = await self._newest_history()
            for item in gone:
                self._display.show_ending(item, endings.get(item.id))
        self._items = items
        self._display.show(message.now, message.summary, list(items.values()))
        self._apply_requests(message)

    def _apply_requests(self, message: Snapshot | Update) -> None:
        known = self._requests | {request.id: request for request in message.requests}
        order = (
            [each.id for each in message.requests] if isinstance(message, Snapshot) else message.request_order
        )
        self._requests = known if order is None else {each: known[each] for each in order}
        self._display.show_requests(list(self._requests.values()))

    async def _newest_history(self) -> dict[str, Item]:
        """Fetch the latest endings. The feed says only that a download has left the queue, and not how."""
        url = self._address("/api/downloads/history", limit=_LARGEST_PAGE)
        trust = client_context() if url.scheme == "https" else False  # as the websocket's
        async with httpx.AsyncClient(timeout=_TIMEOUT, trust_env=False, verify=trust) as http:
            reply = (await http.get(url, headers=self._headers)).raise_for_status()
        return {item.id: item for item in msgspec.json.decode(reply.content, type=History).items}

    def _fault(self, error: BaseException) -> Fault | None:
        url, status = self._url, error.status_code if isinstance(error, ConnectionRejected) else None
        if status == httpx.codes.FORBIDDEN and self._everyone:
            return ConfigurationFault("Only an administrator's key may watch everyone's downloads.")
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            return ConfigurationFault(
                f"Nooklet at {url} refused the key; set NOOKLET_API_KEY to a valid one."
            )
        if self._has_connected:
            return None
        return InfrastructureFault(f"No Nooklet answers at {url}; start `nooklet serve`, or give its --url.")


async def _next(feed: WebSocketConnection) -> str | bytes:
    with trio.fail_after(_SILENCE):
        return await feed.get_message()


def _base_url(given: str | None, settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    with contextlib.suppress(httpx.InvalidURL):
        if given is None:
            return str(httpx.URL(scheme="http", host=host, port=settings.port))
        url = httpx.URL(given if "://" in given else f"http://{given}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
            return f"{url.scheme}://{url.netloc.decode()}{url.path.rstrip('/')}"
    raise ConfigurationFault("The daemon's address must look like http://host:port.")


def _key(settings: Settings) -> str:
    path = settings.data_dir / API_KEY_FILE
    try:
        return settings.api_key or path.read_text().strip()
    except OSError:
        raise ConfigurationFault(f"There is no key to read in {path}; set NOOKLET_API_KEY.") from None


class LineDisplay:
    """Prints a line whenever the status of a download or a request, or the reason for it, changes."""

    def __init__(self, console: Console, *, show_owners: bool) -> None:
        self._console, self._show_owners = console, show_owners
        self._printed: dict[str, tuple[str, str | None]] = {}
        self._requests: dict[int, MediaRequest] = {}  # the open ones
        self._video: VideoDownload | None = None  # the one that comes from YouTube now
        self._connected = False

    def show(self, now: float, summary: Summary, items: list[Item]) -> None:
        if not self._connected:
            self._print(Text(f"Connected, with {len(items)} in the queue."))
        self._connected = True
        for item in items:
            if self._printed.get(item.id) != (item.status, item.reason):
                self._printed[item.id] = (item.status, item.reason)
                self._announce(item, _status(item), _why(item))

    def show_requests(self, requests: list[MediaRequest]) -> None:
        """Print each request that changed, but not one that had ended before it was first seen."""
        for request in reversed(requests):
            before = self._requests.get(request.id)
            if request.closed_at is None:
                self._note_progress(request, before)
            elif before:
                self._announce(request, request.state, printable(request.reason))
        self._requests = {request.id: request for request in requests if request.closed_at is None}

    def _note_progress(self, request: MediaRequest, before: MediaRequest | None) -> None:
        if before is None or (before.state, before.reason) != (request.state, request.reason):
            self._announce(request, request.state, printable(request.reason))

    def show_video(self, video: VideoDownload | None) -> None:
        if video and not (self._video and self._video.id == video.id):
            self._print(Text.assemble((f"{'fetching':<10} ", _COLOURS["fetching"]), _video_title(video)))
        self._video = video

    def show_ending(self, item: Item, ending: Item | None) -> None:
        """Print how a download left the queue. `ending` is its row in the history, if it has one."""
        self._printed.pop(item.id, None)
        self._announce(item, _status(ending) if ending else "removed", _why(ending) if ending else "")

    def lose_connection(self) -> None:
        if self._connected:
            self._print(Text(_LOST))
        self._connected = False

    def _title(self, item: Item | MediaRequest) -> str:
        name = item.name if isinstance(item, Item) else item.label
        return printable(f"{name} ({item.owner})" if self._show_owners else name)

    def _announce(self, item: Item | MediaRequest, status: str, why: str) -> None:
        label = (f"{status:<10} ", _COLOURS.get(status, ""))
        self._print(Text.assemble(label, self._title(item), why and f": {why}"))

    def _print(self, line: Text) -> None:
        self._console.print(Text.assemble((time.strftime("%H:%M:%S "), "dim"), line), soft_wrap=True)


class LiveDisplay(LineDisplay):
    """Redraws the queue in place. Only endings get a line, which stays above it."""

    def __init__(self, console: Console, *, show_owners: bool) -> None:
        super().__init__(console, show_owners=show_owners)
        self._picture: tuple[Summary, list[Item]] | None = None
        self._clock_ahead = 0.0  # the daemon's, of ours

    def show(self, now: float, summary: Summary, items: list[Item]) -> None:
        self._picture, self._clock_ahead, self._connected = (summary, items), now - time.time(), True

    def lose_connection(self) -> None:
        self._connected = False

    def _note_progress(self, request: MediaRequest, before: MediaRequest | None) -> None:
        """Print nothing, since the redrawn queue shows it."""

    def show_video(self, video: VideoDownload | None) -> None:
        self._video = video

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self._picture is None:
            return
        (summary, items), room = self._picture, console.height - 2
        heading = _heading(summary, len(items)) if self._connected else Text(_LOST, "bold red")
        lines = console.render_lines(heading, options, new_lines=True)
        requests = sorted(self._requests.values(), key=lambda request: request.state != "blocked")
        videos = [_video_block(self._video)] if self._video else []
        downloads = (self._block(item, options.max_width) for item in items)
        blocks = itertools.chain(videos, downloads, map(self._request_block, requests))
        left = len(videos) + len(items) + len(requests)
        for each in blocks:
            block = console.render_lines(each, options, new_lines=True)
            if len(lines) + len(block) > room:
                break
            lines, left = lines + block, left - 1
        yield from (segment for line in lines for segment in line)
        if left:
            yield Segment.line()
            yield Text(f"and {left} more", "dim")

    def _block(self, item: Item, width: int) -> Table:
        rows = [_strip(item.strip, width)] if item.strip else []
        rows.append(Text(_figures(item)))
        if why := _why(item):
            rows.append(Text(why + self._countdown(item.next_at), "yellow" if item.cause else "dim"))
        return _stack(self._title(item), _status(item), rows)

    def _request_block(self, request: MediaRequest) -> Table:
        why = printable(request.reason) + self._countdown(request.next_at)
        style = "yellow" if request.state == "blocked" else "dim"
        return _stack(self._title(request), request.state, [Text(why, style)])

    def _countdown(self, next_at: float | None) -> str:
        due = next_at and next_at - time.time() - self._clock_ahead
        return f" Next try in {duration(due)}." if due and due > 0 else ""


def _stack(title: str, status: str, rows: list[Text]) -> Table:
    top = Table.grid(expand=True, padding=(0, 0, 0, 2))
    top.add_column(no_wrap=True, overflow="ellipsis", ratio=1)
    top.add_column(no_wrap=True)
    top.add_row(Text(title, "bold"), Text(status, _COLOURS.get(status, "magenta")))
    block = Table.grid(expand=True)
    lines: list[Text | Table] = [Text(), top, *rows]
    for row in lines:
        block.add_row(row)
    return block


def _video_title(video: VideoDownload) -> str:
    return printable(f"{video.title} (YouTube)")


def _video_block(video: VideoDownload) -> Table:
    status = "merging" if video.is_merging else "fetching"
    return _stack(_video_title(video), status, [Text(_join(_transfer(video)) or "size not known yet")])


def _transfer(item: Item | VideoDownload) -> list[object]:
    return [
        item.total_bytes and f"{int(100 * item.progress)}% of {decimal(item.total_bytes)}",
        item.speed and f"{decimal(item.speed)}/s",
        item.seconds_left and f"{duration(item.seconds_left)} left",
    ]


def _status(item: Item) -> str:
    """Return the status to show. A request's bad release is "ruled out", as the request tries the next."""
    is_bad = item.cause is Cause.CONTENT and item.status == "failed"
    return "ruled out" if item.request_id and is_bad else item.status


def _heading(summary: Summary, count: int) -> Text:
    facts = [
        f"{count} in the queue" if count else "The queue is empty; what you add shows here",
        summary.paused and ("paused for everyone" if summary.paused_for_everyone else "paused"),
        summary.speed and f"{decimal(summary.speed)}/s",
        summary.speed_limit and f"limit {decimal(summary.speed_limit)}/s",
        summary.seconds_left and f"{duration(summary.seconds_left)} left",
    ]
    hold = f"\n{printable(summary.hold)}" if summary.hold else ""
    return Text.assemble(("Nooklet  ", "bold cyan"), _join(facts), (hold, "yellow"))


def _figures(item: Item) -> str:
    step = item.step and printable(item.step) + (f" {item.step_progress:.0%}" if item.step_progress else "")
    lost = item.articles_missing and f"{item.articles_missing} {'repaired' if item.repaired else 'missing'}"
    priority = item.priority != "normal" and f"{item.priority} priority"
    return _join([*_transfer(item), step, lost, priority]) or "size not known yet"


def _strip(cells: str, width: int) -> Text:
    """Draw the map of articles, stretched or squeezed to `width`. A lost article is never squeezed out."""
    strip = Text(no_wrap=True)
    for cell, run in itertools.groupby(_cell_at(cells, column, width) for column in range(width)):
        glyph, style = _CELLS.get(cell, _CELLS["."])
        strip.append(glyph * len(list(run)), style)
    return strip


def _cell_at(cells: str, column: int, width: int) -> str:
    start = column * len(cells) // width
    stretch = set(cells[start : max(start + 1, (column + 1) * len(cells) // width)])
    return stretch.pop() if len(stretch) == 1 else next((loss for loss in "xr" if loss in stretch), "-")


def _why(item: Item) -> str:
    return printable(" ".join(filter(None, (item.reason, item.next_step))))


def _join(facts: Iterable[object]) -> str:
    return " · ".join(str(fact) for fact in facts if fact)
