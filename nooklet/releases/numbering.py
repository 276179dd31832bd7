"""Which of a title's episodes a name holds."""

from collections.abc import Sequence

from nooklet.releases.names import ParsedName
from nooklet.releases.spellings import spellings, title_key
from nooklet.releases.titles import FILM, Episode, Slot, Title


def slots_of(parsed: ParsedName, title: Title) -> tuple[Slot, ...]:
    """In the title's order, and only those that it has. Whether the name is the title's is not asked."""
    if title.kind == "movie":
        return (FILM,) if not parsed.is_television or numbered_film(parsed, title) else ()
    if parsed.irregular:
        return ()
    ways = (_by_date, _by_number) if title.is_daily else (_by_number, _by_date)
    for way in (*ways, _by_absolute_number, _special_by_name, _whole_seasons):
        if found := way(parsed, title):
            return tuple(episode.slot for episode in found)
    return ()


def numbered_film(parsed: ParsedName, title: Title) -> str | None:
    """The film's name, if its last word was taken for an episode's number: "Apollo - 13"."""
    if len(parsed.absolute) != 1 or parsed.seasons:
        return None
    name = f"{parsed.title} {parsed.absolute[0]}"
    return name if any(spellings(name) & spellings(each) for each in (title.name, *title.aliases)) else None


def _by_number(parsed: ParsedName, title: Title) -> list[Episode]:
    if not parsed.episodes:
        return []
    seasons = parsed.seasons or {episode.season for episode in title.episodes} - {0}
    if len(seasons) == 1:
        [season] = seasons
        return [each for each in title.season(season) if each.number in parsed.episodes] or _counted_on(
            season, parsed.episodes, title
        )
    if len(parsed.seasons) == len(parsed.episodes):  # S01E10-S02E01
        named = set(zip(parsed.seasons, parsed.episodes, strict=True))
        return [each for each in title.episodes if each.slot in named]
    return []


def _counted_on(season: int, numbers: Sequence[int], title: Title) -> list[Episode]:
    """Anime is also numbered straight through, under its own season (S02E27) or the first (S01E27)."""
    counted = _absolute(numbers, title) if title.is_anime else []
    return [each for each in counted if season in (1, each.season)]


def _by_date(parsed: ParsedName, title: Title) -> list[Episode]:
    if not parsed.air_date:
        return []
    that_day = [each for each in title.episodes if each.air_date == parsed.air_date]
    regular = [each for each in that_day if each.season] or that_day
    # Of two on one day, only its name says which is meant.
    return _only(_named(parsed, that_day)) or _only(regular)


def _by_absolute_number(parsed: ParsedName, title: Title) -> list[Episode]:
    return _absolute(parsed.absolute, title) if parsed.absolute else []


def _absolute(numbers: Sequence[int], title: Title) -> list[Episode]:
    regular, wanted = [each for each in title.episodes if each.season], set(numbers)
    return [each for place, each in enumerate(regular, 1) if (each.absolute or place) in wanted]


def _special_by_name(parsed: ParsedName, title: Title) -> list[Episode]:
    """Catalogues number specials as they please, so releases often call them episode 0."""
    return _only(_named(parsed, title.season(0))) if parsed.episodes else []


def _whole_seasons(parsed: ParsedName, title: Title) -> list[Episode]:
    if parsed.episodes or parsed.absolute or parsed.air_date:
        return []
    return [each for each in title.episodes if each.season in parsed.seasons]


def _named(parsed: ParsedName, episodes: list[Episode]) -> list[Episode]:
    name = title_key(parsed.episode_title or "")
    return [each for each in episodes if name and title_key(each.name) == name]


def _only(episodes: list[Episode]) -> list[Episode]:
    return episodes if len(episodes) == 1 else []
