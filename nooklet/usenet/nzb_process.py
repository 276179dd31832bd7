"""The child process that parses a large NZB."""

from collections import deque
from dataclasses import replace

from nooklet.runtime import child
from nooklet.runtime.faults import ContentFault
from nooklet.usenet.nzb import summarize

_CHUNK = 1 << 20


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
