"""Parses the YouTube addresses that people paste, and gives each one a canonical URL."""

import re
import unicodedata
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from nooklet.runtime.faults import ContentFault
from nooklet.youtube.models import SourceAddress, SourceKind

SITE = "https://www.youtube.com"
ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_HOSTS = re.compile(r"((www|m|music)\.)?youtube\.com|(www\.)?(youtube-nocookie\.com|youtu\.be)")
_WRAPPING = re.compile(r"^[\s<\"'\u200b-\u200f\u202a-\u202e\ufeff]+|[\s>\"'\u200b-\u200f\u202a-\u202e]+$")
_MAX_NAME_LENGTH = 100
_OWN_LISTS = {"WL": "Watch later", "LL": "Liked videos", "LM": "Liked music"}
_EXAMPLE = "such as https://www.youtube.com/@name"


def video_url(video_id: str) -> str:
    return f"{SITE}/watch?v={video_id}"


def parse(text: str, kind: SourceKind | None = None) -> SourceAddress:
    """Parse a pasted address.

    A video within a playlist means the video, unless `kind` asks for the playlist.
    """
    address = _match_path(*_split(text), kind)
    if kind and address.kind != kind:
        raise ContentFault(f"That is the address of a {address.kind}, not of a {kind}.")
    return address


def _split(text: str) -> tuple[list[str], dict[str, str]]:
    text = _WRAPPING.sub("", text)
    if not text:
        raise ContentFault(f"Give the address of a channel, a playlist or a video, {_EXAMPLE}.")
    if text.startswith("@"):
        text = f"{SITE}/{text}"
    not_youtube = ContentFault(f"That is not a YouTube address, {_EXAMPLE}.")
    try:
        url = urlsplit(text if re.match(r"(\w+:)?//", text) else f"//{text}")
        is_plain = url.scheme in ("", "http", "https") and url.port in (None, 80, 443) and not url.username
    except ValueError:
        raise not_youtube from None
    host = (url.hostname or "").rstrip(".")
    if not is_plain or not _HOSTS.fullmatch(host):
        raise not_youtube
    if re.search(r"\s(https?://|@|(www\.)?youtu)", text):
        raise ContentFault("Give one address at a time.")
    path = [unquote(part) for part in url.path.split("/") if part]
    query = dict(reversed(parse_qsl(url.query.replace("&amp;", "&"))))
    return ["v", *path] if host.endswith("youtu.be") else path, query


def _match_path(path: list[str], query: dict[str, str], kind: SourceKind | None) -> SourceAddress:
    match path:
        case ["playlist"] | ["embed", "videoseries"] | ["embed"] if "list" in query:
            return _playlist(query["list"])
        case ["watch" | "v" | "embed" | "shorts" | "live", *_] if kind == "playlist" and "list" in query:
            return _playlist(query["list"])
        case ["watch"] if "v" in query:
            return _video(query["v"])
        case ["watch"] if "list" in query:
            return _playlist(query["list"])
        case ["watch" | "v" | "embed" | "shorts" | "live", video_id]:
            return _video(video_id)
        case ["channel", channel_id, *_]:
            return SourceAddress("channel", f"{SITE}/channel/{_id(channel_id, 'channel')}")
        case ["c" | "user" as style, name, *_]:
            return SourceAddress("channel", f"{SITE}/{style}/{_name(name)}")
        case [handle, *_] if handle.startswith("@"):
            return SourceAddress("channel", f"{SITE}/@{_name(handle[1:])}")
    raise ContentFault("That YouTube address names no channel, playlist or video.")


def _video(video_id: str) -> SourceAddress:
    # Sharing appends "?si=…" or "&t=…" without looking at what is there.
    return SourceAddress("video", video_url(_id(re.split(r"[?&]", video_id)[0], "video")))


def _playlist(playlist_id: str) -> SourceAddress:
    if playlist_id in _OWN_LISTS:
        raise ContentFault(
            f"“{_OWN_LISTS[playlist_id]}” is private to one account: copy its videos to a playlist instead."
        )
    # YouTube Music's own playlists begin like a mix, but have an end.
    if playlist_id.startswith("RD") and not playlist_id.startswith("RDCLAK"):
        raise ContentFault("That is a mix, which YouTube makes up as it plays and which has no end.")
    return SourceAddress("playlist", f"{SITE}/playlist?list={_id(playlist_id, 'playlist')}")


def _id(text: str, kind: SourceKind) -> str:
    if not ID.fullmatch(text):
        raise ContentFault(f"The {kind}'s id in that address is not valid: copy the address again.")
    return text


def _name(name: str) -> str:
    """Check a channel's name, and put it in lower case because YouTube ignores its case."""
    is_valid = all(letter in "._-·" or unicodedata.category(letter)[0] in "LMN" for letter in name)
    if not is_valid or not name.strip(".") or len(name) > _MAX_NAME_LENGTH:
        raise ContentFault("A channel's name has only letters, digits, dots, dashes and underscores.")
    return quote(unicodedata.normalize("NFC", re.sub(r"[A-Z]+", lambda found: found[0].lower(), name)))
