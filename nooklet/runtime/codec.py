"""Typed values as msgpack, on the wire and on disk.

Fields are stored by name and unknown ones are ignored, so give every new field a default.
"""

from typing import Any

import msgpack
import msgspec


def encode(value: object) -> bytes:
    return bytes(encode_in_place(value))


def encode_in_place(value: object) -> memoryview:
    """Encode it without the last copy, which counts when it holds a large NZB."""
    # Paths that are not valid UTF-8 reach Python as lone surrogates.
    packer = msgpack.Packer(autoreset=False, unicode_errors="surrogateescape")
    packer.pack(msgspec.to_builtins(value, builtin_types=(bytes,)))
    packed: memoryview = packer.getbuffer()
    return packed


def decode(data: bytes, expected: Any) -> Any:
    """Raises ValueError unless `data` holds a value of the type `expected`."""
    try:
        plain = msgpack.unpackb(data, strict_map_key=False, unicode_errors="surrogateescape")
    except TypeError as error:  # a list or a map as a key
        raise ValueError(error) from error
    return msgspec.convert(plain, expected, builtin_types=(bytes,))
