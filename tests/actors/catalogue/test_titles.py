from datetime import date

import pytest
import trio
from msgspec.structs import replace

from nooklet.demo.catalogue import KEY, TOKEN
from nooklet.releases.titles import Episode, Slot, Title
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from tests.support.titles import FILM, SERIES, episodes, moment

DAY = 24 * HOUR
EITHER = pytest.mark.parametrize("ids", [{"tmdb_id": 7}, {"tvmaze_id": 31}], ids=["tmdb", "tvmaze"])


def paths(far):
    return [asked.path for asked in far.asked if not asked.path.endswith("/configuration")]


@pytest.mark.parametrize("embeds", [True, False])
@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ({"tmdb_id": 7}, FILM),
        ({"tmdb_id": 7}, replace(SERIES, tvmaze_id=None)),
        ({"tvmaze_id": 31}, replace(SERIES, tmdb_id=None)),
    ],
)
async def test_a_title_is_stored_as_its_catalogue_describes_it(opened, far, ids, expected, embeds):
    far.embeds = embeds
    async with opened() as catalogue:
        found = await catalogue.find(expected.kind, **ids)
    assert found.poster.startswith(f"{far.url}/images/")
    assert found == replace(expected, id=found.id, poster=found.poster)
    far.fail()
    async with opened() as catalogue:
        assert await catalogue.get(found.id) == await catalogue.find(expected.kind, **ids) == found


@pytest.mark.parametrize("key", [KEY, TOKEN, f'"Bearer {TOKEN[:9]}\n{TOKEN[9:]}"'])
async def test_tmdb_takes_a_key_or_a_token_however_it_was_copied(opened, key):
    async with opened(key) as catalogue:
        assert (await catalogue.find("movie", tmdb_id=7)).name == FILM.name


async def test_a_film_and_a_series_with_one_tmdb_id_stay_apart(opened):
    async with opened() as catalogue:
        found = [await catalogue.find(kind, tmdb_id=7) for kind in ("movie", "series", "movie")]
    assert [title.name for title in found] == [FILM.name, SERIES.name, FILM.name]


async def test_what_a_title_can_do_without_may_be_missing(opened, far):
    far.embeds = False
    for path in ("akas", "alternative_titles", "external_ids", "release_dates", "configuration", "season/0"):
        far.fail(f"/{path}", 404)
    async with opened() as catalogue:
        film, series = await catalogue.find("movie", tmdb_id=7), await catalogue.find("series", tmdb_id=7)
        assert (await catalogue.find("series", tvmaze_id=31)).id == series.id
    assert (film.aliases, film.released_at) == ((), moment("2020-01-01") + 90 * DAY)
    assert film.poster == "https://image.tmdb.org/t/p/w500/movie-7.png"
    assert (series.tvdb_id, series.episodes) == (None, episodes(3, 2))


async def test_a_series_is_never_stored_with_a_season_too_few(opened, far):
    far.embeds = False
    far.fail("/season/2", 404, times=1)
    async with opened() as catalogue:
        with pytest.raises(InfrastructureFault, match="lists season 2, but not its episodes"):
            await catalogue.find("series", tmdb_id=7)
        assert (await catalogue.find("series", tmdb_id=7)).episodes == SERIES.episodes


@pytest.mark.parametrize(("seasons", "calls"), [(17, 1), (45, 3)])
async def test_seasons_come_twenty_to_a_call(opened, far, seasons, calls):
    far.titles = [replace(SERIES, episodes=episodes(*[2] * seasons))]
    async with opened() as catalogue:
        assert (await catalogue.find("series", tmdb_id=7)).episodes == far.titles[0].episodes
    assert paths(far) == ["/tmdb/3/tv/7"] * calls


@EITHER
async def test_a_title_with_nothing_but_a_name_is_still_one(opened, far, ids):
    far.titles = [Title(kind="series", name="Untold", episodes=(Episode(1, 1, absolute=1),), **ids)]
    async with opened() as catalogue:
        assert await catalogue.find("series", **ids) == replace(far.titles[0], id=1)


@EITHER
@pytest.mark.parametrize(
    ("changes", "is_daily", "is_anime"),
    [
        ({"is_daily": True, "episodes": episodes(8, days_apart=1)}, True, False),
        ({"is_daily": True, "episodes": episodes(8)}, False, False),
        ({"episodes": episodes(8, days_apart=1)}, False, False),
        ({"is_anime": True}, False, True),
    ],
    ids=["nightly talk show", "weekly talk show", "nightly drama", "anime"],
)
async def test_a_series_says_how_its_releases_are_numbered(opened, far, ids, changes, is_daily, is_anime):
    far.titles = [replace(SERIES, **changes)]
    async with opened() as catalogue:
        found = await catalogue.find("series", **ids)
    assert (found.is_daily, found.is_anime) == (is_daily, is_anime)


@pytest.mark.parametrize(
    ("ask", "key", "fault", "words"),
    [
        ({"kind": "movie", "tmdb_id": 8}, KEY, ContentFault, "TMDB lists no such title"),
        ({"kind": "series", "tvmaze_id": 8}, None, ContentFault, "TVmaze lists no such title"),
        ({"kind": "movie", "tvmaze_id": 31}, KEY, ContentFault, "TVmaze lists no films"),
        ({"kind": "series", "tmdb_id": 1 << 70}, KEY, ContentFault, "No catalogue lists"),
        ({"kind": "series", "tvdb_id": 5}, KEY, ContentFault, "No catalogue lists"),
        ({"kind": "movie", "tmdb_id": 7}, None, ConfigurationFault, "NOOKLET_TMDB_KEY"),
        ({"kind": "movie", "tmdb_id": 7}, "f" * 32, ConfigurationFault, "TMDB refused the key"),
    ],
)
async def test_a_title_that_cannot_be_had_says_why(opened, ask, key, fault, words):
    async with opened(key) as catalogue:
        with pytest.raises(fault, match=words):
            await catalogue.find(**ask)


@EITHER
@pytest.mark.parametrize(
    ("status", "body"), [(503, b""), (200, b"<html>Sign in"), (200, b"null"), (200, b"{}")]
)
async def test_a_broken_catalogue_is_an_outage(opened, far, ids, status, body):
    far.reply("", body, status)
    async with opened() as catalogue:
        with pytest.raises(InfrastructureFault):
            await catalogue.find("series", **ids)


@pytest.mark.parametrize("key", [KEY, None])
@pytest.mark.parametrize("ids", [{"tvdb_id": 900031}, {"imdb_id": "tt9000031"}])
async def test_a_series_is_found_by_another_sites_id(opened, key, ids):
    async with opened(key) as catalogue:
        assert (await catalogue.find("series", **ids)).episodes == SERIES.episodes


@pytest.mark.parametrize(
    ("on_tmdb", "is_same"),
    [
        ({"name": "Heron Watch", "imdb_id": None, "episodes": episodes(5, first=date(2021, 3, 2))}, True),
        ({"imdb_id": "tt9999999"}, True),
        ({"tvdb_id": None, "imdb_id": None}, True),
        ({"tvdb_id": None, "imdb_id": None, "episodes": episodes(5, first=date(2021, 8, 2))}, False),
        ({"tvdb_id": 5, "imdb_id": None}, False),
        ({"tvdb_id": 5, "episodes": episodes(5, first=date(2024, 1, 1))}, False),
    ],
    ids=["one id", "one id is wrong", "name and premiere", "name alone", "other id", "revival"],
)
async def test_one_series_is_one_title_and_keeps_its_first_numbering(
    autojump_clock, opened, far, on_tmdb, is_same
):
    far.titles = [
        replace(SERIES, tmdb_id=None),
        replace(SERIES, tvmaze_id=None, **{"episodes": episodes(5)} | on_tmdb),
    ]
    async with opened() as catalogue:
        first = await catalogue.find("series", tvmaze_id=31)
        assert ((await catalogue.find("series", tmdb_id=7)).id == first.id) == is_same
        await trio.sleep(DAY)
        later = await catalogue.get(first.id)
    assert (later.episodes, later.tmdb_id) == (SERIES.episodes, 7 if is_same else None)
    assert ("Heron Watch" in later.aliases) == ("name" in on_tmdb)


async def test_two_entries_of_one_catalogue_stay_two_whatever_they_share(opened, far):
    far.titles.append(replace(SERIES, tvmaze_id=32))
    async with opened() as catalogue:
        assert [(await catalogue.find("series", tvmaze_id=each)).id for each in (31, 32)] == [1, 2]


async def test_people_who_ask_at_once_share_one_fetch(opened, far):
    async with opened() as catalogue, trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(lambda: catalogue.find("series", tvmaze_id=31))
    assert paths(far) == ["/tvmaze/shows/31", "/tvmaze/shows/31/episodes"]


@pytest.mark.parametrize(
    ("title", "lifetime"),
    [
        (SERIES, 6 * HOUR),
        (replace(SERIES, has_ended=True), 7 * DAY),
        (FILM, 7 * DAY),
        (replace(FILM, released_at=moment("2040-01-01")), 6 * HOUR),
    ],
)
async def test_a_title_is_refreshed_once_it_is_stale(autojump_clock, opened, far, title, lifetime):
    far.titles = [title]
    async with opened() as catalogue:
        found = await catalogue.find(title.kind, tmdb_id=7)
        far.titles = [replace(title, overview="Rewritten.")]
        await trio.sleep(lifetime - 1)
        assert await catalogue.get(found.id) == found
        await trio.sleep(2)
        assert await catalogue.get(found.id) == replace(found, overview="Rewritten.")


async def test_a_refresh_follows_the_episodes_and_remembers_the_old_name(autojump_clock, opened, far):
    async with opened() as catalogue:
        found = await catalogue.find("series", tmdb_id=7)
        far.titles = [replace(SERIES, name="Estuary", aliases=(), tvdb_id=None, episodes=episodes(2, 4))]
        for _ in range(2):
            await trio.sleep(MINUTE)
            await catalogue.get(found.id, max_age=30)
        later = await catalogue.get(found.id)
    assert (later.name, later.aliases, later.tvdb_id) == ("Estuary", (SERIES.name,), SERIES.tvdb_id)
    assert later.episodes == episodes(2, 4)


async def test_a_special_that_tvmaze_adds_late_takes_no_others_number(autojump_clock, opened, far):
    async with opened() as catalogue:
        found = await catalogue.find("series", tvmaze_id=31)
        pilot, renamed = Episode(0, 1, "Pilot", date(2020, 1, 1)), replace(SERIES.episodes[0], name="Frost")
        far.titles = [replace(SERIES, episodes=(pilot, renamed, *episodes(3, 2)))]
        await trio.sleep(DAY)
        later = await catalogue.get(found.id)
    assert [later.episode(Slot(0, number)).name for number in (1, 2)] == ["Frost", "Pilot"]


@pytest.mark.parametrize(
    ("path", "body", "status"), [("", None, 503), ("", None, 404), ("/episodes", [], 200)]
)
async def test_a_failed_refresh_loses_nothing_and_is_not_repeated_at_once(
    autojump_clock, opened, far, path, body, status
):
    async with opened() as catalogue:
        found = await catalogue.find("series", tvmaze_id=31)
        await trio.sleep(DAY)
        far.reply(path, body, status)
        assert await catalogue.get(found.id) == found
        far.stop_failing()
        far.titles = [replace(SERIES, overview="Rewritten.")]
        assert await catalogue.get(found.id) == found
        await trio.sleep(5 * MINUTE + 1 if status == 503 else 7 * HOUR)
        assert (await catalogue.get(found.id)).overview == "Rewritten."


async def test_a_title_that_always_fails_does_not_keep_the_next_from_its_refresh(autojump_clock, opened, far):
    other = replace(SERIES, name="Other", tvmaze_id=32, tmdb_id=None, tvdb_id=None, imdb_id=None)
    far.titles = [SERIES, other]
    async with opened() as catalogue:
        failing, healthy = [await catalogue.find("series", tvmaze_id=each) for each in (31, 32)]
        far.fail("/shows/31", 500)
        far.titles = [SERIES, replace(other, overview="Rewritten.")]
        for is_refreshed in (False, True):  # the first failure may be an outage
            await trio.sleep(8 * DAY)
            await catalogue.get(failing.id)
            assert ((await catalogue.get(healthy.id)).overview == "Rewritten.") is is_refreshed
