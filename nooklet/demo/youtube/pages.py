"""Renders the demo site's captions, and the dictionaries that yt-dlp's YouTube extractor would give."""

import html
from datetime import UTC, datetime
from typing import Any

from nooklet.demo.youtube import media
from nooklet.demo.youtube.content import (
    ERRORS,
    DemoChannel,
    DemoCollection,
    DemoPlaylist,
    DemoTrack,
    DemoVideo,
)
from nooklet.youtube.addresses import SITE
from nooklet.youtube.models import Cue
from nooklet.youtube.subtitles import as_srt, as_vtt, timestamp

Json = dict[str, Any]

_CODECS = {"mp4": ("avc1.42c028", "mp4a.40.2"), "webm": ("vp9", "opus")}
_RESTRICTIONS = {"private": "private", "subscriber_only": "members", "needs_auth": "age"}
_TRANSLATIONS = ("de", "en", "es", "fr")
_WITHHELD = "There are missing subtitles languages because a PO token was not provided."


def heading(collection: DemoCollection, site: str) -> Json:
    page: Json = {"id": collection.id, "title": collection.title, "description": collection.description}
    if isinstance(collection, DemoChannel):
        pictures = f"{site}/pictures/{collection.id}"
        page["title"] = f"{collection.title} - Videos"
        page["thumbnails"] = [
            {"url": f"{pictures}/240x240.jpg", "width": 240, "height": 240},
            {"url": f"{pictures}/320x320.jpg", "id": "avatar_uncropped", "preference": 1},
            {"url": f"{pictures}/1060x176.jpg", "width": 1060, "height": 176, "preference": -10},
            {"url": f"{pictures}/1280x720.jpg", "id": "banner_uncropped", "preference": -5},
        ]
        return page | _owner(collection)
    assert isinstance(collection, DemoPlaylist)
    page["thumbnails"] = [each for video in collection.videos[:1] for each in _thumbnails(video, site)]
    return page | _owner(collection.channel)


def entry(video: DemoVideo, site: str, *, in_playlist: bool) -> Json:
    """Render a video as a listing has it.

    A channel's tab does not repeat the channel, and in a playlist a Short looks ordinary.
    """
    listed: Json = {"_type": "url", "id": video.id, "url": video.url}
    if video.availability == "private":
        return listed | {"title": "[Private video]"}
    listed |= {
        "title": video.title,
        "duration": video.seconds,
        "timestamp": video.published_at,
        "thumbnails": _thumbnails(video, site),
        "live_status": None if video.live_status == "not_live" else video.live_status,
        "availability": "subscriber_only" if video.availability == "subscriber_only" else None,
    }
    return _without(video, listed | (_owner(video.channel) if in_playlist else {}))


def watch(video: DemoVideo, site: str, *, is_signed_in: bool) -> Json:
    restriction = None if is_signed_in else _RESTRICTIONS.get(video.availability)
    reason = ERRORS["upcoming"] if video.live_status == "is_upcoming" else restriction and ERRORS[restriction]
    info = _owner(video.channel) | {
        "id": video.id,
        "title": video.title,
        "description": video.description,
        "duration": video.seconds,
        "timestamp": video.published_at,
        "upload_date": f"{datetime.fromtimestamp(video.published_at, UTC):%Y%m%d}",
        "release_timestamp": video.starts_at,
        "thumbnails": _thumbnails(video, site),
        "live_status": video.live_status,
        "availability": video.availability,
        "media_type": "short" if video.is_short else "video",
        "formats": [] if reason else [_format(video, each, site) for each in media.streams_of(video)],
    }
    if not reason and not video.withholds_captions:
        info |= _captions(video, site)
    warning = _WITHHELD if video.withholds_captions else None
    return {"info": _without(video, info), "unplayable": reason, "warning": warning}


def _format(video: DemoVideo, stream: media.DemoStream, site: str) -> Json:
    picture_codec, sound_codec = _CODECS[stream.container]
    url = f"{site}/media/{video.id}/{stream.name}"
    described: Json = {
        "format_id": stream.name,
        "url": f"{url}?signature=a1b2c3",
        "ext": "m4a" if stream.container == "mp4" and not stream.size else stream.container,
        "vcodec": picture_codec if stream.size else "none",
        "acodec": sound_codec if stream.language else "none",
        "filesize": len(media.content(video, stream)),
    }
    if stream.size:
        described["width"], described["height"] = stream.size
    if stream.language not in (None, "und"):
        is_original = stream.language == video.language
        described["language"] = stream.language
        described["language_preference"] = 10 if video.dubs and is_original else -1
    if video.fragments:
        described["protocol"] = "http_dash_segments"
        described["fragments"] = [{"url": f"{url}?fragment={n}"} for n in range(video.fragments)]
    return _without(video, described)


def _captions(video: DemoVideo, site: str) -> Json:
    uploaded: Json = {}
    if video.live_status == "was_live":
        uploaded["live_chat"] = [{"ext": "json", "url": f"{SITE}/live_chat"}]
    automatic: Json = {}
    for place, track in enumerate(video.captions):
        own = [{"ext": ext, "url": f"{site}/captions/{video.id}/{place}?fmt={ext}"} for ext in track.formats]
        if not track.automatic:
            uploaded[track.language] = own
            continue
        for code in _TRANSLATIONS:
            automatic.setdefault(code, [each | {"url": f"{each['url']}&tlang={code}"} for each in own])
        automatic[track.language] = automatic[f"{track.language}-orig"] = own
    return {"subtitles": uploaded, "automatic_captions": automatic}


def _thumbnails(video: DemoVideo, site: str) -> list[Json]:
    folder, sizes = f"{site}/pictures/{video.id}", ((160, 90), (640, 360)) if video.picture else ()
    return [{"url": f"{folder}/{w}x{h}.{video.picture}", "width": w, "height": h} for w, h in sizes]


def _owner(channel: DemoChannel | None) -> Json:
    return {"channel": channel.title, "channel_id": channel.id, "uploader": channel.title} if channel else {}


def _without(video: DemoVideo, fields: Json) -> Json:
    return {name: value for name, value in fields.items() if name not in video.omits}


def caption_file(track: DemoTrack, extension: str, translated_to: str | None) -> str:
    mark = f"[{translated_to}] " if translated_to else ""
    plain = [Cue(start, end, mark + text) for start, end, text in track.cues]
    if extension == "srt":
        return as_srt(plain).decode()
    return _rolling(plain) if track.automatic else as_vtt(plain).decode()


def _rolling(plain: list[Cue]) -> str:
    """Render automatic captions.

    Each line comes word by word under the one before, and then stands alone for 10 ms.
    """
    blocks, above = ["WEBVTT\nKind: captions"], " "
    for cue in plain:
        line = html.escape(cue.text, quote=False)
        first, *rest = line.split()
        step = (cue.end - cue.start) / (len(rest) + 1)
        words = "".join(
            f"<{timestamp(cue.start + n * step)}><c> {word}</c>" for n, word in enumerate(rest, 1)
        )
        start, settled, end = map(timestamp, (cue.start, cue.end - 0.01, cue.end))
        blocks.append(f"{start} --> {settled} align:start position:0%\n{above}\n{first}{words}")
        blocks.append(f"{settled} --> {end} align:start position:0%\n{line}\n ")
        above = line
    return "\n\n".join(blocks) + "\n\n"
