import contextlib
import re
from pathlib import Path

import apsw
import httpx
import pytest
from playwright.sync_api import expect

from nooklet.actors.messages import ClearStaging, RetryImport
from nooklet.demo.indexer import DemoIndexer
from nooklet.runtime import codec
from tests.browser import neighbours
from tests.browser.visitor import PASSWORD, set_up, setup_path
from tests.support.daemon import call
from tests.support.http import PLAIN
from tests.support.world import wait_for

SETTINGS = [
    "Checklist",
    "Servers",
    "Indexers",
    "Catalogues",
    "Destinations",
    "Profiles",
    "Storage",
    "Media servers",
    "Mylar",
    "YouTube",
    "Preferences",
    "Users",
    "Blocklist",
    "Notifications",
    "API keys",
    "Password",
]


def test_the_first_run_leads_through_the_checklist_to_a_download(world, daemon, visit):
    del world.environment["NOOKLET_USENET_SERVERS"]
    provider = world.provider
    daemon.start()
    owner = visit()
    page = owner.page
    expect(page.get_by_text("printed on its console")).to_be_visible()

    owner.open(setup_path(daemon))
    assert owner.fits_a_phone()
    owner.fill({"Name": "owner", "Password": PASSWORD})
    owner.press("Create the account")
    expect(page.locator("#step-server")).to_contain_text("No news server")
    page.get_by_role("link", name="Activity").click()
    page.get_by_role("link", name="Go through the checklist").click()

    owner.press("Add a server")
    owner.dialog.get_by_label("Encrypt with TLS").uncheck()
    login = {"Host": "127.0.0.1", "Port": provider.port, "User name": provider.username}
    owner.fill(login | {"Password": "not this one"}, owner.dialog)
    owner.press("Test", owner.dialog)
    expect(owner.dialog.locator("[data-tone=bad]")).to_contain_text("password")
    owner.submit("Save", {"Password": provider.password})
    expect(page.locator("#step-server")).to_contain_text("Passed")

    with DemoIndexer() as indexer:
        owner.press("Add an indexer")
        owner.submit("Save", {"Address": indexer.site, "API key": indexer.key})
        expect(page.locator("#step-indexer")).to_contain_text("Passed")
    for step in ("folders", "destination", "workers"):
        page.locator(f"#step-{step} [data-test]").click()
        expect(page.locator(f"#step-{step}")).to_contain_text("Passed")

    owner.excuse("ERR_FAILED")
    page.route("**/workers/test", lambda route: route.abort(), times=1)
    for outcome in ("cannot be reached", "Passed"):  # a test that could not be made has not passed
        page.locator("#step-workers [data-test]").click()
        expect(page.locator("#step-workers")).to_contain_text(outcome)

    page.get_by_role("link", name="Go to Activity").click()
    owner.add(film := world.film())
    expect(owner.row(film.name, "recent")).to_contain_text("In the library")
    expect(page.get_by_text("cannot download from Usenet")).to_have_count(0)


def test_servers_are_adopted_edited_and_removed(world, daemon, visit):
    del world.environment["NOOKLET_USENET_SERVERS"]
    provider = world.provider
    set_up(daemon.start())
    admin = visit("/settings/servers")
    admin.sign_in("admin")
    lines = {"Host": "127.0.0.1", "Port": provider.port, "Encryption": "no", "Retention": 900}
    lines |= {"Username": provider.username, "Password": provider.password}
    text = "".join(f"Server1.{name}={value}\n" for name, value in lines.items()) + "DownloadRate=2000"

    admin.press("Adopt from a file")
    file = {"name": "nzbget.conf", "mimeType": "text/plain", "buffer": text.encode()}
    admin.dialog.get_by_label("sabnzbd.ini or nzbget.conf").set_input_files(file)
    admin.press("Adopt", admin.dialog)
    expect(admin.dialog).to_contain_text("Adopted 1 server")
    expect(admin.dialog).to_contain_text("The speed limit is 2.048 MB/s.")
    expect(admin.dialog).to_contain_text("no counterpart for these settings of 127.0.0.1: retention.")
    admin.press("Done")
    admin.press("Edit 127.0.0.1")
    admin.submit("Save", {"Connections": 3})
    row = admin.row("127.0.0.1", "items")
    expect(row).to_contain_text("3 connections")
    expect(row.get_by_text("Verified")).to_be_visible()  # so the edit kept its password

    admin.press("Edit 127.0.0.1")
    admin.submit("Save", {"Password": "not this one"})
    expect(row).to_contain_text("refused the login")
    daemon.add(world.film())
    admin.open("/")
    admin.page.get_by_role("link", name="Check the set-up").click()
    expect(admin.page.locator("#step-folders")).to_contain_text("Passed")
    admin.open("/settings/servers#test")
    expect(row).to_contain_text("refused the login")
    admin.open("/")
    expect(admin.page.get_by_text("A server or a folder failed its last test.")).to_be_visible()
    logins = len(provider.asked)
    admin.page.get_by_role("button", name="Retry").click()  # a wait needs no archive password
    wait_for(lambda: len(provider.asked) > logins)

    admin.open("/settings/servers")
    admin.press("Remove 127.0.0.1")
    admin.submit("Remove")
    expect(admin.page.get_by_text("No servers yet")).to_be_visible()


def test_settings_are_saved_and_a_refusal_keeps_what_was_typed(world, daemon, admin):
    admin.excuse("status of 422")
    page = admin.page
    admin.press("None")
    admin.submit("Save", {"Megabytes a second": 2.5})
    expect(page.locator("#limit")).to_have_text("2.5 MB/s")

    admin.open("/settings/preferences")
    expect(page.get_by_label("Speed limit")).to_have_value("2.5")
    admin.fill({"Speed limit": "", "Categories": "tv, anime"})
    admin.press("Save")
    expect(page.locator("#toasts")).to_contain_text("Saved.")
    saved = call(daemon, "GET", "/api/preferences")
    assert (saved["speed_limit"], saved["categories"]) == (0, ["tv", "anime"])
    admin.open("/settings/keys")
    expect(page.locator(".facts")).to_contain_text("tv, anime")

    admin.open("/settings/destinations")
    admin.press("Add a destination")
    admin.fill({"Name": "Concerts", "Folder": world.root / "elsewhere"}, admin.dialog)
    admin.press("Save")
    expect(admin.dialog.get_by_role("alert")).to_contain_text("outside")
    admin.submit("Save", {"Folder": world.library / "Concerts"})
    expect(admin.row("Concerts", "items")).to_contain_text("does not exist")
    expect(admin.row("Concerts", "items").get_by_text("Verified")).to_be_hidden()
    admin.press("Edit Concerts")
    admin.dialog.get_by_label("Create the folder").check()
    admin.submit("Save")
    expect(admin.row("Concerts", "items").get_by_text("Verified")).to_be_visible()

    admin.open("/settings/storage")
    expect(page.get_by_label("Work folder")).to_be_disabled()
    expect(page.get_by_text("Set by DOWNLOAD_ENGINE_WORK_DIR")).to_be_visible()


def test_storage_is_saved_and_the_next_download_uses_it(world, daemon, visit):
    for variable in ("DOWNLOAD_ENGINE_DIR", "APPROVED_MEDIA_ROOTS"):
        del world.environment[variable]
    set_up(daemon.start())
    admin = visit("/settings/storage")
    admin.sign_in("admin")
    admin.excuse("status of 422")
    page, chosen, away = admin.page, world.root / "chosen", world.root / "away"
    expect(page.locator("#largest")).to_have_text(re.compile(r"[1-9].*B"))
    expect(page.locator("#away")).to_contain_text(f"{world.library / 'Movies'} is missing")

    admin.fill({"Finished folder": chosen, "Media folders": f"{world.library}\n{away}\n"})
    admin.press("Save")
    expect(page.locator("#storage").get_by_role("alert")).to_contain_text(f"{away} is missing")
    away.mkdir()
    admin.press("Save")
    expect(page.locator("#toasts")).to_contain_text("Saved.")
    expect(page.locator("#away")).to_be_hidden()  # Movies now lies in a media folder that is there

    page.reload()
    expect(page.get_by_label("Finished folder")).to_have_value(str(chosen))
    expect(page.get_by_label("Media folders")).to_have_value(f"{world.library}\n{away}")
    assert Path(daemon.verdict(daemon.add(world.film()))["storage"]).is_relative_to(chosen)


def test_a_quota_that_is_used_up_shows_and_is_reset(world, daemon, visit):
    world.environment["NOOKLET_USENET_SERVERS"] += "&quota=100000"
    set_up(daemon.start())
    admin = visit("/settings/servers")
    admin.sign_in("admin")
    row = admin.row("127.0.0.1", "items")
    expect(row).to_contain_text("Nothing fetched yet")
    expect(row.get_by_role("button", name="Reset")).to_have_count(0)

    daemon.verdict(
        daemon.add(world.post("Small", {"small.bin": bytes(range(250)) * 400}, article_bytes=100_000))
    )
    wait_for(lambda: call(daemon, "GET", "/api/servers")["items"][0]["usage"]["quota_used"])
    admin.page.reload()
    expect(row).to_contain_text("Quota reached")
    expect(row.locator(".meter")).to_have_attribute("data-tone", "bad")

    admin.press("Reset the count of 127.0.0.1")
    admin.submit("Reset")
    expect(row).to_contain_text("0 B of its 100 kB quota used")
    expect(row).to_contain_text(re.compile(r"kB in all"))
    expect(row.locator(".meter")).to_have_attribute("data-tone", "good")


def test_a_new_user_makes_a_key_and_changes_their_password(daemon, admin, visit):
    admin.open("/settings/users")
    admin.press("Add a user")
    admin.submit("Save", {"Name": "guest", "Password": PASSWORD})
    guest = visit("/settings", permissions=["clipboard-read"])
    guest.sign_in("guest")
    page = guest.page
    expect(page.get_by_role("navigation", name="Settings").get_by_role("link")).to_have_text(SETTINGS[-4:])

    guest.press("New key")
    guest.submit("Make the key", {"Name": "Sonarr"})
    guest.press("Copy")
    key = page.evaluate("navigator.clipboard.readText()")
    assert httpx.get(f"{daemon.url}/api/me", headers={"X-Api-Key": key}, **PLAIN).json()["name"] == "guest"
    page.reload()
    assert key not in page.content()
    for path in ("/system", *(f"/settings/{tab.lower().replace(' ', '-')}" for tab in SETTINGS[:-4])):
        assert page.request.get(daemon.url + path).status == 403

    page.get_by_role("link", name="Health").click()
    expect(page.get_by_role("heading", name="Health", level=1)).to_be_visible()

    guest.open("/settings/password")
    guest.fill({"Current password": PASSWORD, "New password": "another corner"})
    guest.press("Change the password")
    expect(page.locator("#toasts")).to_contain_text("Your password is changed")
    guest.press("Sign out")
    guest.excuse("status of 401")
    guest.fill({"Name": "guest", "Password": PASSWORD})
    guest.press("Sign in")
    expect(page.get_by_role("alert")).to_contain_text("is wrong")
    guest.sign_in("guest", "another corner")


def test_system_shows_a_restart_as_it_happens_and_discards_a_dead_letter(world, daemon, visit):
    set_up(daemon.start())
    daemon.kill()
    bury_a_letter(world, "importer", RetryImport("gone"))
    daemon.start()
    admin = visit("/system")
    admin.sign_in("admin")
    pool = admin.row("pool", "children")
    expect(pool).to_contain_text("Running")
    expect(pool).not_to_contain_text("restart")
    admin.press("Discard")
    admin.submit("Discard")
    expect(admin.page.get_by_text("Nothing to do")).to_be_visible()
    expect(admin.page.locator("#audit")).to_contain_text("Dead letter discarded")
    call(daemon, "PATCH", "/api/preferences", speed_limit=12345)
    expect(admin.page.locator("#audit")).to_contain_text("12345")

    daemon.child("pool").kill()

    expect(pool).to_contain_text("1 restart")
    expect(pool).to_contain_text("Last error")


def test_a_dead_letter_that_is_retried_gets_its_work_done(world, daemon, visit):
    set_up(daemon.start())
    daemon.kill()
    (leftover := world.root / "old work" / "0123456789abcdef").mkdir(parents=True)
    bury_a_letter(world, "discarder", ClearStaging(leftover.name, str(leftover)))
    daemon.start()
    admin = visit("/system")
    admin.sign_in("admin")
    expect(admin.row("ClearStaging for discarder", "letters")).to_contain_text("The disk went away.")
    assert leftover.exists()

    admin.press("Retry")

    expect(admin.page.get_by_text("Nothing to do")).to_be_visible()
    expect(admin.page.locator("#audit")).to_contain_text("Dead letter retried")
    wait_for(lambda: not leftover.exists())


def bury_a_letter(world, lane, message):
    with contextlib.closing(apsw.Connection(str(world.data / "nooklet.db"))) as db:
        db.execute(
            "INSERT INTO dead_letters (lane, kind, body, attempts, error, died_at)"
            " VALUES (?, ?, ?, 5, 'The disk went away.', 0)",
            (lane, type(message).__name__, codec.encode(message)),
        )


def test_every_page_works_under_a_sub_path_and_fits_a_phone(world, daemon, visit):
    set_up(daemon.start())
    with neighbours.proxy(daemon, "/nook") as address:
        admin = visit("/history", url=f"{address}/nook")
        page = admin.page
        admin.sign_in("admin")
        expect(page).to_have_url(f"{address}/nook/history")
        page.get_by_role("link", name="Activity", exact=True).click()
        admin.add(film := world.film())
        expect(admin.row(film.name, "recent")).to_contain_text("In the library")

        # Settings has a YouTube of its own, which comes after the main one.
        for link in ("YouTube", "Videos", "Transcripts", "History", "System", "Settings", *SETTINGS):
            page.get_by_role("link", name=link, exact=True).last.click()
            expect(page.locator("[aria-current=page]", has_text=link)).to_be_visible()
            assert admin.fits_a_phone(), link
        admin.press("Sign out")
        expect(page).to_have_url(f"{address}/nook/login")


def test_the_theme_follows_the_system_until_it_is_chosen(admin):
    page, body = admin.page, admin.page.locator("body")
    dark = re.compile(r"rgb\(\d\d, \d\d, \d\d\)")
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)

    admin.press("Dark theme")
    page.reload()

    expect(body).not_to_have_css("background-color", dark)


@pytest.mark.parametrize(
    ("panel", "label", "typed"), [("catalogues", "Key", "a secret"), ("preferences", "Days of history", "12")]
)
def test_what_is_typed_before_the_script_has_come_is_kept(admin, panel, label, typed):
    admin.fill_before_the_script(f"/settings/{panel}", {label: typed})

    assert admin.page.get_by_label(label, exact=True).input_value() == typed
