"""A title's replaced videos, found by the title that their row names, or else by their path."""

from pathlib import Path
from typing import NamedTuple

import apsw

from nooklet.library import path_parser
from nooklet.releases import owned_files
from nooklet.releases.qualities import Quality
from nooklet.releases.titles import Slot, Title
from nooklet.store import quarantine
from nooklet.store.quarantine import Item


class ReplacedFile(NamedTuple):
    item: Item
    slots: tuple[Slot, ...]
    quality: Quality


def of_title(db: apsw.Connection, title: Title, destination_id: int, root: Path) -> list[ReplacedFile]:
    """Newest first. `root` is the destination's folder."""
    found = [
        ReplacedFile(item, item.video.slots, item.video.quality)
        for item in quarantine.of_title(db, title.id, destination_id)
        if item.video
    ]
    prefixes, named = owned_files.key_prefixes(title), {}
    untitled = {item.id: item for item in quarantine.replaced_without_title(db, root)}
    for item in untitled.values():
        path = Path(item.source).relative_to(root)
        if any(path_parser.may_name_title(part, prefixes) for part in path.parts):
            recognised = path_parser.parse_path(path.as_posix(), title.kind)
            if recognised and owned_files.is_folder_of(recognised[0], title):
                named[item.id] = recognised[1]
    for item_id, slots in owned_files.slots_claimed(named, title).items():
        item = untitled[item_id]
        found.append(ReplacedFile(item, slots, (item.video or named[item_id]).quality))
    return sorted(found, key=lambda each: each.item.at, reverse=True)
