from playwright.sync_api import expect

from nooklet.actors.youtube.runner import PACKAGED_VERSION

COOKIES = "# Netscape HTTP Cookie File\r\n.youtube.com\tTRUE\t/\tTRUE\t0\tLOGIN_INFO\tsecret\r\n"


def test_an_administrator_updates_yt_dlp_and_supplies_cookies(package_index, admin):
    admin.excuse("422")
    admin.open("/settings/youtube")
    page = admin.page
    package_index.release("2099.1.1")
    admin.press("Update")
    expect(page.locator("#version")).to_contain_text("2099.1.1")

    admin.fill({"Or paste its text": '[{"name": "SID"}]'})
    admin.press("Save")
    expect(page.locator("#cookies")).to_contain_text("Those cookies are JSON")
    file = {"name": "cookies.txt", "mimeType": "text/plain", "buffer": COOKIES.encode("utf-16")}
    page.get_by_label("cookies.txt").set_input_files(file)
    admin.press("Save")
    expect(page.locator("#saved")).to_contain_text("1 cookie")
    expect(page.get_by_label("Or paste its text")).to_be_empty()

    admin.press(f"Go back to {PACKAGED_VERSION}")
    admin.submit("Go back")
    expect(page.locator("#version")).to_contain_text(PACKAGED_VERSION)
    admin.press("Remove")
    admin.submit("Remove")
    expect(page.locator("#state")).to_have_text("None")
