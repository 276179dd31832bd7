import contextlib
import itertools
import time

import pytest

from bench.stock import Size, stock
from nooklet.actors.messages import LookAround
from nooklet.actors.requests.watcher import TitleWatcher
from nooklet.runtime import mailbox
from nooklet.runtime.database import Transaction
from nooklet.runtime.messages import Delivery, Router
from nooklet.runtime.timekeeper import Timekeeper
from nooklet.store import downloads, stored_times
from nooklet.store.connection import open_store
from nooklet.store.vault import Vault
from nooklet.store.youtube import videos
from nooklet.store.youtube.browsing import SourceScope
from tests.released.versions import VERSIONS, unpack
from tests.support.statements import Collector, call_sites

DOWNLOAD = f"{0:016x}"


@pytest.fixture
def data(tmp_path):
    """A data folder that has been lived in, with today's schema."""
    unpack(VERSIONS[-1], tmp_path / "home")
    with open_store(folder := tmp_path / "home/data", time.time):
        (folder / "api-key").write_text("the generated key\n")
    return folder


@pytest.fixture(scope="session")
def collected(tmp_path_factory):
    """A database, a Collector that has run all of the product's SQL on it, and where that SQL is."""
    folder = tmp_path_factory.mktemp("plans")
    with open_store(folder, time.time) as store:
        (router := Router()).connect(TitleWatcher.lane)
        tx = Transaction(store.database._writer, time.time(), router)
        tx.db.execute("BEGIN")
        stock(tx, Size(history=2, series=2, channels=1, videos=2), folder)
        downloads.create_source(tx, store.vault, DOWNLOAD, None)
        filters = itertools.product((1, None), ("", "a"), (None, "failed"), (None, "tv"), (None, ["a"]))
        collector = Collector(
            tx,
            {
                Vault: [store.vault],
                SourceScope: [SourceScope(1)],
                downloads.HistoryFilter: [downloads.HistoryFilter(*each) for each in filters],
                "destination_id": [2, 3],
                "download_id": [DOWNLOAD],
                "revise": [lambda plan: plan],
                "video_id": ["v0000000000"],
            },
        )
        sites = call_sites()
        for file_name in {name for name, _ in sites}:
            collector.call_all_in(file_name)
        collector.call(tx.send, LookAround(), key="look")
        collector.call(tx.ack, Delivery(LookAround(), 1, "a", 1))
        collector.call(tx.wake_subject, "a")
        collector.call(tx.wake_if_waiting, "a")
        collector.call(
            mailbox.release, tx, mailbox.Claim(1, "a", "a", b"", None, mailbox.MAX_ATTEMPTS, None), "a", 0
        )
        collector.call(_save_a_jump, tx.db)
        collector.call(videos.change_entry, tx, 1, by_hand=True)
        yield tx.db, collector, sites


def _save_a_jump(db):
    readings = iter([2e9, 3e9])
    keeper = Timekeeper(lambda: next(readings), lambda: 0.0, db, None, stored_times.move)
    keeper.now()
    with keeper.transaction(db, contextlib.nullcontext()):
        pass
