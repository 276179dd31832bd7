"""The rules that reject a release. Each returns a sentence for the user, or None if the release passes.

Every rule reads a `ParsedRelease` and the `SearchCriteria`, which come first. To add a rule, put its code
into `RejectionCode` where it should run, and write a function marked `@_rule(code)`.
"""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from nooklet.releases import qualities
from nooklet.releases.languages import ORIGINAL, are_same_language, language_name
from nooklet.releases.matching import TitleMatch, edition_key, match_title, tag_words, title_key
from nooklet.releases.name_mapping import numbered_film, parse_for_title, slots_of, slots_of_release
from nooklet.releases.names import Irregular, ParsedName
from nooklet.releases.owned_files import AllowedUpgrade, ExistingCopy
from nooklet.releases.plans.exclusions import Exclusion, name_key, why_excluded
from nooklet.releases.qualities import MediaInfo, Profile, Quality, Source, is_better, resolution_class
from nooklet.releases.release_info import Release, claimed_languages
from nooklet.releases.titles import Episode, Slot, Title, format_slots

_USUAL_MINUTES = {"movie": 100, "series": 45}
_COMPLETE = re.compile(r"(?i)(?<![^\W_])(?:complete|batch)(?![^\W_])")
_NAMELESS = re.compile(r"(?:episode|chapter|part|folge)?\d*|pilot|tba")  # any series may have these

_EARLIEST_SHOWING = timedelta(days=365)  # before the catalogue's date: at a festival, or in another country
_OLDEST_POST, _NEWEST_POST = 946_684_800, 2**33  # beyond these, an indexer's date means nothing
_NO_VIDEO = re.compile(r" (?:ost|soundtrack|audiobook|ebook|epub|flac|mp3) ")
_PROGRAM = re.compile(r"(?i)\.(?:exe|msi|lnk|bat|apk)\Z")
_COMPANION = re.compile(r" (?:subpack|subs? only|subtitles only|(?:nfo|dir|proof|sample) ?fix) ")
_ABOUT_A_FILM = re.compile(r" (?:trailers?|teaser|making of|behind the scenes) ")
_SEVERAL_FILMS = re.compile(r"(?<! criterion) (?:collection|duology|trilogy|quadrilogy|box ?set) ")
_SAMPLE = re.compile(r"(?<! incl)(?<! with)(?<! no) sample ")
_DISC = re.compile(
    r" (?:(?:bd|br|blu ?ray|dvd|uhd)?iso|video ts|(?:bd|br|uhd) ?(?:25|50|66|100)"
    r"|(?:bd|br) ?dis[ck](?! \d )) "
)
_DISC_UNLESS_ENCODED = re.compile(
    r" (?:bdmv|(?:\dx|m)?dvd ?[59r]|dvd ?full|s\d+d\d+|(?:blu ?ray|dvd) (?:dis[ck]|untouched)"
    r"|(?:complete|full|untouched) ?(?:uhd |4k )?(?:m?blu ?ray|bd|dvd|dis[ck])) "
)
_ENCODED = re.compile(r" (?:[xh] ?26[45]|av1|xvid|(?:bd)?remux|\w*rip|720p|mkv|mp4) ")
# A disc's own codec, with no word of a remux. German groups name their Matroska remuxes so.
_DISC_CODEC = re.compile(r"\A(?!.* german )(?=.* blu ?ray ).* (?:avc|vc ?1|mpeg ?2) ")
_ONLY_A_PART = re.compile(r"(?i)(?:part|pt) ?(\d)")
_THREE_D = re.compile(r" (?:3d|bluray3d|(?:h|half|f|full) ?sbs|(?:h|half) ?ou) ")  # SBS is a broadcaster too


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
        upgrade = AllowedUpgrade.BETTER if is_short else AllowedUpgrade.NONE
        return {self.slot: [ExistingCopy(self.held, upgrade)]}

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
    words: str  # its name, less the title and the episodes' names, with a space around each word
    hours: float  # how long it runs

    @property
    def quality(self) -> Quality:
        return self.parsed.quality

    @functools.cached_property
    def tags(self) -> str:
        """The `words` without the group's name, which may be any word."""
        group = _spaced(self.parsed.group or "")
        return self.words if group == " sample " else " ".join(self.words.rsplit(group, 1))

    @property
    def is_confirmed_by_name(self) -> bool:
        """Whether its year, its country or its episode's name tells it from a namesake."""
        return self.title_match is TitleMatch.CONFIRMED or not self.named_slots.isdisjoint(self.slots)

    @property
    def is_confirmed(self) -> bool:
        return self.ids_agree is True or self.is_confirmed_by_name

    @property
    def names_only_seasons(self) -> bool:
        return bool(self.parsed.seasons) and not (self.parsed.episodes or self.parsed.air_date)

    @property
    def bytes_per_hour(self) -> float:
        return self.info.size / self.hours

    def words_among(self, phrases: Iterable[str]) -> list[str]:
        """Return the phrases that its `words` have in full. "H.265" and "H265" each match the other."""
        return [
            each
            for each in phrases
            if _spaced(each) in self.words or _spaced(each).replace(" ", "") in self._runs
        ]

    @functools.cached_property
    def _runs(self) -> set[str]:
        words = self.words.split()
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
        words=_words(info.name, parsed, title, episodes),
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


def _words(name: str, parsed: ParsedName, title: Title, episodes: list[Episode]) -> str:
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


class RejectionCode(StrEnum):
    """Why a release was rejected, in the order that the rules run.

    The codes before DISC_IMAGE mean that the release is not what was searched for. The rest mean that it is,
    but is unfit. The values are stored and sent to programs, so never rename one.
    """

    UNREADABLE = "unreadable"
    OTHER_TITLE = "other_title"
    OTHER_YEAR = "other_year"
    OTHER_COUNTRY = "other_country"
    OTHER_ID = "other_id"
    NOT_VIDEO = "not_video"
    EXTRAS = "extras"
    SAMPLE = "sample"
    UNKNOWN_EPISODE = "unknown_episode"
    OTHER_EPISODE = "other_episode"
    PACK = "pack"
    NOT_A_PACK = "not_a_pack"
    DISC_IMAGE = "disc_image"
    THREE_D = "3d"
    FORBIDDEN_WORD = "forbidden_word"
    SOURCE = "source"
    RESOLUTION = "resolution"
    LANGUAGE = "language"
    TOO_SMALL = "too_small"
    TOO_LARGE = "too_large"
    BLOCKLISTED = "blocklisted"
    # These three come from `no_upgrade`, which runs last.
    OTHER_EDITION = "other_edition"
    CUTOFF_MET = "cutoff_met"
    NOT_AN_UPGRADE = "not_an_upgrade"


class Rejection(NamedTuple):
    """A rule's refusal of a release, with the reason that the user sees."""

    code: RejectionCode
    reason: str


_Rule = Callable[[ParsedRelease, SearchCriteria], str | None]
_RULES: dict[RejectionCode, _Rule | None] = dict.fromkeys(RejectionCode)  # the keys fix the order


def first_rejection(release: ParsedRelease, wanted: SearchCriteria) -> Rejection | None:
    """Run the rules in the order of their codes, so that each may rely on those before it."""
    for code, rule in _RULES.items():
        if rule and (reason := rule(release, wanted)):
            return Rejection(code, reason)
    return _improves_nothing(release, wanted)


def _rule(code: RejectionCode) -> Callable[[_Rule], _Rule]:
    """Register a function as the rule that rejects with `code`."""

    def register(rule: _Rule) -> _Rule:
        _RULES[code] = rule
        return rule

    return register


@_rule(RejectionCode.OTHER_TITLE)
def other_title(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    title, match = wanted.title, release.title_match
    if match is TitleMatch.NONE or (match is TitleMatch.UNPROVEN and not release.is_confirmed):
        despite = ", though the indexer files it there" if release.ids_agree else ""
        named = f"“{release.parsed.title}”" if release.parsed.title else "no title"
        return f"It names {named}, not {title.label}{despite}."
    if title.kind == "movie" and match >= TitleMatch.UNPROVEN and not release.slots:
        return f"It is television, not the film {title.label}."
    return None


@_rule(RejectionCode.OTHER_YEAR)
def other_year(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    if release.title_match is not TitleMatch.OTHER_YEAR:
        return _posted_before_it_existed(release, wanted)
    year = f"of {release.parsed.year}" if release.parsed.year else "of another year"
    return f"It is the {wanted.title.name} {year}, not that of {wanted.title.year}."


def _posted_before_it_existed(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    """Reject a namesake's release by its age, whatever id the indexer guessed for it."""
    posted_at, title = release.info.posted_at, wanted.title
    if not posted_at or posted_at < _OLDEST_POST or release.is_confirmed_by_name:
        return None
    posted = datetime.fromtimestamp(min(posted_at, _NEWEST_POST), UTC).date()
    aired = [day for slot in release.slots if (each := wanted.title.episode(slot)) and (day := each.air_date)]
    if aired and posted < min(aired) - _EARLIEST_SHOWING:
        since = f"that episode of {title.label} aired"
    elif title.year and posted < date(max(title.year, 2), 1, 1) - _EARLIEST_SHOWING:
        since = f"{title.label} came out"
    else:
        return None
    return f"It was posted in {posted.year}, long before {since}, so it is of another title of that name."


@_rule(RejectionCode.OTHER_COUNTRY)
def other_country(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    if release.title_match is not TitleMatch.OTHER_COUNTRY:
        return None
    return f"“{release.parsed.title}” is another country's version of {wanted.title.label}."


@_rule(RejectionCode.OTHER_ID)
def other_id(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    """Reject by the indexer's id, unless the name confirms the title: indexers guess their ids."""
    if release.ids_agree is not False or release.is_confirmed:
        return None
    label = wanted.title.label
    return f"The indexer lists it under another title, and nothing in its name shows that it is {label}."


@_rule(RejectionCode.NOT_VIDEO)
def not_video(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    if _PROGRAM.search(release.info.name):
        return "It is a program, not a video."
    if _COMPANION.search(release.tags):
        return "It holds only subtitles, or a correction to another release."
    if not (release.quality.resolution or _ENCODED.search(release.tags)) and _NO_VIDEO.search(release.tags):
        return "It is music or a book, not a video."
    return None


@_rule(RejectionCode.EXTRAS)
def extras(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    is_film = wanted.title.kind == "movie"
    if release.parsed.is_extras or (is_film and _ABOUT_A_FILM.search(release.tags)):
        return f"It holds extras, not {wanted.title.name} itself."
    if release.parsed.irregular in (Irregular.FRACTION, Irregular.SPECIAL) and not release.slots:
        return f"It holds extras, not a regular episode: it is {release.parsed.irregular.description}."
    return None


@_rule(RejectionCode.SAMPLE)
def sample(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    return "It is a sample, not the whole video." if _SAMPLE.search(release.tags) else None


@_rule(RejectionCode.UNKNOWN_EPISODE)
def unknown_episode(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    if release.slots:
        return _only_a_part(release, wanted)
    if not release.parsed.is_television:
        return "It names no season or episode, so it may be a film of the same name."
    if irregular := release.parsed.irregular:
        return f"It is {irregular.description}, and does not name an episode of the catalogue's."
    if release.parsed.seasons == (0,):
        return (
            "It is a special, but gives no listed special's name or date. Catalogues number them differently."
        )
    if day := release.parsed.air_date:
        return f"The catalogue has no single episode of {wanted.title.name} for {day.isoformat()}."
    return f"Its season or episode is not in the catalogue's list for {wanted.title.name}."


def _only_a_part(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    """Reject "S01E01.Part.2" where neither the episode's number nor its name has a second part."""
    part = _ONLY_A_PART.fullmatch(release.parsed.episode_title or "")
    episode = wanted.title.episode(release.slots[0]) if part and release.parsed.episodes else None
    if not (part and episode and episode.name) or int(part[1]) == episode.number:
        return None
    if re.search(r"(?i)\d|\b(?:part|pt|i{1,3})\b", episode.name):
        return None
    return f"It holds only part {part[1]} of {episode.slot.code}."


@_rule(RejectionCode.OTHER_EPISODE)
def other_episode(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    slots = wanted.season if wanted.slot.is_season else {wanted.slot}
    if not slots.isdisjoint(release.slots):
        return None
    offered = format_slots(release.slots)
    if release.named_slots == set(release.slots) and release.slots != slots_of(release.parsed, wanted.title):
        return f"“{release.parsed.episode_title}” is {offered}, not {wanted.slot.code}."
    return f"It holds {offered}, not {wanted.slot.code}."


@_rule(RejectionCode.PACK)
def pack(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    if wanted.title.kind == "movie":
        return "It is a set of several films." if _SEVERAL_FILMS.search(release.tags) else None
    spans_season = len(wanted.season) > 2 and wanted.season.issubset(release.slots)
    if wanted.slot.is_season or not (release.names_only_seasons or spans_season):
        return None
    return f"It is a season pack, and only {wanted.slot.code} is wanted."


@_rule(RejectionCode.NOT_A_PACK)
def not_a_pack(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    if not wanted.slot.is_season:
        return None
    if release.names_only_seasons and release.parsed.is_partial:
        return "It holds only a part of the season, and does not say which episodes."
    if wanted.season.issubset(release.slots):
        return None
    return f"It holds only {format_slots(release.slots)}, and a pack of the whole season is wanted."


@_rule(RejectionCode.DISC_IMAGE)
def disc_image(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    is_image = _DISC.search(release.tags) and release.quality.source is not Source.REMUX
    may_be_disc = _DISC_UNLESS_ENCODED.search(release.tags) or _DISC_CODEC.search(release.tags)
    if is_image or (may_be_disc and not _ENCODED.search(release.tags)):
        return "It is a copy of a whole disc, which cannot be imported as a video."
    return None


@_rule(RejectionCode.THREE_D)
def three_d(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    profile = wanted.profile
    if not _THREE_D.search(release.tags) or "3d" in map(str.lower, profile.preferred_words):
        return None
    return f"It is in 3D. To allow that, add “3D” to the preferred words of the profile {profile.name}."


@_rule(RejectionCode.FORBIDDEN_WORD)
def forbidden_word(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    found = release.words_among(wanted.profile.forbidden_words)
    return f"Its name has “{found[0]}”, which the profile {wanted.profile.name} forbids." if found else None


@_rule(RejectionCode.SOURCE)
def source(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    offered, profile = release.quality.source, wanted.profile
    if offered is None or offered in profile.sources:
        return None
    if offered is Source.CAM:
        return f"It is a cinema recording or a screener, which the profile {profile.name} does not take."
    return f"Its source is {qualities.SOURCE_NAMES[offered]}, which the profile {profile.name} does not take."


@_rule(RejectionCode.RESOLUTION)
def resolution(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    offered, profile = release.quality.resolution, wanted.profile
    if resolution_class(release.quality) in profile.resolutions:
        return None
    taken = _either([qualities.resolution_name(each) for each in profile.resolutions])
    what = f"It is {offered}p" if offered else "It names no resolution"
    return f"{what}, and the profile {profile.name} takes only {taken}."


@_rule(RejectionCode.LANGUAGE)
def language(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    if release.language_rank(wanted) is not None:
        return None
    heard = [each for each in release.parsed.languages if each != "multi"] or [ORIGINAL]
    audio, profile = " and ".join(map(language_name, heard)), wanted.profile
    taken = _either([language_name(each) for each in profile.languages])
    return f"Its audio is in {audio}, and the profile {profile.name} takes only {taken}."


@_rule(RejectionCode.TOO_SMALL)
def too_small(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    least = wanted.profile.min_bytes_per_hour
    if not least or not release.info.size or release.bytes_per_hour >= least:
        return None
    return f"{_rate(release)}, and the profile {wanted.profile.name} asks for at least {format_size(least)}."


@_rule(RejectionCode.TOO_LARGE)
def too_large(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    most = wanted.profile.max_bytes_per_hour
    if not most or release.bytes_per_hour <= most:
        return None
    return f"{_rate(release)}, and the profile {wanted.profile.name} allows at most {format_size(most)}."


@_rule(RejectionCode.BLOCKLISTED)
def blocklisted(release: ParsedRelease, wanted: SearchCriteria) -> str | None:
    return why_excluded(wanted.blocklist, release.info)


def no_upgrade(
    release: ParsedRelease, wanted: SearchCriteria, files: Sequence[ExistingCopy]
) -> Rejection | None:
    """Say why the release would replace none of one slot's files. None if it would, or if there are none."""
    if not files:
        return None
    edition = edition_key(release.parsed.edition)
    held = next((each for each in files if edition_key(each.edition) == edition), None)
    if bad := next((each for each in files if each.upgrade is AllowedUpgrade.ANY), None):
        if held is None or held.upgrade is AllowedUpgrade.ANY:
            return None
        offered, owned = _edition_name(held.edition), _edition_name(bad.edition)
        reason = f"The library has a good copy of this edition, {offered}. The bad copy is {owned}."
        return Rejection(RejectionCode.OTHER_EDITION, reason)
    if held is None:
        offered, owned = _edition_name(release.parsed.edition), _edition_name(files[0].edition)
        reason = f"An upgrade keeps the edition: this is {offered}, and the library's file is {owned}."
        return Rejection(RejectionCode.OTHER_EDITION, reason)
    offered, owned = qualities.quality_name(release.quality), qualities.quality_name(held.quality)
    wants_proper = held.upgrade is AllowedUpgrade.PROPER
    if held.upgrade is AllowedUpgrade.NONE or (wants_proper and not _is_proper_of(release, held)):
        reason = f"The library's file is {owned}, so the profile {wanted.profile.name} wants no upgrade."
        return Rejection(RejectionCode.CUTOFF_MET, reason)
    if held.release and name_key(held.release) == name_key(release.info.name):
        return Rejection(RejectionCode.NOT_AN_UPGRADE, f"The library's file came from it, and is {owned}.")
    if not is_better(release.quality, held.quality):
        reason = f"It is {offered}, and so not known to be better than the library's file, which is {owned}."
        return Rejection(RejectionCode.NOT_AN_UPGRADE, reason)
    return None


def _edition_name(edition: str | None) -> str:
    return f"“{edition}”" if edition else "the ordinary one"


def _is_proper_of(release: ParsedRelease, held: ExistingCopy) -> bool:
    offered, owned = release.quality, held.quality
    is_alike = (resolution_class(offered), offered.source) == (resolution_class(owned), owned.source)
    return is_alike and offered.revision > owned.revision


def _improves_nothing(release: ParsedRelease, wanted: SearchCriteria) -> Rejection | None:
    """Reject a release that is no upgrade. A pack passes if it fills or improves any wanted episode."""
    slots = list(wanted.files) if wanted.slot.is_season else [wanted.slot]
    found = [no_upgrade(release, wanted, wanted.files.get(slot, ())) for slot in slots]
    return found[0] if found and all(found) else None


def _rate(release: ParsedRelease) -> str:
    whole, hourly = format_size(release.info.size), format_size(release.bytes_per_hour)
    return f"At {whole} for about {release.hours * 60:.0f} minutes it has {hourly} an hour"


def _either(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}" if len(words) > 1 else "".join(words)


def format_size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"
