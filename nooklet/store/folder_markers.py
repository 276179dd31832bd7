"""The recorded marker of each folder that Nooklet writes to.

A folder that is no longer used keeps its row, in case it is chosen again.
"""

import os
from typing import Any

import apsw

from nooklet.runtime.database import Transaction
from nooklet.runtime.markers import Marker, Markers


def load(db: apsw.Connection) -> Markers:
    if not db.table_exists(None, "folder_markers"):  # a command may read a database before its upgrade
        return Markers()
    found: Any = db.execute("SELECT folder, id, mount_point, trouble FROM folder_markers ORDER BY folder")
    return Markers(tuple(Marker(os.fsdecode(row[0]), row[1], os.fsdecode(row[2]), row[3]) for row in found))


def save(tx: Transaction, marker: Marker) -> None:
    values = (os.fsencode(marker.folder), marker.id, os.fsencode(marker.mount_point), marker.trouble)
    tx.db.execute("INSERT OR REPLACE INTO folder_markers VALUES (?, ?, ?, ?)", values)
