"""What a person may set on a source, and the checks on it."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from nooklet.runtime.clock import DAY, MINUTE
from nooklet.runtime.faults import ContentFault
from nooklet.web.api import validation
from nooklet.youtube.addresses import ID
from nooklet.youtube.facts import Profile
from nooklet.youtube.records import Backlog, Layout, Source

_YEAR_2100 = 4_102_444_800

Url = Annotated[str, Meta(max_length=2000)]
RowId = Annotated[int, Meta(ge=1, le=1 << 53)]
Category = Annotated[str, Meta(max_length=40)]
Words = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00]*$")]
_Length = Annotated[int, Meta(ge=0, le=int(30 * DAY))]
_VideoId = Annotated[str, Meta(pattern=rf"^{ID.pattern}$")]


class SourceChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """Times and lengths are in seconds. A title filter is phrases, separated by commas."""

    layout: Layout | UnsetType = UNSET
    profile: Profile | UnsetType = UNSET
    interval: Annotated[float, Meta(ge=15 * MINUTE, le=30 * DAY)] | UnsetType = UNSET
    backlog: Backlog | UnsetType = UNSET
    backlog_count: Annotated[int, Meta(ge=1, le=100_000)] | UnsetType = UNSET
    backlog_since: Annotated[float, Meta(ge=0, le=_YEAR_2100)] | UnsetType | None = UNSET
    backlog_picks: Annotated[list[_VideoId], Meta(max_length=1000)] | UnsetType = UNSET
    title_includes: validation.Text | UnsetType = UNSET
    title_excludes: validation.Text | UnsetType = UNSET
    min_seconds: _Length | UnsetType | None = UNSET
    max_seconds: _Length | UnsetType | None = UNSET
    paused: bool | UnsetType = UNSET
    categories: Annotated[list[Category], Meta(max_length=20)] | UnsetType = UNSET


class NewSource(SourceChange, kw_only=True, forbid_unknown_fields=True):
    url: Url
    destination_id: RowId | UnsetType = UNSET


def columns(data: SourceChange) -> dict[str, Any]:
    """The given settings, as a Source has them. A backlog's detail alone chooses that backlog."""
    given = validation.given_fields(data)
    for elsewhere in ("url", "destination_id", "categories"):
        given.pop(elsewhere, None)
    for backlog, detail in (("picked", "picks"), ("since", "since"), ("newest", "count")):
        if given.get(f"backlog_{detail}"):
            given.setdefault("backlog", backlog)
    if data.backlog_picks is not UNSET:
        given["backlog_picks"] = " ".join(data.backlog_picks)
    for name in ("title_includes", "title_excludes"):
        if name in given:
            given[name] = given[name].strip() and validation.clean_text(given[name], "A title filter")
    return given


def categories(data: SourceChange) -> list[str] | None:
    if data.categories is UNSET:
        return None
    names = [validation.clean_text(name, "A category") for name in data.categories if name.strip()]
    if any("," in name for name in names):
        raise ContentFault("A category's name cannot have a comma in it.")
    return names


def check(source: Source) -> Source:
    if source.backlog == "since" and source.backlog_since is None:
        raise ContentFault("A backlog since a date needs that date, in backlog_since.")
    if source.max_seconds and (source.min_seconds or 0) > source.max_seconds:
        raise ContentFault("The least length is more than the greatest, so no video would fit.")
    return source
