"""Answers that the loopback catalogue would not give by itself."""

from datetime import date

import pytest

from nooklet.demo.catalogue import KEY, DemoCatalogue
from nooklet.releases.titles import Episode, Title
from nooklet.services.catalogues import tmdb as catalogues_tmdb
from nooklet.services.catalogues.tmdb import Tmdb
from nooklet.services.catalogues.tvmaze import Tvmaze
from tests.support.titles import moment


@pytest.fixture
def far():
    with DemoCatalogue() as far:
        yield far


@pytest.fixture
def tmdb(far):
    return lambda: Tmdb(far.environment["NOOKLET_TMDB_URL"], lambda: KEY, far.transport)


@pytest.fixture
def show(far):
    async def show(episodes=(), **fields):
        far.reply("/shows/1", {"id": 1, "name": "Tides"} | fields)
        far.reply("/shows/1/episodes", list(episodes))
        return await Tvmaze(far.environment["NOOKLET_TVMAZE_URL"], far.transport).series(1)

    return show


@pytest.mark.parametrize(
    ("primary", "releases", "expected"),
    [
        (
            "2026-01-01",
            [(3, "2026-01-01"), (5, "2026-04-01"), (4, "2026-03-01"), (4, "2026-02-20")],
            "2026-02-20",
        ),
        ("2026-01-01", [(6, "2026-01-01")], "2026-01-01"),
        ("2025-05-01", [(1, "2025-05-01"), (3, "2026-01-01"), (4, "")], "2026-04-01"),
        ("2026-01-01", [], "2026-04-01"),
        ("", [(2, "2026-01-01")], "2026-04-01"),
        ("1961-01-01", [(3, "1961-01-01"), (5, "2040-01-01")], "1962-01-01"),
        (None, [(4, None)], None),
    ],
    ids=["earliest", "television", "in cinemas", "one date", "limited", "reissue", "unknown"],
)
async def test_a_film_is_released_when_it_can_be_had_at_home(far, tmdb, primary, releases, expected):
    markets = [
        {"release_dates": [{"type": kind, "release_date": day and f"{day}T00:00:00.000Z"}]}
        for kind, day in releases
    ]
    far.reply("/movie/1", {"id": 1, "release_date": primary, "release_dates": {"results": markets}})
    assert (await tmdb().film(1)).released_at == (expected and moment(expected))


async def test_every_field_of_tmdbs_may_be_null(far, tmdb):
    nulls = dict.fromkeys(
        (*catalogues_tmdb._TmdbDetails.__struct_fields__, "alternative_titles", "external_ids")
    )
    for path in ("/movie/1", "/tv/1"):
        far.reply(path, nulls | {"id": 1, "original_name": "Tides"})
    assert await tmdb().film(1) == Title(kind="movie", name="Tides", tmdb_id=1)
    assert await tmdb().series(1) == Title(kind="series", name="Tides", tmdb_id=1)


async def test_tmdbs_oddities_are_tidied(far, tmdb):
    others = [
        {"title": "TIDES"},
        {"title": " Ebb\nFlow "},
        {"title": ""},
        {"title": "Neap", "type": "Season 2"},
    ]
    series = {
        "id": 1,
        "name": "Tides",
        "original_name": "潮",
        "original_language": "cn",
        "status": "Canceled",
        "first_air_date": "0000-00-00",
        "alternative_titles": {"results": others},
        "external_ids": {"tvdb_id": 0, "imdb_id": ""},
        "seasons": [{"season_number": 1, "episode_count": 4}, {"season_number": 2, "episode_count": 0}],
        "season/1": {"episodes": [{"episode_number": number, "air_date": ""} for number in (2, 0, 1, 2)]},
        "next_episode_to_air": {"season_number": 2, "episode_number": 1, "name": "Soon"},
    }
    far.reply("/tv/1", series)
    assert await tmdb().series(1) == Title(
        kind="series",
        name="Tides",
        aliases=("潮", "Ebb Flow"),
        language="zh",
        tmdb_id=1,
        episodes=(Episode(1, 1, absolute=1), Episode(1, 2, absolute=2), Episode(2, 1, "Soon", absolute=3)),
    )


async def test_every_field_of_tvmazes_may_be_null(show):
    fields = "type language genres status premiered runtime network externals image summary _embedded"
    episode = dict.fromkeys(("name", "airdate", "airtime", "airstamp", "runtime")) | {
        "season": 1,
        "number": 1,
    }
    found = await show([episode], webChannel={"country": None}, **dict.fromkeys(fields.split()))
    assert found == Title(kind="series", name="Tides", tvmaze_id=1, episodes=(Episode(1, 1, absolute=1),))


async def test_a_summary_becomes_plain_text(show):
    summary = (
        "<p><b>Tides</b> &amp;&nbsp;tempers,\n1 &lt; 2.</p><p><![pasted]></p><p>Ebb<br>flow &#8212; <i>again"
    )
    assert (await show(summary=summary)).overview == "Tides & tempers, 1 < 2.\nEbb\nflow — again"


@pytest.mark.parametrize(
    ("airtime", "airstamp", "expected"),
    [
        ("23:35", "2026-03-03T04:35:00+00:00", "2026-03-03T04:35"),
        ("", "2026-03-02T12:00:00+00:00", "2026-03-02"),
        ("23:35", None, "2026-03-02"),
    ],
)
async def test_an_episode_keeps_its_local_date_and_airs_at_its_true_time(show, airtime, airstamp, expected):
    listed = {"season": 2026, "number": 1, "airdate": "2026-03-02", "airtime": airtime, "airstamp": airstamp}
    found = await show([listed])
    assert (found.episodes[0].air_date, found.episodes[0].airs_at) == (date(2026, 3, 2), moment(expected))
    assert found.is_daily  # its seasons are years


async def test_specials_are_counted_into_season_0_as_they_aired(show):
    listed = [
        (1, None, "Undated", ""),
        (1, None, "Later", "2021-01-01"),
        (1, 1, "Pilot", ""),
        (2, None, "Early", "2020-01-01"),
    ]
    found = await show(
        dict(zip(("season", "number", "name", "airdate"), each, strict=True)) for each in listed
    )
    assert [(each.slot.code, each.name, each.absolute) for each in found.episodes] == [
        ("S00E01", "Early", None),
        ("S00E02", "Later", None),
        ("S00E03", "Undated", None),
        ("S01E01", "Pilot", 1),
    ]
