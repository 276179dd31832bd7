"""Caches of values that are derived from a password, which a reused process empties after each order."""

import functools
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_SIZE = 256
_clearers: list[Callable[[], None]] = []


def cached(function: Callable[..., T]) -> Callable[..., T]:
    """Remember the results of `function` until `clear` is called."""
    remembering = functools.lru_cache(_SIZE)(function)
    _clearers.append(remembering.cache_clear)
    return remembering


def clear() -> None:
    for clear_one in _clearers:
        clear_one()
