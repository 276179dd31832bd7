from nooklet.actors.messages import LibraryChanged
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.youtube.models import Obstacle
from tests.conftest import EPOCH
from tests.support.youtube import youtube_error


async def test_subtitles_are_saved_and_the_show_is_scanned_again(tube, autojump_clock):
    tube.fake.upload("a", language="es")
    tube.fake.captions_time = 10
    async with tube.running():
        await tube.add(settle=5)
        assert {each.paths for each in tube.heard} == {(str(tube.library / "Pond/Season 2024"),)}
        tube.heard.clear()
        await tube.settle(DAY)
        query = "SELECT text FROM youtube_transcripts"
        assert await tube.database.read(lambda db: db.execute(query).get) == "Ribbit."

    saved = tube.library / "Pond/Season 2024/S2024E030501 - Video a.es.srt"
    assert saved.read_text() == "1\n00:00:01,000 --> 00:00:02,500\nRibbit.\n\n"
    assert tube.heard == [LibraryChanged((str(saved.parent),))]
    assert tube.fake.subjects("captions") == ["a"]


async def test_one_fetch_at_a_time_delays_no_download(tube, autojump_clock):
    for video_id in "abcd":
        tube.fake.upload(video_id)
    tube.fake.captions_time = 100
    async with tube.running():
        await tube.add(settle=10)
        assert len(tube.video_files()) == 4
        tube.fake.upload("new")
        await tube.sync(settle=HOUR)

    assert tube.fake.subjects("captions") == ["a", "new", "b", "c", "d"]
    assert tube.fake.most_at_once["captions"] == 1


async def test_an_old_video_has_no_subtitles_a_week_after_the_first_check(tube, autojump_clock):
    tube.fake.upload("a", language=None)
    async with tube.running():
        await tube.add(settle=7 * DAY - HOUR)
        video = await tube.video("a")
        assert (video.captions, round(video.captions_missed_at - EPOCH)) == ("missing", 3)
        await tube.settle(2 * DAY)
        assert (await tube.video("a")).captions == "unavailable"
        checks = len(tube.fake.times("captions"))
        await tube.sync(settle=2 * DAY)

    assert len(tube.fake.times("captions")) == checks == 8


async def test_the_publish_date_must_be_a_week_old_too(tube, autojump_clock):
    tube.fake.upload("a", language=None)
    tube.fake.alter("a", published_at=EPOCH + 3 * DAY)
    async with tube.running():
        await tube.add(interval=DAY + MINUTE, settle=10 * DAY - HOUR)
        assert (await tube.video("a")).captions == "missing"
        await tube.settle(DAY)
        assert (await tube.video("a")).captions == "unavailable"


async def test_captions_that_appear_after_an_upload_come_with_the_next_sync(tube, autojump_clock):
    tube.fake.upload("a", language=None)
    tube.fake.alter("a", published_at=EPOCH)
    async with tube.running():
        await tube.add()
        tube.fake.languages["a"] = "en"
        await tube.settle(3 * HOUR)

    assert len(tube.files("*.en.srt")) == 1


async def test_a_failure_is_no_check_and_leaves_them_missing(tube, autojump_clock):
    tube.fake.upload("a")
    tube.fake.errors["captions"] = youtube_error(Obstacle.OTHER)
    async with tube.running():
        await tube.add(interval=DAY, settle=9 * DAY)
        video = await tube.video("a")
        assert (video.captions, video.captions_missed_at) == ("missing", None)
        assert video.captions_trouble == "YouTube says other."

        tube.fake.errors.clear()
        await tube.sync()

    assert len(tube.files("*.srt")) == 1


async def test_rate_limits_rest_the_subtitles_alone(tube, autojump_clock):
    for video_id in "abcde":
        tube.fake.upload(video_id)
    tube.fake.errors["captions"] = youtube_error(Obstacle.RATE_LIMIT)
    async with tube.running():
        await tube.add(settle=20 * MINUTE)

    assert (tube.fake.subjects("captions"), len(tube.video_files())) == (["a", "b", "c", "d"], 5)
