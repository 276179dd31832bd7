"""What any release stored opens whole, and the work that it left is finished."""

import hashlib
import json
import sys
import time

import apsw
import httpx
import pytest
import trio

from nooklet.store import config, health
from nooklet.store.backups.restore import restore_backup
from nooklet.store.connection import open_store
from tests.released import records
from tests.released.versions import BACKUP, FACTS, VERSIONS, columns, unpack
from tests.support import daemon as daemons
from tests.support.folders import files_in
from tests.support.request_world import in_the_library
from tests.support.world import wait_for

# The daemon wakes a day after the data was stored, whatever today's date is.
AT_ANOTHER_TIME = """
import runpy, time
real = time.time
shift = {moment} - real()
time.time = lambda: real() + shift
runpy.run_module("nooklet", run_name="__main__")
"""
LATER = 24 * 3600
each_release = pytest.mark.parametrize("version", VERSIONS, ids=lambda version: version.name)


def test_there_is_a_release_to_be_held_to():
    assert VERSIONS


@each_release
async def test_every_record_secret_message_journal_and_receipt_reads_as_it_did(tmp_path, version):
    known, looked_at = unpack(version, tmp_path), set()

    def note(action, table, *_):
        looked_at.add(table)
        return apsw.SQLITE_OK

    def read(db):
        filled = {table for table, _ in columns(db) if db.execute(f"SELECT count(*) FROM {table}").get}
        db.authorizer = note
        return filled, records.read_all(db, store.vault, tmp_path, known["facts"])

    with open_store(tmp_path / "data", time.time) as store:
        filled, today = await store.database.read(read)

    lost = records.losses(known["records"], today)
    assert not lost, "\n".join(lost)
    assert not (unread := filled - looked_at), f"records.py must read {unread} too"


@each_release
async def test_a_backup_restores_all_but_the_journals(tmp_path, version):
    known = json.loads((version / FACTS).read_text())

    restore_backup(version / BACKUP, tmp_path / "data", time.time())

    with open_store(tmp_path / "data", time.time) as store:
        today = await store.database.read(
            lambda db: records.read_all(db, store.vault, tmp_path, known["facts"])
        )
    lost = records.losses(known["records"] | {"journals": []}, today)
    assert not lost, "\n".join(lost)


@each_release
def test_a_daemon_finishes_the_download_from_its_journal_and_then_the_season(
    world, daemon, request_world, youtube, version, monkeypatch
):
    facts = unpack(version, world.root)["facts"]
    film, before, moment = facts["film"], files_in(world.library), facts["made_at"] + LATER
    with open_store(world.data, time.time) as store:  # neither neighbour exists, and neither has a switch
        trio.run(
            store.database.write,
            lambda tx: (config.remove_mylar(tx), health.save_push_url(tx, store.vault, None)),
        )
    for number in (2, 3, 4):
        request_world.episode(number)
    for listing in request_world.indexer.listings:
        listing.posted_at = facts["made_at"]
    monkeypatch.setattr(daemons, "NOOKLET", [sys.executable, "-c", AT_ANOTHER_TIME.format(moment=moment)])

    daemon.start()

    request_world.until({"id": facts["season"]}, "succeeded")
    with httpx.Client(base_url=daemon.url, trust_env=False, timeout=30) as user:
        key = {"X-Api-Key": facts["key"]}
        [ended] = wait_for(lambda: user.get("/api/downloads/history", headers=key).json()["items"])
        assert user.post("/api/login", json={"name": facts["user"], "password": facts["password"]}).is_success
    assert (ended["id"], ended["status"]) == (film["id"], "completed")
    episodes = {
        each
        for listing in request_world.indexer.listings
        for each in world.provider.served
        if each.encode() in listing.nzb
    }
    assert sorted(set(world.provider.served) - episodes) == sorted(film["to_fetch"])
    library = files_in(world.library)
    assert (
        hashlib.sha256(library.pop("Movies/Heron Lake (2020)/Heron Lake (2020).mkv")).hexdigest()
        == film["sha256"]
    )
    assert library == before | in_the_library(2, 3, 4)
    assert "Traceback" not in daemon.log
