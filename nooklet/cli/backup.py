"""The `backup` and `restore` commands, which write a backup of the data folder, and bring one back."""

import os
import time
from pathlib import Path

import trio

from nooklet import address
from nooklet.runtime.faults import ConfigurationFault
from nooklet.store.backups import create, swap
from nooklet.store.backups.restore import restore_backup
from nooklet.store.data_folder import DATABASE_FILE


async def backup(place: str | None) -> None:
    """Write a backup, and print only its path, for a script to read."""
    print(await trio.to_thread.run_sync(_back_up, address.data_dir(os.environ), place))


async def restore(file: Path) -> None:
    folder = address.data_dir(os.environ)
    restored = await trio.to_thread.run_sync(restore_backup, file, folder, time.time())
    made_at = time.strftime("%Y-%m-%d %H:%M", time.localtime(restored.made_at))
    print(f"{folder} is back as it was at {made_at}.")
    if restored.replaced:
        print(f"The database and the keys that it held are in {restored.replaced}.")


def _back_up(folder: Path, place: str | None) -> Path:
    if not ((folder / DATABASE_FILE).exists() or swap.is_unfinished(folder)):
        raise ConfigurationFault(f"There is no database in {folder}: set NOOKLET_DATA_DIR.")
    with create.as_faults(f"back up {folder}"):
        target = Path(place).absolute() if place else create.default_folder(folder)
        if target.is_dir() or target.suffix.lower() != ".zip":
            target /= time.strftime("nooklet-%Y%m%d-%H%M%S.zip")
        if not target.parent.is_dir():  # it may be a drive that is not mounted, so it is not created
            raise ConfigurationFault(
                f"There is no folder {target.parent}: name one that exists, or a .zip file in one."
            )
    create.back_up(folder, target, time.time())
    return target
