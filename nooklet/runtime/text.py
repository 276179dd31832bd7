"""Outside text, made fit to show."""

import re
import unicodedata


def as_text(name: str) -> str:
    """Return a name from a disk as composed Unicode, with U+FFFD for each byte that is not UTF-8."""
    return unicodedata.normalize("NFC", re.sub("[\ud800-\udfff]", "\ufffd", name))


def printable(text: str) -> str:
    return "".join(filter(str.isprintable, text))
