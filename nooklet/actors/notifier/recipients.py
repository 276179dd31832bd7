"""Changes to the notifier's recipients, which are notification targets and media servers.

A recipient that is edited is tried again at once, with whatever waits for it.
"""

from msgspec.structs import replace

from nooklet.actors.checks import CheckResult
from nooklet.actors.notifier import retries
from nooklet.runtime.database import Database, Transaction
from nooklet.store import notifications
from nooklet.store.notifications import LastTry, MediaServer, NotificationTarget, RecipientTable
from nooklet.store.vault import Vault


def save_target(tx: Transaction, vault: Vault, target: NotificationTarget) -> NotificationTarget:
    if target.id:
        _retry_now(tx, "notification_targets", target.id, target.last_try)
    return notifications.save_target(tx, vault, target)


def remove_target(tx: Transaction, target_id: int) -> None:
    notifications.remove_target(tx, target_id)


def remove_targets_of_user(tx: Transaction, user_id: int) -> None:
    notifications.remove_targets(tx, user_id)


def save_media_server(tx: Transaction, vault: Vault, server: MediaServer) -> MediaServer:
    """Add or update a media server. Any edit clears its last try."""
    if server.id:
        _retry_now(tx, "media_servers", server.id, LastTry())
    return notifications.save_media_server(tx, vault, replace(server, last_try=LastTry()))


def remove_media_server(tx: Transaction, server_id: int) -> None:
    notifications.remove_media_server(tx, server_id)


async def record_test(database: Database, table: RecipientTable, row_id: int, result: CheckResult) -> None:
    """Store the result of a test as the recipient's last try."""

    def commit(tx: Transaction) -> None:
        retry_at = notifications.retry_state(tx.db, table, row_id).retry_at
        trouble = None if result.ok else result.finding
        notifications.record_try(tx, table, row_id, LastTry(tx.now, trouble, retry_at))
        if not trouble:
            retries.send_now(tx, table, row_id)

    await database.write(commit)


def _retry_now(tx: Transaction, table: RecipientTable, row_id: int, last_try: LastTry) -> None:
    notifications.record_try(tx, table, row_id, last_try)
    retries.send_now(tx, table, row_id)
