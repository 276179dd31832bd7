"""Decides which of the languages among a name's tags are those of its audio, and not of its subtitles."""

from collections.abc import Sequence

from nooklet.releases.names.language_words import DUBS, LANGUAGES, ONLY_IN_LISTS
from nooklet.releases.names.patterns import lazy
from nooklet.releases.names.tags import Tag

# What may stand between the languages of a list: punctuation, "and", or a region as in "POR-BR".
_BETWEEN = lazy(r"(?:-(?:br|la|us|gb|ca|mx|419)\b)?[ ,+&/|:()\[\]-]{1,4}(?:and )?")
_APART = lazy(r"[\[\]()]| - ")
_TIGHT = lazy(r" ?[ :(-]? ?")
_RARELY_SUBTITLES = ("ja", "ko", "hi", "ta", "te")  # first in a list: "Japanese, English Subs"
_ENCODERS = ("x26", "x 26", "xvid")


def find_audio_languages(found: Sequence[Tag], text: str, masked: str) -> tuple[str, ...]:
    kinds = [tag.kind for tag in found]
    if "language" not in kinds and "code" not in kinds:
        return ()
    tags = sorted(found, key=lambda tag: tag.start)
    names = _TagSequence(tags, text, masked)
    subtitles = {
        each
        for place, tag in enumerate(tags)
        if tag.kind in ("of_subtitles", "subtitles", "hardcoded_subtitles")
        for each in names.subtitled_by(place)
    }
    heard = (tag for place, tag in enumerate(tags) if place not in subtitles and names.is_language(place))
    return tuple(dict.fromkeys(LANGUAGES[tag.text] for tag in heard))


class _TagSequence:
    """A name's tags in order. Its methods take a tag's index as `place`."""

    def __init__(self, tags: list[Tag], text: str, masked: str) -> None:
        self.tags, self.text, self.masked = tags, text, masked

    def is_language(self, place: int) -> bool:
        tag = self.tags[place]
        if tag.kind == "language":
            if tag.text == "dl" and self.masked.endswith(("web  ", "web -", "web- "), 0, tag.start):
                return False
            return not self._is_discs_country(place)
        if tag.kind != "code":
            return False
        written = self.text[tag.start : tag.end]
        if written == "iT" or (
            tag.text == "it" and self._neighbour(place, 1) == "web" and self._neighbour(place, -1) == "lines"
        ):
            return False  # iTunes
        if {"language", "code", "of_audio"} & {self._neighbour(place, -1), self._neighbour(place, 1)}:
            return len(written) > 2 or not written.islower() or self.text.islower()
        if tag.text in ONLY_IN_LISTS or self._is_discs_country(place):
            return False
        # An episode's title may follow the tags, so a word such as "Cat" must stand among others.
        if self.masked.startswith(("-419", "-br", "-us", "-gb", "-mx"), tag.end) and written.islower():
            return True
        is_among_tags = self._neighbour(place, -1) and (self._neighbour(place, 1) or self._is_last(tag))
        return not (written.istitle() or written.islower()) or bool(is_among_tags and len(written) > 2)

    def subtitled_by(self, place: int) -> list[int]:
        """Return the languages that a word for subtitles refers to: "Sub Ita", "Ger Eng Sub"."""
        tag, after = self.tags[place], self._list(place, 1)
        if tag.kind == "subtitles":  # it names its language itself, unless it is "[Multi-Subs][ENG][FRE]"
            is_listed = tag.text.startswith("multi") and self.masked[tag.end :].lstrip(" ").startswith(
                ("]", "(", "[", ":")
            )
            return after if is_listed or tag.text == "vost" else []
        before = self._list(place, -1)
        if before and not self._is_tight(before[0], place):
            before = []
        if after and self._neighbour(after[-1], 1) == "of_audio" and self._is_tight(after[-1], after[-1] + 1):
            after.pop()  # "Ger Sub Eng Dub"
        if after and (not before or self._is_tight(place, after[0])):
            return after
        if tag.text == "hc":  # "KOREAN.HC.HDRip" is burnt in over Korean audio
            return []
        # In "Korean Eng Sub" the two are written differently, and the first is the audio.
        alike = before[:1]
        for each in before[1:]:
            if self._style(each) != self._style(before[0]):
                break
            if _APART.search(self._gap(each, each + 1)):
                break
            if LANGUAGES[self.tags[each].text] in _RARELY_SUBTITLES and each == before[-1]:
                break
            alike.append(each)
        return alike

    def _list(self, place: int, step: int) -> list[int]:
        """Return the languages that follow one another from `place`, forwards or backwards."""
        places = []
        while self._neighbour(place, step) in ("language", "code"):
            place += step
            word = self.tags[place].text
            if word in DUBS or (LANGUAGES[word] == "multi" and word != "multi"):
                break
            places.append(place)
        return places

    def _neighbour(self, place: int, step: int) -> str | None:
        """Return the kind of the tag directly before or after."""
        other = place + step
        if 0 <= other < len(self.tags) and _BETWEEN.fullmatch(self._gap(*sorted((place, other)))):
            return self.tags[other].kind
        return None

    def _gap(self, first: int, second: int) -> str:
        return self.masked[self.tags[first].end : self.tags[second].start]

    def _is_tight(self, first: int, second: int) -> bool:
        return bool(_TIGHT.fullmatch(self._gap(first, second)))

    def _is_last(self, tag: Tag) -> bool:
        return self.masked[tag.end : tag.end + 1] in ("", "-", "]", ")")

    def _style(self, place: int) -> tuple[bool, bool]:
        tag = self.tags[place]
        return len(tag.text) > 3, self.text[tag.end - 1].isupper()

    def _is_discs_country(self, place: int) -> bool:
        """Whether a code is the disc's country: "1080p.GER.Blu-ray.AVC" has the film's own audio."""
        tag = self.tags[place]
        is_between = self._neighbour(place, -1) == "lines" and self._neighbour(place, 1) in ("bluray", "uhd")
        if not (is_between and len(tag.text) == 3 and tag.text[0] != "v"):
            return False
        return any(each.text.startswith(("avc", "hevc", "vc")) for each in self.tags) and not any(
            each.text.startswith(_ENCODERS) or each.text.endswith("rip") for each in self.tags
        )
