"""Whatever is killed, and whenever, an accepted job ends exactly once with the right bytes."""

import signal
from functools import partial

import psutil
import pytest

from nooklet.usenet.transfer.posted_file import TransferJournal
from tests.support.archives import make_rar
from tests.support.daemon import is_running
from tests.support.folders import entries_in, files_in
from tests.support.world import API_KEY, wait_for

PASSWORD = "archive-secret"
packed = partial(make_rar, "film", level=3, volume_bytes=80_000, password=PASSWORD)


def ends_once(daemon, job, film):
    assert daemon.verdict(job)["status"] == "Completed"
    assert [slot["nzo_id"] for slot in daemon.sab("history")["history"]["slots"]] == [job]
    assert daemon.sab("queue")["queue"]["slots"] == []
    assert files_in(daemon.world.finished) == {f"{film.name}/{film.name}.mkv": film.content}
    wait_for(lambda: not entries_in(daemon.world.work))


def stall_halfway(world, daemon, film):
    """Returns the job once the first half of its articles is in the journal."""
    world.provider.hold.update(film.ids[10:])
    job = daemon.start().add(film)
    wait_for(lambda: daemon.sab("queue")["queue"]["slots"][0]["percentage"] in ("49", "50"))
    [journal] = world.work.glob("*/journal")
    wait_for(lambda: sum(len(checkpoint.pieces) for checkpoint in replay(journal)) == 10)
    return job


def replay(journal):
    (copy := journal.parents[2] / "journal-copy").write_bytes(journal.read_bytes())
    return list(TransferJournal(copy).replay())


@pytest.mark.parametrize("victim", ["pool", "tree", "sigterm"])
def test_a_transfer_goes_on_by_itself_and_fetches_nothing_twice(world, daemon, victim):
    film = world.film()
    job = stall_halfway(world, daemon, film)
    if victim == "pool":
        (pool := daemon.child("pool")).kill()
        wait_for(lambda: not is_running(pool))
    elif victim == "tree":
        daemon.kill()
        daemon.start()
    else:
        daemon.process.terminate()
        assert daemon.process.wait(30) == 0
        daemon.start()
    world.provider.hold.clear()

    ends_once(daemon, job, film)
    assert [world.provider.asked.count(f"BODY <{article}>") for article in film.ids[:10]] == [1] * 10


@pytest.mark.parametrize("victim", ["finalizer", "tree"])
def test_finalizing_starts_again_without_a_new_transfer(world, daemon, victim):
    film, gate = world.film(pack=packed, password=PASSWORD), world.gate("unrar")
    job = daemon.start().add(film)
    unrar = psutil.Process(wait_for(gate.arrivals)[0])
    if victim == "finalizer":
        daemon.child("finalizer").kill()
    else:
        daemon.kill()
        daemon.start()
    wait_for(lambda: not is_running(unrar))
    gate.open()

    ends_once(daemon, job, film)
    assert sorted(world.provider.served) == sorted(film.ids)
    assert f"[finalizer {job.rpartition('_')[2]}]" in daemon.log
    assert not [secret for secret in (PASSWORD, API_KEY, world.provider.password) if secret in daemon.log]


def test_a_job_is_safe_from_the_moment_that_it_is_accepted(world, daemon):
    film = world.film()
    job = daemon.start().add(film)
    daemon.kill()

    ends_once(daemon.start(), job, film)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_no_child_outlives_the_main_process(world, daemon, blow):
    unpacking, fetching = world.film(pack=packed, password=PASSWORD), world.film("Other.2021.720p")
    gate = world.gate("unrar")
    world.provider.hold.add(fetching.ids[5])
    daemon.start().add(unpacking)
    daemon.add(fetching)
    wait_for(lambda: gate.arrivals() and world.is_asked_for(fetching.ids[5]))
    family = daemon.descendants()
    assert len(family) >= 3

    daemon.process.send_signal(blow)
    # Exit code 0 also shows that it stopped by itself, before its own deadline of under 5 s.
    assert daemon.process.wait(30) == (-blow if blow == signal.SIGKILL else 0)
    wait_for(lambda: not any(map(is_running, family)))
    assert "Traceback" not in daemon.log
