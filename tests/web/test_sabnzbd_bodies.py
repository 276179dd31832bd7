"""A large body is read only for a caller who has shown a key."""

import pytest
import trio

from nooklet.web.middleware import SMALL_BODY
from tests.support.web import serving
from tests.support.world import API_KEY

MULTIPART = "multipart/form-data; boundary=x"
FILE = b'--x\r\nContent-Disposition: form-data; name="name"; filename="a.nzb"\r\n\r\n'
WRONG_KEY = b'--x\r\nContent-Disposition: form-data; name="apikey"\r\n\r\nwrong\r\n'


@pytest.mark.parametrize(
    ("query", "kind", "start", "said"),
    [
        ("&apikey=wrong", MULTIPART, None, b"API Key Incorrect"),
        ("", MULTIPART, WRONG_KEY + FILE, b"API Key Incorrect"),
        ("", MULTIPART, FILE, b"before the file"),
        ("", MULTIPART, b"--x\r\nno header\r\n\r\n", b"API Key Required"),
        ("", MULTIPART, FILE + b"\r\n--x--\r\n", b"API Key Required"),
        ("", MULTIPART, (FILE + b"\r\n") * 200, b"API Key Required"),
        ("", "application/x-www-form-urlencoded", b"name=", b"API Key Required"),
    ],
    ids=["in the query", "in the form", "none", "malformed", "ended", "many parts", "not multipart"],
)
async def test_a_stranger_is_refused_with_most_of_the_body_unsent(world, query, kind, start, said):
    head = f"POST /api?mode=addfile{query} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
    head += f"Content-Length: 50000000\r\nContent-Type: {kind}\r\n\r\n"
    async with (
        serving(world) as site,
        await trio.open_tcp_stream("127.0.0.1", site.stranger.base_url.port) as stream,
    ):
        await stream.send_all(head.encode() + (start.ljust(SMALL_BODY + 1) if start else b""))
        reply = b""
        with trio.fail_after(20):
            while said not in reply:
                more = await stream.receive_some()
                assert more, reply
                reply += more
        assert reply.startswith(b"HTTP/1.1 403")


async def test_a_large_nzb_is_taken_with_its_key_in_the_form(world):
    upload = {"name": ("Large.nzb", world.film().nzb.ljust(3 * SMALL_BODY))}
    async with serving(world) as site:
        form = {"mode": "addfile", "apikey": API_KEY, "cat": "tv", "priority": -2}
        assert (await site.stranger.post("/api", data=form, files=upload)).json()["status"] is True
        [item] = (await site.admin.get("/api/downloads/queue")).json()["items"]
        assert (item["name"], item["category"]) == ("Large", "tv")


async def test_in_a_small_form_the_key_may_follow_the_file(world):
    parts = [("name", ("Small.nzb", world.film().nzb)), ("apikey", (None, API_KEY))]
    async with serving(world) as site:
        assert (await site.stranger.post("/api?mode=addfile", files=parts)).json()["status"] is True
