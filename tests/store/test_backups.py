"""Backups, and restoring them."""

import contextlib
import hashlib
import json
import random
import shutil
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import pytest

from nooklet.library import quarantine
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.store.backups import archive, create
from nooklet.store.backups.archive import MANIFEST
from nooklet.store.backups.create import back_up
from nooklet.store.backups.restore import restore_backup
from nooklet.store.connection import open_store
from tests.support.folders import files_in
from tests.support.kills import killed_at_each_step
from tests.support.stored import change, crash_after, database, opened

NOW = 1_800_000_000


@pytest.fixture
def backup(data, tmp_path):
    (tmp_path / "safe").mkdir()
    back_up(data, path := tmp_path / "safe/backup.zip", NOW)
    return path


def edit(backup, *, manifest=None, is_signed=True, method=zipfile.ZIP_STORED, **members):
    """A member that is None goes."""
    with zipfile.ZipFile(backup) as old:
        held = {name: old.read(name) for name in old.namelist()} | members
    held = {name: content for name, content in held.items() if content is not None}
    listed = json.loads(held.pop(MANIFEST))
    if is_signed:
        listed["files"] = {name: hashlib.sha256(content).hexdigest() for name, content in held.items()}
    with zipfile.ZipFile(backup, "w", method) as new:
        for name, content in (held | {MANIFEST: json.dumps(listed | (manifest or {}))}).items():
            new.writestr(name, content)


def test_one_private_file_brings_the_state_to_a_new_machine(data, backup, tmp_path):
    assert (list(backup.parent.iterdir()), backup.stat().st_mode & 0o777) == ([backup], 0o600)

    fresh = tmp_path / "new/data"
    assert restore_backup(backup, fresh, NOW) == (NOW, None)

    old, new = files_in(data), files_in(fresh)
    state = [name for name in old if name.endswith(("key", ".json"))]
    assert (len(state), set(new)) == (4, {*state, "nooklet.db", "lock"})
    assert [new[name] for name in state] == [old[name] for name in state]
    assert {(fresh / name).stat().st_mode & 0o777 for name in (*state, "nooklet.db")} == {0o600}
    assert opened(fresh) == opened(data)


def test_a_backup_is_one_moment_of_a_database_that_never_stops_being_written(data, tmp_path):
    change(data, "CREATE TABLE a (n); CREATE TABLE bulk AS SELECT zeroblob(9000000); CREATE TABLE b (n)")
    has_begun, is_done = threading.Event(), threading.Event()

    def write():
        with database(data) as db:
            while not is_done.is_set():
                db.execute("BEGIN; INSERT INTO a VALUES (1); INSERT INTO b VALUES (1); COMMIT")
                has_begun.set()

    (writer := threading.Thread(target=write)).start()
    try:
        assert has_begun.wait(30)
        back_up(data, tmp_path / "backup.zip", NOW)
        assert writer.is_alive()
    finally:
        is_done.set()
        writer.join()

    restore_backup(tmp_path / "backup.zip", tmp_path / "new", NOW)
    rows = opened(tmp_path / "new")
    assert len(rows["a"]) == len(rows["b"]) > 0


def test_a_receipt_that_is_taken_back_during_a_backup_is_left_out(data, tmp_path, monkeypatch):
    [receipt], write = data.glob("receipts/*"), archive.write

    def write_later(*arguments):
        receipt.unlink()
        write(*arguments)

    monkeypatch.setattr(archive, "write", write_later)
    back_up(data, tmp_path / "backup.zip", NOW)

    restore_backup(tmp_path / "backup.zip", tmp_path / "new", NOW)
    assert [each.name for each in (tmp_path / "new").rglob("*.json")] == ["receipt.json"]


def test_a_backup_overwrites_nothing_and_waits_for_no_other(data, backup):
    before = backup.read_bytes()
    with pytest.raises(ConfigurationFault, match="overwrites nothing"):
        back_up(data, backup, NOW + 1)
    with create.locked_for_backup(data), pytest.raises(InfrastructureFault, match="under way"):
        back_up(data, backup.with_name("other.zip"), NOW)
    assert files_in(backup.parent) == {backup.name: before}


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda data: (data / "secret.key").write_bytes(bytes(32)), "the key does not decrypt"),
        (lambda data: change(data, "DELETE FROM titles"), "not in titles"),
        (lambda data: (data / "nooklet.db").write_bytes(b"noise" * 999), "not a database"),
    ],
)
def test_what_would_not_restore_is_not_given_as_a_backup(data, tmp_path, harm, said):
    (tmp_path / "safe").mkdir()
    harm(data)

    with pytest.raises(ContentFault, match=said):
        back_up(data, tmp_path / "safe/backup.zip", NOW)
    assert not any((tmp_path / "safe").iterdir())


def test_a_killed_backup_leaves_no_partial_file_under_its_name_and_the_next_tidies_up(data, tmp_path):
    for folder in killed_at_each_step(data, lambda folder: back_up(folder, folder / "first.zip", NOW)):
        if (folder / "first.zip").exists():
            archive.unpack(folder / "first.zip", Path(tempfile.mkdtemp(dir=tmp_path)))
        back_up(folder, folder / "second.zip", NOW)
        assert not list(folder.glob(".*"))


def newer(backup):
    with zipfile.ZipFile(backup) as old:
        content = old.read("nooklet.db")
    edit(backup, **{"nooklet.db": content[:60] + (999).to_bytes(4) + content[64:]})


def foreign(backup):
    with zipfile.ZipFile(backup, "w") as other:
        other.writestr("page.jpg", "a comic")


@pytest.mark.parametrize(
    ("harm", "said"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "is damaged"),
        (lambda path: path.write_text("a letter"), "no backup of Nooklet's"),
        (foreign, "no backup of Nooklet's"),
        (lambda path: path.write_bytes(path.read_bytes()[100:]), "is damaged"),
        (lambda path: edit(path, method=zipfile.ZIP_BZIP2), "packed again"),
        (newer, "newer Nooklet"),
        (lambda path: path.unlink(), "There is no file"),
        (lambda path: edit(path, manifest={"format": 2, "version": "9.0", "files": 1}), r"newer Nooklet \(9"),
        (lambda path: edit(path, manifest={"files": 1}), "manifest is damaged"),
        (lambda path: edit(path, is_signed=False, **{"api-key": b"other"}), "api-key is not what was"),
        (lambda path: edit(path, **{"secret.key": None}), "lacks secret.key"),
        (lambda path: edit(path, **{"secret.key": b"short"}), "is no key"),
        (lambda path: edit(path, **{"secret.key": bytes(32)}), "does not decrypt"),
        (lambda path: edit(path, **{"nooklet.db": b""}), "not Nooklet's"),
        (lambda path: edit(path, **{"nooklet.db": b"noise" * 999}), "database is damaged"),
        (lambda path: edit(path, **{"../../../out.json": b""}), "has no place"),
        (lambda path: edit(path, **{f"{path.parent}/out.json": b""}), "has no place"),
        (lambda path: edit(path, **{"quarantine/../receipt.json": b""}), "has no place"),
        (lambda path: edit(path, **{"nooklet.db-wal": b""}), "has no place"),
    ],
)
def test_a_bad_backup_is_refused_before_anything_moves(data, backup, tmp_path, harm, said):
    harm(backup)
    before = files_in(tmp_path)

    with pytest.raises((ContentFault, ConfigurationFault), match=said):
        restore_backup(backup, data, NOW)
    assert files_in(tmp_path) == before


def test_any_flipped_byte_is_refused_or_harmless(data, backup, tmp_path):
    whole, expected, chance = backup.read_bytes(), opened(data), random.Random(8)
    for number in range(40):
        at = chance.randrange(len(whole) - 700 if number % 4 else 0, len(whole))  # mostly in its directory
        backup.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << chance.randrange(8)]) + whole[at + 1 :])
        with contextlib.suppress(ContentFault, InfrastructureFault):
            restore_backup(backup, tmp_path / str(number), NOW)
        assert not (tmp_path / f"{number}/nooklet.db").exists() or opened(tmp_path / str(number)) == expected


def test_a_restore_is_refused_while_nooklet_runs(data, backup):
    with open_store(data, time.time), pytest.raises(ConfigurationFault, match="stop it, and then restore"):
        restore_backup(backup, data, NOW)


@pytest.mark.parametrize("name", ["restore", "restoring", ".restoring", "new", "backups"])
def test_a_backup_that_a_person_put_in_the_data_folder_restores_and_stays(data, backup, name):
    (data / name).mkdir(exist_ok=True)
    backup = backup.rename(data / name / "mine.zip")

    restore_backup(backup, data, NOW)

    assert opened(data)["users"]
    assert backup.exists()


def test_what_was_there_is_set_aside_with_its_log_and_newer_receipts_stay(data, backup):
    then = opened(data)
    crash_after(data, "UPDATE users SET name = 'wren' WHERE id = 2")
    [receipt] = data.glob("quarantine/*/receipt.json")
    receipt.write_text(receipt.read_text().replace('"restored_at": null', '"restored_at": 5'))
    (data / "receipts/later.json").write_text("{}")
    before = files_in(data)

    aside = restore_backup(backup, data, NOW).replaced

    moved = files_in(aside)
    assert "nooklet.db-wal" in moved
    assert {name: (files_in(data) | moved)[name] for name in before} == before
    assert opened(data) == then
    assert "'wren'" in opened(aside)["users"][1]
    assert restore_backup(backup, data, NOW).replaced not in (None, aside)


def test_a_restore_killed_at_any_step_has_not_begun_or_is_finished_by_the_next_start(data, backup, tmp_path):
    other = tmp_path / "other"  # with a key of its own, so that a mixture would not decrypt
    opened(other)
    crash_after(other, "UPDATE users SET name = 'wren'")
    restored, replaced = opened(data), opened(shutil.copytree(other, tmp_path / "look"))
    key, outcomes = (other / "secret.key").read_bytes(), set()

    for folder in killed_at_each_step(other, lambda folder: restore_backup(backup, folder, NOW)):
        outcomes.add(has_begun := (rows := opened(folder)) == restored)
        [kept] = folder.glob("replaced-*") if has_begun else [folder]
        assert (opened(kept) if has_begun else rows, (kept / "secret.key").read_bytes()) == (replaced, key)
        assert len(list(folder.rglob("*.json"))) == 2 or not has_begun
    assert outcomes == {False, True}


def test_a_restored_database_learns_what_the_disk_has_gained_and_lost(data, tmp_path):
    change(data, "INSERT INTO ytdlp_update VALUES (1, '2099.1.1', 'elsewhere', NULL)")
    back_up(data, tmp_path / "backup.zip", NOW)
    (old := tmp_path / "old.mkv").write_bytes(b"720p")
    assert quarantine.move_to_quarantine(
        quarantine.QuarantineReceipt("later", str(old), 4, "Replaced.", NOW), data / "quarantine"
    )

    restore_backup(tmp_path / "backup.zip", data, NOW)

    rows = opened(data)
    assert (len(rows["quarantine"]), rows["ytdlp_update"]) == (2, ["(1, None, None, None)"])
