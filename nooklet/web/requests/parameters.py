"""The parameters by which a caller names a title, a part of it, and its place in their library."""

from typing import Annotated

from msgspec import Meta, Struct

from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.releases.titles import FILM, Slot, Title, TitleKind
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError

Id = Annotated[int, Meta(ge=1, le=1 << 53)]
SeasonNumber = Annotated[int, Meta(ge=0, le=9999)]
EpisodeNumber = Annotated[int, Meta(ge=1, le=99_999)]


class TitleReference(Struct, kw_only=True, forbid_unknown_fields=True):
    """Names a title, by a catalogue's id or by Nooklet's own `title_id`.

    Without a destination or a profile, the title keeps those that it has.
    """

    tmdb_id: Id | None = None
    tvmaze_id: Id | None = None
    title_id: Id | None = None
    destination_id: Id | None = None
    profile_id: Id | None = None

    def choice(self) -> HoldingChoice:
        return HoldingChoice(access.caller().user_id, self.destination_id, self.profile_id)

    async def title(self, kind: TitleKind) -> Title:
        if not (self.title_id or self.tmdb_id or (self.tvmaze_id and kind == "series")):
            raise invalid("Name the title by `tmdb_id`, by `title_id`, or a series by `tvmaze_id`.")
        if not self.title_id:
            return await application().catalogue.find(kind, tmdb_id=self.tmdb_id, tvmaze_id=self.tvmaze_id)
        if (title := await application().catalogue.get(self.title_id)).kind != kind:
            raise invalid(f"{title.name} is not a {kind}.")
        return title


def slot_of(kind: str, season: int | None, episode: int | None) -> Slot | None:
    """The slot that a kind, a season and an episode name, or None for a whole series."""
    needs_season, needs_episode = kind in ("season", "episode"), kind == "episode"
    for name, value, is_needed in (("season", season, needs_season), ("episode", episode, needs_episode)):
        if is_needed != (value is not None):
            raise invalid(f"The kind `{kind}` {'needs' if is_needed else 'takes no'} `{name}`.")
    if season is None:
        return FILM if kind == "movie" else None
    return Slot(season, episode or 0)


def invalid(message: str) -> ApiError:
    return ApiError(400, "invalid_request", message)
