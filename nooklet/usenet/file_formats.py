"""What a file's first bytes say that it is."""

import re

SIGNATURE_BYTES = 1024
ARCHIVES = (".rar", ".7z", ".zip")

_SIGNATURES = {
    ".rar": rb"Rar!\x1a\x07",
    ".7z": rb"7z\xbc\xaf\x27\x1c",
    ".zip": rb"PK(\x03\x04|\x05\x06|\x07\x08|00PK)",
    ".par2": rb"PAR2\x00PKT",
    ".mkv": rb"\x1a\x45\xdf\xa3",
    ".mp4": rb"....ftyp(?!M4[ABP]|avif|hei[cx]|mif1)",
    ".avi": rb"RIFF....AVI ",
    ".ts": rb"(G.{187}){4}",
    ".m2ts": rb"(....G.{187}){4}",
    ".exe": rb"MZ|\x7fELF",
    ".lnk": rb"L\x00\x00\x00\x01\x14\x02\x00",
}


def detect_format(opening: bytes) -> str:
    """The extension that these bytes call for, or an empty string."""
    return next((kind for kind, mark in _SIGNATURES.items() if re.match(mark, opening, re.DOTALL)), "")
