import trio
from msgspec.structs import replace

from nooklet.runtime.faults import Cause
from nooklet.store import downloads
from nooklet.store.downloads import Download, DownloadState
from nooklet.web.sabnzbd.listings import NOT_THE_RELEASES_FAULT
from nooklet.web.sabnzbd.protocol import ID_PREFIX
from tests.support.web import serving
from tests.support.world import API_KEY, until


class Client:
    def __init__(self, site, key=API_KEY):
        self.http, self.key = site.stranger, key

    async def __call__(self, mode, files=None, **parameters):
        query = {"mode": mode, "apikey": self.key} | parameters
        return (await self.http.post("/api", params=query, files=files)).json()

    async def add(self, release, **parameters):
        return (await self("addfile", {"name": (release.name, release.nzb)}, **parameters))["nzo_ids"][0]

    async def listed(self, mode, field="nzo_id", **parameters):
        return [slot[field] for slot in (await self(mode, **parameters))[mode]["slots"]]


async def remember(app, *changes):
    """Put a completed row into the history for each dict, oldest first."""
    done = Download(
        id="", user_id=1, name="", state=DownloadState.COMPLETED, position=0, total_bytes=1, added_at=0
    )
    rows = [
        replace(done, **{"id": str(n), "name": f"Job {n}", "closed_at": n + 1} | each)
        for n, each in enumerate(changes)
    ]
    await app.database.write(lambda tx: [downloads.save(tx, row) for row in rows])


async def test_jobs_are_paused_ranked_moved_and_deleted(world):
    film = world.film()
    async with serving(world) as site:
        sab = Client(site)
        await sab("pause")
        a, b, c = [await sab.add(film, cat=cat) for cat in ("TV", "music", "Default")]
        assert await sab.listed("queue", "cat") == ["tv", "music", "*"]
        assert await sab("queue", name="priority", value=c, value2=1) == {"position": 0, "priority": 1}
        assert await sab("switch", value=b, value2=c) == {"result": {"position": 0, "priority": 1}}
        assert (await sab("switch", value=b, value2=99))["result"]["position"] == 2
        assert await sab.listed("queue") == [c, a, b]

        for _ in range(2):
            assert await sab("queue", name="pause", value=f"{a},{b}") == {"status": True, "nzo_ids": [a, b]}
        await sab("queue", name="resume", value=b)
        assert await sab.listed("queue", "status") == ["Queued", "Paused", "Queued"]
        assert await sab.listed("queue", "index", start=1, limit=1) == [1]
        assert "has not failed" in (await sab("retry", value=await finished(sab, film)))["error"]

        await sab("queue", name="delete", value=a, del_files=1)
        assert await sab.listed("queue") == [c, b]
        await sab("queue", name="delete", value="all")
        assert await sab.listed("queue") == []


async def finished(sab, release, status="Completed"):
    job = await sab.add(release, priority=2)
    await reaches(sab, job, status)
    return job


async def reaches(sab, job, status):
    while await sab.listed("history", "status", nzo_ids=job) != [status]:
        await trio.sleep(0.02)


async def test_a_retried_job_keeps_its_id(world):
    film = world.film()
    world.provider.missing.add(film.ids[3])
    async with serving(world) as site:
        sab = Client(site)
        job = await finished(sab, film, "Failed")
        world.provider.missing.clear()
        assert await sab("retry", value=job) == {"status": True, "nzo_id": job}
        await reaches(sab, job, "Completed")


async def test_a_key_sees_and_steers_only_its_own_users_jobs(world):
    async with serving(world) as site:
        admin, robin = Client(site), Client(site, await site.key_of(await site.user()))
        job = await admin.add(world.film(), priority=-2)
        await remember(site.app, {})
        assert await robin.listed("queue") == await robin.listed("history") == []
        for mode, name in (("queue", "resume"), ("queue", "priority"), ("switch", ""), ("retry", "")):
            assert await robin(mode, name=name, value=job) == {
                "status": False,
                "error": "There is no such job.",
            }
        for mode, value in (("queue", job), ("queue", "all"), ("history", "all"), ("history", "0")):
            assert (await robin(mode, name="delete", value=value))["nzo_ids"] == []
        assert (await robin("get_config"))["config"]["misc"]["api_key"] == robin.key
        assert "administrator" in (await robin("config", name="speedlimit", value="1M"))["error"]

        async def paused():
            return [(await each("queue"))["queue"]["paused"] for each in (admin, robin)]

        await admin("pause")
        assert "administrator" in (await robin("resume"))["error"]
        assert await paused() == [True, True]
        await admin("resume")
        await robin("pause")
        assert await paused() == [False, True]


async def test_what_nooklet_imports_itself_is_not_offered_to_a_caller(world):
    (world.library / "Movies").write_text("in the way")
    async with serving(world) as site:
        sab = Client(site)
        download = await site.app.queue.add(world.submission(world.film(), imported=True, category="movies"))
        await until(site.app, download, lambda row: row.awaits_import and row.reason)
        [slot] = (await sab("history"))["history"]["slots"]
        assert (slot["status"], slot["storage"], slot["path"], slot["category"]) == ("Moving", "", "", "*")
        assert await sab.listed("history", category="movies") == []
        assert (
            "importing" in (await sab("history", name="delete", value=slot["nzo_id"], del_files=1))["error"]
        )


async def test_history_pages_run_on_from_the_unfinished_to_the_oldest(world):
    async with serving(world) as site:
        sab = Client(site)
        await remember(
            site.app,
            {"category": "tv", "name": "tv", "folder": "/finished/tv/tv"},
            {"state": DownloadState.FAILED, "cause": Cause.INFRASTRUCTURE, "reason": "The disk is full."},
            {"category": "tv", "destination": "{}"},
            {"state": DownloadState.REMOVING},
            {"state": DownloadState.EXTRACTING, "closed_at": None},
        )
        pages = [await sab.listed("history", start=start, limit=3) for start in (0, 3, 6)]
        assert pages == [[ID_PREFIX + n for n in page] for page in ("421", "0", "")]
        assert (await sab("history", limit=1))["history"]["noofslots"] == 4
        assert await sab.listed("history", "name", category="tv") == ["tv (0)"]
        assert await sab.listed("history", "name", search="job 2") == ["Job 2"]
        [failed] = (await sab("history", failed_only=1))["history"]["slots"]
        assert failed["fail_message"] == NOT_THE_RELEASES_FAULT
        assert failed["stage_log"][0]["actions"] == ["The disk is full."]
        assert (await sab("history", name="delete", value="failed"))["nzo_ids"] == [failed["nzo_id"]]


async def test_the_speed_limit_is_a_rate_or_a_share_of_the_best_recent_speed(world):
    async with serving(world) as site:
        sab = Client(site)
        assert "not known" in (await sab("config", name="speedlimit", value=50))["error"]
        await remember(site.app, *({"fetched_bytes": 8_000_000, "transfer_seconds": s} for s in (2, 4, 0)))
        for value, limit in {
            "400K": 409_600,
            "0": 0,
            "1.5 MB/s": 1_572_864,
            "100": 0,
            "25%": 10**6,
            "50": 2 * 10**6,
            "9000": 9000,
            "": 0,
        }.items():
            assert await sab("config", name="speedlimit", value=value) == {"status": True}
            assert site.app.settings.preferences.speed_limit == limit


async def test_the_small_modes(world):
    async with serving(world) as site:
        sab = Client(site)
        assert await sab("get_cats") == {"categories": ["*", "tv", "movies", "comics"]}
        assert [(await sab("auth", key=key))["auth"] for key in (API_KEY, "no")] == ["apikey", "badkey"]
        assert await sab("queue", name="sort") == {"status": False, "error": "not implemented"}
        assert "http://" in (await sab("addurl", name="notes.txt"))["error"]
        await sab.add(world.film(), nzbname="ENCRYPTED /Lake", priority=-2)
        assert not (await sab.listed("queue", "filename"))[0].startswith("ENCRYPTED /")
