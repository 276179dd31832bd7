"""A download's name, from what the user typed or from the NZB's URL, without any password or key in it."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

_SUFFIX = re.compile(r"(\.nzb)?(\.gz|\.zip)?\Z", re.I)
_WITH_PASSWORD = (
    re.compile(r"(?P<name>.*?)\{\{(?P<password>.+)\}\}(?P<rest>.*)"),
    re.compile(r"(?P<name>.*?)\bpassword=(?P<password>.+)(?P<rest>)", re.I),
    re.compile(r"(?P<name>.+?) / (?P<password>.+)(?P<rest>)"),
)
_MAX_LENGTH = 1000

_NAME_PARAMETERS = ("file", "filename", "nzbname", "title", "name")
_FILE = re.compile(r"[^&=]+\.nzb(\.gz|\.zip)?", re.I)
_WORDS = re.compile(r"\w[. ]+\(?\w")  # keys have hyphens and underscores, but no dots or spaces
_MAYBE_A_KEY = re.compile(r"(?=[a-z]*\d)[a-z\d]{12,}|[a-z]{20,}|[\da-f-]{20,}", re.I)


def split_job_name(given: str) -> tuple[str, str | None]:
    """Split a job's name from the password in it.

    `Name{{pw}}.nzb`, `Name password=pw` and `Name / pw` all give ("Name", "pw").
    """
    text = _SUFFIX.sub("", given[:_MAX_LENGTH].encode(errors="replace").decode().strip())
    for form in _WITH_PASSWORD:
        if found := form.fullmatch(text):
            return _SUFFIX.sub("", (found["name"] + found["rest"]).strip()), found["password"]
    return text, None


def host_of(url: str) -> str:
    """Return a URL's host and port, without any login. Empty if it is no URL."""
    try:
        return urlsplit(url).netloc.rpartition("@")[2].lower()
    except ValueError:
        return ""


def name_from_url(url: str) -> str:
    """Name a download by its address: the release, if that clearly names one, and otherwise the host."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port  # a port that is no number may be part of a password
    except ValueError:
        return "NZB from a link"
    query, file = parse_qsl(parts.query), unquote(parts.path.rpartition("/")[2])
    named = [value for key, value in query if key.lower() in _NAME_PARAMETERS]
    secrets = [value for key, value in query if key.lower() not in _NAME_PARAMETERS and len(value) >= 6]
    for text in (*named, *([file] if _FILE.fullmatch(file) else ())):
        name = split_job_name(text)[0]
        has_key = _MAYBE_A_KEY.search(name) or any(secret in name for secret in secrets)
        if _WORDS.search(name) and name.isprintable() and not has_key:
            return name
    return f"NZB from {host or 'a link'}"
