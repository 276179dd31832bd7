"""A dead post costs almost nothing, and a repairable one is never given up."""

import random
from dataclasses import replace

import pytest

from nooklet.demo.provider import DemoProvider
from nooklet.usenet.transfer.verification import IncompleteRelease
from tests.support.archives import make_par2, video
from tests.support.transfers import ARTICLE_BYTES, Release

SLICE = 4096


def posted(tmp_path, *, files=4, articles=100, blocks=40, scrambled=False):
    release = Release(tmp_path)
    payload = {f"Show.S01E0{n}.mkv": video(articles * ARTICLE_BYTES - 100 * n, seed=n) for n in range(files)}
    recovery = make_par2("Show", payload, slice_bytes=SLICE, blocks=blocks) if blocks else {}
    for name, content in (payload | recovery).items():
        release.post(
            {name: content}, **({"name": random.Random(name).randbytes(16).hex()} if scrambled else {})
        )
    return release, release.ids(".mkv")


@pytest.mark.parametrize("scrambled", [False, True])
@pytest.mark.parametrize("how", ["missing", "taken_down"])
@pytest.mark.parametrize(
    "where", [slice(240, None), slice(0, 120), slice(150, 260)], ids=["end", "start", "middle"]
)
async def test_a_post_with_a_dead_stretch_is_dropped_early_even_if_stat_lies(tmp_path, how, where, scrambled):
    release, ids = posted(tmp_path, scrambled=scrambled)
    with DemoProvider(release.spool, **{how: set(ids[where])}) as provider:
        assert "recovery blocks" in str(await release.failure(IncompleteRelease, provider))

    assert len(set(provider.served) & set(ids)) < 0.08 * len(ids)


async def test_scattered_losses_are_found_by_stat_and_confirmed_by_body(tmp_path):
    release, ids = posted(tmp_path)
    with DemoProvider(release.spool, missing=set(random.Random(1).sample(ids, 120))) as provider:
        await release.failure(IncompleteRelease, provider)

    assert len(provider.served) < 0.08 * len(ids)
    assert sum(f"BODY <{article}>" in provider.asked for article in provider.missing) > 20


async def test_damage_counts_in_slices_so_a_few_bytes_can_be_too_many(tmp_path):
    release, payload = Release(tmp_path), {"Film.mkv": video(400 * 1024)}
    release.post(payload, article_bytes=1024)
    release.post(make_par2("Film", payload, slice_bytes=16 * 1024, blocks=5))
    ids = release.ids(".mkv")
    with DemoProvider(release.spool, missing=set(ids[5:100:16])) as provider:
        # Six articles are 1.5% of the bytes, against 20% of recovery data.
        assert "6 recovery blocks, and only 5" in str(await release.failure(IncompleteRelease, provider))
    assert not set(provider.served) & set(release.ids("vol"))


async def test_without_par2_the_first_hole_in_the_video_ends_it(tmp_path):
    release, ids = posted(tmp_path, files=1, articles=400, blocks=0)
    with DemoProvider(release.spool, missing={ids[20]}, bytes_per_second=2_000_000) as provider:
        assert "no PAR2 data" in str(await release.failure(IncompleteRelease, provider))

    assert len(provider.served) < len(ids) / 2


async def test_what_the_first_server_lacks_is_not_lost_while_a_backup_has_it(tmp_path):
    release, ids = posted(tmp_path)
    with (
        DemoProvider(release.spool, missing=set(ids[200:])) as primary,
        DemoProvider(release.spool) as backup,
    ):
        assert not (await release.fetch(primary, backup)).damaged

    assert sorted(backup.served) == sorted(ids[200:])


@pytest.mark.parametrize("seed", range(12))
async def test_a_release_with_just_enough_blocks_is_never_given_up(tmp_path, seed):
    chance = random.Random(seed)
    lost = chance.sample(range(120), count := chance.randint(1, 25))
    release, ids = posted(tmp_path, files=3, articles=40, blocks=2 * count, scrambled=seed % 2)
    if seed % 3 == 0:  # indexers misstate sizes
        release.posted = {
            name: replace(file, sizes=[1000] * len(file.ids)) if name.endswith(".mkv") else file
            for name, file in release.posted.items()
        }
    with DemoProvider(release.spool, missing={ids[place] for place in lost}) as provider:
        assert (await release.fetch(provider)).damaged


@pytest.mark.parametrize("how", ["missing", "taken_down"])
async def test_recovery_blocks_that_are_gone_too_are_not_counted_on(tmp_path, how):
    release, ids = posted(tmp_path)
    with DemoProvider(release.spool, **{how: {*ids[-3:], *release.ids("vol")}}) as provider:
        assert "recovery blocks" in str(await release.failure(IncompleteRelease, provider))

    assert len(provider.served) < 0.08 * len(ids)


async def test_the_blocks_that_are_left_still_repair(tmp_path):
    release, ids = posted(tmp_path)
    largest = max(
        (file for name, file in release.posted.items() if "vol" in name), key=lambda file: len(file.ids)
    )
    with DemoProvider(release.spool, missing={*ids[-3:], *largest.ids}) as provider:
        finished, files = await release.download(provider)
    assert finished.repaired
    assert files["Show.S01E03.mkv"] == video(100 * ARTICLE_BYTES - 300, seed=3)
