"""`read` gives a video's true bytes or fails, over random layouts, arrival orders, losses and crashes.

SEEDS=100-200 tries other seeds.
"""

import contextlib
import os
import random
import zlib
from dataclasses import replace

import pytest
import trio

from nooklet.usenet.transfer import staging
from nooklet.usenet.transfer.video_reader import RangeLost, ReaderClosed
from tests.support.archives import make_par2, make_rar, video
from tests.support.power import Disk, restore
from tests.support.random_releases import draw_members, pack_7z, shuffle_arrivals
from tests.support.transfers import ARTICLE_BYTES, bodies_asked
from tests.usenet.placement.test_against_unrar import PASSWORD, pack

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SEEDS", "0-1").split("-"))
KINDS = [
    "plain",
    "split",
    "rar5",
    "rar5 -p",
    "rar5 -hp -rr",
    "rar4",
    "rar4 -hp",
    "7z",
    "7z -hp",
    "7z -hp solid",
]
FILM = video(40 * ARTICLE_BYTES, 1)

random_cases = pytest.mark.parametrize(
    ("kind", "seed"), [(kind, seed) for kind in KINDS for seed in range(FIRST_SEED, LAST_SEED + 1)]
)


def post_random(chance, kind, release, *, protected):
    """Post a release of this kind, and return its videos and the names of the files that hold them."""
    members = draw_members(chance)
    videos = {name: data for name, data in members.items() if name.endswith(".mkv")}
    if kind == "plain":
        files = videos = {name.rpartition("/")[2]: data for name, data in videos.items()}
    elif kind == "split":
        film, step = videos["Film.mkv"], chance.randint(5000, 19_000)
        videos = {"Film.mkv": film}
        files = {f"Film.mkv.{at // step + 1:03d}": film[at : at + step] for at in range(0, len(film), step)}
    else:
        password = PASSWORD if {"-p", "-hp"} & set(kind.split()) else None
        files = (pack_7z if kind.startswith("7z") else pack)(chance, kind, members, password)
        release.options = replace(release.options, passwords=[password] if password else [])
    for name in chance.sample(list(files), len(files)):
        release.post({name: files[name]}, article_bytes=chance.choice([chance.randint(700, 6000), 4096]))
    if protected:
        blocks = sum(-(-len(data) // 4096) for data in files.values())
        release.post(make_par2("Film", files, slice_bytes=4096, blocks=blocks), article_bytes=60_000)
    return videos, list(files)


def lose_some(chance, names, release, provider):
    """Spares the first articles of the first and last files: without them, there may be nothing to plan."""
    spared = {release.posted[name].ids[0] for name in (names[0], names[-1])}
    ids = [each for name in names for each in release.posted[name].ids if each not in spared]
    for each in chance.sample(ids, min(len(ids), chance.randint(1, 4))):
        chance.choice([provider.missing, provider.corrupt]).add(each)


def overlaps(ranges, start, end):
    return any(low < end and high > start for low, high in ranges)


def assert_held_is_true(reader, videos):
    for each in reader.videos:
        on_disk = each.path.read_bytes() if each.path.exists() else b""
        for start, end in reader.held_ranges(each):
            assert on_disk[start:end] == videos[each.name][start:end]


async def read_at_random(chance, reader, videos, count):
    """Read in three tasks at once. Each read gives the true bytes, or touches a range that is lost."""

    async def read_some(chance):
        for _ in range(count):
            each = chance.choice(reader.videos)
            offset = chance.choice(
                [0, max(0, each.size - 17), *(chance.randrange(each.size) for _ in "1234")]
            )
            length = chance.choice([1, 16, chance.randint(1, 300), chance.randint(1, 12_000)])
            try:
                assert await reader.read(each, offset, length) == videos[each.name][offset : offset + length]
            except RangeLost:
                assert overlaps(reader.lost_ranges(each), offset, offset + length)
            assert_held_is_true(reader, videos)

    async with trio.open_nursery() as nursery:
        for _ in range(3 if reader.videos else 0):
            nursery.start_soon(read_some, random.Random(chance.random()))


async def read_beside_the_transfer(chance, transfer, videos):
    async def read():
        await transfer.reader.has_opened.wait()
        await read_at_random(chance, transfer.reader, videos, 6)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(read)
        await transfer.run()


@random_cases
async def test_every_range_of_an_intact_release_is_true_and_fetched_once(
    kind, seed, release, provider, monkeypatch
):
    chance = random.Random(f"intact {kind} {seed}")
    videos, _ = post_random(chance, kind, release, protected=chance.random() < 0.5)
    shuffle_arrivals(random.Random(chance.random()), monkeypatch)
    async with release.transfer(provider).opened() as reader:
        assert {each.name: each.size for each in reader.videos} == {k: len(v) for k, v in videos.items()}
        assert all(each.crc in (None, zlib.crc32(videos[each.name])) for each in reader.videos)
        await read_at_random(chance, reader, videos, 2)
        assert not any(map(reader.lost_ranges, reader.videos))
    await read_beside_the_transfer(chance, transfer := release.transfer(provider), videos)
    assert all(transfer.reader.held_ranges(each) == [(0, each.size)] for each in transfer.reader.videos)
    assert len(provider.served) == len(set(provider.served))
    assert set(videos.values()) <= set(release.finish()[1].values())


@random_cases
async def test_losses_and_crashes_never_give_a_wrong_byte(kind, seed, release, provider, monkeypatch):
    monkeypatch.setattr(staging, "CHECKPOINT_INTERVAL", 0.002)
    chance = random.Random(f"damaged {kind} {seed}")
    videos, names = post_random(chance, kind, release, protected=True)
    shuffle_arrivals(random.Random(chance.random()), monkeypatch)
    lose_some(chance, names, release, provider)
    with Disk(release.folder, monkeypatch) as disk:
        await read_beside_the_transfer(chance, release.transfer(provider), videos)
    moments = [each for each in disk.moments if not any("manifest" in str(path) for path in each.written)]
    moment, lucky = moments[int(chance.random() * len(moments))], random.Random(chance.random())
    image = chance.choice([moment.flushed, moment.written, moment.lucky(lambda _: lucky.random() < 0.5)])
    release.folder = restore(image, release.folder.with_name("crash"))
    if chance.random() < 0.3:
        provider.missing, provider.corrupt = set(), set()
    async with release.transfer(provider).opened() as reader:
        await read_at_random(chance, reader, videos, 4)
        for each in reader.videos:
            with contextlib.suppress(RangeLost):
                await reader.fetch(each, 0, each.size)
            held, lost = reader.held_ranges(each), reader.lost_ranges(each)
            assert sum(end - start for start, end in held + lost) == each.size
        assert_held_is_true(reader, videos)
    assert set(videos.values()) <= set((await release.download(provider))[1].values())


async def test_a_read_fetches_only_the_articles_that_hold_its_range(release, provider):
    release.post({"Film.mkv": FILM})
    async with release.transfer(provider).opened() as reader:
        start = 20 * ARTICLE_BYTES - 5
        assert await reader.read(reader.videos[0], start, 10) == FILM[start : start + 10]
        assert await reader.read(reader.videos[0], len(FILM), 10) == b""
    assert sorted(bodies_asked(provider)) == sorted(release.ids()[at] for at in (0, 19, 20))


async def test_a_lost_and_a_corrupt_article_are_lost_ranges_also_after_the_transfer(release, provider):
    release.post({"Film.mkv": FILM})
    provider.missing.add(release.ids()[7])
    provider.corrupt.add(release.ids()[30])
    async with release.transfer(provider).opened() as reader:
        with pytest.raises(RangeLost):
            await reader.read(film := reader.videos[0], 0, len(FILM))
    assert reader.lost_ranges(film) == [(at * ARTICLE_BYTES, (at + 1) * ARTICLE_BYTES) for at in (7, 30)]
    assert await reader.read(film, 0, 100) == FILM[:100]


async def test_a_probe_can_read_and_afterwards_nothing_more_is_fetched(release, provider):
    release.post(make_rar("Film", {"Film.mkv": FILM}, password="secret", hide_names=True))
    release.options = replace(release.options, passwords=["secret"])
    transfer, seen = release.transfer(provider), []

    async def choose(_):
        seen.append(await transfer.reader.read(transfer.reader.videos[0], 100_000, 50))
        return []

    await transfer.probe(choose)
    assert seen == [FILM[100_000:100_050]]
    film = transfer.reader.videos[0]
    assert transfer.reader.matches_checksum(film, zlib.crc32(FILM).to_bytes(4, "little"))
    with pytest.raises(ReaderClosed):
        await transfer.reader.read(film, 0, film.size)


async def test_a_compressed_member_has_no_ranges(release, provider):
    release.post(make_rar("Film", {"Film.mkv": FILM[:64] + bytes(50_000)}, level=3))
    async with release.transfer(provider).opened() as reader:
        assert reader.videos == []
