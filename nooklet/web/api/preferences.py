"""`/api/preferences`: the single settings, such as the speed limit and the categories."""

import contextlib
import ipaddress
import re
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace
from quart import Blueprint

from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import config
from nooklet.store.config import Preferences
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api import resources, validation
from nooklet.web.api.replies import replies
from nooklet.web.api.validation import MAX_ENTRIES, Name, Text, clean_text

routes = Blueprint("preferences", __name__, url_prefix="/api/preferences")
MAX_HISTORY_DAYS = 10_000


class PreferencesChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """A change to the preferences.

    `speed_limit` is in bytes a second, and 0 is none, as it is for `quarantine_days`.

    A list replaces the stored one.
    """

    speed_limit: Annotated[int, Meta(ge=0, le=1 << 40)] | UnsetType = UNSET
    categories: Annotated[list[Name], Meta(max_length=MAX_ENTRIES)] | UnsetType = UNSET
    allowed_hosts: Annotated[list[Text], Meta(max_length=MAX_ENTRIES)] | UnsetType = UNSET
    park_interrupted: bool | UnsetType = UNSET
    history_days: Annotated[int, Meta(ge=30, le=MAX_HISTORY_DAYS)] | UnsetType = UNSET
    quarantine_days: Annotated[int, Meta(ge=0, le=10_000)] | UnsetType = UNSET


@routes.get("")
@access.admin_only
@replies(Preferences)
async def show() -> Preferences:
    """Show the preferences in force."""
    return application().settings.preferences


@routes.patch("")
@access.admin_only
@replies(Preferences)
async def edit(data: PreferencesChange) -> Preferences:
    """Change the fields that are given."""
    values = validation.given_fields(data)
    for name, parse in (("categories", parse_category), ("allowed_hosts", _parse_host)):
        if name in values:
            values[name] = tuple(dict.fromkeys(parse(text) for text in values[name] if text.strip()))

    def work(tx: Transaction) -> tuple[Preferences, str]:
        old = config.load_preferences(tx.db)
        return replace(old, **values), resources.change_preferences(tx, old, values)

    return await resources.change_settings("preferences.changed", work)


def parse_category(text: str) -> str:
    name = clean_text(text, "A category")
    if len(name) > 100:
        raise ConfigurationFault("A category's name is over the limit of 100 characters.")
    if re.search(r'^\.|[/\\:*?"<>|,]', name):
        raise ConfigurationFault(
            f"The category {name} names a folder, so it cannot begin with a dot,"
            ' or hold a comma or any of / \\ : * ? " < > |.'
        )
    return name


def _parse_host(text: str) -> str:
    """Return a host's name or IP address. Of a pasted URL, only the host counts."""
    text = clean_text(text, "A host")
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(text))
    with contextlib.suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"//{text}")
        is_network = not parts.scheme and parts.path.strip("/").isdecimal()
        if not is_network and re.fullmatch(r"[\w.:-]{1,253}", host := parts.hostname or ""):
            return host
    raise ConfigurationFault(
        "Each allowed host must be one name or address, such as nas.local or 192.168.1.5."
    )
