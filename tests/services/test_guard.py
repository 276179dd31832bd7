"""Nothing here can leave the machine: the transport is a fake, or the address is this test's own server."""

import socket
import ssl

import httpx
import pytest
import trustme

from nooklet.runtime.faults import ConfigurationFault
from nooklet.services import guard, nzb_links
from nooklet.services.guard import PrivateAddress, PublicOnlyTransport
from tests.support.nzb_host import NzbHost

PUBLIC, PUBLIC_6 = "93.184.216.34", "2606:2800:220:1::1"


class Network:
    """A fake resolver, whose names give their answers in turn, and a fake transport."""

    def __init__(self, names=None, redirects=None, down=()):
        self.names, self.redirects, self.down = names or {}, redirects or {}, down
        self.reached = []

    async def resolve(self, host):
        if host in self.names:
            return self.names[host].pop(0)
        return [found[4][0] for found in socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)]

    def answer(self, request):
        self.reached.append(request.url.host)
        if request.url.host in self.down:
            raise httpx.ConnectError("refused")
        location = self.redirects.get(request.headers["Host"])
        return httpx.Response(302, headers={"Location": location}) if location else httpx.Response(200)

    async def get(self, url, allowed=()):
        transport = PublicOnlyTransport(httpx.MockTransport(self.answer), allowed, self.resolve)
        async with httpx.AsyncClient(transport=transport, follow_redirects=True, trust_env=False) as http:
            return await http.get(url)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.7.7", "100.64.0.1"),
        *("192.0.0.99", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
        *("::", "::1", "fe80::1", "fe80::1%1", "fd00::1", "fec0::1", "ff0e::1", "::10.0.0.1", "2001::1"),
        *("::ffff:10.0.0.1", "::ffff:100.64.0.1", "64:ff9b::a00:1", "64:ff9b:1::808:808", "2002:c0a8:101::"),
    ],
)
async def test_a_name_with_any_private_address_is_refused(address):
    network = Network({"indexer.test": [[PUBLIC, address]]})
    with pytest.raises(PrivateAddress, match=r"indexer\.test is not a public address"):
        await network.get("http://indexer.test/")
    assert network.reached == []


@pytest.mark.parametrize("host", ["2130706433", "0x7f.1", "127.1", "017700000001", "0", "[::ffff:7f00:1]"])
async def test_odd_spellings_of_loopback_are_refused(host):
    with pytest.raises(PrivateAddress):
        await Network().get(f"http://{host}/")


@pytest.mark.parametrize("address", [PUBLIC, PUBLIC_6, "64:ff9b::5db8:d822", "2002:5db8:d822::"])
async def test_the_checked_address_is_used_whatever_the_name_says_next(address):
    network = Network({"indexer.test": [[address], ["127.0.0.1"]]})
    reply = await network.get("https://indexer.test/get")
    assert (network.reached, reply.url) == ([address], "https://indexer.test/get")


async def test_the_next_address_is_tried_when_one_is_down():
    network = Network({"indexer.test": [[PUBLIC_6, PUBLIC]]}, down=[PUBLIC_6])
    assert (await network.get("http://indexer.test/")).is_success
    assert network.reached == [PUBLIC_6, PUBLIC]


async def test_a_redirect_is_checked_again_even_from_an_allowed_host():
    network = Network(
        {"mylar.lan": [["192.168.1.5"]], "router.lan": [["192.168.1.1"]]}, {"mylar.lan": "http://router.lan/"}
    )
    with pytest.raises(PrivateAddress, match="router"):
        await network.get("http://mylar.lan/", allowed=["Mylar.LAN."])
    assert network.reached == ["192.168.1.5"]


async def test_tls_and_the_host_header_keep_the_name():
    authority, serving, trusting = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("indexer.test").configure_cert(serving)
    authority.configure_trust(trusting)

    async def loopback(_host):
        return ["127.0.0.1"]

    async def get(url):
        transport = PublicOnlyTransport(
            httpx.AsyncHTTPTransport(verify=trusting), ["indexer.test", "other.test"], loopback
        )
        async with httpx.AsyncClient(transport=transport, trust_env=False) as http:
            return await nzb_links.fetch(http, url, now=0)

    with NzbHost(serving) as host:
        with pytest.raises(ConfigurationFault, match=r"certificate of other\.test .* mismatch"):
            await get(host.link(host="other.test"))
        assert (await get(host.link(b"hello", host="indexer.test"))).content == b"hello"
        assert [asked["Host"] for asked in host.asked] == [f"indexer.test:{host.server_port}"]


async def test_a_proxy_in_the_environment_is_no_way_round(monkeypatch):
    with NzbHost() as host, NzbHost() as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        async with await guard.client(trusted=False) as http:
            with pytest.raises(PrivateAddress):
                await http.get(host.link())
        assert host.asked == proxy.asked == []


@pytest.mark.parametrize("trusted", [True, False])
async def test_a_link_is_fetched_with_the_authorities_that_other_calls_trust(monkeypatch, trusted):
    authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(machines := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    monkeypatch.setattr("nooklet.services.http.tls", lambda: machines)
    monkeypatch.setenv("no_proxy", "*")
    with NzbHost(serving) as host:
        async with await guard.client(trusted=trusted, allowed_hosts=["127.0.0.1"]) as http:
            assert (await nzb_links.fetch(http, host.link(b"hello"), now=0)).content == b"hello"
