"""Looking into a release, and queueing it with what that fetched."""

import os
import shutil
import signal
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import trio

from nooklet.actors import prober
from nooklet.actors.prober import DeadRelease, ViableRelease
from nooklet.demo.spool import write_nzb
from nooklet.releases.capacity import MARGIN, BlockedByDisk, TooLarge, WaitForSpace
from nooklet.runtime.faults import Cause, ConfigurationFault, InfrastructureFault
from nooklet.store import config, quotas
from nooklet.store.downloads import EVERYONE, DownloadState, SpaceShortage
from nooklet.store.users import FIRST_ADMIN
from tests.support.archives import make_par2, make_rar, video
from tests.support.folders import entries_in, files_in
from tests.support.request_harness import fingerprint
from tests.support.transfers import bodies_asked
from tests.support.world import ending, eventually, row, until

EPISODES = {f"Show.S01E0{number}.mkv": video(500_000, seed=number) for number in range(1, 6)}
THIRD = "Show.S01E03.mkv"


def third(videos):
    return [name for name in videos if "E03" in name]


def pack(world, **options):
    return world.post("Show.S01.1080p", EPISODES | make_par2("Show", EPISODES, slice_bytes=20_000), **options)


def probe(app, release, choose=None, password=None):
    return app.prober.probe(release.nzb, release.name, password=password, choose=choose)


async def verdict_of(app, release, choose=None, password=None):
    async with probe(app, release, choose, password) as verdict:
        return verdict


async def submit(world, app, release, choose=None, **options):
    async with probe(app, release, choose) as verdict:
        return await app.queue.add(world.submission(release, prefetch=verdict.prefetch, **options))


def leftovers(world):
    return entries_in(world.work)


async def test_a_download_goes_on_from_its_probe_and_asks_for_nothing_twice(world):
    film = world.film(size=2_000_000, pack=lambda files: make_rar("Heron", files, volume_bytes=700_000))
    async with world.running() as app:
        async with probe(app, film) as verdict:
            assert (verdict.videos, verdict.chosen) == ((f"{film.name}.mkv",), ())
            assert verdict.fingerprint == fingerprint(film.nzb)
            assert 6 <= len(bodies_asked(world.provider)) <= 12
            download = await app.queue.add(world.submission(film, prefetch=verdict.prefetch))
        done = await ending(app, download)
        await eventually(lambda: not leftovers(world))
    assert Path(done.storage).read_bytes() == film.content
    assert sorted(bodies_asked(world.provider)) == sorted(film.ids)


def test_a_fingerprint_depends_on_the_articles_alone(world):
    release = pack(world)
    relisted = write_nzb(release.posted[::-1], title="Another name")
    assert fingerprint(relisted) == fingerprint(release.nzb) != fingerprint(pack(world).nzb)


async def test_each_kind_of_bad_release_is_dead_and_leaves_nothing(world):
    gone, holed = world.film("Gone.2020.720p", par2=True), world.film("Holed.2020.720p")
    scrambled = world.post("Noise.2020.720p", {"5f1d9c0a7be34412aa90": video()})
    locked = world.film("Locked.2020.720p", pack=lambda files: make_rar("Locked", files, password="right"))
    world.provider.missing = {*gone.ids, *scrambled.ids, *holed.ids[15:]}
    page = SimpleNamespace(name="Page", nzb=b"<html><body>Log in</body></html>")
    cases = [
        (page, None, "a web page"),
        (gone, None, "is incomplete"),
        (holed, None, "is incomplete"),
        (scrambled, None, "Nothing of this release is left"),
        (locked, None, "needs a password"),
        (locked, "wrong", "is wrong"),
        (world.post("Fake.2020.720p", {"Fake.2020.720p.mkv": video(signature=b"MZ")}), None, "a program"),
        (world.post("Album.2020", make_rar("Album", {"01.mp3": b"ID3" * 9000})), None, "no video"),
    ]
    async with world.running() as app:
        for release, password, words in cases:
            verdict = await verdict_of(app, release, password=password)
            assert isinstance(verdict, DeadRelease), words
            assert words in verdict.reason
            assert verdict.fingerprint == (None if release is page else fingerprint(release.nzb))
        assert isinstance(await verdict_of(app, locked, password="right"), ViableRelease)
        assert leftovers(world) == []


@pytest.mark.parametrize(
    ("refusal", "fault"),
    [("481 Authentication failed", ConfigurationFault), ("482 Download limit exceeded", InfrastructureFault)],
)
async def test_a_server_that_refuses_says_nothing_of_the_release(world, refusal, fault):
    world.provider.refusal = refusal
    async with world.running() as app:
        with pytest.raises(fault, match=refusal):
            await verdict_of(app, world.film())
        assert leftovers(world) == []


async def test_a_work_folder_that_cannot_be_written_is_a_fault(world):
    world.work.write_text("in the way")
    async with world.running() as app:
        with pytest.raises(InfrastructureFault, match="Cannot write"):
            await verdict_of(app, world.film())


async def test_only_the_chosen_episode_is_counted_fetched_and_delivered_across_a_restart(world):
    release = pack(world)
    async with world.running() as app:
        await app.queue.set_paused(EVERYONE, paused=True, by=FIRST_ADMIN, is_admin=True)
        download = await submit(world, app, release, third)
        assert download.videos_to_fetch == (THIRD,)
        assert 500_000 < download.total_bytes < 600_000
        assert (await app.queue.headroom()).reserved == download.total_bytes - download.fetched_bytes
    async with world.running() as app:
        await app.queue.set_paused(EVERYONE, paused=False, by=FIRST_ADMIN, is_admin=True)
        done = await ending(app, download)
    assert files_in(Path(done.folder)) == {THIRD: EPISODES[THIRD]}
    assert (done.fetched_bytes, done.total_bytes, done.whole_reason) == (*[download.total_bytes] * 2, None)
    firsts = {file.ids[0] for file in release.posted[:5]}
    assert sorted(bodies_asked(world.provider)) == sorted(
        {*firsts, *release.posted[2].ids, *release.posted[5].ids}
    )


async def test_damage_that_shows_late_takes_the_whole_pack_once_there_is_room(world, drive):
    release = pack(world)
    world.provider.missing = {release.posted[2].ids[7]}
    drive.free = MARGIN + 1_500_000
    async with world.running() as app:
        download = await submit(world, app, release, third)
        waiting = await until(app, download, lambda row: row.shortage)
        assert (waiting.shortage, waiting.whole_reason) == (SpaceShortage.BLOCKED, f"{THIRD} needs a repair.")
        assert waiting.total_bytes > 2_500_000
        drive.free = 2 * MARGIN
        await app.queue.retry(download.id)
        done = await ending(app, download)
    assert (done.repaired, done.whole_reason) == (True, waiting.whole_reason)
    assert files_in(Path(done.folder)) == EPISODES
    assert max(Counter(world.provider.served).values()) == 1


async def test_a_retry_takes_only_the_chosen_episode_again(world):
    release = world.post("Show.S01.1080p", EPISODES)
    world.provider.missing = {release.posted[2].ids[7]}
    async with world.running() as app:
        download = await submit(world, app, release, third)
        assert (await ending(app, download)).state is DownloadState.FAILED
        world.provider.missing = set()
        await app.queue.retry(download.id)
        done = await ending(app, download)
    assert (files_in(Path(done.folder)), done.whole_reason) == ({THIRD: EPISODES[THIRD]}, None)


async def test_a_compressed_pack_is_queued_whole_with_the_reason(world):
    padded = {name: data[:50_000] + bytes(50_000) for name, data in EPISODES.items()}
    release = world.post("Show.S01.1080p", make_rar("Show", padded, level=1, volume_bytes=100_000))
    async with world.running() as app:
        done = await ending(app, await submit(world, app, release, third))
    assert "compressed together" in done.whole_reason
    assert files_in(Path(done.folder)) == padded


async def test_a_requests_pack_that_outgrows_the_drive_is_ruled_out_and_keeps_nothing(world, drive):
    release = pack(world)
    world.provider.missing = {release.posted[2].ids[7]}
    drive.total = drive.free = MARGIN + 1_500_000
    async with world.running() as app:
        failed = await ending(app, await submit(world, app, release, third, request_id=1))
    assert (failed.state, failed.cause, failed.staging) == (DownloadState.FAILED, Cause.CONTENT, None)
    assert "smaller release" in failed.reason


async def test_a_size_that_decides_alone_costs_no_traffic(world, drive):
    release = pack(world)
    async with world.running() as app:
        drive.free = MARGIN + 1_500_000
        assert isinstance(await verdict_of(app, release), BlockedByDisk)
        drive.total = drive.free
        assert isinstance(await verdict_of(app, release), TooLarge)
        drive.free = MARGIN
        assert isinstance(await verdict_of(app, release, third), BlockedByDisk)
    assert world.provider.asked == []


async def test_a_pack_that_is_too_large_fits_by_its_chosen_episode(world, drive):
    release = pack(world)
    drive.total = drive.free = MARGIN + 800_000
    async with world.running() as app:
        assert isinstance(await verdict_of(app, release, lambda _: []), TooLarge)
        assert isinstance(await verdict_of(app, release, lambda videos: videos[:2]), TooLarge)
        download = await submit(world, app, release, third, paused=True)
        assert isinstance(await verdict_of(app, release, third), WaitForSpace)
        assert leftovers(world) == [Path(download.staging)]


@pytest.mark.parametrize(("connections", "allowed"), [(1, 1), (4, 4), (6, 2)])
async def test_probes_borrow_the_connections_of_a_running_transfer(world, connections, allowed):
    provider = world.provider
    provider.connections, provider.bytes_per_second = connections, 1_000_000
    provider.max_connections = allowed if allowed < connections else None
    world.environment["NOOKLET_USENET_SERVERS"] = provider.url
    long, others = world.film(size=8_000_000), [world.film(f"Other.{n}.720p", size=700_000) for n in range(4)]
    verdicts = []

    async def look(release):
        verdicts.append(await verdict_of(app, release))

    async with world.running() as app:
        download = await app.queue.add(world.submission(long))
        await until(app, download, lambda row: row.articles_done > 30)
        async with trio.open_nursery() as nursery:
            for release in others:
                nursery.start_soon(look, release)
        assert (await row(app, download)).state is DownloadState.FETCHING
        provider.bytes_per_second = None
        done = await ending(app, download)
    assert [type(verdict) for verdict in verdicts] == [ViableRelease] * 4
    assert Path(done.storage).read_bytes() == long.content
    assert provider.peak_connections == allowed
    assert max(Counter(bodies_asked(provider)).values()) == 1


async def test_a_stalled_transfer_does_not_keep_a_probe_waiting(world, monkeypatch):
    monkeypatch.setattr(prober, "PROBE_TIMEOUT", 10)
    stuck = world.film(size=600_000)
    world.provider.hold.update(stuck.ids[1:-1])
    async with world.running() as app:
        await app.queue.add(world.submission(stuck))
        await eventually(lambda: len(world.provider.hold.intersection(bodies_asked(world.provider))) == 4)
        assert isinstance(await verdict_of(app, world.film("Other.2020.720p")), ViableRelease)


async def test_probes_count_as_traffic_and_stop_at_the_quota(world):
    world.environment["NOOKLET_USENET_SERVERS"] = f"{world.provider.url}&quota=45k"
    async with world.running() as app:
        assert isinstance(await verdict_of(app, world.film()), ViableRelease)
        [server], now = app.settings.servers, app.database.clock()
        usage = await app.database.read(lambda db: quotas.server_traffic(db, server, now))
        assert usage.total == pytest.approx(world.provider.bytes_sent, abs=500)
        with pytest.raises(ConfigurationFault, match="quota"):
            await verdict_of(app, pack(world))


async def test_a_probe_keeps_to_the_speed_limit(world):
    async with world.running() as app:
        await app.configuration.change(lambda tx: config.change_preferences(tx, speed_limit=1000))
        with trio.move_on_after(2) as waiting:
            await verdict_of(app, world.film())
        assert (waiting.cancelled_caught, len(world.provider.served), leftovers(world)) == (True, 1, [])


async def test_a_probe_has_a_deadline(world, monkeypatch):
    monkeypatch.setattr(prober, "PROBE_TIMEOUT", 1.5)
    film = world.film()
    world.provider.hold.update(film.ids)
    async with world.running() as app:
        with pytest.raises(InfrastructureFault, match="too slow"):
            await verdict_of(app, film)
        assert leftovers(world) == []


async def test_only_a_few_probes_run_at_once(world):
    films = [world.film(f"Film.{number}.720p") for number in range(prober.MAX_CONCURRENT_PROBES + 1)]
    world.provider.hold.update(film.ids[0] for film in films)
    async with world.running() as app, trio.open_nursery() as nursery:
        for film in films:
            nursery.start_soon(verdict_of, app, film)
        await eventually(lambda: len(bodies_asked(world.provider)) >= prober.MAX_CONCURRENT_PROBES)
        await trio.sleep(0.5)
        assert len(leftovers(world)) == prober.MAX_CONCURRENT_PROBES
        world.provider.hold.clear()
    assert all(film.ids[0] in world.provider.served for film in films)


async def test_a_pool_that_dies_is_a_fault_and_the_next_probe_works(world):
    film = world.film()
    world.provider.hold.update(film.ids)

    async def kill_pool():
        await eventually(lambda: bodies_asked(world.provider))
        [pool] = [
            each for each in psutil.Process().children() if "nooklet.actors.pool.process" in each.cmdline()
        ]
        os.kill(pool.pid, signal.SIGKILL)

    async with world.running() as app, trio.open_nursery() as nursery:
        nursery.start_soon(kill_pool)
        with pytest.raises(InfrastructureFault, match="downloader stopped"):
            await verdict_of(app, film)
        world.provider.hold.clear()
        assert isinstance(await verdict_of(app, film), ViableRelease)
        assert leftovers(world) == []


async def test_a_start_sweeps_what_a_crash_left_and_nothing_else(world):
    async with world.running() as app:
        kept = Path((await submit(world, app, world.film(), paused=True)).staging)
    shutil.copytree(kept, orphan := world.work / f"probe-{'0' * 16}")
    (foreign := world.work / "probe-notes").mkdir()
    async with world.running():
        await eventually(lambda: not orphan.exists())
    assert set(leftovers(world)) == {kept, foreign}


async def test_a_sweep_spares_the_folder_of_a_probe_that_is_still_open(world):
    async with world.running() as app, probe(app, world.film()) as first:
        await verdict_of(app, world.film("Other.2020.720p"))
        assert leftovers(world) == [Path(first.prefetch.staging)]
