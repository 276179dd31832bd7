"""Replies as indexers really write them."""

import time

import pytest

from nooklet.demo.indexer import DemoIndexer, IndexerReply, error
from nooklet.runtime.faults import Cause
from nooklet.services import http
from nooklet.services.newznab import ApiUsage, Capabilities, IndexerFault, NewznabClient
from nooklet.usenet.indexers import parse_indexer

NEWZNAB = 'xmlns:newznab="http://www.newznab.com/DTD/2010/feeds/attributes/"'


@pytest.fixture
async def reading():
    with DemoIndexer() as site:
        async with await http.new_client() as connections:
            newznab = NewznabClient(connections, parse_indexer(site.url), time.time)

            async def read(kind, answer):
                site.answers[kind] = (
                    answer if isinstance(answer, IndexerReply) else IndexerReply(answer.encode())
                )
                return await (newznab.caps() if kind == "caps" else newznab.page({"t": "search"}))

            yield read


@pytest.mark.parametrize("namespace", [NEWZNAB, ""])
async def test_an_item_is_read_although_its_xml_is_sloppy(reading, namespace):
    page = await reading(
        "search",
        f"""Notice: undefined index<br>\n<?xml version="1.0"?><rss {namespace}><channel>
        <newznab:apilimits apicurrent="7" apimax="100" grabCurrent="1" grabMax="0"
            apioldesttime="Fri, 15 Jan 2027 09:00:00 +0100"/>
        <item><title> Heron & Am&eacute;lie\x01\n 2020</title><pubDate>soon</pubDate>
          <enclosure url="https://nzb.invalid/get/1.nzb&i=2&r=key" length="5" type="application/x-nzb"/>
          <newznab:attr name="size" value="700"/><newznab:attr name="grabs" value="many"/>
          <newznab:attr name="imdb" value="12345"/><newznab:attr name="tvdbid" value="0"/>
          <newznab:attr name="usenetdate" value="Fri, 15 Jan 2027 08:00:00 -0000"/>
          <newznab:attr name="password" value="1"/></item>
        <item><title><![CDATA[Reeds &amp; <Rushes>]]></title><link>https://nzb.invalid/2</link>
          <newznab:attr name="password" value="2"/></item>
        <item><title>No link</title></item><item><title>Local</title><link>file:///a.nzb</link></item>
        </channel></rss>""",
    )
    first, second = page.releases.values()
    assert (first.name, first.link) == ("Heron & Amélie 2020", "https://nzb.invalid/get/1.nzb&i=2&r=key")
    assert (first.size, first.grabs, first.imdb_id, first.tvdb_id) == (700, None, "tt0012345", None)
    assert (first.posted_at, first.passworded, second.passworded) == (1_800_000_000, True, False)
    assert (page.length, page.searches, page.grabs) == (4, ApiUsage(7, 100, 1_800_000_000), None)


@pytest.mark.parametrize(
    "sign",
    [
        '<enclosure url="http://t.invalid/1" type="application/x-bittorrent;x-scheme-handler/magnet"/>',
        "<link>magnet:?xt=urn:btih:00</link>",
        '<link>http://t.invalid/1</link><newznab:attr name="seeders" value="3"/>',
        '<link>http://t.invalid/1</link><t:attr xmlns:t="http://torznab.com/schemas/2015/feed" name="size"/>',
    ],
)
async def test_each_sign_of_a_torrent_is_enough(reading, sign):
    page = await reading(
        "search", f"<rss {NEWZNAB}><channel><item><title>A</title>{sign}</item></channel></rss>"
    )
    assert (page.releases, page.torrents) == ({}, 1)


async def test_an_item_that_is_both_a_torrent_and_an_nzb_is_taken_as_the_nzb(reading):
    page = await reading(
        "search",
        """<rss xmlns:torznab="http://torznab.com/schemas/2015/feed"><channel><item><title>A</title>
        <enclosure url="http://both.invalid/1.torrent" type="application/x-bittorrent" length="0"/>
        <enclosure url="http://both.invalid/1.nzb" type="application/x-nzb" length="0"/>
        <torznab:attr name="size" value="700"/><torznab:attr name="infohash" value="00"/>
        </item></channel></rss>""",
    )
    [release] = page.releases.values()
    assert (release.link, release.size, page.torrents) == ("http://both.invalid/1.nzb", 700, 0)


async def test_a_browser_check_is_not_taken_for_a_bad_key(reading):
    with pytest.raises(IndexerFault, match="browser check") as raised:
        await reading("search", IndexerReply(b"<html>Just a moment", 403, {"cf-mitigated": "challenge"}))
    assert raised.value.cause is Cause.INFRASTRUCTURE


async def test_no_such_item_is_an_empty_page(reading):
    assert (await reading("search", error(300, "No such item"))).length == 0


async def test_caps_that_say_little_get_the_usual_values(reading):
    caps = await reading(
        "caps",
        """<caps><limits max="5000"/><searching><tv-search available="yes"/><movie-search available="no"/>
        </searching><categories><category id="5000" name="TV"><subcat id="5999" name="TV/Anime"/></category>
        </categories></caps>""",
    )
    assert (caps.page_size, caps.parameters) == (100, {"tvsearch": {"q", "rid", "season", "ep"}})
    assert caps.categories == {"movie": (2000,), "series": (5000, 5999), "anime": (5999,)}
    assert await reading("caps", error(202, "No such function")) == Capabilities()
