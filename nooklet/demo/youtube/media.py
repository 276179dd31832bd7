"""Real streams and pictures, made with ffmpeg and kept for the life of the process."""

import functools
import shutil
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path

from nooklet.demo import posters
from nooklet.demo.youtube.content import DemoVideo
from nooklet.runtime import programs

_FFMPEG = Path(shutil.which("ffmpeg") or "ffmpeg")  # a test may take it off Nooklet's PATH later
_PICTURE = {
    "mp4": ["-c:v", "libx264", "-preset", "ultrafast", "-crf", "32", "-g", "5", "-pix_fmt", "yuv420p"],
    "webm": ["-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", "8", "-pix_fmt", "yuv420p"],
}
_SOUND = {"mp4": ["-c:a", "aac", "-b:a", "24k"], "webm": ["-c:a", "libopus", "-b:a", "16k"]}


@dataclass(frozen=True)
class DemoStream:
    """One stream that a demo video offers: picture, sound, or both."""

    container: str
    size: tuple[int, int] | None  # None for sound alone
    language: str | None  # None for a picture alone; "und" if it is not labelled

    @property
    def name(self) -> str:
        return "-".join(filter(None, (self.container, self.size and str(min(self.size)), self.language)))


def streams_of(video: DemoVideo) -> list[DemoStream]:
    def size(height: int) -> tuple[int, int]:
        width = round(height * 8 / 9) * 2
        return (height, width) if video.is_portrait else (width, height)

    language = video.language or "und"
    if video.single_file:
        return [DemoStream(video.single_file, size(video.heights[0]), language)]
    streams = []
    for container, heights in (("mp4", video.heights), ("webm", video.webm_heights)):
        streams += [DemoStream(container, size(height), None) for height in heights]
        streams += [DemoStream(container, None, each) for each in (language, *video.dubs) if heights]
    return streams


def content(video: DemoVideo, stream: DemoStream) -> bytes:
    data = _encode(stream, video.scene if stream.size else "", video.footage_seconds)
    if stream.container != "mp4" or not stream.size:
        return data
    filling = video.id.encode().ljust(video.padding, b"\0")
    return data + struct.pack(">I4s", 8 + len(filling), b"free") + filling


@functools.lru_cache(maxsize=256)
def picture(scene: str, width: int, height: int, extension: str) -> bytes:
    crop = f"crop=iw:iw*{height}/{width}:0:(ih-oh)*0.45,scale={width}:{height}"
    return _ffmpeg(
        scene, ["-i", "scene.png", "-vf", crop, "-q:v", "70" if extension == "webp" else "3"], extension
    )


@functools.lru_cache(maxsize=256)
def _encode(stream: DemoStream, scene: str, seconds: int) -> bytes:
    inputs, outputs = [], ["-t", str(seconds), "-fflags", "+bitexact"]
    if stream.size:
        width, height = stream.size
        window = f"min(iw\\,ih*{width}/{height}):min(ih\\,iw*{height}/{width})"
        pan = f"crop={window}:0:(ih-oh)*(0.2+0.4*t/{seconds}),scale={width}:{height}:flags=bilinear,setsar=1"
        inputs += ["-loop", "1", "-framerate", "2", "-i", "scene.png"]
        outputs += ["-vf", pan, *_PICTURE[stream.container]]
    if stream.language:
        inputs += ["-f", "lavfi", "-i", "sine=220:sample_rate=24000,volume=0.1"]
        outputs += [*_SOUND[stream.container], "-metadata:s:a", f"handler_name={stream.language}"]
    if stream.container == "mp4":
        outputs += ["-movflags", "+faststart"]
    return _ffmpeg(scene, inputs + outputs, stream.container)


def _ffmpeg(scene: str, arguments: list[str], extension: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scene.png").write_bytes(posters.draw(scene))
        arguments = ["-nostdin", "-v", "error", *arguments, f"made.{extension}"]
        result = programs.run(_FFMPEG, arguments, folder=Path(folder), limit=120)
        assert result.code == 0, result.stderr
        return Path(folder, f"made.{extension}").read_bytes()
