from playwright.sync_api import expect

from tests.support.daemon import call


def test_a_profile_is_made_changed_and_removed(admin, daemon):
    admin.excuse("422")
    admin.open("/settings/profiles")
    page, dialog = admin.page, admin.dialog
    expect(page.locator("#items h3")).to_have_text(["Any", "720p", "1080p", "2160p"])
    expect(page.get_by_role("button", name="Remove Any")).to_have_count(0)

    admin.press("Add a profile")
    for label in ("2160p", "SD", "Remux"):
        dialog.get_by_role("checkbox", name=label).uncheck()
    expect(dialog.get_by_label("And until the source is")).to_be_disabled()
    dialog.get_by_label("Upgrade until").select_option("1080p")
    dialog.get_by_label("And until the source is").select_option("Blu-ray")
    dialog.get_by_label("Days to take a proper").fill("3")
    dialog.get_by_label("Also upgrade files that were found").check()
    words = {"Preferred words": "HDR10+, <b>atmos</b>,", "Forbidden words": "x265"}
    admin.fill(
        {"Name": "Family", "Audio languages": "Germish", "Maximum size, in GB an hour": 2.5} | words, dialog
    )
    admin.press("Save", dialog)
    expect(dialog.get_by_role("alert")).to_contain_text("“Germish” is not a language")
    assert admin.fits_a_phone()
    admin.submit("Save", {"Audio languages": "german, original"})

    row = admin.row("Family", "items")
    for text in ("Upgrades until 1080p Blu-ray", "1080p, 720p", "German, original", "<b>atmos</b>", "2.5 GB"):
        expect(row).to_contain_text(text)
    saved = call(daemon, "GET", "/api/profiles")["items"][-1]
    assert saved["sources"] == ["bluray", "web", "webrip", "tv", "dvd"]
    assert (saved["languages"], saved["max_bytes_per_hour"]) == (["de", "original"], 2_500_000_000)

    assert (saved["proper_days"], saved["upgrades_found_files"]) == (3, True)

    admin.press("Edit Family")
    admin.submit("Save", {"Name": "Sundays"})
    assert call(daemon, "GET", "/api/profiles")["items"][-1] == saved | {"name": "Sundays"}

    admin.press("Remove Sundays")
    admin.submit("Remove")
    expect(page.locator("#items h3")).to_have_count(4)
