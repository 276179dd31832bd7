"""Qualities, episodes and sizes, as a reason names them.

Why a release is not acceptable. Each rule answers one question, with a sentence if the answer is no.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from nooklet.releases import qualities, titles
from nooklet.releases.languages import ORIGINAL, language_name
from nooklet.releases.matching import TitleMatch, edition_key
from nooklet.releases.name_mapping import slots_of
from nooklet.releases.names import Irregular
from nooklet.releases.owned_files import AllowedUpgrade, ExistingFile
from nooklet.releases.plans.exclusions import name_key, why_excluded
from nooklet.releases.qualities import (
    Source,
    is_better,
    resolution_class,
)
from nooklet.releases.ranking.inputs import ParsedRelease, SearchCriteria


def _either(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} or {words[-1]}" if len(words) > 1 else "".join(words)


def format_size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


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
_THREE_D = re.compile(
    r" (?:3d|bluray3d|(?:h|half|f|full) ?sbs|(?:h|half) ?ou) "
)  # SBS alone is a broadcaster


class RejectionCode(StrEnum):
    """Stored and sent to programs, so none is ever renamed. In the order that the rules are asked."""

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
    OTHER_EDITION = "other_edition"
    CUTOFF_MET = "cutoff_met"
    NOT_AN_UPGRADE = "not_an_upgrade"


class Rejection(NamedTuple):
    code: RejectionCode
    reason: str


def other_title(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    title = wish.title
    if offer.likeness is TitleMatch.NONE or (
        offer.likeness is TitleMatch.UNPROVEN and not offer.is_confirmed
    ):
        despite = ", though the indexer files it there" if offer.ids_agree else ""
        named = f"“{offer.parsed.title}”" if offer.parsed.title else "no title"
        return f"It names {named}, not {title.label}{despite}."
    if title.kind == "movie" and offer.likeness >= TitleMatch.UNPROVEN and not offer.slots:
        return f"It is television, not the film {title.label}."
    return None


def other_year(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    if offer.likeness is not TitleMatch.OTHER_YEAR:
        return _posted_before_it_existed(offer, wish)
    year = f"of {offer.parsed.year}" if offer.parsed.year else "of another year"
    return f"It is the {wish.title.name} {year}, not that of {wish.title.year}."


def _posted_before_it_existed(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    """A namesake's release gives itself away by its age, whatever id the indexer guessed for it."""
    posted_at, title = offer.release.posted_at, wish.title
    is_proven = offer.likeness is TitleMatch.CONFIRMED or not offer.named_slots.isdisjoint(offer.slots)
    if not posted_at or posted_at < _OLDEST_POST or is_proven:
        return None
    posted = datetime.fromtimestamp(min(posted_at, _NEWEST_POST), UTC).date()
    aired = [day for slot in offer.slots if (each := wish.title.episode(slot)) and (day := each.air_date)]
    if aired and posted < min(aired) - _EARLIEST_SHOWING:
        since = f"that episode of {title.label} aired"
    elif title.year and posted < date(max(title.year, 2), 1, 1) - _EARLIEST_SHOWING:
        since = f"{title.label} came out"
    else:
        return None
    return f"It was posted in {posted.year}, long before {since}, so it is of another title of that name."


def other_country(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    if offer.likeness is not TitleMatch.OTHER_COUNTRY:
        return None
    return f"“{offer.parsed.title}” is another country's series than {wish.title.label}."


def other_id(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    """Indexers guess their ids, so anything in the name that confirms the title outweighs them."""
    if offer.ids_agree is not False or offer.is_confirmed:
        return None
    return (
        f"The indexer takes it for another title, and nothing in its name shows it to be {wish.title.label}."
    )


def not_video(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    if _PROGRAM.search(offer.release.name):
        return "It is a program, not a video."
    if _COMPANION.search(offer.marks):
        return "It holds only subtitles, or a correction to another release."
    if not (offer.quality.resolution or _ENCODED.search(offer.marks)) and _NO_VIDEO.search(offer.marks):
        return "It is music or a book, not a video."
    return None


def extras(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    is_film = wish.title.kind == "movie"
    if offer.parsed.is_extras or (is_film and _ABOUT_A_FILM.search(offer.marks)):
        return f"It holds extras, not {wish.title.name} itself."
    if offer.parsed.irregular in (Irregular.FRACTION, Irregular.SPECIAL) and not offer.slots:
        return f"It holds extras, not a regular episode: it is {offer.parsed.irregular.description}."
    return None


def sample(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    return "It is a sample, not the whole video." if _SAMPLE.search(offer.marks) else None


def unknown_episode(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    if offer.slots:
        return _only_a_part(offer, wish)
    if not offer.parsed.is_television:
        return "It names no season or episode, so it may be a film of the same name."
    if offer.parsed.irregular:
        return f"It is {offer.parsed.irregular.description}, and does not name an episode of the catalogue's."
    if offer.parsed.seasons == (0,):
        return (
            "It is a special, but gives no listed special's name or date. Catalogues number them differently."
        )
    if day := offer.parsed.air_date:
        return f"The catalogue has no single episode of {wish.title.name} for {day.isoformat()}."
    return f"What it numbers is not in the catalogue's list for {wish.title.name}."


def _only_a_part(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    """As in "S01E01.Part.2", where neither the episode's number nor its name has a second part."""
    part = _ONLY_A_PART.fullmatch(offer.parsed.episode_title or "")
    episode = wish.title.episode(offer.slots[0]) if part and offer.parsed.episodes else None
    if not (part and episode and episode.name) or int(part[1]) == episode.number:
        return None
    if re.search(r"(?i)\d|\b(?:part|pt|i{1,3})\b", episode.name):
        return None
    return f"It holds only part {part[1]} of {episode.slot.code}."


def other_episode(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    wanted = wish.season if wish.slot.is_season else {wish.slot}
    if not wanted.isdisjoint(offer.slots):
        return None
    if offer.named_slots == set(offer.slots) and offer.slots != slots_of(offer.parsed, wish.title):
        return f"“{offer.parsed.episode_title}” is {titles.format_slots(offer.slots)}, not {wish.slot.code}."
    return f"It holds {titles.format_slots(offer.slots)}, not {wish.slot.code}."


def pack(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    if wish.title.kind == "movie":
        return "It is a set of several films." if _SEVERAL_FILMS.search(offer.marks) else None
    spans_season = len(wish.season) > 2 and wish.season.issubset(offer.slots)
    if wish.slot.is_season or not (offer.names_only_seasons or spans_season):
        return None
    return f"It is a season pack, and only {wish.slot.code} is wanted."


def not_a_pack(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    if not wish.slot.is_season:
        return None
    if offer.names_only_seasons and offer.parsed.is_partial:
        return "It holds only a part of the season, and does not say which episodes."
    if wish.season.issubset(offer.slots):
        return None
    return f"It holds only {titles.format_slots(offer.slots)}, and a pack of the whole season is wanted."


def disc_image(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    is_image = _DISC.search(offer.marks) and offer.quality.source is not Source.REMUX
    may_be_disc = _DISC_UNLESS_ENCODED.search(offer.marks) or _DISC_CODEC.search(offer.marks)
    if is_image or (may_be_disc and not _ENCODED.search(offer.marks)):
        return "It is a copy of a whole disc, which cannot be filed as a video."
    return None


def three_d(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    profile = wish.profile
    if not _THREE_D.search(offer.marks) or any(word.lower() == "3d" for word in profile.preferred_words):
        return None
    return f"It is in 3D. To allow that, add “3D” to the preferred words of the profile {profile.name}."


def forbidden_word(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    found = offer.words_among(wish.profile.forbidden_words)
    return f"Its name has “{found[0]}”, which the profile {wish.profile.name} forbids." if found else None


def source(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    offered, profile = offer.quality.source, wish.profile
    if offered is None or offered in profile.sources:
        return None
    if offered is Source.CAM:
        return f"It is a cinema recording or a screener, which the profile {profile.name} does not take."
    return f"Its source is {qualities.SOURCE_NAMES[offered]}, which the profile {profile.name} does not take."


def resolution(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    offered, profile = offer.quality.resolution, wish.profile
    if resolution_class(offer.quality) in profile.resolutions:
        return None
    taken = _either([qualities.resolution_name(each) for each in profile.resolutions])
    what = f"It is {offered}p" if offered else "It names no resolution"
    return f"{what}, and the profile {profile.name} takes only {taken}."


def language(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    if offer.language_place(wish) is not None:
        return None
    heard = [each for each in offer.parsed.languages if each != "multi"] or [ORIGINAL]
    return (
        f"Its audio is in {' and '.join(map(language_name, heard))}, and the profile"
        f" {wish.profile.name} takes only"
        f" {_either([language_name(each) for each in wish.profile.languages])}."
    )


def too_small(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    least = wish.profile.min_bytes_per_hour
    if not least or not offer.release.size or offer.bytes_per_hour >= least:
        return None
    return f"{_rate(offer)}, and the profile {wish.profile.name} asks for at least {format_size(least)}."


def too_large(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    most = wish.profile.max_bytes_per_hour
    if not most or offer.bytes_per_hour <= most:
        return None
    return f"{_rate(offer)}, and the profile {wish.profile.name} allows at most {format_size(most)}."


def blocklisted(offer: ParsedRelease, wish: SearchCriteria) -> str | None:
    return why_excluded(wish.blocklist, offer.release)


def no_upgrade(offer: ParsedRelease, wish: SearchCriteria, files: Sequence[ExistingFile]) -> Rejection | None:
    """Why the release would replace none of one slot's files. None if it would, or if there are none."""
    if not files:
        return None
    edition = edition_key(offer.parsed.edition)
    held = next((each for each in files if edition_key(each.edition) == edition), None)
    if bad := next((each for each in files if each.upgrade is AllowedUpgrade.ANY), None):
        if held is None or held.upgrade is AllowedUpgrade.ANY:
            return None
        offered, owned = _edition_name(held.edition), _edition_name(bad.edition)
        reason = f"The library has a good copy of this edition, {offered}. The bad copy is {owned}."
        return Rejection(RejectionCode.OTHER_EDITION, reason)
    if held is None:
        offered, owned = _edition_name(offer.parsed.edition), _edition_name(files[0].edition)
        reason = f"An upgrade keeps the edition: this is {offered}, and the library's file is {owned}."
        return Rejection(RejectionCode.OTHER_EDITION, reason)
    offered, owned = qualities.quality_name(offer.quality), qualities.quality_name(held.quality)
    if held.upgrade is AllowedUpgrade.NONE or (
        held.upgrade is AllowedUpgrade.PROPER and not _is_proper_of(offer, held)
    ):
        reason = f"The library's file is {owned}, so the profile {wish.profile.name} seeks no better."
        return Rejection(RejectionCode.CUTOFF_MET, reason)
    if held.release and name_key(held.release) == name_key(offer.release.name):
        return Rejection(RejectionCode.NOT_AN_UPGRADE, f"The library's file came from it, and is {owned}.")
    if not is_better(offer.quality, held.quality):
        reason = f"It is {offered}, and so not known to be better than the library's file, which is {owned}."
        return Rejection(RejectionCode.NOT_AN_UPGRADE, reason)
    return None


def _edition_name(edition: str | None) -> str:
    return f"“{edition}”" if edition else "the ordinary one"


def _is_proper_of(offer: ParsedRelease, held: ExistingFile) -> bool:
    offered, owned = offer.quality, held.quality
    is_alike = (resolution_class(offered), offered.source) == (resolution_class(owned), owned.source)
    return is_alike and offered.revision > owned.revision


def _improves_nothing(offer: ParsedRelease, wish: SearchCriteria) -> Rejection | None:
    """A pack passes if it fills or improves any one of the wanted episodes."""
    slots = list(wish.files) if wish.slot.is_season else [wish.slot]
    found = [no_upgrade(offer, wish, wish.files.get(slot, ())) for slot in slots]
    return found[0] if found and all(found) else None


def _rate(offer: ParsedRelease) -> str:
    whole, hourly = format_size(offer.release.size), format_size(offer.bytes_per_hour)
    return f"At {whole} for about {offer.hours * 60:.0f} minutes it has {hourly} an hour"


_RULES: dict[RejectionCode, Callable[[ParsedRelease, SearchCriteria], str | None]] = {
    RejectionCode.OTHER_TITLE: other_title,
    RejectionCode.OTHER_YEAR: other_year,
    RejectionCode.OTHER_COUNTRY: other_country,
    RejectionCode.OTHER_ID: other_id,
    RejectionCode.NOT_VIDEO: not_video,
    RejectionCode.EXTRAS: extras,
    RejectionCode.SAMPLE: sample,
    RejectionCode.UNKNOWN_EPISODE: unknown_episode,
    RejectionCode.OTHER_EPISODE: other_episode,
    RejectionCode.PACK: pack,
    RejectionCode.NOT_A_PACK: not_a_pack,
    RejectionCode.DISC_IMAGE: disc_image,
    RejectionCode.THREE_D: three_d,
    RejectionCode.FORBIDDEN_WORD: forbidden_word,
    RejectionCode.SOURCE: source,
    RejectionCode.RESOLUTION: resolution,
    RejectionCode.LANGUAGE: language,
    RejectionCode.TOO_SMALL: too_small,
    RejectionCode.TOO_LARGE: too_large,
    RejectionCode.BLOCKLISTED: blocklisted,
}


def first_rejection(offer: ParsedRelease, wish: SearchCriteria) -> Rejection | None:
    """A rule may rely on those before it."""
    for code, rule in _RULES.items():
        if reason := rule(offer, wish):
            return Rejection(code, reason)
    return _improves_nothing(offer, wish)
