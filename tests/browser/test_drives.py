from playwright.sync_api import expect

from nooklet.runtime.markers import MARKER
from tests.support.daemon import call


def test_an_administrator_confirms_a_replaced_drive(world, daemon, admin):
    world.library.rename(world.root / "old drive")
    world.library.mkdir()
    call(daemon, "POST", "/api/library/scans", destination_id=1)
    admin.open("/library")
    expect(admin.page.get_by_role("alert").first).to_contain_text("lacks its marker")

    admin.open("/settings/storage")
    expect(admin.page.locator("#away")).to_contain_text(str(world.library))
    admin.press(f"I replaced the drive of {world.library}")
    admin.submit("Use this drive")

    expect(admin.page.locator("#away")).to_be_hidden()
    assert (world.library / MARKER).exists()
