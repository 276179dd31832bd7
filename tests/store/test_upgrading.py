"""A newer version's first start, with real extra migrations."""

import contextlib
import re
import shutil
import time

import apsw
import pytest

from nooklet.actors.configuration import with_stored_settings
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.settings import load_settings
from nooklet.store import integrity, migrations
from nooklet.store.backups.create import back_up
from nooklet.store.backups.restore import restore_backup
from nooklet.store.connection import open_store
from nooklet.store.vault import Vault
from tests.support.folders import files_in
from tests.support.kills import killed_at_each_step
from tests.support.stored import change, crash_after, database, opened

TODAY = migrations.scripts()
SAFETY_COPY = "backups/before-upgrade.zip"
ADDING = (
    "CREATE TABLE notes (text TEXT); INSERT INTO notes VALUES ('new'); CREATE INDEX audit_at ON audit (at);"
)
REBUILDING = """
CREATE TABLE copy AS SELECT * FROM requests;
DELETE FROM requests;
INSERT INTO requests SELECT * FROM copy;
DROP TABLE copy;
"""


@pytest.fixture
def version(monkeypatch):
    """Become the version that has these migrations more."""
    return lambda *more: monkeypatch.setattr(migrations, "scripts", lambda: [*TODAY, *more])


def test_good_migrations_keep_every_record_and_leave_no_backup(data, version):
    before = opened(data)
    version(ADDING, REBUILDING)  # the attempts of the requests must not go with them

    assert opened(data) == before | {"notes": ["('new',)"], "version": len(TODAY) + 2}
    assert not any((data / "backups").iterdir())


def test_a_migration_may_change_what_it_declares(data, version):
    version(
        "-- changes: audit\nSELECT 1; DELETE FROM audit;",
        "-- changes: users.name\nUPDATE users SET name = upper(name);",
        "-- changes: downloads.warnings\nALTER TABLE downloads DROP COLUMN warnings;",
    )

    after = opened(data)
    assert (after["audit"], "'ROBIN'" in after["users"][1]) == ([], True)


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ("DELETE FROM audit; not SQL", "syntax error"),
        ("DELETE FROM audit WHERE id = 1", "lost or changed 1 of the records in audit"),
        ("UPDATE downloads SET name = 'x'", "lost or changed 3 of the records in downloads"),
        ("DELETE FROM youtube_speech", "records in youtube_speech"),
        ("DROP TABLE api_keys", "dropped the table api_keys"),
        ("ALTER TABLE users DROP COLUMN password_hash", "dropped the column users.password_hash"),
        ("-- changes: users.name\nUPDATE users SET is_admin = 1", "records in users"),
        ("-- changes: titles\nDELETE FROM titles", "refers to one that is not in titles"),
        ("-- changes: servers\nUPDATE servers SET password = x'00'", "does not decrypt servers.password"),
        ("DELETE FROM audit; COMMIT; BEGIN", "not authorized"),
        (
            "PRAGMA ignore_check_constraints = 1; CREATE TABLE t (n CHECK (n > 0)); INSERT INTO t VALUES (0);"
            " PRAGMA ignore_check_constraints = 0",
            "fails its integrity check",
        ),
    ],
)
def test_a_bad_migration_leaves_the_data_as_the_earlier_version_had_it(data, version, step, said):
    before = opened(data)
    version(f"-- changes: audit\n{ADDING}", step)  # a declaration covers only its own step

    with pytest.raises(ConfigurationFault, match=f"Cannot upgrade.*{said}.*as it was.*{SAFETY_COPY}"):
        opened(data)

    version()
    assert opened(data) == before


def test_failed_starts_keep_one_backup_which_restores_with_either_version(data, version, tmp_path):
    before = opened(data)
    version("not SQL")
    for _ in range(2):
        with pytest.raises(ConfigurationFault):
            opened(data)
    assert list((data / "backups").iterdir()) == [data / SAFETY_COPY]

    version()
    restore_backup(data / SAFETY_COPY, tmp_path / "old", time.time())
    assert opened(tmp_path / "old") == before
    version(ADDING)
    restore_backup(data / SAFETY_COPY, tmp_path / "new", time.time())
    assert opened(tmp_path / "new") == before | {"notes": ["('new',)"], "version": len(TODAY) + 1}


def test_a_kill_at_any_step_leaves_the_old_data_or_the_whole_upgrade(data, version):
    shutil.rmtree(data / "quarantine")  # fewer steps
    before, outcomes = opened(data), set()
    slow = "-- changes: audit\nUPDATE audit SET detail = hex(zeroblob(9000)); SELECT step();"

    def start(folder):
        version(ADDING, slow)
        with open_store(folder, time.time):
            pass

    for folder in killed_at_each_step(data, start):
        with database(folder) as db:
            outcomes.add(is_upgraded := db.pragma("user_version") > len(TODAY))
        version()
        assert is_upgraded or opened(folder) == before
        version(ADDING, slow.replace("step()", "1"))
        after = opened(folder)
        assert (after["notes"], after["downloads"]) == (["('new',)"], before["downloads"])
        assert is_upgraded or not any((folder / "backups").iterdir())
    assert outcomes == {False, True}


def test_without_room_for_the_backup_the_upgrade_does_not_begin(data, version, monkeypatch):
    before, usage = files_in(data), shutil.disk_usage(data)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1_000_000))
    version(ADDING)

    with pytest.raises(InfrastructureFault, match=r"its disk has 1\.0 MB free.*did not begin"):
        opened(data)
    assert files_in(data) == before


def test_a_disk_that_fills_during_the_migration_is_named(data, version):
    before = opened(data)
    version("PRAGMA max_page_count = 1; CREATE TABLE large AS SELECT zeroblob(5000000)")

    with pytest.raises(InfrastructureFault, match="its disk is full"):
        opened(data)
    version()
    assert opened(data) == before


def test_a_database_that_is_damaged_already_is_not_migrated(data, version):
    change(data, "DELETE FROM titles")
    version(ADDING)

    with pytest.raises(ContentFault, match=r"not in titles.*did not begin"):
        opened(data)


@pytest.mark.parametrize("stopped", [change, crash_after])
@pytest.mark.parametrize(
    "use",
    [
        opened,
        lambda data: with_stored_settings(load_settings({"NOOKLET_DATA_DIR": str(data)})),
        lambda data: back_up(data, data / "backup.zip", time.time()),
    ],
    ids=["daemon", "command", "backup"],
)
def test_a_newer_database_is_refused_with_no_byte_changed(data, stopped, use):
    stopped(data, "PRAGMA user_version = 999")
    before = files_in(data)

    with pytest.raises(ConfigurationFault, match=r"newer Nooklet \(schema 999"):
        use(data)
    assert files_in(data) == before


def test_a_fresh_or_a_current_database_is_neither_copied_nor_scanned(tmp_path, monkeypatch):
    statements = []

    def trace(db):
        db.exec_trace = lambda _cursor, sql, _values: not statements.append(sql)

    monkeypatch.setattr(apsw, "connection_hooks", [trace])
    for _ in range(2):
        with open_store(tmp_path, time.time):
            pass

    assert statements
    assert not [each for each in statements if re.search(r"_check\b", each)]
    assert not (tmp_path / "backups").exists()


def test_the_list_of_encrypted_columns_is_complete(data):
    vault, found = Vault.open(data, create=False), set()
    with database(data) as db:
        for table, columns in integrity.tables(db).items():
            for column in columns:
                query = f'SELECT "{column}" FROM {table} WHERE typeof("{column}") = \'blob\''
                for (value,) in db.execute(query).fetchall():
                    with contextlib.suppress(ConfigurationFault, ValueError):
                        vault.unseal(value)
                        found.add((table, column))

    assert len(found) > 8
    assert found <= {
        (table, column) for table, columns in integrity.ENCRYPTED_COLUMNS.items() for column in columns
    }
