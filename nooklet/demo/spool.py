"""Turns files into yEnc articles, and describes them in an NZB, as an uploader would."""

import re
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import sabctools
from lxml import etree

END_OF_ARTICLE = b".\r\n"
GROUP = "alt.binaries.test"
POSTER = "demo@nooklet.invalid"

_MESSAGE_ID = re.compile(r"[0-9a-f]{16}\.[0-9]{1,9}@nooklet\.invalid")
_NZB_NAMESPACE = "http://www.newzbin.com/DTD/2003/nzb"


@dataclass(frozen=True)
class SpooledFile:
    """One posted file. `ids` and `sizes` are in the order of its parts."""

    name: str
    subject: str
    ids: list[str]  # without angle brackets
    sizes: list[int]  # bytes on the wire


class Spool:
    """Articles on disk, one to a file and ready to send. Any process may open the same folder."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder

    def post(
        self,
        path: Path,
        *,
        name: str | None = None,
        subject: str | None = None,
        article_bytes: int = 716_800,
        alter: Callable[[bytes], bytes] | None = None,
    ) -> SpooledFile:
        """Post a file under `name`. `alter` edits each article's body, yEnc lines included."""
        name = path.name if name is None else name
        prefix = secrets.token_hex(8)
        ids, sizes = [], []
        for number, body in enumerate(_encode(path, name, article_bytes), start=1):
            ids.append(f"{prefix}.{number}@nooklet.invalid")
            sizes.append((self.folder / ids[-1]).write_bytes(_to_wire(alter(body) if alter else body)))
        return SpooledFile(name, f'"{name}" yEnc (1/{len(ids)})' if subject is None else subject, ids, sizes)

    def __contains__(self, message_id: str) -> bool:
        # Ids come from the network, so only those of our own making may name a file.
        return bool(_MESSAGE_ID.fullmatch(message_id)) and (self.folder / message_id).exists()

    def wire(self, message_id: str) -> bytes:
        """Return the body as NNTP sends it: leading dots doubled, and a lone dot at the end."""
        if message_id not in self:
            raise KeyError(message_id)
        return (self.folder / message_id).read_bytes()

    def body(self, message_id: str) -> bytes:
        """Return the body as it was posted."""
        return (b"\n" + self.wire(message_id).removesuffix(END_OF_ARTICLE)).replace(b"\n..", b"\n.")[1:]


def _encode(path: Path, name: str, article_bytes: int) -> Iterator[bytes]:
    size = path.stat().st_size
    offsets = range(0, max(size, 1), article_bytes)  # an empty file still takes one article
    with path.open("rb") as file:
        for part, offset in enumerate(offsets, start=1):
            chunk = file.read(article_bytes)
            encoded, crc = sabctools.yenc_encode(chunk)
            if len(offsets) == 1:
                header = f"=ybegin line=128 size={size} name={name}\r\n"
                trailer = f"=yend size={size} crc32={crc:08x}\r\n"
            else:
                header = (
                    f"=ybegin part={part} total={len(offsets)} line=128 size={size} name={name}\r\n"
                    f"=ypart begin={offset + 1} end={offset + len(chunk)}\r\n"
                )
                trailer = f"=yend size={len(chunk)} part={part} pcrc32={crc:08x}\r\n"
            yield header.encode() + _end_line(encoded) + trailer.encode()


def _end_line(text: bytes) -> bytes:
    return text if not text or text.endswith(b"\r\n") else text + b"\r\n"


def _to_wire(body: bytes) -> bytes:
    return (b"\n" + _end_line(body)).replace(b"\n.", b"\n..")[1:] + END_OF_ARTICLE


def write_nzb(
    files: Sequence[SpooledFile], *, password: str | None = None, title: str | None = None
) -> bytes:
    """Return an NZB 1.1 document that lists `files` in the order given."""
    root = etree.Element(f"{{{_NZB_NAMESPACE}}}nzb", nsmap={None: _NZB_NAMESPACE})
    if title is not None or password is not None:
        head = _add(root, "head")
        for kind, value in (("title", title), ("password", password)):
            if value is not None:
                _add(head, "meta", type=kind).text = value
    for posted in files:
        file = _add(root, "file", poster=POSTER, date=str(int(time.time())), subject=posted.subject)
        _add(_add(file, "groups"), "group").text = GROUP
        segments = _add(file, "segments")
        for number, (message_id, size) in enumerate(zip(posted.ids, posted.sizes, strict=True), start=1):
            _add(segments, "segment", bytes=str(size), number=str(number)).text = message_id
    return etree.tostring(root, xml_declaration=True, encoding="UTF-8", pretty_print=True)


def _add(parent: etree._Element, tag: str, **attributes: str) -> etree._Element:
    return etree.SubElement(parent, f"{{{_NZB_NAMESPACE}}}{tag}", attributes)
