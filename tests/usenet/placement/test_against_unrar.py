"""Random releases go through a real transfer and the finalizer, and must come out as unrar has them.

SEEDS=100-200 tries other seeds. `rar` draws its own salts, which change no size or offset.
"""

import os
import random
from dataclasses import dataclass, replace

import pytest

from nooklet.usenet.transfer import staging
from tests.support.archives import make_par2, make_rar, unrar
from tests.support.power import Disk, restore
from tests.support.random_releases import draw_members, shuffle_arrivals
from tests.support.rar4 import make_rar4

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SEEDS", "0-1").split("-"))
PASSWORD = "sésame ouvre-toi"
KINDS = [
    "rar5",
    "rar5 -p",
    "rar5 -hp",
    "rar5 -htb",
    "rar5 -p -htb",
    "rar5 -rr",
    "rar4",
    "rar4 -p",
    "rar4 -hp",
]

pytestmark = [
    pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1)),
    pytest.mark.parametrize("kind", KINDS),
]


@dataclass
class Case:
    chance: random.Random
    volumes: dict
    expected: dict


@pytest.fixture
def case(request, kind, seed, release, monkeypatch):
    chance = random.Random(f"{request.node.originalname} {kind} {seed}")
    password = PASSWORD if {"-p", "-hp"} & set(kind.split()) else None
    members = draw_members(chance)
    volumes = pack(chance, kind, members, password)
    expected = unrar(volumes, password)
    assert expected == members
    if password:
        # RAR4's -p shows its password only in a member's first bytes, so a loss can leave a choice open.
        can_tell = kind != "rar4 -p" or "intact" in request.node.originalname
        release.options = replace(release.options, passwords=["another"] * can_tell + [password])
    shuffle_arrivals(random.Random(chance.random()), monkeypatch)
    return Case(chance, volumes, expected)


def pack(chance, kind, members, password):
    version, *switches = kind.split()
    total = sum(map(len, members.values()))
    sizes = [max(total // chance.randint(1, 9) + chance.randint(-40, 400), 6000) for _ in range(3)]
    sizes = sizes[: chance.randint(1, 3)]
    options = {"password": password, "hide_names": "-hp" in switches}
    if version == "rar5":
        switches = [each for each in switches if each not in ("-p", "-hp")] + [f"-v{size}b" for size in sizes]
        return make_rar("Film", members, switches=[*switches, chance.choice(["-qo+", "-qo-"])], **options)
    options |= {"old_names": chance.random() < 0.5, "wide_sizes": chance.random() < 0.2}
    return make_rar4("Film", members, volume_bytes=sizes, record_bytes=chance.choice([0, 700]), **options)


def post(case, release, *, protected):
    chance, files = case.chance, case.volumes
    if protected:
        slice_bytes = 4 * chance.randint(500, 3000)
        blocks = sum(-(-len(volume) // slice_bytes) for volume in files.values())
        files = files | make_par2("Film", files, slice_bytes=slice_bytes, blocks=blocks)
    article_bytes = chance.choice([chance.randint(700, 3000), chance.randint(3000, 20_000), 4096])
    send = release.post_scrambled if chance.random() < 0.4 else release.post
    for name in chance.sample(list(files), len(files)):
        send({name: files[name]}, article_bytes=article_bytes if name in case.volumes else 60_000)


def lose(case, release, provider):
    """Spares the first or the last volume: without either, there may be nothing to plan from."""
    chance, names = case.chance, list(case.volumes)
    names.remove(chance.choice([names[0], names[-1]]))
    for name in chance.sample(names, min(len(names), chance.randint(1, 4))):
        ids = release.posted[name].ids
        some = chance.sample(ids, min(len(ids), chance.randint(1, 3)))
        problem = chance.choice([provider.missing, provider.missing, provider.corrupt])
        problem.update(chance.choice([ids[:1], ids[-1:], ids, some, some]))
    return bool(names)


async def assert_one_pass(case, release, provider):
    finished, files = await release.download(provider)
    assert (finished.route, finished.route_reason) == ("one-pass", None), finished.route_reason
    assert files == case.expected
    return finished


async def test_an_intact_release_takes_one_pass(case, release, provider):
    post(case, release, protected=case.chance.random() < 0.5)
    assert not (await assert_one_pass(case, release, provider)).repaired
    assert len(provider.served) == len(set(provider.served))


async def test_a_damaged_release_is_repaired_in_its_members(case, release, provider):
    post(case, release, protected=True)
    is_damaged = lose(case, release, provider)
    assert (await assert_one_pass(case, release, provider)).repaired == is_damaged


async def test_a_crash_at_any_moment_changes_nothing(case, release, provider, monkeypatch):
    """Each crash is in the run that took up the one before. Articles may come and go in between."""
    monkeypatch.setattr(staging, "CHECKPOINT_INTERVAL", 0.002)
    chance = case.chance
    post(case, release, protected=True)
    problems = chance.random()
    for crash in range(2):
        if chance.random() < 0.7:
            lose(replace(case, chance=random.Random(problems)), release, provider)
        with Disk(release.folder, monkeypatch) as disk:
            await assert_one_pass(case, release, provider)
        moment = disk.moments[int(chance.random() * len(disk.moments))]
        lucky = random.Random(chance.random())
        image = chance.choice([moment.flushed, moment.written, moment.lucky(lambda _: lucky.random() < 0.5)])  # noqa: B023
        release.folder = restore(image, release.folder.with_name(f"crash-{crash}"))
        if chance.random() < 0.3:
            provider.missing, provider.corrupt = set(), set()
    await assert_one_pass(case, release, provider)


async def test_chosen_videos_come_out_the_same_with_the_subtitles_of_their_set(case, release, provider):
    chance = case.chance
    post(case, release, protected=chance.random() < 0.5)
    videos = [name for name in case.expected if name.endswith(".mkv")]
    chosen = chance.sample(videos, chance.randint(1, len(videos)))
    release.options = replace(release.options, videos=chosen)
    expected = {name: data for name, data in case.expected.items() if name in chosen or name.endswith(".srt")}
    await assert_one_pass(replace(case, expected=expected), release, provider)
