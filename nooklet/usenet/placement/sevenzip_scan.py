"""Finds a release's 7z archives among its posted files, and describes their pieces as volumes for the plan.

A split 7z is one archive cut at arbitrary bytes. Only its first piece has a signature, and only its last
has the header, so the pieces are put in order by their names, or else by their sizes and the NZB's order.
"""

import contextlib
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from nooklet.usenet import file_formats, filenames, rar, sevenzip
from nooklet.usenet.placement.plan import CannotPlace, ExpectedFile, why_unplaceable
from nooklet.usenet.rar import AES_BLOCK, AesKey, RarEntry, RarVolume, padded

HEADERS_LOST = "The archive's headers were not among the articles that came."

ABSENT = "absent-"  # begins the key of a file that only a repair can give

_PIECE_NUMBER = r"\.(\d{1,4})"
_USUAL_HEADER = 4096  # an encoded header lies before its wrapper, and is asked for along with that
_MAX_ARCHIVES = 200  # each may have to look through all files for its pieces
_LARGEST_SEEN = 16  # members whose first bytes are fetched, besides the videos
_LISTS_NO_NAMES = (".jpg", ".nfo", ".nzb", ".png", ".srt", ".url")

# Gives a range of a posted file. If that has not arrived, it notes the need and gives None.
_ReadOrAsk = Callable[[str, int, int], bytes | None]


class _NotArrived(Exception):
    """A range of an archive is still to be fetched, or is lost."""


class PostedSevenZip:
    """One 7z archive, its pieces, and what its header says once that has been read."""

    def __init__(self, pieces: Mapping[str, int], read: _ReadOrAsk, is_order_guessed: bool = False) -> None:
        """Join the `pieces`, which are given in order, each with its size."""
        self.pieces, self._read, self.is_order_guessed = list(pieces), read, is_order_guessed
        self._starts = [0, *accumulate(pieces.values())]
        self.size = self._starts[-1]
        self.entries: list[RarEntry] = []
        self.key: AesKey | None = None  # once a password is proven
        self.declined: str | None = HEADERS_LOST  # why it is left to 7zz
        self.is_finished = False  # nothing more needs to be fetched

    def advance(self, reader: sevenzip.SevenZipReader, find_key: Callable[..., AesKey]) -> None:
        """Read as far as possible. Raises NoMatchingPassword, CannotPlace or UnreadableHeaders."""
        if not self.entries:
            first, _ = sevenzip.header_range(self.read(0, sevenzip.START_BYTES))
            with contextlib.suppress(_NotArrived):
                self.read(max(0, first - _USUAL_HEADER), 1)
            header = reader.read_header(self.read, self.pieces[0])
            self.entries, self.key = header.entries, header.key
        if why := why_unplaceable(RarVolume(self.entries, number=0)):
            raise CannotPlace(why)
        openings = {entry: self._packed_opening(entry) for entry in self._telling_entries()}
        self.is_finished = None not in openings.values()
        locked = {entry: opening for entry, opening in openings.items() if entry.lock}
        if any(entry.lock for entry in self.entries) and not self.key:
            self.key = self._prove_password(locked, find_key)
            self.declined = None if self.key else "The archive does not show which password is its own."
        else:
            self.declined = None

    def read(self, offset: int, length: int) -> bytes:
        """Read a range of the archive, asking for all of it that has not arrived."""
        shares = [self._read(self.pieces[at], *share) for at, *share in self._cut(offset, offset + length)]
        if None in shares:
            raise _NotArrived
        return b"".join(filter(None, shares))

    def volumes(self) -> dict[str, RarVolume]:
        """Describe each piece as a volume that holds its shares of the members."""
        count = len(self.pieces)
        volumes = [RarVolume([], at, count > 1, has_next=at + 1 < count, is_read=True) for at in range(count)]
        for entry in self.entries:
            shares = list(self._cut(entry.start, entry.start + entry.length)) or [(0, 0, 0)]
            for at, start, length in shares:
                continued, continues = at > shares[0][0], at < shares[-1][0]
                share = replace(entry, start=start, length=length, continued=continued, continues=continues)
                volumes[at].entries.append(share)
        return dict(zip(self.pieces, volumes, strict=True))

    def opening(self, stored: str, start: int, key: AesKey | None) -> bytes:
        """Return the first bytes of the member that starts at this place in a piece, if they have arrived."""
        position = self._starts[self.pieces.index(stored)] + start
        entry = next(each for each in self.entries if each.start == position and each.length)
        packed = self._packed_opening(entry) or b""
        return _decrypt_opening(entry, packed, key) if key and packed else packed

    def _cut(self, start: int, end: int) -> Iterator[tuple[int, int, int]]:
        """Yield the number of each piece that holds some of a range, and the offset and length in it."""
        starts = self._starts
        for at in range(bisect_right(starts, start) - 1, min(bisect_left(starts, end), len(self.pieces))):
            if (low := max(start, starts[at])) < (high := min(end, starts[at + 1])):
                yield at, low - starts[at], high - low

    def _telling_entries(self) -> list[RarEntry]:
        """The members whose first bytes could show a wrong password, a program or another archive."""
        entries = [entry for entry in self.entries if entry.length]
        largest = sorted(entries, key=lambda entry: entry.size)[-_LARGEST_SEEN:]
        return [*entries[:1], *largest, *(entry for entry in entries if filenames.is_media(entry.name))]

    def _packed_opening(self, entry: RarEntry) -> bytes | None:
        before, length = _bytes_before(entry), min(entry.size, file_formats.SIGNATURE_BYTES)
        with contextlib.suppress(_NotArrived):
            return self.read(entry.start - before, padded(before + length) if entry.lock else length)
        return None

    def _prove_password(
        self, openings: Mapping[RarEntry, bytes | None], find_key: Callable[..., AesKey]
    ) -> AesKey | None:
        """Find the key that makes sense of some member's first bytes, since a 7z has no check for it."""
        for entry, packed in openings.items():
            with contextlib.suppress(rar.NoMatchingPassword):
                if packed:
                    return find_key(entry.lock, fits=lambda key: _opens(entry, packed, key))  # noqa: B023
        if self.is_finished and any(
            file_formats.has_signature(filenames.extension(e.name)) for e in openings
        ):
            raise rar.NoMatchingPassword
        return None


def _bytes_before(entry: RarEntry) -> int:
    """How much of a solid folder before a member it takes to decrypt that member's first block."""
    offset = entry.solid.offset if entry.solid else 0
    return min(offset, offset % AES_BLOCK + AES_BLOCK)


def _decrypt_opening(entry: RarEntry, packed: bytes, key: AesKey) -> bytes:
    # With the wrong IV only the first block is noise, and that one is not the member's.
    plain = key.cipher().decryptor().update(packed)
    return plain[_bytes_before(entry) :][: entry.size]


def _opens(entry: RarEntry, packed: bytes, key: AesKey) -> bool:
    opening = _decrypt_opening(entry, packed, key)
    if entry.checksum and AES_BLOCK <= len(opening) == entry.size:  # a shorter one could match by chance
        return zlib.crc32(opening).to_bytes(4, "little") == entry.checksum.value
    return file_formats.looks_decrypted(opening)


class SevenZipScan:
    """The 7z archives of one release, as far as they have been read. Blocking."""

    def __init__(self, read: _ReadOrAsk, passwords: Sequence[str], budget: rar.KeyBudget) -> None:
        self.archives: dict[str, PostedSevenZip] = {}  # by their first pieces
        self._read, self._passwords, self._budget = read, passwords, budget
        self._reader = sevenzip.SevenZipReader(passwords, budget)

    def advance(self, files: Mapping[str, ExpectedFile]) -> list[PostedSevenZip]:
        """Read as far as possible, and return the archives that turn out to need another password.

        `files` are those that may be pieces, by their stored names. A size of 0 is unknown.
        """
        locked, runs = [], _numbered_runs(files)
        for count, first in enumerate(_first_pieces(files)):
            archive = self.archives.setdefault(first, PostedSevenZip({first: files[first].size}, self._read))
            try:
                if count >= _MAX_ARCHIVES:
                    raise CannotPlace(f"is one of over {_MAX_ARCHIVES} in its release")
                if not (archive.is_finished or archive.entries):
                    pieces = _find_pieces(first, archive, files, runs)
                    is_guessed = len(runs.get(first, {})) <= 1 and _has_several_orders(pieces)
                    archive = self.archives[first] = PostedSevenZip(pieces, self._read, is_guessed)
                if not archive.is_finished:
                    archive.advance(self._reader, self._find_key)
            except _NotArrived:
                continue
            except CannotPlace as why:
                archive.declined, archive.is_finished = f"The archive {why}.", True
            except rar.UnreadableHeaders:
                archive.declined, archive.is_finished = (
                    "The archive's headers cannot be read without 7zz.",
                    True,
                )
            except rar.NoMatchingPassword:
                archive.declined, archive.is_finished = "The archive needs another password.", True
                locked.append(archive)
        return locked

    def _find_key(self, lock: rar.Encryption, fits: Callable[[AesKey], bool]) -> AesKey:
        return rar.find_key(lock, self._passwords, self._budget, fits)


def _first_pieces(files: Mapping[str, ExpectedFile]) -> list[str]:
    """The files that begin a 7z which is to be unpacked. Of one that was posted twice, one copy counts."""
    firsts: dict[ExpectedFile, str] = {}
    for stored, file in files.items():
        whole = filenames.without_split_number(file.name)
        if file.signature == ".7z" and filenames.archive_kind(whole, file.signature):
            firsts.setdefault(file, stored)
    return list(firsts.values())


def _numbered_runs(files: Mapping[str, ExpectedFile]) -> dict[str, dict[int, str]]:
    """Group the files that are named alike but for a number, under the first of each group."""
    sized_first = sorted(files, key=lambda stored: not files[stored].size)
    runs = filenames.group_numbered({stored: files[stored].name for stored in sized_first}, _PIECE_NUMBER)
    return {run[min(run)]: run for run in runs}


def _find_pieces(
    first: str, start: PostedSevenZip, files: Mapping[str, ExpectedFile], runs: Mapping[str, dict[int, str]]
) -> dict[str, int]:
    """Return an archive's pieces in order, with their sizes. Raises CannotPlace or UnreadableHeaders."""
    if not files[first].size:
        raise CannotPlace("was posted without its size")
    _, total = sevenzip.header_range(start.read(0, sevenzip.START_BYTES))
    if total <= files[first].size:
        return {first: files[first].size}
    if len(run := runs.get(first, {})) <= 1:
        return _unnamed_pieces(first, total, files)
    pieces = {run[number]: files[run[number]].size for number in sorted(run)}
    if not all(sizes := list(pieces.values())):
        raise CannotPlace("has a volume of unknown size")
    if max(run) - min(run) >= len(run) or sum(sizes) < total:
        raise CannotPlace("lacks a volume")
    if sum(sizes[:-1]) >= total:
        raise CannotPlace("has sizes that do not add up")
    return pieces


def _has_several_orders(pieces: Mapping[str, int]) -> bool:
    """Whether two of the pieces after the first are of one size."""
    sizes = list(pieces.values())[1:]
    return len(set(sizes)) < len(sizes)


def _unnamed_pieces(first: str, total: int, files: Mapping[str, ExpectedFile]) -> dict[str, int]:
    """Take the pieces by their sizes, and those of one size in the NZB's order.

    That order is trusted only if it is right about the first and the last piece, and if no other file may
    list the true names. The members' CRCs then prove it.
    """
    usual = files[first].size
    middles, last_size = divmod(total - usual - 1, usual)
    last_size += 1
    unsigned = {stored: file for stored, file in sorted(files.items()) if file.signature in ("", ".exe")}
    posted = [stored for stored in unsigned if not stored.startswith(ABSENT)]
    sized = [stored for stored in posted if unsigned[stored].size in (usual, last_size)]
    # One that lost its first article does not show its size.
    unsized = [
        stored for stored in posted if not unsigned[stored].size and sized and first < stored < sized[-1]
    ]
    rest = sorted(sized + unsized)
    if len(rest) != middles + 1 or [files[each].size or usual for each in rest].count(last_size) not in (
        1,
        len(rest),
    ):
        raise CannotPlace("lacks a volume, or does not number its volumes")
    if middles <= (last_size != usual):  # the sizes leave one order
        rest.sort(key=lambda stored: files[stored].size == last_size)
    else:
        others = (unsigned[stored].name for stored in set(posted).difference(rest))
        may_list_names = any(filenames.extension(name) not in _LISTS_NO_NAMES for name in others)
        if may_list_names or rest[0] < first or files[rest[-1]].size != last_size:
            raise CannotPlace("does not number its volumes")
    return {first: usual} | {stored: files[stored].size or usual for stored in rest}
