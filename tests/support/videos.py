"""Small real videos of any length and picture. ffmpeg runs once for each kind."""

import functools
import random
import subprocess
import tempfile
from pathlib import Path

_VOID = b"\xec\x01"  # a Matroska element that players skip; seven bytes of length follow
_SEGMENT = bytes.fromhex("18538067")
_H264 = ("-c:v", "libx264", "-preset", "ultrafast", "-threads", "1", "-c:a", "aac")
_CODECS = {
    "webm": ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", "8", "-c:a", "libopus"),
    "wmv": ("-c:v", "wmv2", "-c:a", "wmav2"),
}


def real_video(
    seed=0, *, seconds=55 * 60, size=20_000, title=None, picture=(1920, 1080), audio=(), container="mkv"
):
    """A video of about `size` bytes, or the least that it can be, unlike that of any other seed.

    `title` goes inside it. `audio` has a language tag for each track, or None for one with no tag.
    `container` is an extension: mkv, webm, mp4, m4v, mov, avi or wmv. In all but the last, the filling
    lies inside the container, so any shorter slice is a video that is cut short.
    """
    video = _render(seconds, title, tuple(picture), tuple(audio), container)
    filling = random.Random(seed).randbytes(max(size - len(video) - 9, 16))
    if container in ("mkv", "webm"):
        start = video.index(_SEGMENT) + 12
        content = video[start:] + _VOID + len(filling).to_bytes(7) + filling
        return video[: start - 7] + len(content).to_bytes(7) + content
    if container in ("mp4", "m4v", "mov"):
        index = video.rindex(b"moov") - 4
        return video[:index] + (len(filling) + 9).to_bytes(4) + b"free\0" + filling + video[index:]
    if container == "avi":
        content = video[8:] + b"JUNK" + (len(filling) + 1).to_bytes(4, "little") + b"\0" + filling
        return b"RIFF" + len(content).to_bytes(4, "little") + content
    return video + filling[:16]  # with much more, ffprobe doubts the length


def made_by_ffmpeg(name, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *arguments, name], cwd=folder, check=True)
        return Path(folder, name).read_bytes()


@functools.cache
def _render(seconds, title, picture, audio, container):
    """Two frames and a moment of sound, so that the length costs nothing. Each run gives the same bytes."""
    frames = f"color=size={picture[0]}x{picture[1]}:rate=2/{seconds}:duration={seconds}"
    inputs, options = ["-f", "lavfi", "-i", frames], ["-map", "0", "-bitexact"]
    if audio:
        inputs += ["-f", "lavfi", "-i", "anullsrc=sample_rate=48000:duration=0.1"]
    for number, language in enumerate(audio):
        options += ["-map", "1", *([f"-metadata:s:a:{number}", f"language={language}"] if language else [])]
    if container == "avi":  # it counts its length in frames, and sound would add a long one
        options += ["-vf", f"fps=10/{seconds}"]
    if title:
        options += ["-metadata", f"title={title}"]
    return made_by_ffmpeg(f"video.{container}", *inputs, *options, *_CODECS.get(container, _H264))
