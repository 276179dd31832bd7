"""Which video a subtitle file belongs to, and the tags that players read from its name."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice, product, takewhile
from pathlib import PurePath

from nooklet.library.identifying import Episode, Identity, is_extra, part_number, read_path
from nooklet.releases.languages import codes_by_spelling
from nooklet.releases.names import ParsedName
from nooklet.usenet.filenames import extension

SUBTITLES = frozenset([".ass", ".idx", ".smi", ".srt", ".ssa", ".sub", ".sup", ".vtt"])

_FLAGS = {"forced": "forced", "sdh": "sdh", "cc": "sdh"}
_SUBTITLE_WORDS = frozenset({"sub", "subs", "subtitle", "subtitles", "vobsub", "vobsubs"})
_FILLERS = _SUBTITLE_WORDS | {"default", "full", "srt", "ass"}
_GLUED = re.compile(r"(.+?)subs?")
_REGIONAL = r"(?:pt[-_](?:br|pt)|en[-_](?:us|gb)|es[-_](?:es|mx|419)|fr[-_](?:fr|ca)|zh[-_](?:cn|tw|hk))\b"
_WORD = re.compile(rf"{_REGIONAL}|[^\W_]+")
_COMMON_NAMES = {
    "brazilian": "pt-BR",
    "chs": "zh-CN",
    "cht": "zh-TW",
    "deutsch": "de",
    "español": "es",
    "farsi": "fa",
    "français": "fr",
    "simplified": "zh-CN",
    "traditional": "zh-TW",
}


def is_subtitle(name: str) -> bool:
    return extension(name) in SUBTITLES


class Owners:
    """Finds the video that a subtitle belongs to, without going through all the videos for each."""

    def __init__(self, videos: Collection[PurePath], identities: Mapping[PurePath, Identity]) -> None:
        self._identities = identities
        # By a stem, and any folder above the video.
        self._named: dict[tuple[str, PurePath], list[PurePath]] = defaultdict(list)
        for video in videos:
            for folder in video.parents:
                self._named[video.stem.lower(), folder].append(video)
        self._stems = {stem for stem, _ in self._named}
        # By what a subtitle's name may say of the video, and by its own folder or None.
        self._marked: dict[tuple[object, PurePath | None], list[PurePath]] = defaultdict(list)
        for video, identity in identities.items():
            for mark in _marks_of(identity):
                self._marked[mark, None].append(video)
                self._marked[mark, video.parent].append(video)

    def find_video(self, subtitle: PurePath) -> PurePath | None:
        if namesakes := list(self._namesakes(subtitle)):
            return max(namesakes, key=lambda video: (len(video.stem), _shared_folders(subtitle, video)))
        if is_extra(subtitle):
            return None
        if len(fitting := self._two_that_fit(subtitle, [None])) > 1:
            fitting = self._two_that_fit(subtitle, subtitle.parents)
        return fitting[0] if len(fitting) == 1 else None

    def _namesakes(self, subtitle: PurePath) -> Iterator[PurePath]:
        """The nearest video for each stem that the subtitle, or its folder, is named after."""
        name = subtitle.stem.lower()
        starts = [name[:end] for end in range(1, len(name) + 1) if not name[end : end + 1].isalnum()]
        for stem in filter(self._stems.__contains__, [*starts, *map(str.lower, subtitle.parent.parts)]):
            nearest_first = (video for folder in subtitle.parents for video in self._named[stem, folder])
            yield from islice((video for video in nearest_first if _named_after(subtitle, video)), 1)

    def _two_that_fit(self, subtitle: PurePath, folders: Sequence[PurePath | None]) -> list[PurePath]:
        own, part = read_path(subtitle), part_number(subtitle)
        videos = (
            video for mark in _marks_sought(own) for each in folders for video in self._marked[mark, each]
        )
        return list(islice((video for video in videos if self._identities[video].part in (None, 0, part)), 2))


def _marks_of(identity: Identity) -> set[object]:
    if not isinstance(identity, Episode):
        return {("film", None), ("film", identity.year)}
    seasons, numbers = [(), (identity.season,)], [(), identity.numbers]
    return set(product(seasons, numbers, [None, identity.air_date]))


def _marks_sought(own: ParsedName) -> list[object]:
    """A video has one of these marks, unless the subtitle's name says that it is for something else."""
    episode = own.seasons, own.episodes, own.air_date
    return [episode] if own.is_television else [episode, ("film", own.year)]


def tags(subtitle: PurePath, video: PurePath, title: str) -> str:
    """Such as ".en.forced": from the words that end the subtitle's name or begin it, or from its folders."""
    name, stem = subtitle.stem.lower(), video.stem.lower()
    # Or "Let It Be" would be in Belarusian.
    titles = (stem, title.lower(), title.lower().replace(" ", "."))
    words = list(takewhile(_is_tag, reversed(_words_after(titles, name))))
    start = max(name.find(stem), 0)
    for label in (name[:start], *reversed(_own_folders(subtitle, video))):
        has_language = any(map(_language, words))
        for word in reversed(_label_tags(_words_after(titles, label.lower()))):
            if word in _FLAGS or not has_language or words == ["hi"]:
                words.append(word)
    languages = [language for word in words if word not in _FLAGS and (language := _language(word))]
    flags = {_FLAGS[word] for word in words if word in _FLAGS}
    if len({*languages}) > 1 and languages[0] == "hi":  # "hearing impaired" after a language, Hindi alone
        flags.add("sdh")
        del languages[0]
    most_exact = sorted(languages, key=len, reverse=True)[:1]
    return "".join(f".{tag}" for tag in (*most_exact, *sorted(flags)))


def _words_after(titles: Sequence[str], name: str) -> list[str]:
    return _WORD.findall(name.removeprefix(next((each for each in titles if _starts_with(name, each)), "")))


def _is_tag(word: str) -> bool:
    return word in _FLAGS or word in _FILLERS or word.isdigit() or bool(_language(word))


def _label_tags(words: list[str]) -> list[str]:
    """The tags of a folder such as "eng", "English (SDH)" or "RUS Subs [Group]". Any other has none."""
    words = [
        glued[1] if (glued := _GLUED.fullmatch(word)) and _language(glued[1]) else word for word in words
    ]
    if all(map(_is_tag, words)):
        return words
    return [word for word in words if len(word) > 2 and _is_tag(word)] if _SUBTITLE_WORDS & {*words} else []


def _named_after(subtitle: PurePath, video: PurePath) -> bool:
    stem, folders = video.stem.lower(), _own_folders(subtitle, video)
    return _starts_with(subtitle.stem.lower(), stem) or stem in map(str.lower, folders)


def _starts_with(name: str, words: str) -> bool:
    return name.startswith(words) and not name[len(words) :][:1].isalnum()


def _own_folders(subtitle: PurePath, video: PurePath) -> tuple[str, ...]:
    """Those that hold the subtitle and not the video."""
    return subtitle.parent.parts[_shared_folders(subtitle.parent, video.parent) :]


def _shared_folders(one: PurePath, other: PurePath) -> int:
    return len(PurePath(os.path.commonpath([one, other])).parts)


def _language(word: str) -> str | None:
    if re.fullmatch(_REGIONAL, word):
        return f"{word[:2]}-{word[3:].upper()}"
    return _COMMON_NAMES.get(word) or codes_by_spelling().get(word)
