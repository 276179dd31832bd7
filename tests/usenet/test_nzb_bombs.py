"""Small uploads that unfold into gigabytes, read by a process that has no such memory."""

import gzip
import struct
import subprocess
import sys

import pytest

READ_UNDER_A_CAP = """
import resource, sys
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import nzb

resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
try:
    nzb.parse(nzb.unwrap(sys.stdin.buffer.read()))
except ContentFault as fault:
    print(fault)
"""
ENTITIES = b"".join(b'<!ENTITY e%d "%s">' % (n + 1, b"&e%d;" % n * 10) for n in range(10))
LAUGHS = b'<!DOCTYPE nzb [<!ENTITY e0 "ha">%s]><nzb><file subject="&e10;"/></nzb>' % ENTITIES
LONG_PASSWORD = b'<meta type="password">%s</meta>' % (b"x" * 200_000)
PADDED = "256 KiB in a row with no file or segment"


def bomb(start, unit, mebibytes, end=b"</nzb>"):
    """Gzip members may follow one another, so one is packed and then repeated."""
    return (
        gzip.compress(start) + gzip.compress(unit * ((1 << 20) // len(unit))) * mebibytes + gzip.compress(end)
    )


def zip_of_entries(count):
    entries = struct.pack("<4s24xH16x", b"PK\1\2", 0) * count
    return b"PK\3\4" + entries + struct.pack("<4s8xIIH", b"PK\5\6", len(entries), 4, 0)


BOMBS = {
    "4 GiB of zeros": (lambda: bomb(b"", b"\0", 4096), "limit of 100 MiB"),
    "entities": (lambda: LAUGHS, "lists no articles"),
    "entities in UTF-16": (lambda: LAUGHS.decode().encode("utf-16"), "damaged"),
    "other elements": (lambda: bomb(b"<nzb>", b"<a/>", 16), PADDED),
    "instructions": (lambda: bomb(b"<nzb>", b"<?a?>", 16), PADDED),
    "attributes": (lambda: bomb(b"<nzb", b' a=""', 16, b"/>"), PADDED),
    "text that grows when escaped": (lambda: bomb(b"<nzb><![CDATA[", b'"', 48, b"]]></nzb>"), PADDED),
    "subjects that never close": (lambda: bomb(b"<nzb>", b' subject="', 4), PADDED),
    "passwords": (lambda: bomb(b"<nzb>", LONG_PASSWORD, 16), "1,000 characters"),
    "text with one wide character": (lambda: bomb("<nzb>🦆".encode(), b"x", 48), PADDED),
    "a ZIP's entries": (lambda: zip_of_entries(1_000_000), "over 1,000 files"),
    "files": (lambda: bomb(b"<nzb>", b"<file/>", 16), "limit of 100,000 files"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_in_300_mib(name):
    make, words = BOMBS[name]
    read = subprocess.run([sys.executable, "-c", READ_UNDER_A_CAP], input=make(), capture_output=True)
    assert words in read.stdout.decode(), read.stderr[-1000:]
