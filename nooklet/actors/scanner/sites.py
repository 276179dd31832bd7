"""The destinations, as the scanner sees them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from nooklet.library.scanning import Site
from nooklet.releases.titles import TitleKind
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import Settings, Shelf

KINDS: dict[str, TitleKind] = {"movies": "movie", "tv": "series"}


def scannable(settings: Settings) -> list[Shelf]:
    return [each for each in settings.shelves if each.kind in KINDS]


def away(settings: Settings) -> set[Shelf]:
    """Those whose drives were away at the last look."""
    return {each for each in scannable(settings) if settings.markers.trouble(each.path)}


def shelf(settings: Settings, destination_id: int) -> Shelf:
    for each in settings.shelves:
        if each.id == destination_id:
            return each
    raise ConfigurationFault(f"There is no destination with the id {destination_id}.")


def by_shelf(settings: Settings, paths: Iterable[Path]) -> dict[Shelf, list[Path]]:
    """The film and TV destinations that hold these paths. Of nested ones, only the innermost does."""
    found = defaultdict(list)
    for path in paths:
        around = [each for each in settings.shelves if path.is_relative_to(each.path)]
        deepest = max((len(each.path.parts) for each in around), default=0)
        for each in around:
            if each.kind in KINDS and len(each.path.parts) == deepest:
                found[each].append(path)
    return found


def describe(settings: Settings, place: Shelf, kind: TitleKind) -> Site:
    others = (*(each.path for each in settings.shelves), settings.work_dir, settings.finished_dir)
    return Site(
        root=place.path,
        kind=kind,
        markers=settings.markers,
        skip={
            other.relative_to(place.path).as_posix()
            for other in (*others, settings.quarantine_dir)
            if other.is_relative_to(place.path)
        },
    )
