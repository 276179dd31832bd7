"""The technical words of a name: picture, sound, language and drawbacks."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nooklet.releases.names.words import END, START, TAG
from nooklet.releases.qualities import Drawback, Quality, Source

_LANGUAGE_WORDS = {
    "multi": "multi dual dualaudio dl ml",
    "ar": "arabic",
    "bg": "bulgarian bgaudio",
    "bn": "bengali",
    "ca": "catalan",
    "cs": "czech cz cze",
    "da": "danish",
    "de": "german deutsch ger deu swissgerman",
    "el": "greek",
    "en": "english eng",
    "es": "spanish castellano español espanol latino esp spa",
    "fa": "persian farsi",
    "fi": "finnish",
    "fr": "french truefrench vf vff vfq vfi vf2 vof fr fre fra",
    "he": "hebrew heb",
    "hi": "hindi hin",
    "hr": "croatian",
    "hu": "hungarian hun hundub",
    "id": "indonesian",
    "is": "icelandic",
    "it": "italian ita",
    "ja": "japanese jap jpn",
    "kn": "kannada",
    "ko": "korean kor",
    "lt": "lithuanian",
    "ml": "malayalam",
    "nl": "dutch flemish nl",
    "no": "norwegian",
    "pl": "polish pl pldub lektor",
    "pt": "portuguese dublado",
    "ro": "romanian rodubbed",
    "ru": "russian rus",
    "sk": "slovak",
    "sv": "swedish swe",
    "ta": "tamil",
    "te": "telugu",
    "th": "thai",
    "tr": "turkish",
    "uk": "ukrainian ukr",
    "vi": "vietnamese",
    "zh": "chinese mandarin cantonese",
}
_LANGUAGES = {word: code for code, words in _LANGUAGE_WORDS.items() for word in words.split()}
_CHANNELS = r"[1-7] [01](?:ch)?"

# These are never part of a title.
_SURE = {
    "lines": r"(?:bd|hd)?(?:240|3[68]\d|[45]\d\d|720|810|9[06]0|1080|1440|2160|4320)[pi](?:\d\d)?"
    r"|\d{3,4}(?:[x*]| [x*] )(?:[2-9]\d\d|[12]\d{3})[pi]?(?<!(?:19[3-9]|20[0-3])\dx\d{3})"
    r"(?<!20[0-3]\dx\d{4})|bd(?:720|1080)"
    r"|(?:1080|2160)(?=[ -](?:[xh] ?26|hevc|hi10|blu|web-?dl))|(?<=\d{4} )720(?=[ -][xh]26)",
    "remux": r"(?:bd|uhd)?-?remux",
    "bluray": r"m?blu[ -]?ray(?:rip)?|(?:bd|br|uhd)[ -]?(?:rip|mux)|bd(?:25|50|mv|iso)|hd-?dvd(?:rip)?",
    "webrip": r"web[ -]?(?:dl)?(?:rip|mux|cap)|dlmux|hd-?rip",
    "web": r"web[ -]?(?:dl|u?hd)|(?:itunes|netflix|amazon)u?hd",
    "tv": r"(?:u?hd|pd|sd|ahd)[ -]?tv(?:rip|mux)?|(?:tv|sat|dvb|dth|ds)-?rip|dsr",
    "dvd": r"dvd[ -]?(?:rip|mux)|dvd-?[r59]|vhs-?rip",
    "cam": r"(?:hd|hq)-?(?:cam|ts|tc)(?:rip)?|(?:cam|ts)-?rip|tele(?:sync|cine)|(?:dvd|bd)-?scr(?:eener)?"
    r"|workprint|predvd",
    "codec": r"[xh][ -]?26[3-6]|hevc|avc|xvid|divx\d?|av1|vp9|vc-?1|mpeg-?[24]|(?:8|10|12)[ -]?bits?|hi10p?"
    r"|(?:dd[p+]?|e?-?ac-?3|aac|dts(?:[ -]?(?:hd|es|x))?(?:[ -]?ma)?|truehd|flac|l?pcm|opus|ma)"
    rf" ?{_CHANNELS}(?:x26[45])?"
    r"|e?ac-?3|aac(?:x\d)?|dts(?:-?hd)?|truehd|flac|mp3|hdr10(?:plus)?|\d{2,3}(?: \d{2,3})? ?fps"
    r"|\d{2,4} ?kbps|\d{1,4}(?:[ ,]\d{1,2})? ?[mg]i?b",
    "id": r"(?:tmdb|tvdb|imdb|tvmaze|anidb)(?:id)?[ =-](?:tt)?\d{1,10}|tt\d{7,8}",
    "piece": r"cd ?\d(?: ?of ?\d)?",
    "hash": r"(?<=[\[(])(?!(?:19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}(?=[\])])",
    "subtitles": r"vost(?:fr|a)?|subfrench|fastsub|(?:multi|nl|swe|dk|kor|heb|eng?|ro|e|m)-?sub(?:s|bed)?",
    "upscale": r"ai[ -](?:upscaled?|enhanced)",
    "audio_description": r"(?<=.)(?:with )?(?:audio[ -]?des[ck]ri(?:ption|bed)|descriptive (?:audio|video))",
    "hardcoded_subtitles": r"hard(?:[ -]?coded)?[ -]sub(?:s|bed|titles)?",
    "dolby_vision": r"(?<=.)dolby[ -]?vision",
}
# These are ordinary words too ("Charlotte's Web"), so they count only among other tags.
_DOUBTFUL = {
    "uhd": "4k uhd",
    "fhd": "fhd fullhd",
    "bluray": "bd",
    "web": "web",
    "tv": "tv dvb",
    "dvd": "dvd ntsc pal vhs",
    "cam": "cam ts tc scr screener r5",
    "revision": "proper repack rerip real",
    "later": "repack2 repack3 proper2 v2 v3 v4",
    "language": " ".join(_LANGUAGES),
    "subtitles": "sub subs subbed subtitles subtitle subtitulado legendado napisy",
    "upscale": "upscale upscaled upscaling aiupscale aiupscaled uprez uprezzed upres upconvert upconverted",
    "audio_description": "ad dvs",
    "hardcoded_subtitles": "hc hcsub hcsubs hardsub hardsubs hardsubbed hardcoded chssub chtsub chisub",
    "dolby_vision": "dv dovi",
    "fallback": "hdr hdr10p hlg sdr hybrid",
    "other": "internal limited complete extended unrated uncut uncensored remastered imax theatrical dc"
    " ws hd sd hq 3d sbs atmos dd ddp dubbed dub audio readnfo nfofix dirfix retail"
    " doku amzn nf dsnp hmax atvp hulu pcok pmtp ppv stv ac3d ac3ld cr nordic mkv mp4 avi batch",
}
_DOUBTFUL_KINDS = {word: kind for kind, words in _DOUBTFUL.items() for word in words.split()}
_DRAWBACKS = {drawback.value: drawback for drawback in Drawback}
_BURNT_IN = ("korsub", "kor-sub", "hebsub", "heb-sub")
# As an episode's last or only word, these are its title. The other words for a drawback are tags even there.
_ALSO_TITLES = ("Ad", "Upscale", "Upscaling", "Hardcoded")
_SOURCES = {source.value: source for source in Source}

_SURE_TAG = re.compile(  # the lookahead spares trying every tag between two words
    rf"{START}(?=\w)(?:{'|'.join(f'(?:{pattern})(?P<{kind}>)' for kind, pattern in _SURE.items())}){END}"
)
_WORD = re.compile(rf"[^\W_]+|{TAG}+")
_SIZE = re.compile(r"\d{3,4}")
_VERSION = re.compile(r"\d ?v([2-9])(?![a-z\d])")


class Tag(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def find_sure(plain: str) -> tuple[list[Tag], str]:
    """The tags that no title holds, and the name with those blotted out."""
    tags: list[Tag] = []

    def blot(found: re.Match[str]) -> str:
        tags.append(Tag(found.lastgroup or "", found[0], *found.span()))
        return TAG * len(found[0])

    return tags, _SURE_TAG.sub(blot, plain)


def find_doubtful(masked: str, start: int, stop: int) -> list[Tag]:
    return [
        Tag(kind, found[0], *found.span())
        for found in _WORD.finditer(masked, start, stop)
        if (kind := _DOUBTFUL_KINDS.get(found[0]))
    ]


def is_doubtful(word: str) -> bool:
    return word in _DOUBTFUL_KINDS and word != "ad"  # "79 AD" is no episode with a tag


def end_of_prose(text: str, masked: str, start: int, stop: int, *, may_be_empty: bool) -> int:
    """Where the words in `start:stop` give way to tags.

    "FRENCH" is a tag there, and "French" is not, unless only tags come before it.
    """
    words = list(_WORD.finditer(masked, start, stop))
    first = len(words)
    while first and words[first - 1][0] in _DOUBTFUL_KINDS:
        first -= 1
    if not first and may_be_empty and not (words and text[slice(*words[0].span())] in _ALSO_TITLES):
        return start
    for found in words[first or 1 :]:
        written = text[found.start() : found.end()]
        if not may_be_empty and _ends_title(written, text[start:stop], masked[stop : stop + 1]):
            continue
        if found[0] == "ad":  # "Pompeii 79 AD"
            continue
        if may_be_empty and _DOUBTFUL_KINDS[found[0]] in _DRAWBACKS and written.title() not in _ALSO_TITLES:
            return found.start()
        if not (written.istitle() or written.islower()) or written[0].isdigit():
            return found.start()
        # German releases write it so, even before the year.
        if found[0] == "german" and (found is not words[-1] or not masked.startswith("the ", start)):
            return found.start()
        if _DOUBTFUL_KINDS[found[0]] in ("revision", "later") and found[0] != "real":
            return found.start()
    return stop


def _ends_title(word: str, title: str, following: str) -> bool:
    """As in "Piranha 3D 2010" and "JOHNNY ENGLISH 2003"."""
    return following != TAG and (len(word) <= 3 or title.isupper())


def quality(tags: Sequence[Tag], text: str, masked: str) -> Quality:
    kinds = [tag.kind for tag in tags]
    source = _source(kinds)
    drawbacks = _drawbacks(tags, text, source)
    return Quality(_resolution(tags, kinds), source, _revision(tags, text, masked), drawbacks)


def languages(tags: Sequence[Tag]) -> tuple[str, ...]:
    spoken = [tag for tag in tags if tag.kind == "language"]
    if not spoken:
        return ()
    # "Sub Ita" and "Eng Subs" name subtitles. In "Ita Eng Sub Ita", the word belongs to what follows.
    for subtitles in (tag for tag in tags if tag.kind == "subtitles" and tag.text in _DOUBTFUL_KINDS):
        if not _drop_run(spoken, subtitles.end):
            spoken = [tag for tag in spoken if tag.end + 1 != subtitles.start]
    return tuple(dict.fromkeys(_LANGUAGES[tag.text] for tag in spoken))


def _drop_run(tags: list[Tag], position: int) -> bool:
    before = len(tags)
    for tag in list(tags):
        if 0 < tag.start - position <= 2:
            tags.remove(tag)
            position = tag.end
    return len(tags) < before


def _resolution(tags: Sequence[Tag], kinds: list[str]) -> int | None:
    if "lines" not in kinds:
        return 2160 if "uhd" in kinds else 1080 if "fhd" in kinds else None
    sizes = [int(size) for size in _SIZE.findall(tags[kinds.index("lines")].text)]
    # A wide film has the full width and fewer lines: 1920x800 is 1080p.
    lines = max(sizes[-1], sizes[0] * 9 // 16)
    for least, standard in ((1800, 2160), (900, 1080), (700, 720), (540, 576)):
        if lines >= least:
            return standard
    return 480


def _source(kinds: list[str]) -> Source | None:
    if "cam" in kinds:
        return Source.CAM
    named = [_SOURCES[kind] for kind in kinds if kind in _SOURCES]
    if Source.REMUX in named:
        return Source.DVD if Source.DVD in named else Source.REMUX
    return named[0] if named else None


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
