"""Reads what a comic holds, and tells whether another comic holds all of that."""

import contextlib
import hashlib
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from lxml import etree
from msgspec import Struct

from nooklet.library.comics import archives
from nooklet.library.comics.archives import ComicArchive, ComicMember, CorruptComic, UnverifiableComic
from nooklet.releases.comics import ComicIdentifiers
from nooklet.runtime import programs, progress
from nooklet.runtime.faults import Fault
from nooklet.usenet import file_formats

_PAGE = re.compile(
    r"(?i)(?!(.*/)?(__MACOSX/|\._)).*\.(jpe?g|png|gif|webp|bmp|tiff?|avif|jxl|jp2|heic)", re.DOTALL
)
_COMIC_INFO, _COMMENT = "comicinfo.xml", "the archive's comment"
_MAX_COMIC_INFO_BYTES = 1 << 20
_MAX_ATTRIBUTES = 100
_MAX_EXPANDED = 4 << 20  # characters, when each value is written with its whole place
_ID_IN_NOTES = re.compile(r"(?i)(?:CVDB|Issue\sID)\W{0,3}([0-9]{1,12})")


class ComicContents(Struct, frozen=True):
    """Digests of a comic's pages, other files and metadata."""

    page_count: int
    pages: str  # a digest of their names and hashes, in reading order
    sidecars: dict[str, str]  # the hash of every other member
    metadata: frozenset[str] | None  # a digest of each value in a well-formed ComicInfo.xml


def read_outline(path: Path) -> str:
    """A digest of its pages' names and sizes, for which only the list of members is read."""
    with archives.open_comic(path) as archive:
        names = _names(archive.members)
        pages = _pages(names)
        sizes = {name: member.size for name, member in zip(names, archive.members, strict=True)}
    return _digest(f"{name} {sizes[name]}" for name in pages)


def read_contents(path: Path) -> ComicContents:
    """Read and hash every byte of a comic. Raises CorruptComic or UnverifiableComic."""
    try:
        with archives.open_comic(path) as archive:
            return _read(archive)
    except CorruptComic:
        if programs.find_program(programs.SEVEN_ZIP.name) and archives.kind_of(path) == ".zip":
            with archives.open_comic(path, use_7zip=True) as archive:
                _read(archive)
            raise UnverifiableComic("One reader finds it damaged, and another does not.") from None
        raise


def difference(source: ComicContents, copy: ComicContents) -> str | None:
    """Say what `copy` lacks, worded to follow its name.

    It may have more metadata, and other sidecars besides.
    """
    if source.pages != copy.pages:
        return "has other pages, so it is another scan"
    keeps_metadata = source.metadata is not None and source.metadata <= (copy.metadata or set())
    for name, digest in source.sidecars.items():
        shown = "ComicInfo.xml" if name == _COMIC_INFO else name
        if name not in copy.sidecars:
            return f"lacks {shown}"
        if copy.sidecars[name] != digest and not (name == _COMIC_INFO and keeps_metadata):
            return f"has not kept all of {shown}"
    return None


def read_clues(archive: Path, check_cancelled: Callable[[], None]) -> ComicIdentifiers:
    """Read which issue a corrupt archive is from its ComicInfo.xml.

    There are no clues if that is absent or cannot be read. unrar and 7zz read what is left of an archive that
    is cut short, which Python's own ZIP reader cannot.
    """
    with contextlib.suppress(OSError, Fault):
        with archive.open("rb") as file:
            is_rar = file_formats.detect_format(file.read(file_formats.SIGNATURE_BYTES)) == ".rar"
        switches = ("p", "-inul", "-cfg-") if is_rar else ("e", "-so", "-spd", "-ssc-")
        ended = programs.run(
            programs.require(programs.UNRAR if is_rar else programs.SEVEN_ZIP),
            [*switches, "-p-", "--", str(archive), "ComicInfo.xml"],
            max_output=_MAX_COMIC_INFO_BYTES,
            check_cancelled=check_cancelled,
        )
        return _parse_clues(ended.stdout)
    return ComicIdentifiers()


class _MemberHasher:
    """Hashes each member's stretch of an archive's stream of bytes."""

    def __init__(self, names: Sequence[str], members: Sequence[ComicMember]) -> None:
        self.hashes = {name: hashlib.sha256() for name in names}
        self.comic_info = bytearray()
        self.pending = [(name, size) for name, (_, size) in zip(names, members, strict=True) if size][::-1]

    def take(self, data: bytes) -> None:
        progress.note()
        rest = memoryview(data)
        while rest:
            if not self.pending:
                raise UnverifiableComic("It holds more than it lists.")
            name, left = self.pending.pop()
            part, rest = rest[:left], rest[left:]
            self.hashes[name].update(part)
            if name == _COMIC_INFO and len(self.comic_info) < _MAX_COMIC_INFO_BYTES:
                self.comic_info += part
            if len(part) < left:
                self.pending.append((name, left - len(part)))


def _read(archive: ComicArchive) -> ComicContents:
    progress.note()
    names = _names(archive.members)
    hasher = _MemberHasher(names, archive.members)
    archive.stream(hasher.take)
    if hasher.pending:
        raise UnverifiableComic("It holds less than it lists.")
    if len(set(names)) < len(names):
        raise UnverifiableComic("Two of its files have the same name.")
    hashes = {name: each.hexdigest() for name, each in hasher.hashes.items()}
    pages = [f"{name} {hashes.pop(name)}" for name in _pages(names)]
    if comment := archive.comment.replace(b"\r\n", b"\n").strip():
        hashes[_COMMENT] = hashlib.sha256(comment).hexdigest()
    return ComicContents(len(pages), _digest(pages), hashes, _metadata(bytes(hasher.comic_info)))


def _names(members: Sequence[ComicMember]) -> list[str]:
    """The members' names, without the folder that holds every page, which a conversion drops."""
    names = [unicodedata.normalize("NFC", name.replace("\\", "/")).lstrip("/") for name, _ in members]
    folder = posixpath.commonpath([posixpath.dirname(name) for name in _pages(names)] or [""])
    names = [name.removeprefix(f"{folder}/") for name in names]
    return [_COMIC_INFO if name.lower() == _COMIC_INFO else name for name in names]


def _pages(names: Iterable[str]) -> list[str]:
    """The pages in reading order, which is by name, whatever their order in the archive."""
    return sorted(filter(_PAGE.fullmatch, names))


def _metadata(comic_info: bytes) -> frozenset[str] | None:
    """Digest each value in a ComicInfo.xml.

    None if it is malformed or past the limits, and then only the same bytes count as a copy.
    """
    try:
        root = etree.fromstring(comic_info, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError:
        return None
    values, expanded = set(), 0
    for element in root.iter():
        if len(element.attrib) > _MAX_ATTRIBUTES:
            return None
        # The tag of a comment or an entity is a function.
        place = [
            each.tag if isinstance(each.tag, str) else "" for each in (element, *element.iterancestors())
        ]
        place.append(element.get("Image") or "")
        facts = [("", (element.text or "").strip()), ("/", (element.tail or "").strip()), *element.items()]
        expanded += len(facts) * len("/".join(place)) + sum(len(key) for key, _ in facts)
        if expanded > _MAX_EXPANDED:
            return None
        values |= {_digest([*place, str(key), str(value)])[:16] for key, value in facts if value}
    return frozenset(values)


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()


def _parse_clues(document: bytes) -> ComicIdentifiers:
    try:
        root = etree.fromstring(document, etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError:
        return ComicIdentifiers()
    series, number, year, notes = (
        root.findtext(f"{{*}}{name}", "").strip() for name in ("Series", "Number", "Year", "Notes")
    )
    names = (f"{series} #{number} ({year})",) if series and number else ()
    return ComicIdentifiers(tuple(_ID_IN_NOTES.findall(notes)), names)
