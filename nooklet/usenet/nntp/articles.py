"""A decoded article, and whether to believe it."""

import contextlib
import zlib
from dataclasses import dataclass
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from functools import lru_cache

import sabctools


@dataclass(frozen=True, slots=True)
class Article:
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


def article_in(reply: sabctools.NNTPResponse) -> Article | None:
    """None for a body that holds no data, such as a takedown notice, or data with no known place."""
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
