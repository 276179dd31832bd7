import json
import re

from playwright.sync_api import expect

from tests.browser.visitor import set_up
from tests.support.daemon import call
from tests.support.listeners import Listener


def test_a_stall_is_shown_live_with_its_remedy_and_kuma_is_set_up(world, daemon, visit):
    world.environment |= {"NOOKLET_HEALTH_INTERVAL": "0.2", "NOOKLET_STALL_SECONDS": "2"}
    set_up(daemon.start())
    admin = visit("/system")
    admin.sign_in("admin")
    page = admin.page
    expect(page.locator("#alarm")).to_be_hidden()
    page.get_by_role("link", name="Health").click()
    expect(page.locator("#verdict")).to_contain_text("Nooklet is healthy")
    expect(page.locator("#versions")).to_contain_text("unrar")
    expect(page.locator("#backlogs h3", has_text=re.compile("^[a-z]"))).to_have_count(0)  # each has a title

    film = world.film()
    world.provider.hold.update(film.ids)
    daemon.add(film)
    expect(page.locator("#verdict")).to_contain_text("Test the servers in Settings")
    admin.open("/history")
    page.get_by_role("link", name="See why").click()

    with Listener("kuma") as kuma:
        admin.fill({"Push URL": f"{kuma.url}/api/push/t0kenOfTheMonitor"})
        admin.press("Test")
        expect(page.locator("#kuma")).to_contain_text("accepted the push")
        admin.press("Save")
        expect(page.locator("#last-push")).to_contain_text("Last worked")
    world.provider.hold.clear()
    expect(page.locator("#verdict")).to_contain_text("Nooklet is healthy")
    expect(page.locator("#kuma-state")).to_have_text("Not getting through")


def test_a_kind_of_check_that_the_page_does_not_know_is_shown_by_its_name(daemon, admin):
    report = call(daemon, "GET", "/api/health/report")
    report["checks"] += [{"name": name, "ok": True} for name in ("backlog:scans", "weather:rain")]
    report["waiting"]["backlog:scans"] = 3
    admin.page.route_web_socket("**/ws/health", lambda socket: socket.send(json.dumps(report)))
    admin.open("/health")
    expect(admin.page.locator("#backlogs li", has_text="scans")).to_contain_text("3 waiting")
    expect(admin.page.locator("#verdict")).to_contain_text(f"All {len(report['checks'])} checks pass.")
