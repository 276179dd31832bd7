import functools
import random
import struct

import pytest

from nooklet.usenet.content_checks import find_truncation
from tests.support.archives import MATROSKA, video
from tests.support.videos import made_by_ffmpeg, real_video

FRAGMENTS = "frag_keyframe+empty_moov"
DECLARING = {
    "matroska": ("a.mkv",),
    "webm": ("a.webm", "-c:v", "libvpx", "-deadline", "realtime"),
    "mp4 with its index last": ("a.mp4",),
    "mp4 with its index first": ("a.mp4", "-movflags", "faststart"),
    "mp4 in listed fragments": ("a.mp4", "-movflags", f"{FRAGMENTS}+dash+global_sidx+skip_trailer"),
    "mov": ("a.mov",),
    "avi": ("a.avi",),
    "asf": ("a.wmv",),
    "flv": ("a.flv", "-ar", "44100"),
}
OTHERS = {
    "mp4 in fragments": ("a.mp4", "-movflags", FRAGMENTS),
    "live matroska": ("a.mkv", "-live", "1"),
    "streamed avi": ("a.avi", "-seekable", "0"),
    "streamed asf": ("a.wmv", "-seekable", "0"),
    "mpeg-ts": ("a.ts",),
    "mpeg-ps": ("a.mpg",),
}


@functools.cache
def made(kind):
    name, *options = (DECLARING | OTHERS)[kind]
    sources = ["-f", "lavfi", "-i", "testsrc2=size=160x90:duration=2", "-f", "lavfi", "-i", "sine=duration=3"]
    return made_by_ffmpeg(name, *sources, "-g", "10", *options)


@pytest.fixture
def judge(tmp_path):
    def judge(content):
        (tmp_path / "video").write_bytes(content)
        return find_truncation(tmp_path / "video")

    return judge


@pytest.mark.parametrize("kind", [*DECLARING, *OTHERS])
def test_a_whole_video_passes_whatever_follows_it(judge, kind):
    for padding in (b"", b"\n", bytes(7), bytes(5000), b"Posted by someone", random.Random(0).randbytes(999)):
        assert judge(made(kind) + padding) is None


@pytest.mark.parametrize("kind", DECLARING)
def test_a_video_is_cut_short_wherever_it_ends(judge, kind):
    whole = made(kind)
    for end in random.Random(0).sample(range(6000, len(whole) - 1000), 40):
        assert end <= judge(whole[:end]).min_size <= len(whole)


@pytest.mark.parametrize("container", ["mkv", "mp4", "avi"])
def test_the_tests_own_videos_are_whole_and_can_be_cut(judge, container):
    whole = real_video(size=100_000, container=container, picture=(320, 180))
    assert judge(whole) is None
    assert judge(whole[:90_000])


def test_the_reason_gives_both_sizes(judge):
    found = judge(real_video(size=40_000)[:30_000]).found
    assert found == "its container declares at least 40,000 bytes, and it has 30,000"


def test_an_mp4_that_ends_between_two_boxes_lacks_the_next(judge):
    plain, fragmented = made("mp4 with its index last"), made("mp4 in fragments")
    assert judge(plain[: plain.rindex(b"moov") - 4]).found == "it ends before its index"
    assert judge(fragmented[: fragmented.rindex(b"mdat") - 4]).found == "its last fragment has no data"
    assert judge(fragmented[: fragmented.rindex(b"mdat") + 20])


def test_an_mp4s_last_box_may_run_to_the_end_or_have_a_long_size(judge):
    head, _, data = made("mp4 with its index first").partition(b"mdat")
    assert judge(head[:-4] + bytes(4) + b"mdat" + data) is None
    long = head[:-4] + struct.pack(">I4sQ", 1, b"mdat", 16 + len(data)) + data
    assert judge(long) is None
    assert judge(long[:-1]).min_size == len(long)


def test_an_opendml_avi_needs_all_of_its_chunks(judge):
    first = bytearray(made("avi"))
    second = b"RIFF" + struct.pack("<I", 1004) + b"AVIX" + bytes(1000)
    index = first.index(b"JUNK")  # ffmpeg keeps this room for the index of indexes, and fills it past 1 GB
    first[index : index + 4] = b"indx"
    struct.pack_into("<I", first, index + 12, 1)
    struct.pack_into("<Q", first, index + 32, len(first) + 500)
    assert judge(first + second) is None
    assert judge(first + second[:900])
    assert judge(first)


@pytest.mark.parametrize("kind", ["matroska", "mp4 with its index last", "avi"])
def test_a_video_of_full_size_that_was_never_filled_is_cut_short(judge, kind):
    whole = made(kind)
    assert "zeros" in judge(whole[: len(whole) // 3].ljust(len(whole), b"\0")).found


def test_random_bytes_behind_any_signature_pass(judge):
    signatures = [b"", MATROSKA, b"\0\0\0\x18ftypisom", b"RIFF\xff\xff\xff\0AVI ", b"FLV\x01", b"The free"]
    signatures += [made("matroska")[:40], made("asf")[:16]]
    for signature in signatures:
        for seed in range(150):
            assert judge(video(len(signature) + seed**2 // 8, seed, signature)) is None


@pytest.mark.parametrize("kind", DECLARING)
def test_a_damaged_header_raises_nothing(judge, kind):
    chance = random.Random(0)
    for _ in range(100):
        damaged = bytearray(made(kind)[: chance.choice([300, 10_000])])
        for _ in range(6):
            damaged[chance.randrange(300)] = chance.choice([0, 1, 255, chance.randrange(256)])
        found = judge(damaged)
        assert found is None or found.min_size >= len(damaged)
