import re

import pytest
from playwright.sync_api import expect

from nooklet.demo.youtube import DemoTrack
from tests.support.daemon import call
from tests.support.world import wait_for

SAID = [
    (0.5, 3, "Good morning, <b>everyone</b>."),
    (12, 15, "Here comes the grey"),
    (15, 28, "heron, at last."),
]


@pytest.fixture
def channel(youtube):
    """Ask for it before `admin`, whose daemon must find the site."""
    return youtube.add_channel("heronlake", "Heron Lake")


def position(page):
    return page.locator("video").evaluate("player => player.seeking ? null : player.currentTime")


def test_a_channel_is_previewed_added_watched_and_searched(channel, admin, world):
    page = admin.page
    for title in ("An old one", "A trailer"):
        channel.upload(title, heights=[144])
    channel.upload("First <light>", heights=[144], footage_seconds=30, captions=[DemoTrack("en", SAID)])

    page.get_by_role("link", name="YouTube", exact=True).click()
    expect(page.get_by_text("No sources yet")).to_be_visible()
    admin.fill({"Address of a channel, a playlist or a video": "youtube.com/@HeronLake/videos"})
    admin.press("Preview")
    expect(page.get_by_text("Fetches 3 videos now")).to_be_visible()
    page.get_by_text("Filters and schedule").click()
    admin.fill({"No titles with": "TRAILER", "Categories": "Birds"})
    expect(page.get_by_label("A trailer")).not_to_be_checked()
    page.get_by_label("An old one").uncheck()
    expect(page.get_by_label("Videos already there")).to_have_value("picked")
    assert admin.fits_a_phone()
    admin.press("Add this channel")

    expect(page.get_by_text("1 of 3 videos downloaded")).to_be_visible()
    expect(admin.row("An old one", "videos")).to_contain_text("not in the backlog")
    expect(admin.row("First <light>", "videos").locator("img")).not_to_have_js_property("naturalWidth", 0)
    assert admin.fits_a_phone()
    page.get_by_role("link", name="First <light>").click()
    page.get_by_role("button", name="Good morning, <b>everyone</b>.").click()
    wait_for(lambda: (position(page) or 0) > 0.6)
    for key in ("End", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile(r"\?t=15$"))
    showing = "player => [...player.textTracks[0].activeCues].map((cue) => cue.text)"
    wait_for(lambda: page.locator("video").evaluate(showing) == ["heron, at last."])
    assert admin.fits_a_phone()

    page.get_by_role("link", name="YouTube", exact=True).click()
    page.get_by_role("link", name="Transcripts").click()
    admin.fill({"Search the transcripts": "Grey Heron"})
    expect(page.locator("mark")).to_have_text("grey heron")
    assert admin.fits_a_phone()
    page.locator("mark").click()
    expect(page).to_have_url(re.compile(r"\?t=12$"))
    expect(page.locator("video")).to_have_js_property("readyState", 4)
    assert position(page) >= 12
    admin.press("Skip First <light>")
    expect(page.get_by_text("it is not fetched again if you delete its file")).to_be_visible()
    admin.press("Keep First <light>")
    expect(page.get_by_text("it is fetched again")).to_be_visible()

    page.get_by_role("link", name="Heron Lake").click()
    admin.press("Edit")
    expect(admin.dialog.get_by_label("Categories")).to_have_value("Birds")
    admin.submit("Save", {"Categories": "Lakes"})
    expect(page.get_by_role("link", name="Lakes")).to_be_visible()
    admin.press("Pause")
    admin.press("Fetch An old one")
    expect(admin.row("An old one", "videos")).to_contain_text("Its source is paused.")
    admin.excuse("404")  # the page may hear of the removal before it leaves
    admin.press("Remove")
    expect(admin.dialog).to_contain_text("stay on disk")
    admin.press("Remove", admin.dialog)
    expect(page.get_by_text("No sources yet")).to_be_visible()
    assert len(list(world.library.rglob("*.mp4"))) == 1


def test_a_download_shows_its_progress_in_activity_and_is_cancelled_and_retried(
    channel, youtube, admin, daemon
):
    youtube.hold_after = 600_000
    call(
        daemon, "POST", "/api/videos", url=channel.upload("First light", heights=[144], padding=2_000_000).url
    )
    running, ended = (admin.row("First light", f"video-{part}") for part in ("queue", "history"))
    expect(running).to_contain_text(re.compile(r"Downloading \d+%\sof\s2\.\d\sMB"))
    expect(admin.page.get_by_text("1 video to come from YouTube.")).to_be_visible()

    admin.press("Cancel First light")
    expect(ended).to_contain_text("You cancelled it.")
    expect(running).to_have_count(0)
    youtube.hold_after = None
    admin.press("Retry First light")
    expect(ended).to_contain_text("In the library")
