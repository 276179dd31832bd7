import pytest

from nooklet.youtube import subtitles
from nooklet.youtube.models import Cue, YouTubeError
from nooklet.youtube.ytdlp import extraction


def offered(*keys, query=""):
    return {key: [{"url": f"{key}{query}"}] for key in keys}


def video(language=None, uploaded=(), automatic=(), **rest):
    return {
        "language": language,
        "subtitles": offered(*uploaded),
        "automatic_captions": offered(*automatic),
    } | rest


DUBBED = [{"language": "en", "language_preference": 5}, {"language": "ja", "language_preference": 10}]


@pytest.mark.parametrize(
    ("info", "taken"),
    [
        (video("es-US", ["en", "es", "es-US"], ["es-orig", "es", "en"]), "es: es-US es es-orig"),
        (video(None, ["en"], ["en", "de-orig", "de"]), "de: de-orig"),
        (video("en", ["en"], ["en-orig", "ja-orig"], formats=DUBBED), "ja: ja-orig"),
        (video(None, ["live_chat", "pt-BR"]), "pt: pt-BR"),
        (video("he", [], ["iw-orig", "en"]), "he: iw-orig"),
        (video("yue", [], ["yue"]), "yue: yue"),
        (video("en", [], automatic_captions=offered("en", query="?tlang=en")), ""),
        (video("es", ["en"], ["en", "es", "es-en"]), ""),
        (video(None, ["en", "fr"]), ""),
        (video(None, ["live_chat"], ["fr"]), ""),
    ],
)
def test_only_the_original_language_is_taken_and_uploaded_comes_first(info, taken):
    found = extraction.candidate_tracks(info)
    language, _, keys = taken.partition(": ")
    assert [(each.language, each.renditions[0]["url"]) for each in found] == [
        (language, key) for key in keys.split()
    ]


@pytest.mark.parametrize(
    "text",
    [
        "1\r\n00:00:01,500 --> 00:00:03,000\r\n{\\an8}<i>1 < 2</i> &amp; 3\r\n42\r\n\r\n"
        "2\r\n00:00:03,000 --> 00:00:04,000\r\n\r\n"
        "3\r\n01:00:00,000 --> 01:00:01,000\r\n7\r\n",
        "WEBVTT\n\nSTYLE\n::cue {}\n\nfirst\n00:01.5 --> 00:03.000 line:0\n<v Ann>1 &lt; 2&nbsp;& 3\n42\n\n"
        "NOTE a remark\nof two lines\n\n"
        "01:00:00.000 --> 01:00:01.000\n<c.yellow>7</c>",
    ],
)
def test_srt_and_webvtt_give_the_same_plain_cues(text):
    assert subtitles.parse(text) == [Cue(1.5, 3, "1 < 2 & 3\n42"), Cue(3600, 3601, "7")]


def test_unrolling_keeps_what_was_really_said_twice():
    rolling = [
        Cue(0, 1, "go"),
        Cue(1, 1.01, "go"),
        Cue(1.01, 2, "go\ngo"),
        Cue(2, 2.01, "go"),
        Cue(9, 10, "go"),
    ]
    assert subtitles.unroll(rolling) == [Cue(0, 1.01, "go"), Cue(1.01, 2.01, "go"), Cue(9, 10, "go")]


def test_unrolled_cues_do_not_overlap():
    assert subtitles.unroll([Cue(0, 4, "a"), Cue(2, 6, "b")]) == [Cue(0, 2, "a"), Cue(2, 6, "b")]


@pytest.mark.parametrize(
    ("length", "count", "words"), [(1, 200_001, "200,000 cues"), (100_001, 1, "100,000 characters")]
)
def test_captions_past_a_limit_are_refused_before_any_cue_is_read(length, count, words, monkeypatch):
    monkeypatch.setattr(subtitles, "Cue", lambda *_: pytest.fail("a cue was read"))
    with pytest.raises(YouTubeError, match=words):
        subtitles.parse("0:00.0 --> 0:01.0\nfirst\n\n" + f"0:01.0 --> 0:02.0\n{'a' * length}\n\n" * count)
