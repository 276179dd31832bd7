"""Replaced videos and the quarantine: listing, deleting, expiry, and Health's mention."""

import dataclasses
import shutil
import time

import trio

from nooklet.library.quarantine import REPLACED_FOLDER
from nooklet.runtime import codec
from nooklet.runtime.clock import DAY
from nooklet.store import quarantine
from nooklet.store.backups.create import back_up
from nooklet.store.backups.restore import restore_backup
from nooklet.store.users import FIRST_ADMIN
from tests.support.comics import CleanupDirs
from tests.support.folders import files_in
from tests.support.libraries import HERON, MOVIES, shelve, stored
from tests.support.replaced import OLD_FILM, put_aside, replaced
from tests.support.web import serving
from tests.web.test_cleanup_api import quarantined


async def listed(site, **query):
    return sorted(
        each["id"] for each in (await site.admin.get("/api/quarantine", params=query)).json()["items"]
    )


async def audited(site, action):
    entries = (await site.admin.get("/api/audit")).json()["items"]
    return [each["detail"] for each in entries if each["action"] == action]


async def until(condition):
    with trio.fail_after(20):
        while not await condition():
            await trio.sleep(0.02)


async def test_one_item_is_deleted_with_its_companions_and_nothing_else(world):
    shelve(movies := world.library / "Movies", OLD_FILM, "Kept/film.mkv")
    async with serving(world) as site:
        one, other = [await replaced(world, site.app, name) for name in ("a-1", "a-2")]
        (one / "link").symlink_to(movies / "Kept")
        assert (await (await site.user()).delete("/api/quarantine/a-1")).status_code == 403

        assert [(await site.admin.delete("/api/quarantine/a-1")).status_code for _ in range(2)] == [200, 404]

        assert (one.exists(), len(files_in(other)), await listed(site)) == (False, 3, ["a-2"])
        assert (movies / "Kept/film.mkv").exists()
        assert await audited(site, "quarantine.deleted") == [str(movies / OLD_FILM)]


async def test_a_titles_replaced_files_are_listed_and_deleted_whichever_version_replaced_them(world):
    quarantined(world, {"1.cbz": b"junk"})
    async with serving(world) as site:
        title = await stored(site.app, HERON)
        await replaced(world, site.app, "new-1", title.id)
        await replaced(world, site.app, "old-1", at=5, as_in_0_1_0=True)
        await replaced(world, site.app, "other-1", path="Heron Lake (1984)/film.mkv", as_in_0_1_0=True)
        [place] = (await (await site.user()).get(f"/api/titles/{title.id}")).json()["places"]
        assert [(each["id"], each["path"], each["slots"]) for each in place["replaced"]] == [
            ("new-1", OLD_FILM, [[-1, 0]]),
            ("old-1", OLD_FILM, [[-1, 0]]),
        ]
        assert await listed(site, replaced=True) == ["new-1", "old-1", "other-1"]
        for mistake in ("title=1", "destination_id=1", "replaced=perhaps", "title_id=", "title_id=99"):
            assert (await site.admin.delete(f"/api/quarantine?{mistake}")).is_client_error, mistake

        for query, deleted in ((f"title_id={title.id}", 2), ("replaced=true", 1), ("", 1), ("", 0)):
            reply = (await site.admin.delete(f"/api/quarantine?{query}")).json()
            assert reply == {"deleted": deleted, "bytes": 4 * deleted, "kept": 0, "troubles": []}
        assert files_in(world.data / "quarantine") == files_in(world.library) == {}
        assert await listed(site) == []


async def test_nothing_is_forgotten_while_its_drive_is_away(world):
    shelve(movies := world.library / "Movies", OLD_FILM)
    async with serving(world) as site:
        await replaced(world, site.app, "a-1")
        await replaced(world, site.app, "old-1", as_in_0_1_0=True)
        away = movies.rename(world.root / "away")
        shelve(movies, "stray.mkv")
        await site.app.janitor.replaced.compare(site.app.settings.destination_folders[0])

        assert (await site.admin.delete("/api/quarantine/a-1")).status_code == 503
        reply = (await site.admin.delete("/api/quarantine")).json()
        assert (reply["deleted"], reply["kept"], await listed(site)) == (1, 1, ["a-1"])
        assert "may not be mounted" in reply["troubles"][0]

        shutil.rmtree(movies)
        shutil.rmtree(away.rename(movies) / REPLACED_FOLDER)  # by hand
        assert (await site.admin.delete("/api/quarantine/a-1")).status_code == 200


async def test_a_deletion_and_a_restore_keep_each_other_out(world):
    async with serving(world) as site:
        folder, write = await replaced(world, site.app, "a-1"), site.app.database.write
        await write(lambda tx: tx.db.execute("INSERT INTO restore_plans VALUES ('a-1', 1, x'', 0)"))
        assert (await site.admin.delete("/api/quarantine/a-1")).status_code == 409
        assert (await site.admin.delete("/api/quarantine")).json()["kept"] == 1
        assert len(files_in(folder)) == 3

        other_part = codec.encode([(await site.app.database.read(quarantine.newest))[0].receipt])
        await write(
            lambda tx: tx.db.execute("UPDATE restore_plans SET item_id = 'a-2', plan = ?", (other_part,))
        )
        assert (await site.admin.delete("/api/quarantine/a-1")).status_code == 409

        await write(lambda tx: tx.db.execute("DELETE FROM restore_plans"))
        assert await write(lambda tx: quarantine.begin_deletion(tx, "a-1", FIRST_ADMIN))
        assert (await site.admin.post("/api/quarantine/a-1/restore")).status_code == 404


async def test_a_deletion_that_was_cut_off_is_finished_at_the_next_start(world):
    async with serving(world) as site:
        folder = await replaced(world, site.app, "a-1")
        await site.app.database.write(lambda tx: quarantine.begin_deletion(tx, "a-1", FIRST_ADMIN))
        (folder / "receipt.json").unlink()
    async with serving(world) as site:
        await until(lambda: audited(site, "quarantine.deleted"))
        assert (folder.exists(), await listed(site)) == (False, [])


async def test_nothing_expires_until_that_is_set(world):
    async with serving(world) as site:
        old = await replaced(world, site.app, "old-1", at=time.time() - 31 * DAY)
        await replaced(world, site.app, "new-1", at=time.time() - 29 * DAY)
        await site.app.janitor.deleter.expire()
        assert await listed(site) == ["new-1", "old-1"]

        assert (await site.admin.patch("/api/preferences", json={"quarantine_days": -1})).status_code == 400
        await site.admin.patch("/api/preferences", json={"quarantine_days": 30})
        await site.app.janitor.deleter.expire()
        assert (old.exists(), await listed(site)) == (False, ["new-1"])
        assert len(await audited(site, "quarantine.expired")) == 1


async def test_health_mentions_a_tenth_of_a_drive_and_stays_ok(world):
    async def mention():
        health = (await site.stranger.get("/api/health")).json()
        return next(each["reason"] for each in health["checks"] if each["name"] == "quarantine")

    async def is_silent():
        return not await mention()

    world.environment["NOOKLET_HEALTH_INTERVAL"] = "0.1"
    share = shutil.disk_usage(world.root).total * 6 // 100
    async with serving(world) as site:
        await replaced(world, site.app, "a-1", size=share)
        await replaced(world, site.app, "b-1", size=share, as_in_0_1_0=True)
        await until(mention)
        public = await site.stranger.get("/api/health")
        assert (public.status_code, REPLACED_FOLDER in public.text) == (200, False)
        assert REPLACED_FOLDER in (await site.admin.get("/api/health/report")).text

        await site.admin.delete("/api/quarantine/b-1")
        await until(is_silent)


async def test_after_a_backup_is_restored_a_scan_lists_what_was_replaced_since(world):
    async def is_up_to_date():
        return await listed(site) == ["later-1"]

    shelve(world.library / "Movies", OLD_FILM)
    async with serving(world) as site:
        title = await stored(site.app, HERON)
        await replaced(world, site.app, "a-1", title.id)
        await trio.to_thread.run_sync(back_up, world.data, world.root / "backup.zip", time.time())
        await site.admin.delete("/api/quarantine/a-1")
    put_aside(world, "later-1", 99)  # an id that the restored database may give to another title
    restore_backup(world.root / "backup.zip", world.data, time.time())

    async with serving(world) as site:
        await site.app.scanner.scan(MOVIES)
        await until(is_up_to_date)
        [place] = (await site.admin.get(f"/api/titles/{title.id}")).json()["places"]
        assert [(each["id"], each["quality_name"]) for each in place["replaced"]] == [
            ("later-1", "720p WEB-DL")
        ]


def test_a_replaced_video_is_no_proof_for_the_janitor(tmp_path):
    dirs = CleanupDirs(tmp_path / "dirs")
    dirs.stock({"film.mkv": b"720p"})
    shelve(dirs.library, f"{REPLACED_FOLDER}/a-1/film.mkv", content=b"720p")
    for library in (dirs.library, dirs.library / REPLACED_FOLDER):
        dirs.scope = dataclasses.replace(dirs.scope, libraries=(library,))
        dirs.round()
        assert files_in(dirs.downloads) == {"film.mkv": b"720p"}
