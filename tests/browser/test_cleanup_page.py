from playwright.sync_api import expect

from tests.support.comics import CleanupDirs, cbr, cbz, flipped, pages
from tests.support.daemon import call
from tests.support.folders import files_in
from tests.support.replaced import put_aside
from tests.support.world import wait_for
from tests.web.test_cleanup_api import quarantined


def test_a_round_reports_then_acts_and_a_comic_is_restored(admin, tmp_path):
    dirs, corrupt = CleanupDirs(tmp_path / "dirs"), flipped(cbz(pages()))
    dirs.stock({"Heron 1.cbr": cbr(pages()), "<b>Heron 2.cbz": corrupt}, {"Heron 001.cbz": cbz(pages())})
    admin.excuse("422")
    admin.open("/settings/cleanup")
    page = admin.page

    admin.fill({"Download folders": str(dirs.downloads), "Minimum file age, in minutes": 0})
    admin.press("Save")
    expect(page.get_by_role("alert")).to_contain_text("Add a library folder too")
    admin.fill({"Libraries": str(dirs.library)})
    admin.press("Save")
    expect(page.locator("#findings .badge")).to_have_text(["Would be quarantined", "Would be removed"])

    page.get_by_label("Remove and quarantine").check()
    admin.press("Save")
    expect(page.locator("#receipts > li")).to_contain_text("Heron 001.cbz")
    expect(page.locator("#quarantine > li")).to_contain_text("Its contents fail their checksum.")
    assert files_in(dirs.downloads) == {}
    assert admin.fits_a_phone()

    admin.press("Restore <b>Heron 2.cbz")
    expect(page.get_by_text("Quarantine is empty")).to_be_visible()
    admin.press("Run now")
    expect(page.locator("#findings > li")).to_contain_text(["a person restored it"])
    assert files_in(dirs.downloads) == {"<b>Heron 2.cbz": corrupt}


def test_replaced_files_and_the_quarantine_are_deleted_or_set_to_expire(world, daemon, admin):
    page, rows = admin.page, admin.page.locator("#quarantine > li")
    quarantined(world, {"Heron 1.cbz": b"junk", "Heron 2.cbz": b"more junk"})
    put_aside(world, "a-1")
    call(daemon, "POST", "/api/library/scans", emptied=False)
    wait_for(lambda: call(daemon, "GET", "/api/quarantine")["total"] == 3)
    admin.open("/settings/cleanup")
    expect(page.locator("#held")).to_have_text("3 files · 17 B · Nothing expires.")
    page.get_by_role("link", name="Set the expiry").click()
    page.wait_for_load_state()
    admin.fill({"Days to keep replaced files": 30})
    admin.press("Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    admin.open("/settings/cleanup")
    expect(page.locator("#held")).to_contain_text("Each is deleted after 30 days.")

    for button, left in (("Delete Heron 1.cbz", 2), ("Delete replaced videos", 1), ("Delete all", 0)):
        admin.press(button)
        admin.submit("Delete")
        expect(rows).to_have_count(left)
    assert files_in(world.data / "quarantine") == files_in(world.library) == {}
