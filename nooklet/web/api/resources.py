"""TODO: what this module is for."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from nooklet.actors.checks import CheckResult
from nooklet.runtime.database import Transaction
from nooklet.store import audit
from nooklet.store.config import SettingsEntry
from nooklet.web import access
from nooklet.web.api.replies import not_found
from nooklet.web.context import application

T = TypeVar("T")


class Outcome(Struct):
    """What a test found."""

    ok: bool
    finding: str
    remedy: str | None

    @classmethod
    def of(cls, check: CheckResult) -> "Outcome":
        return cls(check.ok, check.finding, check.remedy)


async def change_settings(action: str, work: Callable[[Transaction], tuple[T, str]]) -> T:
    """`work` returns its result, and the detail for the audit trail: empty if nothing changed."""
    user_id = access.caller().user_id

    def commit(tx: Transaction) -> T:
        result, detail = work(tx)
        if detail:
            audit.record(tx, user_id, action, detail)
        return result

    return await application().configuration.change(commit)


def changed_fields(before: Struct, after: Struct) -> list[str]:
    """The fields' names, and not their values: those may be secret."""
    return [name for name, value in asdict(after).items() if value != getattr(before, name)]


def find(entries: Iterable[SettingsEntry[T]], entry_id: str, what: str) -> SettingsEntry[T]:
    for entry in entries:
        if entry.id == entry_id:
            return entry
    raise not_found(what)


def describe_values(values: Mapping[str, object]) -> str:
    """For the audit trail, of values that are no secret."""
    return "\n".join(f"{name}: {msgspec.json.encode(value).decode()}" for name, value in values.items())
