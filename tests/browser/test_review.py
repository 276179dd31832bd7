import trio
from playwright.sync_api import expect

from tests.browser.visitor import PASSWORD, set_up
from tests.support.daemon import call
from tests.support.folders import files_in
from tests.support.libraries import E1, E2, E3, REEDS, fetch_for, shelve, stored
from tests.support.videos import real_video

SEASON = "TV/Reed Beds (2021)/Season 01/Reed Beds (2021) - "
NOISE, MORE_NOISE = "f3a9c07be5d1482ab6c4.mkv", "0b7e41d9c2a85f36e1d0.mkv"
TWICE, PACK, WRONG = (
    "Reed.Beds.S01E01.720p.WEB-GRP",
    "Reed.Beds.S01.1080p.WEB-GRP",
    "Reed.Beds.S01E03.720p-GRP",
)


async def hold_three(world):
    downloads = {
        TWICE: (
            [E1],
            {f"{TWICE}.mkv": real_video(1), "Reed.Beds.S01E01.PROPER.720p.WEB-GRP.mkv": real_video(2)},
        ),
        PACK: ([E2, E3], {NOISE: real_video(3, seconds=2700), MORE_NOISE: real_video(4, seconds=2640)}),
        WRONG: ([E3], {"Mud.&amp;.Flats.S01E03.mkv": real_video(5)}),
    }
    async with world.running() as app:
        title = await stored(app, REEDS)
        for name, (slots, files) in downloads.items():
            await fetch_for(world, app, title, slots, name, files)


def test_held_downloads_are_answered_on_their_rows(world, daemon, visit):
    trio.run(hold_three, world)
    set_up(daemon.start())
    admin = visit()
    admin.sign_in("admin")
    expect(admin.page.get_by_text("Needs review")).to_have_count(3)
    admin.row(PACK).get_by_text("Choose for each video").click()
    assert admin.fits_a_phone()

    expect(admin.row(WRONG)).to_contain_text("Mud.&amp;.Flats.S01E03.mkv is named as")
    admin.press("Reject this download", admin.row(WRONG))
    expect(admin.row(WRONG)).to_contain_text("It was rejected in review.")
    expect(admin.row(WRONG).get_by_role("group", name="Answers")).to_have_count(0)

    admin.row(PACK).get_by_label(f"Import {NOISE} as").select_option("S01E02")
    admin.press("Use Reed.Beds.S01E01.PROPER.720p.WEB-GRP.mkv", admin.row(TWICE))
    expect(admin.row(TWICE, "recent")).to_contain_text("In the library")
    admin.press("Import as chosen", admin.row(PACK))  # the choice has outlasted the other row's updates
    expect(admin.row(PACK, "recent")).to_contain_text("In the library")

    assert files_in(world.library) == {
        f"{SEASON}S01E01 - First Frost.mkv": real_video(2),
        f"{SEASON}S01E02 - Thaw.mkv": real_video(3, seconds=2700),
    }


def test_a_taken_place_is_decided_on_its_row_or_the_row_goes_and_its_files_stay(world, daemon, admin, visit):
    shelve(world.library / "Movies", "Heron Lake (2020)/Heron Lake (2020).mkv", content=real_video("good"))
    call(daemon, "POST", "/api/users", name="robin", password=PASSWORD)
    (robin := visit()).sign_in("robin")
    rows, small = {}, real_video(picture=(640, 360))
    for person, group in ((robin, "ONE"), (admin, "TWO")):
        person.add(release := world.post(f"Heron.Lake.2020.HDCAM-{group}", {"film.mkv": small}))
        rows[person] = person.row(release.name)
        expect(rows[person]).to_contain_text(
            "It conflicts with a file in the library, and Nooklet never overwrites a file."
        )
        expect(rows[person].get_by_text("Choose for each video")).to_have_count(0)
    expect(rows[robin].get_by_role("button", name="Replace the old")).to_be_disabled()
    expect(rows[robin]).to_contain_text("Only an administrator may choose")

    robin.press("Remove Heron.Lake.2020.HDCAM-ONE")
    robin.dialog.get_by_label("Keep its files in the finished folder").check()
    robin.submit("Remove")
    expect(rows[robin]).to_have_count(0)
    rows[admin].get_by_role("button", name="Replace the old").click()
    expect(admin.row("HDCAM-TWO", "recent")).to_contain_text("In the library")
    assert (world.library / "Movies/Heron Lake (2020)/Heron Lake (2020).mkv").read_bytes() == small
    assert list(files_in(world.finished).values()) == [small]


def test_a_requested_download_with_the_wrong_content_is_not_shown_as_importing(world, daemon, visit):
    async def reject_a_clip():
        async with world.running() as app:
            title, clip = await stored(app, REEDS), {f"{TWICE}.mkv": real_video(seconds=180)}
            await fetch_for(world, app, title, [E1], TWICE, clip, request_id=99)

    trio.run(reject_a_clip)
    set_up(daemon.start())
    (admin := visit()).sign_in("admin")
    expect(admin.row(TWICE).locator(".badge")).to_have_text("Rejected")
    expect(admin.row(TWICE)).to_contain_text("3 min")
    assert [each["status"] for each in call(daemon, "GET", "/api/downloads/queue")["items"]] == ["failed"]
