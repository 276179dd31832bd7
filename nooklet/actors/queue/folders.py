"""A download's places in the work and the finished folder."""

import itertools
import os
from pathlib import Path

import apsw

from nooklet.settings import Settings
from nooklet.store import downloads
from nooklet.store.downloads import Download
from nooklet.usenet.filenames import safe_name


def has_old_work_folder(download: Download, settings: Settings) -> bool:
    return download.staging is not None and Path(download.staging).parent != settings.work_dir


def has_old_finished_folder(download: Download, settings: Settings) -> bool:
    if download.folder is None:
        return False
    return settings.finished_dir not in Path(download.folder).parents[: 2 if download.category else 1]


def free_folder(db: apsw.Connection, download: Download, settings: Settings) -> str:
    """One that no file and no other download has, and that neither holds nor lies in another's. It blocks."""
    root = settings.finished_dir
    parent = root / safe_name(download.category) if download.category else root
    if downloads.folder_is_promised(db, str(parent)):
        parent = root
    categories = {root / safe_name(category) for category in settings.preferences.categories}
    folders = (parent / safe_name(download.name + (f".{n}" if n > 1 else "")) for n in itertools.count(1))
    return next(
        str(folder)
        for folder in folders
        if not (
            folder in categories or os.path.lexists(folder) or downloads.folder_is_promised(db, str(folder))
        )
    )
