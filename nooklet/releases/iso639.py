"""The ISO 639 table that babelfish ships.

Its file is read directly. Importing babelfish takes 70 ms and 10 MB, which every `nooklet parse` would pay.
"""

import functools
import importlib.util
import os
import re
from typing import NamedTuple

_ROW = re.compile(r"\n(\w{3})\t(\w*)\t\w*\t(\w\w)\t\w\t\w\t(?:Modern )?([^\t(]+)")


class Language(NamedTuple):
    alpha3: str
    bibliographic: str  # "ger", where `alpha3` is "deu"; one language has none
    alpha2: str
    name: str  # in English


@functools.cache
def languages() -> list[Language]:
    """Those that have a code of two letters."""
    return [Language._make(map(str.strip, row)) for row in _ROW.findall(_table())]


@functools.cache
def three_letter_codes() -> frozenset[str]:
    return frozenset(line[:3] for line in _table().splitlines()[1:])


def _table() -> str:
    package = importlib.util.find_spec("babelfish")
    if not (package and package.origin):
        raise ModuleNotFoundError("No module named 'babelfish'")
    path = os.path.join(os.path.dirname(package.origin), "data", "iso-639-3.tab")
    with open(path, encoding="utf-8") as table:
        return table.read()
