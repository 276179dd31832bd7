"""What forms keep and drop, and the frame around them."""

from playwright.sync_api import expect

from tests.browser.visitor import PHONE
from tests.support.archives import make_rar
from tests.support.daemon import call


def test_an_emptied_box_takes_its_default_and_a_revoked_key_leaves_the_screen(daemon, admin):
    typed = {"host": "news.invalid", "port": 9000, "connections": 3, "priority": 4, "quota": 10**9}
    call(daemon, "POST", "/api/servers", **typed, username="robin", enabled=False)
    admin.open("/settings/servers")
    admin.press("Edit news.invalid")
    admin.submit("Save", dict.fromkeys(("Port", "User name", "Connections", "Priority", "Quota in GB"), ""))
    saved = call(daemon, "GET", "/api/servers")["items"][-1]
    assert [saved[name] for name in ("port", "username", "connections", "priority", "quota")] == [
        563,
        "",
        8,
        0,
        0,
    ]

    admin.open("/settings/keys")
    for name in ("Sonarr", "Radarr"):
        admin.press("New key")
        admin.submit("Make the key", {"Name": name})
    for name, is_shown in (("Sonarr", True), ("Radarr", False)):
        admin.press(f"Remove {name}")
        admin.submit("Remove")
        expect(admin.page.get_by_label("Your new key")).to_be_visible(visible=is_shown)
    expect(admin.page.get_by_label("Your new key")).to_have_value("")


def test_choices_made_before_the_script_has_come_are_kept(admin):
    page = admin.page
    with admin.before_the_script("/settings/preferences"):
        (box := page.get_by_label("Pause interrupted downloads")).evaluate("(box) => box.click()")
    expect(box).to_be_checked()

    with admin.before_the_script("/library"):
        for name in ("Films", "Series", "Films"):
            page.get_by_label(name, exact=True).evaluate("(radio) => radio.click()")
    page.wait_for_url("**kind=movie*")
    expect(page.get_by_label("Films", exact=True)).to_be_checked()

    with admin.before_the_script("/history"):
        page.get_by_label("Outcome").select_option("failed", force=True)
    page.wait_for_url("**status=failed*")
    expect(page.get_by_label("Outcome")).to_have_value("failed")


def test_a_failure_for_a_password_offers_its_box_in_words(world, daemon, admin):
    film = world.film(pack=lambda files: make_rar("film", files, password="sesame"))
    daemon.add(film)
    row = admin.row(film.name, "recent")
    for password, outcome in (("guess", "is wrong"), ("sesame", "Completed")):
        admin.press("Enter the password", row)
        admin.submit("Retry", {"Archive password": password})
        expect(row).to_contain_text(outcome)
    expect(row.get_by_role("button", name="Enter the password")).to_have_count(0)


def test_every_tab_of_a_phones_bottom_bar_is_whole_with_large_text(admin):
    admin.page.set_viewport_size(PHONE)
    for size in ("150%", "200%"):
        admin.page.evaluate("(size) => (document.documentElement.style.fontSize = size)", size)
        tabs = admin.page.locator(".nav a").evaluate_all(
            "(all) => all.map((a) => [a.getBoundingClientRect().right, a.scrollWidth - a.clientWidth])"
        )
        assert [(right <= PHONE["width"], cut) for right, cut in tabs] == [(True, 0)] * 7
    admin.page.reload()
