"""The site's socket: its log, and transfers that can be slowed or held."""

import os
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import httpx

from nooklet.demo.loopback import HOST, LoopbackConnection, LoopbackListener, LoopbackServer
from nooklet.demo.youtube.answers import Answers

PLUGIN_FOLDER = Path(__file__).with_name("plugin")
_BLOCK = 4096


@dataclass(frozen=True)
class Asked:
    path: str  # /page, /media/<video>/<stream>, /captions/<video>/<track> or /pictures/<owner>/<file>
    query: dict[str, str]  # that of /page has the YouTube address as `url`
    range: str | None


class DemoYouTube(Answers, LoopbackServer):
    def __init__(self) -> None:
        self._listener = LoopbackListener(self._serve, None)
        super().__init__(f"http://{HOST}:{self._listener.port}")
        self.asked: deque[Asked] = deque(maxlen=10_000)
        self.bytes_per_second: float | None = None  # of each transfer
        self.hold_after: int | None = None  # each transfer waits after so many bytes, until this is None
        self.held: set[LoopbackConnection] = set()  # the transfers that are waiting

    @property
    def environment(self) -> dict[str, str]:
        """For the process that starts yt-dlp. With it, no address reaches the real site."""
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, (str(PLUGIN_FOLDER), os.environ.get("PYTHONPATH")))),
            "YTDLP_NO_PLUGINS": "",
            "DEMO_YOUTUBE_URL": self.url,
            "no_proxy": ",".join(filter(None, (HOST, os.environ.get("no_proxy")))),
        }

    def asked_for(self, path: str) -> list[Asked]:
        """The requests whose path begins so."""
        return [each for each in self.asked.copy() if each.path.startswith(path)]

    def _serve(self, client: LoopbackConnection) -> None:
        while True:
            method, target, _ = client.next_line()[0].split(" ", 2)
            fields = (line.partition(":") for line in iter(lambda: client.next_line()[0], ""))
            headers = [(name, value.strip()) for name, _, value in fields]
            request = httpx.Request(method, self.url + target, headers=headers)
            self.asked.append(Asked(request.url.path, dict(request.url.params), request.headers.get("Range")))
            response = self.answer(request)
            response.headers["Content-Length"] = str(len(response.content))
            lines = [f"{name}: {value}" for name, value in response.headers.items()]
            status = f"HTTP/1.1 {response.status_code} {response.reason_phrase}"
            client.send("\r\n".join((status, *lines, "", "")).encode())
            if target.startswith("/media/"):
                self._transfer(client, response.content)
            else:
                client.send(response.content)

    def _transfer(self, client: LoopbackConnection, data: bytes) -> None:
        for sent in range(0, len(data), _BLOCK):
            try:
                while (limit := self.hold_after) is not None and sent >= limit:
                    self.held.add(client)
                    client.wait_until(time.monotonic() + 0.02)
            finally:
                self.held.discard(client)
            client.send(data[sent : sent + _BLOCK])
            if speed := self.bytes_per_second:
                client.wait_until(time.monotonic() + _BLOCK / speed)
