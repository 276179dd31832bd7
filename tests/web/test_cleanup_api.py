import dataclasses
import shutil

from tests.support.comics import CleanupDirs
from tests.support.folders import files_in
from tests.support.web import serving


def places(dirs):
    return {"folders": [str(dirs.downloads)], "libraries": [str(dirs.library)]}


async def test_bad_settings_are_refused_with_their_cause_and_change_nothing(world):
    dirs = CleanupDirs(world.root / "dirs")
    good = places(dirs)
    bad = {
        "Add a library folder": {"folders": good["folders"]},
        "inside the library": good | {"folders": [str(dirs.library / "New")]},
        str(world.library / "TV"): good | {"folders": [str(world.library / "TV/New")]},
        "contains the quarantine": good | {"folders": [str(world.root)]},
        "done": good | {"folders": ["done"]},
        "folders": good | {"folders": "/done"},
        "settle": good | {"settle": -1},
        "applies": good | {"applies": "perhaps"},
        "force": good | {"force": True},
    }
    async with serving(world) as site:
        before = (await site.admin.get("/api/cleanup")).json()
        for cause, change in bad.items():
            reply = await site.admin.patch("/api/cleanup", json=change)
            assert reply.status_code in (400, 422), change
            assert cause in reply.json()["message"]
        assert (await site.admin.patch("/api/cleanup", json=good | {"folders": ["/a\0"]})).is_client_error
        for path in ("/api/cleanup/findings", "/api/cleanup/receipts", "/api/quarantine"):
            assert (await site.admin.get(path, params={"limit": -1})).status_code in (400, 422)
        assert (await site.admin.post("/api/cleanup/rounds")).status_code == 409
        assert (await site.admin.post("/api/quarantine/unknown/restore")).status_code == 404
        assert (await site.admin.get("/api/cleanup")).json() == before


async def test_only_an_administrator_restores_and_never_over_another_file(world):
    dirs = quarantined(world, {"caf\udce9.cbz": b"junk"})
    async with serving(world) as site:
        [item] = (await site.admin.get("/api/quarantine")).json()["items"]
        restore = f"/api/quarantine/{item['id']}/restore"
        assert (await (await site.user()).post(restore)).status_code == 403

        dirs.stock(newer := {"caf\udce9.cbz": b"another"})
        assert "never overwrites" in (await site.admin.post(restore)).json()["message"]
        assert files_in(dirs.downloads) == newer

        (dirs.downloads / "caf\udce9.cbz").unlink()
        assert [(await site.admin.post(restore)).status_code for _ in range(2)] == [200, 404]
        assert files_in(dirs.downloads) == {"caf\udce9.cbz": b"junk"}


async def test_a_file_is_listed_only_while_it_is_in_quarantine(world):
    async def listed():
        page = (await site.admin.get("/api/quarantine")).json()
        assert page["total"] == len(page["items"])
        return sorted(item["source"][-5:] for item in page["items"])

    folder = quarantined(world, {f"{n}.cbz": b"junk" for n in range(3)}).scope.quarantine
    async with serving(world) as site:
        assert await listed() == ["0.cbz", "1.cbz", "2.cbz"]
        next(folder.glob("*/0.cbz")).unlink()
        shutil.rmtree(next(folder.glob("*/1.cbz")).parent)
        assert await listed() == ["2.cbz"]

        away = folder.rename(world.root / "away")
        assert await listed() == []
        away.rename(folder)
        assert await listed() == ["2.cbz"]


def quarantined(world, stock):
    dirs = CleanupDirs(world.root / "dirs")
    dirs.scope = dataclasses.replace(dirs.scope, data_dir=world.data)
    dirs.stock(stock)
    dirs.round()
    return dirs
