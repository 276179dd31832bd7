import time
from concurrent.futures import ThreadPoolExecutor

import trio
from playwright.sync_api import expect

from nooklet.actors.messages import ComicQuarantined
from nooklet.actors.mylar.actor import MylarActor
from nooklet.store import quarantine
from nooklet.store.config import MylarConnection, save_mylar
from nooklet.store.connection import open_store
from tests.browser.visitor import set_up
from tests.support.comics import cbz
from tests.support.mylar import KEY, pages
from tests.support.world import API_KEY


def begin_with_quarantined(world, mylar, *names):
    def commit(tx):
        save_mylar(tx, store.vault, MylarConnection(mylar.url, KEY, 1))
        for number, name in enumerate(names):
            quarantine.add(
                tx, quarantine.QuarantineItem(str(number), f"/done/{name}", 1, "It is corrupt.", tx.now)
            )
            tx.send(ComicQuarantined(str(number)))

    with open_store(world.data, time.time) as store, ThreadPoolExecutor() as beside_playwright:
        store.database.router.connect(MylarActor.lane)
        beside_playwright.submit(trio.run, store.database.write, commit).result()


def test_a_person_settles_what_is_unclear_and_sets_mylar_up_anew(world, daemon, mylar, visit):
    _, meant = mylar.watch("Marsh", 2011, "1"), mylar.watch("Marsh", 2020, "1")
    unnamed, failing = mylar.watch("Fen", 2020, "9"), mylar.watch("Heron", 2020, "4")
    failing.releases = [world.post("Heron 004 (2020) (Digital)", {"Heron 4.cbz": cbz(pages())})]
    world.provider.missing.add(failing.releases[0].ids[2])
    begin_with_quarantined(world, mylar, "Marsh 001.cbz", "<b>scan.cbr")
    world.environment["no_proxy"] = "*"
    set_up(daemon.start())
    mylar.sab, mylar.failed_download_handling = (daemon.url, API_KEY, "comics"), False
    mylar.follow(mylar.search(failing))
    (admin := visit()).sign_in("admin")
    page = admin.page

    admin.open("/settings/mylar")
    admin.press("Test")
    expect(page.locator("#mylar")).to_contain_text("ignores reports of failed downloads")
    expect(admin.row("Heron", "calls")).to_contain_text("Not accepted")
    assert admin.fits_a_phone()
    mylar.failed_download_handling = True
    admin.press("Send anyway")
    admin.submit("Send")
    expect(admin.row("Heron", "calls")).to_contain_text("rejected the release, and searched again")
    admin.press("Marsh (2020) #1, Snatched")
    expect(admin.row("Marsh 001", "calls")).to_contain_text("Done")
    admin.press("Enter the issue's id", admin.row("<b>scan.cbr", "calls"))
    admin.submit("Ask for it", {"The issue's id": unnamed.id})
    expect(admin.row("scan.cbr", "calls")).to_contain_text("another copy of Fen (2020) #9")
    assert (meant.status, unnamed.status) == ("Wanted", "Wanted")

    admin.press("Remove")
    admin.submit("Remove")
    expect(page.locator("#state")).to_have_text("Not set up")
    admin.fill({"Address": mylar.url, "Mylar's API key": KEY, "Mylar's categories": "comics, manga"})
    admin.press("Save")
    expect(page.locator("#state")).to_have_text("Set up")
    expect(page.locator("#mylar .notice")).to_have_attribute("data-tone", "good")
    page.reload()
    expect(page.get_by_label("Mylar's categories")).to_have_value("comics, manga")
    assert KEY not in page.content()
