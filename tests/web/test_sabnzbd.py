import gzip
import re
from pathlib import Path

import httpx

from nooklet.web.sabnzbd.protocol import clock_time
from tests.support.http import PLAIN
from tests.support.world import API_KEY, wait_for


def test_only_the_version_is_told_to_strangers(daemon):
    with httpx.Client(base_url=daemon.start().url, **PLAIN) as http:
        assert re.fullmatch(r"\d+\.\d+\.\d+", http.get("/sabnzbd/api?mode=version").json()["version"])
        for mode in ("queue", "history", "addfile", "nonsense"):
            for key, said in (("", "API Key Required"), ("wröng", "API Key Incorrect")):
                reply = http.get("/api", params={"mode": mode, "apikey": key})
                assert (reply.status_code, reply.text) == (403, said)
        for path in ("/api", "/api/", "/sabnzbd/api/"):
            assert "queue" in http.post(path, data={"mode": "queue", "apikey": API_KEY}).json()


def test_without_a_key_one_is_generated_and_kept(world, daemon):
    del world.environment["NOOKLET_API_KEY"]
    daemon.start()
    key = (world.data / "api-key").read_text().strip()
    daemon.kill()

    assert "queue" in daemon.start().sab("queue", apikey=key)
    assert key not in daemon.log


def test_a_job_keeps_its_id_from_the_queue_to_the_history_and_waits_for_its_caller(world, daemon):
    world.one_transfer_at_a_time()
    film, broken = world.film(), world.film("Broken.2020.720p")
    world.provider.hold.add(film.ids[-1])
    world.provider.missing.add(broken.ids[3])
    film.nzb = gzip.compress(film.nzb)
    job = daemon.start().add(film, cat="movies", priority=1)
    failing, paused = daemon.add(broken, cat="tv", priority=-100), daemon.add(film, priority=-2)

    wait_for(lambda: daemon.sab("queue")["queue"]["slots"][0]["percentage"] != "0")
    slots = daemon.sab("queue", start=0, limit=0)["queue"]["slots"]
    assert [(s["nzo_id"], s["status"], s["cat"], s["priority"], s["index"]) for s in slots] == [
        (job, "Downloading", "movies", "High", 0),
        (failing, "Queued", "tv", "Normal", 1),
        (paused, "Paused", "*", "Normal", 2),
    ]
    assert (slots[1]["filename"], slots[1]["mb"], slots[1]["mbleft"]) == (broken.name, "0.20", "0.20")
    assert [slot["nzo_id"] for slot in daemon.sab("queue", category="tv")["queue"]["slots"]] == [failing]

    world.provider.hold.clear()
    done, failed = daemon.verdict(job), daemon.verdict(failing)
    assert Path(done["storage"]) == world.finished / "movies" / film.name / f"{film.name}.mkv"
    assert Path(done["storage"]).read_bytes() == film.content
    assert (failed["status"], failed["storage"], "incomplete" in failed["fail_message"]) == (
        "Failed",
        "",
        True,
    )
    assert [slot["nzo_id"] for slot in daemon.sab("history", category="movies")["history"]["slots"]] == [job]
    assert len(daemon.sab("history", start=1, limit=5)["history"]["slots"]) == 1


def test_a_waiting_jobs_time_left_includes_the_jobs_before_it(world, daemon):
    world.provider.bytes_per_second = 15_000
    daemon.start()
    for name, priority in (("Alder", 0), ("Birch", -2), ("Cedar", 0)):
        daemon.add(world.film(name), priority=priority)

    queue = wait_for(lambda: (now := daemon.sab("queue")["queue"])["timeleft"] != "0:00:00" and now)

    running, paused, waiting = (slot["timeleft"] for slot in queue["slots"])
    assert "0:00:00" == paused < running < waiting == queue["timeleft"]


def test_bad_calls_are_refused_in_a_sentence(daemon):
    daemon.start()
    for reply, said in (
        (daemon.sab("addfile", {"name": ("a.nzb", b"<html>Log in</html")}), "not an NZB"),
        (daemon.sab("addfile", {"name": ("a.nzb", bytes(102 << 20))}), "100 MiB"),
        (daemon.sab("addfile"), "file field"),
        (daemon.sab("queue", limit="many"), "whole number"),
    ):
        assert reply["status"] is False
        assert said in reply["error"]
    assert daemon.sab("queue")["queue"]["slots"] == []


def test_time_left_has_the_two_forms_that_sonarr_reads():
    assert [clock_time(seconds) for seconds in (0, 3725.4, 90_061)] == ["0:00:00", "1:02:05", "1:01:01:01"]
