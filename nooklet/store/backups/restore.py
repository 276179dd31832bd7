"""Restores a backup into the data folder. Blocking."""

import itertools
import os
import time
from pathlib import Path
from typing import NamedTuple

from nooklet.library import quarantine as on_disk
from nooklet.library.quarantine import RECEIPT_FILE, QuarantineReceipt
from nooklet.runtime import durable
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ConfigurationFault
from nooklet.runtime.messages import Router
from nooklet.store import migrations, quarantine
from nooklet.store.backups import archive, create, swap
from nooklet.store.backups.swap import NEW, REPLACED, RESTORING
from nooklet.store.data_folder import DATABASE_FILE, AlreadyRunning, connect, locked
from nooklet.store.migrations import checked
from nooklet.store.vault import Vault
from nooklet.store.youtube import tools


class RestoreResult(NamedTuple):
    """When the restored backup was made, and where the data that it replaced was put."""

    made_at: float
    replaced: Path | None  # the folder of what was there before


def restore_backup(backup: Path, folder: Path, now: float) -> RestoreResult:
    """Restore `backup`. Nothing in `folder` moves until it is verified, and opens with this version."""
    if not backup.is_file():
        raise ConfigurationFault(f"There is no file {backup}.")
    try:
        with create.as_faults(f"restore {backup}"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(folder), create.locked_for_backup(folder):
                swap.give_to_owner(folder / "lock", folder)
                swap.finish(folder)
                aside = _free_name(folder, now)
                manifest = _prepare(backup, folder, aside.name, now)
                swap.finish(folder)
    except AlreadyRunning:
        raise AlreadyRunning(f"Nooklet is running on {folder}: stop it, and then restore.") from None
    return RestoreResult(manifest.made_at, aside if aside.exists() else None)


def _free_name(folder: Path, now: float) -> Path:
    stem = REPLACED + time.strftime("%Y%m%d-%H%M%S", time.localtime(now))
    names = (folder / (stem + f".{count}" * (count > 1)) for count in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _prepare(backup: Path, folder: Path, aside: str, now: float) -> archive.BackupManifest:
    with create.scratch((folder / RESTORING).with_suffix(".unchecked")) as staging:
        for name in (NEW, aside):
            (staging / name).mkdir(mode=0o700)
        manifest = archive.unpack(backup, staging / NEW)
        with connect(staging / NEW / DATABASE_FILE) as db:
            checked.migrate(db, Vault.open(staging / NEW, create=False), migrations.scripts())
            with db:
                _catch_up(Transaction(db, now, Router()), folder)
        for path in (*staging.rglob("*"), staging):
            swap.give_to_owner(path, folder)
            durable.sync(path)
        staging.rename(folder / RESTORING)
        durable.sync(folder)
    return manifest


def _catch_up(tx: Transaction, folder: Path) -> None:
    """Bring the restored records in line with what has changed on the disk since the backup."""
    # The finished folder of a download that was being removed may be another download's by now.
    tx.db.execute("UPDATE downloads SET folder = NULL WHERE state = 'removing'")
    # A restore or a deletion that was under way has ended since, and its files may be others by now.
    tx.db.execute("DELETE FROM restore_plans; UPDATE quarantine SET deleting_for = NULL")
    # Files that came since. The janitor enters corrupt archives itself, and replaced videos after a scan.
    for path in folder.glob(f"quarantine/*/{RECEIPT_FILE}"):
        receipt = on_disk.read_receipt(path, QuarantineReceipt)
        if receipt and not receipt.sha256 and on_disk.path_of(receipt, folder / "quarantine").exists():
            quarantine.add(tx, quarantine.QuarantineItem.of(receipt))
    if (update := tools.load_update(tx.db).folder) and not (tools.updates_dir(folder) / update).exists():
        tools.save_update(tx, tools.YtDlpUpdate())
