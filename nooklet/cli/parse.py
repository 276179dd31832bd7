"""The `parse` command, which shows what Nooklet reads in release names."""

import io
import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from nooklet.releases.names import LONGEST_NAME, ParsedName, parse_name
from nooklet.runtime.faults import ContentFault
from nooklet.runtime.text import printable

_TOO_LONG = f"A release name may have {LONGEST_NAME} characters, and this has more."
_COLUMNS = f"{'TITLE':<36}  {'YEAR':<4}  {'EPISODES':<14}  {'QUALITY':<16}  {'AUDIO':<8}  GROUP"


def parse(names: Iterable[str], *, as_json: bool) -> None:
    """Print one line for each name, as soon as it is read."""
    if not as_json:
        click.echo(_COLUMNS)
    for name in names:
        try:
            parsed, error = parse_name(name), None
        except ContentFault:
            parsed, error = ParsedName(), _TOO_LONG
        click.echo(json.dumps(_fields(name, parsed, error)) if as_json else error or _row(parsed))


def standard_input() -> Iterator[str]:
    """Yield each line, cut just past the longest name, so that an endless one takes no memory."""
    text = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", errors="replace", newline="\n")
    while line := text.readline(LONGEST_NAME + 2):
        yield line.rstrip("\r\n")
        while line and not line.endswith("\n"):
            line = text.readline(1 << 16)


def _fields(name: str, parsed: ParsedName, error: str | None) -> dict[str, Any]:
    return {
        "name": name[:LONGEST_NAME],
        "title": parsed.title,
        "year": parsed.year,
        "seasons": _seasons(parsed),
        "episodes": parsed.episodes,
        "absolute": parsed.absolute,
        "air_date": parsed.air_date.isoformat() if parsed.air_date else None,
        "episode_title": parsed.episode_title,
        "resolution": parsed.resolution,
        "source": parsed.source,
        "revision": parsed.quality.revision,
        "languages": parsed.languages,
        "group": parsed.group,
        "edition": parsed.edition,
        "drawbacks": parsed.quality.drawbacks,
        "irregular": parsed.irregular,
        "is_extras": parsed.is_extras,
        "is_partial": parsed.is_partial,
        "is_miniseries": parsed.is_miniseries,
        "error": error,
    }


def _seasons(parsed: ParsedName) -> tuple[int, ...]:
    """Return the seasons, with 1 for a miniseries: there is no folder or catalogue to say otherwise."""
    return (1,) if parsed.is_miniseries else parsed.seasons


def _row(parsed: ParsedName) -> str:
    numbers = _span("S", _seasons(parsed)) + _span("E", parsed.episodes)
    irregular = "extras" if parsed.is_extras else parsed.irregular
    when = " ".join(filter(None, (numbers, str(parsed.air_date or ""), irregular)))
    version = f"v{parsed.quality.revision + 1}" if parsed.quality.revision else None
    quality = " ".join(filter(None, (parsed.resolution, parsed.source, version)))
    row = (
        f"{parsed.title or '-':<36}  {parsed.year or '-':<4}  {when or '-':<14}  {quality or '-':<16}"
        f"  {','.join(parsed.languages) or '-':<8}  {parsed.group or '-'}"
    )
    return printable(row)


def _span(letter: str, numbers: tuple[int, ...]) -> str:
    if len(numbers) > 2 and numbers == tuple(range(numbers[0], numbers[-1] + 1)):
        return f"{letter}{numbers[0]:02}-{letter}{numbers[-1]:02}"
    return "".join(f"{letter}{number:02}" for number in numbers)
