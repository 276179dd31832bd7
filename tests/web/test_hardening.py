import threading
import time
from tempfile import SpooledTemporaryFile

import pytest
import trio
import trio_websocket

from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import load_settings
from nooklet.web import middleware
from tests.support.web import PASSWORD, serving
from tests.support.world import API_KEY

ROBIN = {"name": "robin", "password": PASSWORD}
JSON = {"Content-Type": "application/json"}


async def status_for_announcing(site, path, length, header="X-None: 1"):
    """Sends no body at all, so an answer shows that none was waited for."""
    async with await trio.open_tcp_stream("127.0.0.1", int(site.url.rpartition(":")[2])) as stream:
        head = f"POST {path} HTTP/1.1\r\nHost: nooklet\r\n{header}\r\nContent-Length: {length}\r\n"
        kind = "multipart/form-data; boundary=b" if path == "/api/downloads" else "application/json"
        await stream.send_all(f"{head}Content-Type: {kind}\r\n\r\n".encode())
        with trio.fail_after(20):
            return int((await stream.receive_some()).split()[1])


async def in_chunks(data):
    for start in range(0, len(data), 16384):
        yield data[start : start + 16384]


async def test_a_large_body_is_refused_before_it_is_sent(world):
    async with serving(world) as site:
        key = f"X-Api-Key: {API_KEY}"
        assert await status_for_announcing(site, "/api/login", middleware.SMALL_BODY + 1) == 413
        assert await status_for_announcing(site, "/api/users", middleware.SMALL_BODY + 1, key) == 413
        assert await status_for_announcing(site, "/api/downloads", middleware.NZB_BODY) == 401
        assert await status_for_announcing(site, "/api/downloads", middleware.NZB_BODY + 1, key) == 413


async def test_a_body_that_states_no_length_meets_the_same_limits(world, monkeypatch):
    monkeypatch.setattr(middleware, "NZB_BODY", 2 << 20)
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    head = b'--b\r\nContent-Disposition: form-data; name="nzb"; filename="a.nzb"\r\n\r\n' + world.film().nzb
    async with serving(world) as site:
        reply = await site.stranger.post(
            "/api/login", content=in_chunks(b" " * ((1 << 20) + 1)), headers=JSON
        )
        assert reply.json() == {
            "code": "request_entity_too_large",
            "message": "This request may hold 1 MiB at most.",
        }
        for size, status in ((2 << 20, 201), ((2 << 20) + 1, 413)):
            body = head.ljust(size - 9) + b"\r\n--b--\r\n"
            reply = await site.admin.post("/api/downloads", content=in_chunks(body), headers=form)
            assert reply.status_code == status


async def test_a_form_is_refused_for_the_limit_that_it_is_over(world):
    nzb = {"nzb": ("a.nzb", world.film().nzb)}
    async with serving(world) as site:
        for form, said in (
            ({"data": {"name": "x" * middleware.SMALL_BODY}}, "Only a multipart form may hold over 1 MiB."),
            ({"data": {"name": "x" * 500_001}, "files": nzb}, "of 500,000 bytes each"),
            ({"data": {"name": ["x"] * 1000}, "files": nzb}, "1,000 fields"),
        ):
            assert said in (await site.admin.post("/api/downloads", **form)).json()["message"]
            assert said in (await site.admin.post("/api", params={"apikey": API_KEY}, **form)).json()["error"]


async def test_a_path_of_any_length_is_not_kept(world):
    server = {"name": "Plex", "kind": "plex", "url": "127.0.0.1", "token": "t", "enabled": False}
    async with serving(world) as site:
        for side in ("local", "remote"):
            mapping = {"local": "/a", "remote": "/b", side: "/" + "a" * 4096}
            reply = await site.admin.post("/api/media-servers", json=server | {"mappings": [mapping]})
            assert "over the limit of 4,096 characters" in reply.json()["message"]


async def test_malformed_requests_get_a_clear_refusal(world):
    async with serving(world) as site:
        for body in (b"", b"{", b"[]", b"\xff", b"[" * 100_000, rb'{"name": "\ud800", "password": "x"}'):
            reply = await site.stranger.post("/api/login", content=body, headers=JSON)
            assert (reply.status_code, reply.json()["code"]) == (400, "invalid_request"), body[:40]
        assert (await site.admin.delete(f"/api/users/{10**30}")).status_code == 404
        assert "GET" in (await site.admin.put("/api/me")).headers["Allow"]
        assert (await site.client({"Cookie": "nooklet_login=a.b.c"}).get("/api/me")).status_code == 401
        assert (await site.client({b"X-Api-Key": b"\xe9"}).get("/api/me")).status_code == 401


async def test_another_sites_page_can_neither_sign_in_nor_listen(world):
    async with serving(world) as site:
        robin = await site.user()
        for origin in ("http://elsewhere.example", "null", "http://127.0.0.1:1"):
            reply = await site.stranger.post("/api/login", json=ROBIN, headers={"Origin": origin})
            assert (reply.status_code, reply.json()["code"]) == (403, "cross_origin")
            with pytest.raises(trio_websocket.ConnectionRejected) as refusal:
                async with site.websocket(robin, headers={"Origin": origin}):
                    pass
            assert refusal.value.status_code == 403
        assert (await site.stranger.post("/api/login", data=ROBIN)).status_code == 400
        async with site.websocket(robin, headers={"Origin": site.url}) as feed:
            assert await feed.get_message()


async def test_every_reply_carries_the_policy_and_a_missing_page_is_html(world):
    async with serving(world) as site:
        page, refusal = await site.admin.get("/no/such/page"), await site.stranger.get("/api/me")
        assert (page.status_code, page.headers["Content-Type"]) == (404, "text/html; charset=utf-8")
        for reply in (page, refusal, await site.admin.get("/api/me"), await site.stranger.get("/")):
            assert reply.headers["Content-Security-Policy"].startswith(
                "default-src 'none'; script-src 'self';"
            )
            assert reply.headers["X-Content-Type-Options"] == "nosniff"
            assert reply.headers["Cache-Control"] == "no-store"


async def test_the_cookie_works_over_plain_http_and_is_hidden_from_scripts(world):
    async with serving(world) as site:
        await site.user()
        attributes = (await site.stranger.post("/api/login", json=ROBIN)).headers["Set-Cookie"].split("; ")
        assert {"HttpOnly", "SameSite=Lax", "Path=/"} < set(attributes)
        assert "Secure" not in attributes


@pytest.mark.parametrize(
    ("variable", "header", "passed_on"),
    [
        ("", "/media/nooklet/", ""),
        ("media/nooklet/", "", "/media/nooklet"),
        ("/media/nooklet", "/media/nooklet", "/media/nooklet"),
    ],
)
async def test_it_works_under_a_proxys_sub_path(world, variable, header, passed_on):
    world.environment["NOOKLET_URL_PREFIX"] = variable
    async with serving(world) as site:
        await site.admin.patch("/api/users/1", json=ROBIN)
        forwarded = {
            "X-Forwarded-Host": "home.example",
            "X-Forwarded-Proto": "https",
            "X-Forwarded-Prefix": header,
        }
        proxy = site.client(forwarded | {"Origin": "https://home.example"})
        location = (await proxy.get(f"{passed_on}/?a=b")).headers["Location"]
        assert location == "/media/nooklet/login?next=%2Fmedia%2Fnooklet%2F%3Fa%3Db"
        assert '"/media/nooklet/static/' in (await proxy.get(f"{passed_on}/login")).text
        cookie, *attributes = (
            (await proxy.post(f"{passed_on}/api/login", json=ROBIN)).headers["Set-Cookie"].split("; ")
        )
        assert {"Secure", "Path=/media/nooklet"} < set(attributes)
        async with site.websocket(proxy, f"{passed_on}/ws/activity", {"Cookie": cookie}) as feed:
            assert await feed.get_message()
        assert (await proxy.get(f"{passed_on}/api/openapi.json")).json()["servers"] == [
            {"url": "/media/nooklet"}
        ]


async def test_a_redirect_never_leaves_the_site(world):
    async with serving(world) as site:
        await site.set_up()
        reply = await site.stranger.get("/", headers={"X-Forwarded-Prefix": "//elsewhere.example"})
        assert reply.headers["Location"] == "/login?next=%2F"
        for path in ("//elsewhere.example", "///", "//history"):
            assert "%2F%2F" not in (await site.stranger.get(site.url + path)).headers["Location"]


@pytest.mark.parametrize("variable", ["NOOKLET_URL_PREFIX", "NOOKLET_TRUSTED_PROXIES"])
def test_a_proxy_setting_that_makes_no_sense_is_named(variable):
    with pytest.raises(ConfigurationFault, match=variable):
        load_settings({variable: "https://home.example/nooklet"})


async def test_an_upload_waits_for_its_reader_and_is_written_by_a_thread(world, monkeypatch):
    unread, flushers = [], set()
    append, flush = middleware._LimitedBody.append, SpooledTemporaryFile.flush

    def noting_append(body, data):
        append(body, data)
        unread.append(len(body._unread))

    def slow_flush(spool):
        flushers.add(threading.current_thread())
        time.sleep(0.05)
        flush(spool)

    monkeypatch.setattr(middleware._LimitedBody, "append", noting_append)
    monkeypatch.setattr(SpooledTemporaryFile, "flush", slow_flush)
    upload = {"nzb": ("Large.nzb", world.film().nzb.ljust(12 * middleware.SMALL_BODY))}
    async with serving(world) as site:
        reply = await site.admin.post("/api/downloads", data={"paused": "true"}, files=upload)
    assert reply.status_code == 201
    assert max(unread) < 2 * middleware.SMALL_BODY
    assert flushers
    assert threading.current_thread() not in flushers
