"""A news server on loopback that can misbehave in the ways real ones do.

It runs on plain threads, so it serves Trio code, blocking code and other processes alike.
"""

import re
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from typing import NoReturn, Self
from urllib.parse import quote

from nooklet.demo.loopback import HOST, LoopbackConnection, LoopbackListener, LoopbackServer
from nooklet.demo.spool import END_OF_ARTICLE, GROUP, POSTER, Spool

_TAKEDOWN_NOTICE = b"This article was removed after a DMCA complaint.\r\n" + END_OF_ARTICLE
_FIRST_DATA_BYTE = re.compile(rb"^=y(?:begin|part) .*\n(?!=y)=?(.)", re.MULTILINE)
_POLL_SECONDS = 0.01
_THROTTLED_PIECE = 16384
_PIECE_SECONDS = 0.02  # under a connection's own limit, which must hold at a real line's speed too
_DRIBBLED_PIECE = 97
_DRIBBLED_EDGE = 16
_TRICKLE_SECONDS = 0.1  # for each byte


class Mishap(Enum):
    """What goes wrong, once, when an article's body is asked for."""

    CUT = auto()  # half of the article, then a hang-up
    STALL = auto()  # half of the article, then silence until the client gives up
    GARBLE = auto()  # noise in place of the status line
    IDLE_TIMEOUT = auto()  # 400, then a hang-up
    LOGIN_AGAIN = auto()  # 480, to this command and all others until a new login
    DRIBBLE = auto()  # the right reply, in tiny pieces


@dataclass(eq=False)
class DemoProvider(LoopbackServer):
    """A news server that serves a spool inside a `with` block. Its behaviour may be changed while it runs."""

    spool: Spool
    _: KW_ONLY
    tls: ssl.SSLContext | None = None  # with a certificate for 127.0.0.1

    username: str = "reader@demo"
    password: str = "p@ss:w/rd#100%"
    connections: int = 4  # what `url` advises
    max_connections: int | None = None  # logins at once
    greeting: str = "200 Nooklet demo provider ready"  # anything but 2xx is followed by a hang-up
    is_silent: bool = False  # it accepts connections, and its greeting waits
    refusal: str | None = None  # the reply to every password
    knows_body: bool = True
    latency: float = 0.0  # seconds from a command's arrival to its reply
    bytes_per_second: float | None = None  # shared by all connections
    bytes_per_connection: float | None = None  # a second; each connection's own limit, in place of that
    missing: set[str] = field(default_factory=set)
    corrupt: set[str] = field(default_factory=set)  # one byte is wrong, so the CRC fails
    taken_down: set[str] = field(default_factory=set)  # STAT finds it, but the body is a notice
    hold: set[str] = field(default_factory=set)  # the body waits while its id is here
    trickle: set[str] = field(default_factory=set)  # 10 bytes a second while its id is here
    mishaps: dict[str, list[Mishap]] = field(default_factory=dict)  # used up from the front

    # Each record is made before the reply ends, so a client never sees more than they show.
    asked: list[str] = field(default_factory=list, init=False, repr=False)
    served: list[str] = field(default_factory=list, init=False, repr=False)
    bytes_sent: int = field(default=0, init=False)
    dials: int = field(default=0, init=False)  # connections accepted
    peak_connections: int = field(default=0, init=False)  # logged in at once
    quits: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._logged_in: set[_Conversation] = set()
        self._line_free_at = 0.0

    def __enter__(self) -> Self:
        self._listener = LoopbackListener(lambda client: _Conversation(self, client).run(), self.tls)
        return super().__enter__()

    @property
    def url(self) -> str:
        """The server's address as an entry of NOOKLET_USENET_SERVERS."""
        scheme = "nntps" if self.tls else "nntp"
        login = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}"
        return f"{scheme}://{login}@{HOST}:{self.port}?connections={self.connections}"

    def _admit(self, conversation: "_Conversation") -> bool:
        with self._lock:
            if self.max_connections is not None and len(self._logged_in) >= self.max_connections:
                return False
            self._logged_in.add(conversation)
            self.peak_connections = max(self.peak_connections, len(self._logged_in))
            return True

    def _next_mishap(self, message_id: str) -> Mishap | None:
        with self._lock:
            waiting = self.mishaps.get(message_id)
            return waiting.pop(0) if waiting else None

    def _book_line(self, size: int, rate: float) -> float:
        """Return the time at which `size` more bytes will have passed through the shared line."""
        with self._lock:
            # A little credit makes up for waits that overshoot.
            self._line_free_at = max(self._line_free_at, time.monotonic() - _POLL_SECONDS) + size / rate
            return self._line_free_at


class _Conversation:
    """One client's commands, answered in order. An OSError from either side ends it."""

    def __init__(self, provider: DemoProvider, client: LoopbackConnection) -> None:
        self._provider, self._client = provider, client
        self._username: str | None = None
        self._free_at = 0.0

    def run(self) -> None:
        with self._provider._lock:
            self._provider.dials += 1
        try:
            self._wait_while(lambda: self._provider.is_silent)
            self._client.wait_until(time.monotonic() + self._provider.latency)
            greeting = self._provider.greeting
            self._say(greeting)
            while greeting.startswith("2"):
                command, arrived = self._client.next_line()
                self._provider.asked.append(re.sub(r"(?is)^(AUTHINFO PASS).*", r"\1", command))
                self._client.wait_until(arrived + self._provider.latency)
                self._answer(command)
        finally:
            self._log_out()

    def _answer(self, command: str) -> None:
        verb, _, argument = command.partition(" ")
        match verb.upper():
            case "AUTHINFO":
                self._say(self._log_in(argument))
            case "QUIT":
                with self._provider._lock:
                    self._provider.quits += 1
                self._hang_up("205 Goodbye")
            case _ if self not in self._provider._logged_in:
                self._say("480 Authentication required")
            case "DATE":
                self._say(time.strftime("111 %Y%m%d%H%M%S", time.gmtime()))
            case "STAT" | "HEAD" as verb:
                self._describe(verb, argument)
            case "ARTICLE":
                self._deliver(argument, f"220 0 {argument}\r\n{_headers(argument)}\r\n")
            case "BODY" if self._provider.knows_body:
                self._deliver(argument, f"222 0 {argument}\r\n")
            case _:
                self._say("500 Unknown command")

    def _log_in(self, argument: str) -> str:
        provider = self._provider
        kind, _, value = argument.partition(" ")
        self._log_out()
        if kind.upper() == "USER":
            self._username = value
            return "381 Password required"
        if refusal := provider.refusal:
            return refusal
        if (kind.upper(), self._username, value) != ("PASS", provider.username, provider.password):
            return "481 Authentication failed"
        return "281 Welcome" if provider._admit(self) else "502 Too many connections"

    def _log_out(self) -> None:
        self._provider._logged_in.discard(self)

    def _has(self, bracketed: str) -> bool:
        provider, message_id = self._provider, bracketed[1:-1]
        is_posted = bracketed == f"<{message_id}>" and message_id in provider.spool
        return is_posted and message_id not in provider.missing

    def _describe(self, verb: str, bracketed: str) -> None:
        if not self._has(bracketed):
            self._say("430 No such article")
        elif verb == "STAT":
            self._say(f"223 0 {bracketed}")
        else:
            self._say(f"221 0 {bracketed}\r\n{_headers(bracketed)}.")

    def _deliver(self, bracketed: str, preamble: str) -> None:
        provider, message_id = self._provider, bracketed[1:-1]
        self._wait_while(lambda: message_id in provider.hold)
        mishap = provider._next_mishap(message_id)
        if mishap is Mishap.IDLE_TIMEOUT:
            self._hang_up("400 Idle timeout")
        elif mishap is Mishap.LOGIN_AGAIN:
            self._log_out()
            self._say("480 Authentication required")
        elif not self._has(bracketed):
            self._say("430 No such article")
        elif message_id in provider.taken_down:
            self._send(preamble.encode() + _TAKEDOWN_NOTICE)
        else:
            wire = provider.spool.wire(message_id)
            reply = preamble.encode() + (_spoil(wire) if message_id in provider.corrupt else wire)
            self._send_article(message_id, reply, mishap)

    def _send_article(self, message_id: str, reply: bytes, mishap: Mishap | None) -> None:
        if mishap is Mishap.GARBLE:
            self._send(b"\xfe?\x01 line noise" + reply[reply.index(b"\r\n") :])
        elif mishap in (Mishap.CUT, Mishap.STALL):
            self._send(reply[: len(reply) // 2])
            self._wait_while(lambda: mishap is Mishap.STALL)
            raise ConnectionAbortedError
        else:
            while message_id in self._provider.trickle and len(reply) > len(END_OF_ARTICLE):
                self._send(reply[:1])
                self._client.wait_until(time.monotonic() + _TRICKLE_SECONDS)
                reply = reply[1:]
            send = self._dribble if mishap is Mishap.DRIBBLE else self._send
            send(memoryview(reply)[: -len(END_OF_ARTICLE)])
            self._provider.served.append(message_id)
            send(END_OF_ARTICLE)

    def _dribble(self, data: bytes | memoryview) -> None:
        """Send both ends, where the framing is, a byte at a time, with pauses to keep them apart."""
        offset = 0
        while offset < len(data):
            at_edge = not _DRIBBLED_EDGE <= offset < len(data) - _DRIBBLED_EDGE - _DRIBBLED_PIECE
            size = 1 if at_edge else _DRIBBLED_PIECE
            self._send(data[offset : offset + size])
            offset += size
            if at_edge:
                self._client.wait_until(time.monotonic() + 0.001)

    def _wait_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            self._client.wait_until(time.monotonic() + _POLL_SECONDS)

    def _hang_up(self, last_words: str) -> NoReturn:
        self._log_out()
        self._say(last_words)
        raise ConnectionAbortedError

    def _say(self, line: str) -> None:
        self._send(f"{line}\r\n".encode())

    def _send(self, data: bytes | memoryview) -> None:
        provider = self._provider
        while data:
            piece = data
            if rate := provider.bytes_per_connection:
                piece = data[: max(1, int(rate * _PIECE_SECONDS))]
                self._free_at = max(self._free_at, time.monotonic() - _POLL_SECONDS) + len(piece) / rate
                self._client.wait_until(self._free_at)
            elif rate := provider.bytes_per_second:
                piece = data[:_THROTTLED_PIECE]
                self._client.wait_until(provider._book_line(len(piece), rate))
            with provider._lock:
                provider.bytes_sent += len(piece)
            self._client.send(piece)
            data = data[len(piece) :]


def _headers(bracketed: str) -> str:
    return f"From: {POSTER}\r\nNewsgroups: {GROUP}\r\nSubject: A demo article\r\nMessage-ID: {bracketed}\r\n"


def _spoil(wire: bytes) -> bytes:
    """Change one byte of the data, and leave its length and the yEnc lines alone."""
    return _FIRST_DATA_BYTE.sub(lambda found: found[0][:-1] + (b"B" if found[1] == b"A" else b"A"), wire, 1)
