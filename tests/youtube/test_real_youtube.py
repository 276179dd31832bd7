"""For maintainers: `pytest -m real_youtube`. CI does not run it."""

import time

import pytest

from nooklet.actors.configuration import Configuration
from nooklet.actors.youtube.runner import YtDlpRunner
from nooklet.library.ffprobe import read_media_info
from nooklet.settings import load_settings
from nooklet.store.connection import open_store
from nooklet.youtube.addresses import parse

CHANNEL, VIDEO = "@jawed", "jNQXAC9IVRw"  # YouTube's first video, which lasts 19 seconds


@pytest.mark.real_youtube
@pytest.mark.timeout(600)
async def test_youtube_itself_gives_a_listing_pictures_captions_and_a_video(tmp_path):
    async def approve(details):
        assert time.gmtime(details.published_at)[:2] == (2005, 4)
        return details.obstacle is None

    settings = load_settings({"NOOKLET_DATA_DIR": str(tmp_path / "data")})
    with open_store(settings.data_dir, time.time) as store:
        runner = YtDlpRunner(store, Configuration(store, settings))

        listing = await runner.list(parse(CHANNEL))
        [upload] = [each for each in listing.uploads if each.id == VIDEO]
        assert listing.id.startswith("UC")
        for url in (listing.picture_url, upload.picture_url):
            assert (await runner.picture(url)).startswith(b"\xff\xd8")

        captions = await runner.captions(VIDEO)
        assert captions.language == "en"
        assert "elephants" in " ".join(cue.text for cue in captions.cues)

        path = await runner.download(VIDEO, "mp4-720p", tmp_path / "work", approve, lambda _: None)
        assert path.suffix == ".mp4"
        assert read_media_info(path).seconds == pytest.approx(19, abs=1)
