"""Nooklet with its web server in this process, and the people who visit it.

async with serving(world) as site:
    robin = await site.user("robin")
    assert (await robin.get("/api/users")).status_code == 403
"""

import contextlib
import socket

import httpx
import trio_websocket

from nooklet.web.api.accounts import setup_path
from tests.support.http import PLAIN
from tests.support.world import API_KEY

PASSWORD = "a heron at dawn"


class Site:
    """`admin` sends NOOKLET_API_KEY, and `stranger` sends nothing. Set-up is not done until `set_up`."""

    def __init__(self, app, port, closing):
        self.app, self.url, self._closing = app, f"http://127.0.0.1:{port}", closing
        self.admin = self.client({"X-Api-Key": API_KEY})
        self.stranger = self.client()

    def client(self, headers=None):
        client = httpx.AsyncClient(base_url=self.url, headers=headers, **PLAIN)
        self._closing.push_async_callback(client.aclose)
        return client

    async def set_up(self, name="admin"):
        """Give the first administrator PASSWORD, and return their signed-in client."""
        token = (await setup_path(self.app)).partition("token=")[2]
        return await self._enter("/api/setup", token=token, name=name, password=PASSWORD)

    async def user(self, name="robin", *, is_admin=False):
        """A new user's signed-in client. Its `user_id` is theirs."""
        added = await self.admin.post(
            "/api/users", json={"name": name, "password": PASSWORD, "is_admin": is_admin}
        )
        assert added.status_code == 201, added.text
        return await self.sign_in(name)

    async def sign_in(self, name, password=PASSWORD):
        return await self._enter("/api/login", name=name, password=password)

    async def key_of(self, client):
        """A new API key of the client's user."""
        return (await client.post("/api/keys", json={"name": "Sonarr"})).json()["key"]

    def websocket(self, client, path="/ws/activity", headers=None):
        """Opens with the client's key or cookie: `async with site.websocket(robin) as feed`."""
        sent = client.build_request("GET", path, headers=headers).headers
        extra = [
            (name, value)
            for name, value in sent.raw
            if name.lower().startswith((b"x-", b"cookie", b"origin"))
        ]
        return trio_websocket.open_websocket_url(
            f"ws{self.url.removeprefix('http')}{path}", extra_headers=extra
        )

    async def _enter(self, path, **body):
        client = self.client()
        reply = await client.post(path, json=body)
        assert reply.status_code == 200, reply.text
        client.headers["X-CSRF-Token"], client.user_id = reply.json()["csrf_token"], reply.json()["id"]
        return client


@contextlib.asynccontextmanager
async def serving(world, **options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with (
            world.running(listener=listener, **options) as app,
            contextlib.AsyncExitStack() as closing,
        ):
            yield Site(app, listener.getsockname()[1], closing)
