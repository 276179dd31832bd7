"""The schema, as an append-only list of SQL files. `PRAGMA user_version` counts those applied.

Start with the first file. A released one is never edited; `checked.py` migrates a database with records.
"""

from collections.abc import Sequence
from importlib import resources
from pathlib import Path

import apsw

from nooklet.runtime.faults import ConfigurationFault
from nooklet.store import text_search


def scripts() -> list[str]:
    files = (file for file in resources.files(__name__).iterdir() if file.name.endswith(".sql"))
    return [file.read_text("utf-8") for file in sorted(files, key=lambda file: file.name)]


def refuse_newer(path: Path, version: int, steps: Sequence[str]) -> None:
    if version > len(steps):
        raise ConfigurationFault(
            f"{path} was written by a newer Nooklet (schema {version}; this one knows {len(steps)}),"
            " so it was left untouched. Use that version, or restore a backup that this one made."
        )


def migrate(db: apsw.Connection, steps: Sequence[str]) -> None:
    """Apply the missing steps, all or none. It checks nothing, so it is for a database with no records."""
    version: int = db.pragma("user_version")
    if version < len(steps):
        text_search.install(db)
        with db:
            for step in steps[version:]:
                db.execute(step)
            db.pragma("user_version", len(steps))
