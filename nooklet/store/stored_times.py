"""What a jump of the wall clock does to each stored time. A time that is not listed here is a fact.

After a jump back, every wait keeps the length that it had left. After a jump forward, Nooklet's own
waits are over, which costs one early try; the cooldowns and quotas of other services, and logins, run on.
"""

import apsw
from msgspec.structs import replace

from nooklet.releases.plans.model import RequestPlan, Standing, Want
from nooklet.store import requests

# When something is tried next.
WAITS = (
    "messages.due_at",
    "downloads.retry_at",
    "notification_targets.retry_at",
    "media_servers.retry_at",
    "youtube_sources.next_sync_at",
    "youtube_videos.captions_retry_at",
    "youtube_downloads.retry_at",
)
# Until when another service must be left alone.
COOLDOWNS = ("indexer_limits.resting_until", "indexer_limits.count_holds_until", "youtube_cooling.until")
# When something was last done that is done at intervals.
LAST_DONE = (
    "holdings.swept_at",
    "titles.refreshed_at",
    "titles.fetched_at",
    "youtube_sources.listed_at",
    "youtube_videos.captions_missed_at",
    "notification_targets.tried_at",
    "media_servers.tried_at",
    "api_keys.last_used_at",
)
# When something began that expires.
LIFETIMES = ("logins.last_used_at", "indexer_calls.at", "indexer_limits.counted_at")


def move(db: apsw.Connection, before: float, after: float) -> None:
    """Adjust the stored times to a jump of the clock from `before` to `after`."""

    def update(columns: tuple[str, ...], value: str, later_than: float) -> None:
        for table, column in (each.split(".") for each in columns):
            db.execute(
                f"UPDATE {table} SET {column} = {value.format(column)} WHERE {column} > :later_than",
                {"jump": after - before, "after": after, "later_than": later_than},
            )

    if after > before:
        update(COOLDOWNS, "{} + :jump", before)
        update(LIFETIMES, "{} + :jump", 0)
    else:
        update(WAITS + COOLDOWNS, "max({} + :jump, :after)", after)  # which keeps messages in their order
        update(LAST_DONE + LIFETIMES, "min({} + :jump, :after)", after)
        requests.revise_open_plans(db, lambda plan: _moved_back(plan, before, after), after)


def last_seen(db: apsw.Connection) -> float | None:
    """Return the clock's last saved reading. Failing that, as after an upgrade, the newest record tells."""
    saved: float | None = db.execute("SELECT last_seen FROM clock").get
    if saved is not None:
        return saved
    columns = (each.split(".") for each in (*LAST_DONE, *LIFETIMES, "audit.at", "last_round.at"))
    newest = (db.execute(f"SELECT max({column}) FROM {table}").get for table, column in columns)
    return max(filter(None, newest), default=None)


def _moved_back(plan: RequestPlan, before: float, after: float) -> RequestPlan:
    def moved(time: float) -> float:
        return max(time + after - before, after) if time > after else time

    def moved_want(want: Want) -> Want:
        return want if want.standing is Standing.UNAIRED else replace(want, due_at=moved(want.due_at))

    return replace(
        plan,
        pack=plan.pack and moved_want(plan.pack),
        wants=tuple(map(moved_want, plan.wants)),
        outage_until=moved(plan.outage_until),
    )
