import contextlib
import io
import os
import socket
import subprocess

import httpx
import msgspec
from rich.console import Console

from nooklet.cli.watch import LiveDisplay
from nooklet.demo.samples import KITES, OWLS
from nooklet.web.activity.models import Snapshot, Update
from nooklet.web.activity.views import read_queue_view
from tests.support.daemon import NOOKLET, run_nooklet
from tests.support.http import PLAIN
from tests.support.request_world import SEASON
from tests.support.web import serving
from tests.support.world import API_KEY, until, wait_for


@contextlib.contextmanager
def watching(world):
    path = world.root / "watch.out"
    with path.open("w") as output:
        process = subprocess.Popen(
            [*NOOKLET, "watch"], env=os.environ | world.environment, stdout=output, stderr=output
        )
    try:
        yield path.read_text
    finally:
        process.terminate()
        assert process.wait() == 0, path.read_text()


def test_a_pipe_gets_a_line_for_each_change_and_catches_up_after_a_restart(world, daemon):
    world.one_transfer_at_a_time()
    film, broken = world.film("[bold]Heron"), world.film("Broken")
    world.provider.hold.add(film.ids[-1])
    world.provider.missing.add(broken.ids[3])
    del world.environment["NOOKLET_API_KEY"]
    world.environment["NOOKLET_BIND"] = daemon.start().url.removeprefix("http://")
    key = (world.data / "api-key").read_text().strip()
    with watching(world) as output:
        wait_for(lambda: "Connected, with 0" in output())
        for release in (film, broken):
            daemon.add(release, apikey=key)
        wait_for(lambda: "fetching   [bold]Heron" in output() and "Broken: Waiting for its turn." in output())
        daemon.kill()
        wait_for(lambda: "connection is lost" in output())
        world.provider.hold.clear()
        daemon.start()
        wait_for(lambda: "completed  [bold]Heron" in output() and "failed     Broken: " in output())
    assert "\x1b" not in output()
    assert output().count("Broken: Waiting") == output().count("connection is lost") == 1


def test_the_running_youtube_download_gets_a_line(world, youtube, daemon):
    youtube.hold_after = 0
    video = youtube.add_channel("heronlake", "Heron Lake").upload("[bold]First light", heights=[144])
    world.environment["NOOKLET_BIND"] = daemon.start().url.removeprefix("http://")
    httpx.post(f"{daemon.url}/api/videos", json={"url": video.url}, headers={"X-Api-Key": API_KEY}, **PLAIN)
    wait_for(lambda: youtube.held)
    with watching(world) as output:
        wait_for(lambda: "fetching   [bold]First light (YouTube)" in output())


def test_a_request_is_followed_to_its_end_and_an_old_ending_is_no_news(world, daemon, request_world):
    request_world.pack(1, 2, 4)
    world.environment["NOOKLET_BIND"] = daemon.start().url.removeprefix("http://")
    request_world.until(
        request_world.ask(kind="episode", tvmaze_id=OWLS.tvmaze_id, season=1, episode=1), "waiting"
    )
    request_world.call("POST", "/api/requests/1/stop")
    request_world.until({"id": 1}, "cancelled")
    with watching(world) as output:
        wait_for(lambda: "Connected" in output())
        request = request_world.ask(**SEASON)
        wait_for(
            lambda: "partial    The Lantern Ferry, season 1: Episodes in the library: 3 of 4" in output()
        )
        request_world.episode(3)
        request_world.until(request, "partial")
        request_world.call("POST", f"/api/requests/{request['id']}/search", episode=3)
        wait_for(lambda: "succeeded  The Lantern Ferry, season 1" in output())
    assert "Owls" not in output()


async def test_the_picture_shows_a_request_and_its_next_try(world, request_world):
    async with serving(world) as site, site.websocket(site.admin) as feed:
        await site.admin.post("/api/requests", json={"kind": "movie", "tmdb_id": KITES.tmdb_id})
        message = None
        while not (message and message.requests and message.requests[0].next_at):
            message = msgspec.json.decode(await feed.get_message(), type=Snapshot | Update)
    console = Console(file=io.StringIO(), width=80, color_system=None)
    display = LiveDisplay(console, show_owners=False)
    display.show(message.now, message.summary, [])
    display.show_requests(message.requests)
    console.print(display)

    *_, title, why = console.file.getvalue().splitlines()
    assert title.split() == ["A", "Winter", "of", "Kites", "(2022)", "waiting"]
    assert why.startswith("No indexer lists a release of it. Next try in 0")


def test_a_refused_key_or_an_absent_daemon_gets_one_sentence(world, daemon):
    daemon.start()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for url, key, code, said in (
            (daemon.url, "wrong", 3, "refused the key"),
            (daemon.url, "", 3, "no key"),
            (f"127.0.0.1:{closed.getsockname()[1]}", "any", 4, "No Nooklet answers"),
            ("ftp://127.0.0.1", "any", 3, "must look like"),
        ):
            ran = run_nooklet("watch", "--url", url, environment=world.environment | {"NOOKLET_API_KEY": key})
            assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (code, "", 1), ran.stderr
            assert said in ran.stderr


async def test_the_picture_fits_a_small_terminal_and_names_stay_text(world):
    world.one_transfer_at_a_time()
    film = world.film("[red]Heron" + ".Lake" * 20, size=2_000_000, par2=True)
    film.name = film.name.replace("Heron", "Heron\x1b[2J")
    world.provider.hold.add(film.posted[0].ids[-2])  # the scouting waits for the last
    world.provider.missing.add(film.posted[0].ids[51])
    async with world.running() as app:
        first, *_ = [await app.queue.add(world.submission(film)) for _ in range(9)]
        await until(app, first, lambda row: row.articles_missing)
        scene = await read_queue_view(app)
    console = Console(file=io.StringIO(), width=60, height=16, color_system=None)
    display, items = LiveDisplay(console, show_owners=False), scene.items(1)
    display.show(0, scene.summary(1, items), items)
    console.print(display)

    lines = console.file.getvalue().splitlines()
    assert (len(lines) <= 16, max(map(len, lines)), "\x1b" in "".join(lines)) == (True, 60, False)
    assert (lines[2][:10], lines[2][-11:]) == ("[red]Heron", "…  fetching")
    assert "x" in lines[3]
    assert "1 missing" in lines[4]
    assert "Waiting for its turn." in lines[8]
    assert lines[-1].startswith("and ")
