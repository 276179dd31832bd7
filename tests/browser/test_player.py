"""Play, on Activity, in History and on a title's page."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.test_title_files import find
from tests.browser.test_title_pages import THE_FILM, THE_SERIES
from tests.browser.visitor import set_up
from tests.support.archives import make_par2, make_rar
from tests.support.http import PLAIN
from tests.support.offers import offers_in
from tests.support.videos import made_by_ffmpeg
from tests.support.world import wait_for

CARD = ("-f", "lavfi", "-i", "testsrc2=size=320x180:rate=5:duration=60")
SOUND = ("-f", "lavfi", "-i", "sine=duration=60:sample_rate=8000")
H264 = ("-c:v", "libx264", "-preset", "ultrafast", "-g", "5", "-pix_fmt", "yuv420p", "-movflags", "faststart")
FILM = "Heron.Lake.2020.WEB-GRP"


@pytest.fixture(scope="module")
def playable():
    return made_by_ffmpeg("video.mp4", *CARD, *SOUND, *H264)


@pytest.fixture(autouse=True)
def offers(world):
    with offers_in(world) as offers:
        yield offers


def sees_it_play(visitor, *, beyond=0.2):
    video = visitor.dialog.locator("video")
    expect(video).to_have_js_property("videoWidth", 320)
    wait_for(lambda: video.evaluate("video => !video.seeking && video.currentTime") > beyond)
    expect(visitor.dialog.locator(".notice")).to_have_count(0)
    return video


def test_a_library_file_plays_or_gives_a_link_when_the_browser_cannot_decode_it(
    world, daemon, admin, playable
):
    undecodable = made_by_ffmpeg("video.mkv", *CARD, "-t", "2", "-c:v", "mpeg2video", "-r", "25")
    find(world, daemon, "Movies", "Heron Lake (2020)/Heron Lake.mp4", content=playable)
    find(world, daemon, "Movies", "Heron Lake (2020)/Heron Lake DVD.mkv", content=undecodable)
    admin.open(THE_FILM)

    admin.press("Play Heron Lake.mp4")
    video = sees_it_play(admin)
    admin.page.keyboard.press("Space")
    expect(video).to_have_js_property("paused", True)
    admin.page.keyboard.press("Escape")
    expect(admin.page.get_by_role("button", name="Play Heron Lake.mp4")).to_be_focused()
    expect(admin.page.locator("video")).to_have_js_property("src", "")

    admin.press("Play Heron Lake DVD.mkv")
    expect(admin.dialog).to_contain_text("This browser cannot play this video.")
    admin.press("Copy the link")
    expect(admin.dialog.get_by_role("button", name="Copied")).to_be_focused()
    with admin.page.expect_download() as saving:
        admin.dialog.get_by_role("link", name="Save as .m3u").click()
    url = admin.dialog.get_by_label("Link to this video").input_value()
    assert saving.value.suggested_filename == "Heron Lake DVD.m3u"
    assert saving.value.path().read_text() == f"#EXTM3U\n#EXTINF:-1,Heron Lake DVD\n{url}\n"
    with httpx.Client(**PLAIN) as player:
        assert player.get(url).content == undecodable


def test_play_starts_a_download_waits_for_its_repair_and_goes_on_in_the_library(world, admin, playable):
    files = {f"{FILM}.mp4": playable}
    film = world.post(FILM, files | make_par2(FILM, files))
    articles = film.posted[0].ids
    world.provider.missing.add(articles[len(articles) * 3 // 4])
    world.provider.hold.add(articles[-2])
    admin.excuse("status of 409")
    admin.press("Pause all")
    expect(admin.page.get_by_role("button", name="Resume all")).to_be_visible()
    admin.add(film)

    admin.press(f"Play {FILM}")
    expect(admin.dialog).to_contain_text("The queue is paused.")
    admin.press("Download this one anyway")
    video = sees_it_play(admin)
    expect(admin.dialog).to_contain_text("% downloaded")
    video.evaluate("video => { video.currentTime = 45 }")
    expect(admin.dialog).to_contain_text("Waiting for a repair")
    world.provider.hold.clear()
    sees_it_play(admin, beyond=45.2)
    admin.press("Close")

    expect(admin.row(FILM, "recent")).to_contain_text("1 file in the library")
    admin.open("/history")
    admin.press(f"Play {FILM}")
    sees_it_play(admin)


def test_a_compressed_release_plays_once_it_is_unpacked_and_a_failure_is_told(world, admin, playable):
    packed = world.post(FILM, make_rar(FILM, {f"{FILM}.mp4": playable}, level=1))
    world.provider.hold.add(packed.ids[-2])
    admin.excuse("status of 4(09|10)|CONTENT_LENGTH_MISMATCH")
    admin.add(packed)
    admin.press(f"Play {FILM}")
    expect(admin.dialog).to_contain_text("It cannot be played until it is unpacked.")
    world.provider.hold.clear()
    sees_it_play(admin)
    admin.press("Close")

    lost = world.post("Otters", {"Otters.mp4": playable})
    world.provider.missing.add(lost.ids[-3])
    world.provider.hold.add(lost.ids[-3])
    admin.add(lost)
    admin.press("Play Otters")
    expect(admin.dialog).to_contain_text("Otters.mp4")
    world.provider.hold.clear()
    expect(admin.dialog).to_contain_text("The download failed.")


def test_an_episode_plays_from_a_pack_that_is_still_downloading(world, offers, admin, playable):
    name = "The.Heron.Watch.S01.WEB-GRP"
    pack = world.post(name, {f"The.Heron.Watch.S01E0{each}.WEB-GRP.mp4": playable for each in (1, 2, 3)})
    offers.indexer.add(name, pack.nzb)
    world.provider.bytes_per_second = 300_000
    admin.open(THE_SERIES)
    admin.press("Request season 1")

    admin.press("Play S01E02")
    sees_it_play(admin)
    expect(admin.dialog.get_by_role("button", pressed=True)).to_have_text("S01E02")
    admin.press("S01E03", admin.dialog)
    expect(admin.dialog).to_contain_text("The.Heron.Watch.S01E03.WEB-GRP.mp4")
    sees_it_play(admin)


def test_a_video_whose_sound_the_browser_lacks_gives_its_link_under_a_sub_path(world, daemon, visit):
    world.environment["NOOKLET_URL_PREFIX"] = "/nook"
    dubbed = made_by_ffmpeg("video.mkv", *CARD, *SOUND, *H264, "-t", "10", "-c:a", "ac3", "-ar", "32000")
    set_up(daemon.start())
    find(world, daemon, "Movies", "Heron Lake (2020)/Heron Lake.mkv", content=dubbed)
    admin = visit(url=f"{daemon.url}/nook")
    admin.sign_in("admin")
    admin.open(THE_FILM)
    admin.press("Play Heron Lake.mkv")
    expect(admin.dialog).to_contain_text("This browser finds no sound that it can play.")
    link = admin.dialog.get_by_label("Link to this video")
    expect(link).to_have_value(re.compile(r"/nook/api/play/Heron%20Lake\.mkv\?token="))
    with httpx.Client(**PLAIN) as player:
        assert player.get(link.input_value()).content == dubbed
