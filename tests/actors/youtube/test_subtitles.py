from nooklet.actors.messages import LibraryChanged
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.youtube.models import Obstacle
from tests.conftest import EPOCH
from tests.support.youtube import youtube_error


async def test_subtitles_are_saved_and_the_show_is_scanned_again(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", language="es")
    yt_harness.fake.captions_time = 10
    async with yt_harness.running():
        await yt_harness.add(settle=5)
        assert {each.paths for each in yt_harness.heard} == {(str(yt_harness.library / "Pond/Season 2024"),)}
        yt_harness.heard.clear()
        await yt_harness.settle(DAY)
        query = "SELECT text FROM youtube_transcripts"
        assert await yt_harness.database.read(lambda db: db.execute(query).get) == "Ribbit."

    saved = yt_harness.library / "Pond/Season 2024/S2024E030501 - Video a.es.srt"
    assert saved.read_text() == "1\n00:00:01,000 --> 00:00:02,500\nRibbit.\n\n"
    assert yt_harness.heard == [LibraryChanged((str(saved.parent),))]
    assert yt_harness.fake.subjects("captions") == ["a"]


async def test_one_fetch_at_a_time_delays_no_download(yt_harness, autojump_clock):
    for video_id in "abcd":
        yt_harness.fake.upload(video_id)
    yt_harness.fake.captions_time = 100
    async with yt_harness.running():
        await yt_harness.add(settle=10)
        assert len(yt_harness.video_files()) == 4
        yt_harness.fake.upload("new")
        await yt_harness.sync(settle=HOUR)

    assert yt_harness.fake.subjects("captions") == ["a", "new", "b", "c", "d"]
    assert yt_harness.fake.most_at_once["captions"] == 1


async def test_an_old_video_has_no_subtitles_a_week_after_the_first_check(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", language=None)
    async with yt_harness.running():
        await yt_harness.add(settle=7 * DAY - HOUR)
        video = await yt_harness.video("a")
        assert (video.captions, round(video.captions_missed_at - EPOCH)) == ("missing", 3)
        await yt_harness.settle(2 * DAY)
        assert (await yt_harness.video("a")).captions == "unavailable"
        checks = len(yt_harness.fake.times("captions"))
        await yt_harness.sync(settle=2 * DAY)

    assert len(yt_harness.fake.times("captions")) == checks == 8


async def test_the_publish_date_must_be_a_week_old_too(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", language=None)
    yt_harness.fake.alter("a", published_at=EPOCH + 3 * DAY)
    async with yt_harness.running():
        await yt_harness.add(interval=DAY + MINUTE, settle=10 * DAY - HOUR)
        assert (await yt_harness.video("a")).captions == "missing"
        await yt_harness.settle(DAY)
        assert (await yt_harness.video("a")).captions == "unavailable"


async def test_captions_that_appear_after_an_upload_come_with_the_next_sync(yt_harness, autojump_clock):
    yt_harness.fake.upload("a", language=None)
    yt_harness.fake.alter("a", published_at=EPOCH)
    async with yt_harness.running():
        await yt_harness.add()
        yt_harness.fake.languages["a"] = "en"
        await yt_harness.settle(3 * HOUR)

    assert len(yt_harness.files("*.en.srt")) == 1


async def test_a_failure_is_no_check_and_leaves_them_missing(yt_harness, autojump_clock):
    yt_harness.fake.upload("a")
    yt_harness.fake.errors["captions"] = youtube_error(Obstacle.OTHER)
    async with yt_harness.running():
        await yt_harness.add(interval=DAY, settle=9 * DAY)
        video = await yt_harness.video("a")
        assert (video.captions, video.captions_missed_at) == ("missing", None)
        assert video.captions_trouble == "YouTube says other."

        yt_harness.fake.errors.clear()
        await yt_harness.sync()

    assert len(yt_harness.files("*.srt")) == 1


async def test_rate_limits_rest_the_subtitles_alone(yt_harness, autojump_clock):
    for video_id in "abcde":
        yt_harness.fake.upload(video_id)
    yt_harness.fake.errors["captions"] = youtube_error(Obstacle.RATE_LIMIT)
    async with yt_harness.running():
        await yt_harness.add(settle=20 * MINUTE)

    assert (yt_harness.fake.subjects("captions"), len(yt_harness.video_files())) == (["a", "b", "c", "d"], 5)
