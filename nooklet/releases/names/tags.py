"""Finds a name's tags, and reads from them its quality and the languages of its audio.

Tags are the technical words for picture, sound, language and drawbacks. A certain tag is never part of a
title. An ambiguous one is an ordinary word too, so it counts only among other tags.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nooklet.releases.names.language_words import CODES, DUBS, LANGUAGES, NAMES, ONLY_IN_LISTS, SUBTITLES
from nooklet.releases.names.patterns import END, START, TAG, lazy
from nooklet.releases.qualities import Drawback, Quality, Source

_CHANNELS = r"[1-7] [01](?:ch)?"

# These are never part of a title.
_CERTAIN = {
    "lines": r"(?:[fu]?hd|m)?(?:240|3[68]\d|[45]\d\d|720|8[01][04]|9[06]0|1080|1440|2160|4320)[pi](?:\d\d)?"
    r"|\d{3,4}(?:[x*]| [x*] )(?:[2-9]\d\d|[12]\d{3})[pi]?(?<!(?:19[3-9]|20[0-3])\dx\d{3})"
    r"(?<!20[0-3]\dx\d{4})|(?<=bd )(?:720|1080)"
    r"|(?:1080|2160)(?=[ -](?:[xh] ?26|hevc|hi10|blu|web-?dl))|(?<=\d{4} )720(?=[ -][xh]26)",
    "remux": r"(?:bd|br|uhd|uhdbd|blu-?ray|4k)?-?remux(?:ed)?",
    "bluray": r"(?:m|u?hd|4k|full|complete)?-?(?:blu[ -]?ray(?:rip|mux|3d|iso)?|b[dr][ -]?(?:rip|mux)"
    r"|b[dr](?:-?dis[ck]| dis[ck](?! ?\d\b)|-?(?:25|50|66|100|mv|iso)|3d)|bd[59r])"
    r"|uhd[2-]?bd|uhd[ -]?(?:rip|mux)|uhd(?:50|66|100)|hd-?dvd(?:rip)?",
    "webrip": r"web[ -]?(?:dl|hd)?-?(?:rip|mux|cap)|dl-?mux|(?:f?hd|vod|nf|amzn|itunes|netflix)-?rip",
    "web": r"web[ -]?(?:dl|u?hd)|(?:itunes|netflix|amazon|maxdome|disney)(?:u?hd|sd)",
    "tv": r"(?:u?hd|pd|sd|ahd)[ -]?tv(?:-?rip|mux)?|(?:tv|sat|dvb|dth|ds|dsr|iptv|dtv|dtt|ppv)-?(?:rip|mux)"
    r"|dsr|raw-?hd",
    "dvd": r"dvd[ -]?(?:rip|mux)|dvd-?(?:[r59]|iso|full)|m?dvdr|(?:vhs|ld|vcd|laserdisc)-?rip|laserdisc",
    "cam": r"(?:new|clean)?h[dq]-?(?:cam|ts|tc)(?:-?rip)?|(?:new|clean)cam|(?:cam|ts|tc|scr)[ -]?rip"
    r"|camhd|(?:hd|hq)?-?tele-?(?:sync|synch|cine)|(?:dvd|bd|br|web|hd|vhs)-?scr(?:eener)?"
    r"|workprint|(?:hq)?p(?:re-?)?dvd(?:-?rip)?|prehd",
    "codec": r"[xh][ -]?26[3-6]|hevc|avc|xvid|divx\d?|av1|vp9|vc-?1|mpeg-?[24]|(?:8|10|12)[ -]?bits?|hi10p?"
    r"|(?:dd[p+]?|e?-?ac-?3|aac|dts(?:[ -]?(?:hd|es|x))?(?:[ -]?(?:ma|hra?))?"
    r"|truehd|flac|l?pcm|opus|ma|ddpa|atmos)"
    rf" ?{_CHANNELS}(?:x26[45]|-ex)?"
    r"|(?:dd[p+]?|e?ac3d?|aac|dts)[257][01]"
    r"|(?:e-?)?ac-?3|(?:he-)?aac(?:x\d|-lc)?|dts(?:-?hd(?:[ -]?(?:ma|hra?))?|[:-]?x|-es|-ma)?"
    r"|true-?hd|flac(?:x\d)?|[2-8]ch|mp3|hdr10(?:plus)?|\d{2,3}(?: \d{2,3})? ?fps"
    r"|\d{2,4} ?kbps|\d{1,4}(?:[ ,]\d{1,2})? ?[mg]i?b",
    "id": r"(?:tmdb|tvdb|imdb|tvmaze|anidb)(?:id)?[ =-](?:tt)?\d{1,10}|tt\d{7,8}",
    "revision": r"re-(?:rip|pack)",
    "piece": r"cd ?\d(?: ?of ?\d)?",
    "hash": r"(?<=[\[(])(?!(?:19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}(?=[\])])",
    "subtitles": r"vost(?:fr|a|en)?|vos[ei]|subfrench|fastsub|(?:kor|heb|e|m)-?sub(?:s|bed)?"
    r"|multi(?:ple)?[ -]?sub(?:s|bed|titles?)?",
    "upscale": r"ai[ -](?:upscaled?|enhanced)",
    "audio_description": r"(?<=.)(?:with )?(?:audio[ -]?des[ck]ri(?:ption|bed)|descriptive (?:audio|video))",
    "hardcoded_subtitles": r"hard(?:[ -]?coded)?[ -]sub(?:s|bed|titles)?",
    "dolby_vision": r"(?<=.)dolby[ -]?vision",
}
# These are ordinary words too ("Charlotte's Web"), so they count only among other tags.
_AMBIGUOUS = {
    "uhd": "4k uhd",
    "fhd": "fhd fullhd",
    "bluray": "bd",
    "light": "hdlight bdlight 4klight microhd mhd",  # a small encode, usually of a disc
    "web": "web",
    "tv": "tv dvb",
    "dvd": "dvd ntsc pal vhs svcd vcd",
    "cam": "cam ts tc scr screener r5 r6 newts newtc",
    "revision": "proper repack repacked rerip real",
    "later": " ".join(
        f"{word}{count}" for word in ("repack", "proper", "rerip", "v") for count in range(1, 10)
    ),
    "of_subtitles": "sub subs subbed subtitles subtitle subtitled softsub softsubs sdh srt omu subtitulado"
    " subtitulos subtítulos legendado legenda legendas napisy titulky tit felirat feliratos altyazı altyazılı"
    " altyazi altyazili ondertiteld ondertitels sottotitoli untertitel subtitrat undertexter субтитры",
    "subtitles": "chs cht stfr nosub nosubs subforced",
    "of_audio": "dub dubs dubbed dubbing audio audios lek dabing dublaj dublat gesproken"
    " synchro doblado áudio",
    "upscale": "upscale upscaled upscaling aiupscale aiupscaled uprez uprezzed upres upconvert upconverted",
    "audio_description": "ad dvs",
    "hardcoded_subtitles": "hc hcsub hcsubs hardsub hardsubs hardsubbed hardcoded chssub chtsub chisub",
    "dolby_vision": "dv dovi",
    "fallback": "hdr hdr10p hlg sdr hybrid",
    "other": "internal limited complete extended unrated uncut uncensored remastered imax theatrical dc"
    " ws hd sd hq 3d sbs atmos dd ddp readnfo nfofix dirfix retail"
    " doku amzn nf dsnp hmax atvp hulu pcok pmtp ppv stv ac3d ac3ld cr nordic mkv mp4 avi batch"
    " dtsd eac3d aacd ac3md ld md vo mvo dvo avo"
    " opus pcm lpcm mvc hsbs hou ou hfr iso bdmv stereo mono 2k crav roku itvx nflx funi hidive bili"
    " docu convert synced resync rerelease proofix",
}
_AMBIGUOUS_KINDS = (
    dict.fromkeys(SUBTITLES, "subtitles")
    | dict.fromkeys((*DUBS, *NAMES), "language")
    | {word: kind for kind, words in _AMBIGUOUS.items() for word in words.split()}
)
_KINDS_AMONG_TAGS = dict.fromkeys(CODES, "code") | _AMBIGUOUS_KINDS
_JOINERS = frozenset(("the", "and", "of", "to", "my", "your", "is", "for", "not", "so"))
_TELLING = ("language", "revision", "later", "subtitles", "of_subtitles", "of_audio")
_OF_LANGUAGES = ("language", "code", "of_audio", "of_subtitles")
_REGIONS = ("pt-br", "por-br", "spa-la", "eng-us", "en-gb", "fr-ca", "es-mx")
_DRAWBACKS = {drawback.value: drawback for drawback in Drawback}
_NO_WORDS = ("truefrench", "dublado", "lektor", "castellano", "ita", "eng", "rus", "vff", "vfq")
_BURNT_IN = ("korsub", "kor-sub", "hebsub", "heb-sub")
# As an episode's last or only word, these are its title. The other words for a drawback are tags even there.
_ALSO_TITLES = ("Ad", "Newts", "Upscale", "Upscaling", "Hardcoded")
_UNKNOWN = Quality()
_SOURCES = {source.value: source for source in Source}

_CERTAIN_TAG = re.compile(  # the lookahead spares trying every tag between two words
    rf"{START}(?=\w)(?:{'|'.join(f'(?:{pattern})(?P<{kind}>)' for kind, pattern in _CERTAIN.items())}){END}"
)
_WORD = re.compile(rf"[^\W_]+|{TAG}+")
_RUN_TOGETHER = lazy(r"[012457hxv](?:(?<=[a-z].)(?:20|080|160|80|76|26|vid|(?<=v)\d)|p[a-z])")
_JOINT = lazy(
    r"(?i)(blu-?ray|(?<![a-z])(?:bd|web(?:-?dl)?|dvd|cam|ts|tv|uhd(?=2))|(?:bd|br|web|dvd|hd)rip"
    r"|[hs]dtv|remux|hd(?:cam|ts)|\d\d0p)"
    r"(?=(?:480|576|720|1080|2160)(?![\d])|[xh]26[45]|xvid|v\d\b"
    r"|(?<=p)(?:blu|b[dr]|web|hdtv|hevc|remux|dvd))"
)
_NEXT_WORD = lazy(r" ([a-z]+\d?)(?= )")
_CHANNELS_NEXT = lazy(r"[ ._][257][ ._][01](?![^\W_])")  # "German.5.1"
_RESOLUTION_NEXT = lazy(r"\)|\Z|.\d{3,4}[pi]")
_SIZE = re.compile(r"\d{3,4}")
_VERSION = re.compile(r"\d ?v([2-9])(?![a-z\d])")

# What may stand between the languages of a list: punctuation, "and", or a region as in "POR-BR".
_BETWEEN = lazy(r"(?:-(?:br|la|us|gb|ca|mx|419)\b)?[ ,+&/|:()\[\]-]{1,4}(?:and )?")
_APART = lazy(r"[\[\]()]| - ")
_TIGHT = lazy(r" ?[ :(-]? ?")
_RARELY_SUBTITLES = ("ja", "ko", "hi", "ta", "te")  # first in a list: "Japanese, English Subs"
_ENCODERS = ("x26", "x 26", "xvid")


class Tag(NamedTuple):
    """One technical word of a name, and where it stands."""

    kind: str
    text: str
    start: int
    end: int


def separated(text: str) -> str:
    """Put a dot between tags that were run together: "Bluray1080p"."""
    return _JOINT.sub(r"\1.", text) if _RUN_TOGETHER.search(text.lower()) else text


def kind_of(word: str) -> str | None:
    """Return the kind of tag that a lower-case word is, if it stands among tags."""
    return _AMBIGUOUS_KINDS.get(word)


def find_certain(plain: str) -> tuple[list[Tag], str]:
    """Return the tags that no title holds, and the name with those masked."""
    tags: list[Tag] = []

    def mask(found: re.Match[str]) -> str:
        tags.append(Tag(found.lastgroup or "", found[0], *found.span()))
        return TAG * len(found[0])

    return tags, _CERTAIN_TAG.sub(mask, plain)


def find_ambiguous(masked: str, start: int, stop: int) -> list[Tag]:
    if not masked[start:stop].strip(f" -[]()#{TAG}"):
        return []
    return [
        Tag(kind, found[0], *found.span())
        for found in _WORD.finditer(masked, start, stop)
        if (kind := _KINDS_AMONG_TAGS.get(found[0]))
    ]


def is_ambiguous(word: str) -> bool:
    return word in _AMBIGUOUS_KINDS and word != "ad"  # "79 AD" is no episode with a tag


def end_of_title(text: str, masked: str, start: int, stop: int, *, may_be_empty: bool) -> int:
    """Return where the words in `start:stop` give way to tags.

    "FRENCH" is a tag there, and "French" is not, unless only tags come before it.
    """
    stretch = masked[start:stop].rstrip(" -([")
    if not stretch:
        return start if may_be_empty else stop
    last = stretch.rpartition(" ")[2]
    if last.isalpha() and last not in _KINDS_AMONG_TAGS and text[start + len(stretch) - 1].islower():
        return stop
    words = list(_WORD.finditer(masked, start, stop))
    first = _first_tag(text, words, may_be_empty)
    if first == len(words):
        return stop if words or not may_be_empty else start
    if not first and may_be_empty and not (words and text[slice(*words[0].span())] in _ALSO_TITLES):
        return start
    for found in words[first or 1 :]:
        written = text[found.start() : found.end()]
        if not may_be_empty and _ends_title(written, text[start:stop], masked[stop : stop + 1]):
            continue
        if found[0] == "ad":  # "Pompeii 79 AD"
            continue
        is_drawback = may_be_empty and kind_of(found[0]) in _DRAWBACKS and written.title() not in _ALSO_TITLES
        is_german = found[0] == "german" and (
            found is not words[-1] or _is_german_style(text, masked, start, stop)
        )
        if is_drawback or is_german or _is_no_word(written, found, words):
            return found.start()
    return stop


def _first_tag(text: str, words: list[re.Match[str]], is_after_numbers: bool) -> int:
    """Return where the words that may all be tags begin.

    An unknown word in capitals hides none: "FRENCH.FiNAL".
    """
    first = len(words)
    for place in reversed(range(len(words))):
        found = words[place]
        is_capitals = _is_capitals(text, found)
        if found[0] in _AMBIGUOUS_KINDS or _is_code(text, words, place):
            if place and words[place - 1][0] in _JOINERS and not is_capitals:  # "Prim and Proper"
                break
            is_certain = is_capitals or (first < len(words) and (not place or found[0] == "german"))
            is_certain = is_certain or _CHANNELS_NEXT.match(text, found.end()) is not None
            is_telling = is_certain and kind_of(found[0]) in _TELLING
            if first == place + 1 or is_telling or _is_dated(words, place):
                first = place
        elif not (is_after_numbers and (is_capitals or found[0][-1].isdecimal())):
            break
    return first


def _is_dated(words: list[re.Match[str]], place: int) -> bool:
    """Whether this is "German" and a year follows, as German releases give an episode's year."""
    return words[place][0] == "german" and len(words[place + 1][0]) == 4 and words[place + 1][0].isdecimal()


def _is_capitals(text: str, found: re.Match[str]) -> bool:
    """Whether a word ends in a capital, in a name that is not all capitals."""
    return text[found.end() - 1].isupper() and not text[: found.start()].isupper()


def start_of_title(text: str, masked: str, start: int, stop: int) -> int:
    """Return where an episode's title begins, after any tags in capitals: "S01E02.GERMAN.Die.Faehre"."""
    while (found := _NEXT_WORD.match(masked, start, stop)) and kind_of(found[1]) in _TELLING:
        if not _is_capitals(text, found) or text[start:stop].isupper():
            break
        start = found.end()
    return start


def _is_no_word(written: str, found: re.Match[str], words: list[re.Match[str]]) -> bool:
    if not (written.istitle() or written.islower()) or written[0].isdigit():
        return True
    kind = _KINDS_AMONG_TAGS.get(found[0])
    if kind in ("language", "code"):
        return _is_plainly_a_language(found, words)
    return kind in ("revision", "later", "subtitles") and found[0] != "real"


def _is_code(text: str, words: list[re.Match[str]], place: int) -> bool:
    """Whether a word such as "dan" is a language's code, as it is in "DAN" and in "Dan.Sub"."""
    found = words[place]
    if found[0] not in CODES:
        ending = found.string[max(0, found.end() - 6) : found.end()]
        return _is_capitals(text, found) and ending.replace(" ", "-").endswith(_REGIONS)
    following = _KINDS_AMONG_TAGS.get(words[place + 1][0]) if place + 1 < len(words) else None
    before = _KINDS_AMONG_TAGS.get(words[place - 1][0]) if place else None
    if _is_capitals(text, found):
        return found[0] not in ONLY_IN_LISTS or following in _OF_LANGUAGES or before in _OF_LANGUAGES
    beside = (each[0] for each in words[max(0, place - 1) : place + 2] if each is not found)
    return len(found[0]) > 2 and any(_goes_with_a_code(each) for each in beside)


def _goes_with_a_code(word: str) -> bool:
    """Whether a neighbouring word confirms a language code. Another code does, and so does "Sub".

    "Dan English" is a person.
    """
    kind = _KINDS_AMONG_TAGS.get(word)
    return kind in _OF_LANGUAGES and (kind != "language" or len(word) == 3)


def _is_german_style(text: str, masked: str, start: int, stop: int) -> bool:
    """Whether a last "German" is a tag. German releases put it even before the year, with more tags after."""
    is_english = masked[start:stop].lstrip(" -").startswith(("the ", "a ", "an "))
    if not masked[stop : stop + 4].isdecimal():
        return not is_english
    return not (is_english or _RESOLUTION_NEXT.match(text, stop + 4))


def _is_plainly_a_language(found: re.Match[str], words: list[re.Match[str]]) -> bool:
    """Whether it is a language in any case: "Ferry.Ger.Eng.Sub", "Ferry.Hindi.Dubbed", "Ferry.Pldub"."""
    following = words[words.index(found) + 1 :][:1]
    if found[0] in DUBS or found[0] in _NO_WORDS:
        return True
    kind = _KINDS_AMONG_TAGS.get(following[0][0]) if following else None
    return kind in ("of_audio", "of_subtitles") or (len(found[0]) == 3 and kind in _OF_LANGUAGES)


def _ends_title(word: str, title: str, following: str) -> bool:
    """Whether a tag-like word is the title's last: "Piranha 3D 2010", "JOHNNY ENGLISH 2003"."""
    return following != TAG and (len(word) <= 3 or title.isupper())


def quality(tags: Sequence[Tag], text: str, masked: str) -> Quality:
    if not tags and "v" not in masked:
        return _UNKNOWN
    kinds = [tag.kind for tag in tags]
    source = _source(tags, kinds)
    drawbacks = _drawbacks(tags, text, source)
    return Quality(_resolution(tags, kinds), source, _revision(tags, text, masked), drawbacks)


def _resolution(tags: Sequence[Tag], kinds: list[str]) -> int | None:
    if "lines" not in kinds:
        is_uhd = any(tag.kind == "uhd" or tag.text.startswith(("uhd", "4k")) for tag in tags)
        return 2160 if is_uhd else 1080 if "fhd" in kinds else None
    sizes = [int(size) for size in _SIZE.findall(tags[kinds.index("lines")].text)]
    # A wide film has the full width and fewer lines: 1920x800 is 1080p.
    lines = max(sizes[-1], sizes[0] * 9 // 16)
    for least, standard in ((1800, 2160), (900, 1080), (700, 720), (540, 576)):
        if lines >= least:
            return standard
    return 480


def _source(tags: Sequence[Tag], kinds: list[str]) -> Source | None:
    if "cam" in kinds:
        return Source.CAM
    named = [_SOURCES[kind] for kind in kinds if kind in _SOURCES]
    if Source.REMUX in named:
        return Source.DVD if Source.DVD in named else Source.REMUX
    if len(named) > 1 and any(tag.text == "tv" for tag in tags):  # "Reality.TV.1080p.WEB"
        named.remove(Source.TV)
    return named[0] if named else Source.BLURAY if "light" in kinds else None


def _drawbacks(tags: Sequence[Tag], text: str, source: Source | None) -> tuple[Drawback, ...]:
    found = set()
    for tag in tags:
        if tag.kind in _DRAWBACKS:
            if tag.text != "ad" or text[tag.start : tag.end] == "AD" or text.islower():
                found.add(_DRAWBACKS[tag.kind])
        elif tag.kind == "subtitles" and tag.text.startswith(_BURNT_IN):
            found.add(Drawback.HARDCODED_SUBTITLES)
        elif tag.kind == "dolby_vision" and source in (Source.WEB, Source.WEBRIP) and not _has_fallback(tags):
            found.add(Drawback.DOLBY_VISION_ONLY)  # a disc's Dolby Vision always lies on HDR10
    return tuple(sorted(found))


def _has_fallback(tags: Sequence[Tag]) -> bool:
    return any(tag.kind == "fallback" or tag.text.startswith("hdr10") for tag in tags)


def _revision(tags: Sequence[Tag], text: str, masked: str) -> int:
    version = _VERSION.search(masked) if "v" in masked else None
    versions, fixes = int(version[1]) - 1 if version else 0, 0
    for tag in tags:
        if tag.kind == "later":
            versions = max(versions, int(tag.text[-1]) - (tag.text[0] == "v"))
        elif tag.kind == "revision":
            fixes += tag.text != "real" or text[tag.start : tag.end] != "Real"
    return versions + fixes


def find_audio_languages(found: Sequence[Tag], text: str, masked: str) -> tuple[str, ...]:
    """Return the languages among the tags that are those of the audio, and not of the subtitles."""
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
    """A name's tags in order, which tells spoken languages from subtitles. `place` is a tag's index."""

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
            rest = self.masked[tag.end :].lstrip(" ")
            is_listed = tag.text.startswith("multi") and rest.startswith(("]", "(", "[", ":"))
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
