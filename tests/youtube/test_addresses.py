import pytest

from nooklet.runtime.faults import ContentFault
from nooklet.youtube.addresses import parse
from nooklet.youtube.models import SourceAddress

SPELLINGS = {
    ("video", "watch?v=aB3_x-9"): [
        "https://www.youtube.com/watch?v=aB3_x-9",
        "  youtube.com/watch?feature=share&v=aB3_x-9&t=12s#top\n",
        "<HTTP://M.YouTube.com/watch?v=aB3_x-9&list=PL1&index=3>",
        "https://music.youtube.com/watch?v=aB3_x-9&list=RDaB3_x-9",
        "https://www.youtube.com/watch?t=1&amp;v=aB3_x-9",
        "https://www.youtube.com/watch?v=aB3_x-9?si=track",
        "youtu.be/aB3_x-9?si=track",
        "https://youtu.be/aB3_x-9&t=4",
        "\u202awww.youtube.com/shorts/aB3_x-9/\u202c",
        "https://www.youtube.com:443/live/aB3_x-9?feature=shared",
        "//www.youtube-nocookie.com/embed/aB3_x-9",
    ],
    ("playlist", "playlist?list=PL-x_1"): [
        "https://youtube.com/playlist?list=PL-x_1&si=track",
        "https://www.youtube.com/embed/videoseries?list=PL-x_1",
        "m.youtube.com/watch?list=PL-x_1",
    ],
    ("playlist", "playlist?list=RDCLAK5uy_k"): ["https://music.youtube.com/playlist?list=RDCLAK5uy_k"],
    ("channel", "@some.one"): ["@Some.One", "youtube.com/%40some.one/shorts?si=x", "@some.one/videos"],
    ("channel", "@caf%C3%A9"): ["@café", "@cafe\u0301", "https://www.youtube.com/@caf%c3%a9/featured"],
    ("channel", "@%E0%A4%95%E0%A4%BF"): ["@कि"],
    ("channel", "channel/UCaB_1"): ["https://www.youtube.com/channel/UCaB_1/live"],
    ("channel", "c/name"): ["https://www.youtube.com/c/Name/about"],
    ("channel", "user/name"): ["youtube.com/user/name"],
}


@pytest.mark.parametrize(
    ("text", "kind", "rest"), [(text, *meant) for meant, texts in SPELLINGS.items() for text in texts]
)
def test_every_spelling_gives_one_address(text, kind, rest):
    address = SourceAddress(kind, f"https://www.youtube.com/{rest}")
    assert parse(text) == parse(text, kind) == parse(address.url) == address


@pytest.mark.parametrize("text", ["youtube.com/watch?v=abc&list=PL1", "youtu.be/abc?list=PL1"])
def test_a_video_within_a_playlist_is_the_playlist_on_request(text):
    assert parse(text, "playlist").url == "https://www.youtube.com/playlist?list=PL1"


@pytest.mark.parametrize(
    ("text", "kind", "complaint"),
    [
        (" ", None, "Give the address"),
        ("cooking videos", None, "not a YouTube address"),
        ("https://youtube.com.example.org/@name", None, "not a YouTube address"),
        ("https://youtube.com@example.org/@name", None, "not a YouTube address"),
        ("ftp://youtube.com/@name", None, "not a YouTube address"),
        ("https://youtube.com:x/@name", None, "not a YouTube address"),
        ("https://[youtube.com/@name", None, "not a YouTube address"),
        ("youtu.be/a?si=1\nyoutu.be/b", None, "one address at a time"),
        ("https://www.youtube.com/", None, "names no channel"),
        ("https://www.youtube.com/results?search_query=x", None, "names no channel"),
        ("https://www.youtube.com/watch?v=../x", None, "id in that address"),
        (f"youtu.be/{'a' * 65}", None, "id in that address"),
        ("@", None, "only letters"),
        ("@two words", None, "only letters"),
        ("youtube.com/c/..", None, "only letters"),
        ("youtube.com/playlist?list=WL", None, "Watch later"),
        ("youtube.com/watch?v=abc&list=RDabc", "playlist", "mix"),
        ("youtu.be/abc", "playlist", "of a video, not of a playlist"),
        ("@name", "video", "of a channel, not of a video"),
    ],
)
def test_a_refusal_names_the_cause(text, kind, complaint):
    with pytest.raises(ContentFault, match=complaint):
        parse(text, kind)
