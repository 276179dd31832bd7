"""A catalogue, an indexer and a news server with a film and a series on offer."""

import contextlib

from msgspec.structs import replace

from nooklet.demo.catalogue import KEY
from nooklet.demo.indexer import DemoIndexer
from tests.support.request_world import picture_named
from tests.support.titles import FILM, SERIES
from tests.support.videos import real_video

FILM_WISH = {"kind": "movie", "tmdb_id": FILM.tmdb_id}
SEASON_WISH = {"kind": "season", "tvmaze_id": SERIES.tvmaze_id, "season": 1}


class Offers:
    def __init__(self, world, indexer):
        self.world, self.indexer = world, indexer

    def offer(self, name, **video):
        """A release of one video. `video` is for `real_video`."""
        picture = picture_named(name, otherwise="1080p")
        release = self.world.post(name, {f"{name}.mkv": real_video(name, picture=picture, **video)})
        self.indexer.add(name, release.nzb)
        return release

    def film(self, quality="1080p.WEB-DL", **video):
        return self.offer(f"Heron.Lake.2020.{quality}-GRP", **video)

    def episode(self, code, quality="1080p.WEB-DL", **video):
        return self.offer(f"The.Heron.Watch.{code}.{quality}-GRP", **video)


@contextlib.contextmanager
def offers_in(world):
    """The titles have no running time, which the tiny videos would fall short of."""
    episodes = tuple(replace(each, runtime=None) for each in SERIES.episodes)
    world.catalogue.titles = [replace(FILM, runtime=None), replace(SERIES, runtime=None, episodes=episodes)]
    with DemoIndexer() as indexer:
        world.environment |= {"NOOKLET_INDEXERS": indexer.url, "NOOKLET_TMDB_KEY": KEY, "no_proxy": "*"}
        yield Offers(world, indexer)
