"""The archive formats that Nooklet unpacks, and the other formats that it knows by a file's first bytes.

To add an archive format that 7zz reads, add a row to ARCHIVE_FORMATS: detection, file names, the junk rules
and unpacking all follow from that table. A format that needs another program also gets an `ArchiveSet`
in `postprocessing/archives.py`, and a line beside RAR's in `Unpacker._find_archives`.
"""

import re
from typing import NamedTuple

SIGNATURE_BYTES = 1024  # how much of a file's start `detect_format` needs


class ArchiveFormat(NamedTuple):
    """One kind of archive that post-processing unpacks."""

    name: str  # as messages show it
    signature: bytes  # a regular expression for its first bytes
    seven_zip_type: str | None  # its name for `7zz -t`; None if another program unpacks it


# By extension.
ARCHIVE_FORMATS = {
    ".rar": ArchiveFormat("RAR", rb"Rar!\x1a\x07", None),
    ".7z": ArchiveFormat("7z", rb"7z\xbc\xaf\x27\x1c", "7z"),
    ".zip": ArchiveFormat("ZIP", rb"PK(\x03\x04|\x05\x06|\x07\x08|00PK)", "zip"),
}
SEVEN_ZIP_TYPES = {kind: each.seven_zip_type for kind, each in ARCHIVE_FORMATS.items() if each.seven_zip_type}
# For patterns of file names. RAR's volumes are named in ways of their own, which those patterns spell out.
NON_RAR_EXTENSION = "(?:" + "|".join(re.escape(kind) for kind in ARCHIVE_FORMATS if kind != ".rar") + ")"

_SIGNATURES = {kind: each.signature for kind, each in ARCHIVE_FORMATS.items()} | {
    ".par2": rb"PAR2\x00PKT",
    ".mkv": rb"\x1a\x45\xdf\xa3",
    ".mp4": rb"....ftyp(?!M4[ABP]|avif|hei[cx]|mif1)",
    ".avi": rb"RIFF....AVI ",
    ".ts": rb"(G.{187}){4}",
    ".m2ts": rb"(....G.{187}){4}",
    ".exe": rb"MZ|\x7fELF",
    ".lnk": rb"L\x00\x00\x00\x01\x14\x02\x00",
}
_ALWAYS_HAS_SIGNATURE = re.compile(r"\.(avi|cb[7rz]|iso|m2ts|m4v|mkv|mp4|webm|wmv)")


def detect_format(opening: bytes) -> str:
    """The extension that these bytes call for, or an empty string."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, opening, re.DOTALL)), "")


def looks_decrypted(opening: bytes) -> bool:
    """Whether a file's first bytes are too regular to be the noise that a wrong key gives."""
    # "MZ" comes by chance, and four zeros do not.
    return detect_format(opening) not in ("", ".exe") or bytes(4) in opening


def has_signature(extension: str) -> bool:
    """Whether every file with this extension passes `looks_decrypted`."""
    return bool(_ALWAYS_HAS_SIGNATURE.fullmatch(extension))
