"""Checks and parsers for what people type in Settings. Their errors are sentences for those people."""

import os
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import UNSET, Meta, Struct
from msgspec.structs import asdict

from nooklet.actors import checks
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import ROOTS_VARIABLE, Settings
from nooklet.web.api.replies import ApiError

Name = Annotated[str, Meta(max_length=100)]
Text = Annotated[str, Meta(max_length=1000)]
MAX_ENTRIES = 100
_MAX_TEXT_LENGTH = 4096
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def given_fields(request: Struct) -> dict[str, Any]:
    """Return the fields that a request's body sets."""
    return {name: value for name, value in asdict(request).items() if value is not UNSET}


def require_unlocked(variable: str | None) -> None:
    """Refuse to change a setting that an environment variable sets."""
    if variable:
        raise ApiError(409, "locked", f"This is set by {variable}, so change it there and restart Nooklet.")


def require_below_limit(count: int, what: str) -> None:
    if count >= MAX_ENTRIES:
        raise ConfigurationFault(f"Nooklet keeps at most {MAX_ENTRIES} {what}.")


def clean_text(text: str, what: str) -> str:
    """Strip a text, and refuse one that is empty, too long or has a control character. `what` names it."""
    if not (text := text.strip()):
        raise ConfigurationFault(f"{what} is empty.")
    if len(text) > _MAX_TEXT_LENGTH:
        raise ConfigurationFault(f"{what} is over the limit of {_MAX_TEXT_LENGTH:,} characters.")
    if _CONTROL_CHARACTER.search(text):
        raise ConfigurationFault(f"{what} has a control character in it.")
    return text


def parse_folder(text: str) -> Path:
    """Return an absolute path, without the quotes that file managers put round a copied one."""
    path = os.path.expanduser(clean_text(text.strip().strip("\"'"), "The folder's path"))
    if not os.path.isabs(path):
        raise ConfigurationFault(f"{path} is a relative path: give the whole one, beginning with /.")
    return Path(os.path.normpath(path))


def parse_address(pasted: str, default_port: int, *, pages: str) -> str:
    """Return a service's base URL, from only its host or from the address of a page that `pages` matches."""
    pasted = clean_text(pasted, "The address")
    try:
        parts = urlsplit(pasted if "://" in pasted else f"http://{pasted}")
        port = f":{default_port}" if parts.port is None and "://" not in pasted else ""
        if parts.scheme in ("http", "https") and parts.hostname and not re.search("[@ ]", parts.netloc):
            path = re.sub(f"{pages}$", "", parts.path).rstrip("/")
            return f"{parts.scheme}://{parts.netloc.lower()}{port}{path}"
    except ValueError:
        pass
    raise ConfigurationFault(f"The address must look like http://host:{default_port}.")


async def require_approved_destinations(before: Settings, after: Settings) -> None:
    """Refuse a change that puts a destination outside the approved media folders, or takes its one away."""
    paths = {destination.id: destination.path for destination in before.destination_folders}
    for destination in after.destination_folders:
        if await checks.roots_containing(destination.path, after):
            continue
        if paths.get(destination.id) != destination.path:
            where = ROOTS_VARIABLE if after.media_roots else "the media folders under Storage"
            raise ConfigurationFault(
                f"{destination.path} is outside the approved media folders: add it to {where}."
            )
        if await checks.roots_containing(destination.path, before):
            raise ConfigurationFault(
                f"That would leave the destination {destination.name} outside the approved media folders."
            )
