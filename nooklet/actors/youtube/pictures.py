"""Thumbnails and avatars, as JPEG."""

import subprocess

import trio

from nooklet.services import http
from nooklet.youtube.facts import Obstacle, Refusal

MOST_BYTES = 16 << 20
_MOST_PIXELS = 40_000_000
_SECONDS = 60.0
_JPEG = b"\xff\xd8\xff"
_CONVERT = [
    *("ffmpeg", "-v", "quiet", "-protocol_whitelist", "pipe", "-max_pixels", str(_MOST_PIXELS)),
    *("-format_whitelist", "webp_pipe,png_pipe,gif,gif_pipe,bmp_pipe,mov", "-i", "pipe:0"),
    *("-frames:v", "1", "-pix_fmt", "yuvj420p", "-q:v", "3", "-f", "mjpeg", "pipe:1"),
]


async def fetch(url: str) -> bytes:
    if not url.startswith(("http://", "https://")):
        raise Refusal(Obstacle.OTHER, "The picture's address is not an http or https one.")
    try:
        async with await http.new_client(follow_redirects=True) as client:
            response, data = await http.fetch(client, url, time_limit=_SECONDS, largest=MOST_BYTES)
    except http.NoReply as error:
        obstacle = Obstacle.OTHER if isinstance(error, http.Oversized) else Obstacle.NETWORK
        raise Refusal(obstacle, f"The picture did not come: {error}.") from None
    if (status := response.status_code) != 200:
        obstacle = (
            Obstacle.RATE_LIMIT if status == 429 else Obstacle.NETWORK if status >= 500 else Obstacle.OTHER
        )
        raise Refusal(obstacle, f"The picture did not come: YouTube answered {status}.")
    return data if data.startswith(_JPEG) else await _converted(data)


async def _converted(picture: bytes) -> bytes:
    try:
        with trio.fail_after(_SECONDS):
            result = await trio.run_process(
                _CONVERT, stdin=picture, capture_stdout=True, stderr=subprocess.DEVNULL, check=False
            )
    except OSError:
        raise Refusal(Obstacle.OTHER, "Converting the picture needs ffmpeg: install it.") from None
    except trio.TooSlowError:
        raise Refusal(Obstacle.OTHER, f"ffmpeg did not convert the picture in {_SECONDS:g} s.") from None
    if result.returncode or not result.stdout.startswith(_JPEG):
        raise Refusal(
            Obstacle.OTHER, f"What YouTube sent is not a picture, or has over {_MOST_PIXELS:,} pixels."
        )
    return result.stdout
