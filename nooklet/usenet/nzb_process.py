"""The child process that parses a large NZB, and the summary that the main process keeps of any NZB."""

from collections import deque
from dataclasses import dataclass, field, replace

from nooklet.runtime import child
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import nzb

_CHUNK = 1 << 20


@dataclass(frozen=True)
class NzbSummary:
    """An NZB whose articles stay packed until the pool needs them."""

    packed: bytes = field(repr=False)  # for `Nzb.unpack`
    title: str = field(repr=False)  # or else its first file's name; either may hold a password
    passwords: list[str] = field(repr=False)
    size: int
    first_articles: int  # the bytes of each file's first article, together
    fingerprint: str


def summarize(chunks: deque[bytes]) -> NzbSummary:
    """Parse an NZB and pack it. Raises ContentFault for anything but a usable NZB. Blocking."""
    listing = nzb.parse_chunks(chunks)
    return NzbSummary(
        fingerprint=listing.fingerprint(),
        packed=listing.pack(),
        title=listing.title or listing.files[0].name,
        passwords=listing.passwords,
        size=listing.size,
        first_articles=sum(sum(file.sizes[:1]) for file in listing.files),
    )


def main() -> None:
    """Read chunks up to an empty one. Answer with an error's text, or the packed chunks and a summary."""
    parent = child.ParentLink()
    try:
        summary = summarize(deque(iter(lambda: parent.receive(bytes), b"")))
    except ContentFault as fault:
        parent.send(str(fault))
    else:
        for start in range(0, len(summary.packed), _CHUNK):
            parent.send(summary.packed[start : start + _CHUNK])
        parent.send(replace(summary, packed=b""))


if __name__ == "__main__":
    main()
