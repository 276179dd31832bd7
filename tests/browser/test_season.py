from playwright.sync_api import expect

from tests.support.folders import files_in
from tests.support.request_world import in_the_library


def test_a_season_is_clicked_into_the_library_past_a_dead_pack_and_a_gap(world, daemon, request_world, admin):
    dead = request_world.pack(1, 2, 3, 4, tags="1080p.BluRay-GONE", dead=True)
    lacking, single = request_world.pack(1, 2, 4), request_world.episode(3)
    page, replies = admin.page, []
    page.on("websocket", lambda feed: feed.on("framereceived", lambda frame: replies.append(frame)))
    page.get_by_role("link", name="Discover").click()
    admin.fill({"Title": "lantern"})
    page.get_by_role("link", name="The Lantern Ferry").click()
    admin.press("Request season 1")

    expect(page.get_by_text("All 4 in the library")).to_be_visible(timeout=60_000)
    assert files_in(world.library) == in_the_library(1, 2, 3, 4)
    page.locator(".ended").get_by_role("button", name="Releases considered").click()
    for release, verdict in ((dead, "Excluded"), (lacking, "Imported"), (single, "Imported")):
        row = admin.dialog.locator(".release", has_text=verdict).filter(has_text=release.name)
        expect(row).to_have_count(1)
    expect(admin.dialog).to_contain_text("all of its articles are missing")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Library", exact=True).click()
    expect(page.locator("#entries li")).to_contain_text(["All 4 episodes"])

    assert any(lacking.name in reply for reply in replies)
    for text in (*replies, daemon.log):
        assert request_world.indexer.key not in text
        assert request_world.indexer.site not in text
