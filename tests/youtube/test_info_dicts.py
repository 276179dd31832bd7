import pytest

from nooklet.youtube.models import ListedVideo, Obstacle
from nooklet.youtube.ytdlp import info_dicts

MIDNIGHT = 1_700_006_400  # 15 November 2023
STREAMS = {"formats": [{"url": "https://a.example/v"}]}


def test_a_bare_entry_is_enough_and_an_unsafe_id_is_left_out():
    assert info_dicts.listed_video({"url": "https://youtu.be/abc"}, has_cookies=False) == ListedVideo(
        id="abc", title="abc"
    )
    assert info_dicts.listed_video({"id": "../abc"}, has_cookies=False) is None
    assert info_dicts.listed_video({"id": "a", "title": "half \ud83d\0"}, has_cookies=False).title == "half"


@pytest.mark.parametrize(
    ("fields", "without_cookies", "with_cookies"),
    [
        ({"duration": 20, "title": "#shorts", "live_status": "was_live"}, None, None),
        ({"url": "https://www.youtube.com/shorts/a"}, Obstacle.SHORT, Obstacle.SHORT),
        ({"live_status": "post_live"}, Obstacle.UPCOMING, Obstacle.UPCOMING),
        ({"is_live": True}, Obstacle.LIVE, Obstacle.LIVE),
        ({"availability": "subscriber_only"}, Obstacle.MEMBERS, None),
        ({"title": "[Deleted video]"}, Obstacle.REMOVED, Obstacle.REMOVED),
        ({"title": "[Private video]"}, Obstacle.PRIVATE, Obstacle.PRIVATE),
        ({"title": "[Private video]", "duration": 60}, None, None),
    ],
)
def test_an_entry_has_only_an_obstacle_that_is_stated(fields, without_cookies, with_cookies):
    found = [
        info_dicts.listed_video({"_type": "url", "id": "a"} | fields, has_cookies=each)
        for each in (False, True)
    ]
    assert [each.obstacle for each in found] == [without_cookies, with_cookies]


@pytest.mark.parametrize(
    ("fields", "has_cookies", "obstacle"),
    [
        ({"availability": "subscriber_only"} | STREAMS, True, None),
        ({"availability": "subscriber_only"}, True, Obstacle.MEMBERS),
        ({"availability": "needs_auth"} | STREAMS, False, None),
        ({"availability": "needs_auth"}, False, Obstacle.AGE),
        ({"media_type": "short"} | STREAMS, True, Obstacle.SHORT),
    ],
)
def test_a_gate_that_has_opened_is_no_obstacle(fields, has_cookies, obstacle):
    assert info_dicts.video_metadata(fields, "a", has_cookies=has_cookies).obstacle is obstacle


def test_a_day_is_its_start_on_a_videos_page_and_its_end_in_a_listing():
    video = {"id": "a", "upload_date": "20231115"}
    assert info_dicts.video_metadata(video, "a", has_cookies=False).published_at == MIDNIGHT
    assert info_dicts.listed_video(video, has_cookies=False).published_at == MIDNIGHT + 86_399
    assert (
        info_dicts.video_metadata(video | {"timestamp": MIDNIGHT - 5}, "a", has_cookies=False).published_at
        == MIDNIGHT - 5
    )


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ({"width": 88, "height": 88}, {"width": 2560, "height": 424}),
        ({"id": "avatar_uncropped"}, {"id": "banner_uncropped"}),
        ({}, {"width": 2560, "height": 424}),
        ({}, {"preference": -10}),
    ],
)
def test_a_channels_picture_is_its_avatar(right, wrong):
    pictures = [right | {"url": "//a.example/1"}, wrong | {"url": "https://a.example/2"}]
    heading = info_dicts.listing_header(
        {"title": "Heron - Videos", "thumbnails": pictures}, "channel", "@heron"
    )
    assert (heading.title, heading.picture_url) == ("Heron", "https://a.example/1")
