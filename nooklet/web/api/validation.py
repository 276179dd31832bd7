"""What the routes that change a setting share."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

from msgspec import UNSET, Meta, Struct
from msgspec.structs import asdict

from nooklet.actors import checks
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import ROOTS_VARIABLE, Settings
from nooklet.web.api.replies import ApiError

T = TypeVar("T")
Name = Annotated[str, Meta(max_length=100)]
Text = Annotated[str, Meta(max_length=1000)]
MAX_ENTRIES = 100
_LONGEST_TEXT = 4096
_UNSPEAKABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def given_fields(request: Struct) -> dict[str, Any]:
    return {name: value for name, value in asdict(request).items() if value is not UNSET}


def require_unlocked(variable: str | None) -> None:
    if variable:
        raise ApiError(409, "locked", f"This is set by {variable}, so change it there and restart Nooklet.")


def require_below_limit(count: int, what: str) -> None:
    if count >= MAX_ENTRIES:
        raise ConfigurationFault(f"Nooklet keeps at most {MAX_ENTRIES} {what}.")


def clean_text(text: str, what: str) -> str:
    if not (text := text.strip()):
        raise ConfigurationFault(f"{what} is empty.")
    if len(text) > _LONGEST_TEXT:
        raise ConfigurationFault(f"{what} is over the limit of {_LONGEST_TEXT:,} characters.")
    if _UNSPEAKABLE.search(text):
        raise ConfigurationFault(f"{what} has a control character in it.")
    return text


def parse_folder(text: str) -> Path:
    """File managers copy a path with quotes round it."""
    path = os.path.expanduser(clean_text(text.strip().strip("\"'"), "The folder's path"))
    if not os.path.isabs(path):
        raise ConfigurationFault(f"{path} is a relative path: give the whole one, beginning with /.")
    return Path(os.path.normpath(path))


def parse_address(pasted: str, usual_port: int, *, pages: str) -> str:
    """People paste the address of one of a service's `pages`, which is a pattern, or type only its host."""
    pasted = clean_text(pasted, "The address")
    try:
        parts = urlsplit(pasted if "://" in pasted else f"http://{pasted}")
        port = f":{usual_port}" if parts.port is None and "://" not in pasted else ""
        if parts.scheme in ("http", "https") and parts.hostname and not re.search("[@ ]", parts.netloc):
            path = re.sub(f"{pages}$", "", parts.path).rstrip("/")
            return f"{parts.scheme}://{parts.netloc.lower()}{port}{path}"
    except ValueError:
        pass
    raise ConfigurationFault(f"The address must look like http://host:{usual_port}.")


async def require_approved_destinations(before: Settings, after: Settings) -> None:
    """A change may not put a destination outside the approved roots, nor take its root away."""
    paths = {shelf.id: shelf.path for shelf in before.destination_folders}
    for shelf in after.destination_folders:
        if await checks.roots_containing(shelf.path, after):
            continue
        if paths.get(shelf.id) != shelf.path:
            where = ROOTS_VARIABLE if after.media_roots else "the media folders under Storage"
            raise ConfigurationFault(
                f"{shelf.path} is outside the approved media folders: add it to {where}."
            )
        if await checks.roots_containing(shelf.path, before):
            raise ConfigurationFault(
                f"That would leave the destination {shelf.name} outside the approved media folders."
            )
