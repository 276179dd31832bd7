"""What a name says."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from nooklet.releases.qualities import Quality, Source

_UNKNOWN = Quality()


class Irregular(StrEnum):
    """Why a name is not the regular episode whose number it has."""

    FRACTION = "fraction"  # 11.5, which comes between two episodes and is usually a recap
    SPECIAL = "special"  # an OVA, a special or a creditless opening, which have their own count
    PART = "part"  # E01b

    @property
    def description(self) -> str:
        return {
            Irregular.FRACTION: "a recap or a special between two episodes",
            Irregular.SPECIAL: "an OVA or a special",
            Irregular.PART: "a part of an episode",
        }[self]


@dataclass(frozen=True, slots=True)
class ParsedName:
    title: str | None = None
    year: int | None = None
    seasons: tuple[int, ...] = ()
    episodes: tuple[int, ...] = ()  # as written, with or without a season
    episode_title: str | None = None
    air_date: date | None = None
    # Counted from the start of the series. A name with no season has the same numbers in `episodes`.
    absolute: tuple[int, ...] = ()
    quality: Quality = _UNKNOWN
    languages: tuple[str, ...] = ()  # of the audio: ISO 639-1 codes, and "multi"
    group: str | None = None
    edition: str | None = None  # of a film, such as "Director's Cut"
    irregular: Irregular | None = None  # if set, `episodes` does not say which episode it is
    part: int | None = None  # 2 for E01b, and for "2014.11.03 (2)"
    is_extras: bool = False
    is_partial: bool = False  # a pack of one part, volume or disc of its season
    is_miniseries: bool = False  # numbered as a show of one season: "Part 2", "2of6", "E02"

    @property
    def resolution(self) -> str | None:
        return f"{self.quality.resolution}p" if self.quality.resolution else None

    @property
    def source(self) -> Source | None:
        return self.quality.source

    @property
    def is_television(self) -> bool:
        return bool(self.seasons or self.episodes or self.air_date)
