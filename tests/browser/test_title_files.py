"""A title's files on its page: facts, upgrades, bad copies, deletions, and what was replaced."""

import pytest
from playwright.sync_api import expect

from nooklet.demo.indexer import DemoIndexer
from tests.browser.test_title_pages import THE_FILM, THE_SERIES
from tests.browser.visitor import PASSWORD, set_up
from tests.support.daemon import call
from tests.support.folders import files_in
from tests.support.libraries import shelve
from tests.support.offers import offers_in
from tests.support.videos import real_video
from tests.support.world import wait_for

FOUND = "Heron Lake (2020)/Heron.Lake.2020.720p.WEB-DL.mkv"
OLD = real_video("old", seconds=6240, picture=(1280, 720), audio=("eng", "ger"))


@pytest.fixture(autouse=True)
def offers(world):
    with offers_in(world) as offers:
        yield offers


def find(world, daemon, folder, *paths, content=OLD):
    shelve(world.library / folder, *paths, content=content)
    call(daemon, "POST", "/api/library/scans", emptied=False)
    wait_for(lambda: not any(each["running"] for each in call(daemon, "GET", "/api/library/scans")["items"]))


def test_a_found_film_shows_its_facts_is_upgraded_and_restored(world, offers, daemon, admin):
    page, file, old = admin.page, admin.page.locator(".file"), admin.page.locator(".replaced-file")
    find(world, daemon, "Movies", FOUND)
    admin.open(THE_FILM)
    expect(file).to_contain_text("1 h 44 min · 1280\N{MULTIPLICATION SIGN}720")
    expect(file).to_contain_text("German")
    page.get_by_label("Profile").select_option("720p")
    expect(page.get_by_text("The chosen profile asks for nothing better.")).to_be_visible()
    page.get_by_label("Profile").select_option("1080p")
    page.reload()
    admin.press("Request a better release")
    expect(page.locator(".ended")).to_contain_text("No better release")
    expect(page.get_by_label("Profile").locator(":checked")).to_have_text("1080p")

    better = offers.film(seconds=6240, audio=("eng",))
    admin.press("Request a better release")
    expect(file).to_contain_text("1080p WEB-DL")
    expect(old).to_contain_text(better.name)

    admin.press("Restore Heron.Lake.2020.720p.WEB-DL.mkv")
    admin.submit("Restore")
    expect(file).to_contain_text("720p WEB-DL")
    expect(old).to_contain_text("1080p WEB-DL")
    admin.press("Delete Heron Lake (2020).mkv")
    admin.submit("Delete")
    expect(old).to_have_count(0)
    assert [each for name, each in files_in(world.library).items() if name.endswith(".mkv")] == [OLD]


def test_a_season_is_upgraded_and_a_deleted_episode_is_not_missing(world, offers, daemon, admin):
    page, season = admin.page, admin.page.get_by_role("region", name="Season 1")
    names = [f"The Heron Watch/The.Heron.Watch.S01E0{number}.720p.WEB-DL.mkv" for number in (1, 2, 3)]
    find(world, daemon, "TV", *names, content=real_video(picture=(1280, 720), audio=("eng",)))
    offers.episode("S01E01", audio=("eng",)), offers.episode("S01E02", audio=("eng",))
    admin.open(THE_SERIES)
    expect(season).to_contain_text("3 upgradable")
    admin.press("Upgrade season 1")
    expect(season.locator(".ended")).to_contain_text("Upgraded: 2. No better release was found for 1.")
    admin.press("Search for S01E03")
    expect(season.locator(".episode").nth(2)).to_contain_text("No better release")
    admin.press("Delete all")
    admin.submit("Delete")
    expect(page.get_by_role("region", name="Replaced files")).to_have_count(0)

    (world.library / "TV" / names[2]).unlink()
    page.reload()
    expect(season).to_contain_text("2 of 3 in the library · 1 deleted")
    admin.open("/library")
    expect(page.locator("#entries li")).to_contain_text("2 of 5 · 1 deleted")


def test_a_bad_copy_stays_until_another_comes_and_a_deleted_film_says_so(world, offers, daemon, admin):
    page, file = admin.page, admin.page.locator(".file")
    find(world, daemon, "Movies", FOUND, "Otters (1999)/film.mkv")
    admin.open(THE_FILM)
    for _ in range(2):
        admin.press("Bad copy: Heron.Lake.2020.720p.WEB-DL.mkv")
        admin.submit("Fetch another")
        expect(file).to_contain_text("It stays until another copy has arrived.")
        expect(page.locator(".plan")).to_contain_text("Waiting")
        admin.press("Not a bad copy: Heron.Lake.2020.720p.WEB-DL.mkv")
        expect(page.locator(".plan")).to_have_count(0)

    (world.library / "Movies" / FOUND).unlink()
    page.reload()
    expect(page.get_by_role("heading", name="Deleted")).to_be_visible()
    expect(page.get_by_role("button", name="Request the film")).to_be_visible()
    admin.open("/library")
    expect(page.locator("#entries li", has_text="Heron Lake")).to_contain_text("Deleted")


def test_a_worse_pick_asks_an_administrator_and_refuses_anyone_else(world, offers, daemon, admin, visit):
    find(world, daemon, "Movies", FOUND)
    cam = offers.film("HDCAM")
    call(daemon, "POST", "/api/users", name="robin", password=PASSWORD)
    (robin := visit()).sign_in("robin")
    for person in (robin, admin):
        person.excuse("status of 409")
        person.open(THE_FILM)
        expect(person.page.get_by_role("button", name="Bad copy")).to_have_count(int(person is admin))
        person.page.get_by_role("link", name="Pick a release").click()
        expect(person.page.locator(".release")).to_contain_text("Worse than your file")
        person.press(f"Download anyway: {cam.name}")
    expect(robin.page.locator(".release").get_by_role("alert")).to_be_visible()
    expect(robin.dialog).to_have_count(0)
    expect(admin.dialog).to_contain_text("Replace a better file?")
    assert call(daemon, "GET", "/api/downloads/queue?everyone=true")["items"] == []

    admin.submit("Replace it")
    admin.page.get_by_role("link", name="Back to its page").click()
    expect(admin.page.locator(".replaced-file")).to_contain_text("720p WEB-DL")


def test_the_rest_is_requested_although_it_is_not_monitored(offers, admin):
    page, season = admin.page, admin.page.get_by_role("region", name="Season 2")
    offers.episode("S02E01")
    admin.open(THE_SERIES)
    admin.press("Request the series")
    expect(season).to_contain_text("1 of 2 in the library")
    page.get_by_role("switch", name="Monitor S02E02").click()
    expect(season.locator(".ended")).to_be_visible()
    offers.episode("S02E02")
    admin.press("Request the rest")
    expect(season).to_contain_text("All 2 in the library")


def test_the_pages_say_that_every_indexer_is_disabled(world, daemon, visit):
    del world.environment["NOOKLET_INDEXERS"]
    set_up(daemon.start())
    with DemoIndexer() as indexer:
        call(
            daemon, "POST", "/api/indexers", url=indexer.url.partition("?")[0], key=indexer.key, enabled=False
        )
    (admin := visit(THE_FILM)).sign_in("admin")
    expect(admin.page.locator("#no-indexer")).to_contain_text("Every indexer is disabled.")
    admin.page.get_by_role("link", name="Pick a release").click()
    expect(admin.page.get_by_role("heading", name="Every indexer is disabled")).to_be_visible()
    expect(admin.page.get_by_role("link", name="Turn one on in Settings")).to_be_visible()
