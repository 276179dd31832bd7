"""Looks up destinations in the settings: by id, by kind, or by a path inside them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from nooklet.releases.titles import TitleKind
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import DestinationFolder, Settings

TITLE_KINDS: dict[str, TitleKind] = {"movies": "movie", "tv": "series"}


def scannable(settings: Settings) -> list[DestinationFolder]:
    """The film and TV destinations, which are those that have an index."""
    return [each for each in settings.destination_folders if each.kind in TITLE_KINDS]


def by_id(settings: Settings, destination_id: int) -> DestinationFolder:
    for each in settings.destination_folders:
        if each.id == destination_id:
            return each
    raise ConfigurationFault(f"There is no destination with the id {destination_id}.")


def group_paths(settings: Settings, paths: Iterable[Path]) -> dict[DestinationFolder, list[Path]]:
    """Group paths by the film or TV destination that holds them. Of nested ones, only the innermost does."""
    found = defaultdict(list)
    for path in paths:
        around = [each for each in settings.destination_folders if path.is_relative_to(each.path)]
        deepest = max((len(each.path.parts) for each in around), default=0)
        for each in around:
            if each.kind in TITLE_KINDS and len(each.path.parts) == deepest:
                found[each].append(path)
    return found
