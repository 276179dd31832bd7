"""What a name says.

Read one name, with no folders or subject around it.

Its stretches come in this order, and any may be missing:
[group] title, year, numbers or date, episode's title, tags, group.
"""

import re
from dataclasses import dataclass
from datetime import date

from nooklet.releases.names import audio_languages, groups, tags, title_text
from nooklet.releases.names.bare_numbers import NameContext, find_bare_numbering
from nooklet.releases.names.dates import FoundDate, find_date, find_short_date
from nooklet.releases.names.explicit_numbers import find_explicit_numbering
from nooklet.releases.names.numbering import Irregular, Numbering, find_irregular
from nooklet.releases.names.patterns import TAG, YEAR, lazy, plain, word
from nooklet.releases.qualities import Quality, Source

_UNKNOWN = Quality()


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


_YEAR = word(rf"({YEAR})(?: ?- ?{YEAR}(?=[ \])]|\Z))?")
_DIGITS_OF_A_YEAR = lazy(YEAR)
_EXTRAS = lazy(r"(\+|&|with|incl\w*|and|plus)? *(?:extras|bonus|featurettes|subpack|deleted scenes)\b")
_SEASONS_SPECIALS = lazy(rf"[ -]+(?:o(?:va|ad)s?|specials)(?: ?\d\d?)? ?(?:\Z|[\[({TAG}])")
_PARTIAL = word(r"(?:s\d+)?(?:part|pt|p|vol|volume|dis[ck]|d|dvd|cour) ?(?:\d\d?|one|two|three|i{1,3})")
_OPENING_TAGS = lazy(rf"(?:{TAG}[ :-]*)*")
_PART_MARK = lazy(r"([a-d])| ?\(([1-9])\)")
_UNNUMBERED = Numbering(0, 0)


def _parse_single(text: str, *, in_season: bool) -> ParsedName:
    text, edition = title_text.split_off_plex_tag(tags.separated(text))
    sure, masked = tags.find_certain(plain(text))
    start = title_text.end_of_leading_brackets(masked)
    if masked.startswith(TAG, start) and (opening := _OPENING_TAGS.match(masked, start)):
        start = opening.end() if opening.end() < len(masked) else start
    numbering, dated = _numbers(text, masked, sure, start, in_season)
    if numbering or dated:
        return _television(text, masked, sure, start, numbering, dated)
    return _film(text, masked, sure, start, edition)


def _numbers(
    text: str, masked: str, sure: list[tags.Tag], start: int, in_season: bool
) -> tuple[Numbering | None, FoundDate | None]:
    if dated := find_date(masked):
        signs = _context(text, masked, sure, start, in_season)
        undated = masked[: dated.start] + TAG * (dated.end - dated.start) + masked[dated.end :]
        is_counted = signs.is_anime or " #" in undated
        return find_explicit_numbering(undated) or (
            find_bare_numbering(text, undated, signs) if is_counted else None
        ), dated
    if numbering := find_explicit_numbering(masked):
        return numbering, None
    if dated := find_short_date(masked):
        return None, dated
    return find_bare_numbering(text, masked, _context(text, masked, sure, start, in_season)), None


def _context(text: str, masked: str, sure: list[tags.Tag], start: int, in_season: bool) -> NameContext:
    kinds = {tag.kind for tag in sure}
    # A scene name may have a label in front, too.
    is_fansub = masked.startswith(("[", "(")) and start > 0 and not (kinds and _is_dotted(text[start:]))
    is_fansub = is_fansub or (
        "subtitles" in kinds and " " in text and any(tag.text == "vostfr" for tag in sure)
    )
    is_disc = not kinds.isdisjoint(("bluray", "remux", "cam"))
    return NameContext(
        start,
        _next(TAG, masked, start),
        is_anime=is_fansub or "hash" in kinds,
        is_broadcast="tv" in kinds,
        is_disc=is_disc,
        is_modern="lines" in kinds and not ("tv" in kinds or is_disc or text.islower()),
        has_checksum="hash" in kinds,
        in_season=in_season,
    )


def _is_dotted(text: str) -> bool:
    return not any(mark in text for mark in " _[(")


def _film(text: str, masked: str, sure: list[tags.Tag], start: int, edition: str | None) -> ParsedName:
    first_tag = _next(TAG, masked, start)
    year = _last_year(masked, start, first_tag)
    end = tags.end_of_title(text, masked, start, year.start() if year else first_tag, may_be_empty=False)
    year = year or _YEAR.search(masked, first_tag)
    group = groups.find_group(text, masked, start, end)
    signed, masked = masked, _without(group, masked)
    found = sure + tags.find_ambiguous(masked, end, len(masked))
    named, title_end = title_text.find_edition(text, masked, start, end, len(masked))
    return ParsedName(
        title=title_text.find_title(text, signed, start, title_end),
        year=int(year[1]) if year else None,
        quality=tags.quality(found, text, masked),
        languages=audio_languages.find_audio_languages(found, text, masked),
        group=group.name if group else None,
        edition=edition or named,
        is_extras=bool(year) and _is_extras(masked, end),
    )


def _television(
    text: str,
    masked: str,
    sure: list[tags.Tag],
    start: int,
    numbering: Numbering | None,
    dated: FoundDate | None,
) -> ParsedName:
    oddity = None
    if numbering:
        oddity, numbering = find_irregular(text, masked, start, numbering)
    numbers_start, numbers_end = _span(numbering, dated)
    end = min(_next(TAG, masked, start), numbers_start)
    year = _last_year(masked, start, end)
    end = tags.end_of_title(text, masked, start, year.start() if year else end, may_be_empty=False)
    first_tag = _next(TAG, masked, numbers_end)
    if group := None if sure else groups.find_untagged_group(text, numbers_end):
        first_tag = group.start - 1
    tags_start = tags.end_of_title(text, masked, numbers_end, first_tag, may_be_empty=True)

    numbering = numbering or _UNNUMBERED
    is_pack = not (numbering.episodes or dated)
    resume = numbers_end if is_pack else min(tags_start, _next("[", masked, numbers_end))
    group = group or groups.find_group(text, masked, start, resume)
    found = sure + tags.find_ambiguous(masked, end, numbers_start)
    title_start = numbers_end
    if resume > numbers_end:
        title_start = tags.start_of_title(text, masked, numbers_end, resume)
        found += tags.find_ambiguous(masked, numbers_end, title_start)
    unsigned = _without(group, masked)
    found += tags.find_ambiguous(unsigned, resume, len(masked))
    return ParsedName(
        title=title_text.find_title(text, masked, start, end),
        year=int(year[1]) if year else None,
        seasons=numbering.seasons,
        episodes=numbering.episodes,
        episode_title=None if is_pack else title_text.find_episode_title(text, title_start, tags_start),
        air_date=dated.day if dated else None,
        absolute=numbering.absolute,
        quality=tags.quality(found, text, unsigned),
        languages=audio_languages.find_audio_languages(found, text, unsigned),
        group=group.name if group else None,
        irregular=oddity,
        part=_part(masked, numbers_end, oddity) if oddity or dated else None,
        is_extras=is_pack and (_is_extras(masked, numbers_end) or _is_specials(masked, numbering)),
        is_partial=is_pack and bool(_PARTIAL.search(masked, numbers_start, first_tag)),
        is_miniseries=numbering.is_miniseries,
    )


def _span(numbering: Numbering | None, dated: FoundDate | None) -> tuple[int, int]:
    if numbering and dated:
        return min(numbering.start, dated.start), max(numbering.end, dated.end)
    mark = numbering or dated or _UNNUMBERED
    return mark.start, mark.end


def _part(masked: str, end: int, oddity: Irregular | None) -> int | None:
    """The letter after an episode's number, or the "(2)" after a date."""
    found = _PART_MARK.match(masked, end)
    if found and found[1]:
        return ord(found[1]) - ord("a") + 1 if oddity is Irregular.PART else None
    return int(found[2]) if found and not oddity else None


def _next(mark: str, masked: str, start: int) -> int:
    found = masked.find(mark, start)
    return len(masked) if found < 0 else found


def _last_year(masked: str, start: int, end: int) -> re.Match[str] | None:
    """A year that opens the name is its title, as is any year but the last: "1917 2019"."""
    if not _DIGITS_OF_A_YEAR.search(masked, start + 1, end):
        return None
    return [None, *_YEAR.finditer(masked, start + 1, end)][-1]


def _without(group: groups.ReleaseGroup | None, masked: str) -> str:
    """A group may be called as a tag or an edition is: "-CAM", "-CRiTERiON"."""
    return (
        f"{masked[: group.start]}{'#' * (group.end - group.start)}{masked[group.end :]}" if group else masked
    )


def _is_extras(masked: str, start: int) -> bool:
    """Only extras, and not the real thing "with extras"."""
    found = _EXTRAS.search(masked, start)
    return bool(found and not found[1])


def _is_specials(masked: str, numbering: Numbering) -> bool:
    """Only the specials that go with a season: "S01.OVA", but not "S01 + OVA"."""
    is_one_season = len(numbering.seasons) == 1 and numbering.seasons != (0,)
    return is_one_season and bool(_SEASONS_SPECIALS.match(masked, numbering.end))
