"""The route, the probe and the Kuma push, of a real daemon."""

import json
import signal
import socket
import subprocess
import sys
from functools import partial

import httpx
import pytest

from tests.support.archives import make_rar
from tests.support.daemon import run_nooklet
from tests.support.folders import files_in
from tests.support.http import PLAIN
from tests.support.listeners import Listener
from tests.support.world import API_KEY, wait_for

TOKEN = "t0kenOfTheMonitor"


@pytest.fixture
def kuma(world):
    with Listener("kuma") as kuma:
        world.environment |= {
            "NOOKLET_KUMA_PUSH_URL": f"{kuma.url}/api/push/{TOKEN}?status=up&msg=OK&ping=",
            "NOOKLET_HEALTH_INTERVAL": "0.2",
        }
        yield kuma


def probe(world, *arguments, **environment):
    result = run_nooklet("healthcheck", *arguments, environment=world.environment | environment)
    return result.returncode, result.stdout


def route(daemon):
    return httpx.get(f"{daemon.url}/api/health", **PLAIN)


def all_say(daemon, kuma, reason=None):
    """Wait for the route to give `reason`, or health. The probe and a fresh push must agree."""
    wait_for(lambda: reason in route(daemon).text if reason else route(daemon).status_code == 200)
    reply, pushes = route(daemon), len(kuma.heard)
    code, said = probe(daemon.world)
    push = wait_for(lambda: kuma.heard[pushes + 1 :])[0].query
    verdicts = (reply.status_code, reply.json()["status"], code, push["status"])
    assert verdicts == ((503, "failing", 1, "down") if reason else (200, "ok", 0, "up"))
    assert (reason or "healthy") in said
    assert (reason or "OK") in push["msg"]
    assert not any(secret in reply.text + push["msg"] for secret in ("Heron", str(daemon.world.root)))


def test_a_stall_outlasts_a_restart_and_ends_with_progress_and_each_is_told_once(world, daemon, kuma):
    world.environment["NOOKLET_STALL_SECONDS"] = "3"
    film = world.film()
    world.provider.hold.update(film.ids)
    with Listener() as hook:
        daemon.start()
        target = {"url": hook.apprise_url}
        added = httpx.post(
            f"{daemon.url}/api/notifications", json=target, headers={"X-Api-Key": API_KEY}, **PLAIN
        )
        assert added.is_success, added.text
        all_say(daemon, kuma)
        job = daemon.add(film)
        all_say(daemon, kuma, "The Usenet queue has made no progress")
        wait_for(lambda: hook.heard)

        daemon.process.terminate()
        daemon.process.wait()
        pushes = len(kuma.heard)
        assert route(daemon.start()).status_code == 503
        assert wait_for(lambda: kuma.heard[pushes:])[0].query["status"] == "down"

        world.provider.hold.clear()
        assert daemon.verdict(job)["status"] == "Completed"
        all_say(daemon, kuma)
        wait_for(lambda: "Every check passes." in hook.messages)
        # The one under way at the stop may arrive twice, but only one is ever made.
        assert daemon.log.count("Nooklet is unhealthy") == 1
    assert {each.path for each in kuma.heard} == {f"/api/push/{TOKEN}"}
    assert TOKEN not in daemon.log


def test_a_frozen_pool_is_unhealthy_and_then_replaced_and_its_download_finishes(world, daemon, kuma):
    film = world.film()
    world.provider.hold.add(film.ids[-3])
    job = daemon.start().add(film)
    wait_for(lambda: world.is_asked_for(film.ids[-3]))
    (frozen := daemon.child("pool")).send_signal(signal.SIGSTOP)
    world.provider.hold.clear()
    wait_for(lambda: "worker pool has been silent" in route(daemon).text)
    assert probe(world) == (1, "Nooklet is unhealthy.\nThe worker pool has been silent for over 15 s.\n")
    wait_for(lambda: any("worker pool has been silent" in push.query["msg"] for push in kuma.heard))
    assert daemon.verdict(job)["status"] == "Completed"
    assert list(files_in(world.finished).values()) == [film.content]
    assert daemon.child("pool") != frozen
    all_say(daemon, kuma)


def test_a_pool_that_keeps_dying_stays_unhealthy_while_it_runs(world, daemon, kuma):
    daemon.start()
    for _ in range(3):
        (pool := daemon.child("pool")).kill()
        wait_for(lambda pool=pool: not pool.is_running())
    daemon.child("pool")
    all_say(daemon, kuma, "The worker pool keeps crashing")


def test_a_finalizer_whose_process_keeps_dying_is_unhealthy(world, daemon, kuma):
    world.gate("unrar")
    daemon.start().add(
        world.film(
            pack=partial(make_rar, "film", level=3, password="archive-secret"), password="archive-secret"
        )
    )
    for _ in range(3):
        (process := daemon.child("finalizer")).kill()
        wait_for(lambda process=process: not process.is_running())
    all_say(daemon, kuma, "The worker finalizer keeps crashing")


def test_the_probe_finds_the_daemon_and_fails_on_one_that_is_frozen_or_gone(world, daemon):
    world.environment |= {"NOOKLET_URL_PREFIX": "/nook"}
    assert probe(world)[0] == 1
    port = daemon.start().url.rpartition(":")[2]
    with socket.create_server(("127.0.0.1", 0)) as mute:
        proxy = f"http://127.0.0.1:{mute.getsockname()[1]}"
        for bind in ("127.0.0.1:0", f"0.0.0.0:{port}", f":{port}"):
            assert probe(world, NOOKLET_BIND=bind, http_proxy=proxy, no_proxy="")[0] == 0, bind
    assert (probe(world, "--timeout", "soon")[0], probe(world, NOOKLET_BIND="nowhere")[0]) == (1, 1)

    daemon.process.send_signal(signal.SIGSTOP)
    assert probe(world, "--timeout", "0.5") == (1, "Nooklet did not answer in 0.5 s.\n")
    daemon.process.send_signal(signal.SIGCONT)
    assert probe(world)[0] == 0
    daemon.kill()
    assert "connection refused" in probe(world)[1]
    with Listener() as other:
        code, said = probe(world, NOOKLET_BIND=other.url.removeprefix("http://"))
    assert (code, "is not Nooklet" in said) == (1, True)


def test_the_probe_imports_nothing_heavy():
    code = (
        "import json, sys, nooklet.cli.commands, nooklet.cli.healthcheck; print(json.dumps([*sys.modules]))"
    )
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert {"trio", "httpx", "apsw", "msgspec", "nooklet.settings"}.isdisjoint(loaded)


def test_three_kills_of_the_main_process_are_a_crash_loop_and_clean_stops_are_none(world, daemon, kuma):
    def stop():
        daemon.process.terminate()
        daemon.process.wait()

    daemon.start()
    for end in (daemon.kill, stop, daemon.kill):
        end()
        daemon.start()
        wait_for(lambda: route(daemon).status_code == 200)
    daemon.kill()
    all_say(daemon.start(), kuma, "Nooklet's main process keeps crashing")
    stop()
    world.environment["NOOKLET_STALL_SECONDS"] = "3"
    all_say(daemon.start(), kuma)
