"""`/api/notifications`: where the caller's own notifications go."""

import dataclasses
import re
from typing import Annotated, get_args

import apsw
from msgspec import Meta, Struct
from quart import Blueprint

from nooklet.actors.checks import CheckResult
from nooklet.actors.notifier import recipients
from nooklet.actors.notifier.protocol import NotificationText
from nooklet.actors.notifier.topics import Topic
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault, Fault
from nooklet.store import notifications
from nooklet.store.notifications import LastTry, NotificationTarget
from nooklet.web.api.resources import Outcome, SettingsResource, change_settings
from nooklet.web.api.validation import Name, clean_text

routes = Blueprint("notifications", __name__, url_prefix="/api/notifications")
_MAX_TARGETS = 20
_TEST_NOTIFICATION = NotificationText("test", "A test from Nooklet", "Your notifications will arrive here.")


class TargetItem(Struct):
    """A notification target, without its URL."""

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
    """A notification target to add, or a change to one.

    A field that is absent or null keeps its value. A new target needs an Apprise `url`.
    """

    name: Name | None = None
    url: Annotated[str, Meta(max_length=4000)] | None = None
    topics: list[Topic] | None = None
    enabled: bool | None = None


class TargetDraft(TargetFields, kw_only=True):
    """A notification target to test without saving it.

    With an `id`, an absent `url` is that target's.
    """

    id: int | None = None


class TargetResource(SettingsResource[NotificationTarget]):
    """The caller's notification targets. Apprise must accept a URL before it is saved."""

    noun, audit_name = "target", "notification"
    item_model, list_model, draft_model = TargetItem, TargetList, TargetDraft
    add_model = edit_model = TargetFields
    open_to_users = ("listing", "add", "edit", "remove", "test", "test_draft")

    def load(self, db: apsw.Connection) -> list[NotificationTarget]:
        return notifications.targets_of_user(db, self.app.store.vault, self.caller.user_id)

    def require_room(self, count: int) -> None:
        if count >= _MAX_TARGETS:
            raise ConfigurationFault(f"A user may have {_MAX_TARGETS} targets: remove one first.")

    def save(
        self, tx: Transaction, old: NotificationTarget | None, new: NotificationTarget
    ) -> NotificationTarget:
        return recipients.save_target(tx, self.app.store.vault, new)

    def delete(self, tx: Transaction, entry: NotificationTarget) -> None:
        recipients.remove_target(tx, entry.id)

    async def add(self, data: TargetFields) -> Struct:
        service = await self._service_of(url := _parse_url(data.url))
        blank = NotificationTarget(0, self.caller.user_id, service, service, url, get_args(Topic))
        return await self.create(_edited(blank, data))

    async def edit(self, entry_id: int | str, data: TargetFields) -> Struct:
        target = await self.get(entry_id)
        if data.url is not None and (url := _parse_url(data.url)) != target.url:
            service = await self._service_of(url)
            target = dataclasses.replace(target, url=url, service=service, last_try=LastTry())
        target = _edited(target, data)

        def work(tx: Transaction) -> tuple[Struct, str]:
            return self.item(tx.db, self.save(tx, self.find(tx.db, entry_id), target)), target.name

        return await change_settings("notification.changed", work)

    async def test_saved(self, entry: NotificationTarget) -> CheckResult:
        result = await self._send_test(entry.url)
        await recipients.record_test(self.app.database, "notification_targets", entry.id, result)
        return result

    async def test_draft(self, data: TargetDraft) -> Outcome:
        url = (await self.get(data.id)).url if data.id and data.url is None else _parse_url(data.url)
        return Outcome.of(await self._send_test(url))

    async def _service_of(self, url: str) -> str:
        """Have Apprise check a URL and name its service, without sending anything."""
        return await self.app.notifier.notify(self.caller.user_id, url, None)

    async def _send_test(self, url: str) -> CheckResult:
        try:
            service = await self.app.notifier.notify(self.caller.user_id, url, _TEST_NOTIFICATION)
        except Fault as fault:
            return CheckResult(False, str(fault))
        return CheckResult(True, f"A test notification went out through {service}.")


TargetResource.add_routes(
    routes,
    "/<int:target_id>",
    listing="List the caller's targets. Their URLs are never sent back.",
    add="Add a target. Without `topics`, it gets them all.",
    edit="Change a target.",
    remove="Remove a target.",
    test="Send a test notification. The outcome becomes `last_try`.",
    test_draft="Send a test notification to a URL that is not saved.",
)


def _parse_url(text: str | None) -> str:
    """Return an Apprise URL, without the quotes that Apprise's own examples have round it."""
    url = clean_text((text or "").strip().strip("\"'"), "The URL")
    if not re.match(r"[a-z0-9]+://", url, re.I):
        raise ConfigurationFault("An Apprise URL begins with its service, as in ntfys://ntfy.sh/my-topic.")
    return url


def _edited(old: NotificationTarget, data: TargetFields) -> NotificationTarget:
    return dataclasses.replace(
        old,
        name=old.name if data.name is None else clean_text(data.name.strip() or old.service, "The name"),
        topics=old.topics if data.topics is None else tuple(dict.fromkeys(data.topics)),
        enabled=old.enabled if data.enabled is None else data.enabled,
    )
