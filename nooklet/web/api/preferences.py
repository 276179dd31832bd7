"""`/api/preferences`: single settings."""

import contextlib
import ipaddress
import re
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace
from quart import Blueprint
from quart_schema import validate_request

from nooklet.runtime.faults import ConfigurationFault
from nooklet.runtime.transaction import Transaction
from nooklet.store import preferences
from nooklet.store.preferences import Preferences
from nooklet.web import access
from nooklet.web.api import changes
from nooklet.web.api.changes import MOST_ENTRIES, Name, Text, tidy
from nooklet.web.api.replies import replies
from nooklet.web.context import tree

routes = Blueprint("preferences", __name__, url_prefix="/api/preferences")
LONGEST_HISTORY = 10_000  # days


class PreferencesChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """`speed_limit` is in bytes a second, and 0 is none, as it is for `quarantine_days`.

    A list replaces the stored one."""

    speed_limit: Annotated[int, Meta(ge=0, le=1 << 40)] | UnsetType = UNSET
    categories: Annotated[list[Name], Meta(max_length=MOST_ENTRIES)] | UnsetType = UNSET
    allowed_hosts: Annotated[list[Text], Meta(max_length=MOST_ENTRIES)] | UnsetType = UNSET
    park_interrupted: bool | UnsetType = UNSET
    history_days: Annotated[int, Meta(ge=30, le=LONGEST_HISTORY)] | UnsetType = UNSET
    quarantine_days: Annotated[int, Meta(ge=0, le=10_000)] | UnsetType = UNSET


@routes.get("")
@access.admin_only
@replies(Preferences)
async def show() -> Preferences:
    """The preferences in force."""
    return tree().settings.preferences


@routes.patch("")
@access.admin_only
@validate_request(PreferencesChange)
@replies(Preferences)
async def edit(data: PreferencesChange) -> Preferences:
    """Change the fields that are given."""
    values = changes.given(data)
    for name, read in (("categories", category_from), ("allowed_hosts", _host)):
        if name in values:
            values[name] = tuple(dict.fromkeys(read(text) for text in values[name] if text.strip()))

    def work(tx: Transaction) -> tuple[Preferences, str]:
        old = preferences.load(tx.db)
        new = replace(old, **values)
        changed = {name: values[name] for name in changes.differences(old, new)}
        preferences.change(tx, **changed)
        return new, changes.describe(changed)

    return await changes.change("preferences.changed", work)


def category_from(text: str) -> str:
    name = tidy(text, "A category")
    if len(name) > 100:
        raise ConfigurationFault("A category's name is over the limit of 100 characters.")
    if re.search(r'^\.|[/\\:*?"<>|,]', name):
        raise ConfigurationFault(
            f"The category {name} names a folder, so it cannot begin with a dot,"
            ' or hold a comma or any of / \\ : * ? " < > |.'
        )
    return name


def _host(text: str) -> str:
    """Of a pasted address, only the host counts."""
    text = tidy(text, "A host")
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
