"""Fixes the malformed XML of indexers that build it by pasting text together.

Nothing here removes an element or closes one, so a file that is cut short stays malformed. The parser's own
recovery is no use for that reason: it drops what it cannot read.
"""

import codecs
import html.entities
import itertools
import re
from collections import deque
from collections.abc import Callable, Iterator

_MAX_FIXES = 1_000_000  # of each kind in a feed; what is left is refused
CONTROL_BYTES = bytes(set(range(32)) - set(b"\t\r\n"))
_START = re.compile(rb"<(\?xml|!DOCTYPE|(\w+:)?nzb)")
_DECLARATION = re.compile(rb"""<\?xml[^>]{0,100}encoding\s*=\s*["']([^"']*)["'][^>]{0,100}>""", re.I)
_MEANS_UTF8 = re.compile(rb"utf-?(8|16)|(us-)?ascii|", re.I)  # true UTF-16 never gets that far
_LONG_REACH = 256 << 10  # the longest comment or CDATA section, and the longest chunk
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


def repair_nzb(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the same document, with its missing escapes added and stray text removed.

    It takes and gives chunks, cut anywhere, so that a large document is never copied whole.
    """
    opening = _opening(chunks)
    chunks = itertools.chain([opening], chunks)
    if b"\0" in opening[:4]:  # UTF-16 comes from editors, and these patterns would spoil it
        return chunks
    chunks = (chunk.translate(None, CONTROL_BYTES) for chunk in chunks)
    chunks = _replace(_CDATA_OR_COMMENT, _as_text, chunks, _LONG_REACH)
    chunks = _replace(_AMPERSAND, _reference, _without_ending(_with_proper_start(chunks)))
    for pasted in (_FREE_TEXT, _META):
        chunks = _replace(pasted, lambda found: found[1] + _escaped(found[2]), chunks)
    return _replace(_BRACKETED_ID, lambda found: b">" + found[1], chunks)


def drop_chunks_after_end(chunks: deque[bytes]) -> None:
    """Drop the chunks that hold only what a script printed after the NZB. `repair_nzb` drops the rest."""
    for last in reversed(range(len(chunks))):
        chunk = (chunks[last - 1][1 - len(_END) :] if last else b"") + chunks[last]
        if b"<nzb" in chunk or _END in chunk:
            while _END in chunk and len(chunks) > last + 1:
                chunks.pop()
            return


def repair_feed(xml: bytes) -> bytes:
    """Fix the XML of search results, where only names and links are pasted in."""
    xml = _CDATA_OR_COMMENT.sub(_as_text, xml.translate(None, CONTROL_BYTES), _MAX_FIXES)
    return _AMPERSAND.sub(_reference, xml, _MAX_FIXES)


def _replace(
    pattern: re.Pattern[bytes],
    repaired: Callable[[re.Match[bytes]], bytes],
    chunks: Iterator[bytes],
    reach: int = _REACH,
) -> Iterator[bytes]:
    """Apply `pattern.sub` across chunks, for a pattern that looks no further ahead than `reach`."""
    held = b""
    for chunk in chunks:
        held += chunk
        result, done, settled = bytearray(), 0, len(held) - reach
        for found in pattern.finditer(held):
            if found.start() >= settled:
                break
            result += held[done : found.start()] + repaired(found)
            done = found.end()
        settled = max(done, settled)
        yield bytes(result) + held[done:settled]
        held = held[settled:]
    yield pattern.sub(repaired, held)


def _opening(chunks: Iterator[bytes]) -> bytes:
    """Take enough chunks to hold the start of the document."""
    opening = b""
    for chunk in chunks:
        if len(opening := opening + chunk) >= 2 * _REACH:
            break
    return opening


def _with_proper_start(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Drop the blank lines and warnings that a script printed first, and make supposed UTF-8 valid."""
    opening = _opening(chunks)
    if start := _START.search(opening, 0, _REACH):
        opening = codecs.BOM_UTF8 * opening.startswith(codecs.BOM_UTF8) + opening[start.start() :]
    declared = _DECLARATION.match(opening)
    if declared and not _MEANS_UTF8.fullmatch(declared[1]):
        return itertools.chain([opening], chunks)
    chunks = itertools.chain([opening[declared.end() if declared else 0 :]], chunks)
    # Subjects are pasted in as they were posted.
    return (text.encode() for text in codecs.iterdecode(chunks, "utf-8", "replace"))


def _without_ending(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Drop what a script printed after the document."""
    held = b""
    for chunk in chunks:
        held += chunk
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
    """Turn an HTML entity or a number into its character. Any other ampersand is text."""
    written = found[0].decode()
    is_known = written.startswith("&#") or written[1:] in html.entities.html5
    meant = html.unescape(written) if is_known else written
    return b"".join(b"&#%d;" % ord(each) for each in meant if each >= " " or each in "\t\r\n")
