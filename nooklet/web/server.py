"""The Quart application with all its routes, and the supervised child that serves it with Hypercorn."""

import logging
import os
import socket

import hypercorn.trio
import trio
from hypercorn.config import Config
from quart_trio import QuartTrio

from nooklet.actors.application import Application
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.web import access, library, metrics, middleware, pages, streams
from nooklet.web.activity import feed
from nooklet.web.activity.feed import ActivityFeed
from nooklet.web.api import (
    accounts,
    catalogue,
    checklist,
    cleanup,
    destinations,
    downloads,
    health,
    indexers,
    media_servers,
    mylar,
    notifications,
    openapi,
    preferences,
    profiles,
    quarantine,
    replies,
    reviews,
    scans,
    servers,
    storage,
    system,
)
from nooklet.web.library import TitleRefresher
from nooklet.web.middleware import apply_proxy_headers, close_after_early_reply
from nooklet.web.playback import routes as playback
from nooklet.web.requests import blocklist, holdings, releases
from nooklet.web.requests import routes as requests
from nooklet.web.sabnzbd import routes as sabnzbd
from nooklet.web.youtube import admin
from nooklet.web.youtube import routes as youtube
from nooklet.web.youtube.downloads import feed_routes

BLUEPRINTS = [
    accounts.routes,
    accounts.key_routes,
    accounts.link_routes,
    accounts.user_routes,
    feed.routes,
    downloads.routes,
    streams.routes,
    catalogue.routes,
    checklist.routes,
    cleanup.routes,
    destinations.routes,
    health.routes,
    indexers.routes,
    library.routes,
    media_servers.routes,
    mylar.routes,
    metrics.routes,
    notifications.routes,
    playback.routes,
    preferences.routes,
    profiles.routes,
    quarantine.routes,
    reviews.routes,
    scans.routes,
    blocklist.routes,
    blocklist.file_routes,
    holdings.routes,
    releases.routes,
    requests.routes,
    servers.routes,
    storage.routes,
    system.routes,
    admin.routes,
    youtube.api,
    feed_routes,
    sabnzbd.routes,
    pages.routes,
]


def create_app(app: Application, feed: ActivityFeed) -> QuartTrio:
    quart_app = QuartTrio("nooklet.web")
    quart_app.extensions.update(nooklet=app, feed=feed, refresher=TitleRefresher(app))
    quart_app.config.update(BODY_TIMEOUT=300, SEND_FILE_MAX_AGE_DEFAULT=0)  # no stale script after an upgrade
    middleware.install(quart_app)
    openapi.install(quart_app)
    replies.install(quart_app)
    access.install(quart_app)
    for blueprint in BLUEPRINTS:
        quart_app.register_blueprint(blueprint)
    return quart_app


class WebServer:
    """The supervised child that runs Hypercorn on an open socket, and the tasks that feed the pages."""

    def __init__(self, app: Application, listener: socket.socket) -> None:
        self._feed = ActivityFeed(app)
        quart_app = create_app(app, self._feed)
        self._refresher = quart_app.extensions["refresher"]
        self._asgi_app = close_after_early_reply(apply_proxy_headers(quart_app, app.settings))
        self._listener = listener

    async def run(self, heartbeat: Heartbeat) -> None:
        config = Config()
        config.bind = [f"fd://{os.dup(self._listener.fileno())}"]  # a copy, which a restart may close
        config.errorlog = logging.getLogger("hypercorn.error")
        config.include_server_header = False
        config.websocket_max_message_size = 4096  # clients only listen
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._feed.run)
            nursery.start_soon(self._refresher.run)
            await nursery.start(hypercorn.trio.serve, self._asgi_app, config)
            await heartbeat.keep_beating()
