"""Read a release's or a file's name, with no knowledge of which titles exist. See docs/reference/names.md."""

import functools
import re
from dataclasses import replace

from nooklet.releases.names import preprocessing
from nooklet.releases.names.numbering import Irregular
from nooklet.releases.names.parser import ParsedName, _parse_single
from nooklet.releases.names.patterns import YEAR, plain
from nooklet.releases.qualities import Quality
from nooklet.runtime.faults import ContentFault

__all__ = ["LONGEST_NAME", "Irregular", "ParsedName", "parse_name"]

LONGEST_NAME = 500

_COUNT = re.compile(rf"[ -]+\d{{2,3}}\b(?!.*{YEAR})")


@functools.lru_cache(maxsize=4096)
def parse_name(name: str, *, in_season: bool = False) -> ParsedName:
    """Pure and thread-safe. `in_season` lets any bare number ("02 Title") count as an episode."""
    if len(name) > LONGEST_NAME:
        raise ContentFault(f"A release name may have {LONGEST_NAME} characters, and this has {len(name)}.")
    # Normalising can lengthen a name, by up to eighteen times.
    name = preprocessing.normalised(name)[:LONGEST_NAME]
    if pieces := preprocessing.subject_pieces(name):
        return max((_read(piece, in_season) for piece in pieces), key=_detail)
    *folders, file = preprocessing.path_pieces(name)
    return _read_path(folders, file, in_season) if folders else _read(file, in_season)


def _read(name: str, in_season: bool = False) -> ParsedName:
    name = preprocessing.unwrapped(name)
    return ParsedName(name) if preprocessing.is_random(name) else _parse_single(name, in_season=in_season)


def _detail(name: ParsedName) -> tuple[bool, int, int]:
    facts = (
        name.seasons,
        name.episodes or name.air_date,
        name.year,
        name.resolution,
        name.source,
        name.group,
    )
    return bool(name.title), sum(map(bool, facts)), len(name.title or "")


def _read_path(folders: list[str], file: str, in_season: bool) -> ParsedName:
    """What the file's name says, with the gaps filled from the two folders above it."""
    outer = [
        ParsedName(seasons=(0,)) if folder.lower() == "specials" else _read(folder)
        for folder in folders[:-3:-1]
    ]
    name = _read(file, in_season or _is_counted(file, outer[0]) or any(map(_is_pack, outer)))
    for folder in outer:
        name = _filled(name, folder)
    return name


def _is_pack(folder: ParsedName) -> bool:
    return len(folder.episodes) > 2 or bool(folder.seasons and not folder.episodes)


def _is_counted(file: str, folder: ParsedName) -> bool:
    """As in "Show/Show 13.mkv". One digit is a sequel, and a year is a film's."""
    title, name = plain(folder.title or ""), plain(file)
    return bool(title and name.startswith(title) and _COUNT.match(name, len(title)))


def _filled(name: ParsedName, folder: ParsedName) -> ParsedName:
    is_explicit = name.seasons and name.episodes and not name.absolute
    is_in_batch = len(folder.episodes) > 1 and (name.episodes or name.air_date)
    if _is_release(folder) and not (is_explicit or is_in_batch) and (folder.episodes or folder.air_date):
        return folder
    if not (name.is_television or name.year):
        if folder.episodes and not folder.title and (folder.seasons or folder.episode_title):
            return replace(folder, quality=name.quality)
        if _is_release(folder) or folder.seasons:
            name = replace(name, title=None, seasons=folder.seasons, group=folder.group or name.group)
    elif len(folder.seasons) == 1 and _is_joined(name) and name.seasons != folder.seasons:
        name = replace(name, seasons=folder.seasons, episodes=name.absolute)
    elif name.episodes and not name.seasons and len(folder.seasons) == 1:
        name = replace(name, seasons=folder.seasons, absolute=(), is_miniseries=False)
    if not name.title or (name.title == folder.title and not name.year):
        name = replace(name, title=folder.title, year=name.year or folder.year)
    if name.quality == Quality():
        name = replace(name, quality=folder.quality, languages=name.languages or folder.languages)
    if folder.edition and not (name.edition or name.is_television):
        name = replace(name, edition=folder.edition)
    return name


def _is_joined(name: ParsedName) -> bool:
    """Whether its season is only the hundreds of a number: "Show 205"."""
    joined = tuple(100 * season + episode for season in name.seasons for episode in name.episodes)
    return bool(joined) and joined == name.absolute


def _is_release(name: ParsedName) -> bool:
    """Whether this has the marks of a release's name, and is not just any words."""
    is_numbered = name.seasons and not name.absolute
    return bool(name.title and (is_numbered or name.year or name.air_date or name.resolution or name.source))
