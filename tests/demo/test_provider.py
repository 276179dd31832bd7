import random
import socket
import ssl
import threading
import time
from contextlib import ExitStack
from urllib.parse import unquote, urlsplit

import pytest
import sabctools
import trustme

from nooklet.demo.provider import DemoProvider, Mishap
from nooklet.demo.spool import Spool


class Reader:
    """The least that can be called a news reader."""

    def __init__(self, connection):
        self.connection = connection
        self.file = connection.makefile("rb")
        self.greeting = self.line()

    def close(self):
        self.file.close()
        self.connection.close()

    def send(self, *commands):
        self.connection.sendall("".join(f"{command}\r\n" for command in commands).encode())

    def line(self):
        return self.file.readline().decode("latin-1").rstrip()

    def ask(self, command):
        self.send(command)
        return self.line()

    def block(self):
        lines = [self.file.readline()]
        while lines[-1] not in (b".\r\n", b""):
            lines.append(self.file.readline())
        return b"".join(lines)

    def body(self, message_id):
        assert self.ask(f"BODY <{message_id}>") == f"222 0 <{message_id}>"
        return self.block()

    def log_in(self, url):
        parts = urlsplit(url)
        assert self.ask(f"AUTHINFO USER {unquote(parts.username)}").startswith("381")
        return self.ask(f"AUTHINFO PASS {unquote(parts.password)}")


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path / "spool")


@pytest.fixture
def ids(spool, tmp_path):
    (tmp_path / "film.mkv").write_bytes(random.Random(1).randbytes(60_000))
    return spool.post(tmp_path / "film.mkv", article_bytes=20_000).ids


@pytest.fixture(params=["nntp", "nntps"])
def authority(request):
    return trustme.CA() if request.param == "nntps" else None


@pytest.fixture
def provider(spool, authority):
    tls = None
    if authority:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
    with DemoProvider(spool, tls=tls) as provider:
        yield provider


@pytest.fixture
def connect(provider, authority):
    def connect():
        url = urlsplit(provider.url)
        connection = socket.create_connection((url.hostname, url.port), timeout=20)
        if url.scheme == "nntps":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            authority.configure_trust(tls)
            connection = tls.wrap_socket(connection, server_hostname=url.hostname)
        reader = Reader(connection)
        stack.callback(reader.close)
        return reader

    with ExitStack() as stack:
        yield connect


@pytest.fixture
def reader(provider, connect):
    reader = connect()
    assert reader.log_in(provider.url).startswith("281")
    return reader


def wait_until_asked(provider, command):
    while command not in provider.asked:
        time.sleep(0.005)


def test_pipelined_requests_are_answered_in_order_and_recorded(provider, reader, spool, ids):
    provider.latency = 0.01
    commands = [f"BODY <{message_id}>" for message_id in ids]
    before = provider.bytes_sent
    reader.send(*commands)

    replies = [reader.block() for _ in ids]

    assert replies == [f"222 0 <{each}>\r\n".encode() + spool.wire(each) for each in ids]
    assert provider.served == ids
    assert provider.bytes_sent - before == sum(map(len, replies))
    assert reader.ask("QUIT").startswith("205")
    assert provider.quits == 1
    assert provider.asked[1:] == ["AUTHINFO PASS", *commands, "QUIT"]


def test_nothing_is_served_without_the_right_password(provider, connect, ids):
    reader = connect()
    assert reader.log_in(f"nntp://{provider.username}:wrong@host").startswith("481")
    assert reader.ask(f"BODY <{ids[0]}>").startswith("480")


def test_refusals_come_at_the_greeting_or_the_login(provider, connect):
    provider.refusal = "482 Download limit exceeded"
    assert connect().log_in(provider.url) == "482 Download limit exceeded"
    provider.greeting = "400 Try later"
    reader = connect()
    assert (reader.greeting, reader.line()) == ("400 Try later", "")


def test_a_login_past_the_limit_succeeds_once_another_reader_quits(provider, reader, connect):
    provider.max_connections = 1
    assert connect().log_in(provider.url) == "502 Too many connections"
    reader.ask("QUIT")
    assert connect().log_in(provider.url).startswith("281")
    assert provider.peak_connections == 1


def test_a_server_without_body_still_has_the_other_commands(provider, reader, spool, ids):
    provider.knows_body = False
    assert reader.ask(f"BODY <{ids[0]}>").startswith("500")
    assert reader.ask("DATE").startswith("111 20")
    assert reader.ask(f"HEAD <{ids[0]}>").startswith("221")
    headers = reader.block().removesuffix(b".\r\n")
    assert f"Message-ID: <{ids[0]}>".encode() in headers
    assert reader.ask(f"ARTICLE <{ids[0]}>").startswith("220")
    assert reader.block() == headers + b"\r\n" + spool.wire(ids[0])


def test_missing_articles_admit_it_but_those_taken_down_do_not(provider, reader, ids):
    provider.missing.add(ids[0])
    provider.taken_down.add(ids[1])
    for command in (f"STAT <{ids[0]}>", f"BODY <{ids[0]}>", "BODY <never@posted>", f"BODY {ids[2]}"):
        assert reader.ask(command).startswith("430")
    assert reader.ask(f"STAT <{ids[1]}>").startswith("223")
    assert b"DMCA" in reader.body(ids[1])
    assert provider.served == []


def test_a_corrupt_article_has_the_right_size_and_the_wrong_checksum(provider, reader, ids):
    provider.corrupt.add(ids[0])
    reader.send(f"BODY <{ids[0]}>")
    reply = reader.block()
    decoder = sabctools.Decoder(len(reply))
    memoryview(decoder)[: len(reply)] = reply
    decoder.process(len(reply))
    article = next(decoder)
    assert (len(article.data), article.crc) == (20_000, None)


def test_a_held_article_waits_for_its_release(provider, reader, connect, spool, ids):
    provider.hold.add(ids[0])
    reader.send(f"BODY <{ids[0]}>")
    wait_until_asked(provider, f"BODY <{ids[0]}>")
    other = connect()
    other.log_in(provider.url)
    other.body(ids[1])

    provider.hold.clear()

    assert reader.block().endswith(spool.wire(ids[0]))
    assert provider.served == [ids[1], ids[0]]


def test_mishaps_are_used_up_in_turn(provider, reader, connect, spool, ids):
    wire, command = spool.wire(ids[0]), f"BODY <{ids[0]}>"
    provider.mishaps[ids[0]] = [Mishap.GARBLE, Mishap.LOGIN_AGAIN, Mishap.CUT, Mishap.IDLE_TIMEOUT]

    assert not reader.ask(command)[0].isdigit()
    assert reader.block() == wire
    assert [reader.ask(command)[:3], reader.ask("DATE")[:3]] == ["480", "480"]
    reader.log_in(provider.url)
    half = reader.body(ids[0])
    assert 0 < len(half) < len(wire)
    reader = connect()
    reader.log_in(provider.url)
    assert (reader.ask(command), reader.line()) == ("400 Idle timeout", "")
    assert provider.served == []

    reader = connect()
    reader.log_in(provider.url)
    assert reader.body(ids[0]) == wire


@pytest.mark.parametrize("limit", ["bytes_per_second", "bytes_per_connection"])
def test_a_dribbled_and_throttled_article_is_still_whole(provider, reader, spool, ids, limit):
    setattr(provider, limit, 2_000_000)
    provider.mishaps[ids[0]] = [Mishap.DRIBBLE]
    assert [reader.body(each) for each in ids] == [spool.wire(each) for each in ids]


def test_an_outage_cuts_a_stalled_reader_and_ends_on_the_same_port(provider, reader, connect, spool, ids):
    url = provider.url
    provider.mishaps[ids[0]] = [Mishap.STALL]
    assert reader.ask(f"BODY <{ids[0]}>").startswith("222")

    provider.go_down()

    assert len(reader.block()) < len(spool.wire(ids[0]))
    with pytest.raises(ConnectionRefusedError):
        connect()
    provider.come_back()
    assert provider.url == url
    assert connect().log_in(url).startswith("281")


def test_closing_ends_every_thread_whatever_it_waits_for(spool, ids):
    before = set(threading.enumerate())
    with ExitStack() as readers:
        with DemoProvider(spool, hold={ids[0]}) as provider:
            for commands in ([], [f"BODY <{ids[0]}>"], [f"BODY <{ids[1]}>"] * 1000):
                reader = Reader(socket.create_connection(("127.0.0.1", provider.port), timeout=20))
                readers.callback(reader.close)
                reader.log_in(provider.url)
                reader.send(*commands)
            wait_until_asked(provider, f"BODY <{ids[0]}>")
            wait_until_asked(provider, f"BODY <{ids[1]}>")
        assert set(threading.enumerate()) <= before
