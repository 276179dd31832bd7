"""Plain split files (.001, .002, …), described as the volumes of an archive without headers."""

import re
from collections.abc import Mapping

from nooklet.usenet import filenames, signatures
from nooklet.usenet.rar.entries import Entry, Volume

_NUMBER = r"\.(\d{3,4})"


def whole_name(name: str) -> str:
    """Of the file that this is a piece of, or else its own."""
    return re.sub(_NUMBER + r"\Z", "", name)


def split_volumes(files: Mapping[str, tuple[str, int, str]]) -> dict[str, Volume]:
    """`files` gives each one's name, size and signature. Split archives are left to the tools."""
    volumes = {}
    for pieces in filenames.numbered({stored: name for stored, (name, _, _) in files.items()}, _NUMBER):
        ordered = [pieces[number] for number in sorted(pieces)]
        first_name, _, first_kind = files[ordered[0]]
        name, sizes = filenames.split_extension(first_name)[0], [files[stored][1] for stored in ordered]
        is_archive = first_kind in signatures.ARCHIVES or filenames.extension(name) in signatures.ARCHIVES
        is_run = min(pieces) <= 1 and max(pieces) - min(pieces) == len(pieces) - 1
        if is_run and all(sizes) and (filenames.is_comic(name) or not is_archive):
            total = sum(sizes)
            for number, (stored, size) in enumerate(zip(ordered, sizes, strict=True)):
                more = number < len(ordered) - 1
                entry = Entry(name.replace("\\", "/"), total, 0, size, continued=number > 0, continues=more)
                volumes[stored] = Volume([entry], number, is_part=True, has_next=more, is_read=True)
    return volumes
