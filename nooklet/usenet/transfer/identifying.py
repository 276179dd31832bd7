"""Telling which posted file is which protected one, from its first article alone."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from nooklet.usenet.filenames import looks_obfuscated
from nooklet.usenet.par2 import HEAD_BYTES, ProtectedFile
from nooklet.usenet.transfer.posted import PostedFile

ReadPosted = Callable[[PostedFile, int, int], bytes]


class SameFiles(dict[ProtectedFile, ProtectedFile]):
    """Leads from each set's description of a file to one of them, whose name is not scrambled if any is."""

    def __init__(self, sets: Iterable[Sequence[ProtectedFile]]) -> None:
        listed = [(number, file) for number, files in enumerate(sets) for file in files]
        by_name: dict[object, tuple[int, ProtectedFile]] = {}
        by_contents: dict[object, tuple[int, ProtectedFile]] = {}
        taken = set()
        for is_scrambled, number, file in sorted(
            ((looks_obfuscated(file.name), number, file) for number, file in listed), key=lambda row: row[0]
        ):
            alike = by_contents.setdefault(file.contents, (number, file))
            known = by_name.setdefault((file.contents, file.name), alike if is_scrambled else (number, file))
            self[file] = file if (number, known[1]) in taken else known[1]
            taken.add((number, self[file]))


def identify(
    protected_files: Iterable[ProtectedFile],
    files: Sequence[PostedFile],
    read: ReadPosted,
    same: SameFiles | None = None,
) -> dict[PostedFile, ProtectedFile]:
    """The pairs that are beyond doubt: by the hash of the file's head, or else by its name. It blocks."""
    by_head: dict[tuple[bytes, int], list[ProtectedFile]] = defaultdict(list)
    by_name: dict[str, list[ProtectedFile]] = defaultdict(list)
    described = [(each, same[each] if same else each) for each in protected_files]
    for protected in dict.fromkeys(protected for _, protected in described):
        by_head[protected.head_md5, protected.size].append(protected)
    for name, protected in dict.fromkeys((each.base_name, protected) for each, protected in described):
        by_name[name].append(protected)
    pairs = {}
    for file in files:
        names = (file.name, file.listing.name, file.heading.name if file.heading else "")
        named = next((by_name[name] for name in names if name in by_name), [])
        headed = by_head.get((_head_md5(file, read), file.size), [])
        if len(found := [each for each in headed if each in named] or headed or named) == 1:
            pairs[file] = found[0]
    claims = Counter(pairs.values())
    return {file: protected for file, protected in pairs.items() if claims[protected] == 1}


def _head_md5(file: PostedFile, read: ReadPosted) -> bytes:
    length = min(file.size, HEAD_BYTES)
    if not file.pieces or file.first_gap(0, length) is not None:
        return b""
    return hashlib.md5(read(file, 0, length), usedforsecurity=False).digest()
