"""Two broken posts of one file make the video, however each is packed. Without proof they make nothing."""

import ssl
import zlib
from collections import deque

import pytest
import trio

from nooklet.actors.streaming import streams
from nooklet.actors.streaming.locations import LocatedVideo
from nooklet.demo.spool import write_nzb
from nooklet.runtime.faults import ContentFault, innermost
from nooklet.usenet import nzb
from nooklet.usenet.manifest import Manifest
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.servers import parse_server
from nooklet.usenet.transfer.filling import FillingTransfer
from nooklet.usenet.transfer.transfer import TransferOptions
from nooklet.usenet.transfer.verification import IncompleteRelease
from tests.support.archives import make_7z, make_par2, make_rar, video
from tests.support.transfers import ARTICLE_BYTES, bodies_asked

FILM = video(160 * ARTICLE_BYTES, 1)
VOLUME = 50 * ARTICLE_BYTES
PACKINGS = {
    "plain": lambda files: files,
    "par2": lambda files: files | make_par2("Film", files, blocks=1),
    "rar": lambda files: make_rar("Film", files, volume_bytes=VOLUME),
    "locked rar": lambda files: make_rar("F", files, volume_bytes=VOLUME + 9, password="a", hide_names=True),
    "blake2 rar": lambda files: make_rar("Film", files, volume_bytes=VOLUME, switches=["-htb"]),
    "compressed": lambda files: make_rar("Film", {"Film.mkv": FILM[:4] + bytes(len(FILM) - 4)}, level=3),
    "two parts": lambda files: make_rar("Film", files | {"Film.CD2.mkv": video(len(FILM) - 9, 3)}),
    "7z": lambda files: make_7z("Film", files, level=0),
}


class Posts:
    def __init__(self, release, provider):
        self._release, self._provider, self.nzbs = release, provider, []
        release.options = TransferOptions("Film", ["a"])

    def add(self, packing, lost, content=FILM):
        """Post the film without the articles at these places, and return the ids of its payload."""
        self._release.posted = {}
        self._release.post(PACKINGS[packing]({"Film.mkv": content}))
        posted = self._release.posted
        ids = [each for name, file in posted.items() if "par2" not in name for each in file.ids]
        self._provider.missing.update(ids[place] for place in lost)
        self.nzbs.append(nzb.summarize(deque([write_nzb(list(posted.values()))])))
        return ids

    async def run(self):
        listing = nzb.Nzb.unpack(nzb.combine(self.nzbs[0], self.nzbs[1:]).packed)
        servers, tls = [parse_server(self._provider.url, 0)], ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        release = self._release
        self.transfer = FillingTransfer(listing, release.folder, servers, tls, release.options, SharedState())
        with trio.fail_after(20):
            await self.transfer.run()
        return await trio.to_thread.run_sync(release.finish)

    async def failure(self):
        with pytest.raises((ContentFault, ExceptionGroup)) as raised:
            await self.run()
        error = innermost(raised.value)
        assert isinstance(error, ContentFault), repr(error)
        assert not Manifest.exists(self._release.folder)
        return str(error)


@pytest.fixture
def posts(release, provider):
    return Posts(release, provider)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("par2", "rar"),
        ("rar", "plain"),
        ("plain", "locked rar"),
        ("locked rar", "7z"),
        ("blake2 rar", "plain"),
    ],
)
async def test_the_holes_of_one_post_are_filled_from_another(posts, first, second):
    posts.add(first, lost=[7, 8, 9, 70, 131])
    posts.add(second, lost=[30, 31, 90])

    finished, files = await posts.run()

    assert files == {"Film.mkv": FILM}
    assert "came from another post" in finished.warnings[0]


async def test_only_the_lost_ranges_are_taken_from_the_other_post(posts, provider):
    posts.add("par2", lost=[70, 71, 72])
    other = posts.add("par2", lost=[30])

    await posts.run()

    assert [other.index(each) for each in sorted({*bodies_asked(provider)} & {*other}, key=other.index)] == [
        *(0, 70, 71, 72)
    ]
    assert sum(posts.transfer.received_by_account().values()) > posts.transfer.pool.received


async def test_a_player_finds_the_filled_video_by_the_id_that_it_had(posts):
    posts.add("rar", lost=[70])
    posts.add("plain", lost=[])
    [filled] = (await posts.run())[0].videos
    located = LocatedVideo(filled.id, filled.path, filled.size, [])
    assert streams._with_id([located], posts.transfer.reader.videos[0].id) is located


async def test_a_lost_volume_comes_from_the_other_post(posts):
    posts.add("rar", lost=range(50, 100))
    posts.add("plain", lost=[3])
    assert (await posts.run())[1] == {"Film.mkv": FILM}


async def test_each_post_gives_what_it_has_and_those_of_other_files_are_passed_over(posts):
    posts.add("rar", lost=[10, 11, 12, 13, 14, 15])
    posts.add("plain", lost=[], content=video(len(FILM), 2))
    posts.add("plain", lost=[10, 11])
    posts.add("plain", lost=[14, 15])
    assert (await posts.run())[1] == {"Film.mkv": FILM}


async def test_what_a_failed_download_has_fetched_is_not_fetched_again(posts, release, provider):
    first = posts.add("rar", lost=[])
    provider.corrupt.add(first[77])
    await release.failure(IncompleteRelease, provider)
    posts.add("plain", lost=[])
    provider.asked.clear()

    assert (await posts.run())[1] == {"Film.mkv": FILM}
    assert {*bodies_asked(provider)} & {*first} == {first[77]}


@pytest.mark.parametrize(
    ("first", "second", "content", "lost", "reason"),
    [
        ("par2", "par2", video(len(FILM), 2), [], "No other post could be proven"),
        ("rar", "plain", video(len(FILM), 2), [], "No other post could be proven"),
        ("rar", "plain", FILM + b"x", [], "No other post could be proven"),
        ("rar", "compressed", FILM, [], "No other post could be proven"),
        ("plain", "plain", FILM, [], "No post has a checksum"),
        ("par2", "plain", FILM, [70], "missing from every post"),
        ("two parts", "plain", FILM, [], "It has several videos"),
    ],
    ids=["crc", "bytes", "size", "compressed", "no checksum", "same hole", "two parts"],
)
async def test_nothing_is_delivered_without_proof(posts, first, second, content, lost, reason):
    posts.add(first, lost=[70, 71])
    posts.add(second, lost=lost, content=content)
    assert reason in await posts.failure()


async def test_a_post_that_differs_only_inside_the_hole_fails_the_checksum(posts):
    at = 70 * ARTICLE_BYTES + 5
    altered = FILM[:at] + bytes([FILM[at] ^ 1]) + FILM[at + 1 :]
    assert zlib.crc32(altered) != zlib.crc32(FILM)
    posts.add("par2", lost=[70, 71])
    posts.add("plain", lost=[], content=altered)
    assert "fails its checksum" in await posts.failure()
