import os
import shutil
import socket
import struct
import subprocess

import pytest

from nooklet.library import ffprobe
from nooklet.releases.qualities import AudioTrack, MediaInfo
from nooklet.runtime.faults import InfrastructureFault
from tests.support.videos import made_by_ffmpeg, real_video

PICTURE = ("-f", "lavfi", "-i", "color=size=64x36:duration=1")
SOUND = ("-f", "lavfi", "-i", "sine=duration=1")


@pytest.fixture
def inspect(tmp_path):
    def inspect(content, name="video.mkv"):
        (tmp_path / name).write_bytes(content)
        return ffprobe.read_media_info(tmp_path / name)

    return inspect


@pytest.mark.parametrize(("extension", "container"), [("mkv", "matroska"), ("mp4", "mp4")])
def test_every_fact_is_read(inspect, extension, container):
    content = real_video(
        seconds=600, title="Thaw", picture=(1920, 800), audio=("ger", None), container=extension
    )
    assert inspect(content) == MediaInfo(
        len(content),
        pytest.approx(600, abs=0.1),
        "Thaw",
        1920,
        800,
        container,
        "h264",
        "sdr",
        (AudioTrack("aac", 2, "de"), AudioTrack("aac", 2, None)),
    )


@pytest.mark.parametrize(("extension", "container"), [("webm", "matroska"), ("avi", "avi"), ("wmv", "asf")])
def test_other_containers_are_read(inspect, extension, container):
    found = inspect(real_video(seconds=600, picture=(320, 180), audio=(None,), container=extension))
    assert (found.container, found.seconds) == (container, pytest.approx(600, rel=0.11))


def test_language_tags_become_codes_and_junk_is_no_tag(inspect):
    codes = {"fre": "fr", "fra": "fr", "pt-BR": "pt", "nob": "no", "cmn": "zh", "yue": "yue", "Russian": "ru"}
    codes |= dict.fromkeys(["und", "mul", "zxx", "mis", "qaa", "unk", "original", "???"])
    found = inspect(real_video(picture=(64, 36), audio=tuple(codes)))
    assert [track.language for track in found.audio] == list(codes.values())


def test_commentary_and_description_are_told_by_disposition_or_title(inspect):
    marks = [
        ("-metadata", "title=Surround 5.1 (no ads)", "main"),
        ("-metadata", "title=Director's Commentary", "commentary"),
        ("-metadata", "title=English (Audio Description)", "description"),
        ("-metadata", "title=English [AD]", "description"),
        ("-disposition", "comment", "commentary"),
        ("-disposition", "visual_impaired", "description"),
    ]
    options = ["-map", "0"]
    for number, (option, value, _) in enumerate(marks):
        options += ["-map", "1", f"{option}{':s' * (option == '-metadata')}:a:{number}", value]
    found = inspect(made_by_ffmpeg("a.mkv", *PICTURE, *SOUND, *options))
    assert [track.role for track in found.audio] == [role for *_, role in marks]


def test_subtitle_languages_are_listed_once(inspect, tmp_path):
    (words := tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nHello\n")
    options = ["-map", "0"]
    for number, language in enumerate(["eng", "dut", "eng", "und"]):
        options += ["-map", "1", f"-metadata:s:s:{number}", f"language={language}"]
    assert inspect(made_by_ffmpeg("a.mkv", *PICTURE, "-i", words, *options)).subtitles == ("en", "nl")


def test_cover_art_is_not_the_picture(inspect):
    cover = (
        "-f",
        "lavfi",
        "-i",
        "color=size=600x900:duration=0.04",
        "-map",
        "0",
        "-map",
        "1",
        "-c:v:0",
        "mjpeg",
    )
    as_track = made_by_ffmpeg("a.mkv", *PICTURE, *cover[:4], "-map", "1", "-map", "0", *cover[-2:])
    assert inspect(as_track).picture == "64\N{MULTIPLICATION SIGN}36"
    assert not inspect(made_by_ffmpeg("a.mp4", *SOUND, *cover, "-disposition:v", "attached_pic")).is_video


def test_a_turned_picture_is_measured_as_it_is_shown_and_keeps_its_class(inspect):
    content = bytearray(real_video(container="mp4"))
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
    found = inspect(content)
    assert (found.width, found.height, found.resolution) == (1080, 1920, 1080)


@pytest.mark.parametrize(
    ("transfer", "expected"), [("bt709", "sdr"), ("smpte2084", "hdr10"), ("arib-std-b67", "hlg")]
)
def test_dynamic_range_follows_the_transfer(inspect, transfer, expected):
    assert inspect(made_by_ffmpeg("a.mkv", *PICTURE, "-color_trc", transfer)).dynamic_range == expected


def inserted(mp4, at, addition, *boxes):
    """An MP4 with its index last, in which `boxes` have grown to hold `addition`."""
    content = bytearray(mp4)
    for box in boxes:
        size_at = content.rindex(box, 0, at) - 4
        struct.pack_into(
            ">I", content, size_at, int.from_bytes(content[size_at : size_at + 4]) + len(addition)
        )
    return content[:at] + addition + content[at:]


@pytest.mark.parametrize(
    ("profile", "compatibility", "expected"),
    [
        (5, 0, "dolby_vision"),
        (7, 6, "dolby_vision_hdr"),
        (8, 1, "dolby_vision_hdr"),
        (8, 2, "dolby_vision_sdr"),
        (8, 4, "dolby_vision_hdr"),
    ],
)
def test_dolby_vision_is_told_by_its_base_layer(inspect, tmp_path, profile, compatibility, expected):
    mp4 = real_video(picture=(64, 36), container="mp4")
    record = struct.pack(">I4sBBHB19x", 32, b"dvcC", 1, 0, profile << 9 | 0b110_101, compatibility << 4)
    boxes = (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1")
    assert inspect(inserted(mp4, mp4.rindex(b"avcC") - 4, record, *boxes), "a.mp4").dynamic_range == expected


def test_a_length_that_is_only_guessed_from_the_bitrate_is_unknown(inspect):
    found = inspect(made_by_ffmpeg("a.mkv", *PICTURE, *SOUND, "-c:a", "ac3", "-live", "1"))
    assert (found.is_video, found.seconds) == (True, None)


@pytest.mark.parametrize(("container", "is_readable"), [("mkv", True), ("mp4", False)])
def test_a_video_that_is_cut_short_says_so_even_if_it_cannot_be_read(inspect, container, is_readable):
    found = inspect(real_video(size=90_000, container=container)[:30_000])
    assert (found.is_cut_short, found.is_video) == (True, is_readable)


def test_a_report_beyond_the_bound_is_not_read(inspect, monkeypatch):
    monkeypatch.setattr(ffprobe, "_MAX_OUTPUT", 5000)
    assert not inspect(real_video(title="long " * 2000)).is_video


PLAYLISTS = {
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
    "concat": "ffconcat version 1.0\nfile '{}'\n",
    "dash": '<MPD xmlns="urn:mpeg:dash:schema:mpd:2011" profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"'
    ' type="static" mediaPresentationDuration="PT1S"><Period><AdaptationSet mimeType="video/mp4">'
    '<Representation id="1"><BaseURL>{}</BaseURL></Representation></AdaptationSet></Period></MPD>',
}


@pytest.fixture
def trap(tmp_path, monkeypatch):
    """Opening this pipe waits for a writer, so whatever opens it runs into the deadline."""
    monkeypatch.setattr(ffprobe, "TIMEOUT", 15)
    os.mkfifo(tmp_path / "other.mp4")
    return tmp_path / "other.mp4"


@pytest.mark.parametrize("playlist", PLAYLISTS.values(), ids=PLAYLISTS)
def test_a_playlist_under_a_videos_name_reaches_no_other_file_or_host(inspect, trap, playlist):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for target in (trap.name, trap, f"http://127.0.0.1:{listener.getsockname()[1]}/a.mp4"):
            for name in ("a.mkv", "a.mp4", "a.avi"):
                assert not inspect(playlist.format(target).encode(), name).is_video
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_an_mp4_whose_data_lies_in_another_file_does_not_open_it(inspect, trap):
    mp4, path = real_video(picture=(64, 36), container="mp4"), b"/x/" + trap.name.encode() + b"\0"
    alias = struct.pack(">130xhh16xhh", 1, 1, 2, len(path)) + path + bytes(len(path) % 2) + b"\xff\xff\0\0"
    reference = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
    boxes = (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref")
    content = inserted(mp4, mp4.rindex(b"url ") - 4, reference, *boxes)

    assert inspect(content, "a.mp4").size == len(content)

    with pytest.raises(
        subprocess.TimeoutExpired
    ):  # the reference is real: when allowed to, ffprobe follows it
        subprocess.run(["ffprobe", "-v", "quiet", "-enable_drefs", "1", trap.with_name("a.mp4")], timeout=1)


def test_a_file_that_goes_just_before_ffprobe_opens_it_is_not_called_no_video(inspect, tmp_path, monkeypatch):
    content, script = real_video(), tmp_path / "ffprobe"
    script.write_text(f'#!/bin/sh\nmv video.mkv away\nexec {shutil.which("ffprobe")} "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(InfrastructureFault, match="no such file"):
        inspect(content)
