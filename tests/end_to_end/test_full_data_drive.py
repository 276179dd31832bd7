"""Signing in and out while the data folder's drive is full, on a real tmpfs."""

import contextlib
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.daemon import Daemon, call
from tests.support.http import PLAIN
from tests.support.world import World, wait_for

PASSWORD = "correct horse battery"


def test_people_can_sign_in_and_out_and_nothing_that_ended_comes_back(tmp_path):
    command = ["unshare", "-rm", sys.executable, "-m", "tests.end_to_end.test_full_data_drive", tmp_path]
    ran = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=110)
    assert ran.returncode == 0, ran.stderr


class Browser:
    """It keeps its cookie after signing out, as a thief of that cookie would."""

    def __init__(self, daemon, name):
        reply = httpx.post(f"{daemon.url}/api/login", json={"name": name, "password": PASSWORD}, **PLAIN)
        assert reply.status_code == 200, reply.text
        cookie = reply.headers["Set-Cookie"].partition(";")[0]
        self._daemon, self._headers = daemon, {"Cookie": cookie, "X-CSRF-Token": reply.json()["csrf_token"]}

    def ask(self, method, path, **body):
        return httpx.request(
            method, self._daemon.url + path, json=body or None, headers=self._headers, **PLAIN
        )

    def is_signed_in(self):
        return self.ask("GET", "/api/me").status_code == 200


def fill(daemon, filler):
    """The write-ahead log may have room of its own, which only writes use up."""
    with filler.open("ab", buffering=0) as file, contextlib.suppress(OSError):
        while True:
            file.write(bytes(4096))
    with contextlib.suppress(httpx.HTTPStatusError):
        for limit in range(1, 5000):
            call(daemon, "PATCH", "/api/preferences", speed_limit=limit)


def check(world, daemon):
    world.data.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "data", world.data], check=True)
    world.environment["NOOKLET_HEALTH_INTERVAL"] = "0.2"
    filler = world.data / "filler"
    daemon.start()
    call(daemon, "POST", "/api/users", name="ada", password=PASSWORD, is_admin=True)
    bob = call(daemon, "POST", "/api/users", name="bob", password=PASSWORD)
    earlier, stays = Browser(daemon, "ada"), Browser(daemon, "ada")
    key = stays.ask("POST", "/api/keys", name="Phone").json()

    fill(daemon, filler)
    ada, brief, bobs = Browser(daemon, "ada"), Browser(daemon, "ada"), Browser(daemon, "bob")
    wait_for(lambda: "its disk is full" in ada.ask("GET", "/api/health/report").text)
    assert ada.ask("GET", "/health").status_code == 200
    wrong = httpx.post(f"{daemon.url}/api/login", json={"name": "ada", "password": "wrong"}, **PLAIN)
    assert wrong.status_code == 401
    for browser in (earlier, brief):
        assert browser.ask("POST", "/api/logout").status_code == 200
        assert not browser.is_signed_in()
    assert ada.ask("DELETE", f"/api/keys/{key['id']}").status_code == 503  # and so claims nothing
    assert bobs.is_signed_in()

    filler.unlink()
    call(daemon, "PATCH", f"/api/users/{bob['id']}", password="another long password")
    assert [each.is_signed_in() for each in (ada, stays, earlier, brief, bobs)] == [True, True] + [False] * 3
    assert not list(world.data.glob("signed-out*"))

    fill(daemon, filler)
    assert stays.ask("POST", "/api/logout").status_code == 200
    daemon.kill()
    daemon.start()
    assert (ada.is_signed_in(), stays.is_signed_in(), Browser(daemon, "ada").is_signed_in()) == (
        True,
        False,
        True,
    )


if __name__ == "__main__":
    with World.inside(Path(sys.argv[1])) as the_world:
        the_daemon = Daemon(the_world)
        try:
            check(the_world, the_daemon)
        finally:
            the_daemon.kill()
