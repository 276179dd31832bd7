"""Gives scrambled files the names that the post lists for their checksums.

CRCs are known from the transfer and the archives' headers. A file is read only if its name says less
than one that no file has yet, and only another kind of checksum can tell whether that is its own.
"""

import hashlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType

from zlib_ng.zlib_ng import crc32

from nooklet.usenet import filenames
from nooklet.usenet.finishing import name_lists
from nooklet.usenet.finishing.items import Item
from nooklet.usenet.finishing.name_lists import CRC, Listed
from nooklet.usenet.finishing.volumes import chunks
from nooklet.usenet.strays import is_volume_name, set_name

_LARGEST_LIST = 2 << 20
_MOST_LIST_BYTES = 16 << 20
_NO_LIST = re.compile(r"\.(ass|avif|bmp|gif|idx|jpe?g|jxl|png|srt|ssa|sub|sup|vtt|webp)")
_OUTSIDE = re.compile(r"\A(/|[A-Za-z]:)|(\A|/)\.\./")
_EPISODE_OR_FILM = re.compile(
    r"(?i)(?<![a-z\d])(s\d{1,4}[ ._-]?e\d|(\d{1,2}x\d\d|\d{3,4}p)(?![a-z\d]))|[ ._(](19|20)\d\d\b| - \d"
)
_BEST = 3


class TrueNames:
    def __init__(self, indexes: Iterable[Path], proven: Iterable[str]) -> None:
        """`indexes` are further PAR2 files, and `proven` the names that PAR2 has vouched for."""
        self._listed = [each for path in indexes if path.exists() for each in name_lists.in_par2(path)]
        self._renames: dict[str, str] = {}
        self._proven = set(map(_key, proven))
        self._seen: set[Path] = set()
        self._bytes_left = _MOST_LIST_BYTES
        self._digests: dict[tuple[Path, str], int] = {}

    def restore(
        self, items: list[Item], *, packed: bool, absent: Mapping[Path, int] = MappingProxyType({})
    ) -> list[Item]:
        """Rename by the lists among these files and earlier ones.

        Unless `packed`, no file is a volume. `absent` has the sizes of the volumes that were never written.
        """
        self._read_lists([item for item in items if item.path not in absent])
        if not self._listed and not self._renames:
            return items
        present = {_key(item.name) for item in items}
        unclaimed: dict[str, dict[int, deque[Listed]]] = defaultdict(lambda: defaultdict(deque))
        best: Counter[tuple[str, str]] = Counter()  # the most telling name for each algorithm and kind
        for each in self._wanted(present, packed):
            unclaimed[each.algorithm][each.digest].append(each)
            # Only a volume's name is worth a reading before the unpacking.
            for kind in ("", _kind(each.name)) if is_volume_name(each.name) == packed else ():
                best[each.algorithm, kind] = max(best[each.algorithm, kind], _worth(each.name))
        listed = {_key(each.name) for each in self._listed if _key(each.name) not in self._renames}

        def true_name(item: Item) -> str:
            worth, key = _worth(item.name), _key(item.name)
            if key in self._proven and (new := self._renames.get(key)):
                return _placed(new, item) if _is_better(new, worth) else item.name
            size = absent.get(item.path) or item.size
            may_read = item.path not in absent and (key not in listed or not worth)
            kind = _kind(item.name) if worth or not packed else ""
            for algorithm in sorted(unclaimed, key=lambda each: each != CRC):
                is_free = algorithm == CRC and item.crc is not None
                if size and (is_free or (may_read and best[algorithm, kind] > worth)):
                    found = unclaimed[algorithm].get(self._digest(item, algorithm, unclaimed))
                    if found and found[0].size in (None, size) and _is_better(found[0].name, worth):
                        return _placed(found.popleft().name, item)
            return item.name

        return [item._replace(name=true_name(item)) for item in items]

    def _wanted(self, present: set[str], packed: bool) -> Iterable[Listed]:
        """The names that no file has yet, as the scripts would leave them."""
        renamed = (each._replace(name=self._renames.get(_key(each.name), each.name)) for each in self._listed)
        return dict.fromkeys(
            each
            for each in renamed
            if _key(each.name) not in present
            and _is_better(each.name, 0)
            and (packed or not is_volume_name(each.name))
        )

    def _read_lists(self, items: list[Item]) -> None:
        for item in items:
            if item.path in self._seen or _NO_LIST.fullmatch(filenames.extension(item.name)):
                continue
            self._seen.add(item.path)
            if filenames.is_media(item.name):
                continue
            if (kind := item.signature()) == ".par2":
                self._listed += name_lists.in_par2(item.path)
            elif not kind and item.size <= min(_LARGEST_LIST, self._bytes_left):
                self._bytes_left -= item.size
                listed, renames = name_lists.in_file(item.path.read_bytes())
                self._listed += listed
                self._renames |= {_key(old): new for old, new in renames.items()}

    def _digest(self, item: Item, algorithm: str, algorithms: Iterable[str]) -> int:
        """One reading gives the file's checksums of all the `algorithms`."""
        if algorithm == CRC and item.crc is not None:
            return item.crc
        if (item.path, algorithm) not in self._digests:
            hashes = {each: hashlib.new(each, usedforsecurity=False) for each in algorithms if each != CRC}
            crc = 0
            for chunk in chunks(item.path, 0, item.size):
                crc = crc32(chunk, crc)
                for each in hashes.values():
                    each.update(chunk)
            self._digests[item.path, CRC] = crc
            self._digests |= {(item.path, name): int(each.hexdigest(), 16) for name, each in hashes.items()}
        return self._digests[item.path, algorithm]


def name_after_archives(items: list[Item]) -> list[Item]:
    """In a pack, a scrambled video that is alone in its archive takes the archive's name."""
    videos = [item for item in items if filenames.is_video(item.name)]
    counts = Counter(item.archive for item in videos)
    names = {
        item: item.folder
        + item.archive[: len(set_name(item.archive))].rpartition("/")[2]
        + filenames.extension(item.name)
        for item in videos
        if len(counts) > 1
        and counts[item.archive] == 1
        and not _worth(item.name)
        and _worth(item.archive) > 1
    }
    return [item._replace(name=names.get(item, item.name)) for item in items]


def _worth(name: str) -> int:
    """How much a name says: nothing, one word, several words, or which episode or film it is."""
    base = name.replace("\\", "/").rpartition("/")[2]
    if filenames.looks_obfuscated(base):
        return 0
    if _EPISODE_OR_FILM.search(base):
        return _BEST
    stem = set_name(base) if is_volume_name(base) else filenames.split_extension(base)[0]
    return 2 if len(re.findall(r"[^\W_]+", stem)) > 1 else 1


def _kind(name: str) -> str:
    """A file keeps its kind when it is renamed. Empty if its name does not show one."""
    return "media" if filenames.is_media(name) else "volume" if is_volume_name(name) else ""


def _is_better(name: str, worth: int) -> bool:
    return _worth(name) > worth and not filenames.is_program(name)


def _key(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2].casefold()


def _placed(name: str, item: Item) -> str:
    """A path from the poster's own disk gives only its last part."""
    path = re.sub(r"\A(\./)+", "", name.replace("\\", "/"))
    return item.folder + path.rpartition("/")[2] if item.folder or _OUTSIDE.search(path) else path
