import re

import pytest
from playwright.sync_api import expect

from nooklet.demo.indexer import error
from tests.browser import neighbours
from tests.browser.visitor import set_up
from tests.support.daemon import call
from tests.support.folders import files_in
from tests.support.libraries import shelve
from tests.support.offers import offers_in
from tests.support.videos import real_video

THE_FILM, THE_SERIES = "/titles/open?kind=movie&tmdb_id=7", "/titles/open?kind=series&tvmaze_id=31"


@pytest.fixture(autouse=True)
def offers(world):
    with offers_in(world) as offers:
        yield offers


def test_a_film_is_requested_into_two_destinations_in_two_profiles(world, offers, daemon, admin):
    offers.film("2160p.BluRay"), offers.film("720p.WEB-DL"), offers.film("HDCAM")
    page, film = admin.page, admin.page.locator(".film")
    call(daemon, "POST", "/api/destinations", name="Small", kind="movies", path=str(world.library / "Small"))
    admin.open(THE_FILM)
    expect(page.get_by_text("A dry summer uncovers a village.")).to_be_visible()
    admin.press("Request the film")
    expect(film.locator(".file")).to_contain_text("2160p Blu-ray")

    page.get_by_label("Destination").select_option("Small")
    expect(film).to_contain_text("Not in the library yet")
    page.get_by_label("Profile").select_option("720p")
    admin.press("Request the film")
    expect(film.locator(".file")).to_contain_text(re.compile(r"720p WEB-DL.*/Small/Heron Lake \(2020\)"))
    admin.press("Releases considered")
    expect(admin.dialog.locator(".badge")).to_have_text(["Imported", "Rejected", "Rejected"])
    assert admin.fits_a_phone()
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Also in").click()
    expect(page.get_by_label("Profile").locator(":checked")).to_have_text("Any")
    page.get_by_role("link", name="Library", exact=True).click()
    expect(page.locator("#entries li")).to_contain_text(["Movies", "Small"])


def test_a_season_recovers_before_ones_eyes_and_is_stopped_and_removed(world, offers, admin):
    offers.episode("S01E01")
    page, season = admin.page, admin.page.get_by_role("region", name="Season 1")
    episodes = season.locator(".episode")
    admin.open(THE_SERIES)
    expect(page.get_by_text("Tides & tempers rise <slowly>.")).to_be_visible()
    admin.press("Request season 1")
    expect(episodes.nth(0)).to_contain_text("1080p WEB-DL")
    expect(season.locator(".plan")).to_contain_text("Recovering")
    expect(episodes.nth(1)).to_contain_text("Next try in")

    offers.episode("S01E02")
    admin.press("Search for S01E02")
    expect(season).to_contain_text("2 of 3 in the library")
    switch = page.get_by_role("switch", name="Monitor S02E01")
    switch.press("Space")
    expect(switch).to_be_checked()
    expect(switch).to_be_focused()

    admin.press("Stop season recovery")
    admin.submit("Stop")
    expect(season).to_contain_text("It was stopped.")
    admin.press("Request the rest")
    expect(page.locator(".plan")).to_have_count(2)
    admin.press("Remove from my library")
    admin.submit("Stop active plans and downloads first")
    expect(page.get_by_role("button", name="Remove from my library")).to_have_count(0)
    expect(page.locator("#removing")).to_be_hidden()
    expect(season).to_contain_text("2 of 3 in the library")
    assert len(files_in(world.library)) == 2


def test_a_blocked_season_says_why_refuses_a_search_and_is_resumed(offers, admin):
    admin.excuse("status of 409")
    offers.indexer.answers["search"] = error(100, "Incorrect user credentials")
    page, plan = admin.page, admin.page.locator(".plan")
    admin.open(THE_SERIES)
    admin.press("Request season 2")
    expect(plan).to_contain_text("Blocked")
    expect(plan.get_by_role("link", name="Check indexers")).to_be_visible()
    admin.press("Search for S02E01")
    expect(page.locator(".episode").get_by_role("alert")).to_contain_text(re.compile("blocked", re.I))

    del offers.indexer.answers["search"]
    offers.episode("S02E01"), offers.episode("S02E02")
    admin.press("Resume season recovery")
    expect(page.get_by_text("All 2 in the library")).to_be_visible()
    expect(page.locator(".episode").get_by_role("alert")).to_have_count(0)


def test_a_result_is_inspected_and_shows_what_is_in_it(world, offers, daemon, admin):
    honest = offers.film("1080p.BluRay", audio=["eng"])
    name = "Heron.Lake.2020.2160p.BluRay-<b>FAKE"
    offers.indexer.add(name, world.post(name, {"<i>x.mkv": real_video(picture=(1280, 720))}).nzb)
    admin.open(THE_FILM)
    admin.page.get_by_role("link", name="Pick a release").click()

    admin.press(f"Inspect: {name}")
    fake = admin.page.locator(".release", has_text="FAKE")
    expect(fake).to_contain_text("It is less than its name says. Wrong picture: named 2160p, is 1280")
    admin.press(f"Inspect: {honest.name}")
    sound = admin.page.locator(".release", has_text=honest.name)
    expect(sound).to_contain_text(
        re.compile(r"It passes the checks.*55.min.*1080.*H\.264.*SDR.*English", re.S)
    )
    assert admin.fits_a_phone()


def test_a_rejected_release_is_picked_by_hand_under_a_sub_path(world, offers, daemon, visit):
    good, cam = offers.episode("S02E01"), offers.episode("S02E01", "HDCAM")
    set_up(daemon.start())
    with neighbours.proxy(daemon, "/nook") as address:
        admin = visit(THE_SERIES, url=f"{address}/nook")
        page = admin.page
        admin.sign_in("admin")
        expect(page.locator("#cover img")).to_have_js_property("naturalWidth", 320)
        page.get_by_role("link", name="Pick a release of S02E01").click()
        expect(page.locator(".release h3")).to_have_text([good.name, cam.name])
        assert offers.indexer.key not in page.content()
        assert admin.fits_a_phone()
        admin.press(f"Download anyway: {cam.name}")
        expect(page.get_by_role("link", name="Queued")).to_be_focused()
        page.get_by_label("Episode").select_option("2")
        expect(page.get_by_text("No release was found")).to_be_visible()

        page.get_by_role("link", name="Search by words").click()
        expect(page.get_by_role("heading", name="2 releases, newest first")).to_be_visible()
        page.get_by_role("link", name="Library", exact=True).click()
        page.locator("#entries a", has_text="1 of 5 episodes").click()
        expect(page.locator(".file")).to_contain_text("cam")
        page.goto("about:blank")


def test_the_library_is_scanned_searched_and_paged_and_outlasts_a_missing_mount(world, admin):
    page, names = admin.page, admin.page.locator("#entries h3")
    admin.open("/library")
    expect(page.get_by_text("The library is empty")).to_be_visible()
    shelve(world.library / "Movies", *(f"Reel {number:02} (2001)/film.mkv" for number in range(31)))
    shelve(world.library / "TV", "The Heron Watch/S01E01.mkv")
    admin.press("Scan")
    expect(page.get_by_text("Page 1 of 2")).to_be_visible()
    admin.press("Next")
    expect(names).to_have_text(["Reel 29", "Reel 30"])
    page.go_back()
    expect(names).to_have_count(30)

    (world.library / "Movies").rename(world.library / "away")
    admin.press("Scan")
    expect(page.locator("#troubles")).to_contain_text("Its videos still count as owned.")
    admin.fill({"Search the library": "reel 17"})
    expect(names).to_have_text(["Reel 17"])
    assert admin.fits_a_phone()
    page.get_by_label("Series").check()
    expect(page.get_by_text("Nothing here matches")).to_be_visible()
    admin.fill({"Search the library": ""})
    page.get_by_role("link", name="The Heron Watch").click()
    page.locator("#hits a").click()
    expect(page.get_by_text("1 of 3 in the library")).to_be_visible()
