import pytest

from tests.actors.test_scanner import state_of
from tests.support.libraries import shelve
from tests.support.web import serving


async def test_a_folder_that_does_not_exist_is_created_only_when_asked(world):
    typo = world.library / "Flims"
    async with serving(world) as site:
        added = (await site.admin.post("/api/destinations", json={"name": "A", "path": str(typo)})).json()
        address = f"/api/destinations/{added['id']}"
        outcome = (await site.admin.post(f"{address}/test")).json()
        assert (outcome["ok"], outcome["finding"]) == (False, f"The folder {typo} does not exist.")
        assert not (await site.admin.post("/api/checklist/destination/test")).json()["ok"]
        assert (await site.admin.get("/api/destinations")).json()["items"][-1]["verified_at"] is None
        outside = {"path": str(world.root / "outside"), "create": True}
        assert (await site.admin.patch(address, json=outside)).status_code == 422
        assert (typo.exists(), (world.root / "outside").exists()) == (False, False)

        await site.admin.patch(address, json={"create": True})
        assert (await site.admin.post(f"{address}/test")).json()["ok"]


@pytest.mark.parametrize("spelling", ["Movies", "Movies/", "TV/../Movies//", "Link"])
async def test_two_destinations_cannot_share_a_folder(world, spelling):
    (world.library / "Movies").mkdir(parents=True, exist_ok=True)
    (world.library / "Link").symlink_to("Movies")
    async with serving(world) as site:
        same = {"name": "Kids", "path": f"{world.library}/{spelling}"}
        refusal = await site.admin.post("/api/destinations", json=same)
        assert (refusal.status_code, "of the destination Movies" in refusal.text) == (409, True)
        added = await site.admin.post("/api/destinations", json=same | {"path": f"{world.library}/Kids"})
        assert (
            await site.admin.patch(f"/api/destinations/{added.json()['id']}", json=same)
        ).status_code == 409


async def test_destinations_that_share_a_folder_already_still_work(world):
    shelve(both := world.library / "Both", "Heron Lake (2020)/film.mkv")
    async with serving(world) as site:
        await site.admin.post("/api/destinations", json={"name": "Kids", "path": str(both)})
    world.environment |= {"NOOKLET_MOVIES_DIR": str(both), "NOOKLET_TV_DIR": str(both)}
    async with serving(world) as site:
        assert (await site.admin.patch("/api/destinations/5", json={"name": "Young"})).status_code == 200
        assert (await site.admin.post("/api/destinations/5/test")).json()["ok"]


async def test_a_destination_is_read_afresh_when_its_kind_changes(world):
    shelve(world.library / "Kids", "Reed Beds/Season 1/Reed.Beds.S01E01.mkv")
    async with serving(world) as site:
        new = {"name": "Kids", "kind": "movies", "path": str(world.library / "Kids")}
        kids = (await site.admin.post("/api/destinations", json=new)).json()["id"]
        await state_of(site.app, kids)
        for kind, expected in (
            ("tv", [("series", "Reed Beds")]),
            ("other", []),
            ("tv", [("series", "Reed Beds")]),
        ):
            await site.admin.patch(f"/api/destinations/{kids}", json={"kind": kind})
            if expected:
                await state_of(site.app, kids)
            items = (await site.admin.get("/api/library")).json()["items"]
            assert [(each["kind"], each["name"]) for each in items] == expected
