import socket
import time

import pytest

from nooklet.demo.indexer import KEY, DemoIndexer, IndexerReply, error
from nooklet.services import newznab
from nooklet.services.newznab import IndexerFault, IndexerProblem, probe
from nooklet.usenet.indexers import Indexer


@pytest.fixture
def site():
    with DemoIndexer() as site:
        yield site


async def fault_of(url, key=KEY):
    with pytest.raises(IndexerFault) as raised:
        await probe(Indexer(name="Heron", url=url, key=key), time.time)
    assert key not in str(raised.value)
    return raised.value


async def test_a_sound_indexer_is_asked_for_its_capabilities_and_one_page(site):
    site.answers["caps"] = IndexerReply(b"\n<caps/>")
    await probe(Indexer(name="Heron", url=f"{site.site}/api", key=KEY), time.time)
    assert site.asked == [{"t": "caps", "apikey": KEY}, {"t": "search", "limit": "20", "apikey": KEY}]


async def test_a_wrong_key_shows_although_capabilities_need_none(site):
    assert (await fault_of(f"{site.site}/api", "wrong-key")).problem is IndexerProblem.KEY


async def test_a_web_page_is_called_one(site):
    assert "a web page" in str(await fault_of(f"{site.site}/browse/api"))


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (error(100, "Hits Limit Reached"), IndexerProblem.LIMIT),
        (error(500, "Request limit reached"), IndexerProblem.LIMIT),
        (error(101, "Account suspended"), IndexerProblem.ACCOUNT),
        (error(201, "Incorrect parameter (limit)"), IndexerProblem.UNSUPPORTED),
        (error(900, "Unknown error"), IndexerProblem.BROKEN),
        (error(410, "Indexer is disabled", 410), IndexerProblem.BROKEN),
        (IndexerReply(b"", 429), IndexerProblem.LIMIT),
        (IndexerReply(b"", 401), IndexerProblem.KEY),
        (IndexerReply(b""), IndexerProblem.BROKEN),
        (IndexerReply(b"<rss><channel><item><title>Heron"), IndexerProblem.BROKEN),
        (IndexerReply(b"<html>Bad gateway</html>", 502), IndexerProblem.BROKEN),
        (IndexerReply(b"", 302, {"Location": f"/login?next=/api?apikey={KEY}"}), IndexerProblem.MOVED),
        (IndexerReply(b'{"results": []}'), IndexerProblem.NOT_NEWZNAB),
        (IndexerReply(b"<rss>" + b" " * newznab.MAX_REPLY_BYTES), IndexerProblem.NOT_NEWZNAB),
        (
            IndexerReply(b"<rss><channel>" + b"<a/>" * 300_000 + b"</channel></rss>"),
            IndexerProblem.NOT_NEWZNAB,
        ),
    ],
)
async def test_each_refusal_is_told_apart(site, answer, problem):
    site.answers["search"] = answer
    assert (await fault_of(f"{site.site}/api")).problem is problem


async def test_https_to_a_plain_port_is_a_tls_fault(world):
    assert (await fault_of(f"https://127.0.0.1:{world.provider.port}/api")).problem is IndexerProblem.TLS


async def test_a_silent_indexer_is_given_up(monkeypatch):
    monkeypatch.setattr(newznab, "CAPS_TIMEOUT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "no answer" in str(await fault_of(f"http://127.0.0.1:{silent.getsockname()[1]}/api"))


async def test_a_closed_port_is_said_in_plain_words():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fault = await fault_of(f"http://127.0.0.1:{closed.getsockname()[1]}/api")
    assert str(fault) == "Cannot reach the indexer Heron: connection refused."


async def test_a_torznab_feed_and_prowlarrs_test_feed_are_no_usenet_indexers(site):
    site.add("Heron.Lake.2020.1080p.WEB-GRP", is_torrent=True)
    assert (await fault_of(f"{site.site}/api")).problem is IndexerProblem.TORZNAB
    assert (await fault_of(f"{site.site}/0/api")).problem is IndexerProblem.PLACEHOLDER
