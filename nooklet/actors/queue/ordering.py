"""Moving a download among others. Pure."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from nooklet.store.downloads import Download, Priority

Place = Literal["up", "down", "top", "bottom"] | int


def reorder(shown: Sequence[Download], moved: Download, place: Place) -> list[Download]:
    """Those of `shown` that still wait for or have a transfer, in their new order.

    The moved one takes on its neighbours' priority where it must, but never becomes forced, and so stays
    behind those that are. They only trade positions, so other users' downloads keep their turns.
    """
    line = [download for download in shown if download.has_turn]
    index = line.index(moved)
    if isinstance(place, int):
        target = place - (len(shown) - len(line))
    else:
        target = {"up": index - 1, "down": index + 1, "top": 0, "bottom": len(line)}[place]
    target = max(0, min(target, len(line) - 1))
    if moved.priority is not Priority.FORCE and target < index:
        forced = [at for at, each in enumerate(line[:index]) if each.priority is Priority.FORCE]
        target = max([target, *(at + 1 for at in forced)])
    if target == index:
        return line
    del line[index]
    # The one in transfer is first whatever its priority, so it sets no ceiling.
    ceiling = [each.priority for each in line[:target] if not each.is_current]
    floor = [each.priority for each in line[target:]]
    if moved.priority is not Priority.FORCE:
        floor = [min(each, Priority.HIGH) for each in floor]
    priority = max([min([moved.priority, *ceiling]), *floor])
    by_admin = moved.forced_by_admin and priority is Priority.FORCE
    line.insert(target, replace(moved, priority=priority, forced_by_admin=by_admin))
    positions = iter(sorted(each.position for each in line if each.priority is priority))
    return [replace(each, position=next(positions)) if each.priority is priority else each for each in line]
