"""yt-dlp's own YouTube extractors, which the loopback site replaces elsewhere. No request leaves the test."""

import io
import json
from urllib.parse import urlsplit

import pytest
from yt_dlp.networking import Response
from yt_dlp.networking.exceptions import HTTPError, TransportError, UnsupportedRequest
from yt_dlp.networking.impersonate import ImpersonateRequestHandler, ImpersonateTarget

from nooklet.demo.youtube import ERRORS
from nooklet.youtube.addresses import SITE, parse
from nooklet.youtube.models import Cue, Obstacle, YouTubeError
from nooklet.youtube.ytdlp import download, extraction
from nooklet.youtube.ytdlp.session import YtDlpSession, classify_exception

VIDEO, CHANNEL = "aaaaaaaaaaA", f"UC{'a' * 22}"
DETAILS = {"videoId": VIDEO, "title": "Dawn", "lengthSeconds": "4", "channelId": CHANNEL}
COOKIES = "# Netscape HTTP Cookie File\n" + "".join(
    f".youtube.com\tTRUE\t/\tTRUE\t0\t{name}\tmade-up-cookie\n" for name in ("LOGIN_INFO", "SAPISID")
)


class CannedRH(ImpersonateRequestHandler):
    """In place of all of yt-dlp's ways to the network. `answer` gets a path, and gives a body or a status."""

    _SUPPORTED_URL_SCHEMES = _SUPPORTED_PROXY_SCHEMES = _SUPPORTED_FEATURES = None

    def __init__(self, answer, **options):
        super().__init__(**options)
        self.answer, self.impersonated = answer, []

    def _check_extensions(self, extensions):
        super()._check_extensions(extensions)
        if "impersonate" in extensions and not self.supported_targets:  # as without curl_cffi
            raise UnsupportedRequest("Unsupported extensions: impersonate")
        extensions.clear()

    def _send(self, request):
        path = urlsplit(request.url).path
        self.impersonated += [path] if "impersonate" in request.extensions else []
        body = self.answer(path)
        if isinstance(body, int):
            raise HTTPError(Response(io.BytesIO(), request.url, {}, body))
        text = body if isinstance(body, str) else json.dumps(body)
        return Response(io.BytesIO(text.encode()), request.url, {})


@pytest.fixture
def session_with(tmp_path):
    def make(answer, cookies=None):
        session = YtDlpSession(tmp_path, cookies)
        director = session._ydl._request_director
        session.network = CannedRH(answer, logger=director.logger)
        director.handlers = {"Canned": session.network}
        return session

    return make


def page(data, player=None):
    settings = {"PLAYER_JS_URL": "/s/player/0123abcd/player_ias.vflset/en_US/base.js", "STS": 20000}
    settings["INNERTUBE_CONTEXT"] = {"client": {"clientName": "WEB", "clientVersion": "2"}}
    return (
        f"<script>ytcfg.set({json.dumps(settings)});var ytInitialData = {json.dumps(data)};</script>"
        f"<script>var ytInitialPlayerResponse = {json.dumps(player or {})};</script>"
    )


def playing(player):
    def answer(path):
        if path == "/api/timedtext":
            return "WEBVTT\n\n00:00.000 --> 00:01.000\nbuenos días\n"
        return player if path.endswith("/v1/player") else page({"contents": {"any": 1}}, player)

    return answer


def refusing(reason, status="UNPLAYABLE", **details):
    return playing(
        {"playabilityStatus": {"status": status, "reason": reason}, "videoDetails": DETAILS | details}
    )


def refusal_of(session):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        extraction.look_up_video(session, VIDEO)
    return (
        raised.value if isinstance(raised.value, YouTubeError) else classify_exception(raised.value, "video")
    )


@pytest.mark.parametrize(
    "name", ["rate_limit", "bot_check", "private", "members", "age", "region", "removed", "removed_bare"]
)
def test_youtubes_reason_survives_what_the_extractor_adds(session_with, name):
    assert name.startswith(refusal_of(session_with(refusing(ERRORS[name]))).obstacle)


def unplugged(_path):
    raise TransportError("[Errno 101] Network is unreachable")


@pytest.mark.parametrize(
    ("answer", "obstacle"),
    [
        (unplugged, Obstacle.NETWORK),
        (lambda _: 403, Obstacle.NETWORK),
        (lambda _: 429, Obstacle.RATE_LIMIT),
        (refusing("", videoId="another-one"), Obstacle.BOT_CHECK),
    ],
)
def test_an_outage_or_a_block_is_waited_out(session_with, answer, obstacle):
    assert refusal_of(session_with(answer)).obstacle is obstacle


def test_cookies_that_youtube_has_ended_are_named_as_the_cause(session_with):
    def signing_out(path):
        session._ydl.cookiejar.clear()
        return refusing(ERRORS["members"])(path)

    refusal = refusal_of(session := session_with(signing_out, COOKIES))
    assert (refusal.obstacle, "export them again" in str(refusal)) == (Obstacle.OTHER, True)


def test_a_premiere_keeps_its_title(session_with):
    session = session_with(refusing(ERRORS["upcoming"], "LIVE_STREAM_OFFLINE", isUpcoming=True))
    _, details = extraction.look_up_video(session, VIDEO)
    assert (details.title, details.obstacle) == ("Dawn", Obstacle.UPCOMING)


@pytest.mark.parametrize("can_impersonate", [False, True])
def test_streams_and_captions_are_chosen_from_its_offer(session_with, monkeypatch, can_impersonate):
    def stream(itag, kind, **more):
        return {"itag": itag, "url": f"https://media.invalid/{itag}", "mimeType": kind, **more}

    streams = [
        stream(137, 'video/mp4; codecs="avc1.640028"', width=1920, height=1080),
        stream(248, 'video/webm; codecs="vp9"', width=1920, height=1080),
        stream(313, 'video/webm; codecs="vp9"', width=3840, height=2160),
        stream(140, 'audio/mp4; codecs="mp4a.40.2"'),
        stream(251, 'audio/webm; codecs="opus"'),
    ]
    track = {"baseUrl": f"{SITE}/api/timedtext?lang=es", "vssId": "a.es", "kind": "asr"}
    offered = [{"languageCode": code, "languageName": {"simpleText": code}} for code in ("en", "es")]
    tracks = {"captionTracks": [track], "translationLanguages": offered}
    player = {
        "playabilityStatus": {"status": "OK"},
        "videoDetails": DETAILS,
        "microformat": {"playerMicroformatRenderer": {"uploadDate": "2023-11-15T04:00:00-08:00"}},
        "streamingData": {"adaptiveFormats": streams},
        "captions": {"playerCaptionsTracklistRenderer": tracks},
    }
    if can_impersonate:
        monkeypatch.setattr(CannedRH, "_SUPPORTED_IMPERSONATE_TARGET_MAP", {ImpersonateTarget("chrome"): ""})
    session = session_with(playing(player))

    video, details = extraction.look_up_video(session, VIDEO)
    choice = download.choose_streams(session.formats(video), "mp4-1080p")
    fetched = extraction.fetch_captions(session, VIDEO)

    assert (details.published_at, details.obstacle) == (1_700_049_600, None)
    assert [each["format_id"] for each in choice.streams] == ["137", "140"]
    assert (fetched.language, fetched.cues) == ("es", (Cue(0, 1, "buenos días"),))
    assert session.network.impersonated == ["/api/timedtext"] * can_impersonate


def tab(name, content, **more):
    link = {"commandMetadata": {"webCommandMetadata": {"url": f"/channel/{CHANNEL}/{name}"}}}
    shown = {"title": name, "selected": True, "endpoint": link, "content": content}
    return {"contents": {"twoColumnBrowseResultsRenderer": {"tabs": [{"tabRenderer": shown}]}}, **more}


@pytest.mark.parametrize("first_tab", ["videos", "featured"])
def test_a_channel_is_listed_from_its_videos_tab_or_else_from_its_uploads(session_with, first_tab):
    video = {"videoId": VIDEO, "title": {"simpleText": "Dawn"}, "lengthText": {"simpleText": "1:04"}}
    video["publishedTimeText"] = {"simpleText": "2 days ago"}
    grid = {"richGridRenderer": {"contents": [{"richItemRenderer": {"content": {"videoRenderer": video}}}]}}
    about = {"channelMetadataRenderer": {"title": "Heron", "externalId": CHANNEL}}
    owner = {"text": "Heron", "navigationEndpoint": {"browseEndpoint": {"browseId": CHANNEL}}}
    playlist = tab(
        "",
        grid,
        metadata={"playlistMetadataRenderer": {"title": "Uploads from Heron"}},
        header={"playlistHeaderRenderer": {"ownerText": {"runs": [owner]}}},
    )
    channel = tab(first_tab, grid if first_tab == "videos" else {}, metadata=about)

    def answer(path):
        return playlist if path.endswith("/v1/browse") else page(playlist if path == "/playlist" else channel)

    uploads = []
    listing = extraction.list_uploads(
        session_with(answer), parse(f"{SITE}/channel/{CHANNEL}"), 9, uploads.extend
    )

    assert (listing.id, listing.title) == (CHANNEL, "Heron")
    assert [(each.id, each.title, each.seconds) for each in uploads] == [(VIDEO, "Dawn", 64)]
    assert uploads[0].published_at
