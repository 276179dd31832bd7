import pytest

from nooklet.youtube.models import YouTubeError
from nooklet.youtube.ytdlp.download import choose_streams


def picture(height, codec="avc1.64", **rest):
    extension = "webm" if codec.startswith("vp") else "mp4"
    named = {"format_id": f"{height}{codec[:3]}", "ext": extension, "height": height}
    return named | {"vcodec": codec, "acodec": "none"} | rest


def sound(name, codec="mp4a.40.2", **rest):
    extension = "m4a" if codec.startswith("mp4a") else "webm"
    return {"format_id": name, "ext": extension, "vcodec": "none", "acodec": codec} | rest


def whole(height, **rest):
    return picture(height) | {"format_id": f"{height}whole", "acodec": "mp4a.40.2"} | rest


AAC, OPUS = sound("aac"), sound("opus", "opus")
USUAL = [
    {"format_id": "storyboard", "vcodec": "none", "acodec": "none", "height": 90},
    *(AAC, OPUS, whole(360), picture(720), picture(720, "vp9"), picture(1080), picture(1080, "av01.0")),
    *(whole(1080, protocol="m3u8_native"), picture(2160, "vp9"), picture(4320, "av01.0")),
]


@pytest.mark.parametrize(
    ("formats", "profile", "taken"),
    [
        (USUAL, "mp4-720p", "720avc aac mp4"),
        (USUAL, "mp4-1080p", "1080avc aac mp4"),
        (USUAL, "mp4-2160p", "2160vp9 aac mp4"),
        (USUAL, "best", "4320av0 opus webm"),
        ([OPUS, picture(720)], "best", "720avc opus mkv"),
        ([AAC, picture(1280, width=720), picture(1920, width=1080)], "mp4-1080p", "1920avc aac mp4"),
        ([AAC, picture(1080), picture(2160)], "mp4-720p", "1080avc aac mp4"),
        ([AAC, picture(360), picture(720, preference=-10)], "mp4-720p", "360avc aac mp4"),
        ([AAC, picture(360), whole(720)], "mp4-720p", "720whole mp4"),
        ([whole(360), whole(720), whole(2160), picture(1080)], "mp4-1080p", "720whole mp4"),
        ([picture(720)], "mp4-1080p", "720avc mp4"),
        ([whole(360, ext="webm", vcodec="vp8", acodec="vorbis")], "mp4-720p", "360whole webm"),
        ([{"format_id": "a", "ext": "mp4"}, {"format_id": "b", "ext": "mp4"}], "mp4-720p", "b mp4"),
    ],
)
def test_a_profile_takes_the_best_that_it_allows(formats, profile, taken):
    choice = choose_streams(formats, profile)
    assert [*(each["format_id"] for each in choice.streams), choice.container] == taken.split()


@pytest.mark.parametrize("language", ["es", None])
def test_the_original_sound_beats_a_dub_with_a_better_codec(language):
    formats = [
        sound("original", "opus", language="es-US", language_preference=10),
        sound("described", language="es-desc", language_preference=-10),
        sound("dub", language="en", language_preference=5),
        picture(720),
        whole(1080, language="en"),
    ]
    choice = choose_streams(formats, "mp4-1080p", language)
    assert [each["format_id"] for each in choice.streams] == ["720avc", "original"]


def test_the_size_is_unknown_without_the_pictures():
    assert choose_streams([AAC | {"filesize": 5}, picture(720)], "best").size is None
    assert choose_streams([AAC | {"filesize": 5}, picture(720, filesize_approx=70)], "best").size == 75


def test_sound_alone_is_no_video():
    with pytest.raises(YouTubeError, match="picture"):
        choose_streams([AAC], "best")
