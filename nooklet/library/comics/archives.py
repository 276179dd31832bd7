"""Opens a ZIP, RAR or 7z comic, lists its members and streams their bytes.

An archive counts as corrupt only for damage that a reader names.
"""

import contextlib
import errno
import fcntl
import io
import os
import re
import shutil
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from nooklet.runtime import programs
from nooklet.runtime.faults import Fault
from nooklet.usenet import file_formats
from nooklet.usenet.postprocessing import archives

MAX_BYTES = 16 << 30  # unpacked
MAX_MEMBERS = 20_000
TOOL_SILENCE = 20.0  # so that a hung tool is given up well before the whole round is
_MAX_LIST_BYTES = 8 << 20
_MAX_PREAMBLE_BYTES = 1 << 16

_SCRATCH_PREFIX = "nooklet-comic-"

_OTHER_FORMATS = re.compile(
    rb"(?s).{0,1000}%PDF-|.{257}ustar|.{7}\*\*ACE\*\*|\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|AT&TFORM"
    rb"|.{60}BOOKMOBI|RE~\^|\xff\xd8\xff|\x89PNG|II\*\x00|MM\x00\*|RIFF|\x60\xea|..-lh"
    rb"|.{148}[0-7]{6}\x00 |SIT!|StuffIt|MSCF|MSWIM|LZIP|\x04\x22\x4d\x18"
)
_RAR_OR_7Z = (b"Rar!\x1a\x07", b"7z\xbc\xaf\x27\x1c")
_JOINED = "Another archive seems to be joined to it."
_ENCRYPTED = re.compile("password|encrypted")
_NOT_DAMAGE = re.compile("unknown method|unsupported|memory|dictionary|volume|read error|input/output|denied")
_DAMAGE = re.compile(
    "checksum error|corrupt|unexpected end|crc failed|(data|headers) error|is not (rar )?archive"
)
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, OverflowError)
_MEMBERS_NAMES = re.compile(r"(?m)^.* - (?=checksum error$)|(?<!\.7z)(?<!\.zip) : .*")

Sink = Callable[[bytes], None]


class CorruptComic(Exception):
    """The archive is certainly damaged. The message says how."""


class UnverifiableComic(Exception):
    """The archive cannot be checked, for a reason that is no proof of damage."""


class ComicMember(NamedTuple):
    """A file inside an archive."""

    name: str
    size: int


class ComicArchive(Protocol):
    """An open archive, of any format."""

    members: list[ComicMember]  # its files
    comment: bytes

    def stream(self, sink: Sink) -> None:
        """Send the bytes of every member to `sink`, end to end."""


@contextlib.contextmanager
def open_comic(path: Path, *, use_7zip: bool = False) -> Iterator[ComicArchive]:
    """Open an archive. With `use_7zip`, 7zz reads a ZIP in place of Python.

    Raises CorruptComic or UnverifiableComic, also from `stream`.
    """
    try:
        with contextlib.ExitStack() as stack:
            archive = _open(path, stack, use_7zip)
            if len(archive.members) > MAX_MEMBERS or sum(size for _, size in archive.members) > MAX_BYTES:
                raise UnverifiableComic(f"It holds over {MAX_MEMBERS:,} files or {MAX_BYTES >> 30} GiB.")
            yield archive
    except OSError as error:
        raise UnverifiableComic(f"It cannot be read: {(error.strerror or str(error)).lower()}.") from error


def _open(path: Path, stack: contextlib.ExitStack, use_7zip: bool) -> ComicArchive:
    kind, comment = kind_of(path), b""
    if kind == ".zip" and not use_7zip:
        stack.enter_context(_zip_errors())
        archive = _ZipComic(stack.enter_context(zipfile.ZipFile(stack.enter_context(_BoundedFile(path)))))
        if archive.is_plain:
            return archive
        comment = archive.comment
    # The tools would read wildcards in its name, and volumes beside it.
    (link := stack.enter_context(scratch_folder()) / f"comic{kind}").symlink_to(path)
    return _RarComic(link) if kind == ".rar" else _SevenZipComic(link, comment)


def kind_of(path: Path) -> str:
    with path.open("rb") as file:
        opening = file.read(_MAX_PREAMBLE_BYTES)
    kind = file_formats.detect_format(opening)
    if kind in (".rar", ".7z", ".zip"):
        return kind
    if kind or _OTHER_FORMATS.match(opening):
        raise UnverifiableComic("It is of a format that Nooklet does not read.")
    if zipfile.is_zipfile(path):  # after some other bytes
        return ".zip"
    if any(mark in opening for mark in _RAR_OR_7Z):
        raise UnverifiableComic("Other bytes come before its archive.")
    if not opening:
        raise CorruptComic("It is empty.")
    is_page = opening.lstrip().lower().startswith((b"<!doctype html", b"<html"))
    raise CorruptComic("It is a web page, not an archive." if is_page else "It is not an archive.")


@contextlib.contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, UnicodeError):
        raise UnverifiableComic("It is packed in a way that Nooklet cannot decode.") from None
    except (*_ZIP_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # a seek to before its start
            raise
        message = str(error).lower()
        if "multiple disks" in message:
            raise UnverifiableComic("It is one volume of several.") from None
        is_unusual = re.search("differ|overlapped|extra field", message)
        if is_unusual and not programs.find_program(programs.SEVEN_ZIP.name):
            raise UnverifiableComic("Its headers are unusual, and checking them needs 7zz.") from None
        raise CorruptComic(_describe_damage(message)) from None


def _describe_damage(errors: str) -> str:
    if re.search("checksum error|crc|data error|decompressing", errors) and "unexpected end" not in errors:
        return "Its contents fail their checksum."
    return "It is cut short, or its headers cannot be read."


class _BoundedFile(io.FileIO):
    """A file that refuses large reads.

    `zipfile` takes in the whole list of members, however long, before they can be counted.
    """

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _MAX_LIST_BYTES:
            raise UnverifiableComic("Its list of files is too long.")
        return super().read(size)


class _ZipComic:
    """A ZIP archive, read by `zipfile`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self.comment = archive, archive.comment
        self._infos = [
            info for info in archive.infolist() if info.file_size or not info.filename.endswith(("/", "\\"))
        ]
        # `zipfile` lacks some other methods, and unpacks the rest with no bound on memory.
        methods = {info.compress_type for info in self._infos}
        self.is_plain = methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}
        self.members = [ComicMember(info.filename, info.file_size) for info in self._infos]
        if any(info.flag_bits & 1 for info in self._infos):
            raise UnverifiableComic("It has a password.")
        if min((info.header_offset for info in archive.infolist()), default=0) > file_formats.SIGNATURE_BYTES:
            raise UnverifiableComic(_JOINED)

    def stream(self, sink: Sink) -> None:
        for info in self._infos:
            with self._archive.open(info) as member:
                while chunk := member.read(programs.READ_BYTES):
                    sink(chunk)


class _ExternalReader:
    """The base of the archives that unrar or 7zz reads."""

    def __init__(self, program: programs.Program, link: Path) -> None:
        if not (path := programs.find_program(program.name)):
            raise UnverifiableComic(f"Reading it needs {program.name}, which is not installed.")
        self._program, self._link = path, link

    def _run(self, sink: Sink, *arguments: str) -> programs.ProgramExit:
        folder, command = self._link.parent, [*arguments, self._link.name]
        try:
            return programs.run(self._program, command, folder=folder, on_output=sink, silence=TOOL_SILENCE)
        except Fault as fault:
            raise UnverifiableComic(str(fault)) from None

    def _list(self, *arguments: str) -> tuple[programs.ProgramExit, str]:
        listing = bytearray()

        def keep(data: bytes) -> None:
            listing.extend(data)
            if len(listing) > 2 * _MAX_LIST_BYTES:
                raise UnverifiableComic("Its list of files is too long.")

        return self._run(keep, *arguments), listing.decode(errors="surrogateescape")

    def _check_listing(self, ended: programs.ProgramExit, listing: str) -> None:
        # Without its first volume or its password, even a sound archive looks damaged.
        if re.search(r"(?m)^(Details: .*volume|Multivolume = \+)", listing):
            raise UnverifiableComic("It is one volume of several.")
        if re.search(r"(?m)^( *Flags: .*encrypted|Encrypted = \+)", listing):
            raise UnverifiableComic("It has a password.")
        complaints = re.findall(r"(?m)^ERRORS:\n.*|^comic\.rar is not RAR archive", listing)
        self._check(ended.code, ended.errors + "".join(complaints).lower())

    def _stream(self, sink: Sink, *arguments: str) -> None:
        ended = self._run(sink, *arguments)
        self._check(ended.code, ended.errors)
        # The tools stop at the end of the first archive, and say nothing of a second.
        with self._link.open("rb") as file:
            window = file.read(8)[1:]
            while chunk := file.read(programs.READ_BYTES):
                window = window[-7:] + chunk
                if any(mark in window for mark in _RAR_OR_7Z):
                    raise UnverifiableComic(_JOINED)
                sink(b"")

    def _check(self, code: int, errors: str) -> None:
        if not code and not _DAMAGE.search(errors):
            return
        message = _MEMBERS_NAMES.sub("", errors)
        if _ENCRYPTED.search(message):
            raise UnverifiableComic("It has a password.")
        if _DAMAGE.search(message) and not _NOT_DAMAGE.search(message):
            raise CorruptComic(_describe_damage(message))
        raise UnverifiableComic(f"{self._program.name} cannot decode it (exit code {code}).")


def _members(records: Iterable[dict[str, str]], name_key: str) -> list[ComicMember]:
    files = [record for record in records if name_key in record]
    if not all(record.get("Size", "").strip().isdecimal() for record in files):
        raise UnverifiableComic("Its list of files cannot be understood.")
    return [ComicMember(record[name_key], int(record["Size"])) for record in files]


class _RarComic(_ExternalReader):
    """A RAR archive, read by unrar."""

    _SWITCHES = ("-cfg-", "-p-")

    def __init__(self, link: Path) -> None:
        super().__init__(programs.UNRAR, link)
        ended, output = self._list("lt", *self._SWITCHES)
        if "UNRAR" not in output[:100]:
            raise UnverifiableComic(
                "Reading it needs RARLAB's unrar, and the installed one is a different program."
            )
        before, _, listing = output.rpartition("\nArchive: comic.rar\n")
        self._check_listing(ended, listing)
        comment = before.lstrip().partition("\n")[2].strip().removeprefix("Archive comment:")
        self.comment = comment.encode(errors="surrogateescape")
        records = archives.parse_listing(listing, ": ")
        self.members = _members((each for each in records if each.get("Type") != "Directory"), "Name")

    def stream(self, sink: Sink) -> None:
        self._stream(sink, "p", "-idq", "-c-", *self._SWITCHES)


class _SevenZipComic(_ExternalReader):
    """A 7z or ZIP archive, read by 7zz."""

    def __init__(self, link: Path, comment: bytes) -> None:
        super().__init__(programs.SEVEN_ZIP, link)
        self.comment = comment
        self._switches = (f"-t{link.suffix[1:]}", "-sccUTF-8", "-p-")
        ended, listing = self._list("l", "-slt", *self._switches)
        self._check_listing(ended, listing)
        records = archives.parse_listing(listing.partition("\n----------\n")[2], " = ")
        unmarked = (each for each in records if each.get("Folder") != "+")
        files = (each for each in unmarked if "D" not in each.get("Attributes", "").partition(" ")[0])
        self.members = _members(files, "Path")

    def stream(self, sink: Sink) -> None:
        self._stream(sink, "x", "-so", *self._switches)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Make a temporary folder that does not outlast a kill for long.

    Each is locked while in use, and the next call deletes those that are not.
    """
    for folder in Path(tempfile.gettempdir()).glob(f"{_SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError), _locked(folder):
            shutil.rmtree(folder)
    with contextlib.ExitStack() as stack:
        while True:  # another reader may clear it away before it is locked
            folder = Path(tempfile.mkdtemp(prefix=_SCRATCH_PREFIX))
            with contextlib.suppress(FileNotFoundError, BlockingIOError):
                stack.enter_context(_locked(folder))
                if folder.exists():
                    break
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
