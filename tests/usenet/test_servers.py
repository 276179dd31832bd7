import pytest

from nooklet.usenet.servers import Server, edited_server, parse_server


def test_a_url_gives_every_setting():
    server = parse_server("nntps://me%40x:p%2Fw@news.test:443?connections=50&pipeline=3", 1)
    assert server == Server(
        host="news.test", port=443, username="me@x", password="p/w", connections=20, pipeline=3, priority=1
    )
    assert "p/w" not in repr(server)


@pytest.mark.parametrize(
    ("url", "address", "tls"),
    [("nntps://news.test", "news.test:563", True), ("nntp://[::1]/", "[::1]:119", False)],
)
def test_the_scheme_gives_the_usual_port(url, address, tls):
    assert (parse_server(url).address, parse_server(url).tls) == (address, tls)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("news.test", "must look like"),
        ("nntps://me:secret/x@news.test", "percent-encoded"),
        ("nntps://me:12#secret@news.test", "percent-encoded"),
        ("https://me:secret@news.test", "must begin with"),
        ("nntps://me:secret@news.test?speed=1", "an option other"),
        ("nntps://me:secret@news.test?connections=0", "whole numbers"),
        ("nntps://me:secret%0D%0A@news.test", "control character"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, words):
    with pytest.raises(ValueError, match=words) as raised:
        parse_server(url)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("typed", "address", "tls"),
    [
        ({"host": " News.Test\n"}, "news.test:563", True),
        ({"host": "news.test:119"}, "news.test:119", False),
        ({"host": "news.test", "tls": False}, "news.test:119", False),
        ({"host": "ssl://news.test:443/", "port": 119, "tls": False}, "news.test:443", True),
        ({"host": "nntps://news.test", "port": 119, "tls": False}, "news.test:563", True),
        ({"host": "https://news.test/", "port": 563}, "news.test:563", True),
        ({"host": "2001:db8::1"}, "[2001:db8::1]:563", True),
    ],
)
def test_a_pasted_host_is_understood(typed, address, tls):
    assert (edited_server(None, **typed).address, edited_server(None, **typed).tls) == (address, tls)


@pytest.mark.parametrize("host", ["", "news test", "news.test:99999", "nntps://me:12/secret@news.test"])
def test_a_senseless_host_is_refused(host):
    with pytest.raises(ValueError, match="needs a host name"):
        edited_server(None, host=host)
