import time

import trio
from playwright.sync_api import expect

from nooklet.store import blocklist, titles
from nooklet.store.connection import open_store
from tests.browser.visitor import set_up
from tests.support.titles import FILM

NAMES = [f"Heron.Lake.2020.1080p.BluRay.DTS-HD.MA.5.1.x264-<b>{group}</b>" for group in "ABC"]


def fill(tx):
    title_id = titles.save(tx, FILM).id
    for name, kind in zip(NAMES, ["lesser", "cut_short", "bad_copy"], strict=True):
        entry = blocklist.BlocklistEntry(
            title_id=title_id, name=name, kind=kind, reason="It is wrong.", user_id=1
        )
        blocklist.add(tx, entry)


def test_the_blocklist_is_read_and_cleared(world, daemon, visit):
    with open_store(world.data, time.time) as store:
        trio.run(store.database.write, fill)
    set_up(daemon.start())
    admin = visit()
    admin.sign_in("admin")
    admin.open("/settings/blocklist")
    names = admin.page.locator("#entries h3")
    expect(names).to_have_text(NAMES[::-1])
    expect(admin.row(NAMES[2], "entries")).to_contain_text("Bad copy")
    expect(admin.page.get_by_role("link", name=FILM.label)).to_have_count(3)
    assert admin.fits_a_phone()

    admin.press(f"Unblock {NAMES[1]}")
    expect(names).to_have_text([NAMES[2], NAMES[0]])
    admin.press("Clear the blocklist")
    admin.submit("Clear")
    expect(admin.page.get_by_text("Nothing is blocked")).to_be_visible()
