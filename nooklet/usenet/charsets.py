"""Reads names that posters saved in their own system's encoding, which nothing states."""

import codecs
import contextlib
import re
from functools import lru_cache

_LEGACY = ["cp1251", "cp932", "gb18030", "cp949", "big5", "cp1250", "cp1253", "cp1255", "cp866", "cp850"]
_NOT_WESTERN = re.compile(r"[^\x00-\x7f]{4}")
_DOS_LETTER = re.compile(rb"[\x81\x8d\x8f\x90\x9d]|[A-Za-z][\x82-\x89\x8b\x93\x94\xa2\xa4][a-z]")


def decode_text(data: bytes) -> str:
    """Text in UTF-8, UTF-16 or a code page. Western Windows is assumed unless that gives nonsense."""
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
    """An article's name, which was read as Latin-1 if it was not UTF-8. The subject may show what it was."""
    if name.isascii() or name == in_subject or max(name) > "\xff":
        return name
    data = name.encode("latin-1")
    if any(data.decode(encoding, errors="replace") == in_subject for encoding in _LEGACY):
        return in_subject
    return decode_text(data)
