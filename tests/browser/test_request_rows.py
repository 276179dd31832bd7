import re

from playwright.sync_api import expect

from nooklet.demo.indexer import error
from nooklet.demo.samples import FERRY, KITES
from tests.browser.visitor import PHONE
from tests.support.archives import make_rar
from tests.support.folders import files_in
from tests.support.request_world import SEASON, in_the_library
from tests.support.videos import real_video

LABEL = "The Lantern Ferry, season 1"


def badge(row):
    return row.locator(".badge").first


def test_a_season_is_one_row_whose_episode_can_be_searched_for_again(world, request_world, admin):
    pack = request_world.pack(1, 2, 4)
    world.provider.hold.add(pack.posted[1].ids[-2])  # which the probe does not read
    polled = []
    admin.page.on(
        "request", lambda sent: sent.method == "GET" and "/api/requests" in sent.url and polled.append(sent)
    )
    request = request_world.ask(**SEASON)

    row = admin.row(LABEL)
    expect(row.locator(".download .stretch.done").first).to_be_visible()
    expect(admin.page.locator("#queue > li")).to_have_count(1)
    expect(badge(row)).to_have_text("Recovering")
    expect(row.get_by_role("link", name=LABEL)).to_have_attribute("href", f"/titles/{request['title_id']}")
    row.get_by_text("4 unresolved episodes").click()
    missing = row.locator(".request-line", has_text="S01E03")
    expect(missing).to_contain_text("A pack of the season is tried first.")
    expect(missing.get_by_role("button")).to_have_count(0)
    assert admin.fits_a_phone()

    admin.press(f"Pause {pack.name}", row)
    expect(row.locator(".download .badge")).to_have_text("Paused")
    world.provider.hold.clear()
    admin.press(f"Resume {pack.name}", row)
    expect(row.get_by_text("1 unresolved episode")).to_be_visible()
    expect(missing).to_contain_text(
        re.compile(r"The Fog Bell\s+Waiting 0 attempts.*No indexer lists.*Next try in [45]", re.S)
    )
    expect(admin.page.locator("#recent-section")).to_be_hidden()

    request_world.episode(3)
    admin.press("Search S01E03")
    expect(admin.page.locator("#toasts")).to_contain_text(f"{LABEL} is in the library.")
    expect(badge(admin.row(LABEL, "recent"))).to_have_text("In the library")
    expect(admin.page.locator("#recent > li")).to_have_count(1)
    expect(admin.page.get_by_text("The queue is empty")).to_be_visible()
    assert files_in(world.library) == in_the_library(1, 2, 3, 4)
    assert polled == []


def test_stopping_a_season_removes_its_download_and_keeps_what_was_imported(world, request_world, admin):
    request_world.pack(1, 2, 4)
    world.provider.hold.add(request_world.episode(3).ids[-2])  # which the probe does not read
    request_world.ask(**SEASON)
    expect(admin.row(LABEL).locator(".download")).to_contain_text("S01E03")

    admin.press("Stop season recovery")
    admin.submit("Stop")

    expect(badge(admin.row(LABEL, "recent"))).to_have_text("Stopped")
    admin.page.reload()
    expect(admin.row(LABEL, "recent")).to_contain_text("Episodes in the library: 3 of 4.")
    admin.sees_queue()
    assert files_in(world.library) == in_the_library(1, 2, 4)


def test_a_blocked_season_points_to_its_settings_and_resumes(world, request_world, admin):
    request_world.pack(1, 2, 3, 4)
    request_world.indexer.answers["search"] = error(100, "Incorrect user credentials")
    request_world.ask(**SEASON)

    row = admin.row(LABEL)
    expect(badge(row)).to_have_text("Blocked")
    expect(admin.page.locator("#headline")).to_contain_text("1 open request, 1 blocked.")
    expect(row.get_by_role("link", name="Set up indexers")).to_have_attribute(
        "href", "/settings/indexers#test"
    )
    assert admin.fits_a_phone()
    request_world.indexer.answers.clear()
    request_world.indexer.go_down()
    admin.page.set_viewport_size(PHONE)
    admin.press("Resume season recovery")
    expect(row).to_contain_text("Cannot reach the indexer")
    request_world.indexer.come_back()
    admin.press("Search now")

    expect(badge(admin.row(LABEL, "recent"))).to_have_text("In the library")
    assert files_in(world.library) == in_the_library(1, 2, 3, 4)


def test_a_film_that_lost_a_release_is_waiting_and_not_failed(world, request_world, admin):
    name = "A.Winter.of.Kites.2022.1080p.WEB-<b>TORN"
    world.provider.corrupt.add(
        request_world.offer(KITES, name, {"film.mkv": real_video(size=400_000)}).ids[17]
    )
    request_world.ask(kind="movie", tmdb_id=KITES.tmdb_id)

    row = admin.row(KITES.label)
    expect(row).to_contain_text("No release is left to try")
    expect(badge(row)).to_have_text("Waiting")
    row.get_by_text("1 release tried").click()
    expect(row.locator(".request-line")).to_contain_text(f"{name}Ruled out")
    expect(admin.page.get_by_text("Failed", exact=True)).to_have_count(0)
    expect(row.get_by_role("button", name="Stop request")).to_be_visible()

    request_world.offer(KITES, "A.Winter.of.Kites.2022.720p.WEB-GRP", {"film.mkv": real_video(1)})
    admin.press("Search now")
    expect(badge(admin.row(KITES.label, "recent"))).to_have_text("In the library")
    admin.open("/history")
    expect(badge(admin.row("TORN", "history"))).to_have_text("Ruled out")


def test_a_download_is_dragged_past_a_request_and_one_inside_it_moves_its_row(world, request_world, admin):
    pack = request_world.pack(1, 2, 3, 4)
    admin.press("Pause all")
    expect(admin.page.get_by_role("button", name="Resume all")).to_be_visible()
    request_world.until(request_world.ask(kind="season", tvmaze_id=FERRY.tvmaze_id, season=1), "downloading")
    admin.add(world.film("Alder"))
    admin.sees_queue(LABEL, pack.name, "Alder")
    admin.page.set_viewport_size({"width": 1280, "height": 1200})

    admin.page.get_by_label("Move Alder", exact=True).drag_to(admin.row(LABEL).locator(".request-poster"))
    admin.sees_queue("Alder", LABEL, pack.name)
    admin.page.get_by_label(f"Move {pack.name}", exact=True).press("ArrowUp")
    admin.sees_queue(LABEL, pack.name, "Alder")
    expect(admin.page.get_by_label(f"Move {pack.name}", exact=True)).to_be_focused()


def test_a_download_with_the_wrong_content_reads_as_rejected(world, request_world, admin):
    cut = real_video(size=400_000)[:10_000] + bytes(50_000)
    compressed = make_rar("film", {"film.mkv": cut}, level=1)  # so that only the import can tell
    request_world.offer(KITES, "A.Winter.of.Kites.2022.1080p.WEB-GRP", compressed)
    request_world.ask(kind="movie", tmdb_id=KITES.tmdb_id)

    row = admin.row(KITES.label)
    expect(badge(row)).to_have_text("Waiting")
    row.get_by_text("1 release tried").click()
    expect(row.locator(".request-line")).to_contain_text("Cut short")
    expect(row.get_by_text("Importing")).to_have_count(0)
