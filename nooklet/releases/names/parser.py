"""Parses a release's name, a file's path or a Usenet subject into a `ParsedName`.

`parse_name` first removes what surrounds the name: a subject, folders, a site's address, an extension. The
parts of what is left come in this order, and any may be missing: [group] title, year, numbers or date,
episode's title, tags, group.
"""

import functools
import re
import unicodedata
from dataclasses import dataclass, replace
from datetime import date

from nooklet.releases.names import free_text, tags
from nooklet.releases.names.bare_numbers import NameContext, find_bare_numbering
from nooklet.releases.names.explicit_numbers import (
    FoundDate,
    find_date,
    find_explicit_numbering,
    find_short_date,
)
from nooklet.releases.names.numbering import Irregular, Numbering, find_irregular
from nooklet.releases.names.patterns import TAG, YEAR, lazy, plain, word
from nooklet.releases.qualities import Quality, Source
from nooklet.runtime.faults import ContentFault

LONGEST_NAME = 500

_COUNT = re.compile(rf"[ -]+\d{{2,3}}\b(?!.*{YEAR})")
_UNKNOWN = Quality()

_YEAR = word(rf"({YEAR})(?: ?- ?{YEAR}(?=[ \])]|\Z))?")
_DIGITS_OF_A_YEAR = lazy(YEAR)
_EXTRAS = lazy(r"(\+|&|with|incl\w*|and|plus)? *(?:extras|bonus|featurettes|subpack|deleted scenes)\b")
_SEASONS_SPECIALS = lazy(rf"[ -]+(?:o(?:va|ad)s?|specials)(?: ?\d\d?)? ?(?:\Z|[\[({TAG}])")
_PARTIAL = word(r"(?:s\d+)?(?:part|pt|p|vol|volume|dis[ck]|d|dvd|cour) ?(?:\d\d?|one|two|three|i{1,3})")
_OPENING_TAGS = lazy(rf"(?:{TAG}[ :-]*)*")
_PART_MARK = lazy(r"([a-d])| ?\(([1-9])\)")
_UNNUMBERED = Numbering(0, 0)

# What may surround a name.
_ENDING = (
    r"\.(?:3gp|7z(?:\.\d{3})?|ass|avi|divx|flv|idx|iso|m2ts|m4v|mk[av]|mov|mp4|mpe?g|nfo|nzb(?:\.gz)?"
    r"|og[mv]|(?:vol\d{1,4}[+-]\d{1,4}\.)?par2|(?:part\d{1,4}\.)?rar|r\d\d|rmvb|sfv|sr[rt]|ssa|strm"
    r"|torrent|(?-i:ts|sub)|vob|vtt|webm|wmv|wtv|zip)(?:(?<=mkv|avi|mp4)\.\d{3})?"
)
_EXTENSION = lazy(rf"(?i){_ENDING}(?:{_ENDING})?\Z")
_DOMAIN = r"[\w-]{1,40}\.(?:com|org|net|info|to|tv|cc|ws|io|me|ru|se|pw|mx|co|xyz|vip|top|club|site|link)"
_WWW = r"ww[w\d]\.[\w-]{1,40}\.[a-z]{2,12}(?:\.(?:uk|br|au|ar|mx|nz|za|pl)\b)?"
_SITE = lazy(
    rf"(?i)\A(?:[\[({{] ?(?:{_WWW}|{_DOMAIN}) ?[\])}}](?![ .(]*\d{{4}}\b)|{_WWW}|{_DOMAIN}(?= +- |@))[ ._@-]*"
)
# What re-posters and indexers add after the group. Most say what they did, and the rest are known by name.
_REPOSTER = (
    r"obfuscated?|obfuscation|scrambled|(?:re|x|cross|repack|auto)-?post(?:ed)?\d*|post(?:bot|ed)|\w*requested\w*"
    r"|nzb\w*|re-?up(?:load(?:ed)?)?|rakuv\w*|whiterev|buymore|chamele0n|4planet|altezachen|gerov|z0ids3n"
)
# These are groups too, so they count only after another.
_SECOND_GROUP = r"rp|pre|4p|captcha|wrteam|inc0gnito|sample|proof|\d\d?"
_SITE_NAME = r"rarbg|rartv|eztvx?|ettv|ethd|tgx|vtv|publichd|torrentgalaxy|1337x|glodls|cttv"
_ADDED = lazy(
    rf"(?i)(?:[-_.](?:{_REPOSTER})(?:-(?:{_SECOND_GROUP}))?| ?\{{\{{[^{{}}]*\}}\}}"
    rf"|[ ._-]*[\[(] ?(?:(?:{_SITE_NAME})(?:[ .]\w{{2,3}})?|{_REPOSTER}|{_WWW}|(?!yts){_DOMAIN}) ?[\])]"
    rf"|(?:[_.]| - )[a-z\d]{{3,30}}\.(?:com|net|info)"
    rf"|[ ._@-]+(?:{_WWW}|eztvx?(?:\.\w\w)?)|\.(?:mkv|mp4|avi)(?:\.\d{{1,3}})?(?=[-.\[]|\Z))\Z"
)
_ADDED_AFTER_GROUP = lazy(
    rf"(?i)(?:26[45]|xvid|hevc|avc|\d\.\d|rip|web|dl|ray|hdtv|0p|ac3|aac|dts|atmos|remux|\])"
    r"-(?=\w\w)[a-z\d]*[a-z][a-z\d]*(?<!-dl)(?<!-hd)"
    rf"((?:-(?:{_SECOND_GROUP}|{_SITE_NAME}))+|\.(?:\d\d?|rarbg))\Z"
)
# Each of `_ADDED` ends with or holds one of these. Looking for them first spares most names the search.
_ADDED_HINT = lazy(
    r"obfus|scram|post|reque|nzb|re-?up|rakuv|whiter|buym|chame|4pl|altez|gero|z0i"
    r"|\}\}|ww|tv[x\]). ]?.{0,4}\Z|rarbg|ethd"
    r"|\.(?:com|net|info)\Z|tgx|public|galax|1337|glod|\.(?:mkv|mp4|avi)|\.[a-z]{2,4} ?[\])]"
)
_PLAIN_WORDS = lazy(r"(?i)[._](?!www|eztv|mkv|avi)[a-z]+(?:\.[a-z]+)?")
_SUBTITLE_ENDING = lazy(
    r"(?i)(?:\.(?:[a-z]{2,3}(?:-[a-z]{2})?|forced|default)){1,3}(?=\.(?:srt|ass|ssa|vtt|sub|idx)\Z)"
)
_SUBJECT = lazy(  # the lookaheads here only save time
    r"(?i)(?=[y\[(.\]])(?:\byenc\b|\[#?a\.b\.|\A[\[(]\d{1,4}/\d{1,4}[\])]"
    r'|\.\w{3,4}"|\]-\[ |\.(?:rar|par2) \(\d)'
)
_SUBJECT_BREAK = lazy(
    r'(?i)"|\byenc\b.*|[\[(] ?\d{1,5} ?/ ?\d{1,5} ?[\])]|\[#?a\.b\.[^\]]*\]'
    r"|\] ?- ?\[|\[ | \]|<[^<>]*>|\A\[\d+(?=\])|(?:\bfile| -) \d{1,4} of \d{1,4}(?=:| -)"
)
_BACKWARD_HINT = lazy(r"p0[0-8]|[eE]-?\d\d[sS]")
_REVERSED = lazy(r"(?=[p\d])(?<![^\W_])(?:p027|p0801|p0612|\d{2,3}E-?\d\dS|\d\de\d\ds)(?![^\W_])")
_FORWARD = lazy(r"(?i)s\d\de\d\d|(?:720|1080|2160)p")
_ESCAPED = lazy(r"%20|%5[BD]|&amp;")
_UNESCAPED = {"%20": " ", "%5B": "[", "%5D": "]", "&amp;": "&"}
_SLASH = lazy(r"(?<![ /])/+(?! )(?![^\[\]()]*[\])])")
_FANSUB_TITLE = lazy(r"\[[^\]]*\][^/\[\d]*/[A-Za-z][^/]* - \d[^/]*\Z")  # "[Group] Fate/Zero - 05"
_SEASON_FOLDER = lazy(r"(?i)(?:season|series|saison|staffel|\bs)[ ._]?\d{1,4}/")
_DISC = lazy(r"(?i)[\\/](?:video_ts|bdmv)[\\/].*")  # its files are numbered, and are no episodes
_PUNCTUATION = str.maketrans("【】〔〕「」–—―‒‐−〜×’★", "[][][]------~x' ")
_DIGITS = lazy(r"(?i)(?<![\de])\d+|(?<!\de)(?<=e)\d+")
_INVISIBLE = lazy("[\x00-\x1f\x7f\u200b-\u200f\u202a-\u202e\ufeff]")


@dataclass(frozen=True, slots=True)
class ParsedName:
    """Everything that a name says about a release or a file."""

    title: str | None = None
    year: int | None = None
    seasons: tuple[int, ...] = ()
    episodes: tuple[int, ...] = ()  # as written, with or without a season
    episode_title: str | None = None
    air_date: date | None = None
    # Counted from the start of the series. A name with no season has the same numbers in `episodes`.
    absolute: tuple[int, ...] = ()
    quality: Quality = _UNKNOWN
    languages: tuple[str, ...] = ()  # of the audio: ISO 639-1 codes, and "multi"
    group: str | None = None
    edition: str | None = None  # of a film, such as "Director's Cut"
    irregular: Irregular | None = None  # if set, `episodes` does not say which episode it is
    part: int | None = None  # 2 for E01b, and for "2014.11.03 (2)"
    is_extras: bool = False
    is_partial: bool = False  # a pack of one part, volume or disc of its season
    is_miniseries: bool = False  # numbered as a show of one season: "Part 2", "2of6", "E02"

    @property
    def resolution(self) -> str | None:
        return f"{self.quality.resolution}p" if self.quality.resolution else None

    @property
    def source(self) -> Source | None:
        return self.quality.source

    @property
    def is_television(self) -> bool:
        return bool(self.seasons or self.episodes or self.air_date)


@functools.lru_cache(maxsize=4096)
def parse_name(name: str, *, in_season: bool = False) -> ParsedName:
    """Parse a name, a path or a subject. It is pure and thread-safe.

    `in_season` lets any bare number ("02 Title") count as an episode.
    """
    if len(name) > LONGEST_NAME:
        raise ContentFault(f"A release name may have {LONGEST_NAME} characters, and this has {len(name)}.")
    # Normalising can lengthen a name, by up to eighteen times.
    name = _normalised(name)[:LONGEST_NAME]
    if pieces := _subject_pieces(name):
        return max((_parse_wrapped(piece, in_season) for piece in pieces), key=_detail)
    *folders, file = _path_pieces(name)
    return _parse_path(folders, file, in_season) if folders else _parse_wrapped(file, in_season)


def _parse_wrapped(name: str, in_season: bool = False) -> ParsedName:
    name = _unwrapped(name)
    return ParsedName(name) if _is_random(name) else _parse_single(name, in_season=in_season)


def _is_random(name: str) -> bool:
    """Whether the name is obfuscated: one word that keeps changing between letters and digits."""
    return len(name) > 11 and name.isalnum() and name.isascii() and len(_DIGITS.findall(name)) > 3


def _normalised(name: str) -> str:
    """Replace full-width, typographic and escaped characters with their plain forms."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_PUNCTUATION)
    if not name.isprintable():
        name = _INVISIBLE.sub(lambda found: " " if found[0].isspace() else "", name)
    if "%" in name or "&" in name:
        name = _ESCAPED.sub(lambda found: _UNESCAPED[found[0]], name)
    if name.count("+") > 2 and " " not in name and name.count(".") < 2:
        name = name.replace("+", " ")
    return " ".join(name.split())


def _subject_pieces(name: str) -> list[str]:
    """Return the stretches of a Usenet subject that could be a name, or nothing if this is no subject."""
    may_be_one = '"' in name or "[" in name or "(" in name or "yenc" in name.lower()
    if not (may_be_one and _SUBJECT.search(name)):
        return []
    return [piece for each in _SUBJECT_BREAK.split(name) if (piece := each.strip(" -"))]


def _path_pieces(name: str) -> list[str]:
    """Split a path into its folders and its file. One slash alone is no path: "Face/Off"."""
    if "/" not in name and "\\" not in name:
        return [name]
    name = _DISC.sub("/", name)
    if "\\" in name and " \\ " not in name:
        return [piece for piece in re.split(r"[\\/]", name) if piece] or [""]
    if "/" not in name or _FANSUB_TITLE.match(name):
        return [name]
    pieces = [piece for piece in _SLASH.split(name) if piece] or [""]
    in_release = " " not in name and pieces[0].count(".") > 2
    is_path = name[0] == "/" or in_release or _EXTENSION.search(name) or _SEASON_FOLDER.search(name)
    return pieces if is_path else [name]


def _unwrapped(name: str) -> str:
    """Strip the extension, re-posters' suffixes and a site's address, and turn a reversed name around."""
    name = name.strip("\"' ")
    if extension := _EXTENSION.search(name, max(0, len(name) - 28)):
        has_group = extension[0][-3:] in ("srt", "ass", "ssa", "vtt", "sub", "idx") and "-" in name
        language = _SUBTITLE_ENDING.search(name, name.rfind("-")) if has_group else None
        name = name[: (language or extension).start()]
    while added := _added(name):
        name = name[:added]
    if _BACKWARD_HINT.search(name) and _REVERSED.search(name) and not _FORWARD.search(name):
        name = name[::-1]
    site = _SITE.match(name) if "." in name else None
    return name[site.end() if site else 0 :].strip(" ._-")


def _added(name: str) -> int | None:
    """Return where the last addition to the name begins: a re-poster's suffix, or a site's tag."""
    start = max(0, len(name) - 80)
    if _ADDED_HINT.search(name[-32:].lower()) and (found := _ADDED.search(name, start)):
        # A title may end in such a word: "Show.S01E02.Scrambled".
        is_a_word = _PLAIN_WORDS.fullmatch(found[0]) and "-" not in name[: found.start()]
        return None if is_a_word else found.start()
    ending = name[-24:]
    may_follow_group = "-" in ending.rpartition("-")[0] or "." in ending[-3:-1]
    found = _ADDED_AFTER_GROUP.search(name, start) if may_follow_group else None
    return found.start(1) if found else None


def _detail(name: ParsedName) -> tuple[bool, int, int]:
    numbers = name.episodes or name.air_date
    facts = (name.seasons, numbers, name.year, name.resolution, name.source, name.group)
    return bool(name.title), sum(map(bool, facts)), len(name.title or "")


def _parse_path(folders: list[str], file: str, in_season: bool) -> ParsedName:
    """Parse a file's name, and fill its gaps from the two folders above it."""
    outer = [
        ParsedName(seasons=(0,)) if folder.lower() == "specials" else _parse_wrapped(folder)
        for folder in folders[:-3:-1]
    ]
    name = _parse_wrapped(file, in_season or _is_counted(file, outer[0]) or any(map(_is_pack, outer)))
    for folder in outer:
        name = _fill_from_folder(name, folder)
    return name


def _is_pack(folder: ParsedName) -> bool:
    return len(folder.episodes) > 2 or bool(folder.seasons and not folder.episodes)


def _is_counted(file: str, folder: ParsedName) -> bool:
    """Whether the file is its folder's title and an episode's number: "Show/Show 13.mkv".

    One digit is a sequel, and a year is a film's.
    """
    title, name = plain(folder.title or ""), plain(file)
    return bool(title and name.startswith(title) and _COUNT.match(name, len(title)))


def _fill_from_folder(name: ParsedName, folder: ParsedName) -> ParsedName:
    is_explicit = name.seasons and name.episodes and not name.absolute
    is_in_batch = len(folder.episodes) > 1 and (name.episodes or name.air_date)
    if _is_release(folder) and not (is_explicit or is_in_batch) and (folder.episodes or folder.air_date):
        return folder
    if not (name.is_television or name.year):
        if folder.episodes and not folder.title and (folder.seasons or folder.episode_title):
            return replace(folder, quality=name.quality)
        if _is_release(folder) or folder.seasons:
            name = replace(name, title=None, seasons=folder.seasons, group=folder.group or name.group)
    elif len(folder.seasons) == 1 and _is_joined(name) and name.seasons != folder.seasons:
        name = replace(name, seasons=folder.seasons, episodes=name.absolute)
    elif name.episodes and not name.seasons and len(folder.seasons) == 1:
        name = replace(name, seasons=folder.seasons, absolute=(), is_miniseries=False)
    if not name.title or (name.title == folder.title and not name.year):
        name = replace(name, title=folder.title, year=name.year or folder.year)
    if name.quality == _UNKNOWN:
        name = replace(name, quality=folder.quality, languages=name.languages or folder.languages)
    if folder.edition and not (name.edition or name.is_television):
        name = replace(name, edition=folder.edition)
    return name


def _is_joined(name: ParsedName) -> bool:
    """Whether its season is only the hundreds of a number: "Show 205"."""
    joined = tuple(100 * season + episode for season in name.seasons for episode in name.episodes)
    return bool(joined) and joined == name.absolute


def _is_release(name: ParsedName) -> bool:
    """Whether this has the marks of a release's name, and is not just any words."""
    is_numbered = name.seasons and not name.absolute
    return bool(name.title and (is_numbered or name.year or name.air_date or name.resolution or name.source))


def _parse_single(text: str, *, in_season: bool) -> ParsedName:
    """Parse one name that has no folders, subject or extension around it."""
    text, edition = free_text.split_off_plex_tag(tags.separated(text))
    certain, masked = tags.find_certain(plain(text))
    start = free_text.end_of_leading_brackets(masked)
    if masked.startswith(TAG, start) and (opening := _OPENING_TAGS.match(masked, start)):
        start = opening.end() if opening.end() < len(masked) else start
    numbering, dated = _numbers(text, masked, certain, start, in_season)
    if numbering or dated:
        return _television(text, masked, certain, start, numbering, dated)
    return _film(text, masked, certain, start, edition)


def _numbers(
    text: str, masked: str, certain: list[tags.Tag], start: int, in_season: bool
) -> tuple[Numbering | None, FoundDate | None]:
    if dated := find_date(masked):
        context = _context(text, masked, certain, start, in_season)
        undated = masked[: dated.start] + TAG * (dated.end - dated.start) + masked[dated.end :]
        numbering = find_explicit_numbering(undated)
        if not numbering and (context.is_anime or " #" in undated):
            numbering = find_bare_numbering(text, undated, context)
        return numbering, dated
    if numbering := find_explicit_numbering(masked):
        return numbering, None
    if dated := find_short_date(masked):
        return None, dated
    return find_bare_numbering(text, masked, _context(text, masked, certain, start, in_season)), None


def _context(text: str, masked: str, certain: list[tags.Tag], start: int, in_season: bool) -> NameContext:
    kinds = {tag.kind for tag in certain}
    # A scene name may have a label in front, too.
    is_fansub = masked.startswith(("[", "(")) and start > 0 and not (kinds and _is_dotted(text[start:]))
    is_fansub |= "subtitles" in kinds and " " in text and any(tag.text == "vostfr" for tag in certain)
    is_disc = not kinds.isdisjoint(("bluray", "remux", "cam"))
    return NameContext(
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


def _film(text: str, masked: str, certain: list[tags.Tag], start: int, edition: str | None) -> ParsedName:
    first_tag = _next(TAG, masked, start)
    year = _last_year(masked, start, first_tag)
    end = tags.end_of_title(text, masked, start, year.start() if year else first_tag, may_be_empty=False)
    year = year or _YEAR.search(masked, first_tag)
    group = free_text.find_group(text, masked, start, end)
    with_group, masked = masked, _without(group, masked)
    found = certain + tags.find_ambiguous(masked, end, len(masked))
    named, title_end = free_text.find_edition(text, masked, start, end, len(masked))
    return ParsedName(
        title=free_text.find_title(text, with_group, start, title_end),
        year=int(year[1]) if year else None,
        quality=tags.quality(found, text, masked),
        languages=tags.find_audio_languages(found, text, masked),
        group=group.name if group else None,
        edition=edition or named,
        is_extras=bool(year) and _is_extras(masked, end),
    )


def _television(
    text: str,
    masked: str,
    certain: list[tags.Tag],
    start: int,
    numbering: Numbering | None,
    dated: FoundDate | None,
) -> ParsedName:
    irregular = None
    if numbering:
        irregular, numbering = find_irregular(text, masked, start, numbering)
    numbers_start, numbers_end = _span(numbering, dated)
    end = min(_next(TAG, masked, start), numbers_start)
    year = _last_year(masked, start, end)
    end = tags.end_of_title(text, masked, start, year.start() if year else end, may_be_empty=False)
    first_tag = _next(TAG, masked, numbers_end)
    if group := None if certain else free_text.find_untagged_group(text, numbers_end):
        first_tag = group.start - 1
    tags_start = tags.end_of_title(text, masked, numbers_end, first_tag, may_be_empty=True)

    numbering = numbering or _UNNUMBERED
    is_pack = not (numbering.episodes or dated)
    resume = numbers_end if is_pack else min(tags_start, _next("[", masked, numbers_end))
    group = group or free_text.find_group(text, masked, start, resume)
    found = certain + tags.find_ambiguous(masked, end, numbers_start)
    title_start = numbers_end
    if resume > numbers_end:
        title_start = tags.start_of_title(text, masked, numbers_end, resume)
        found += tags.find_ambiguous(masked, numbers_end, title_start)
    without_group = _without(group, masked)
    found += tags.find_ambiguous(without_group, resume, len(masked))
    return ParsedName(
        title=free_text.find_title(text, masked, start, end),
        year=int(year[1]) if year else None,
        seasons=numbering.seasons,
        episodes=numbering.episodes,
        episode_title=None if is_pack else free_text.find_episode_title(text, title_start, tags_start),
        air_date=dated.day if dated else None,
        absolute=numbering.absolute,
        quality=tags.quality(found, text, without_group),
        languages=tags.find_audio_languages(found, text, without_group),
        group=group.name if group else None,
        irregular=irregular,
        part=_part(masked, numbers_end, irregular) if irregular or dated else None,
        is_extras=is_pack and (_is_extras(masked, numbers_end) or _is_specials(masked, numbering)),
        is_partial=is_pack and bool(_PARTIAL.search(masked, numbers_start, first_tag)),
        is_miniseries=numbering.is_miniseries,
    )


def _span(numbering: Numbering | None, dated: FoundDate | None) -> tuple[int, int]:
    if numbering and dated:
        return min(numbering.start, dated.start), max(numbering.end, dated.end)
    mark = numbering or dated or _UNNUMBERED
    return mark.start, mark.end


def _part(masked: str, end: int, irregular: Irregular | None) -> int | None:
    """Return the part that a letter after an episode's number gives, or the "(2)" after a date."""
    found = _PART_MARK.match(masked, end)
    if found and found[1]:
        return ord(found[1]) - ord("a") + 1 if irregular is Irregular.PART else None
    return int(found[2]) if found and not irregular else None


def _next(mark: str, masked: str, start: int) -> int:
    found = masked.find(mark, start)
    return len(masked) if found < 0 else found


def _last_year(masked: str, start: int, end: int) -> re.Match[str] | None:
    """Find the release's year. One that opens the name is the title, as is any but the last: "1917 2019"."""
    if not _DIGITS_OF_A_YEAR.search(masked, start + 1, end):
        return None
    return [None, *_YEAR.finditer(masked, start + 1, end)][-1]


def _without(group: free_text.ReleaseGroup | None, masked: str) -> str:
    """Mask the group, which may be named like a tag or an edition: "-CAM", "-CRiTERiON"."""
    return masked[: group.start] + "#" * (group.end - group.start) + masked[group.end :] if group else masked


def _is_extras(masked: str, start: int) -> bool:
    """Whether it holds only extras, and not the real thing "with extras"."""
    found = _EXTRAS.search(masked, start)
    return bool(found and not found[1])


def _is_specials(masked: str, numbering: Numbering) -> bool:
    """Whether it holds only a season's specials: "S01.OVA", but not "S01 + OVA"."""
    is_one_season = len(numbering.seasons) == 1 and numbering.seasons != (0,)
    return is_one_season and bool(_SEASONS_SPECIALS.match(masked, numbering.end))
