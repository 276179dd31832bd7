"""A download is played through the API while it arrives, is repaired and is imported."""

import contextlib
import random
import subprocess

import httpx
import psutil
import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.streaming import streams
from nooklet.store import downloads
from nooklet.store.downloads import DownloadState
from tests.support.archives import make_rar, video
from tests.support.videos import made_by_ffmpeg, real_video
from tests.support.web import serving
from tests.support.world import API_KEY, TIMEOUT, eventually, row, until
from tests.web.test_downloads import act, add

ARTICLE = 10_000


class Job:
    def __init__(self, site, download_id, client=None):
        self.id, self.url = download_id, f"/api/downloads/{download_id}/stream"
        self._app, self._client = site.app, client or site.admin

    async def get(self, byte_range=None, method="GET", **query):
        headers = {"Range": f"bytes={byte_range}"} if byte_range else {}
        return await self._client.request(method, self.url, headers=headers, params=query, timeout=TIMEOUT)

    async def part(self, start, stop, **query):
        reply = await self.get(f"{start}-{stop - 1}", **query)
        assert reply.status_code == 206, reply.text
        return reply.content

    async def videos(self):
        return await self._client.get(f"/api/downloads/{self.id}/videos", timeout=TIMEOUT)

    async def reaches(self, state):
        return await until(self._app, self, lambda row: row.state is state)

    @contextlib.asynccontextmanager
    async def playing(self):
        """Yields what has been received so far of the whole video, and ends when the reply does."""
        received = bytearray()

        async def receive():
            async with self._client.stream("GET", self.url, timeout=TIMEOUT) as reply:
                async for chunk in reply.aiter_raw():
                    received.extend(chunk)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(receive)
            yield received


async def started(site, release, client=None, **options):
    return Job(site, await add(client or site.admin, release, **options), client)


@pytest.fixture
def gate_of(world, monkeypatch):
    def close(program):
        gate = world.gate(program)
        monkeypatch.setenv("PATH", world.environment["PATH"])
        return gate

    return close


def refusal(reply):
    return reply.status_code, reply.json()["code"]


async def test_every_form_of_range_is_answered_before_and_after_the_import(world):
    def pack(files):
        return make_rar("Film", files, volume_bytes=200_000, password="secret", hide_names=True)

    film = world.film(pack=pack, size=400_000, password="secret")
    data, size = film.content, len(film.content)
    world.provider.hold.add(film.ids[30])

    async def check(job):
        head = await job.get(method="HEAD")
        assert (head.status_code, head.content, head.headers["Content-Length"]) == (200, b"", str(size))
        assert (head.headers["Accept-Ranges"], head.headers["Content-Type"]) == ("bytes", "video/x-matroska")
        middle = await job.get("15000-25000")
        assert (middle.status_code, middle.content) == (206, data[15_000:25_001])
        assert middle.headers["Content-Range"] == f"bytes 15000-25000/{size}"
        assert (await job.get("-100")).content == data[-100:]
        assert (await job.get(f"{size - 50}-")).content == data[-50:]
        beyond = await job.get(f"{size}-")
        assert (beyond.status_code, beyond.headers["Content-Range"]) == (416, f"bytes */{size}")
        assert refusal(await job.get(video="nothing")) == (404, "not_found")
        return head.headers["ETag"]

    async with serving(world) as site:
        robin, job = await site.user("robin"), await started(site, film)
        tag = await check(job)
        other = Job(site, job.id, robin)
        assert refusal(await other.get("0-9")) == refusal(await other.videos()) == (404, "not_found")
        assert (await site.stranger.get(job.url)).status_code == 401
        await job.reaches(DownloadState.FETCHING)
        world.provider.hold.clear()
        await job.reaches(DownloadState.IMPORTED)
        assert await check(job) == tag
        assert (await job.get()).content == data
        assert len(world.provider.served) == len(set(world.provider.served))

        [imported] = world.library.rglob("*.mkv")
        imported.write_bytes(data[:-1])
        assert refusal(await job.get("0-9")) == (410, "gone")


@pytest.mark.parametrize("is_packed", [False, True])
async def test_a_hole_and_a_corrupt_article_wait_for_the_repair_and_playback_goes_on(
    world, gate_of, is_packed
):
    pack = (lambda files: make_rar("Film", files, password="secret")) if is_packed else None
    film, gate = world.film(pack=pack, par2=True, size=600_000, password="secret"), gate_of("par2")
    world.provider.missing.add(film.ids[10])
    world.provider.corrupt.add(film.ids[20])
    async with serving(world) as site:
        job = await started(site, film)
        async with job.playing() as received:
            await eventually(gate.arrivals)
            await eventually(lambda: len(received) > 9 * ARTICLE)
            assert await job.part(300_000, 600_000) == film.content[300_000:600_000]
            with trio.move_on_after(0.3) as waiting:
                await job.part(20 * ARTICLE + 5000, 20 * ARTICLE + 5001)
            assert waiting.cancelled_caught
            assert len(received) <= 10 * ARTICLE
            gate.open()
        assert received == film.content
        assert (await job.reaches(DownloadState.IMPORTED)).repaired


async def test_a_player_that_keeps_seeking_is_answered_at_every_step_up_to_the_library(world, gate_of):
    def pack(files):
        return {
            "a8f3c09b7d61e2f4.001": (data := next(iter(files.values())))[:70_000],
            "a8f3c09b7d61e2f4.002": data[70_000:],
        }

    film, gate, chance = world.film(pack=pack), gate_of("ffprobe"), random.Random(0)
    world.provider.hold.add(film.ids[4])
    async with serving(world) as site:
        job, seen = await started(site, film), set()
        [listed] = (await job.videos()).json()["items"]
        while DownloadState.IMPORTED not in seen:
            seen.add((await row(site.app, job)).state)
            start = chance.randrange(50_000, 190_000)
            assert (
                await job.part(start, start + 9000, video=listed["id"]) == film.content[start : start + 9000]
            )
            world.provider.hold.clear()
            if DownloadState.IMPORTING in seen and gate.closed.exists():
                gate.open()
        assert {DownloadState.FETCHING, DownloadState.IMPORTING} < seen


async def test_a_reply_goes_on_after_the_pools_process_dies(world):
    film = world.film()
    world.provider.hold.add(film.ids[5])
    async with serving(world) as site:
        async with (await started(site, film)).playing() as received:
            await eventually(lambda: len(received) == 5 * ARTICLE)
            children = psutil.Process().children()
            next(each for each in children if "nooklet.actors.pool.process" in each.cmdline()).kill()
            world.provider.hold.clear()
        assert received == film.content


async def test_a_reply_is_cut_short_at_a_hole_that_cannot_be_repaired(world):
    film = world.film()
    world.provider.missing.add(film.ids[5])
    world.provider.hold.add(film.ids[5])
    async with serving(world) as site:
        job = await started(site, film)
        with pytest.RaisesGroup(httpx.RemoteProtocolError):
            async with job.playing() as received:
                await eventually(lambda: len(received) == 5 * ARTICLE)
                world.provider.hold.clear()
        assert received == film.content[: 5 * ARTICLE]
        assert refusal(await job.get("0-9")) == (410, "failed")


async def test_the_episodes_of_a_pack_keep_their_ids_through_the_import(world):
    episodes = {f"Marsh.Tales.S01E0{n}.1080p.WEB-GRP.mkv": real_video(n, size=100_000) for n in (1, 2, 3)}
    assert len(set(map(len, episodes.values()))) == 1
    pack = world.post(
        "Marsh.Tales.S01.1080p.WEB-GRP", make_rar("pack", episodes) | {"sample.mkv": video(900)}
    )
    world.provider.hold.add(pack.ids[8])
    async with serving(world) as site:
        job = await started(site, pack)
        listed = (await job.videos()).json()["items"]
        assert [(each["name"], each["main"]) for each in listed] == list(
            zip(episodes, [1, 0, 0], strict=True)
        )
        assert await job.part(0, 9000, video=listed[1]["id"]) == episodes[listed[1]["name"]][:9000]
        world.provider.hold.clear()
        await job.reaches(DownloadState.IMPORTED)
        assert (await job.videos()).json()["items"] == listed
        for each in listed:
            assert (await job.get(video=each["id"])).content == episodes[each["name"]]

        def forget_ids(tx):  # as for a download that version 0.1.0 imported
            downloads.save(tx, replace(downloads.get(tx.db, job.id), videos=None))

        await site.app.database.write(forget_ids)
        last = (await job.videos()).json()["items"][-1]
        assert (await job.get(video=last["id"])).content == episodes[last["name"]]


async def test_a_compressed_release_is_served_once_it_is_unpacked_and_its_sample_never(world, gate_of):
    def pack(files):
        return make_rar("Film", {name: data + bytes(50_000) for name, data in files.items()}, level=3)

    content = video(100_000)
    film = world.post("Film.2020", pack({"Film.2020.mkv": content}) | {"preview.mkv": video(20_000, 1)})
    gate = gate_of("unrar")
    async with serving(world) as site:
        job = await started(site, film, library=False)
        assert refusal(await job.videos()) == (409, "not_unpacked")
        async with job.playing() as received:
            await eventually(gate.arrivals)
            assert not received
            gate.open()
        assert received == content + bytes(50_000)


async def test_playing_starts_a_queued_download_but_not_a_paused_one(world):
    first, second, film = (world.film(f"Film.{year}", size=900_000) for year in (2001, 2002, 2003))
    world.provider.bytes_per_second = 300_000
    async with serving(world) as site:
        ahead, _, job = [await started(site, each) for each in (first, second, film)]
        assert await job.part(500_000, 500_100) == film.content[500_000:500_100]
        assert (await row(site.app, ahead)).awaits_transfer
        await act(site.admin, "pause", itemId=job.id)
        await eventually(lambda: list(world.work.glob(f"{job.id}*/videos")))
        assert await job.part(500_000, 500_100) == film.content[500_000:500_100]
        unfetched = next(at for at in range(40, 0, -1) if not world.is_asked_for(film.ids[at]))
        assert refusal(await job.get(f"{unfetched * ARTICLE}-")) == (409, "paused")


async def test_waits_have_a_deadline_and_a_bound(world, monkeypatch):
    monkeypatch.setattr(streams, "MAX_READS", 1)
    film = world.film()
    world.provider.hold.add(film.ids[5])
    async with serving(world) as site:
        job = await started(site, film)
        async with trio.open_nursery() as nursery:

            async def play():
                async with job.playing() as received:
                    await eventually(lambda: received)
                    assert refusal(await job.get("0-9")) == (429, "too_many_streams")
                    nursery.cancel_scope.cancel()

            nursery.start_soon(play)
        with trio.fail_after(TIMEOUT):
            while (await job.get("0-9")).status_code == 429:  # until the hang-up is noticed
                await trio.sleep(0.01)
        monkeypatch.setattr(streams, "READ_TIMEOUT", 0.5)
        late = await job.get(f"{5 * ARTICLE}-")
        assert (*refusal(late), late.headers["Retry-After"]) == (503, "not_ready", "5")


async def test_ffmpeg_decodes_from_the_middle_of_a_video_that_is_under_a_tenth_downloaded(world, tmp_path):
    noise = "color=size=160x120:rate=10:duration=120,noise=alls=100:allf=t"
    data = made_by_ffmpeg("film.mkv", "-f", "lavfi", "-i", noise, "-c:v", "rawvideo", "-pix_fmt", "yuv420p")
    (tmp_path / "film.mkv").write_bytes(data)
    volumes = make_rar("Film", {"Film.2020.mkv": data}, volume_bytes=12_000_000, password="secret")
    film = world.post("Film.2020", volumes, password="secret", article_bytes=16_000)
    world.provider.bytes_per_second = 400_000

    async def frames_in_the_middle(*source):
        command = [
            "ffmpeg",
            "-nostdin",
            "-v",
            "error",
            "-ss",
            "60",
            "-probesize",
            "32",
            *source,
            "-frames:v",
            "3",
        ]
        with trio.fail_after(TIMEOUT):
            ended = await trio.run_process(
                [*command, "-f", "md5", "-"], capture_stdout=True, stderr=subprocess.STDOUT
            )
        return ended.stdout

    async with serving(world) as site:
        job = await started(site, film)
        decoded = await frames_in_the_middle(
            "-headers", f"X-Api-Key: {API_KEY}\r\n", "-i", site.url + job.url
        )
        assert world.provider.bytes_sent < len(data) / 10
    assert decoded == await frames_in_the_middle("-i", str(tmp_path / "film.mkv"))
    assert decoded.startswith(b"MD5=")
