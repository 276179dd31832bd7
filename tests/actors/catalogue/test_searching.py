import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.catalogue import search
from nooklet.demo.catalogue import KEY
from nooklet.runtime.clock import HOUR
from nooklet.runtime.faults import ConfigurationFault, InfrastructureFault
from tests.support.titles import FILM, SERIES


def names(results):
    return [f"{hit.name} {hit.year}" for hit in results.hits]


def films(*labels):
    return [
        replace(FILM, name=name, year=year, tmdb_id=n, aliases=()) for n, (name, year) in enumerate(labels, 1)
    ]


async def test_series_are_found_with_no_account_and_films_say_what_to_set_up(opened, far):
    async with opened(None) as catalogue:
        results = await catalogue.search("heron", None)
        with pytest.raises(ConfigurationFault, match="Settings, Catalogues, or in NOOKLET_TMDB_KEY"):
            await catalogue.search("heron", "movie")
    [hit] = results.hits
    assert (hit.tvmaze_id, hit.year, hit.overview, results.troubles) == (31, 2021, SERIES.overview, ())
    assert [asked.path for asked in far.asked] == ["/tvmaze/search/shows"]


async def test_with_a_key_both_kinds_come_from_tmdb_and_an_exact_name_leads(opened, far):
    far.titles.append(replace(FILM, name="Heron", tmdb_id=8))
    async with opened() as catalogue:
        assert names(await catalogue.search("HERON")) == [
            "Heron 2020",
            "The Heron Watch 2021",
            "Heron Lake 2020",
        ]
        assert names(await catalogue.search("heron", "series")) == ["The Heron Watch 2021"]
    assert not any(asked.path.startswith("/tvmaze") for asked in far.asked)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("dune", ["Dune 1984", "Dune 2021", "Dune 2049 2017"]),
        ("dune 2021", ["Dune 2021"]),
        ("  Dune\t(1984) ", ["Dune 1984"]),
        ("dune 2049", ["Dune 2049 2017"]),
        ("1917", ["1917 2019"]),
        ("cafe\u0301 & #1?", ["Café & #1? 2001"]),
        (" \x00 ", []),
    ],
)
async def test_a_year_narrows_a_search_unless_it_is_part_of_the_name(opened, far, typed, expected):
    far.titles = films(
        ("Dune", 1984), ("Dune", 2021), ("Dune 2049", 2017), ("1917", 2019), ("Café & #1?", 2001)
    )
    async with opened() as catalogue:
        assert names(await catalogue.search(typed, "movie")) == expected


@pytest.mark.parametrize("key", [KEY, None])
@pytest.mark.parametrize(
    "typed", ["heron 2021", "https://www.imdb.com/title/tt9000031/?ref_=x", "tvdb:900031"]
)
async def test_a_series_is_singled_out_by_a_year_or_an_id(opened, far, key, typed):
    far.titles.append(replace(SERIES, year=1999, tmdb_id=8, tvmaze_id=8, tvdb_id=8, imdb_id=None))
    async with opened(key) as catalogue:
        assert names(await catalogue.search(typed)) == ["The Heron Watch 2021"]


async def test_results_come_in_pages(opened, far):
    far.titles = films(*((f"Heron {number}", 2000) for number in range(25)))
    async with opened() as catalogue:
        pages = [await catalogue.search("heron", None, page) for page in (1, 2)]
    assert [(len(page.hits), page.has_more) for page in pages] == [(20, True), (5, False)]


async def test_tvmaze_is_asked_for_a_series_that_tmdb_lacks(opened, far):
    far.titles = [replace(SERIES, tmdb_id=None)]
    async with opened() as catalogue:
        assert [hit.tvmaze_id for hit in (await catalogue.search("heron")).hits] == [31]


async def test_one_catalogue_answers_while_the_other_is_down(opened, far):
    far.fail("/tmdb")
    async with opened() as catalogue:
        results = await catalogue.search("heron")
        far.fail("/tvmaze")
        with pytest.raises(InfrastructureFault):
            await catalogue.search("watch")
        far.stop_failing()
        assert len((await catalogue.search("heron")).hits) == 2  # no failure was remembered
    assert names(results) == ["The Heron Watch 2021"]
    assert results.troubles == ("TMDB is out of order: it answered with HTTP 503.",)


@pytest.mark.parametrize(("key", "variable"), [(KEY, "NOOKLET_TMDB_URL"), (None, "NOOKLET_TVMAZE_URL")])
async def test_a_wrong_base_address_is_named(opened, far, key, variable):
    far.fail("", 404)
    async with opened(key) as catalogue:
        with pytest.raises(ConfigurationFault, match=variable):
            await catalogue.search("heron")


async def test_searches_are_remembered_for_an_hour_and_only_so_many(autojump_clock, opened, far):
    async def calls_for(*texts):
        before = len(far.asked)
        async with trio.open_nursery() as nursery:
            for text in texts:
                nursery.start_soon(catalogue.search, text)
        return len(far.asked) - before

    async with opened(None) as catalogue:
        assert await calls_for("heron", "Heron ", "heron") == 1
        await trio.sleep(HOUR - 1)
        assert await calls_for("heron") == 0
        await trio.sleep(2)
        assert await calls_for("heron") == 1
        for number in range(search.CACHED_PAGES):
            await catalogue.search(f"other {number}")
        assert (await calls_for("other 0"), await calls_for("heron")) == (0, 1)
