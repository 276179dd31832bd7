"""A request may be refused before its body has come."""

import trio

from tests.support.web import serving


async def test_a_reply_that_comes_before_the_body_ends_the_connection_and_says_so(world):
    async with serving(world) as site:
        for _ in range(30):  # it is a race inside the server
            async with await trio.open_tcp_stream("127.0.0.1", int(site.url.rpartition(":")[2])) as stream:
                await stream.send_all(
                    b"POST /api/keys HTTP/1.1\r\nHost: nooklet\r\nContent-Length: 2\r\n\r\n"
                )
                with trio.fail_after(20):
                    reply = b"".join([chunk async for chunk in stream])
            assert reply.startswith(b"HTTP/1.1 401")
            assert b"connection: close\r\n" in reply.lower()


async def test_any_other_reply_leaves_it_open(world):
    async with serving(world) as site:
        replies = [
            await site.admin.post("/api/keys", json={"name": "Sonarr"}),
            await site.admin.get("/api/me"),
        ]
        assert [reply.headers.get("Connection") for reply in replies] == [None, None]
