"""Finds files that were cut into numbered pieces."""

from nooklet.usenet.filenames import extension, is_media, numbered, split_extension
from nooklet.usenet.finishing.archives import Broken, missing_volume
from nooklet.usenet.finishing.items import Item


def find_splits(items: list[Item], broken: list[Broken]) -> tuple[list[list[Item]], list[Item]]:
    """Each run of .001, .002 and so on, in order, and the other files. RAR volumes are no pieces."""
    splits, taken = [], set[str]()
    for stem, pieces in _numbered(items, r"\.(\d{3,4})").items():
        # Film.H.264 and Show.101 end in digits too.
        is_split = min(pieces) <= 2 or is_media(stem) or extension(stem) in (".7z", ".zip")
        if is_split and not all(piece.signature() == ".rar" for piece in pieces.values()):
            taken.update(piece.name for piece in pieces.values())
            if ordered := _in_order(pieces, broken):
                splits.append(ordered)
    return splits, [item for item in items if item.name not in taken]


def find_spanned_zips(items: list[Item], broken: list[Broken]) -> tuple[list[list[Item]], list[Item]]:
    """Each run of .z01, .z02 and so on with the .zip that ends it, and the other files."""
    by_name = {item.name.casefold(): item for item in items}
    spanned, taken = [], set[str]()
    for stem, pieces in _numbered(items, r"\.z(\d{2,4})").items():
        last = by_name.get(f"{stem}.zip")
        taken.update(piece.name for piece in pieces.values())
        if not last:
            broken.append(Broken.of(pieces.values(), missing_volume(pieces[min(pieces)])))
        elif ordered := _in_order(pieces, broken):
            spanned.append([*ordered, last])
            taken.add(last.name)
    return spanned, [item for item in items if item.name not in taken]


def _numbered(items: list[Item], suffix: str) -> dict[str, dict[int, Item]]:
    groups = numbered({item: item.name for item in items}, suffix)
    return {split_extension(pieces[min(pieces)].name)[0].casefold(): pieces for pieces in groups}


def _in_order(pieces: dict[int, Item], broken: list[Broken]) -> list[Item]:
    first, last = min(pieces), max(pieces)
    if first > 1 or last - first >= len(pieces):
        broken.append(Broken.of(pieces.values(), missing_volume(pieces[first])))
        return []
    return [pieces[number] for number in sorted(pieces)]
