"""Turns a server's reply into a decoded article, and checks it against its CRC.

`article_from_reply` takes the result of sabctools' fast decoder. `article_from_text` is the slow fallback
for posting tools that bend the yEnc format. It finds the keyword lines wherever they stand, and their
fields in any order. Where the data can be read in several ways, the article's own CRC or length decides, so
a corrupt article stays corrupt.
"""

import contextlib
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from functools import lru_cache

import sabctools
from zlib_ng.zlib_ng import crc32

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
        has_end = bool(reply.file_size)  # the size is only the part's
        return Article(
            data, 0, zlib.crc32(data), not reply.baddata, name, 0, is_uuencoded=True, ends_file=has_end
        )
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
    length = len(data)
    if (
        not reply.crc_expected
        or length != (reply.part_size or reply.file_size)
        or "=" in (reply.file_name or "=")
    ):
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
