"""The demo site's HTTP server: its routes, its request log, and transfers that can be slowed or held."""

import os
import re
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import httpx

from nooklet.demo.loopback import HOST, LoopbackConnection, LoopbackListener, LoopbackServer
from nooklet.demo.youtube import media, pages
from nooklet.demo.youtube.content import (
    ERRORS,
    DemoChannel,
    DemoCollection,
    DemoPlaylist,
    DemoVideo,
    made_up_id,
)
from nooklet.demo.youtube.pages import Json
from nooklet.runtime.faults import ContentFault
from nooklet.youtube import addresses

_PLUGIN_FOLDER = Path(__file__).with_name("plugin")
_BLOCK = 4096


class YouTubeRoutes:
    """The site's content, and the response to each request, without any socket."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.channels: list[DemoChannel] = []
        self.playlists: list[DemoPlaylist] = []
        self.page_size = 30
        self.error: str | None = None  # for every page, such as ERRORS["bot_check"]
        self.cookie: str | None = None  # "name=value"; it lifts `error`, and opens gated videos
        self.ignores_ranges = False
        self.media_status = 200

    def add_channel(self, handle: str, title: str, description: str = "") -> DemoChannel:
        channel = DemoChannel(
            id=f"UC{made_up_id(handle, 22)}", handle=handle, title=title, description=description
        )
        self.channels.append(channel)
        return channel

    def add_playlist(self, title: str, videos: list[DemoVideo], description: str = "") -> DemoPlaylist:
        playlist = DemoPlaylist(
            id=f"PL{made_up_id(f'{len(self.playlists)} {title}', 32)}",
            title=title,
            description=description,
            videos=list(videos),
            channel=videos[0].channel if videos else None,
        )
        self.playlists.append(playlist)
        return playlist

    def answer(self, request: httpx.Request) -> httpx.Response:
        query = request.url.params
        match request.url.path.split("/")[1:]:
            case ["page"]:
                is_signed_in = self.cookie in request.headers.get("X-Cookies", "").split("; ")
                return httpx.Response(200, json=self._page(query["url"], int(query["start"]), is_signed_in))
            case ["media", video_id, name] if video := self._video(video_id):
                return self._media(video, name, request)
            case ["captions", video_id, place] if video := self._video(video_id):
                track = video.captions[int(place)]
                text = pages.caption_file(track, query["fmt"], query.get("tlang"))
                return httpx.Response(track.status, text=text)
            case ["pictures", owner, name] if size := re.fullmatch(r"(\d{1,4})x(\d{1,4})\.(jpg|webp)", name):
                scene = video.scene if (video := self._video(owner)) else owner
                return httpx.Response(200, content=media.picture(scene, int(size[1]), int(size[2]), size[3]))
        return httpx.Response(404)

    def _collections(self) -> Iterator[DemoCollection]:
        return chain(self.channels, self.playlists)

    def _video(self, video_id: str) -> DemoVideo | None:
        videos = (video for each in self._collections() for video in each.videos)
        return next((video for video in videos if video.id == video_id), None)

    def _page(self, url: str, start: int, is_signed_in: bool) -> Json:
        if self.error and not is_signed_in:
            return {"error": self.error}
        try:
            address = addresses.parse(url)
        except ContentFault as fault:
            return {"error": str(fault)}
        name = unquote(re.split(r"[/=@]", address.url)[-1])
        if address.kind == "video":
            video = self._video(name)
            if not video or video.error:
                return {"error": video.error if video else ERRORS["removed_bare"]}
            return pages.watch(video, self.url, is_signed_in=is_signed_in)
        for each in self._collections():
            if name == each.id or (isinstance(each, DemoChannel) and name == each.handle.lower()):
                if each.error:
                    return {"error": each.error}
                return self._listing(each, url.endswith("/videos"), start)
        return {"error": "Unable to download API page: HTTP Error 404: Not Found"}

    def _listing(self, collection: DemoCollection, is_tab: bool, start: int) -> Json:
        in_playlist = isinstance(collection, DemoPlaylist)
        videos = [each for each in collection.videos if in_playlist or not each.is_short]
        if is_tab and not videos:
            return {"error": "This channel does not have a videos tab"}
        end, breaks_after = start + self.page_size, collection.breaks_after
        if breaks_after is not None and start < breaks_after:
            end = min(end, breaks_after)
        elif breaks_after is not None and not collection.breaks_quietly:
            return {"error": collection.breaks_with}
        page: Json = {"info": pages.heading(collection, self.url), "entries": [], "next": None}
        if breaks_after is not None and start >= breaks_after:
            return page | {"warning": "Incomplete data received. Giving up after 3 retries"}
        return page | {
            "entries": [pages.entry(each, self.url, in_playlist=in_playlist) for each in videos[start:end]],
            "next": end if end < len(videos) else None,
        }

    def _media(self, video: DemoVideo, name: str, request: httpx.Request) -> httpx.Response:
        stream = next((each for each in media.streams_of(video) if each.name == name), None)
        if not stream or self.media_status != 200:
            return httpx.Response(self.media_status if stream else 404)
        data = media.content(video, stream)
        if "fragment" in request.url.params:
            place, length = int(request.url.params["fragment"]), -(-len(data) // video.fragments)
            if place == video.lost_fragment:
                return httpx.Response(404)
            data = data[place * length : (place + 1) * length]
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
        if not wanted or self.ignores_ranges:
            return httpx.Response(200, content=data)
        first, last = int(wanted[1]), min(int(wanted[2] or len(data)), len(data) - 1)
        if first > last:
            return httpx.Response(416)
        headers = {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return httpx.Response(206, content=data[first : last + 1], headers=headers)


@dataclass(frozen=True)
class LoggedYouTubeRequest:
    """A request that the site has received."""

    path: str  # /page, /media/<video>/<stream>, /captions/<video>/<track> or /pictures/<owner>/<file>
    query: dict[str, str]  # that of /page has the YouTube address as `url`
    range: str | None


class DemoYouTube(YouTubeRoutes, LoopbackServer):
    """The demo site, listening on loopback."""

    def __init__(self) -> None:
        self._listener = LoopbackListener(self._serve, None)
        super().__init__(f"http://{HOST}:{self._listener.port}")
        self.asked: deque[LoggedYouTubeRequest] = deque(maxlen=10_000)
        self.bytes_per_second: float | None = None  # of each transfer
        self.hold_after: int | None = None  # each transfer waits after so many bytes, until this is None
        self.held: set[LoopbackConnection] = set()  # the transfers that are waiting

    @property
    def environment(self) -> dict[str, str]:
        """The variables for the process that starts yt-dlp. With them, no address reaches the real site."""
        return {
            "PYTHONPATH": os.pathsep.join(filter(None, (str(_PLUGIN_FOLDER), os.environ.get("PYTHONPATH")))),
            "YTDLP_NO_PLUGINS": "",
            "DEMO_YOUTUBE_URL": self.url,
            "no_proxy": ",".join(filter(None, (HOST, os.environ.get("no_proxy")))),
        }

    def asked_for(self, path: str) -> list[LoggedYouTubeRequest]:
        """Return the logged requests whose path begins with `path`."""
        return [each for each in self.asked.copy() if each.path.startswith(path)]

    def _serve(self, client: LoopbackConnection) -> None:
        while True:
            method, target, _ = client.next_line()[0].split(" ", 2)
            fields = (line.partition(":") for line in iter(lambda: client.next_line()[0], ""))
            headers = [(name, value.strip()) for name, _, value in fields]
            request = httpx.Request(method, self.url + target, headers=headers)
            self.asked.append(
                LoggedYouTubeRequest(request.url.path, dict(request.url.params), request.headers.get("Range"))
            )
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
