"""`/api/notifications`: where the caller's own notifications go."""

import dataclasses
import re
from typing import Annotated, get_args

import apsw
from msgspec import Meta, Struct
from quart import Blueprint
from quart_schema import validate_request

from nooklet.actors.messages import Topic
from nooklet.actors.notifier import retries
from nooklet.actors.notifier.protocol import NotificationText
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.store import notifications
from nooklet.store.notifications import LastTry, NotificationTarget
from nooklet.web import access
from nooklet.web.api.replies import Done, not_found, replies
from nooklet.web.api.resources import Outcome, change_settings
from nooklet.web.api.validation import Name, clean_text
from nooklet.web.context import application

routes = Blueprint("notifications", __name__, url_prefix="/api/notifications")
MOST_TARGETS = 20
_TEST = NotificationText("test", "A test from Nooklet", "Your notifications will arrive here.")


class TargetItem(Struct):
    id: int
    name: str
    service: str
    topics: tuple[str, ...]
    enabled: bool
    last_try: LastTry


class TargetList(Struct):
    items: list[TargetItem]
    total: int


class TargetFields(Struct, kw_only=True, forbid_unknown_fields=True):
    """A field that is absent or null keeps its value. A new target needs an Apprise `url`."""

    name: Name | None = None
    url: Annotated[str, Meta(max_length=4000)] | None = None
    topics: list[Topic] | None = None
    enabled: bool | None = None


class TargetDraft(TargetFields, kw_only=True):
    """With an `id`, an absent `url` is that target's."""

    id: int | None = None


@routes.get("")
@replies(TargetList)
async def listing() -> TargetList:
    """The caller's targets. Their URLs are never sent back."""
    user_id, vault = access.caller().user_id, application().store.vault
    own = await application().database.read(lambda db: notifications.targets_of_user(db, vault, user_id))
    return TargetList([_item(target) for target in own], len(own))


@routes.post("")
@validate_request(TargetFields)
@replies(TargetItem, 201)
async def add(data: TargetFields) -> TargetItem:
    """Add a target. Without `topics`, it gets them all."""
    user_id, vault, url = access.caller().user_id, application().store.vault, _url(data.url)
    service = await application().notifier.notify(user_id, url, None)
    target = _revised(NotificationTarget(0, user_id, service, service, url, get_args(Topic)), data)

    def work(tx: Transaction) -> tuple[TargetItem, str]:
        if len(notifications.targets_of_user(tx.db, vault, user_id)) >= MOST_TARGETS:
            raise ConfigurationFault(f"A user may have {MOST_TARGETS} targets: remove one first.")
        return _item(notifications.save_target(tx, vault, target)), target.name

    return await change_settings("notification.added", work)


@routes.patch("/<int:target_id>")
@validate_request(TargetFields)
@replies(TargetItem)
async def edit(target_id: int, data: TargetFields) -> TargetItem:
    """Change a target."""
    running, old = application(), await _own(target_id)
    url = old.url if data.url is None else _url(data.url)
    service = old.service if url == old.url else await running.notifier.notify(old.user_id, url, None)
    last_try = old.last_try if url == old.url else LastTry()
    target = _revised(dataclasses.replace(old, url=url, service=service, last_try=last_try), data)

    def work(tx: Transaction) -> tuple[TargetItem, str]:
        if not notifications.get_target(tx.db, running.store.vault, target_id):
            raise not_found("target")
        notifications.record_try(tx, "notification_targets", target_id, last_try)
        retries.send_now(tx, "notification_targets", target_id)
        return _item(notifications.save_target(tx, running.store.vault, target)), target.name

    return await change_settings("notification.changed", work)


@routes.delete("/<int:target_id>")
@replies(Done)
async def remove(target_id: int) -> Done:
    """Remove a target."""
    target = await _own(target_id)

    def work(tx: Transaction) -> tuple[Done, str]:
        notifications.remove_target(tx, target.id)
        return Done(), target.name

    return await change_settings("notification.removed", work)


@routes.post("/<int:target_id>/test")
@replies(Outcome)
async def test(target_id: int) -> Outcome:
    """Send a test notification. The outcome becomes `last_try`."""
    outcome = await _try_out((await _own(target_id)).url)
    trouble = None if outcome.ok else outcome.finding
    await application().database.write(
        lambda tx: retries.record_test(tx, "notification_targets", target_id, trouble)
    )
    return outcome


@routes.post("/test")
@validate_request(TargetDraft)
@replies(Outcome)
async def test_draft(data: TargetDraft) -> Outcome:
    """Send a test notification to a URL that is not saved."""
    return await _try_out((await _own(data.id)).url if data.id and data.url is None else _url(data.url))


async def _try_out(url: str) -> Outcome:
    try:
        service = await application().notifier.notify(access.caller().user_id, url, _TEST)
    except Fault as fault:
        return Outcome(False, str(fault), None)
    return Outcome(True, f"A test notification went out through {service}.", None)


async def _own(target_id: int) -> NotificationTarget:
    user_id, vault = access.caller().user_id, application().store.vault

    def find(db: apsw.Connection) -> NotificationTarget:
        for target in notifications.targets_of_user(db, vault, user_id):
            if target.id == target_id:
                return target
        raise not_found("target")

    return await application().database.read(find)


def _url(typed: str | None) -> str:
    """Apprise's own examples have quotes round them."""
    url = clean_text((typed or "").strip().strip("\"'"), "The URL")
    if not re.match(r"[a-z0-9]+://", url, re.I):
        raise ConfigurationFault("An Apprise URL begins with its service, as in ntfys://ntfy.sh/my-topic.")
    return url


def _revised(old: NotificationTarget, data: TargetFields) -> NotificationTarget:
    return dataclasses.replace(
        old,
        name=old.name if data.name is None else clean_text(data.name.strip() or old.service, "The name"),
        topics=old.topics if data.topics is None else tuple(dict.fromkeys(data.topics)),
        enabled=old.enabled if data.enabled is None else data.enabled,
    )


def _item(target: NotificationTarget) -> TargetItem:
    return TargetItem(target.id, target.name, target.service, target.topics, target.enabled, target.last_try)
