"""A world with a catalogue and an indexer, so that a daemon can be asked for titles."""

import httpx

from nooklet.demo.catalogue import KEY
from nooklet.demo.samples import FERRY, TITLES
from nooklet.releases.titles import Slot
from tests.support.http import PLAIN
from tests.support.videos import real_video
from tests.support.world import API_KEY, wait_for

SEASON = {"kind": "season", "tvmaze_id": FERRY.tvmaze_id, "season": 1}
_SIZE = 400_000  # so that a probe reads only its first articles and its last
_PICTURES = {"2160p": (3840, 2160), "1080p": (1920, 1080), "720p": (1280, 720), "480p": (854, 480)}


def picture_named(tags, *, otherwise):
    return next((size for name, size in _PICTURES.items() if name in tags), _PICTURES[otherwise])


def episode_video(number, tags="720p"):
    """An episode of FERRY, with the picture that `tags` name."""
    return real_video(number, size=_SIZE, picture=picture_named(tags, otherwise="720p"))


def in_the_library(*numbers, tags="720p"):
    """What `files_in(world.library)` holds with these episodes of FERRY."""
    folder = f"TV/{FERRY.label}/Season 01"
    episodes = (FERRY.episode(Slot(1, number)) for number in numbers)
    return {
        f"{folder}/{FERRY.label} - {each.slot.code} - {each.name}.mkv": episode_video(each.number, tags)
        for each in episodes
    }


class RequestWorld:
    def __init__(self, world, daemon, indexer):
        self.world, self.daemon, self.indexer = world, daemon, indexer
        world.catalogue.titles = list(TITLES)
        world.environment |= {"NOOKLET_INDEXERS": indexer.url, "NOOKLET_TMDB_KEY": KEY}

    def offer(self, title, name, files, *, dead=False):
        release = self.world.post(name, files)
        self.indexer.add(name, release.nzb, tmdb_id=title.tmdb_id, tvmaze_id=title.tvmaze_id)
        if dead:
            self.world.provider.missing.update(release.ids)
        return release

    def pack(self, *numbers, tags="720p.WEB-GRP", **options):
        files = {f"The.Lantern.Ferry.S01E{each:02}.{tags}.mkv": episode_video(each, tags) for each in numbers}
        return self.offer(FERRY, f"The.Lantern.Ferry.S01.{tags}", files, **options)

    def episode(self, number, tags="720p.WEB-GRP", **options):
        name = f"The.Lantern.Ferry.S01E{number:02}.{tags}"
        return self.offer(FERRY, name, {f"{name}.mkv": episode_video(number, tags)}, **options)

    def own(self, *numbers):
        for name, content in in_the_library(*numbers).items():
            (path := self.world.library / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def call(self, method, path, **body):
        url, headers = self.daemon.url + path, {"X-Api-Key": API_KEY}
        reply = httpx.request(method, url, json=body or None, headers=headers, **PLAIN)
        assert reply.is_success, reply.text
        return reply.json()

    def ask(self, **wish):
        return self.call("POST", "/api/requests", **wish)

    def until(self, request, *states):
        """The request, once it is in one of these states."""
        seen = []

        def look():
            seen[:] = [self.call("GET", f"/api/requests/{request['id']}")]
            return seen[0]["state"] in states

        try:
            wait_for(look)
        except AssertionError:
            raise AssertionError(f"{seen}\n{self.daemon.log[-4000:]}") from None
        return seen[0]
