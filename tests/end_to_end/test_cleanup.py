"""What the daemon's round and `nooklet cleanup` both leave to those who are still at work."""

import httpx
import pytest

from tests.support.comics import cbz, pages, put
from tests.support.daemon import run_nooklet
from tests.support.folders import files_in
from tests.support.http import PLAIN
from tests.support.mylar import KEY
from tests.support.world import API_KEY, until, wait_for

AT_WORK = "Nooklet is still working on it."


@pytest.fixture
def api(daemon):
    with httpx.Client(headers={"X-Api-Key": API_KEY}, **PLAIN) as client:
        yield (
            lambda method, path, **body: (
                client.request(method, daemon.url + path, json=body or None).raise_for_status().json()
            )
        )


@pytest.fixture
def rounds(world, api):
    """Makes a round in the daemon and one by hand, and returns what each said."""

    def make():
        before = api("GET", "/api/cleanup")["last_round"]
        places = {"folders": [str(world.finished)], "libraries": [str(world.library)]}
        api("PATCH", "/api/cleanup", **places, settle=0, applies=True)
        wait_for(lambda: api("GET", "/api/cleanup")["last_round"] != before)
        said = "\n".join(each["reason"] for each in api("GET", "/api/cleanup/findings")["items"])
        options = ("--downloads", world.finished, "--library", world.library, "--settle", 0, "--apply")
        return said, run_nooklet("cleanup", *options, environment=world.environment).stdout

    return make


def test_a_download_that_is_being_finalized_is_left_alone(world, daemon, api, rounds):
    film, gate = world.film(pack=lambda files: {"film.zip": cbz(files)}), world.gate("7zz")
    job = daemon.start().add(film)
    wait_for(gate.arrivals)
    # As when the first of its files has been moved into place.
    put(world.finished, stock := {f"{film.name}/first.mkv": b"a short"})
    put(world.library, {"Short.mkv": b"a short"})

    assert [AT_WORK in said for said in rounds()] == [True, True]
    assert files_in(world.finished) == stock

    gate.open()
    assert daemon.verdict(job)["status"] == "Completed"
    rounds()
    assert list(files_in(world.finished).values()) == [film.content]


async def test_a_download_that_awaits_its_import_is_left_alone(world, daemon, rounds):
    film = world.film()
    put(
        world.library,
        {"Movies/Heron Lake (2020)/Heron Lake (2020).mkv": b"in the way", "1.mkv": film.content},
    )
    async with world.running() as app:
        await until(app, await app.queue.add(world.submission(film, imported=True)), lambda row: row.reason)
    daemon.start()

    assert [AT_WORK in said for said in rounds()] == [True, True]
    assert list(files_in(world.finished).values()) == [film.content]


def test_what_mylar_has_yet_to_file_is_left_alone(world, daemon, api, rounds, mylar):
    daemon.start()
    api("PUT", "/api/mylar", url=mylar.url, key=KEY)
    issues = [mylar.watch("Marsh", 2020, number) for number in "12"]
    for issue in issues:
        mylar.note(issue, age=60)
    put(world.finished, stock := {"Marsh 001.cbz": cbz(pages()), "Marsh 002.cbz": b"corrupt"})
    put(world.library, {"Marsh 1.cbz": cbz(pages())})

    assert [said.count("has not post-processed it yet") for said in rounds()] == [2, 2]
    assert files_in(world.finished) == stock

    mylar.note(issues[0], "Post-Processed")
    rounds()
    assert list(files_in(world.finished)) == ["Marsh 002.cbz"]
