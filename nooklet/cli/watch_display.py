"""What `nooklet watch` shows: a live picture in a terminal, and a line for each change anywhere else."""

import contextlib
import itertools
import time
from collections.abc import Iterable, Iterator

from rich.console import Console, ConsoleOptions, RenderResult
from rich.filesize import decimal
from rich.live import Live
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from nooklet.cli.progress import duration
from nooklet.runtime.faults import Cause
from nooklet.runtime.text import printable
from nooklet.web.activity.models import Item, Summary
from nooklet.web.requests.models import MediaRequest
from nooklet.web.youtube.models import VideoDownload

_LOST = "The connection is lost; trying again."
_COLOURS = {
    "fetching": "cyan",
    "paused": "yellow",
    "failed": "red",
    "completed": "green",
    "queued": "dim",
    "searching": "cyan",
    "downloading": "cyan",
    "waiting": "dim",
    "partial": "dim",
    "blocked": "yellow",
    "succeeded": "green",
    "ruled out": "dim",
}
_CELLS = {
    ".": ("·", "dim"),
    "-": ("▄", "cyan"),
    "#": ("█", "cyan"),
    "x": ("x", "bold red"),
    "r": ("r", "bold yellow"),
}


class Display:
    """Prints a line whenever the status of a download or a request, or the reason for it, changes."""

    def __init__(self, console: Console, *, show_owners: bool) -> None:
        self._console, self._show_owners = console, show_owners
        self._said: dict[str, tuple[str, str | None]] = {}
        self._requests: dict[int, MediaRequest] = {}  # the open ones
        self._video: VideoDownload | None = None  # the one that comes from YouTube now
        self._connected = False

    def show(self, now: float, summary: Summary, items: list[Item]) -> None:
        if not self._connected:
            self._print(Text(f"Connected, with {len(items)} in the queue."))
        self._connected = True
        for item in items:
            if self._said.get(item.id) != (item.status, item.reason):
                self._said[item.id] = (item.status, item.reason)
                self._announce(item, _status(item), _why(item))

    def show_requests(self, requests: list[MediaRequest]) -> None:
        """One that ended before it was first seen is no news."""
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

    def see_off(self, item: Item, ending: Item | None) -> None:
        """`ending` is how the history has it."""
        self._said.pop(item.id, None)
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


class LiveDisplay(Display):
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
        """The picture shows it."""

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
        blocks = itertools.chain(
            videos,
            (self._block(item, options.max_width) for item in items),
            map(self._request_block, requests),
        )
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


@contextlib.contextmanager
def display_for(console: Console, *, show_owners: bool) -> Iterator[Display]:
    if not console.is_interactive:
        yield Display(console, show_owners=show_owners)
        return
    display = LiveDisplay(console, show_owners=show_owners)
    with Live(display, console=console, transient=True):
        yield display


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
    """A bad release is no failure of its request, which goes on to the next."""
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
    return (
        _join(
            [
                *_transfer(item),
                item.step
                and printable(item.step) + (f" {item.step_progress:.0%}" if item.step_progress else ""),
                item.articles_missing
                and f"{item.articles_missing} {'repaired' if item.repaired else 'missing'}",
                item.priority != "normal" and f"{item.priority} priority",
            ]
        )
        or "size not known yet"
    )


def _strip(cells: str, width: int) -> Text:
    """Stretched or squeezed to `width`. A loss is never squeezed out."""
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
