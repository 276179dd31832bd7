"""Takes a download's data along when the work or the finished folder has changed."""

import logging
import os
import shutil
from functools import partial
from pathlib import Path

from nooklet.actors.configuration import Configuration
from nooklet.actors.messages import FoldersChanged
from nooklet.actors.queue.folders import has_old_finished_folder, has_old_work_folder
from nooklet.library import files
from nooklet.library.files import delete_tree
from nooklet.releases import capacity
from nooklet.runtime.drive import Drive
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import Markers
from nooklet.store.downloads import Download
from nooklet.usenet.finishing.delivery import RECEIPT, RESULT

log = logging.getLogger(__name__)


async def relocate(configuration: Configuration, download: Download) -> FoldersChanged:
    """Move what can be moved. Raises a Fault while the new work folder cannot take it. Safe to repeat."""
    assert download.staging is not None
    settings, old = configuration.current, Path(download.staging)
    new = settings.work_dir / old.name
    markers = await configuration.markers.require(new)
    await Drive(settings.work_dir).run(partial(files.check_writable, settings.work_dir))
    try:
        if download.folder and has_old_finished_folder(download, settings):
            await Drive(download.folder).run(partial(_take_back, Path(download.folder), old, markers))
    except Fault as fault:  # the finalizer will see what is missing
        log.warning("%s", fault)
    try:
        if has_old_work_folder(download, settings):
            await Drive(old).run(partial(_move, old, new, markers))
    except Fault as fault:
        await Drive(settings.work_dir).run(partial(_give_up, new, markers))
        log.warning("%s starts again in %s. %s", download.name, settings.work_dir, fault)
        return FoldersChanged(download.id, str(old), None)
    return FoldersChanged(download.id, str(old), str(new))


def _take_back(folder: Path, staging: Path, markers: Markers) -> None:
    """A move to the finished folder may have been half done."""
    # Without a receipt no move has begun, so the folder is not its own.
    if os.path.exists(staging / RECEIPT) and os.path.isdir(folder):
        with markers.guarding():
            files.move_tree(folder, staging / RESULT)


def _move(old: Path, new: Path, markers: Markers) -> None:
    with markers.guarding(), files.os_errors_as_faults(f"move {old} to {new}"):
        if old.exists() and old.stat().st_dev != new.parent.stat().st_dev:
            size = sum(file.stat().st_size for file in files.regular_files(old))
            if size + capacity.MARGIN > shutil.disk_usage(new.parent).free:
                raise OSError("there is no room for it")
        files.move_tree(old, new)


def _give_up(new: Path, markers: Markers) -> None:
    markers.check(new)  # if it was the new drive that left, the move goes on later
    delete_tree(new)
