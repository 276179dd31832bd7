"""Walks the real route table, so a route is covered from the day that it is added."""

import re

import pytest
import trio_websocket

from nooklet.web import access
from nooklet.web.activity.feed import ActivityFeed
from nooklet.web.server import create_app
from tests.support.web import serving

PUBLIC = {
    ("GET", "/api/health"),
    ("GET", "/api/openapi.json"),
    ("POST", "/api/login"),
    ("POST", "/api/setup"),
    ("GET", "/api/play/1"),  # its token is checked instead
    ("GET", "/login"),
    ("GET", "/setup"),
    ("GET", "/enter"),
    ("GET", "/static/1"),
}
SABNZBD = {"/api", "/sabnzbd/api"}  # it refuses in SABnzbd's way
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
FOR_ADMINISTRATORS = (
    "/api/users",
    "/api/servers",
    "/api/indexers",
    "/api/media-servers",
    "/api/mylar",
    "/api/catalogue/tmdb-key",
    "/api/youtube/tools",
    "/api/cleanup",
    "/api/quarantine",
    "/ws/cleanup",
    "/api/storage",
    "/api/preferences",
    "/api/checklist",
    "/api/system",
    "/api/audit",
    "/api/health/kuma",
    "/ws/system",
)


def route_table(site):
    """Each rule, an address that it matches, and whom it lets in."""
    quart_app = create_app(site.app, ActivityFeed(site.app))
    for rule in quart_app.url_map.iter_rules():
        path = re.sub(r"<[^>]+>", "1", re.sub(r"<any\(\W*([\w-]+)[^>]*>", r"\1", rule.rule))
        yield rule, path, access.required_level(quart_app.view_functions[rule.endpoint])


def methods_of(rule):
    return sorted(rule.methods - {"HEAD", "OPTIONS"})


async def refusal_of_websocket(site, client, path):
    with pytest.raises(trio_websocket.ConnectionRejected) as refusal:
        async with site.websocket(client, path):
            pass
    return refusal.value.status_code


async def test_every_route_outside_the_public_list_refuses_a_stranger(world):
    async with serving(world) as site:
        await site.set_up()
        table = list(route_table(site))
        for path in {path for rule, path, _ in table if rule.websocket} | {"/ws/unknown"}:
            assert await refusal_of_websocket(site, site.stranger, path) == 401, path
        paths = {path for _, path, _ in table} - SABNZBD - {"/static/1"}
        assert {"/api/me", "/api/downloads/queue", "/ws/activity"} < paths
        for path in paths | {"/api/unknown", "/unknown"}:
            for method in (method for method in METHODS if (method, path) not in PUBLIC):
                reply = await site.stranger.request(method, path)
                if path.startswith(("/api/", "/ws/", "/metrics")):
                    assert reply.status_code == 401, (method, path)
                    assert list(reply.json()) == ["code", "message"]
                else:
                    assert reply.headers.get("Location", "").startswith("/login"), (method, path)
        for path in SABNZBD | {"/api/"}:
            assert (await site.stranger.get(path, params={"mode": "queue"})).status_code == 403


async def test_what_is_for_administrators_refuses_a_user(world):
    async with serving(world) as site:
        robin = await site.user()
        guarded = [
            (rule, path)
            for rule, path, level in route_table(site)
            if level == "admin" or path.startswith(FOR_ADMINISTRATORS)
        ]
        assert len(guarded) >= 4
        for rule, path in guarded:
            if rule.websocket:
                assert await refusal_of_websocket(site, robin, path) == 403, path
                continue
            for method in methods_of(rule):
                assert (await robin.request(method, path, json={})).status_code == 403, (method, path)


async def test_no_change_is_made_on_a_cookie_alone(world):
    async with serving(world) as site:
        admin = await site.set_up()
        admin.headers["X-CSRF-Token"] = (await site.user()).headers["X-CSRF-Token"]
        for rule, path, level in route_table(site):
            for method in set(methods_of(rule)) - {"GET"} if level != "public" else ():
                reply = await admin.request(method, path, json={})
                assert (reply.status_code, reply.json()["code"]) == (403, "csrf"), (method, path)


async def test_openapi_describes_every_route_of_the_api_with_nothing_dangling(world):
    async with serving(world) as site:
        reply = await site.stranger.get("/api/openapi.json")
        document = reply.json()
        for rule, _, _ in route_table(site):
            if rule.rule.startswith("/api/") and rule.endpoint != "openapi":
                described = document["paths"][re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", rule.rule)]
                for method in methods_of(rule):
                    responses = described[method.lower()]["responses"]
                    assert any(status.startswith("2") for status in responses), (method, rule.rule)
        referred_to = set(re.findall(r'"#/components/schemas/([^"]+)"', reply.text))
        assert {"Error", "Key"} < referred_to <= set(document["components"]["schemas"])
        ids = [operation["operationId"] for path in document["paths"].values() for operation in path.values()]
        assert len(ids) == len(set(ids))
