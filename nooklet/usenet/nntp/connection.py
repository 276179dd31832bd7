"""One logged-in NNTP connection, and the decoding of its replies into articles that are checked by CRC.

`NntpConnection` reads a non-blocking socket straight into sabctools' fast decoder, which takes about half
the CPU of `trio.SSLStream`. All connections share one `SpeedLimiter`.

`article_from_reply` takes the fast decoder's result. `article_from_text` is the slow fallback for posting
tools that bend the yEnc format. It finds the keyword lines wherever they stand, and their fields in any
order. Where the data can be read in several ways, the article's own CRC or length decides, so a corrupt
article stays corrupt.
"""

import contextlib
import math
import os
import re
import socket
import ssl
import zlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from functools import lru_cache
from typing import TypeVar

import sabctools
import trio
from zlib_ng.zlib_ng import crc32

from nooklet.runtime.tls import client_context
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem, classify_refusal, means_missing
from nooklet.usenet.servers import Server

CONNECT_TIMEOUT = 15.0  # for all of the connection, the handshake and the login
STALL_TIMEOUT = 3.0  # for a silent connection that others are waiting for
MIN_BYTES_PER_TIMEOUT = 120_000  # the bytes that any line carries in that time, over all its connections
NONEXISTENT_ARTICLE = "probe@nooklet.invalid"
_ANSWER_TIMEOUT = 25.0  # for the reply to a test
_BURST = 0.1  # seconds of unused allowance that may be made up for
_BUFFER_BYTES = 256 << 10
_LARGEST_REPLY = 16 << 20

_T = TypeVar("_T")


# For `article_from_text`.
_BEGIN = re.compile(rb"(?im)^(?:\xef\xbb\xbf)?[ \t]{0,80}=ybegin2?[ \t]([^\r\n]{0,2000})")
_PART = re.compile(rb"(?i)=ypart(?=[ \t\r\n])([^\r\n]{0,200})")
_PART_LINE = re.compile(rb"\s{0,200}" + _PART.pattern.removeprefix(b"(?i)"), re.I)
_END = re.compile(rb"(?i)=yend(?=\s|\Z)([^\r\n]{0,200})")
_FIELD = re.compile(rb"(?i)(part|total|line|size|begin|end|p?crc32)[ \t]*=[ \t]*(?:0x)?(-?[0-9a-f]{1,20})\b")
_NAME = re.compile(rb"(?i)name[ \t]*=")
_LATE_FIELDS = re.compile(rb"(?i)(?:[ \t](?:part|total|line|size)=\d{1,20}[ \t]{0,9}){1,4}\Z")
_USUAL_TAIL = 1024  # searching a whole article costs more than decoding it
_LARGEST_FILE = 1 << 43


@dataclass(frozen=True, slots=True)
class Article:
    """One decoded article, and its place in the posted file."""

    data: bytearray
    offset: int  # in the posted file
    crc: int  # of `data` as it arrived
    intact: bool
    file_name: str
    file_size: int  # as declared; 0 if it was not
    claimed_crc: int | None = None
    is_uuencoded: bool = False  # then its offset is still to be worked out
    ends_file: bool = False  # said only by uuencode
    part: int = 0  # its number from 1, if it gave that in place of an offset
    total: int = 0  # of the parts, if it also gave that


def article_from_reply(reply: sabctools.NNTPResponse) -> Article | None:
    """Return the article that the fast decoder found.

    None for a body that holds no data, such as a takedown notice, or data with no known place.
    """
    data, name = reply.data, tidy_name(reply.file_name or "")
    if not data:
        is_empty_file = reply.crc_expected == 0 and not reply.file_size
        return Article(bytearray(), 0, 0, True, name, 0) if is_empty_file else None
    if reply.format is sabctools.EncodingFormat.UU:
        crc, has_end = zlib.crc32(data), bool(reply.file_size)  # the size is only the part's
        return Article(data, 0, crc, not reply.baddata, name, 0, is_uuencoded=True, ends_file=has_end)
    if not reply.part_size and len(data) < reply.file_size:
        return None  # the decoder reads a backward range as offset 0, where good bytes lie
    if reply.crc_expected is not None:
        intact = reply.crc is not None
    else:  # with no checksum to go by, the length is all the evidence there is
        intact = len(data) == (reply.end_size or reply.part_size)
    crc = zlib.crc32(data) if reply.crc is None else reply.crc
    return Article(data, reply.part_begin, crc, intact, name, reply.file_size, reply.crc_expected)


@lru_cache(maxsize=64)
def tidy_name(name: str) -> str:
    """A name without the blanks, quotes and mail encoding that posting tools leave around it."""
    name = name.strip(" \t\r\n\0")
    if len(name) > 2 and name[0] == name[-1] and name[0] in "\"'":
        name = name[1:-1].strip()
    if name.startswith("=?"):
        with contextlib.suppress(HeaderParseError, LookupError, ValueError):
            name = str(make_header(decode_header(name)))
    return name


def is_misread(reply: sabctools.NNTPResponse) -> bool:
    """Whether the text of this reply may hold more than the fast decoder made of it."""
    if reply.format is None:
        return any("=ybegin" in line.lower() for line in reply.lines or ())
    if not (data := reply.data):
        return reply.crc_expected != 0 or bool(reply.file_size)
    length, stated = len(data), reply.part_size or reply.file_size
    if not reply.crc_expected or length != stated or "=" in (reply.file_name or "="):
        return True
    if not reply.part_size or reply.part_end == reply.file_size:
        return False
    # The range may have been counted from 0.
    return reply.part_end + 1 == reply.file_size or (reply.part_begin + 1) % length == 0


def article_from_text(reply: bytes) -> Article | None:
    """Decode the article in a whole reply, as the server sent it, allowing for malformed yEnc."""
    if not (begin := _BEGIN.search(body := reply.removesuffix(b".\r\n"))):
        return article_from_reply(decode_reply(reply))
    ranged = _PART.search(body, begin.start(), begin.end() + 1)
    name, fields = _read_heading(body[begin.start(1) : ranged.start()] if ranged else begin[1])
    ranged = _PART_LINE.match(body, ranged.start() if ranged else begin.end())
    start = (ranged or begin).end()
    end = _END.search(body, max(start, len(body) - _USUAL_TAIL)) or _END.search(body, start)
    span, trailer = _fields(ranged[1] if ranged else b""), _fields(end[1] if end else b"")
    size = _number(fields, "size")
    first, last = _number(span, "begin"), _number(span, "end")
    part, total = _number(fields, "part") or _number(trailer, "part"), _number(fields, "total")
    lengths = {_number(trailer, "size"), last - first + 1 if last else 0, 0 if ranged or part > 1 else size}
    bodies = _candidate_bodies(body[start : end.start() if end else None])
    claimed = trailer.get("pcrc32") or trailer.get("crc32")
    data, crc, intact = _decode_best(bodies, claimed, lengths - {0})
    if not data:
        is_empty_file = end and not size and not any(lengths)
        return Article(data, 0, 0, True, name, 0) if is_empty_file else None
    claimed_crc = int(claimed, 16) & 0xFFFFFFFF if claimed else None
    if "begin" not in span or 0 < last < first:
        return Article(data, 0, crc, intact, name, size, claimed_crc, part=part or 1, total=total)
    offset = first if _counts_from_zero(first, len(data), part, total, size) else first - 1
    return Article(data, offset, crc, intact, name, size, claimed_crc)


def decode_reply(reply: bytes) -> sabctools.NNTPResponse:
    """Run one whole reply through the fast decoder. If it cannot be read, the result holds no data."""
    decoder, rest = sabctools.Decoder(len(reply) + 1), memoryview(reply)
    while rest and not decoder:
        with memoryview(decoder) as room:
            count = min(len(room), len(rest))
            room[:count], rest = rest[:count], rest[count:]
        try:
            decoder.process(count)
        except (BufferError, ValueError):
            break
    return next(decoder) if decoder else decode_reply(b"222 0\r\n.\r\n")


def _read_heading(line: bytes) -> tuple[str, dict[str, bytes]]:
    """Return the name and the fields of a =ybegin line.

    The name should come last. Fields after it count only if they were not given before it.
    """
    before, name = [*_NAME.split(line, maxsplit=1), b""][:2]
    fields = _fields(before)
    if (late := _LATE_FIELDS.search(name)) and fields.keys().isdisjoint(more := _fields(late[0])):
        name, fields = name[: late.start()], fields | more
    try:
        return tidy_name(name.decode()), fields
    except UnicodeDecodeError:
        return tidy_name(name.decode("latin-1")), fields


def _fields(line: bytes) -> dict[str, bytes]:
    return {key.decode().lower(): value for key, value in _FIELD.findall(line)}


def _number(fields: dict[str, bytes], key: str) -> int:
    value = fields.get(key, b"")
    return int(value) if value.isdigit() and int(value) <= _LARGEST_FILE else 0


def _candidate_bodies(lines: bytes) -> Iterator[bytes]:
    """Yield the lines for the decoder, once for each way to take their leading dots and blanks."""
    yield lines
    split = [line.rstrip(b"\r") for line in lines.split(b"\n")]
    yield (usual := b"\r\n".join(split))  # the server took a bare LF for a line's end
    yield usual.replace(b"\n...", b"\n..")  # the poster had doubled the dots already
    yield b"\r\n".join(line.rstrip(b" \t") for line in split)


def _decode_best(
    bodies: Iterator[bytes], claimed: bytes | None, lengths: set[int]
) -> tuple[bytearray, int, bool]:
    """The data, its CRC and whether it is intact. With no CRC to go by, a stated length must fit."""
    # Some tools print the CRC with a sign, in 64 bits, or in decimal.
    bases = (16, 10) if claimed and claimed.lstrip(b"-").isdigit() else (16,)
    crcs = {int(claimed, base) & 0xFFFFFFFF for base in bases} if claimed else set()
    tried = []
    for body_lines in bodies:
        heading = b"222 0\r\n=ybegin line=128 size=%d name=-\r\n" % len(body_lines)
        data = decode_reply(b"".join([heading, body_lines, b"\r\n=yend \r\n.\r\n"])).data or bytearray()
        crc = crc32(data)
        if crc in crcs if crcs else len(data) in lengths:
            return data, crc, True
        tried.append((data, crc, False))
    return tried[0]


def _counts_from_zero(first: int, length: int, part: int, total: int, size: int) -> bool:
    if first in (0, (part - 1) * length):
        return part != total or first + length - 1 != size
    is_last = part == total or (not total and part > 1 and first % (part - 1) == 0)
    return is_last and first + length == size and first - 1 != (part - 1) * length


class SpeedLimiter:
    """One speed limit across all connections, and a count of those that share the line."""

    def __init__(self) -> None:
        self.readers = 0  # connections that wait for their servers just now
        self._limit = 0
        self._next_read_at = 0.0
        self._lock = trio.StrictFIFOLock()
        self._pause = trio.CancelScope()

    def set_limit(self, bytes_per_second: int) -> None:
        """Change the limit at once. 0 lifts it."""
        self._limit, self._next_read_at = bytes_per_second, 0.0
        self._pause.cancel()

    async def wait_for(self, size: int) -> None:
        """Wait until the limit allows for the `size` bytes that were just read."""
        if not self._limit:
            return
        async with self._lock:
            if self._limit:
                start = max(self._next_read_at, trio.current_time() - _BURST)
                self._next_read_at = start + size / self._limit
                with trio.CancelScope() as self._pause:
                    await trio.sleep_until(self._next_read_at)


class _TextDecoder:
    """Replaces the fast decoder, and keeps each reply as text for `article_from_text`."""

    def __init__(self) -> None:
        self.buffer = bytearray(_BUFFER_BYTES)
        self.latest = b""  # the reply that was taken last
        self._pending = bytearray()
        self._searched = 0

    def process(self, count: int) -> None:
        self._pending += memoryview(self.buffer)[:count]

    def __bool__(self) -> bool:
        """Whether a whole reply has come."""
        found = self._pending.find(self._ending, self._searched)
        self._searched = found if found >= 0 else max(0, len(self._pending) - len(self._ending))
        return found >= 0

    def __next__(self) -> sabctools.NNTPResponse:
        """Take the next reply, and return only its first line. All of it is in `latest`."""
        ending = self._ending
        self.latest = bytes(self._pending[: self._searched + len(ending)])
        del self._pending[: len(self.latest)]
        self._searched = 0
        return decode_reply(self.latest[: self.latest.find(b"\r\n")] + ending)

    @property
    def _ending(self) -> bytes:
        return b"\r\n.\r\n" if self._pending.startswith((b"220", b"222")) else b"\r\n"


class NntpConnection:
    """One logged-in connection to a news server.

    Every method raises ServerFault, after which the connection is of no more use.
    """

    def __init__(self, server: Server, sock: socket.socket) -> None:
        self.server = server
        self.round_trip = 0.0
        self.received = 0  # bytes that nobody has counted yet
        self.limiter = SpeedLimiter()
        self._socket = sock
        self.is_overflowed = False  # the decoder met a line that is too long for it
        self._decoder: sabctools.Decoder | _TextDecoder = sabctools.Decoder(_BUFFER_BYTES)

    @property
    def text(self) -> bytes | None:
        """The last reply as it was sent, or None unless replies are kept as text."""
        return self._decoder.latest if isinstance(self._decoder, _TextDecoder) else None

    def keep_text(self, is_wanted: bool) -> None:
        """Choose how the next replies are read. None may be under way."""
        self._decoder = _TextDecoder() if is_wanted else sabctools.Decoder(_BUFFER_BYTES)

    @classmethod
    async def open(cls, server: Server, tls: ssl.SSLContext) -> "NntpConnection":
        with trio.move_on_after(CONNECT_TIMEOUT):
            started = trio.current_time()
            connection = cls(server, await _open_socket(server))
            connection.round_trip = trio.current_time() - started  # a login measures it better
            try:
                if server.tls:
                    await connection._start_tls(tls)
                await connection._log_in()
            except BaseException:
                connection.close()
                raise
            return connection
        hint = "; that port usually needs TLS" if server.port in (443, 563) and not server.tls else ""
        raise ServerFault(ServerProblem.UNREACHABLE, server, f"no answer in {CONNECT_TIMEOUT:.0f} s{hint}")

    def close(self) -> None:
        # Providers keep counting a connection that ends without QUIT.
        with contextlib.suppress(OSError, ValueError):
            self._socket.send(b"QUIT\r\n")
        self._socket.close()

    async def ask(self, command: str) -> sabctools.NNTPResponse:
        started = trio.current_time()
        await self.send([command])
        reply = await self.next_reply(CONNECT_TIMEOUT)
        self.round_trip = trio.current_time() - started
        return reply

    async def send(self, commands: list[str]) -> None:
        unsent = memoryview("".join(f"{command}\r\n" for command in commands).encode())
        try:
            while unsent:
                unsent = unsent[await self._when_ready(self._socket.send, unsent) :]
        except OSError as error:
            raise self._dropped(_describe_error(error)) from None

    async def next_reply(
        self,
        time_limit: float,
        blocks_others: Callable[[], bool] = lambda: False,
        on_progress: Callable[[int], Awaitable[float]] | None = None,
        progress_at: float = math.inf,
    ) -> sabctools.NNTPResponse:
        """Read and decode the next whole reply.

        In each `time_limit` seconds of waiting, the connection must bring its share of
        MIN_BYTES_PER_TIMEOUT. Time under the speed limit is no waiting. A silence ends sooner if
        `blocks_others` says that it keeps others waiting.

        Once `progress_at` bytes have come, `on_progress` gets their number, and returns the next such mark.
        """
        size = size_before = 0
        waited, readers = 0.0, 1
        try:
            while not self._decoder:
                try:
                    count = self._receive_into_decoder()
                except (ssl.SSLWantReadError, BlockingIOError):
                    readers = max(readers, self.limiter.readers + 1)
                    if waited >= time_limit:
                        if (came := size - size_before) * readers < MIN_BYTES_PER_TIMEOUT:
                            raise self._overdue(f"it sent only {came} bytes in {waited:.0f} s") from None
                        size_before, waited, readers = size, 0.0, 1
                    waited += await self._wait_for_data(time_limit, blocks_others)
                    continue
                self._decode(count, size := size + count)
                await self.limiter.wait_for(count)
                if size >= progress_at and on_progress and not self._decoder:
                    progress_at = await on_progress(size)
        except OSError as error:
            raise self._dropped(_describe_error(error)) from None
        except (BufferError, ValueError):
            self._check_overflow()
            raise self._dropped("a reply was garbled") from None
        if not hasattr(reply := next(self._decoder), "message"):  # the decoder's form of a stray "."
            raise self._dropped("a reply was garbled")
        return reply

    def refusal(self, reply: sabctools.NNTPResponse) -> ServerFault:
        text = reply.message or ""
        return ServerFault(classify_refusal(reply.status_code, text), self.server, f'it said "{text}"')

    async def _wait_for_data(self, time_limit: float, blocks_others: Callable[[], bool]) -> float:
        """Wait for data, and return the seconds that took, without any for which this process was frozen."""
        silence = 0.0
        self.limiter.readers += 1
        try:
            while True:
                started, step = trio.current_time(), min(STALL_TIMEOUT, time_limit - silence)
                with trio.move_on_at(started + step):
                    await trio.lowlevel.wait_readable(self._socket)
                    return silence + min(trio.current_time() - started, step)
                if (silence := silence + step) >= time_limit:
                    raise self._overdue(f"it was silent for {silence:.0f} s")
                if blocks_others():
                    raise self._dropped(f"it was silent for {silence:.0f} s")
        finally:
            self.limiter.readers -= 1

    def _decode(self, count: int, reply_size: int) -> None:
        """Process the `count` bytes that have just been received."""
        if not count:
            self._check_overflow()
            raise self._dropped("it hung up")
        self.received += count
        if reply_size > _LARGEST_REPLY:
            raise self._dropped("a reply had no end")
        self._decoder.process(count)

    def _check_overflow(self) -> None:
        """Fail if the decoder's buffer is full: an article with bare LFs is one line to it."""
        if isinstance(self._decoder, sabctools.Decoder) and not memoryview(self._decoder):
            self.is_overflowed = True
            raise self._dropped("a line had no end") from None

    def _receive_into_decoder(self) -> int:
        if isinstance(self._decoder, _TextDecoder):
            return self._socket.recv_into(self._decoder.buffer)
        if isinstance(self._socket, ssl.SSLSocket) and sabctools.openssl_linked:
            return sabctools.unlocked_ssl_recv_into(self._socket, self._decoder)
        return self._socket.recv_into(self._decoder)

    async def _when_ready(self, operation: Callable[..., _T], *arguments: object) -> _T:
        while True:
            try:
                return operation(*arguments)
            except ssl.SSLWantReadError:
                wait = trio.lowlevel.wait_readable
            except (ssl.SSLWantWriteError, BlockingIOError):
                wait = trio.lowlevel.wait_writable
            with trio.move_on_after(CONNECT_TIMEOUT) as waiting:
                await wait(self._socket)
            if waiting.cancelled_caught:
                raise TimeoutError("it stopped listening")

    async def _start_tls(self, context: ssl.SSLContext) -> None:
        try:
            self._socket = secured = context.wrap_socket(
                self._socket, server_hostname=self.server.host, do_handshake_on_connect=False
            )
            await self._when_ready(secured.do_handshake)
        except ssl.SSLCertVerificationError as error:
            detail = f"its certificate is not trusted ({error.verify_message.rstrip('.')})"
            raise ServerFault(ServerProblem.TLS, self.server, detail) from None
        except OSError as error:
            if getattr(error, "reason", None) == "WRONG_VERSION_NUMBER":
                raise ServerFault(ServerProblem.TLS, self.server, "that port does not speak TLS") from None
            raise self._dropped(_describe_error(error)) from None

    async def _log_in(self) -> None:
        reply = await self.next_reply(CONNECT_TIMEOUT)
        if reply.status_code not in (200, 201):
            raise self.refusal(reply)
        if not self.server.username:
            return
        reply = await self.ask(f"AUTHINFO USER {self.server.username}")
        round_trip = self.round_trip  # checking the password takes longer than the network does
        if reply.status_code == 381:
            reply = await self.ask(f"AUTHINFO PASS {self.server.password}")
        if reply.status_code != 281:
            raise self.refusal(reply)
        self.round_trip = round_trip

    def _overdue(self, detail: str) -> ServerFault:
        return ServerFault(ServerProblem.SLOW, self.server, detail)

    def _dropped(self, detail: str) -> ServerFault:
        return ServerFault(ServerProblem.DROPPED, self.server, detail)


async def _open_socket(server: Server) -> socket.socket:
    try:
        async with await trio.open_tcp_stream(server.host, server.port) as stream:
            sock = socket.socket(fileno=os.dup(stream.socket.fileno()))
    except (OSError, UnicodeError) as error:
        raise ServerFault(ServerProblem.UNREACHABLE, server, _describe_error(error)) from None
    sock.setblocking(False)
    return sock


def _describe_error(error: BaseException) -> str:
    """The operating system's own words, without the wrapping of Trio and Python."""
    while inner := (error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__):
        error = inner
    if isinstance(error, socket.gaierror):
        return "its name is not known"
    if isinstance(error, ssl.SSLError):
        return "the TLS session broke"
    code = getattr(error, "errno", None)
    return (os.strerror(code) if code else str(error)).lower()


async def ping_server(server: Server, command: str | None = None) -> float:
    """Test a server without downloading anything: connect, log in and ask for an article.

    Returns the round trip in seconds, or raises ServerFault. `command` is one that the server left
    unanswered, and must now answer in full as well.
    """
    tls = await trio.to_thread.run_sync(client_context)
    connection = await NntpConnection.open(server, tls)
    try:
        # Some servers accept any login, and object only now.
        with trio.fail_after(_ANSWER_TIMEOUT):
            reply = await connection.ask(f"BODY <{NONEXISTENT_ARTICLE}>")
        if not means_missing(reply.status_code) and reply.status_code != 500:
            raise connection.refusal(reply)
        round_trip = connection.round_trip
        if command:
            await connection.ask(command)
        return round_trip
    except trio.TooSlowError:
        raise ServerFault(ServerProblem.SLOW, server, "it never finished its answer") from None
    finally:
        connection.close()
