"""Matches a download's videos to the film or episodes that it was fetched for.

`match_videos` reads what each video's name says, leaves out samples and extras, and assigns the rest to
slots. Where that is unclear, it returns a question for a person. Every function is pure.
"""

import dataclasses
import functools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from statistics import median

from msgspec.structs import replace

from nooklet.library import path_parser, release_files
from nooklet.library.release_files import EXTRAS_WORD_FOR_KNOWN_TITLE
from nooklet.releases import owned_files
from nooklet.releases.matching import is_name_of, words_of
from nooklet.releases.name_mapping import (
    correct_by_episode_name,
    parse_for_title,
    place_in_day,
    slots_of,
    slots_of_release,
)
from nooklet.releases.names import ParsedName
from nooklet.releases.owned_files import FileClaim, merge_qualities, quality_rank
from nooklet.releases.qualities import MediaInfo, Quality
from nooklet.releases.questions import REJECT, ImportAnswer, ImportChoice, ImportQuestion, QuestionVideo
from nooklet.releases.titles import FILM, Slot, Title
from nooklet.runtime.faults import ContentFault
from nooklet.usenet.filenames import looks_obfuscated

_SHORTEST_EPISODE_NAME = 4
_TIMES_SHORTER = 4
_TIMES_SMALLER = 10
_LONGEST_SAMPLE = 180.0  # seconds
_MAX_CHOICES = 6

_Slots = tuple[Slot, ...]


@dataclass(frozen=True)
class VideoCandidate:
    """A video of a download, with what its name says about it and what speaks against that."""

    path: PurePath
    media: MediaInfo
    quality: Quality
    part: int | None
    slots: _Slots = ()  # that its name gives
    names_title: bool = False
    is_numbered: bool = False  # as an episode, even one that the catalogue lacks
    doubt: str | None = None  # what speaks against it, as in "<its name> is named as …"
    hint: _Slots = ()  # from the episode's name, or from the title inside the file
    renumbered: str | None = None  # why its slots are not those of its number, worded as `doubt` is

    @property
    def is_scrambled(self) -> bool:
        return looks_obfuscated(self.path.name) or not re.search(r"[^\W\d_]{3}", self.path.stem)


_Assignments = dict[VideoCandidate, _Slots]


def match_videos(
    videos: Mapping[PurePath, MediaInfo], release_name: str, title: Title, wanted: Collection[Slot]
) -> ImportAnswer | ImportQuestion:
    """Assign videos to the `wanted` slots, or ask. Raises ContentFault if they are plainly none of those."""
    release, slots = parse_with_title(release_name, title), tuple(sorted(wanted))
    found = main_videos(read_candidates(videos, release, title), title)
    if title.kind == "movie":
        return _match_film(found, title)
    in_release = _slots_in_name(release_name, release, title) if release.episodes or release.air_date else ()
    is_pack = not in_release and bool(release.seasons)
    if len(found) == 1 and not (is_pack and found[0].slots and found[0].slots[0].season in release.seasons):
        video = _as_released(found[0], release, in_release, title)
        return _match_single_episode(video, in_release, title, slots)
    return _match_episodes(found, title, slots)


# What each video's name says


def parse_with_title(name: str, title: Title | None) -> ParsedName:
    """Parse a release's or a file's name. With the title known, its words are not mistaken for tags."""
    parsed = path_parser.parse_stem(name)
    return parse_for_title(name, title) if title and parsed != ParsedName() else parsed


def own_quality(claim: FileClaim, known: ParsedName) -> Quality:
    """A file's quality, less any tag that proved to be a word of its title or of its episode's name."""
    return known.quality if known.quality.resolution else claim.quality


def read_candidates(
    videos: Mapping[PurePath, MediaInfo], release: ParsedName, title: Title
) -> list[VideoCandidate]:
    if title.kind == "movie":
        return [_film_candidate(path, media, release, title) for path, media in sorted(videos.items())]
    named = {path: _read_episode(path.parent.parts, path.stem, release) for path in videos}
    slots = owned_files.slots_claimed({path: claim for path, (claim, _) in named.items()}, title)
    return [
        _episode_candidate(path, videos[path], *named[path], slots[path], release, title)
        for path in sorted(videos)
    ]


def _slots_in_name(name: str, release: ParsedName, title: Title) -> _Slots:
    """The episodes in a name that is no path: a release's, or the title inside a file."""
    claim, own = _read_episode((), name, release)
    own = _parse_in_full(name, own, release, title)
    return correct_by_episode_name(owned_files.slots_claimed({name: claim}, title)[name], own, title)


def _parse_in_full(stem: str, own: ParsedName, release: ParsedName, title: Title) -> ParsedName:
    """Parse a file's name with the title known.

    If it has its release's number, it gets the release's episode name too.
    """
    known = parse_with_title(stem, title)
    if known.episodes or known.air_date:
        own = known
    elif own.episodes and (bare := path_parser.parse_stem(stem, in_season=True)).episodes == own.episodes:
        own = dataclasses.replace(bare, title=own.title, year=own.year)
    is_same = (own.episodes, own.air_date) == (release.episodes, release.air_date)
    if is_same and own.seasons in ((), release.seasons) and not (own.episode_title or own.irregular):
        return dataclasses.replace(
            own, episode_title=release.episode_title, irregular=release.irregular, part=release.part
        )
    return own


def _read_episode(folders: tuple[str, ...], stem: str, release: ParsedName) -> tuple[FileClaim, ParsedName]:
    claim, own = path_parser.parse_episode(folders, stem)
    if claim.folder_season is None and len(release.seasons) == 1:
        claim = replace(claim, folder_season=release.seasons[0])
    return claim, own


def _film_candidate(path: PurePath, media: MediaInfo, release: ParsedName, title: Title) -> VideoCandidate:
    own = parse_with_title(path_parser.without_part(path.stem), title)
    is_marked = bool(own.year or own.resolution or own.source)
    doubt = _doubt_about_title(path, own, release, title) if is_marked else None
    if own.seasons and own.episodes and not release.is_television:
        doubt = "is named as an episode"
    return VideoCandidate(
        path,
        media,
        merge_qualities(own.quality, release.quality),
        path_parser.part_of(path.stem) or path_parser.part_of(path.parent.name),
        names_title=bool(own.title and is_name_of(own.title, own.year, title)),
        doubt=doubt,
    )


def _episode_candidate(
    path: PurePath,
    media: MediaInfo,
    claim: FileClaim,
    own: ParsedName,
    slots: _Slots,
    release: ParsedName,
    title: Title,
) -> VideoCandidate:
    own = _parse_in_full(path.stem, own, release, title)
    note = None
    is_numbered = bool(own.episodes or own.air_date)
    if not is_numbered:
        slots = slots or _by_episode_name(path.stem, claim.folder_season, title)
    elif place_in_day(own):
        slots, claim = slots_of_release(own, title), replace(claim, part=None)
    else:
        numbered, slots = slots, correct_by_episode_name(slots, own, title)
        if numbered and slots and slots != numbered:
            note = f"has the number of {numbered[0].code} and the name of {slots[0].code}"
    doubt = _doubt_about_title(path, own, release, title) if is_numbered or (own.year and not slots) else None
    if own.irregular and not (slots or doubt):
        doubt = f"is named as {own.irregular.description}"
    hint = _other_episode(own.episode_title, slots, title) if not own.irregular else ()
    if hint and slots and not doubt:
        doubt = f"has the number of {slots[0].code} and the name of {hint[0].code}"
    if not (slots or hint or own.irregular) and media.tag:
        hint = _slots_in_name(media.tag, release, title)
    return VideoCandidate(
        path,
        media,
        merge_qualities(own_quality(claim, own), release.quality),
        claim.part,
        slots,
        is_numbered=is_numbered,
        doubt=doubt,
        hint=hint,
        renumbered=note,
    )


def _doubt_about_title(path: PurePath, own: ParsedName, release: ParsedName, title: Title) -> str | None:
    if not own.title or is_name_of(own.title, own.year, title):
        return None
    key = _words(own.title)
    if release.title and key == _words(release.title) and own.year in (None, release.year):
        return None  # whoever chose the release took that for this title
    is_namesake = is_name_of(own.title, None, title)
    episode_names = (_words(each.name) for each in title.episodes)
    if not is_namesake and (_is_abbreviation(path.stem, key, title) or key in episode_names):
        return None
    return f"is named as {own.title}" + (f" ({own.year})" if own.year else "")


def _is_abbreviation(stem: str, key: str, title: Title) -> bool:
    """Whether `key` abbreviates the title, as in "GoT.S01E01", or a group's "grp-heronlk-1080p"."""
    words, names = key.split(), [_words(name) for name in (title.name, *title.aliases)]
    if any("".join(words) == "".join(word[0] for word in name.split()) for name in names):
        return True
    if not stem.islower() or " " in stem:
        return False
    readings = [words, *([words[1:], words[:-1]] if "-" in stem else [])]
    return any(_is_spelled_within("".join(each), name) for each in readings if each for name in names)


def _is_spelled_within(short: str, name: str) -> bool:
    letters = iter(name)
    return all(letter in letters for letter in short if letter.isalpha())


def _by_episode_name(stem: str, season: int | None, title: Title) -> _Slots:
    words = f" {_words(stem)} ".replace(f" {_words(title.name)} ", " ", 1)
    found = {
        episode.slot: key
        for episode in (title.episodes if season is None else title.season(season))
        if len(key := _words(episode.name)) >= _SHORTEST_EPISODE_NAME and f" {key} " in words
    }
    longest = [slot for slot, key in found.items() if len(key) == max(map(len, found.values()))]
    return tuple(longest) if len(longest) == 1 else ()


def _other_episode(name: str | None, slots: _Slots, title: Title) -> _Slots:
    """The one episode that has this name, unless it could be the name of the one that the number gives."""
    key = _words(name or "")
    own = [_words(episode.name) for slot in slots if (episode := title.episode(slot))]
    is_too_vague = len(key) < _SHORTEST_EPISODE_NAME or key.startswith("episode")
    if is_too_vague or any(key in each or each in key for each in own):
        return ()
    named = tuple(episode.slot for episode in title.episodes if _words(episode.name) == key)
    return named if len(named) == 1 else ()


@functools.lru_cache(maxsize=8192)
def _words(text: str) -> str:
    return " ".join(words_of(text))


# Leaving out samples and extras


def without_named_samples(sizes: Mapping[PurePath, int], title: Title) -> list[PurePath]:
    """Leave out the videos that are named as samples.

    A name is proof enough, unless the title or an episode has the word in its own.
    """
    names = (title.name, *(episode.name for episode in title.episodes))
    if any("sample" in name.lower() for name in names):
        return sorted(sizes.keys() - release_files.find_samples(sizes))
    return [path for path in sorted(sizes) if not release_files.is_named_as_sample(path)]


def is_much_smaller(video: MediaInfo, other: MediaInfo) -> bool:
    """Whether `video` is too short or too small to be another copy of `other`."""
    if video.seconds and other.seconds and video.seconds * _TIMES_SHORTER <= other.seconds:
        return True
    is_longer = video.seconds and other.seconds and video.seconds > other.seconds * 1.5
    return video.size * _TIMES_SMALLER <= other.size and not is_longer


def main_videos(candidates: Sequence[VideoCandidate], title: Title) -> list[VideoCandidate]:
    """Leave out extras and samples, but never every video: one is dropped only beside something better."""
    candidates = [each for each in candidates if not _is_extra(each, candidates, title)] or candidates
    return [each for each in candidates if not _is_sample(each, candidates, title)] or list(candidates)


def _is_extra(video: VideoCandidate, videos: Sequence[VideoCandidate], title: Title) -> bool:
    if video.slots and all(slot.season == 0 for slot in video.slots):
        return False
    # The library's rules get only the file's name, for endings such as "-featurette".
    if release_files.is_in_release_extras_folder(video.path) or release_files.is_library_extra(
        video.path.name
    ):
        return True
    others = (each for each in videos if each is not video)
    competing = (each for each in others if not video.slots or each.slots in ((), video.slots))
    if all(is_much_smaller(each.media, video.media) for each in competing):
        return False  # an episode may be called "The Interview"
    names = (title.name, *(episode.name for slot in video.slots if (episode := title.episode(slot))))
    own_words = {word.lower() for name in names for word in EXTRAS_WORD_FOR_KNOWN_TITLE.findall(name)}
    return any(word.lower() not in own_words for word in EXTRAS_WORD_FOR_KNOWN_TITLE.findall(video.path.stem))


def _is_sample(video: VideoCandidate, videos: Sequence[VideoCandidate], title: Title) -> bool:
    others = [other for other in videos if other is not video]
    if video.part and any(other.part not in (None, video.part) for other in others):
        return False
    if not video.slots and not video.is_numbered:
        # Beside episodes, the shortest sets the bar: one of them may be of double length.
        beside = [is_much_smaller(video.media, other.media) for other in others if other.slots]
        return all(beside) if beside else any(is_much_smaller(video.media, other.media) for other in others)
    competing = [each for each in others if each.slots == video.slots or not (each.is_numbered or each.slots)]
    if len(competing) == len(others) or any(other.slots for other in competing):
        return any(is_much_smaller(video.media, other.media) for other in competing)
    return _is_too_short(video, others, title)


def _is_too_short(video: VideoCandidate, others: Sequence[VideoCandidate], title: Title) -> bool:
    """Whether the only file for an episode is far too short to be that episode."""
    seconds = video.media.seconds
    lengths = [each.media.seconds for each in others if each.media.seconds]
    if not (seconds and lengths) or seconds > _LONGEST_SAMPLE or seconds * _TIMES_SMALLER > median(lengths):
        return False
    episode = title.episode(video.slots[0]) if video.slots else None
    return not (episode and episode.runtime and episode.runtime * 60 < seconds * _TIMES_SHORTER)


# Assigning slots, or asking


def _as_released(
    video: VideoCandidate, release: ParsedName, in_release: _Slots, title: Title
) -> VideoCandidate:
    """Give a video that names no episode its release's slots, if the release's number gives others."""
    if video.slots or video.is_numbered or not (release.episodes or release.air_date):
        return video
    if release.irregular and not in_release:
        return dataclasses.replace(video, is_numbered=True, doubt=f"came as {release.irregular.description}")
    if in_release != (numbered := slots_of(release, title)) and (numbered or release.irregular):
        return dataclasses.replace(video, slots=in_release, is_numbered=True)
    return video


def _match_film(videos: Sequence[VideoCandidate], title: Title) -> ImportAnswer | ImportQuestion:
    likely = [each for each in videos if not each.doubt]
    named = [each for each in likely if each.names_title]
    largest = max((each.media.size for each in likely), default=0)
    if named and any(each.media.size == largest for each in named):
        likely = named
    if len(likely) == 1 or _are_parts(likely):
        return _answer(dict.fromkeys(likely, (FILM,)))
    ranked = _best_first(likely or videos)
    choices = [_choice(f"Import {each.path.name}", {each: (FILM,)}) for each in ranked]
    if likely:
        return _question(f"{len(likely)} videos could be {title.label}.", choices, videos, (FILM,))
    if len(videos) == 1 or _are_parts(videos):
        choices = [_choice(f"Import it as {title.label}", dict.fromkeys(videos, (FILM,)))]
    text = f"{ranked[0].path.name} {ranked[0].doubt}, but it was fetched as {title.label}."
    return _question(text, [REJECT, *choices], videos, (FILM,))


def _match_single_episode(
    video: VideoCandidate, in_release: _Slots, title: Title, wanted: _Slots
) -> ImportAnswer | ImportQuestion:
    expected = in_release if _overlaps(in_release, wanted) else wanted if len(wanted) == 1 else ()
    if not video.doubt and _overlaps(video.slots, wanted):
        return _answer({video: video.slots})
    if expected and not (video.doubt or video.slots or video.is_numbered):
        return _answer({video: expected})
    hinted = [video.hint] if _overlaps(video.hint, wanted) else []
    options = dict.fromkeys([*hinted, *([expected] if expected else [(slot,) for slot in wanted])])
    choices = [_choice(f"Import it as {_codes(slots)}", {video: slots}) for slots in options]
    if not (video.doubt or video.slots or video.is_numbered):
        return _question(f"{video.path.name} does not say which episode it is.", choices, [video], wanted)
    named_as = _codes(video.slots) if video.slots else "an episode that the catalogue does not list"
    why = video.doubt or video.renumbered or f"is named as {named_as}"
    text = f"{video.path.name} {why}, but it was fetched as {title.name} {_codes(expected or wanted)}."
    return _question(text, choices if hinted else [REJECT, *choices], [video], wanted)


def _match_episodes(
    videos: Sequence[VideoCandidate], title: Title, wanted: _Slots
) -> ImportAnswer | ImportQuestion:
    claimants = [each for each in videos if not each.doubt and _overlaps(each.slots, wanted)]
    contested = [slot for slot in wanted if _is_contested([each for each in claimants if slot in each.slots])]
    clear = {each: each.slots for each in claimants if not _overlaps(each.slots, contested)}
    missing = [slot for slot in wanted if not any(slot in each.slots for each in claimants)]
    doubted = [each for each in videos if each.doubt and _overlaps((*each.slots, *each.hint), missing)]
    nameless = [each for each in videos if missing and not (each.slots or each.is_numbered or each.doubt)]
    if any(each.slots for each in videos):  # beside named episodes, a readable name is an extra's
        nameless = [each for each in nameless if each.is_scrambled]
    if not (contested or doubted or nameless):
        if not clear:
            raise ContentFault(f"It holds no video of {title.name} {_codes(wanted)}.")
        return _answer(clear)

    competing = _best_first(each for each in claimants if each not in clear)
    guess = _fill(clear, [(each, each.slots) for each in competing], wanted)
    guess = _fill(guess, [(each, each.hint) for each in (*doubted, *nameless)], wanted)
    only_clear = [_choice(f"Import only {_codes(_filled(clear))}", clear)] if clear else []
    if contested:
        text = f"More than one video is named as {_codes(contested)}."
        choices = _choices_between(competing, guess, wanted)
    elif doubted:
        odd = doubted[0]
        text = f"{odd.path.name} {odd.doubt}, but it was fetched as {title.name} {_codes(missing)}."
        by_number = _fill(clear, [(each, each.slots) for each in doubted], wanted)
        by_name = [_choice("Go by the episodes' names", guess)] if guess != clear else []
        choices = by_name or [*only_clear] or [REJECT]
        choices += [_choice("Go by the episodes' numbers", by_number)] if by_number != clear else []
    else:
        if len(nameless) > 1:
            text = f"{len(nameless)} videos do not say which episodes they are."
        else:
            text = f"{nameless[0].path.name} does not say which episode it is."
        choices = _choices_for_nameless(nameless, guess, clear, wanted) or only_clear or [REJECT]
        named = {slot for each in videos for slot in each.slots}
        # Never the suggested choice, because a scrambled name has no order of its own.
        if slots := _slots_in_order(len(nameless), named, title, wanted):
            ordered = _fill(clear, zip(nameless, slots, strict=True), wanted)
            choices.append(_choice("Number them in the order of their names", ordered))
    return _question(text, [*choices, *only_clear], videos, wanted)


def _choices_between(
    competing: Sequence[VideoCandidate], best: _Assignments, wanted: _Slots
) -> list[ImportChoice]:
    if len({each.slots for each in competing}) > 1 and len(competing) > 2:
        return [_choice("Import the best copy of each", best)]
    others = {each: slots for each, slots in best.items() if each not in competing}
    offers = [(each, each.slots) for each in competing]
    return [_choice(f"Use {first[0].path.name}", _fill(others, [first, *offers], wanted)) for first in offers]


def _choices_for_nameless(
    nameless: Sequence[VideoCandidate], guess: _Assignments, clear: _Assignments, wanted: _Slots
) -> list[ImportChoice]:
    """The choices that have some evidence: the titles inside the files, or that only one slot is left."""
    if guess != clear:
        return [_choice("Go by the titles inside the files", guess)]
    left = [slot for slot in wanted if slot not in _filled(clear)]
    if len(left) > 1:
        return []
    return [
        _choice(f"Import {each.path.name} as {left[0].code}", clear | {each: (left[0],)})
        for each in _best_first(nameless)
        if not each.hint
    ]


def _slots_in_order(count: int, named: set[Slot], title: Title, wanted: _Slots) -> list[_Slots]:
    """A slot for each of `count` nameless videos, if just so many of the season or of `wanted` are left."""
    season = [each.slot for each in title.season(wanted[0].season) if each.slot not in named]
    slots = season if len(season) == count else [slot for slot in wanted if slot not in named]
    return [(slot,) for slot in slots] if len(slots) == count else []


def _fill(
    taken: _Assignments, offers: Iterable[tuple[VideoCandidate, _Slots]], wanted: Collection[Slot]
) -> _Assignments:
    """Add, in order, each offer that is wanted and whose slots are still free."""
    result = dict(taken)
    for video, slots in offers:
        if video not in result and _overlaps(slots, wanted) and not _overlaps(slots, _filled(result)):
            result[video] = slots
    return result


def _is_contested(claimants: Sequence[VideoCandidate]) -> bool:
    return len(claimants) > 1 and not (_are_parts(claimants) and len({each.slots for each in claimants}) == 1)


def _are_parts(videos: Sequence[VideoCandidate]) -> bool:
    return len(videos) > 1 and {each.part for each in videos} == set(range(1, len(videos) + 1))


def _best_first(videos: Iterable[VideoCandidate]) -> list[VideoCandidate]:
    return sorted(
        videos, key=lambda each: (len(each.slots), quality_rank(each.quality), each.media.size), reverse=True
    )


def _overlaps(slots: Iterable[Slot], others: Collection[Slot]) -> bool:
    return any(slot in others for slot in slots)


def _filled(assignments: _Assignments) -> list[Slot]:
    return sorted({slot for slots in assignments.values() for slot in slots})


def _codes(slots: Sequence[Slot]) -> str:
    codes = [slot.code for slot in slots]
    if len(codes) > 3:
        return f"{codes[0]} and {len(codes) - 1} more"
    return " and ".join(filter(None, [", ".join(codes[:-1]), codes[-1]]))


def _answer(assignments: _Assignments) -> ImportAnswer:
    return ImportAnswer({str(video.path): slots for video, slots in assignments.items()})


def _choice(label: str, assignments: _Assignments) -> ImportChoice:
    return ImportChoice("", label, _answer(assignments))


def _question(
    text: str, choices: Sequence[ImportChoice], videos: Sequence[VideoCandidate], wanted: _Slots
) -> ImportQuestion:
    distinct: list[ImportChoice] = []
    for choice in (*choices[:_MAX_CHOICES], REJECT):
        if all(choice.answer != other.answer for other in distinct):
            distinct.append(ImportChoice(choice.id or str(len(distinct) + 1), choice.label, choice.answer))
    shown = tuple(QuestionVideo(str(each.path), each.media.size, each.media.seconds) for each in videos)
    return ImportQuestion(text, tuple(distinct), shown, wanted)
