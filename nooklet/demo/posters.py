"""Draws posters for the demo's titles: a sun over ranges of hills, as a PNG."""

import colorsys
import functools
import math
import random
import struct
import zlib

WIDTH, HEIGHT = 320, 480
_RANGES = 5

Colour = tuple[float, float, float]


@functools.lru_cache(maxsize=64)
def draw(name: str) -> bytes:
    """Return a PNG that is always the same for one name."""
    rng = random.Random(name)
    hue, warm_hue = rng.uniform(0.45, 0.95), rng.uniform(0.02, 0.14)
    is_night = rng.random() < 0.35
    zenith = _colour(hue, 0.16 if is_night else 0.52, 0.42)
    horizon = _colour(hue - 0.08, 0.55, 0.4) if is_night else _colour(warm_hue, 0.8, 0.85)
    sky = b"".join(_pixel(zenith, horizon, min(y / (HEIGHT * 0.62), 1)) for y in range(HEIGHT))
    columns = [bytearray(sky) for _ in range(WIDTH)]
    if is_night:
        for _ in range(70):
            y = rng.randrange(HEIGHT * 2 // 5)
            _paint(rng.choice(columns), y, y + rng.uniform(0.3, 1), (255, 250, 235))
    _sun(columns, rng, _colour(warm_hue, 0.93, 0.8))
    for place in range(_RANGES):
        nearness = (place + 1) / _RANGES
        red, green, blue = _pixel(horizon, _colour(hue, 0.11, 0.38), nearness**0.8)
        _hills(columns, rng, HEIGHT * (0.46 + 0.42 * nearness), (red, green, blue))
    return _png(columns)


def _sun(columns: list[bytearray], rng: random.Random, colour: Colour) -> None:
    left, top = WIDTH * rng.uniform(0.28, 0.72), HEIGHT * rng.uniform(0.24, 0.46)
    radius = rng.uniform(28, 66)
    for x, column in enumerate(columns):
        if abs(x - left) < radius:
            half = math.sqrt(radius**2 - (x - left) ** 2)
            _paint(column, top - half, top + half, colour)


def _hills(columns: list[bytearray], rng: random.Random, level: float, colour: Colour) -> None:
    waves = [(rng.uniform(12, 30) / n**1.4, n / rng.uniform(45, 90), rng.uniform(0, 7)) for n in (1, 2, 5)]
    for x, column in enumerate(columns):
        rise = sum(height * math.sin(x * pace + phase) for height, pace, phase in waves)
        _paint(column, level + rise, HEIGHT, colour)


def _paint(column: bytearray, top: float, bottom: float, colour: Colour) -> None:
    """Fill a stretch of a column, blending the pixels at both ends for a smooth edge."""
    first, last = int(top), min(int(bottom), HEIGHT - 1)
    column[3 * first + 3 : 3 * last] = _pixel(colour, colour, 0) * (last - first - 1)
    for y in {first, last}:
        red, green, blue = column[3 * y : 3 * y + 3]
        column[3 * y : 3 * y + 3] = _pixel((red, green, blue), colour, min(bottom, y + 1) - max(top, y))


def _colour(hue: float, lightness: float, saturation: float) -> Colour:
    red, green, blue = colorsys.hls_to_rgb(hue % 1, lightness, saturation)
    return 255 * red, 255 * green, 255 * blue


def _pixel(start: Colour, end: Colour, share: float) -> bytes:
    return bytes(round(one + (other - one) * share) for one, other in zip(start, end, strict=True))


def _png(columns: list[bytearray]) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    stride = 1 + 3 * WIDTH  # each row opens with its filter, 0
    rows = bytearray(stride * HEIGHT)
    for x, column in enumerate(columns):
        for channel in range(3):
            rows[1 + 3 * x + channel :: stride] = column[channel::3]
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
