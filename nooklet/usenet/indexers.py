"""A Newznab indexer, and the URL that describes one."""

import hashlib
import re
from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

from msgspec import Struct

_KEY_PARAMETERS = ("apikey", "api_key", "r")  # a feed's address has it in `r`
_REQUEST_PARAMETERS = ("t", "q", "o", "i", "dl", "num", "cat", "limit", "offset", "extended")
# The usual ending, a script's, Anime Tosho's, and the second of Prowlarr's.
_API_PATH = re.compile(r".*(/api|\.php|/nabapi|/indexer/\d+/newznab)")


class Indexer(Struct, frozen=True, kw_only=True):
    """The settings of one Newznab indexer."""

    name: str
    url: str  # the API's address, without the key
    key: str = ""
    daily_searches: int = 0  # 0 is no limit
    daily_grabs: int = 0

    @property
    def source(self) -> str:
        """An id that outlasts a new name or key, and that the environment's indexers have too."""
        return hashlib.blake2b(self.url.encode(), digest_size=8).hexdigest()

    @property
    def site(self) -> str:
        return urlsplit(self.url).netloc

    def __repr__(self) -> str:
        return f"<Indexer {self.site}>"


def parse_indexer(pasted: str) -> Indexer:
    """Parse the address of an indexer's site, API or feed.

    Raises ValueError with the end of a sentence, which never repeats the URL: it holds a key.
    """
    pasted = pasted.strip()
    try:
        parts = urlsplit(pasted if "://" in pasted else f"https://{pasted}")
        host = parts.hostname if parts.port != 0 else None
    except ValueError:
        host = None
    if not host or " " in pasted or not pasted.isprintable() or parts.scheme not in ("http", "https"):
        raise ValueError("must look like https://host/api?apikey=KEY")
    if "@" in parts.netloc:
        raise ValueError("must not hold a user name or a password")
    path, _, stray = parts.path.partition("&")  # "/api&apikey=…" must not leave the key in the path
    query = parse_qsl(f"{stray}&{parts.query}")
    key = next((value.strip() for name, value in query if name.lower() in _KEY_PARAMETERS), "")
    kept = [pair for pair in query if pair[0].lower() not in _KEY_PARAMETERS + _REQUEST_PARAMETERS]
    url = urlunsplit((parts.scheme, parts.netloc.lower(), _api_path(path), urlencode(kept), ""))
    return Indexer(name=host, url=url, key=key)


def _api_path(path: str) -> str:
    path = path.rstrip("/").removesuffix("/rss")
    return path if _API_PATH.fullmatch(path) else f"{path}/api"
