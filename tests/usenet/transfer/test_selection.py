"""One episode out of a pack."""

from dataclasses import replace
from functools import partial

import pytest

from nooklet.usenet.transfer.selection import NeedsWholeRelease
from tests.support.archives import make_par2, make_rar, video
from tests.support.rar4 import make_rar4
from tests.support.transfers import ARTICLE_BYTES

PACK = {f"Show.S01E0{number}.mkv": video(200_000 + number, seed=number) for number in range(1, 6)}
WANTED = "Show.S01E03.mkv"
rar5 = partial(make_rar, "Show", volume_bytes=300_000)
rar4 = partial(make_rar4, "Show", volume_bytes=300_000)
PACKS = {
    "rar5": rar5,
    "rar5 -hp": partial(rar5, password="secret", hide_names=True),
    "rar5 -htb": partial(rar5, switches=["-htb"]),
    "rar4": rar4,
    "rar4 -p": partial(rar4, password="secret"),
}


def post(release, volumes, *members):
    release.post(volumes | make_par2("Show", volumes, slice_bytes=16384, blocks=4))
    release.options = replace(release.options, passwords=["secret"], videos=members)


async def download_whole(release, provider, why):
    """As the queue does once the transfer has said that a part will not do."""
    assert why in str(await release.failure(NeedsWholeRelease, provider))
    release.options = replace(release.options, videos=())
    return await release.download(provider)


def article_within(release, volumes, member):
    """One that holds nothing but bytes of this member."""
    middle = PACK[member][50_000:50_032]
    name = next(name for name, volume in volumes.items() if middle in volume)
    return release.posted[name].ids[volumes[name].index(middle) // ARTICLE_BYTES]


@pytest.mark.parametrize("pack", PACKS.values(), ids=PACKS)
@pytest.mark.parametrize("wanted", [[WANTED], ["Show.S01E01.mkv", "Show.S01E05.mkv"]])
async def test_only_the_chosen_members_and_the_headers_are_fetched(release, provider, pack, wanted):
    post(release, volumes := pack(PACK), *wanted)
    finished, files = await release.download(provider)
    assert (finished.route, files) == ("one-pass", {name: PACK[name] for name in wanted})
    headers = 2 * len(volumes) + len(PACK)
    fetched = set(provider.served) - set(release.ids("par2"))
    assert len(fetched) <= len(wanted) * (200_000 // ARTICLE_BYTES + 1) + headers


async def test_damage_to_another_member_costs_nothing(release, provider):
    post(release, volumes := rar5(PACK), WANTED)
    provider.missing = {article_within(release, volumes, "Show.S01E02.mkv")}
    finished, files = await release.download(provider)
    assert (finished.route, finished.repaired, files) == ("one-pass", False, {WANTED: PACK[WANTED]})


@pytest.mark.parametrize("lost", [slice(1), slice(None)], ids=["its header", "all of it"])
async def test_the_loss_of_another_volume_costs_nothing(release, provider, lost):
    post(release, rar5(PACK), WANTED)
    provider.missing = set(release.ids("part4")[lost])
    finished, files = await release.download(provider)
    assert (finished.route, finished.repaired, files) == ("one-pass", False, {WANTED: PACK[WANTED]})


@pytest.mark.parametrize("problem", ["missing", "corrupt"])
@pytest.mark.parametrize("where", ["middle", "header"])
async def test_a_damaged_member_takes_the_whole_release_and_a_repair(release, provider, problem, where):
    post(release, volumes := rar5(PACK), WANTED)
    article = article_within(release, volumes, WANTED) if where == "middle" else release.ids("part3")[0]
    setattr(provider, problem, {article})
    finished, files = await download_whole(release, provider, f"{WANTED} needs a repair")
    assert (finished.route, finished.repaired, files) == ("one-pass", True, PACK)


async def test_a_compressed_pack_is_fetched_whole(release, provider):
    pack = {name: data + bytes(50_000) for name, data in PACK.items()}
    post(release, rar5(pack, level=1), WANTED)
    finished, files = await download_whole(release, provider, "compressed together")
    assert (finished.route, files) == ("tools", pack)


async def test_a_name_that_the_pack_lacks_fetches_it_whole(release, provider):
    post(release, rar5(PACK), WANTED, "Show.S01E09.mkv")
    finished, files = await download_whole(release, provider, "Show.S01E09.mkv was not found in the release")
    assert (finished.route, files) == ("one-pass", PACK)
