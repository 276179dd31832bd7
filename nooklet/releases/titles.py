"""Films and series as a catalogue describes them, and the slots that their videos fill."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec import Struct

TitleKind = Literal["movie", "series"]
CatalogueName = Literal["tmdb", "tvmaze"]

_QUALIFIERS = re.compile(r"(?:\s*\((?:[A-Z]{2,3}|(?:19|20)\d\d)\))+\Z")
_PERSON = r"[A-Z][^\s:]+ [A-Z][^\s:]+"
HOSTED = re.compile(rf"\A(?:(.+) (?:[Ww]ith|[Ss]tarring) ({_PERSON})|({_PERSON}) Live!?)\Z")


class Slot(NamedTuple):
    """A place for one video in a title. Episode 0 stands for the whole season."""

    season: int
    episode: int

    @property
    def is_season(self) -> bool:
        return self.episode == 0 and self != FILM

    @property
    def code(self) -> str:
        if self == FILM:
            return "The film"
        return f"S{self.season:02}" + (f"E{self.episode:02}" if self.episode else "")


FILM = Slot(-1, 0)


class Episode(Struct, frozen=True):
    """One episode of a series."""

    season: int  # 0 holds the specials
    number: int
    name: str = ""
    air_date: date | None = None  # where it was broadcast, as a daily show's releases have it
    airs_at: float | None = None  # unknown counts as aired
    runtime: int | None = None  # minutes
    absolute: int | None = None  # counted through all seasons, without the specials

    @property
    def slot(self) -> Slot:
        return Slot(self.season, self.number)


class Title(Struct, frozen=True, kw_only=True, dict=True):
    """A film, or a series with its episodes."""

    id: int = 0  # ours
    kind: TitleKind
    name: str
    year: int | None = None
    aliases: tuple[str, ...] = ()
    country: str | None = None  # as in "The Office (US)": two capitals
    language: str | None = None  # the original one, as in ISO 639-1
    tmdb_id: int | None = None
    tvmaze_id: int | None = None
    tvdb_id: int | None = None
    imdb_id: str | None = None  # with its "tt"
    overview: str = ""
    poster: str | None = None  # the catalogue's address, which no browser gets
    runtime: int | None = None  # minutes; of a usual episode, for a series
    released_at: float | None = None  # when a film can be had at home; unknown counts as released
    has_ended: bool = False
    is_daily: bool = False  # its releases go by date
    is_anime: bool = False  # its releases often go by absolute number
    episodes: tuple[Episode, ...] = ()  # in order

    @property
    def label(self) -> str:
        return f"{self.name} ({self.year})" if self.year else self.name

    @property
    def names(self) -> tuple[str, ...]:
        """Every name that it goes by, its own first.

        A nightly show also goes by its host's name alone, and by its name without the host's.
        """
        given = (self.name, *self.aliases)
        hosted = HOSTED.match(self.name) if self.is_daily else None
        shorter = filter(None, reversed(hosted.groups())) if hosted else ()
        plain = (_QUALIFIERS.sub("", each) for each in given)
        return tuple(dict.fromkeys((self.name, *shorter, *plain, *given)))

    @property
    def likely_country(self) -> str | None:
        """The country of origin, or a guess: TVmaze gives a worldwide streaming service's series none."""
        return self.country or ("US" if self.language == "en" else None)

    def season(self, number: int) -> list[Episode]:
        return [episode for episode in self.episodes if episode.season == number]

    def lists(self, slot: Slot) -> bool:
        """Whether the catalogue has this film, season or episode."""
        return slot == FILM or bool(self.season(slot.season) if slot.is_season else self.episode(slot))

    def episode(self, slot: Slot) -> Episode | None:
        return self.by_slot.get(slot)

    @cached_property
    def by_slot(self) -> dict[Slot, Episode]:
        return {episode.slot: episode for episode in self.episodes}


def format_slots(slots: Sequence[Slot]) -> str:
    """Describe consecutive slots, as in "S01E02 to S01E05"."""
    return slots[0].code if len(slots) == 1 else f"{slots[0].code} to {slots[-1].code}"
