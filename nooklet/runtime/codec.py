"""Encodes typed values as msgpack, for the disk and for the pipes between processes.

Fields are stored by name and unknown ones are ignored, so give every new field a default. On a pipe each
value is a frame: a length, and then that many bytes.
"""

import struct
from typing import Any

import msgpack
import msgspec


def encode(value: object) -> bytes:
    return bytes(encode_in_place(value))


def encode_in_place(value: object) -> memoryview:
    """Encode `value` without the last copy, which counts when it holds a large NZB."""
    # Paths that are not valid UTF-8 reach Python as lone surrogates.
    packer = msgpack.Packer(autoreset=False, unicode_errors="surrogateescape")
    packer.pack(msgspec.to_builtins(value, builtin_types=(bytes,)))
    packed: memoryview = packer.getbuffer()
    return packed


def decode(data: bytes, expected: Any) -> Any:
    """Decode `data` as the type `expected`. Raises ValueError if it holds something else."""
    try:
        plain = msgpack.unpackb(data, strict_map_key=False, unicode_errors="surrogateescape")
    except TypeError as error:  # a list or a map as a key
        raise ValueError(error) from error
    return msgspec.convert(plain, expected, builtin_types=(bytes,))


FRAME_HEADER = struct.Struct("<I")
HEARTBEAT_FRAME = FRAME_HEADER.pack(0)
MAX_FRAME_BYTES = 128 << 20  # room for the largest NZB


def pack_frame(message: object) -> bytes:
    body = encode(message)
    return FRAME_HEADER.pack(len(body)) + body


def frame_size(header: bytes) -> int:
    size: int = FRAME_HEADER.unpack(header)[0]
    if size > MAX_FRAME_BYTES:
        raise ValueError(f"a frame of {size} bytes is over the limit")
    return size
