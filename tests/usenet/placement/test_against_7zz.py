"""Random stored 7z releases go through a real transfer and the finalizer, and must come out as 7zz has them.

SEEDS=100-200 tries other seeds. 7zz draws its own IVs, which change no member's size or offset.
"""

import io
import os
import random
from dataclasses import dataclass, field, replace

import py7zr
import pytest

from nooklet.usenet.par2 import HEAD_BYTES
from nooklet.usenet.transfer import staging
from tests.support.archives import make_par2, un7z
from tests.support.power import Disk, restore
from tests.support.random_releases import draw_members, pack_7z, shuffle_arrivals

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SEEDS", "0-1").split("-"))
PASSWORD = "sésame ouvre-toi 🗝"
KINDS = ["7z", "7z -p", "7z -hp", "7z -p solid", "7z -hp solid"]
HEADER_BYTES = 1000  # at most

pytestmark = [
    pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1)),
    pytest.mark.parametrize("kind", KINDS),
]


@dataclass
class Case:
    chance: random.Random
    pieces: dict
    expected: dict
    telling: list  # the ranges of the archive that a plan is made from
    essential: set = field(default_factory=set)  # the articles that hold them, or that identify their pieces


@pytest.fixture
def case(request, kind, seed, release, monkeypatch):
    chance = random.Random(f"{request.node.originalname} {kind} {seed}")
    password = None if kind == "7z" else PASSWORD
    members = draw_members(chance)
    pieces = pack_7z(chance, kind, members, password)
    expected = un7z(pieces, password)
    assert expected == members
    release.options = replace(release.options, passwords=["another", PASSWORD])
    shuffle_arrivals(random.Random(chance.random()), monkeypatch)
    whole = b"".join(pieces.values())
    telling = [(0, 32), (len(whole) - HEADER_BYTES, len(whole))]
    if "-p" in kind:  # without hidden names, the film's first bytes are the proof
        with py7zr.SevenZipFile(io.BytesIO(whole)) as archive:
            start = sum(each.uncompressed for each in archive.list()[: archive.getnames().index("Film.mkv")])
        telling.append((start, start + 1200))
    return Case(chance, pieces, expected, telling)


def post(case, release, *, protected):
    chance, files = case.chance, case.pieces
    article_bytes = chance.choice([chance.randint(700, 3000), chance.randint(3000, 20_000), 4096])
    is_scrambled, order = chance.random() < 0.4, chance.sample(list(files), len(files))
    if protected:
        slice_bytes = 4 * chance.randint(500, 3000)
        blocks = sum(-(-len(piece) // slice_bytes) for piece in files.values())
        files = files | make_par2("Film", files, slice_bytes=slice_bytes, blocks=blocks)
        order = chance.sample(list(files), len(files))
        article_bytes += (
            HEAD_BYTES * is_scrambled
        )  # by which PAR2 knows a file, and no real article is smaller
    elif is_scrambled:  # only the sizes and the NZB's order are left
        sizes, order = [len(piece) for piece in files.values()], list(files)
        is_scrambled = len(set(sizes[:-1])) <= 1 and sizes[-1] <= sizes[0]
    send = release.post_scrambled if is_scrambled else release.post
    for name in order:
        send({name: files[name]}, article_bytes=article_bytes if name in case.pieces else 60_000)
    end = 0
    for name, piece in case.pieces.items():
        ids, start, end = release.posted[name].ids, end, end + len(piece)
        for low, high in case.telling:
            if max(low, start) < min(high, end):
                first, last = max(0, low - start) // article_bytes, (high - start - 1) // article_bytes
                case.essential.update(ids[first : last + 1], ids[:is_scrambled])


def lose(case, release, provider):
    """Mostly spares what the plan is made from."""
    chance = case.chance
    spared = case.essential if chance.random() < 0.85 else ()
    pieces = [[each for each in release.posted[name].ids if each not in spared] for name in case.pieces]
    pieces = list(filter(None, pieces))
    for ids in chance.sample(pieces, min(len(pieces), chance.randint(1, 4))):
        some = chance.sample(ids, min(len(ids), chance.randint(1, 3)))
        problem = chance.choice([provider.missing, provider.missing, provider.corrupt])
        problem.update(chance.choice([ids[:1], ids[-1:], ids, some, some]))
    return provider.missing | provider.corrupt


async def download(case, release, provider, lost=()):
    """The files must be right, and only the loss of an essential article may call for 7zz."""
    finished, files = await release.download(provider)
    assert files == case.expected
    if finished.route == "tools":
        assert not case.essential.isdisjoint(lost), finished.route_reason
        assert finished.route_reason
    else:
        assert (finished.route, finished.route_reason) == ("one-pass", None)
    return finished


async def test_an_intact_release_takes_one_pass(case, release, provider):
    post(case, release, protected=case.chance.random() < 0.5)
    assert not (await download(case, release, provider)).repaired
    assert len(provider.served) == len(set(provider.served))


async def test_a_damaged_release_is_repaired_in_its_members(case, release, provider):
    post(case, release, protected=True)
    lost = lose(case, release, provider)
    assert (await download(case, release, provider, lost)).repaired == bool(lost)


async def test_a_crash_at_any_moment_changes_nothing(case, release, provider, monkeypatch):
    """Each crash is in the run that took up the one before. Articles may come and go in between."""
    monkeypatch.setattr(staging, "CHECKPOINT_INTERVAL", 0.002)
    chance = case.chance
    post(case, release, protected=True)
    problems, lost = chance.random(), set()
    for crash in range(2):
        if chance.random() < 0.7:
            lost |= lose(replace(case, chance=random.Random(problems)), release, provider)
        with Disk(release.folder, monkeypatch) as disk:
            await download(case, release, provider, lost)
        moment = disk.moments[int(chance.random() * len(disk.moments))]
        lucky = random.Random(chance.random())
        image = chance.choice([moment.flushed, moment.written, moment.lucky(lambda _: lucky.random() < 0.5)])  # noqa: B023
        release.folder = restore(image, release.folder.with_name(f"crash-{crash}"))
        if chance.random() < 0.3:
            provider.missing, provider.corrupt = set(), set()
    await download(case, release, provider, lost)


async def test_chosen_videos_come_out_the_same_with_the_subtitles_of_their_archive(case, release, provider):
    chance = case.chance
    post(case, release, protected=chance.random() < 0.5)
    videos = [name for name in case.expected if name.endswith(".mkv")]
    chosen = chance.sample(videos, chance.randint(1, len(videos)))
    release.options = replace(release.options, videos=chosen)
    expected = {name: data for name, data in case.expected.items() if name in chosen or name.endswith(".srt")}
    await download(replace(case, expected=expected), release, provider)
