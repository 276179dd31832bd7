"""TMDB's data is renewed or dropped within six months, by a Nooklet that nobody touches."""

from dataclasses import replace as changed
from functools import partial

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.catalogue.owner import Catalogue
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.demo.catalogue import KEY, DemoCatalogue
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import DAY
from nooklet.store import config, holdings, media_files, titles
from nooklet.store.users import FIRST_ADMIN
from tests.support.libraries import TV, shelve
from tests.support.titles import FILM, SERIES

NAMED = replace(
    SERIES,
    episodes=tuple(
        replace(each, name=f"The {word}") for each, word in zip(SERIES.episodes, "UVWXYZ", strict=True)
    ),
)


@pytest.fixture
def far(home, monkeypatch):
    with DemoCatalogue([FILM, NAMED], trio.current_time) as far:
        monkeypatch.setattr("nooklet.app.Catalogue", partial(Catalogue, transport=far.transport))
        access = changed(home.settings.catalogues, tmdb_url=far.environment["NOOKLET_TMDB_URL"])
        home.settings = changed(home.settings, catalogues=access)
        yield far


async def later(days):
    trio.lowlevel.current_clock().jump(days * DAY)
    await trio.sleep(60)


async def set_key(app):
    await app.configuration.change(lambda tx: config.save_tmdb_key(tx, app.store.vault, KEY))


async def held_series(home, app):
    """Unmonitored, with one file that is known by its number, one by its name, and a poster."""
    await set_key(app)
    title = await app.catalogue.find("series", tmdb_id=7)
    shelve(home.harness.library / "TV/The Heron Watch", "S01E01.mkv", "The W.mkv")
    await app.scanner.scan(TV)
    await app.requests.hold(title, HoldingChoice(FIRST_ADMIN))
    assert await app.catalogue.posters.get(titles.poster_key(title.poster))
    return title


def stored(app, title):
    return app.database.read(lambda db: titles.get(db, title.id))


async def test_a_held_title_is_renewed_and_one_that_was_only_looked_at_goes(autojump_clock, home, far):
    async with home.running() as app:
        title, film = await held_series(home, app), await app.catalogue.find("movie", tmdb_id=7)
        far.titles = [FILM, replace(NAMED, overview="Newer.")]
        await later(140)
        assert (await stored(app, title), await stored(app, film)) == (title, film)

        await later(11)
        assert ((await stored(app, title)).overview, await stored(app, film)) == ("Newer.", None)
        assert not list((home.settings.data_dir / "posters").iterdir())
        assert await app.catalogue.posters.get(titles.poster_key(title.poster))


@pytest.mark.parametrize("trouble", ["away", "no key", "unlisted"])
async def test_what_cannot_be_renewed_is_dropped_and_nothing_of_a_persons(autojump_clock, home, far, trouble):
    async with home.running() as app:
        title = await held_series(home, app)
        if trouble == "no key":
            await app.configuration.change(config.remove_tmdb_key)
        else:
            far.fail(status=503 if trouble == "away" else 404)
        await later(175)
        assert await stored(app, title) == title

        await later(4)
        bare = await stored(app, title)
        assert (bare.label, bare.overview, bare.poster) == (title.label, "", None)
        assert [each.name for each in bare.episodes] == ["The U", "", "The W", "", "", ""]
        assert list(await app.database.read(lambda db: media_files.owned(db, bare, TV))) == [
            Slot(1, 1),
            Slot(1, 2),
        ]
        assert await app.database.read(lambda db: holdings.of_title(db, FIRST_ADMIN, title.id))

        far.stop_failing()
        await set_key(app)
        await later(8)
        assert await stored(app, title) == title
