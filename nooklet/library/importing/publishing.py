"""The publish and retire steps, which carry out a plan. Each function blocks, and is safe to repeat.

At every instant the library has a whole video, old or new, under a visible name.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from nooklet.library import files, quarantine
from nooklet.library.importing.moves import Placement, carry_out
from nooklet.library.quarantine import Receipt
from nooklet.releases.claims import Imported
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.ranking.content import Mismatch
from nooklet.releases.titles import Slot
from nooklet.runtime.markers import Markers


class Arrival(Struct, frozen=True):
    """A video, under its final name."""

    path: str
    imported: Imported
    media: MediaInfo | None = None
    slots: tuple[Slot, ...] = ()  # also where no catalogue gave them


class Plan(Struct, frozen=True, kw_only=True):
    """Every move of an import. It is stored, so give every new field a default."""

    root: str
    placements: list[Placement] = []
    retirements: list[Receipt] = []
    renames: list[tuple[str, str]] = []  # of the new files whose names the retired ones had
    companions: list[tuple[str, str]] = []  # the moves of subtitles, NFOs and artwork
    arrivals: list[Arrival] = []
    rejections: list[Mismatch] = []  # of the videos that are left out
    vindicated: list[str] = []  # releases that come off the blocklist
    restored: list[Receipt] = []  # the replaced files that it brings back


def has_begun(plan: Plan) -> bool:
    """If not, the plan may be dropped for one that knows what has changed since."""
    return not plan.placements or any(
        not os.path.lexists(each.source) or files.is_identical(Path(each.source), Path(each.target))
        for each in plan.placements
    )


def publish(plan: Plan, finished: Path, approved_roots: Sequence[Path], markers: Markers) -> None:
    for placement in plan.placements:
        markers.check(Path(placement.target))
        carry_out(placement, finished, approved_roots)


def retire(plan: Plan, quarantine_dir: Path, markers: Markers) -> list[Receipt]:
    """Record that this step is done before the next: after that, an old file's name may be a new file's."""
    retired = []
    for receipt in plan.retirements:
        if quarantine.put_away(receipt, quarantine_dir):
            retired.append(receipt)
        else:  # it is gone, unless only its drive is
            markers.check(Path(receipt.source))
    return retired


def settle(plan: Plan, markers: Markers) -> None:
    """Give the new files their final names, and have the companions follow."""
    for waiting, final in plan.renames:
        files.move_file(Path(waiting), Path(final))
    for old, new in ((Path(old), Path(new)) for old, new in plan.companions):
        # A media server may have removed one since, or written its own.
        if files.is_regular(old) and (not os.path.lexists(new) or files.is_identical(old, new)):
            files.move_file(old, new)
        markers.check(old)
