"""The two things that every ranking rule reads: what is wanted, and a release that is parsed against it."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from nooklet.releases.languages import ORIGINAL, are_same_language
from nooklet.releases.matching import TitleMatch, edition_key, match_title, tag_words, title_key
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.name_mapping import numbered_film, parse_for_title, slots_of_release
from nooklet.releases.names import ParsedName
from nooklet.releases.owned_files import AllowedUpgrade, ExistingCopy
from nooklet.releases.plans.exclusions import Exclusion
from nooklet.releases.qualities import Profile, Quality
from nooklet.releases.release_info import Release, claimed_languages
from nooklet.releases.titles import Episode, Slot, Title

_USUAL_MINUTES = {"movie": 100, "series": 45}
_COMPLETE = re.compile(r"(?i)(?<![^\W_])(?:complete|batch)(?![^\W_])")
_NAMELESS = re.compile(r"(?:episode|chapter|part|folge)?\d*|pilot|tba")  # any series may have these


@dataclass(frozen=True)
class SearchCriteria:
    """What a search wants: a slot of a title, by a profile, given the library's files and the blocklist."""

    title: Title
    slot: Slot
    profile: Profile
    # The quality of the slot's file. Or each wanted slot, with its files if it has any.
    held: Quality | Mapping[Slot, Sequence[ExistingCopy]] | None
    blocklist: Sequence[Exclusion] = ()

    @functools.cached_property
    def files(self) -> Mapping[Slot, Sequence[ExistingCopy]]:
        if not isinstance(self.held, Quality):
            return self.held or {}
        is_short = self.profile.cutoff_resolution is None or self.profile.wants_better_than(self.held)
        return {
            self.slot: [ExistingCopy(self.held, AllowedUpgrade.BETTER if is_short else AllowedUpgrade.NONE)]
        }

    @functools.cached_property
    def bad_editions(self) -> set[str]:
        """The `edition_key` of each bad copy that is to be replaced."""
        files = self.files.get(self.slot, ())
        return {edition_key(each.edition) for each in files if each.upgrade is AllowedUpgrade.ANY}

    @functools.cached_property
    def season(self) -> frozenset[Slot]:
        return frozenset(slot for slot in self.title.by_slot if slot.season == self.slot.season)

    @functools.cached_property
    def slots_by_name(self) -> dict[str, set[Slot]]:
        found: dict[str, set[Slot]] = {}
        for slot, episode in self.title.by_slot.items():
            if not _NAMELESS.fullmatch(key := title_key(episode.name)):
                found.setdefault(key, set()).add(slot)
        return found

    def as_wanted(self, tags: Iterable[str]) -> tuple[str, ...]:
        """Rewrite a video's language codes as the title or the profile writes each language."""
        accepted = (self.title.language or "", *self.profile.languages)
        return tuple(next((each for each in accepted if are_same_language(each, tag)), tag) for tag in tags)


@dataclass(frozen=True)
class ParsedRelease:
    """An indexer's result, with its name parsed and matched against the wanted title."""

    info: Release
    parsed: ParsedName
    title_match: TitleMatch
    ids_agree: bool | None  # None when the indexer gives none, or contradicts itself
    slots: tuple[Slot, ...]
    named_slots: set[Slot]  # the episodes that have the episode name that it gives
    tags: str  # its words, less the title and the episodes' names, with a space around each
    hours: float  # how long it runs

    @property
    def quality(self) -> Quality:
        return self.parsed.quality

    @functools.cached_property
    def tags_without_group(self) -> str:
        """The tags without the group's name, which may be any word."""
        group = _spaced(self.parsed.group or "")
        return self.tags if group == " sample " else " ".join(self.tags.rsplit(group, 1))

    @property
    def is_confirmed(self) -> bool:
        """Whether anything tells it from a namesake."""
        by_episode = not self.named_slots.isdisjoint(self.slots)
        return self.title_match is TitleMatch.CONFIRMED or self.ids_agree is True or by_episode

    @property
    def names_only_seasons(self) -> bool:
        return bool(self.parsed.seasons) and not (self.parsed.episodes or self.parsed.air_date)

    @property
    def bytes_per_hour(self) -> float:
        return self.info.size / self.hours

    def words_among(self, phrases: Iterable[str]) -> list[str]:
        """Return the phrases that its tags have, as whole words. "H.265" and "H265" each match the other."""
        return [
            each
            for each in phrases
            if _spaced(each) in self.tags or _spaced(each).replace(" ", "") in self._runs
        ]

    @functools.cached_property
    def _runs(self) -> set[str]:
        words = self.tags.split()
        return {"".join(words[start : start + count]) for start in range(len(words)) for count in (1, 2, 3)}

    def language_rank(self, wanted: SearchCriteria) -> int | None:
        """Return the index of its best language in the profile's list. None if it cannot have any of them."""
        original, named = wanted.title.language, set(self.parsed.languages)
        heard = set(named)
        if not named or "multi" in named or original in named:
            heard |= {ORIGINAL, original or "en"}
        accepted = wanted.profile.languages or (ORIGINAL,)
        if (place := next((at for at, each in enumerate(accepted) if each in heard), None)) is not None:
            return place
        might_do = named == {"multi"} or (original is None and ORIGINAL in accepted)
        return len(accepted) if might_do or not wanted.profile.languages else None


def parse_release(info: Release, wanted: SearchCriteria, media: MediaInfo | None = None) -> ParsedRelease:
    """Parse a release against what is wanted. With `media`, its video overrules what its name claims."""
    title = wanted.title
    parsed = _with_all_seasons(parse_for_title(info.name, title), info.name, title)
    if info.languages:
        claimed = claimed_languages(parsed.languages, wanted.as_wanted(info.languages), title.language)
        parsed = dataclasses.replace(parsed, languages=claimed)
    if media:
        languages = wanted.as_wanted(media.languages(parsed.languages) or parsed.languages)
        parsed = dataclasses.replace(parsed, quality=media.quality(parsed.quality), languages=languages)
    slots = slots_of_release(parsed, title)
    episodes = [wanted.title.by_slot[slot] for slot in slots if slot in wanted.title.by_slot]
    name = numbered_film(parsed, title) if title.kind == "movie" else None
    years = {each.air_date.year for each in episodes if each.air_date and each.season}
    alike = match_title(name or parsed.title or "", parsed.year, title, years)
    usual = title.runtime or _USUAL_MINUTES[title.kind]
    return ParsedRelease(
        info=info,
        parsed=parsed,
        title_match=alike,
        ids_agree=_ids_agree(info, title),
        slots=slots if alike >= TitleMatch.UNPROVEN else (),
        named_slots=wanted.slots_by_name.get(title_key(parsed.episode_title or ""), set()),
        tags=_tags(info.name, parsed, title, episodes),
        hours=(sum(each.runtime or usual for each in episodes) or usual) / 60,
    )


def _with_all_seasons(parsed: ParsedName, name: str, title: Title) -> ParsedName:
    """Give a "complete" series every season if it has ended. Until then, only the first is sure."""
    if title.kind == "movie" or parsed.is_television or not _COMPLETE.search(name):
        return parsed
    seasons = tuple(sorted({episode.season for episode in title.episodes} - {0}))
    return dataclasses.replace(parsed, seasons=seasons if title.has_ended else seasons[:1])


def _ids_agree(info: Release, title: Title) -> bool | None:
    pairs = [(info.tvdb_id, title.tvdb_id), (info.tmdb_id, title.tmdb_id)]
    answers = {given == known for given, known in pairs if given and known}
    given_imdb, known_imdb = ((each or "").lstrip("t0") for each in (info.imdb_id, title.imdb_id))
    # An episode has an IMDb id of its own, so for a series another id says nothing.
    if given_imdb and known_imdb and (given_imdb == known_imdb or title.kind == "movie"):
        answers.add(given_imdb == known_imdb)
    return answers.pop() if len(answers) == 1 else None


def _tags(name: str, parsed: ParsedName, title: Title, episodes: list[Episode]) -> str:
    tags = _spaced(name)
    for each in (title.name, *title.aliases, parsed.title or ""):
        if _spaced(each) in tags:
            tags = tags.replace(_spaced(each), " ", 1)
            break
    for episode in episodes if parsed.episodes or parsed.air_date else ():
        tags = tags.replace(_spaced(episode.name), " ", 1)
    return tags


@functools.lru_cache(maxsize=4096)
def _spaced(text: str) -> str:
    return f" {' '.join(tag_words(text))} "
