"""An extractor that gives the least that yt-dlp allows, as a later yt-dlp or a changed YouTube may."""

import os

from nooklet.demo.youtube import media
from nooklet.youtube.addresses import parse
from nooklet.youtube.models import Cue, ListedVideo

EXTRACTOR = """
from yt_dlp.extractor.common import InfoExtractor
from yt_dlp.utils import OnDemandPagedList

class SparseIE(InfoExtractor):
    _VALID_URL = ".*"

    def _real_extract(self, url):
        if "@moved" in url:
            return self.url_result("https://www.youtube.com/@heron/videos")
        if "@heron" in url:
            page = lambda number: [] if number else [None, self.url_result("https://youtu.be/one")]
            return self.playlist_result(OnDemandPagedList(page, 30))
        subtitles = {"fi": [{"ext": "srt", "data": "1\\n00:00:01,000 --> 00:00:02,000\\nHuomenta\\n"}]}
        return {"id": "one", "url": STREAM, "ext": "mp4", "subtitles": subtitles}
"""


async def test_bare_answers_still_give_a_listing_captions_and_a_video(runner, youtube, tmp_path, monkeypatch):
    async def approve(details):
        return (details.title, details.size, details.published_at) == ("one", None, None)

    video = youtube.add_channel("heron", "Heron").upload("Dawn", single_file="mp4")
    [stream] = media.streams_of(video)
    (folder := tmp_path / "yt_dlp_plugins/extractor").mkdir(parents=True)
    # Under the same name, it hides the site's own plugin.
    (folder / "nooklet_demo.py").write_text(
        f"STREAM = '{youtube.url}/media/{video.id}/{stream.name}'{EXTRACTOR}"
    )
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{os.environ['PYTHONPATH']}")

    listing = await runner.list(parse("@moved"))
    assert (listing.title, listing.uploads) == ("@moved", (ListedVideo(id="one", title="one"),))
    captions = await runner.captions("one")
    assert (captions.language, captions.cues) == ("fi", (Cue(1, 2, "Huomenta"),))
    path = await runner.download("one", "mp4-720p", tmp_path / "7", approve, lambda _: None)
    assert path.read_bytes() == media.content(video, stream)
