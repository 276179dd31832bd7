"""Take off what is put around a name: a Usenet subject, folders, a site's address, an extension."""

import re
import unicodedata

_EXTENSION = re.compile(
    r"(?i)(?:\.(?:3gp|7z(?:\.\d{3})?|ass|avi|divx|flv|idx|iso|m2ts|m4v|mk[av]|mov|mp4|mpe?g|nfo|nzb(?:\.gz)?"
    r"|og[mv]|(?:vol\d{1,4}[+-]\d{1,4}\.)?par2|(?:part\d{1,4}\.)?rar|r\d\d|rmvb|sfv|sr[rt]|ssa|strm|sub"
    r"|torrent|(?-i:ts)|vob|vtt|webm|wmv|wtv|zip)(?:(?<=mkv|avi|mp4)\.\d{3})?){1,2}\Z"
)
_DOMAIN = r"[\w-]{1,40}\.(?:com|org|net|info|to|tv|cc|ws|io|me|ru|se|pw|mx|co|xyz|vip|top|club|site|link)"
_WWW = r"ww[w\d]\.[\w-]{1,40}\.[a-z]{2,12}(?:\.(?:uk|br|au|ar|mx|nz|za|pl)\b)?"
_SITE = re.compile(
    rf"(?i)\A(?:[\[({{] ?(?:{_WWW}|{_DOMAIN}) ?[\])}}](?![ .(]*\d{{4}}\b)|{_WWW}|{_DOMAIN}(?= +- |@))[ ._@-]*"
)
_REPOSTED = re.compile(
    r"(?i)(?=[- {])(?:-(?:obfuscated|scrambled|postbot|xpost|nzbgeek|asrequested\w*|rakuv\w*|whiterev"
    r"|buymore|rp|repost|chamele0n|4planet|altezachen)| ?\{\{[^{}]*\}\})+\Z"
)
_SUBJECT = re.compile(  # the lookaheads here only save time
    r"(?i)(?=[y\[(.\]])(?:\byenc\b|\[#?a\.b\.|\A[\[(]\d{1,4}/\d{1,4}[\])]"
    r'|\.\w{3,4}"|\]-\[ |\.(?:rar|par2) \(\d)'
)
_SUBJECT_BREAK = re.compile(
    r'(?i)"|\byenc\b.*|[\[(] ?\d{1,5} ?/ ?\d{1,5} ?[\])]|\[#?a\.b\.[^\]]*\]'
    r"|\] ?- ?\[|\[ | \]|<[^<>]*>|\A\[\d+(?=\])|(?:\bfile| -) \d{1,4} of \d{1,4}(?=:| -)"
)
_REVERSED = re.compile(r"(?=[p\d])(?<![^\W_])(?:p027|p0801|p0612|\d{2,3}E-?\d\dS|\d\de\d\ds)(?![^\W_])")
_FORWARD = re.compile(r"(?i)s\d\de\d\d|(?:720|1080|2160)p")
_ESCAPED = re.compile(r"%20|%5[BD]|&amp;")
_UNESCAPED = {"%20": " ", "%5B": "[", "%5D": "]", "&amp;": "&"}
_SLASH = re.compile(r"(?<![ /])/+(?! )(?![^\[\]()]*[\])])")
_FANSUB_TITLE = re.compile(r"\[[^\]]*\][^/\[\d]*/[A-Za-z][^/]* - \d[^/]*\Z")  # "[Group] Fate/Zero - 05"
_SEASON_FOLDER = re.compile(r"(?i)(?:season|series|saison|staffel|\bs)[ ._]?\d{1,4}/")
_DISC = re.compile(r"(?i)[\\/](?:video_ts|bdmv)[\\/].*")  # its files are numbered, and are no episodes
_PUNCTUATION = str.maketrans("【】〔〕「」–—―‒‐−〜×’★", "[][][]------~x' ")
_DIGITS = re.compile(r"(?i)(?<![\de])\d+|(?<!\de)(?<=e)\d+")
_INVISIBLE = re.compile("[\x00-\x1f\x7f\u200b-\u200f\u202a-\u202e\ufeff]")


def is_random(name: str) -> bool:
    """One word that keeps changing between letters and digits."""
    return len(name) > 11 and name.isalnum() and name.isascii() and len(_DIGITS.findall(name)) > 3


def normalised(name: str) -> str:
    """One spelling for full-width, typographic and escaped characters."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name).translate(_PUNCTUATION)
    if not name.isprintable():
        name = _INVISIBLE.sub(lambda found: " " if found[0].isspace() else "", name)
    name = _ESCAPED.sub(lambda found: _UNESCAPED[found[0]], name)
    if name.count("+") > 2 and " " not in name and name.count(".") < 2:
        name = name.replace("+", " ")
    return " ".join(name.split())


def subject_pieces(name: str) -> list[str]:
    """The stretches of a Usenet subject that could be a name, or nothing if this is no subject."""
    if not _SUBJECT.search(name):
        return []
    return [piece for each in _SUBJECT_BREAK.split(name) if (piece := each.strip(" -"))]


def path_pieces(name: str) -> list[str]:
    """A path's folders and its file. One slash alone is no path: "Face/Off"."""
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
    name = name.strip("\"' ")
    if extension := _EXTENSION.search(name, max(0, len(name) - 28)):
        name = name[: extension.start()]
    if reposted := _REPOSTED.search(name, max(0, len(name) - 80)):
        name = name[: reposted.start()]
    if not _FORWARD.search(name) and _REVERSED.search(name):
        name = name[::-1]
    return _SITE.sub("", name).strip(" ._-")
