"""The web server, as a supervised child."""

import logging
import os
import socket

import hypercorn.trio
import trio
from hypercorn.config import Config

from nooklet.actors.tree import Tree
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.web.activity.feed import Feed
from nooklet.web.application import create_app
from nooklet.web.early_replies import closing_after_early_replies
from nooklet.web.proxy import unproxied


class WebServer:
    def __init__(self, tree: Tree, listener: socket.socket) -> None:
        self._feed = Feed(tree)
        app = create_app(tree, self._feed)
        self._refresher = app.extensions["refresher"]
        self._app = closing_after_early_replies(unproxied(app, tree.settings))
        self._listener = listener

    async def run(self, pulse: Heartbeat) -> None:
        config = Config()
        config.bind = [f"fd://{os.dup(self._listener.fileno())}"]  # a copy, which a restart may close
        config.errorlog = logging.getLogger("hypercorn.error")
        config.include_server_header = False
        config.websocket_max_message_size = 4096  # clients only listen
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._feed.run)
            nursery.start_soon(self._refresher.run)
            await nursery.start(hypercorn.trio.serve, self._app, config)
            await pulse.keep_beating()
