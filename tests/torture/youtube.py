"""YouTube sources: a channel whose streams must be merged, and a video that comes as one file."""

import functools
import tempfile
from pathlib import Path

from nooklet.demo.youtube import DemoTrack, media
from nooklet.youtube.ytdlp import download
from tests.torture.jobs import Job, digest
from tests.torture.usenet import made_up_name

_MARCH_5 = 1_709_640_000  # of 2024
_SUBTITLES = b"1\n00:00:00,500 --> 00:00:02,000\nGood morning\n\n"
_HEAD = "<?xml version='1.0' encoding='UTF-8' standalone='yes'?>"


def _upload(rig, number, **traits):
    channel = rig.youtube.add_channel(f"heron{number}", made_up_name(number))
    captions = [DemoTrack("en", [(0.5, 2, "Good morning")])]
    return channel.upload("Dawn", published_at=_MARCH_5, heights=(360,), captions=captions, **traits)


def _job(shape, video, path, url, files):
    files = {f"library/YouTube/{video.channel.title}/{name}": digest(data) for name, data in files.items()}
    return Job(
        shape, video.channel.title, path, {"json": {"url": url}}, "youtube_sources", "completed", files
    )


def _merged(video):
    with tempfile.TemporaryDirectory() as folder:
        streams = {Path(folder, each.name): media.content(video, each) for each in media.streams_of(video)}
        for path, content in streams.items():
            path.write_bytes(content)
        download.merge_streams(list(streams), target := Path(folder, "merged"), "mp4")
        return target.read_bytes()


def _nfo(tag, youtube_id, **fields):
    lines = [f"  <{name}>{text}</{name}>" for name, text in fields.items()]
    unique = f'  <uniqueid type="youtube" default="true">{youtube_id}</uniqueid>'
    return "\n".join([_HEAD, f"<{tag}>", *lines, unique, f"</{tag}>", ""]).encode()


_thumbnail = functools.partial(media.picture, "", 640, 360, "jpg")


def channel(rig, number, chance):
    video = _upload(rig, number)
    show, stem = video.channel, "Season 2024/S2024E030501 - Dawn"
    facts = {"showtitle": show.title, "season": 2024, "episode": 30501, "aired": "2024-03-05", "runtime": 1}
    files = {
        "tvshow.nfo": _nfo("tvshow", show.id, title=show.title, studio="YouTube"),
        "poster.jpg": media.picture(show.id, 240, 240, "jpg"),
        f"{stem}.mp4": _merged(video),
        f"{stem}.nfo": _nfo("episodedetails", video.id, title=video.title, **facts),
        f"{stem}.jpg": _thumbnail(),
        f"{stem}-thumb.jpg": _thumbnail(),
        f"{stem}.en.srt": _SUBTITLES,
    }
    return _job("YouTube channel", video, "/api/channels", show.url, files)


def single(rig, number, chance):
    video = _upload(rig, number, single_file="mp4")
    stem = f"Videos/2024-03-05 - Dawn [{video.id}]"
    [stream] = media.streams_of(video)
    files = {
        f"{stem}.mp4": media.content(video, stream),
        f"{stem}.jpg": _thumbnail(),
        f"{stem}.en.srt": _SUBTITLES,
    }
    return _job("YouTube video", video, "/api/videos", video.url, files)


SOURCES = [channel, single]
