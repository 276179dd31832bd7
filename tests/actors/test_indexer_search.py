"""Searching real loopback indexers. The wall clock is the test's, so a day passes at once."""

import contextlib
import logging
from datetime import date

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.indexer_search import indexers
from nooklet.actors.indexer_search.indexers import Indexers
from nooklet.actors.indexer_search.session import IndexerStatus
from nooklet.demo.indexer import KEY, DemoIndexer, IndexerReply, error
from nooklet.releases.titles import FILM, Episode, Slot, Title
from nooklet.runtime import progress
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.services import newznab
from nooklet.settings import load_settings
from nooklet.store import config
from nooklet.store.connection import open_store
from nooklet.usenet.indexers import Indexer, parse_indexer

NZB = b'<nzb><file><segments><segment bytes="9" number="1">a@b</segment></segments></file></nzb>'
HERON = Title(kind="movie", name="Heron Lake", year=2020, tmdb_id=11, imdb_id="tt0012345")
EPISODES = (
    Episode(0, 1, "The Long Winter"),
    Episode(1, 1, absolute=1),
    Episode(1, 2, air_date=date(2024, 3, 9), absolute=2),
    Episode(2, 1, absolute=3),
)
MARSH = Title(kind="series", name="Marsh Tales", year=2024, tvdb_id=5, tvmaze_id=7, episodes=EPISODES)
FILM_NAME = "Heron.Lake.2020.1080p.WEB-GRP"


class Household:
    def __init__(self, folder, closing):
        self.now, self._folder, self._closing = 1_800_000_000.0, folder, closing
        self.clock_error = 0.0
        self._running = closing.enter_context(contextlib.ExitStack())

    async def restart(self):
        self._running.close()
        self.store = self._running.enter_context(
            open_store(self._folder, lambda: self.now + self.clock_error, steady=lambda: self.now)
        )
        self.configuration = Configuration(self.store, load_settings({"NOOKLET_DATA_DIR": str(self._folder)}))
        await self.configuration.load()
        self.indexers = Indexers(self.store.database, self.configuration)

    async def add(self, name="Heron", *, limits=None, **behaviour):
        """A new indexer, which is set up."""
        site = self._closing.enter_context(DemoIndexer(**behaviour))
        indexer = replace(parse_indexer(site.url), name=name, **limits or {})
        await self.configuration.change(
            lambda tx: config.save_indexer(tx, self.store.vault, indexer, enabled=True)
        )
        return site

    async def names(self, title=HERON, slot=FILM, **options):
        return [release.name for release in (await self.indexers.search(title, slot, **options)).releases]

    async def fault(self, kind=InfrastructureFault, **options):
        with pytest.raises(kind) as raised:
            await self.names(**options)
        assert KEY not in str(raised.value)
        return raised.value

    async def release(self):
        return (await self.indexers.search(HERON, FILM)).releases[0]

    async def news(self):
        return [release.name for release in (await self.indexers.recent("series")).releases]


@pytest.fixture
async def home(tmp_path):
    with contextlib.ExitStack() as closing:
        await (home := Household(tmp_path, closing)).restart()
        yield home


def stock(site, count=5):
    """With five, a search by id is enough, so a search is one request."""
    for number in range(count):
        site.add(f"{FILM_NAME}{number}", NZB, tmdb_id=11)
    return site


async def test_plenty_by_id_needs_no_search_by_text_and_caps_are_asked_once_a_day(home):
    site = stock(await home.add())
    assert [len(found) for found in (await home.names(), await home.names())] == [5, 5]
    by_id = {"t": "movie", "cat": "2000,2030,2040,2045", "tmdbid": "11", "imdbid": "0012345"}
    by_id |= {"extended": "1", "limit": "100", "offset": "0", "apikey": KEY}
    assert site.asked == [{"t": "caps", "apikey": KEY}, by_id, by_id]

    home.now += DAY
    site.answers["caps"] = IndexerReply(b"", 500)
    assert len(await home.names()) == 5
    assert site.asked[3:] == [site.asked[0], by_id]


async def test_a_release_without_an_id_is_found_by_text_and_none_is_listed_twice(home):
    site = stock(await home.add(), 1)
    site.add("Heron.Lake.2020.720p.WEB-UNTAGGED")
    assert await home.names() == [f"{FILM_NAME}0", "Heron.Lake.2020.720p.WEB-UNTAGGED"]


async def test_other_titles_under_its_id_do_not_end_the_search(home):
    site = await home.add()
    for number in range(6):
        site.add(f"Upgrade.2018.1080p.WEB-GRP{number}", tmdb_id=11)
    site.add(FILM_NAME)
    assert FILM_NAME in await home.names()


@pytest.mark.parametrize(
    "parameters",
    [
        {"search": "q", "tvsearch": "q,tvdbid,season,ep", "movie": "imdbid"},
        {"tvsearch": "q,season", "movie": "q"},
        {"search": "q"},
    ],
)
@pytest.mark.parametrize(
    ("title", "slot", "name"),
    [
        (HERON, FILM, FILM_NAME),
        (HERON, FILM, "Heron.Lake.2021.1080p.WEB-GRP"),
        (replace(HERON, name="Héron's Lake: II"), FILM, "Herons.Lake.II.2020.1080p.WEB-GRP"),
        (replace(HERON, name="Reiher", aliases=("鷺", "Heron Lake")), FILM, FILM_NAME),
        (replace(MARSH, name="Marsh & Tales"), Slot(1, 2), "Marsh.Tales.S01E02.720p.WEB-GRP"),
        (replace(MARSH, name="Marsh P.D."), Slot(1, 2), "Marsh.PD.S01E02.720p.WEB-GRP"),
        (replace(MARSH, name="Marsh Tales (2024)"), Slot(1, 2), "Marsh.Tales.S01E02.720p.WEB-GRP"),
        (
            replace(MARSH, name="Dusk with Reed Warbler", is_daily=True),
            Slot(1, 2),
            "Reed.Warbler.2024.03.09.720p",
        ),
        (MARSH, Slot(1, 0), "Marsh.Tales.S01.720p.WEB-GRP"),
        (MARSH, Slot(1, 0), "Marsh Tales Season 1 Complete 720p"),
        (MARSH, Slot(0, 1), "Marsh.Tales.S00E07.The.Long.Winter.720p.WEB-GRP"),
        (MARSH, Slot(0, 1), "Marsh.Tales.The.Long.Winter.720p.WEB-GRP"),
        (replace(MARSH, is_daily=True), Slot(1, 2), "Marsh.Tales.2024.03.09.720p.WEB-GRP"),
        (replace(MARSH, is_daily=True), Slot(1, 2), "Marsh.Tales.S01E02.720p.WEB-GRP"),
        (replace(MARSH, is_anime=True), Slot(2, 1), "[Subs] Marsh Tales - 03 (1080p)"),
    ],
)
async def test_a_release_is_found_however_it_is_named_with_only_advertised_parameters(
    home, parameters, title, slot, name
):
    site = await home.add(parameters=parameters)
    site.add(name, category=2040 if title.kind == "movie" else 5070 if title.is_anime else 5040)
    assert await home.names(title, slot) == [name]
    for query in site.searches:
        own = query.keys() - {"t", "apikey", "cat", "limit", "offset", "extended"}
        assert own <= set(parameters[query["t"]].split(",")) if own else query["t"] == "search"


async def test_days_specials_and_seasons_are_numbered_as_newznab_has_it(home):
    site = await home.add()
    places = []
    for slot in (Slot(1, 2), Slot(0, 1), Slot(2, 0)):
        site.asked.clear()
        await home.names(replace(MARSH, is_daily=True), slot)
        places.append((site.searches[0]["season"], site.searches[0].get("ep"), site.searches[0]["tvmazeid"]))
    assert places == [("2024", "03/09", "7"), ("00", "1", "7"), ("2", None, "7")]


async def test_categories_are_those_that_the_indexer_names(home):
    site = await home.add(categories={(2000, "Console"): {}, (9000, "Movies"): {9100: "HD"}})
    site.add(FILM_NAME, category=9100)
    site.add("Heron.Lake.2020.XBOX-GRP", category=2000)
    assert await home.names() == [FILM_NAME]


async def test_a_search_that_caps_promised_and_the_indexer_refuses_is_done_another_way(home):
    site = stock(await home.add(mishaps={"search": [error(203, "Function not available")]}))
    assert len(await home.names()) == 5
    site.answers["search"] = error(203, "Function not available")
    assert "Function not available" in str(await home.fault(ConfigurationFault))


@pytest.mark.parametrize(("like_prowlarr", "count", "pages"), [(False, 30, 3), (True, 25, 3), (True, 30, 4)])
async def test_pages_are_read_to_the_total_or_to_a_short_one(home, like_prowlarr, count, pages):
    site = stock(await home.add(page_size=10, like_prowlarr=like_prowlarr), count)
    assert (len(await home.names()), len(site.searches)) == (count, pages)


async def test_paging_ends_at_a_thousand_results_or_when_the_indexer_repeats_itself(home):
    site = stock(await home.add(), 1100)
    assert len(await home.names()) == 1000
    items = "".join(f"<item><title>{FILM_NAME}{n}</title><link>/get/{n}</link></item>" for n in range(100))
    site.answers["search"] = IndexerReply(f"<rss><channel>{items}</channel></rss>".encode())
    assert (len(await home.names()), len(site.searches)) == (100, 12)


async def test_what_came_before_a_failure_is_kept(home):
    stock(await home.add(page_size=10, mishaps={"search": [None, IndexerReply(b"", 503)]}), 30)
    found = await home.indexers.search(HERON, FILM)
    assert (len(found.releases), len(found.troubles)) == (10, 1)


async def test_a_hanging_indexer_delays_the_others_results_once(home, monkeypatch):
    monkeypatch.setattr(indexers, "GRACE", 0.2)
    stock(await home.add())
    hanging = stock(await home.add("Slow", hold={"search"}))
    for _ in range(2):
        found = await home.indexers.search(HERON, FILM)
        assert (len(found.releases), "Slow did not answer" in found.troubles[0]) == (5, True)
    assert len(hanging.searches) == 1

    hanging.hold.clear()
    home.now += MINUTE
    assert len(await home.names()) == 10


async def test_an_indexer_that_failed_lately_is_asked_when_no_other_answers(home):
    first, second = stock(await home.add()), stock(await home.add("Second"), 6)
    second.go_down()
    assert len(await home.names()) == 5
    second.come_back()
    first.go_down()
    assert len(await home.names()) == 6


async def test_failures_need_the_user_only_if_none_is_temporary(home, caplog):
    first, second = await home.add(), await home.add("Second")
    first.key, second.answers["search"] = "another", IndexerReply(b"", 502)
    with caplog.at_level(logging.DEBUG, "nooklet"):
        fault = await home.fault()
    assert ("Heron refused the API key" in str(fault), "HTTP 502" in str(fault), fault.retry_at) == (
        True,
        True,
        None,
    )
    assert ("refused the API key" in caplog.text, KEY in caplog.text) == (True, False)

    second.answers["search"] = error(101, "Account suspended")
    await home.fault(ConfigurationFault)
    first.key = KEY
    assert await home.names() == []


async def test_torrents_are_dropped_and_torznab_alone_is_no_source(home):
    assert "Add a Usenet indexer" in str(await home.fault(ConfigurationFault))
    torznab = await home.add("Tracker")
    torznab.add("Something.Else.2019.1080p-GRP", is_torrent=True)
    assert home.indexers.has_source()
    assert "Tracker is a Torznab feed" in (said := str(await home.fault(ConfigurationFault)))
    assert ("no Newznab source" in said, home.indexers.has_source()) == (True, False)

    torznab.asked.clear()
    mixed = await home.add("Hydra")
    mixed.add(f"{FILM_NAME}.torrent", tmdb_id=11, is_torrent=True)
    mixed.add(FILM_NAME)
    assert (await home.names(), torznab.asked) == ([FILM_NAME], [])


@pytest.mark.parametrize(
    ("answer", "rest"),
    [
        (IndexerReply(b"", 429, {"Retry-After": "120"}), 120),
        (IndexerReply(b"", 503, {"Retry-After": "Fri, 15 Jan 2027 08:10:00 GMT"}), 600),
        (IndexerReply(b"", 429, {"Retry-After": "9" * 400}), DAY),
        (IndexerReply(b"", 429), HOUR),
        (error(500, "Request limit reached"), HOUR),
    ],
)
async def test_an_indexer_that_asks_for_a_rest_gets_it_across_a_restart(home, answer, rest):
    site = stock(await home.add(mishaps={"search": [answer]}))
    end = home.now + rest
    assert (await home.fault()).retry_at == end
    await home.restart()
    home.now = end - 1
    assert ((await home.fault()).retry_at, len(site.asked)) == (end, 2)
    home.now = end
    assert await home.names()


async def test_a_daily_limit_holds_across_restarts_and_keeps_a_share_for_people(home):
    site, start = stock(await home.add(limits={"daily_searches": 4})), home.now
    for _ in range(3):
        assert await home.indexers.has_quota_to_spare()
        await home.names(background=True)
        home.now += HOUR
    assert not await home.indexers.has_quota_to_spare()
    assert "kept for people" in str(await home.fault(background=True))
    await home.names()

    await home.restart()
    assert ((await home.fault()).retry_at, len(site.searches)) == (start + DAY, 4)
    home.now = start + DAY
    assert await home.names()


async def test_searches_at_once_never_overspend_and_an_outage_costs_nothing(home):
    site = stock(await home.add(limits={"daily_searches": 3}))
    await home.names()
    site.go_down()
    await home.fault()
    site.come_back()

    async def search():
        with contextlib.suppress(InfrastructureFault):
            await home.names()

    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(search)
    assert len(site.searches) == 3


async def test_the_limits_that_an_indexer_reports_are_kept(home):
    site = stock(await home.add(daily_searches=2, daily_grabs=1))
    release = await home.release()
    home.now += 1
    await home.indexers.fetch(release)
    with pytest.raises(InfrastructureFault, match="daily limit of 1"):
        await home.indexers.fetch(release)
    await home.names()
    assert (await home.fault()).retry_at == home.now + HOUR
    assert [query["t"] for query in site.asked] == ["caps", "movie", "get", "movie"]


async def test_an_indexer_with_no_grabs_left_gives_way_to_another(home):
    stock(await home.add(limits={"daily_grabs": 1}))
    await home.indexers.fetch(await home.release())
    stock(await home.add("Second"))
    assert (await home.release()).indexer == "Second"


async def test_an_nzb_comes_through_prowlarrs_redirect_with_its_password(home):
    site = await home.add(like_prowlarr=True)
    site.add(FILM_NAME).answer = IndexerReply(NZB, 200, {"X-DNZB-RCode": "200", "X-DNZB-Password": "reeds"})
    release = await home.release()
    fetched = await home.indexers.fetch(release)
    assert (fetched.content, fetched.password, KEY in repr(release)) == (NZB, "reeds", False)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (error(300, f"No such item for {KEY}"), ContentFault),
        (IndexerReply(b"", 404), ContentFault),
        (IndexerReply(f"<{KEY[1:]}/><html>".encode()), ContentFault),
        (IndexerReply(NZB[:-20]), ContentFault),
        (IndexerReply(NZB, 200, {"X-DNZB-RCode": "404", "X-DNZB-RText": "Removed"}), ContentFault),
        (error(100, f"Wrong key {KEY}"), ConfigurationFault),
        (IndexerReply(b"", 502), InfrastructureFault),
    ],
)
async def test_a_failed_grab_says_whose_problem_it_is(home, answer, kind):
    stock(await home.add(answers={"get": answer}))
    with pytest.raises(kind) as raised:
        await home.indexers.fetch(await home.release())
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("answer", "rest"),
    [
        (error(501, "Download limit reached"), HOUR),
        (IndexerReply(b"", 429, {"Retry-After": "14400"}), 4 * HOUR),
    ],
)
async def test_a_download_limit_rests_grabs_and_not_searches(home, answer, rest):
    site = stock(await home.add(mishaps={"get": [answer]}))
    for _ in range(2):
        with pytest.raises(InfrastructureFault) as raised:
            await home.indexers.fetch(await home.release())
        assert (raised.value.retry_at, site.grabbed) == (home.now + rest, [])
    home.now += rest
    assert await home.indexers.fetch(await home.release())


async def test_a_feed_gives_each_item_once_and_pages_back_over_a_gap(home):
    site = await home.add(page_size=10)
    names = [f"Marsh.Tales.S01E{number:02}.720p-GRP" for number in range(60)]
    for name in names[:25]:
        site.add(name)
    site.add(FILM_NAME)
    assert (await home.news(), await home.news()) == (names[24:14:-1], [])

    await home.restart()
    for name in names[25:]:
        site.add(name)
    site.mishaps["search"] = [None, IndexerReply(b"", 500)]
    assert len(await home.news()) == 10
    assert (await home.news(), await home.news()) == (names[:24:-1], [])


async def test_a_gap_wider_than_the_quota_is_not_read_again_each_day(home):
    site = await home.add(page_size=10, limits={"daily_searches": 4})
    site.add("Marsh.Tales.S01E01.720p-GRP")
    await home.news()
    for number in range(50):
        site.add(f"Marsh.Tales.S02E{number:02}.720p-GRP")
    assert len(await home.news()) == 20
    home.now += DAY
    assert (await home.news(), len(site.searches)) == ([], 4)


async def test_typed_text_is_sent_as_it_is(home):
    site = stock(await home.add(), 1)
    found = await home.indexers.search_text("heron&lake ", "movie")
    assert (len(found.releases), site.searches[0]["q"]) == (1, "heron&lake")
    assert not (await home.indexers.search_text("heron", "series")).releases


@pytest.mark.parametrize(("host", "last"), [("indexer.invalid", 15), ("127.0.0.1:9696", 0), ("localhost", 0)])
async def test_twenty_requests_are_spaced_after_a_burst_except_on_loopback(autojump_clock, host, last):
    source, times = IndexerStatus(Indexer(name="Heron", url=f"http://{host}/api"), trio.current_time), []
    for _ in range(20):
        await source.wait_for_spacing()
        times.append(trio.current_time())
    assert (times[4], times[-1]) == (0, last)


async def test_a_clock_that_is_set_neither_frees_a_quota_nor_prolongs_it(home):
    stock(await home.add(limits={"daily_searches": 1}))
    await home.names()
    for home.clock_error in (30 * DAY, 0, -30 * DAY, 0):
        assert (await home.fault()).retry_at == home.now + home.clock_error + DAY
    home.now += DAY
    assert await home.names()


MAINTENANCE = IndexerReply(b"<html><p>Back soon</p></html>", 200, {"Content-Type": "text/html"})


@pytest.mark.parametrize(
    "refusal", [error(100, "Wrong key"), error(101, "Suspended"), IndexerReply(b"", 403)]
)
async def test_a_refused_key_is_tried_seldom_however_many_ask(home, refusal):
    site = stock(await home.add(answers={"search": refusal}))
    for _ in range(36):  # for three hours
        await home.fault(ConfigurationFault, unattended=True)
        with pytest.raises(ConfigurationFault):
            await home.news()
        home.now += 5 * MINUTE
    assert len(site.searches) == 6

    del site.answers["search"]
    await home.fault(ConfigurationFault, unattended=True)
    home.indexers.forget_refusals()
    assert len(await home.names(unattended=True)) == 5


async def test_refused_downloads_rest_the_indexer_except_for_a_person(home):
    site = stock(await home.add(answers={"get": IndexerReply(b"", 403)}))
    releases = (await home.indexers.search(HERON, FILM)).releases
    for release in releases * 2:
        with pytest.raises(ConfigurationFault):
            await home.indexers.fetch(release, unattended=True)
    assert sum(each["t"] == "get" for each in site.asked) == 3

    site.answers.clear()
    assert await home.indexers.fetch(releases[0])
    assert await home.indexers.fetch(releases[1], unattended=True)


@pytest.mark.parametrize("answer", [MAINTENANCE, IndexerReply(b"", 404)])
async def test_an_indexer_that_goes_away_after_the_search_has_lost_no_nzb(home, answer):
    site = stock(await home.add())
    release = await home.release()
    site.answers = dict.fromkeys(("caps", "search", "get"), answer)
    with pytest.raises(ConfigurationFault, match="not a Newznab API"):
        await home.indexers.fetch(release)


async def test_a_feed_read_shows_once_that_the_indexer_works_again(home):
    site = stock(await home.add(answers={"search": MAINTENANCE}))
    await home.fault(ConfigurationFault)
    assert not home.indexers.seen_working.take()

    site.answers.clear()
    for is_news in (True, False):
        await home.news()
        assert home.indexers.seen_working.take() is is_news


async def test_an_error_in_handling_one_indexer_costs_no_others_results(home, monkeypatch):
    stock(await home.add())
    stock(await home.add("Odd"))
    read_page = newznab.read_page
    monkeypatch.setattr(newznab, "read_page", lambda root, of: {"Heron": read_page}[of.name](root, of))

    found = await home.indexers.search(HERON, FILM)
    assert (len(found.releases), "Odd is out of order" in found.troubles[0]) == (5, True)


async def test_text_finds_films_and_television_through_hydra_within_the_quota(home):
    site = await home.add(like_hydra=True, limits={"daily_searches": 3})
    site.add(FILM_NAME), site.add("Heron.Watch.S01E01.720p-GRP")
    found = await home.indexers.search_text("heron")
    assert (len(found.releases), found.troubles, len(site.searches)) == (2, [], 2)

    found = await home.indexers.search_text("heron")
    assert (len(found.releases), len(found.troubles), len(site.searches)) == (1, 1, 3)


@pytest.mark.parametrize("category", [2040, 5070])
async def test_an_anime_film_is_found_through_hydra_wherever_it_is_filed(home, category):
    (await home.add(like_hydra=True)).add(FILM_NAME, category=category)
    assert await home.names(replace(HERON, is_anime=True)) == [FILM_NAME]


async def asked_for(site, searches):
    with trio.fail_after(20):
        while len(site.searches) < searches:
            await trio.sleep(0.01)


async def test_a_search_may_take_95_seconds_and_is_no_stall_meanwhile(home, mock_clock):
    mock_clock.rate, site = 1, stock(await home.add(hold={"search"}))
    progress.current.set(motion := progress.Tracker())

    async def answer_late():
        await asked_for(site, 1)
        mock_clock.rate = 0
        mock_clock.jump(95)
        assert [motion.take(), motion.take()] == [True, True]
        site.hold.clear()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(answer_late)
        assert len(await home.names()) == 5
    assert not motion.take()


async def test_a_search_that_is_never_answered_is_given_up(home, monkeypatch):
    monkeypatch.setattr(newznab, "TIMEOUT", 0.2)
    await home.add(hold={"search"})
    assert "no answer" in str(await home.fault())


async def test_a_slow_indexer_counts_when_nobody_waits_or_the_others_find_nothing(home, monkeypatch):
    monkeypatch.setattr(indexers, "GRACE", 0.2)
    stock(await home.add())
    slow = stock(await home.add("Slow", hold={"search"}))
    slow.add(episode := "Marsh.Tales.S01E01.720p-GRP")

    async def answer_late():
        await asked_for(slow, 2)
        await trio.sleep(0.4)
        slow.hold.clear()

    assert len(await home.names()) == 5
    async with trio.open_nursery() as nursery:
        nursery.start_soon(answer_late)
        assert len(await home.names(background=True)) == 10

    slow.hold.add("search")
    assert len(await home.names()) == 5
    slow.hold.clear()
    assert await home.names(MARSH, Slot(1, 1)) == [episode]


async def test_slow_background_searches_keep_no_persons_request_waiting(home, monkeypatch):
    monkeypatch.setattr(indexers, "MAX_SLOT_SECONDS", 0.05)
    site = stock(await home.add(hold={"search"}))
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(lambda: home.names(background=True, unattended=True))
        await asked_for(site, 3)
        nursery.start_soon(lambda: home.names(MARSH, Slot(1, 1), unattended=True))
        await asked_for(site, 4)
        assert [query["t"] for query in site.searches] == ["movie", "movie", "movie", "tvsearch"]
        site.hold.clear()


async def test_three_searches_run_at_a_time_but_a_slow_one_gives_up_its_turn(autojump_clock):
    line, starts = indexers.SearchLimiter(), []

    async def search(seconds):
        async with line.take():
            starts.append(trio.current_time())
            await trio.sleep(seconds.pop(0))

    seconds = [2, 100, 100, 100, 100]
    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(search, seconds)
    assert starts == [0, 0, 0, 2, 15]


async def test_the_language_attribute_is_read_as_indexers_write_it(home):
    site = await home.add()
    written = [
        ("German", ("de",)),
        ("English, French", ("en", "fr")),
        ("English - Japanese", ("en", "ja")),
        ("ger/eng", ("de", "en")),
        ("pt-BR", ("pt",)),
        ("Spanish (Latin America)", ("es",)),
        (["French", "Persian", "fr"], ("fr", "fa")),
        ("Elvish, English", ("multi", "en")),
        ("Multi", ("multi",)),
        ("Unknown", ()),
        ("N/A", ()),
        ("", ()),
    ]
    for language, _ in reversed(written):
        site.add(FILM_NAME, tmdb_id=11, language=language, subs="Dutch")
    found = await home.indexers.search(HERON, FILM)
    assert [release.languages for release in found.releases] == [codes for _, codes in written]
