"""Our decoding path, held against sabyenc3."""

import random
import zlib

import pytest
import sabyenc3

from nooklet.usenet.nntp.connection import NntpConnection, article_from_reply
from nooklet.usenet.nntp.errors import ServerFault
from nooklet.usenet.servers import Server
from tests.support.garbling import garble

AWKWARD = bytes((byte - 42) % 256 for byte in b".=\r\n\0\t y")  # these encode to yEnc's and NNTP's marks


class SplittingSocket:
    def __init__(self, stream, rng):
        self.stream, self.rng = memoryview(stream), rng

    def recv_into(self, buffer):
        with memoryview(buffer) as room:
            count = min(self.rng.choice([1, 2, 3, 7, 129, 1500, 70_000]), len(room), len(self.stream))
            room[:count], self.stream = self.stream[:count], self.stream[count:]
        return count


def some_bytes(rng):
    size = rng.choice([1, 2, 127, 128, 129, rng.randrange(1, 5000), rng.randrange(1, 400_000)])
    awkward = bytes(rng.choices(AWKWARD, k=min(size, 5000)))
    return rng.choice([rng.randbytes(size), awkward, AWKWARD[:1] * size, bytes(range(256)) + awkward])


def reply_for(sent, promised, offset):
    body = (
        f"=ybegin part=2 line=128 size=9000000 name=a b.bin\r\n"
        f"=ypart begin={offset + 1} end={offset + len(sent)}\r\n".encode()
        + sabyenc3.encode(sent)[0]
        + f"\r\n=yend size={len(sent)} part=2 pcrc32={zlib.crc32(promised):08x}\r\n".encode()
    )
    # The encoder escapes a leading dot. Other posters leave it bare, for NNTP to double.
    return b"222 0 <a@b>\r\n" + body.replace(b"\n=n", b"\n.").replace(b"\n.", b"\n..") + b".\r\n"


@pytest.mark.parametrize("seed", range(30))
async def test_pipelined_articles_in_any_splits_decode_as_sabyenc3_does(seed):
    rng = random.Random(seed)
    cases = []
    for corrupt in rng.sample([False, False, False, False, True, True], 6):
        original = some_bytes(rng)
        sent, offset = bytearray(original), rng.randrange(5_000_000)
        if corrupt:
            sent[rng.randrange(len(sent))] ^= rng.randrange(1, 256)
        cases.append((bytes(sent), offset, not corrupt, reply_for(bytes(sent), original, offset)))
    stream = b"".join(reply for *_, reply in cases)
    connection = NntpConnection(Server(host="127.0.0.1", port=119), SplittingSocket(stream, rng))

    for sent, offset, intact, reply in cases:
        ours = article_from_reply(await connection.next_reply(1))

        assert (ours.data, ours.offset, ours.crc, ours.intact) == (sent, offset, zlib.crc32(sent), intact)
        assert (ours.data, ours.file_name, ours.intact) == sabyenc3.decode_usenet_chunks([reply])


def test_the_generated_articles_do_hold_doubled_dots():
    assert b"\r\n.." in reply_for(AWKWARD[:1] * 300, b"", 0)


def connection_to(stream, rng):
    return NntpConnection(Server(host="127.0.0.1", port=119), SplittingSocket(stream, rng))


@pytest.mark.parametrize(
    ("stream", "words"),
    [
        (b".\r\n", "garbled"),
        (b"222 0\r\n" + b"=y line\r\n" * 2_000_000, "no end"),
    ],
    ids=["a stray dot", "an endless body"],
)
async def test_what_is_no_reply_ends_the_connection(stream, words):
    with pytest.raises(ServerFault, match=words):
        await connection_to(stream, random.Random(0)).next_reply(1)


async def test_a_garbled_reply_never_passes_other_bytes_as_intact():
    rng, data, intact = random.Random(0), bytes(range(100)), []

    async def read_all(connection):
        while True:
            reply = await connection.next_reply(1)
            assert str(connection.refusal(reply)).isprintable()
            if (article := article_from_reply(reply)) and article.intact and article.claimed_crc:
                intact.append(bytes(article.data))

    for _ in range(300):
        with pytest.raises(ServerFault):
            await read_all(connection_to(garble(reply_for(data, data, 5) + b"430 No\r\n", rng), rng))
    assert set(intact) == {data}
