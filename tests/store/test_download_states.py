"""The migration that turns a download's flags into states."""

import apsw
import pytest

from nooklet.store import downloads, migrations

STEPS = migrations.scripts()
BEFORE = STEPS[: next(at for at, step in enumerate(STEPS) if "DROP COLUMN removing" in step)]
DONE = {"state": "completed"}


def store_old(db, **values):
    blanks = {"TEXT": "", "BLOB": b""}
    needed = db.execute("SELECT name, type FROM pragma_table_info('downloads') WHERE \"notnull\"")
    row = {name: blanks.get(kind, 0) for name, kind in needed} | {"id": "a", "user_id": 1} | values
    db.execute(f"INSERT INTO downloads ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)


@pytest.mark.parametrize(
    ("old", "is_asked", "state"),
    [
        ({"state": "queued"}, False, "queued"),
        ({"state": "queued", "awaits_nzb": 1}, False, "grabbing"),
        ({"state": "paused", "awaits_nzb": 1}, False, "paused"),
        ({"state": "failed", "closed_at": 1}, False, "failed"),
        ({"state": "fetching", "removing": 1}, False, "removing"),
        (DONE | {"removing": 1, "imported_at": 1, "closed_at": 1}, False, "removing"),
        (DONE | {"imported_at": 1, "closed_at": 1}, False, "imported"),
        (DONE | {"closed_at": 1}, False, "completed"),
        (DONE, False, "importing"),
        (DONE, True, "importing"),  # the message with its question is still in the mailbox
        (DONE | {"cause": "infrastructure", "reason": "Full.", "retry_at": 1}, False, "importing"),
        (DONE | {"cause": "configuration", "reason": "Cannot write."}, False, "importing"),
        (DONE | {"cause": "configuration", "reason": "Which is it?"}, True, "in_review"),
        (DONE | {"cause": "content", "reason": "No video."}, False, "rejected"),
    ],
)
def test_flags_become_a_state(old, is_asked, state):
    db = apsw.Connection(":memory:")
    migrations.migrate(db, BEFORE)
    store_old(db, **old)
    if is_asked:
        db.execute("INSERT INTO reviews VALUES ('a', x'', NULL)")

    migrations.migrate(db, STEPS)

    new = downloads.get(db, "a")
    assert (new.state, new.reason, new.closed_at) == (state, old.get("reason"), old.get("closed_at"))
