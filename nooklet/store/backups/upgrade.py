"""The first start of a newer version: back up, migrate, check, and only then let the backup go."""

import logging
from collections.abc import Sequence
from pathlib import Path

import apsw

from nooklet.runtime import durable
from nooklet.runtime.faults import ConfigurationFault, Fault, InfrastructureFault
from nooklet.store.backups import create
from nooklet.store.integrity import DatabaseDamaged
from nooklet.store.migrations import checked
from nooklet.store.vault import Vault

SAFETY_COPY = "before-upgrade.zip"  # one name, so that a container that keeps restarting fills no disk

log = logging.getLogger(__name__)


def upgrade(folder: Path, db: apsw.Connection, vault: Vault, steps: Sequence[str], now: float) -> None:
    """Migrate the database in one transaction, so that a failure or a kill leaves it as it was."""
    log.info("Upgrading the database from schema %d to %d", db.pragma("user_version"), len(steps))
    backup = _back_up(folder, now)
    kept = f"The data is as it was, so the earlier version still runs; {backup} is a backup of it."
    try:
        db.pragma("journal_mode", "wal")  # a restored one is not yet, and `peek_at_schema` rolls nothing back
        checked.migrate(db, vault, steps)
    except (apsw.FullError, apsw.IOError) as error:
        raise InfrastructureFault(
            f"Cannot upgrade the database: its disk is full or failed. {kept}"
        ) from error
    except (DatabaseDamaged, apsw.Error) as error:
        raise ConfigurationFault(f"Cannot upgrade the database: {error}. {kept}") from error
    backup.unlink()
    log.info("The database is upgraded, and every record was kept")


def _back_up(folder: Path, now: float) -> Path:
    try:
        with create.as_faults(f"back up {folder}"):
            backup = create.default_folder(folder) / SAFETY_COPY
            with create.staged_backup(folder, backup.parent, now) as staged:
                staged.replace(backup)
                durable.sync(backup.parent)
    except Fault as fault:
        raise type(fault)(f"{fault} So the upgrade did not begin, and the data is as it was.") from fault
    return backup
