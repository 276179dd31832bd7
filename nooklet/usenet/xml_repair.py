"""Mends the XML of indexers that build it by pasting text together.

Nothing here removes an element or closes one, so a file that is cut short stays malformed. The
parser's own recovery is no use for that reason: it drops what it cannot read.
"""

import codecs
import html.entities
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator

_MOST_MENDS = 1_000_000  # of each kind in a feed; what is left is refused
CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\r\n"))
_START = re.compile(rb"<(\?xml|!DOCTYPE|(\w+:)?nzb)")
_DECLARATION = re.compile(rb"""<\?xml[^>]{0,100}encoding\s*=\s*["']([^"']*)["'][^>]{0,100}>""", re.I)
_MEANS_UTF8 = re.compile(rb"utf-?(8|16)|(us-)?ascii|", re.I)  # true UTF-16 never gets that far
_LONG_REACH = 256 << 10  # the longest comment or CDATA section, and the longest piece
_REACH = 4 << 10  # more than a pattern for pasted text needs to see
_END = b"</nzb>"
_CDATA_OR_COMMENT = re.compile(rb"<!(?:\[CDATA\[(.*?)(?:\]\]>|\Z)|--.*?(?:-->|\Z))", re.S)
_META = re.compile(rb"(<meta [^<>]{0,100}(?<!/)>)((?:(?!</?meta).){0,1000})(?=</meta>)")
_AMPERSAND = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos);)(#?\w{1,32};)?")
_FREE_TEXT = re.compile(
    rb'( (?:subject|poster)=")((?:(?!</?(?:file|group|segment)| (?:subject|poster)=").){0,2000}?)'
    rb"""(?="(?:\s+[\w:.-]+\s*=\s*["']|\s*/?>\s*<))"""
)
_BRACKETED_ID = re.compile(rb'><([^\s<>"@]{1,250}@[^\s<>"]{1,250})>(?=\s*</)')


def repair_nzb(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the same document, with whatever should have been escaped or left out put right.

    It takes and gives pieces, cut anywhere, so that a large document is never copied whole.
    """
    opening = _opening(pieces)
    pieces = itertools.chain([opening], pieces)
    if b"\0" in opening[:4]:  # UTF-16 comes from editors, and these patterns would spoil it
        return pieces
    pieces = (piece.translate(None, CONTROL_BYTES) for piece in pieces)
    pieces = _replace(_CDATA_OR_COMMENT, _as_text, pieces, _LONG_REACH)
    pieces = _replace(_AMPERSAND, _reference, _without_ending(_with_proper_start(pieces)))
    for pasted in (_FREE_TEXT, _META):
        pieces = _replace(pasted, lambda found: found[1] + _escaped(found[2]), pieces)
    return _replace(_BRACKETED_ID, lambda found: b">" + found[1], pieces)


def drop_chunks_after_end(pieces: deque[bytes]) -> None:
    """Remove the pieces that hold only what a script printed after the document. `repair_nzb` removes the rest."""
    for last in reversed(range(len(pieces))):
        piece = (pieces[last - 1][1 - len(_END) :] if last else b"") + pieces[last]
        if b"<nzb" in piece or _END in piece:
            while _END in piece and len(pieces) > last + 1:
                pieces.pop()
            return


def repair_feed(xml: bytes) -> bytes:
    """For search results, where only names and links are pasted in."""
    xml = _CDATA_OR_COMMENT.sub(_as_text, xml.translate(None, CONTROL_BYTES), _MOST_MENDS)
    return _AMPERSAND.sub(_reference, xml, _MOST_MENDS)


def _replace(
    pattern: re.Pattern[bytes],
    mended: Callable[[re.Match[bytes]], bytes],
    pieces: Iterator[bytes],
    reach: int = _REACH,
) -> Iterator[bytes]:
    """`pattern.sub` across pieces, for a pattern that looks no further ahead than `reach`."""
    held = b""
    for piece in pieces:
        held += piece
        result, done, settled = bytearray(), 0, len(held) - reach
        for found in pattern.finditer(held):
            if found.start() >= settled:
                break
            result += held[done : found.start()] + mended(found)
            done = found.end()
        settled = max(done, settled)
        yield bytes(result) + held[done:settled]
        held = held[settled:]
    yield pattern.sub(mended, held)


def _opening(pieces: Iterator[bytes]) -> bytes:
    """Take enough pieces to hold the start of the document."""
    opening = b""
    for piece in pieces:
        if len(opening := opening + piece) >= 2 * _REACH:
            break
    return opening


def _with_proper_start(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Drop the blank lines and warnings that a script printed first, and make supposed UTF-8 valid."""
    opening = _opening(pieces)
    if start := _START.search(opening, 0, _REACH):
        opening = codecs.BOM_UTF8 * opening.startswith(codecs.BOM_UTF8) + opening[start.start() :]
    declared = _DECLARATION.match(opening)
    if declared and not _MEANS_UTF8.fullmatch(declared[1]):
        return itertools.chain([opening], pieces)
    pieces = itertools.chain([opening[declared.end() if declared else 0 :]], pieces)
    # Subjects are pasted in as they were posted.
    return (text.encode() for text in codecs.iterdecode(pieces, "utf-8", "replace"))


def _without_ending(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Drop what a script printed after the document."""
    held = b""
    for piece in pieces:
        held += piece
        yield held[: -2 * _LONG_REACH]
        held = held[-2 * _LONG_REACH :]
    end = held.rfind(_END)
    yield held if end < 0 or held.find(b"<nzb", end) >= 0 else held[: end + len(_END)]


def _as_text(found: re.Match[bytes]) -> bytes:
    if found[1] is not None:
        return _escaped(found[1].replace(b"&", b"&amp;"))
    return b"\n" * found[0].count(b"\n") if found[0].endswith(b"-->") else found[0]


def _escaped(text: bytes) -> bytes:
    return text.replace(b"<", b"&lt;").replace(b">", b"&gt;").replace(b'"', b"&quot;")


def _reference(found: re.Match[bytes]) -> bytes:
    """An HTML entity or a number becomes its character. Any other ampersand is text."""
    written = found[0].decode()
    is_known = written.startswith("&#") or written[1:] in html.entities.html5
    meant = html.unescape(written) if is_known else written
    return b"".join(b"&#%d;" % ord(each) for each in meant if each >= " " or each in "\t\r\n")
