"""Posted file names: how to decode one, what it says about the file, and how to make it safe on disk."""

import codecs
import contextlib
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from pathvalidate import sanitize_filename

from nooklet.usenet.file_formats import ARCHIVE_FORMATS, NON_RAR_EXTENSION

NAME_BYTES = 255
_Key = TypeVar("_Key")

_VIDEO = re.compile(r"\.(3gp|avi|divx|flv|iso|m2ts|m4v|mkv|mov|mp4|mpe?g|m?ts|og[mv]|vob|webm|wmv)")
_COMIC = re.compile(r"\.cb[7rtz]")
_EXPENDABLE = re.compile(r"\.(diz|md5|nfo|nzb|sfv|sha1|sha256|srr|srs|url|website)")
# Not .com, which mostly ends a site's address, nor .jar, which a Blu-ray's menus need.
_PROGRAM = re.compile(r"\.(bat|cmd|cpl|exe|hta|jse|lnk|msi|pif|ps1|reg|scr|vbe|vbs|wsf)")

_KNOWN_ENDING = re.compile(
    rf"(?i)(?:(?:\.part\d+)?\.rar|(?:\.vol\d+[+-]\d+)?\.par2|{NON_RAR_EXTENSION}"
    rf"|\.(?:[r-z]\d\d|srt|ass|ssa|sub|idx|vtt)"
    rf"|{_VIDEO.pattern}|{_COMIC.pattern}|{_EXPENDABLE.pattern}|{_PROGRAM.pattern}"
    rf"|(?:\.\w{{2,4}})?(?<![. ][hx])\.\d{{3}})\Z"
)
_LIKELY_ENDING = re.compile(r"\.(?!bin|dat|tmp)[a-z]{2,4}\d?\Z")
_IN_A_SET = re.compile(r"(?i)\.(rar|zip|par2|[r-z\d]\d\d)\Z")
_SUFFIXES = re.compile(rf"(?i)(\.part\d+|{NON_RAR_EXTENSION})?\.[a-z0-9]{{1,4}}\Z")
_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,8}\Z")
# Surrogates stand for undecodable bytes; the direction marks can make `vkm.exe` read as `exe.mkv`.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSAFE_PATH = re.compile(r"\A([/\\]|[A-Za-z]:[/\\])|(\A|[/\\])\.\.([/\\]|\Z)")
SAMPLE_WORD = re.compile(r"(?i)(?<![a-z])sample(?![a-z])")
_EDGES = ". "
_RELEASE_MARK = re.compile(r"(?i)s\d{1,2}e\d{1,3}(?![a-z0-9]{6})|(480|576|720|1080|2160)p|[xh]26[45]")

# For names in a poster's own code page.
_LEGACY = ["cp1251", "cp932", "gb18030", "cp949", "big5", "cp1250", "cp1253", "cp1255", "cp866", "cp850"]
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{4}")
_DOS_LETTER = re.compile(rb"[\x81\x8d\x8f\x90\x9d]|[A-Za-z][\x82-\x89\x8b\x93\x94\xa2\xa4][a-z]")

SPLIT_NUMBER = r"\.(\d{3,4})"  # ends the name of a split file's piece
# These are ZIP files inside, and stay packed.
_DOCUMENTS = (".apk", ".docx", ".epub", ".jar", ".kmz", ".odp", ".ods", ".odt", ".pptx", ".xlsx", ".xps")


def split_extension(name: str) -> tuple[str, str]:
    """The stem and the last extension, ignoring dots and spaces at the end as Windows does."""
    name = name.rstrip(_EDGES)
    found = _EXTENSION.search(name)
    return (name[: found.start()], found.group()) if found else (name, "")


def extension(name: str) -> str:
    """The last extension, in lower case and with its dot, or an empty string."""
    return split_extension(name)[1].lower()


def best_name(in_article: str, in_subject: str) -> str:
    """Choose a posted file's name from its article's and its subject's.

    Either may be obfuscated, or one may have the title and the other the extension.
    """
    names = in_article, in_subject = [unicodedata.normalize("NFC", name) for name in (in_article, in_subject)]
    ending = _KNOWN_ENDING.search(in_article) or _LIKELY_ENDING.search(in_article)
    if ending and not looks_obfuscated(in_article):
        return in_article
    if ending and _IN_A_SET.search(in_article) and extension(in_subject) != extension(in_article):
        return in_article  # which keeps the set together
    is_telling = not looks_obfuscated(in_subject)
    if _KNOWN_ENDING.search(in_subject) and (is_telling or not ending):
        return in_subject
    if ending and is_telling and len(re.findall(r"[^\W_]+", in_subject)) > 1:
        return in_subject if extension(in_subject) == extension(in_article) else in_subject + ending[0]
    if ending:
        return in_article
    return max(names, key=lambda name: (bool(extension(name)), not looks_obfuscated(name), bool(name)))


def safe_name(name: str) -> str:
    """Turn a name into one visible path component that Linux and SMB both accept, with its extension kept."""
    stem, suffix = split_extension(unicodedata.normalize("NFC", _UNPRINTABLE.sub("_", name)))
    room = NAME_BYTES - len(suffix)
    stem = sanitize_filename(_trim(stem, room), "_", fs_encoding="utf-8")
    return (_trim(stem, room) or "unnamed") + suffix


def base_name(name: str) -> str:
    """Return the last part of a posted path, which may use either kind of slash."""
    return name.replace("\\", "/").rpartition("/")[2]


def display_name(name: str) -> str:
    """Return a posted name as a message may show it: safe, and without its folders."""
    return safe_name(name.rpartition("/")[2])


def is_unsafe_path(name: str) -> bool:
    """Whether a path in an archive is absolute, or leads outside the archive's folder."""
    return bool(_UNSAFE_PATH.search(name))


def is_expendable(name: str) -> bool:
    """Whether a release is as good without this file."""
    return bool(_EXPENDABLE.fullmatch(extension(name)))


def is_program(name: str) -> bool:
    """Whether opening this file would run it."""
    return bool(_PROGRAM.fullmatch(extension(name)))


def is_video(name: str) -> bool:
    return bool(_VIDEO.fullmatch(extension(name)))


def is_comic(name: str) -> bool:
    return bool(_COMIC.fullmatch(extension(name)))


def is_media(name: str) -> bool:
    """Whether this is a video or a comic."""
    return is_video(name) or is_comic(name)


def looks_obfuscated(name: str) -> bool:
    """Whether a name seems to be random characters that say nothing about the content."""
    base = name.rpartition("/")[2]
    stem = _SUFFIXES.sub("", base)
    if not stem or re.fullmatch(r"(?i)[0-9a-f]{16,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", stem):
        return True
    if stem.lower().startswith("abc.xyz"):  # a fixed prefix that one posting tool puts before its hash
        return True
    if _RELEASE_MARK.search(stem):
        return False
    words = re.split(r"[\W_]+", stem)
    return 2 * sum(len(word) for word in words if _is_random(word)) > sum(map(len, words))


def _is_random(word: str) -> bool:
    if len(word) < 8 or not word.isascii():
        return False
    # Words, even run together in CamelCase, come in longer runs of one kind than chance gives.
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", word)
    choppy = len(runs) >= 4 and len(word) / len(runs) < 3.2
    return choppy or bool(re.search(r"(?i)[b-df-hj-np-tv-xz]{7}|\d{12}", word) and len(runs) < 4)


def _trim(text: str, size: int) -> str:
    return text.lstrip(_EDGES).encode()[:size].decode(errors="ignore").rstrip(_EDGES)


def group_numbered(names: Mapping[_Key, str], suffix: str) -> list[dict[int, _Key]]:
    """Group the names that differ only in the number which the pattern `suffix` captures at their end."""
    groups: dict[str, dict[int, _Key]] = {}
    for key, name in names.items():
        if found := re.search(suffix + r"\Z", folded := name.casefold()):
            groups.setdefault(folded[: found.start()], {}).setdefault(int(found[1]), key)
    return list(groups.values())


def decode_text(data: bytes) -> str:
    """Decode text whose encoding nothing states: UTF-8, UTF-16 or the poster's own code page.

    Western Windows is assumed unless that gives nonsense.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace")
    if 4 * data.count(0) > len(data):
        is_little = data[1::2].count(0) > data[::2].count(0)
        return data.decode("utf-16-le" if is_little else "utf-16-be", errors="replace")
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode("utf-8-sig")
    western = data.decode("cp1252", errors="replace")
    if _NOT_WESTERN.search(western):
        from charset_normalizer import from_bytes  # slow to load, and seldom needed

        if guess := from_bytes(data, cp_isolation=_LEGACY).best():
            return str(guess)
    return data.decode("cp850") if _DOS_LETTER.search(data) else western


@lru_cache(maxsize=4096)
def recode_name(name: str, in_subject: str) -> str:
    """Fix the encoding of an article's name, which was read as Latin-1 if it was not UTF-8.

    The subject may show what it was.
    """
    if name.isascii() or name == in_subject or max(name) > "\xff":
        return name
    data = name.encode("latin-1")
    if any(data.decode(encoding, errors="replace") == in_subject for encoding in _LEGACY):
        return in_subject
    return decode_text(data)


def without_split_number(name: str) -> str:
    """Return the name of the file that `name` is a numbered piece of, or else `name` itself."""
    return re.sub(SPLIT_NUMBER + r"\Z", "", name)


def archive_kind(name: str, signature: str) -> str:
    """Return the archive format to unpack a file as, such as ".rar", or "" to keep it as it is."""
    suffix = extension(name)
    if is_comic(name) or suffix in _DOCUMENTS:
        return ""
    if signature not in ARCHIVE_FORMATS:
        return suffix if suffix in ARCHIVE_FORMATS and not signature else ""
    # Countless formats are ZIP inside, so an unknown one that is plainly named is left alone.
    is_named = suffix[1:].isalpha() and suffix not in ARCHIVE_FORMATS and not looks_obfuscated(name)
    return "" if signature == ".zip" and is_named else signature
