"""Read one name, with no folders or subject around it.

Its stretches come in this order, and any may be missing:
[group] title, year, numbers or date, episode's title, tags, group.
"""

import re

from nooklet.releases.names import audio, editions, groups, irregular, prose, tags
from nooklet.releases.names.bare import find_bare
from nooklet.releases.names.dates import Dated, find_date, find_short_date
from nooklet.releases.names.marked import find_marked
from nooklet.releases.names.parsed import Irregular, ParsedName
from nooklet.releases.names.runs import Numbering
from nooklet.releases.names.signs import Signs
from nooklet.releases.names.words import TAG, YEAR, lazy, plain, word

_YEAR = word(rf"({YEAR})(?: ?- ?{YEAR}(?=[ \])]|\Z))?")
_DIGITS_OF_A_YEAR = lazy(YEAR)
_EXTRAS = lazy(r"(\+|&|with|incl\w*|and|plus)? *(?:extras|bonus|featurettes|subpack|deleted scenes)\b")
_SEASONS_SPECIALS = lazy(rf"[ -]+(?:o(?:va|ad)s?|specials)(?: ?\d\d?)? ?(?:\Z|[\[({TAG}])")
_PARTIAL = word(r"(?:s\d+)?(?:part|pt|p|vol|volume|dis[ck]|d|dvd|cour) ?(?:\d\d?|one|two|three|i{1,3})")
_OPENING_TAGS = lazy(rf"(?:{TAG}[ :-]*)*")
_PART_MARK = lazy(r"([a-d])| ?\(([1-9])\)")
_UNNUMBERED = Numbering(0, 0)


def read(text: str, *, in_season: bool) -> ParsedName:
    text, edition = editions.split_off_plex_tag(tags.separated(text))
    sure, masked = tags.find_sure(plain(text))
    start = prose.end_of_leading_brackets(masked)
    if masked.startswith(TAG, start) and (opening := _OPENING_TAGS.match(masked, start)):
        start = opening.end() if opening.end() < len(masked) else start
    numbering, dated = _numbers(text, masked, sure, start, in_season)
    if numbering or dated:
        return _television(text, masked, sure, start, numbering, dated)
    return _film(text, masked, sure, start, edition)


def _numbers(
    text: str, masked: str, sure: list[tags.Tag], start: int, in_season: bool
) -> tuple[Numbering | None, Dated | None]:
    if dated := find_date(masked):
        signs = _signs(text, masked, sure, start, in_season)
        undated = masked[: dated.start] + TAG * (dated.end - dated.start) + masked[dated.end :]
        is_counted = signs.is_anime or " #" in undated
        return find_marked(undated) or (find_bare(text, undated, signs) if is_counted else None), dated
    if numbering := find_marked(masked):
        return numbering, None
    if dated := find_short_date(masked):
        return None, dated
    return find_bare(text, masked, _signs(text, masked, sure, start, in_season)), None


def _signs(text: str, masked: str, sure: list[tags.Tag], start: int, in_season: bool) -> Signs:
    kinds = {tag.kind for tag in sure}
    # A scene name may have a label in front, too.
    is_fansub = masked.startswith(("[", "(")) and start > 0 and not (kinds and _is_dotted(text[start:]))
    is_fansub = is_fansub or (
        "subtitles" in kinds and " " in text and any(tag.text == "vostfr" for tag in sure)
    )
    is_disc = not kinds.isdisjoint(("bluray", "remux", "cam"))
    return Signs(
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
    end = tags.end_of_prose(text, masked, start, year.start() if year else first_tag, may_be_empty=False)
    year = year or _YEAR.search(masked, first_tag)
    group = groups.find(text, masked, start, end)
    signed, masked = masked, _without(group, masked)
    found = sure + tags.find_doubtful(masked, end, len(masked))
    named, title_end = editions.find(text, masked, start, end, len(masked))
    return ParsedName(
        title=prose.title(text, signed, start, title_end),
        year=int(year[1]) if year else None,
        quality=tags.quality(found, text, masked),
        languages=audio.languages(found, text, masked),
        group=group.name if group else None,
        edition=edition or named,
        is_extras=bool(year) and _is_extras(masked, end),
    )


def _television(
    text: str, masked: str, sure: list[tags.Tag], start: int, numbering: Numbering | None, dated: Dated | None
) -> ParsedName:
    oddity = None
    if numbering:
        oddity, numbering = irregular.find(text, masked, start, numbering)
    numbers_start, numbers_end = _span(numbering, dated)
    end = min(_next(TAG, masked, start), numbers_start)
    year = _last_year(masked, start, end)
    end = tags.end_of_prose(text, masked, start, year.start() if year else end, may_be_empty=False)
    first_tag = _next(TAG, masked, numbers_end)
    if group := None if sure else groups.untagged(text, numbers_end):
        first_tag = group.start - 1
    tags_start = tags.end_of_prose(text, masked, numbers_end, first_tag, may_be_empty=True)

    numbering = numbering or _UNNUMBERED
    is_pack = not (numbering.episodes or dated)
    resume = numbers_end if is_pack else min(tags_start, _next("[", masked, numbers_end))
    group = group or groups.find(text, masked, start, resume)
    found = sure + tags.find_doubtful(masked, end, numbers_start)
    title_start = numbers_end
    if resume > numbers_end:
        title_start = tags.start_of_prose(text, masked, numbers_end, resume)
        found += tags.find_doubtful(masked, numbers_end, title_start)
    unsigned = _without(group, masked)
    found += tags.find_doubtful(unsigned, resume, len(masked))
    return ParsedName(
        title=prose.title(text, masked, start, end),
        year=int(year[1]) if year else None,
        seasons=numbering.seasons,
        episodes=numbering.episodes,
        episode_title=None if is_pack else prose.episode_title(text, title_start, tags_start),
        air_date=dated.day if dated else None,
        absolute=numbering.absolute,
        quality=tags.quality(found, text, unsigned),
        languages=audio.languages(found, text, unsigned),
        group=group.name if group else None,
        irregular=oddity,
        part=_part(masked, numbers_end, oddity) if oddity or dated else None,
        is_extras=is_pack and (_is_extras(masked, numbers_end) or _is_specials(masked, numbering)),
        is_partial=is_pack and bool(_PARTIAL.search(masked, numbers_start, first_tag)),
        is_miniseries=numbering.is_miniseries,
    )


def _span(numbering: Numbering | None, dated: Dated | None) -> tuple[int, int]:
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


def _without(group: groups.Group | None, masked: str) -> str:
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
