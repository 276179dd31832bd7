"""Decides which files a download keeps, and what each is called in the result.

That includes deobfuscation, and making one well-named file of a comic: Mylar imports one file, and reads
its name.
"""

import hashlib
import re
import struct
import zipfile
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

from nooklet.runtime import durable
from nooklet.usenet import filenames, par2
from nooklet.usenet.content_checks import programs_to_drop
from nooklet.usenet.placement.junk import archive_set_name, is_volume_name
from nooklet.usenet.placement.plan import read_chunks
from nooklet.usenet.postprocessing.staged_files import StagedFile

_MAX_FOLDER_BYTES = 512  # a file that lies deeper comes to the top
_MAIN_VIDEO_LEAD = 4  # a film is at least this many times the size of its sample

_CLUTTER = re.compile(r"(?i)(\A|/)(__MACOSX/|\.DS_Store\Z)")
_MATROSKA_BUT_NOT_VIDEO = (".mka", ".mks")

# Comics.
_PAGE = re.compile(r"\.(avif|bmp|gif|jpe?g|jxl|png|webp)")
_MIN_PAGES = 2

# Checksum lists, rename scripts and SRR files.
_CRC = "crc32"
_BY_DIGITS = {8: _CRC, 32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}
_LONGEST_LINE = 1200
_SUM = r"(?:0x|\$)?(?P<sum>[0-9a-f]{8,128})"
_LINES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"[\w-]+ ?\((?P<name>.+)\) ?= ?{_SUM}",  # BSD and OpenSSL
        rf"(?P<name>.*\S)[ \t]+{_SUM}",  # SFV
        rf"\\?{_SUM}[ \t]+(?:\?\w+)?\*?(?P<name>.+)",  # md5sum and its kin
    )
]
_WORD = r"""("[^"]+"|'[^']+'|(?:\\ |[^\s"'])+)"""
_RENAME = re.compile(
    rf"(?i)@?(?:ren|rename|move|mv|rename-item)(?:\s+(?:-[\w-]+|/-?y))*\s+{_WORD}\s+(?:-\w+\s+)?{_WORD}"
)
_MAY_LIST = re.compile(rb"(?i)[0-9a-f]{8}|\b(ren|rename|move|mv)[ \t-]")
_SRR_MAGIC = b"iii"
_SRR_STORED_FILE, _SRR_PADDING, _RAR_FILE, _RAR_SERVICE = 0x6A, 0x6C, 0x74, 0x7A
_BLOCK = struct.Struct("<2xBHH")

# Deobfuscation.
_LARGEST_LIST = 2 << 20
_MAX_LIST_BYTES = 16 << 20
_NO_LIST = re.compile(r"\.(ass|avif|bmp|gif|idx|jpe?g|jxl|png|srt|ssa|sub|sup|vtt|webp)")
_OUTSIDE = re.compile(r"\A(/|[A-Za-z]:)|(\A|/)\.\./")
_EPISODE_OR_FILM = re.compile(
    r"(?i)(?<![a-z\d])(s\d{1,4}[ ._-]?e\d|(\d{1,2}x\d\d|\d{3,4}p)(?![a-z\d]))|[ ._(](19|20)\d\d\b| - \d"
)
_BEST_SCORE = 3


def drop_clutter(items: list[StagedFile]) -> list[StagedFile]:
    return [item for item in items if not _CLUTTER.search(item.name) and not _is_par2(item)]


def name_videos(items: list[StagedFile], title: str) -> list[StagedFile]:
    """Give unnamed videos their extension, and a lone big one the title, with its subtitles."""
    unnamed = {item: suffix for item in items if (suffix := _unnamed_video_extension(item))}
    renamed = {item: _video_stem(item.name) + suffix for item, suffix in unnamed.items()}
    main = _main_video(items, [item for item in items if item in unnamed or filenames.is_video(item.name)])
    if main in unnamed and not filenames.looks_obfuscated(title):
        old, stem = _video_stem(main.name), filenames.safe_name(_video_stem(title))
        companions = [item for item in items if item.name.startswith(f"{old}.") and item not in unnamed]
        renamed |= {item: stem + item.name.removeprefix(old) for item in companions}
        renamed[main] = stem + unnamed[main]
    return [item._replace(name=renamed.get(item, item.name)) for item in items]


def screen_programs(items: list[StagedFile], title: str) -> tuple[list[StagedFile], list[str]]:
    """Refuse a program that poses as a video or comic. Drop one that lies beside it, with a warning."""
    dropped = set(programs_to_drop([item.name for item in items], title))
    warnings = [f"Left out {item.label}, which is a program." for item in items if item.name in dropped]
    return [item for item in items if item.name not in dropped], warnings


def assign_paths(items: list[StagedFile]) -> dict[str, StagedFile]:
    """Give each file a safe relative path that no other has, even where case is ignored."""
    folders: dict[str, str] = {}
    placed = [(_folder_for(item, folders), item) for item in items]
    taken = set(folders)
    copies: Counter[str] = Counter()
    layout = {}
    for folder, item in placed:
        path = wanted = folder + item.label
        while path.casefold() in taken:
            copies[wanted] += 1
            path = folder + _numbered(item.label, copies[wanted] + 1)
        taken.add(path.casefold())
        layout[path] = item
    return layout


def _is_par2(item: StagedFile) -> bool:
    return (item.signature() or filenames.extension(item.name)) == ".par2"


def _unnamed_video_extension(item: StagedFile) -> str:
    suffix = filenames.extension(item.name)
    if filenames.is_program(item.name) or suffix in _MATROSKA_BUT_NOT_VIDEO:
        return ""
    if filenames.is_video(kind := item.signature()):
        return kind
    return suffix if filenames.is_video(item.name) and filenames.looks_obfuscated(item.name) else ""


def _video_stem(name: str) -> str:
    # What follows the last dot in Film.2020 is no extension.
    return filenames.split_extension(name)[0] if filenames.is_video(name) else name


def _main_video(items: list[StagedFile], videos: list[StagedFile]) -> StagedFile | None:
    if not videos:
        return None
    main, *others = sorted(videos, key=lambda item: item.size, reverse=True)
    is_lone = not others or main.size >= _MAIN_VIDEO_LEAD * others[0].size
    return main if is_lone and main.size == max(item.size for item in items) else None


def _folder_for(item: StagedFile, spellings: dict[str, str]) -> str:
    parts = [filenames.safe_name(part) for part in item.folder.split("/") if part not in ("", ".", "..")]
    if len("/".join(parts).encode()) > _MAX_FOLDER_BYTES:
        return ""
    folder = ""
    for part in parts:
        folder = spellings.setdefault((folder + part).casefold(), folder + part) + "/"
    return folder


def _numbered(name: str, number: int) -> str:
    stem, suffix = filenames.split_extension(name)
    ending = f" ({number}){suffix}"
    return stem.encode()[: filenames.NAME_BYTES - len(ending)].decode(errors="ignore") + ending


def main_comic(names: Sequence[str]) -> str | None:
    """The one comic among these files, if all else only accompanies it."""
    found = list(filter(filenames.is_comic, names)) or list(filter(_is_pdf, names))
    return found[0] if len(found) == 1 and not any(map(filenames.is_video, names)) else None


def name_comic(items: list[StagedFile], title: str) -> list[StagedFile]:
    name = main_comic([item.name for item in items])
    if not name or not filenames.looks_obfuscated(name) or filenames.looks_obfuscated(title):
        return items
    new_name = _named(title, filenames.extension(name))
    return [item._replace(name=new_name) if item.name == name else item for item in items]


def pages_to_cbz(items: list[StagedFile], title: str, folder: Path) -> list[StagedFile]:
    """Pack loose pages into a CBZ in `folder`. They come from a comic that was posted with no name."""
    has_pages = sum(bool(_PAGE.fullmatch(filenames.extension(item.name))) for item in items) >= _MIN_PAGES
    if not has_pages or any(filenames.is_media(item.name) or _is_pdf(item.name) for item in items):
        return items
    durable.make_folders(folder)
    with zipfile.ZipFile(cbz := folder / "bound", "w", strict_timestamps=False) as archive:
        for name, item in sorted(assign_paths(items).items()):
            archive.write(item.path, name)
    durable.sync(cbz)
    durable.sync(folder)
    return [StagedFile(cbz, _named(title, ".cbz"))]


def _is_pdf(name: str) -> bool:
    return filenames.extension(name) == ".pdf"


def _named(title: str, suffix: str) -> str:
    stem = filenames.split_extension(title)[0] if filenames.is_comic(title) else title
    return filenames.safe_name(stem + suffix)


class _ListedName(NamedTuple):
    """A file name that the post gives for a checksum."""

    name: str  # untrusted
    algorithm: str
    digest: int
    size: int | None = None


def _names_in_par2(path: Path) -> Iterator[_ListedName]:
    """Yield the names in a PAR2 file, reading no further than the end of the first whole index."""
    sets: dict[bytes, par2.Par2Set] = {}
    for packet in par2.packets(path):
        contents = sets.setdefault(packet.set_id, par2.Par2Set())
        contents.add_packet(packet.kind, packet.body)
        if packet.kind == par2.RECOVERY and contents.protected_files():
            break
    for contents in sets.values():
        for each in contents.protected_files() or ():
            yield _ListedName(each.name, _CRC, each.crc, each.size)


def _names_in_file(data: bytes) -> tuple[list[_ListedName], dict[str, str]]:
    """Return the checksums that a file lists, and its new name for each old one. No script is run."""
    if data.startswith(_SRR_MAGIC):
        return list(_names_in_srr(data)), {}
    lines = _lines(data) if _MAY_LIST.search(data.replace(b"\0", b"")) else []
    renames = (found.groups() for line in lines if (found := _RENAME.match(line)))
    return list(_checksums(lines)), {_unquoted(old): _unquoted(new) for old, new in renames}


def _lines(data: bytes) -> list[str]:
    lines = (line.strip(" \t\x1a\ufeff") for line in re.split(r"[\r\n]+", filenames.decode_text(data)))
    return [line for line in lines if len(line) <= _LONGEST_LINE and not line.startswith((";", "# "))]


def _checksums(lines: list[str]) -> Iterator[_ListedName]:
    """Parse a checksum list.

    Each line is read in every way that fits: a random name looks like a checksum.
    """
    for line in lines:
        for found in filter(None, (pattern.fullmatch(line) for pattern in _LINES)):
            if algorithm := _BY_DIGITS.get(len(found["sum"])):
                yield _ListedName(_unquoted(found["name"]), algorithm, int(found["sum"], 16))


def _unquoted(name: str) -> str:
    return name[1:-1] if name[0] == name[-1] and name[0] in "\"'" else name.replace("\\ ", " ")


def _names_in_srr(data: bytes) -> Iterator[_ListedName]:
    """Yield the names in an SRR, which holds files such as the SFV, and RAR4 headers without their data."""
    position = 0
    while position + _BLOCK.size <= len(data):
        kind, flags, length = _BLOCK.unpack_from(data, position)
        if length < _BLOCK.size:
            return
        header, position = data[position : position + length], position + length
        added = int.from_bytes(header[7:11], "little")
        if kind == _SRR_STORED_FILE and header.lower().endswith((b".sfv", b".md5")):
            yield from _checksums(_lines(data[position : position + added]))
        elif kind == _RAR_FILE and not flags & 0x02:  # the last part has the whole file's CRC
            start = 40 if flags & 0x100 else 32
            name = header[start : start + int.from_bytes(header[26:28], "little")].partition(b"\0")[0]
            yield _ListedName(filenames.decode_text(name), _CRC, int.from_bytes(header[16:20], "little"))
        if kind in (_SRR_STORED_FILE, _SRR_PADDING) or (kind == _RAR_SERVICE and header[32:35] == b"CMT"):
            position += added


class Deobfuscator:
    """Gives obfuscated files the names that the post lists in checksum files, SRR, PAR2 or rename scripts.

    CRCs are known from the transfer and the archives' headers. A file is read only if its name says less
    than one that no file has yet, and only another kind of checksum can tell whether that is its own.

    `indexes` are further PAR2 files, and `proven` the names that PAR2 has confirmed.
    """

    def __init__(self, indexes: Iterable[Path], proven: Iterable[str]) -> None:
        self._listed = [each for path in indexes if path.exists() for each in _names_in_par2(path)]
        self._renames: dict[str, str] = {}
        self._proven = set(map(_name_key, proven))
        self._seen: set[Path] = set()
        self._bytes_left = _MAX_LIST_BYTES
        self._digests: dict[tuple[Path, str], int] = {}

    def restore(
        self, items: list[StagedFile], *, packed: bool, absent: Mapping[Path, int] = MappingProxyType({})
    ) -> list[StagedFile]:
        """Rename by the lists among these files and earlier ones.

        Unless `packed`, no file is a volume. `absent` has the sizes of the volumes that were never written.
        """
        self._read_lists([item for item in items if item.path not in absent])
        if not self._listed and not self._renames:
            return items
        taken = {_name_key(item.name) for item in items}
        unclaimed: dict[str, dict[int, deque[_ListedName]]] = defaultdict(lambda: defaultdict(deque))
        best: Counter[tuple[str, str]] = Counter()  # the most telling name for each algorithm and kind
        for each in self._wanted(taken, packed):
            unclaimed[each.algorithm][each.digest].append(each)
            # Only a volume's name is worth a reading before the unpacking.
            for kind in ("", _kind(each.name)) if is_volume_name(each.name) == packed else ():
                best[each.algorithm, kind] = max(best[each.algorithm, kind], _name_score(each.name))
        listed = {_name_key(each.name) for each in self._listed if _name_key(each.name) not in self._renames}

        def true_name(item: StagedFile) -> str:
            score, key = _name_score(item.name), _name_key(item.name)
            if key in self._proven and (new := self._renames.get(key)):
                return _in_folder_of(new, item) if _is_better(new, score) else item.name
            size = absent.get(item.path) or item.size
            may_read = item.path not in absent and (key not in listed or not score)
            kind = _kind(item.name) if score or not packed else ""
            for algorithm in sorted(unclaimed, key=lambda each: each != _CRC):
                is_free = algorithm == _CRC and item.crc is not None
                if size and (is_free or (may_read and best[algorithm, kind] > score)):
                    found = unclaimed[algorithm].get(self._digest(item, algorithm, unclaimed))
                    if found and found[0].size in (None, size) and _is_better(found[0].name, score):
                        return _in_folder_of(found.popleft().name, item)
            return item.name

        return [item._replace(name=true_name(item)) for item in items]

    def _wanted(self, taken: set[str], packed: bool) -> Iterable[_ListedName]:
        """The names that no file has yet, as the scripts would leave them."""
        wanted: dict[_ListedName, None] = {}
        for each in self._listed:
            name = self._renames.get(_name_key(each.name), each.name)
            if _name_key(name) not in taken and _is_better(name, 0) and (packed or not is_volume_name(name)):
                wanted[each._replace(name=name)] = None
        return wanted

    def _read_lists(self, items: list[StagedFile]) -> None:
        for item in items:
            if item.path in self._seen or _NO_LIST.fullmatch(filenames.extension(item.name)):
                continue
            self._seen.add(item.path)
            if filenames.is_media(item.name):
                continue
            if (kind := item.signature()) == ".par2":
                self._listed += _names_in_par2(item.path)
            elif not kind and item.size <= min(_LARGEST_LIST, self._bytes_left):
                self._bytes_left -= item.size
                listed, renames = _names_in_file(item.path.read_bytes())
                self._listed += listed
                self._renames |= {_name_key(old): new for old, new in renames.items()}

    def _digest(self, item: StagedFile, algorithm: str, algorithms: Iterable[str]) -> int:
        """Return one checksum of a file. A single reading computes those of all the `algorithms`."""
        if algorithm == _CRC and item.crc is not None:
            return item.crc
        if (item.path, algorithm) not in self._digests:
            hashes = {each: hashlib.new(each, usedforsecurity=False) for each in algorithms if each != _CRC}
            crc = 0
            for chunk in read_chunks(item.path, 0, item.size):
                crc = crc32(chunk, crc)
                for each in hashes.values():
                    each.update(chunk)
            self._digests[item.path, _CRC] = crc
            self._digests |= {(item.path, name): int(each.hexdigest(), 16) for name, each in hashes.items()}
        return self._digests[item.path, algorithm]


def name_after_archives(items: list[StagedFile]) -> list[StagedFile]:
    """Name each obfuscated video of a pack after its archive, if it is alone in that archive."""
    videos = [item for item in items if filenames.is_video(item.name)]
    counts = Counter(item.archive for item in videos)
    names = {}
    for item in videos if len(counts) > 1 else ():
        if counts[item.archive] == 1 and not _name_score(item.name) and _name_score(item.archive) > 1:
            stem = item.archive[: len(archive_set_name(item.archive))].rpartition("/")[2]
            names[item] = item.folder + stem + filenames.extension(item.name)
    return [item._replace(name=names.get(item, item.name)) for item in items]


def _name_score(name: str) -> int:
    """How much a name says: nothing, one word, several words, or which episode or film it is."""
    base = filenames.base_name(name)
    if filenames.looks_obfuscated(base):
        return 0
    if _EPISODE_OR_FILM.search(base):
        return _BEST_SCORE
    stem = archive_set_name(base) if is_volume_name(base) else filenames.split_extension(base)[0]
    return 2 if len(re.findall(r"[^\W_]+", stem)) > 1 else 1


def _kind(name: str) -> str:
    """Tell media from volumes, since a renamed file keeps its kind. Empty if the name shows neither."""
    return "media" if filenames.is_media(name) else "volume" if is_volume_name(name) else ""


def _is_better(name: str, score: int) -> bool:
    return _name_score(name) > score and not filenames.is_program(name)


def _name_key(name: str) -> str:
    return filenames.base_name(name).casefold()


def _in_folder_of(name: str, item: StagedFile) -> str:
    """Return a listed name as the item's path. A path from the poster's own disk gives only its last part."""
    path = re.sub(r"\A(\./)+", "", name.replace("\\", "/"))
    return item.folder + path.rpartition("/")[2] if item.folder or _OUTSIDE.search(path) else path
