"""What Nooklet assumes of yt-dlp. Each extractor here is a stand-in, so nothing reaches YouTube."""

import inspect
import json
import re
import sysconfig
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yt_dlp
from yt_dlp.extractor.common import InfoExtractor
from yt_dlp.extractor.youtube import YoutubeIE, YoutubeTabIE
from yt_dlp.utils import OnDemandPagedList

from nooklet.youtube.addresses import SITE, video_url
from nooklet.youtube.models import Obstacle
from nooklet.youtube.ytdlp import session as sessions
from nooklet.youtube.ytdlp.session import YtDlpSession, classify_exception

COOKIES = "# Netscape HTTP Cookie File\n.youtube.com\tTRUE\t/\tTRUE\t0\tSID\tcontract-cookie\n"


@pytest.fixture
def session(tmp_path):
    return YtDlpSession(tmp_path / "cache", COOKIES)


def extract(session, answer):
    """What the session makes of an extractor that calls `answer` with itself."""

    class StandInIE(InfoExtractor):
        _VALID_URL = r".*"

        def _real_extract(self, url):
            return answer(self)

    session._ydl._ies.clear()
    session._ydl.add_info_extractor(StandInIE())
    return session.extract("stand-in:page")


def test_it_knows_each_option_and_takes_cookies_from_memory(session):
    source = "".join(inspect.getsource(each) for each in (yt_dlp.YoutubeDL, yt_dlp.downloader.FileDownloader))
    source += inspect.getsource(yt_dlp.downloader.fragment)

    assert [
        name for name in [*sessions._OPTIONS, "logger", "cachedir"] if not re.search(rf"\b{name}:", source)
    ] == []
    assert re.match(r"\d{4}\.\d\d\.\d\d", session.version)
    assert session._ydl.cookiejar.get_cookie_header(SITE) == "SID=contract-cookie"


def test_it_finds_its_javascript_runtime_and_its_scripts(session):
    version, path = session.runtime()

    assert re.match(r"\d+\.\d+", version)
    assert Path(path).is_file()
    assert yt_dlp.dependencies.yt_dlp_ejs


@pytest.mark.parametrize(("version", "is_usable"), [("99.0.0", True), ("1.0.0", False), (None, False)])
def test_it_says_whether_it_can_use_a_deno(session, tmp_path, monkeypatch, version, is_usable):
    monkeypatch.setattr(sysconfig, "get_path", lambda _: str(tmp_path / "scripts"))
    monkeypatch.setenv("PATH", str(tmp_path))
    if version:
        (tmp_path / "deno").write_text(f"#!/bin/sh\necho deno {version}\n")
        (tmp_path / "deno").chmod(0o755)

    assert session.runtime() == ((version, str(tmp_path / "deno")) if is_usable else ())


def test_nooklet_uses_no_private_part_of_it():
    source = Path(inspect.getfile(YtDlpSession)).read_text()

    assert re.findall(r"(?:_ydl|yt_dlp[\w.]*)(?:\.| import .*\b)_(?!_)\w+", source) == []


def test_youtubes_extractors_take_our_addresses_and_use_the_words_that_we_look_for():
    source = "".join(path.read_text() for path in Path(inspect.getfile(YoutubeIE)).parent.glob("*.py"))
    arguments = ("_configuration_arg('approximate_date'", "'translated_subs'")
    warnings = ("does not have a {", "Incomplete data received", "Unable to download API page")
    warnings += ("cookies are no longer valid", "IP is likely being blocked")
    fields = ("ORIGINAL_LANG_VALUE = 10", "DEFAULT_LANG_VALUE = 5", "-orig'", "'post_live'", "'media_type'")

    assert [words for words in (*arguments, *warnings, *fields) if words not in source] == []
    assert (YoutubeIE.suitable(video_url("a" * 11)), YoutubeIE.ie_key()) == (True, "Youtube")
    assert (YoutubeTabIE.suitable(f"{SITE}/@heron/videos"), YoutubeTabIE.ie_key()) == (True, "YoutubeTab")
    assert YoutubeTabIE.suitable(f"{SITE}/playlist?list=PL{'a' * 16}")


def test_a_playlists_entries_come_only_when_they_are_asked_for(session):
    asked = []

    def page(number):
        asked.append(number)
        return [{"id": "a"}, {"id": "b"}] if number == 0 else []

    playlist = extract(session, lambda it: it.playlist_result(OnDemandPagedList(page, 2), "list"))

    assert asked == []
    assert [entry["id"] for entry in session.entries(playlist)] == ["a", "b"]


def test_the_reason_for_having_no_formats_is_a_warning(session):
    def answer(extractor):
        extractor.raise_no_formats("Premieres in 3 hours", expected=True)
        return {"id": "a", "title": "Soon"}

    assert extract(session, answer)["title"] == "Soon"
    assert "Premieres in 3 hours" in session.warnings[0]


def test_an_extractors_error_keeps_its_words(session):
    def answer(_):
        raise yt_dlp.utils.ExtractorError("Video unavailable", video_id="a", expected=True)

    with pytest.raises(yt_dlp.utils.DownloadError) as caught:
        extract(session, answer)

    assert classify_exception(caught.value, "video").obstacle is Obstacle.REMOVED


def test_formats_come_from_the_worst_to_the_best_with_their_protocol(session, youtube):
    offered = [{"format_id": str(n), "url": f"{youtube.url}/{n}.mp4", "height": n} for n in (720, 1080, 360)]

    formats = session.formats(extract(session, lambda _: {"id": "a", "title": "A", "formats": offered}))

    assert [(each["height"], each["protocol"]) for each in formats] == [(n, "http") for n in (360, 720, 1080)]


def test_a_wish_to_impersonate_is_met_or_dropped(session, youtube):
    assert session.read(f"{youtube.url}/pictures/a/16x9.jpg", 3, impersonate=True) == b"\xff\xd8\xff"


def test_a_transfer_continues_its_part_file_and_tells_its_progress(session, youtube, tmp_path):
    video = youtube.add_channel("heron", "Heron").upload("Dawn", single_file="mp4", heights=(360,))
    page = json.loads(
        session.read(f"{youtube.url}/page?{urlencode({'url': video.url, 'start': 0})}", 1 << 20)
    )
    [stream] = [
        each for each in session.formats(extract(session, lambda _: page["info"])) if each["ext"] == "mp4"
    ]
    whole, heard = session.read(stream["url"], 1 << 24), []
    (tmp_path / "stream.part").write_bytes(whole[:1000])
    session.on_progress(heard.append)

    session.transfer({"id": video.id} | stream, tmp_path / "stream")

    assert (tmp_path / "stream").read_bytes() == whole
    assert youtube.asked[-1].range.startswith("bytes=1000-")
    assert (heard[0]["status"], heard[0]["downloaded_bytes"] > 1000) == ("downloading", True)
    assert (heard[-1]["status"], heard[-1]["total_bytes"]) == ("finished", len(whole))
