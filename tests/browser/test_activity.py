import base64
import re

from playwright.sync_api import expect

from tests.browser.visitor import PASSWORD, PHONE, set_up
from tests.support.daemon import call
from tests.support.folders import files_in
from tests.support.nzb_host import LINK_KEY, NzbHost

DROP = """([name, content]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], name));
  document.querySelector("h1").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def drop(visitor, name, content):
    visitor.page.evaluate(DROP, [name, base64.b64encode(content).decode()])


def queue_three(world, visitor):
    visitor.press("Pause all")
    expect(visitor.page.get_by_role("button", name="Resume all")).to_be_visible()
    visitor.add(*(world.film(name) for name in ("Alder", "Birch", "Cedar")))
    visitor.sees_queue("Alder", "Birch", "Cedar")


def grip(visitor, name):
    return visitor.page.get_by_label(f"Move {name}", exact=True)


def middle(locator):
    box = locator.bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def test_a_dropped_nzb_is_watched_through_its_repair_into_the_library(world, daemon, visit):
    film = world.film(par2=True)
    world.provider.missing.add(film.ids[3])
    world.provider.hold.add(last := film.posted[0].ids[-1])
    repair = world.gate("par2")
    set_up(daemon.start())
    admin = visit()
    admin.sign_in("admin")
    expect(admin.page.get_by_text("Drop an NZB anywhere")).to_be_visible()
    expect(admin.page.locator(".legend")).to_be_hidden()

    drop(admin, f"{film.name}.nzb", film.nzb)

    row = admin.row(film.name)
    expect(row).to_contain_text("Downloading")
    expect(row.locator(".stretch.done").first).to_be_visible()
    expect(admin.page.locator(".legend")).to_be_visible()
    world.provider.hold.remove(last)
    expect(row).to_contain_text("Repairing")
    expect(row).to_contain_text("1 article missing")
    expect(row.locator(".stretch.missing")).to_have_count(1)
    expect(row.get_by_role("button", name="Pause")).to_have_count(0)
    repair.open()
    finished = admin.row(film.name, "recent")
    expect(finished).to_contain_text("1 file in the library")
    expect(finished.locator(".stretch.repaired")).to_have_count(1)
    admin.sees_queue()
    assert list(files_in(world.library).values()) == [film.content]


def test_a_download_is_paused_resumed_and_removed(world, admin):
    film = world.film()
    world.provider.hold.add(film.ids[-1])
    admin.add(film)
    row = admin.row(film.name)
    expect(row).to_contain_text("Downloading")

    admin.press(f"Pause {film.name}")
    expect(row).to_contain_text("It continues from here when you resume it.")
    expect(row.get_by_role("button", name="Resume")).to_be_focused()
    admin.page.keyboard.press("Enter")
    expect(row).to_contain_text("Downloading")

    admin.press(f"Remove {film.name}")
    admin.submit("Cancel")
    admin.sees_queue(film.name)
    admin.press(f"Remove {film.name}")
    admin.submit("Remove")
    admin.sees_queue()
    assert not any(name.endswith(".mkv") for name in files_in(world.work) | files_in(world.library))


def test_the_queue_is_reordered_by_mouse_keyboard_and_priority(world, admin):
    queue_three(world, admin)
    page = admin.page
    page.set_viewport_size({"width": 1280, "height": 1100})

    grip(admin, "Cedar").drag_to(grip(admin, "Alder"))
    admin.sees_queue("Cedar", "Alder", "Birch")

    grip(admin, "Cedar").press("ArrowDown")
    admin.sees_queue("Alder", "Cedar", "Birch")
    expect(page.locator("#announcer")).to_have_text("Cedar is now number 2 of 3.")
    page.keyboard.press("End")
    admin.sees_queue("Alder", "Birch", "Cedar")
    page.keyboard.press("Home")
    admin.sees_queue("Cedar", "Alder", "Birch")
    expect(grip(admin, "Cedar")).to_be_focused()

    page.get_by_label("Priority Birch").select_option("High")
    admin.sees_queue("Birch", "Cedar", "Alder")
    page.reload()
    admin.sees_queue("Birch", "Cedar", "Alder")


def test_a_finger_reorders_the_queue_on_a_phone(world, daemon, visit):
    set_up(daemon.start())
    admin = visit(viewport=PHONE, has_touch=True)
    admin.sign_in("admin")
    queue_three(world, admin)
    grip(admin, "Birch").evaluate("grip => grip.scrollIntoView({block: 'center'})")
    screen = admin.context.new_cdp_session(admin.page)
    start, end = (middle(grip(admin, name)) for name in ("Alder", "Birch"))

    for kind, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    admin.sees_queue("Birch", "Alder", "Cedar")


def test_a_failure_says_why_and_is_retried(world, admin):
    film = world.film()
    world.provider.missing.update(film.ids[5:])
    admin.add(film)
    row = admin.row(film.name, "recent")
    expect(row).to_contain_text("Failed")
    expect(row).to_contain_text("Look for another release")

    world.provider.missing.clear()
    admin.press(f"Retry {film.name}")
    admin.submit("Retry")

    expect(row).to_contain_text("In the library")


def test_a_wait_counts_down_by_the_servers_clock(world, admin):
    admin.page.clock.set_system_time("2001-01-01")
    admin.page.reload()
    world.provider.go_down()

    admin.add(film := world.film())

    expect(admin.row(film.name)).to_contain_text(re.compile(r"Next try in \d+\s(s|min)"))


def test_a_waiting_download_says_when_its_turn_comes(world, daemon, visit):
    world.one_transfer_at_a_time()
    set_up(daemon.start())
    (admin := visit()).sign_in("admin")
    queue_three(world, admin)
    admin.press("Pause Birch")
    world.provider.bytes_per_second = 15_000

    admin.press("Resume all")

    expect(admin.row("Cedar")).to_contain_text("At this speed, that is in under a minute.")
    expect(admin.row("Birch")).not_to_contain_text("At this speed")
    admin.press("Pause all")
    expect(admin.row("Cedar")).to_contain_text("The queue is paused.")
    expect(admin.row("Cedar")).not_to_contain_text("At this speed")


def test_a_file_that_is_no_nzb_is_refused_with_a_reason(admin):
    admin.excuse("status of 422")

    drop(admin, "shopping.nzb", b"eggs, flour")

    expect(admin.page.locator("#toasts")).to_contain_text(re.compile("shopping.nzb: .*NZB"))
    admin.sees_queue()


def test_an_address_is_fetched_and_its_key_is_never_shown(world, daemon, visit):
    world.environment["no_proxy"] = "*"
    set_up(daemon.start())
    admin, film = visit(), world.film()
    admin.sign_in("admin")
    with NzbHost() as indexer:
        indexer.open.clear()
        admin.press("Add NZB")
        link = indexer.link(film.nzb, headers={"X-DNZB-Name": film.name})
        admin.submit("Add to the queue", {"Or the address of an NZB": link})
        expect(admin.page.locator("#queue")).to_contain_text("Its NZB is being fetched.")
        assert LINK_KEY not in admin.page.content()
        indexer.open.set()

        expect(admin.row(film.name, "recent")).to_contain_text("In the library")
    assert list(files_in(world.library).values()) == [film.content]


def test_a_refused_address_hides_neither_an_added_file_nor_a_refused_one(world, admin):
    admin.excuse("status of 422")
    admin.press("Add NZB")
    contents = {"Good.nzb": world.film().nzb, "shopping.nzb": b"eggs, flour"}
    files = [{"name": name, "mimeType": "text/xml", "buffer": data} for name, data in contents.items()]
    admin.dialog.get_by_label("NZB files").set_input_files(files)
    address = admin.dialog.get_by_label("Or the address of an NZB")
    address.fill("file:a.nzb")

    admin.press("Add to the queue")

    expect(admin.dialog.get_by_role("alert")).to_contain_text(
        re.compile("shopping.nzb: .*must begin with http")
    )
    expect(admin.page.locator("#toasts")).to_contain_text("Added 1 download.")
    expect(address).to_have_value("file:a.nzb")


def test_the_page_catches_up_after_a_restart(world, daemon, admin):
    admin.excuse("ERR_CONNECTION|WebSocket connection")
    film = world.film()
    world.provider.hold.add(film.ids[-1])
    admin.add(film)
    expect(admin.row(film.name)).to_contain_text("Downloading")

    daemon.kill()
    expect(admin.page.locator("#offline")).to_be_visible()
    world.provider.hold.clear()
    world.environment["NOOKLET_BIND"] = daemon.url.removeprefix("http://")
    daemon.start()

    expect(admin.row(film.name, "recent")).to_contain_text("In the library")
    expect(admin.page.locator("#offline")).to_be_hidden()
    admin.sees_queue()


def test_a_silent_connection_is_replaced(admin):
    sockets = []
    admin.page.route_web_socket(re.compile("/ws/activity"), lambda socket: sockets.append(socket))
    admin.page.clock.install()
    admin.page.reload()

    admin.page.clock.run_for(27_000)

    expect(admin.page.locator("#offline")).to_be_visible()
    assert len(sockets) == 2


def test_two_users_see_only_their_own(world, daemon, admin, visit):
    people = {}
    for name in ("one", "two"):
        user = call(daemon, "POST", "/api/users", name=name, password=PASSWORD)
        people[name] = person = visit()
        person.sign_in(name)
        person.press("Pause all")
        person.add(world.film(f"Film.of.{name}"))

    for name, person in people.items():
        person.sees_queue(f"Film.of.{name}")
        expect(person.page.get_by_role("link", name=re.compile("System|Everyone"))).to_have_count(0)
    people["one"].page.reload()
    assert "Film.of.two" not in people["one"].page.content()
    admin.sees_queue()
    admin.page.get_by_role("link", name="Everyone's").click()
    admin.sees_queue("Film.of.one", "Film.of.two")

    call(daemon, "PATCH", f"/api/users/{user['id']}", password="another password")
    expect(people["two"].page.get_by_role("heading", name="Welcome back")).to_be_visible()


def test_a_name_full_of_markup_stays_text(world, daemon, admin):
    name = "<!--<script><img src=x onerror=alert(1)> & <b>bold " + "W" * 80
    call(daemon, "PATCH", "/api/users/1", name="<i>admin")
    film = world.film()
    world.provider.hold.add(film.ids[-1])
    daemon.add(film, nzbname=name)
    [item] = call(daemon, "GET", "/api/downloads/queue")["items"]
    assert "<img" in item["name"]

    admin.sees_queue(item["name"])
    admin.page.reload()
    admin.sees_queue(item["name"])
    assert admin.fits_a_phone()
    world.provider.hold.clear()
    admin.open("/history")
    expect(admin.page.locator("#history h3")).to_have_text(item["name"])
    expect(admin.page.locator("main img, b, i")).to_have_count(0)


def test_history_is_searched_and_paged_through_its_address(world, daemon, admin):
    jobs = []
    for number in range(27):
        release = world.post(f"Lost.{number:02}", {"lost.bin": bytes([number]) * 100})
        world.provider.missing.update(release.ids)
        jobs.append(daemon.add(release))
    for job in [*jobs, daemon.add(world.film())]:
        daemon.verdict(job)
    page, names = admin.page, admin.page.locator("#history h3")

    admin.open("/history")
    expect(names).to_have_count(25)
    admin.press("Older")
    expect(names).to_have_count(3)
    page.reload()
    expect(names).to_have_count(3)
    page.go_back()
    expect(names).to_have_count(25)

    page.get_by_label("Outcome").select_option("Completed")
    expect(names).to_have_text([re.compile("Heron")])
    admin.fill({"Search by name": "lost 07"})
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_label("Outcome").select_option("Failed")
    expect(names).to_have_text(["Lost.07"])
    page.reload()
    expect(page.get_by_label("Search by name")).to_have_value("lost 07")
    admin.press("Remove Lost.07")
    admin.submit("Remove")
    expect(names).to_have_count(0)


def test_waiting_work_is_not_counted_as_running_and_a_users_pause_can_be_lifted(world, daemon, admin, visit):
    world.library.rename(world.root / "drive")
    admin.add(world.film())
    expect(admin.page.locator("#headline")).to_have_text("1 held up.")

    call(daemon, "POST", "/api/users", name="robin", password=PASSWORD)
    robin = visit()
    robin.sign_in("robin")
    robin.press("Pause all")
    admin.open("/?everyone=true")
    expect(admin.page.locator("#headline")).to_contain_text("Paused by their owners: the downloads of robin.")
    admin.fits_a_phone()
    admin.press("Resume their downloads")
    expect(robin.page.get_by_role("button", name="Pause all")).to_be_visible()
