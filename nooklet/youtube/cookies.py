"""Parses a Netscape cookies.txt as browsers export it, and keeps YouTube's cookies in the strict format."""

import re
from dataclasses import dataclass, field

from nooklet.runtime.faults import ContentFault

_HEADER = "# Netscape HTTP Cookie File\n"
_FOR_YOUTUBE = re.compile(r"\"?(#HttpOnly_)?\.?([a-z0-9-]+\.)*youtube\.com(?![\w.-])", re.I)
_FIELDS = {
    "domain": r"(#HttpOnly_)?[a-z0-9.-]+",
    "subdomain flag": "true|false",
    "path": r"/[!-~]*",
    "secure flag": "true|false",
    "expiry time": r"(-?[0-9]{1,20}(\.[0-9]+)?)?",
    "name": r"[!-~]*",
    "value": r"[ -~]*",
}
_LATEST_EXPIRY = 253_402_300_799  # some exporters count in smaller units than seconds
_EXPORT = "export them from youtube.com in the Netscape format, as cookies.txt"


@dataclass(frozen=True)
class Cookies:
    """YouTube's cookies, as the text of a cookies.txt that yt-dlp accepts."""

    text: str = field(repr=False)
    count: int
    is_signed_in: bool


def parse(text: str, now: float) -> Cookies:
    """Parse an exported file. Other sites' cookies are dropped unread, and an error never quotes the file."""
    text = text.lstrip("\ufeff")
    _refuse_other_formats(text)
    found: dict[tuple[str, str, str], tuple[int, str]] = {}
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), 1):
        if not _FOR_YOUTUBE.match(line):
            continue
        domain, subdomains, path, secure, moment, name, value = _fields(line, number)
        domain = domain.lower().removeprefix("#httponly_")
        is_shared = domain.startswith(".") or subdomains.upper() == "TRUE"
        domain = "." * is_shared + domain.lstrip(".")
        expiry = min(max(int(float(moment or 0)), 0), _LATEST_EXPIRY)
        strict = (domain, str(is_shared).upper(), path, secure.upper(), str(expiry), name, value)
        if name:
            found[domain, path, name] = expiry, "\t".join(strict)
    if not found:
        raise ContentFault(f"That has no cookies for YouTube: {_EXPORT}.")
    alive = {key: line for key, (expiry, line) in found.items() if not expiry or expiry > now}
    if not alive:
        raise ContentFault("Those cookies have all expired: sign in to YouTube, and export them again.")
    is_signed_in = any(name == "LOGIN_INFO" for _, _, name in alive)
    return Cookies(_HEADER + "".join(f"{line}\n" for line in alive.values()), len(alive), is_signed_in)


def _fields(line: str, number: int) -> list[str]:
    """Split a line into its seven fields, and check them.

    Pasting turns tabs into spaces, and an editor drops the tab before an empty value.
    """
    fields = [each.strip() for each in line.split("\t")] if "\t" in line else line.split(maxsplit=6)
    fields += [""] * (len(fields) == len(_FIELDS) - 1)
    if len(fields) != len(_FIELDS):
        raise ContentFault(f"Line {number} does not have seven fields, separated by tabs: {_EXPORT}.")
    for text, (meaning, form) in zip(fields, _FIELDS.items(), strict=True):
        if not re.fullmatch(form, text, re.I | re.ASCII):
            raise ContentFault(f"The cookie's {meaning} on line {number} is not valid: {_EXPORT}.")
    return fields


def _refuse_other_formats(text: str) -> None:
    if "\0" in text:
        raise ContentFault(f"That is not UTF-8 text: {_EXPORT}.")
    if re.match(r"\s*[\[{]\s*[\[{\"\]]", text):
        raise ContentFault(f"Those cookies are JSON: {_EXPORT}.")
    if re.match(r"\s*(cookie:|[\w-]+=)", text, re.I):
        raise ContentFault(f"That is a Cookie header, which lacks the dates and domains: {_EXPORT}.")
