import re

from msgspec.structs import replace
from playwright.sync_api import expect

from nooklet.demo.catalogue import KEY
from tests.support.daemon import call
from tests.support.titles import FILM, SERIES


def test_series_are_found_at_once_and_films_once_a_key_is_added(world, admin):
    world.catalogue.titles = [FILM, SERIES, replace(FILM, name="<b>Heron</b>", tmdb_id=8, poster=None)]
    page, names = admin.page, admin.page.locator("#hits h3")
    admin.excuse("status of 422")
    page.get_by_role("link", name="Discover").click()
    expect(page.get_by_text("What would you like to watch?")).to_be_visible()
    page.keyboard.type("heron")
    expect(names).to_have_text([SERIES.name])
    expect(page).to_have_url(re.compile(r"/discover\?q=heron$"))
    expect(page.locator("#hits img")).to_have_js_property("naturalWidth", 320)
    expect(page.get_by_text("Only series are searched")).to_be_visible()
    expect(page.get_by_role("link", name="TVmaze")).to_be_visible()
    expect(page.get_by_text("not endorsed")).to_be_visible()

    page.get_by_label("Films").check()
    expect(page.get_by_text("Films need a TMDB key")).to_be_visible()
    page.get_by_role("link", name="Add one in Settings").click()
    admin.fill({"Key": "0" * 32})
    admin.press("Save")
    expect(page.get_by_text("TMDB refused the key.")).to_be_visible()
    admin.fill({"Key": KEY})
    admin.press("Test")
    expect(page.get_by_text("TMDB accepts the key.")).to_be_visible()
    admin.press("Save")
    expect(page.get_by_label("Key", exact=True)).to_be_empty()
    expect(page.get_by_text("Has a key")).to_be_visible()
    assert admin.fits_a_phone()

    page.go_back()
    expect(names).to_have_text([FILM.name, "<b>Heron</b>"])
    expect(page.get_by_label("Films")).to_be_checked()
    expect(page.get_by_label("Title")).to_have_value("heron")


def test_the_keyboard_leads_from_the_search_to_a_title(world, daemon, admin):
    world.catalogue.titles = [replace(FILM, name=f"Heron {n}", tmdb_id=n, poster=None) for n in range(1, 24)]
    call(daemon, "PUT", "/api/catalogue/tmdb-key", key=KEY)
    page, links = admin.page, admin.page.locator("#hits a")
    admin.open("/discover?q=heron")
    expect(links).to_have_count(20)
    admin.press("Show more")
    expect(links.nth(20)).to_be_focused()
    expect(page.get_by_role("button", name="Show more")).to_be_hidden()

    box = page.get_by_label("Title")
    steps = {"/": box, "ArrowDown": links.first, "End": links.nth(22), "Home": links.first, "ArrowUp": box}
    for key, target in [*steps.items(), ("ArrowDown", links.first), ("ArrowRight", links.nth(1))]:
        page.keyboard.press(key)
        expect(target).to_be_focused()
    page.keyboard.press("ArrowDown")
    assert page.locator(":focus").bounding_box()["x"] == links.nth(1).bounding_box()["x"]
    expect(links.nth(1)).not_to_be_focused()
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"/titles/1$"))
    expect(page.get_by_role("button", name="Request the film")).to_be_visible()


def test_no_match_and_an_outage_are_told_apart(world, admin):
    world.catalogue.titles = [SERIES]
    page = admin.page
    admin.excuse("status of (503|404)")
    admin.open("/discover?q=egret&kind=nonsense")
    expect(page.get_by_text("Nothing by that name")).to_be_visible()

    world.catalogue.fail()
    admin.fill({"Title": "heron"})
    expect(page.get_by_role("alert")).to_contain_text("TVmaze is out of order")
    expect(page.get_by_text("Nothing by that name")).to_be_hidden()
    world.catalogue.stop_failing()
    world.catalogue.fail("/images", 404)
    admin.press("Try again")
    expect(page.locator("#hits h3")).to_have_text([SERIES.name])
    expect(page.locator("#hits img")).to_have_count(0)  # its name stands on a plain cover


def test_words_typed_before_the_script_has_come_are_searched_for(world, admin):
    world.catalogue.titles = [SERIES]
    page = admin.page
    admin.fill_before_the_script("/discover", {"Title": "heron"})

    expect(page.locator("#hits h3")).to_have_text([SERIES.name])
    expect(page.get_by_label("Title")).to_have_value("heron")
