import gzip

import pytest

from nooklet.services import http
from tests.support.nzb_host import NzbHost

MEBIBYTE = 1 << 20


async def fetch(body, encoding):
    with NzbHost() as host:
        async with await http.new_client(trust_env=False) as client:
            link = host.link(body, headers={"Content-Encoding": encoding})
            return (await http.fetch(client, link, time_limit=60, max_bytes=MEBIBYTE))[1]


async def test_a_reply_is_measured_once_inflated():
    assert await fetch(gzip.compress(bytes(MEBIBYTE)), "gzip") == bytes(MEBIBYTE)
    with pytest.raises(http.Oversized, match="over 1 MiB"):
        await fetch(gzip.compress(bytes(MEBIBYTE + 1)), "gzip")


@pytest.mark.parametrize("encoding", ["gzip, gzip", "br"])
async def test_a_compression_with_no_bound_is_refused_before_it_is_inflated(encoding):
    with pytest.raises(http.NoReply, match="not asked for"):
        await fetch(b"inflating this would give another error", encoding)


async def test_json_that_would_swell_when_decoded_is_refused():
    with pytest.raises(http.Oversized, match="over 10,485 records"):
        await fetch(b"[" + b"{}," * 10_485 + b"{}]", "identity")
