"""The notifier's actor, which runs in the main process.

It copies each event into the outbox of every target or media server that should hear of it, and then empties
each outbox with a `SendPending`. So each recipient has its own retries, and nothing slow ever runs under a
download's subject.
"""

import contextlib
import logging
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import get_args

import trio

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import (
    Announcement,
    DownloadFailed,
    DownloadImported,
    LibraryChanged,
    ScanOnMediaServer,
    SendNotification,
    SendPending,
)
from nooklet.actors.notifier import events, retries
from nooklet.actors.notifier.protocol import (
    LONGEST_HEADING,
    LONGEST_TEXT,
    NotificationOrder,
    NotificationRejected,
    NotificationReply,
    NotificationText,
)
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import MINUTE
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, ConfigurationFault, Fault, InfrastructureFault
from nooklet.runtime.link import LinkBroken, spawn
from nooklet.runtime.messages import Delivery, Lane
from nooklet.store import downloads, imports, notifications, users
from nooklet.store.connection import Store

SEND_TIMEOUT = MINUTE  # for one notification, with the start of its process
USUAL_TIME = 2.0  # a process that takes longer is waiting for its service, and lets the next one start
MOST_SENT_SINGLY = 10

Trigger = (
    Announcement | DownloadImported | DownloadFailed | LibraryChanged | SendNotification | ScanOnMediaServer
)

log = logging.getLogger(__name__)


class Notifier(Actor[Trigger | SendPending]):
    """Delivers notifications to users' targets, and scan requests to media servers."""

    lane = Lane(
        "notifier",
        accepts=(*get_args(Trigger), SendPending),
        concurrency=1000,  # a recipient has one at a time, and must not wait for another's
    )

    def __init__(self, store: Store, configuration: Configuration) -> None:
        super().__init__(store.database)
        self._vault, self._configuration = store.vault, configuration
        self._processes, self._start_slots = trio.CapacityLimiter(12), trio.Semaphore(2)
        self._retries = trio.CapacityLimiter(2)  # so targets that are down leave the processes to the others

    async def handle(self, delivery: Delivery[Trigger | SendPending]) -> None:
        if isinstance(message := delivery.message, SendPending):
            send = self._scan_on_server if message.table == "media_servers" else self._notify_target
            await send(delivery, message.row_id)
            return

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            self._fan_out(tx, message)

        await self.database.write(commit)

    def give_up(self, tx: Transaction, message: Trigger | SendPending, error: str) -> None:
        if isinstance(message, SendPending):
            fault = ConfigurationFault("Sending crashed again and again; the log has the details.")
            retries.record_try(tx, message.table, message.row_id, fault, retry=True)

    async def notify(self, user_id: int, url: str, note: NotificationText | None) -> str:
        """Send `note` with that user's rights, or only check `url` if it is None.

        Returns the service's name, or raises a Fault.
        """
        user = await self.database.read(lambda db: users.get(db, user_id))
        allowed_hosts = self._configuration.current.preferences.allowed_hosts
        order = NotificationOrder(url, note, bool(user and user.is_admin), allowed_hosts)
        async with self._processes:
            reply = await self._run_process(order)
        if isinstance(reply, NotificationRejected):
            fault = InfrastructureFault if reply.cause is Cause.INFRASTRUCTURE else ConfigurationFault
            raise fault(reply.reason)
        return reply.service

    async def _run_process(self, order: NotificationOrder) -> NotificationReply:
        """Run one child process for the order. It returns a failure, since the nursery would wrap a Fault."""

        async def hold_start_slot(task_status: trio.TaskStatus[None]) -> None:
            async with self._start_slots:
                task_status.started()
                await trio.sleep(USUAL_TIME)

        reply: NotificationReply
        async with trio.open_nursery() as nursery:
            await nursery.start(hold_start_slot)
            try:
                with trio.fail_after(SEND_TIMEOUT):
                    async with spawn("nooklet.actors.notifier.process") as link:
                        await link.send(order)
                        reply = await link.receive(NotificationReply)
            except (trio.TooSlowError, LinkBroken, Fault) as error:
                why = f" in {SEND_TIMEOUT:.0f} s" if isinstance(error, trio.TooSlowError) else f": {error}"
                reply = NotificationRejected(Cause.INFRASTRUCTURE, f"The notification did not go out{why}.")
            nursery.cancel_scope.cancel()
        return reply

    async def _notify_target(self, delivery: Delivery[Trigger | SendPending], target_id: int) -> None:
        """Send the oldest notification, or one digest of all that have piled up."""
        target, pending, retry = await self.database.read(
            lambda db: (
                notifications.get_target(db, self._vault, target_id),
                notifications.pending_notifications(db, target_id),
                notifications.retry_state(db, "notification_targets", target_id),
            )
        )
        if not target or not target.enabled or not pending:
            await self.database.write(lambda tx: notifications.remove_notifications(tx, pending))
            return
        sent = pending if retry.failures or len(pending) > MOST_SENT_SINGLY else pending[:1]
        first = sent[0]
        note = events.digest(sent) if sent[1:] else NotificationText(first.topic, first.heading, first.text)
        fault = None
        try:
            async with self._retries if retry.retry_at else contextlib.nullcontext():
                await self.notify(target.user_id, target.url, note)
        except Fault as error:
            log.warning("%s", fault := error)

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            notifications.remove_notifications(tx, () if fault else sent)
            retries.record_try(tx, "notification_targets", target_id, fault, retry=bool(fault))
            if not fault and len(sent) < len(pending):
                retries.send_soon(tx, "notification_targets", target_id)

        await self.database.write(commit)

    async def _scan_on_server(self, delivery: Delivery[Trigger | SendPending], server_id: int) -> None:
        from nooklet.actors.notifier import scans  # httpx is large, and many never need it

        server, folders = await self.database.read(
            lambda db: (
                notifications.get_media_server(db, self._vault, server_id),
                notifications.pending_scans(db, server_id),
            )
        )
        if not server or not server.enabled or not folders:
            await self.database.write(lambda tx: notifications.remove_scans(tx, folders))
            return
        done, fault = set[int](), None
        try:
            await scans.scan(server, folders, done)
        except Fault as error:
            log.warning("%s", fault := error)
            # The path mapping works, so the other folders are not this server's.
            if done and isinstance(fault, retries.NoLibraryForFolder):
                done.update(folders)

        def commit(tx: Transaction) -> None:
            tx.ack(delivery)
            notifications.remove_scans(tx, done)
            retries.record_try(tx, "media_servers", server_id, fault, retry=len(done) < len(folders))

        await self.database.write(commit)

    def _fan_out(self, tx: Transaction, message: Trigger) -> None:
        """Fill the outbox of each recipient that the message concerns."""
        db, vault = tx.db, self._vault
        match message:
            case Announcement():
                self._announce(tx, message)
            case LibraryChanged(paths):
                self._ask_for_scans(tx, paths)
            case DownloadImported(download_id):
                targets = [file.target for file in imports.files_of_download(db, download_id)]
                self._ask_for_scans(tx, targets)
                download = downloads.get(db, download_id)
                if targets and download and download.request_id is None:
                    self._announce(tx, events.download_imported(download.user_id, download.name))
            case DownloadFailed(download_id):
                row = downloads.get(db, download_id)
                if row and row.request_id is None and row.state is downloads.DownloadState.FAILED:
                    self._announce(tx, events.download_failed(row.user_id, row.name, row.reason))
            # Version 0.1.0 may have left these two in the mailbox.
            case SendNotification() if notifications.get_target(db, vault, message.target_id):
                _add_notification(tx, message.target_id, message.topic, message.heading, message.text)
            case ScanOnMediaServer(row_id, folder) if notifications.get_media_server(db, vault, row_id):
                self._add_scans(tx, row_id, [folder])

    def _announce(self, tx: Transaction, message: Announcement) -> None:
        for target in notifications.targets_of_user(tx.db, self._vault, message.user_id):
            if target.enabled and message.topic in target.topics:
                _add_notification(tx, target.id, message.topic, message.heading, message.text)

    def _ask_for_scans(self, tx: Transaction, paths: Sequence[str]) -> None:
        for server in notifications.media_servers(tx.db, self._vault):
            if server.enabled and paths:
                self._add_scans(tx, server.id, (str(PurePosixPath(path).parent) for path in paths))

    def _add_scans(self, tx: Transaction, server_id: int, folders: Iterable[str]) -> None:
        roots = [str(each.path) for each in self._configuration.current.destination_folders]
        notifications.add_scans(tx, server_id, folders, roots)
        retries.send_soon(tx, "media_servers", server_id)


def _add_notification(tx: Transaction, target_id: int, topic: str, heading: str, text: str) -> None:
    notifications.add_notification(tx, target_id, topic, heading[:LONGEST_HEADING], text[:LONGEST_TEXT])
    retries.send_soon(tx, "notification_targets", target_id)
