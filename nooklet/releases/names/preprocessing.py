"""Removes what surrounds a release's name: a Usenet subject, folders, a site's address, an extension."""

import re
import unicodedata

from nooklet.releases.names.patterns import lazy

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


def is_random(name: str) -> bool:
    """Whether the name is obfuscated: one word that keeps changing between letters and digits."""
    return len(name) > 11 and name.isalnum() and name.isascii() and len(_DIGITS.findall(name)) > 3


def normalised(name: str) -> str:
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


def subject_pieces(name: str) -> list[str]:
    """Return the stretches of a Usenet subject that could be a name, or nothing if this is no subject."""
    may_be_one = '"' in name or "[" in name or "(" in name or "yenc" in name.lower()
    if not (may_be_one and _SUBJECT.search(name)):
        return []
    return [piece for each in _SUBJECT_BREAK.split(name) if (piece := each.strip(" -"))]


def path_pieces(name: str) -> list[str]:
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


def unwrapped(name: str) -> str:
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
    found = (
        _ADDED_AFTER_GROUP.search(name, start)
        if "-" in ending.rpartition("-")[0] or ending[-3:-1].count(".")
        else None
    )
    return found.start(1) if found else None
