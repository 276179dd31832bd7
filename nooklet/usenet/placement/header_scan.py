"""Reads RAR and 7z headers as the posted files' bytes arrive, and builds the placement plan from them."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from nooklet.usenet import file_formats, filenames, rar
from nooklet.usenet.content_checks import PasswordFault
from nooklet.usenet.filenames import without_split_number
from nooklet.usenet.placement.junk import JunkFiles, find_junk
from nooklet.usenet.placement.plan import (
    MAX_MEMBERS,
    NEGLIGIBLE,
    CannotPlace,
    ExpectedFile,
    Extent,
    MemberShare,
    PlacementPlan,
    PlannedMember,
    build_plan,
    key_for,
    split_volumes,
)
from nooklet.usenet.placement.sevenzip_scan import ABSENT, HEADERS_LOST, PostedSevenZip, SevenZipScan

_HeaderReader = rar.Rar4Reader | rar.Rar5Reader

_READERS: dict[bytes, type[_HeaderReader]] = {
    rar.RAR4_SIGNATURE: rar.Rar4Reader,
    rar.RAR5_SIGNATURE: rar.Rar5Reader,
}
_MAX_HEADERS = 4 * MAX_MEMBERS
_MAX_LOCKED = 0.1  # of the release; less may be junk, and is left to the tools
_NUMBER_IN_NAME = re.compile(r"(?i)\.part(?P<part>\d{1,5})\.rar\Z|\.(?P<letter>[r-z])(?P<old>\d\d)\Z|\.rar\Z")


class BytesNotFetched(Exception):
    """The scan needs bytes of a posted file that have not arrived."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


@dataclass(frozen=True)
class ScanInput:
    """The name and size of a posted file to be scanned."""

    name: str
    size: int  # 0 when it is not known
    estimate: int = field(default=0, compare=False)  # of its size, by the NZB


class HeaderScan:
    """The headers of a release's files, as far as they have been read. Blocking: call it in a thread.

    `read(stored, offset, length)` raises BytesNotFetched. `absent` are the files that the release needs,
    and that only a repair can give or name.
    """

    def __init__(
        self,
        sources: Mapping[str, ScanInput],
        read: Callable[[str, int, int], bytes],
        passwords: Sequence[str],
        absent: Sequence[ScanInput] = (),
    ) -> None:
        self.sources, self._absent = sources, absent
        self.kinds: dict[str, str] = {}  # by signature, of each file whose start has been seen
        self._read, self._passwords, self._budget = read, passwords, rar.KeyBudget()
        self._find_key = partial(rar.find_key, passwords=passwords, budget=self._budget)
        self._readers: dict[str, _HeaderReader] = {}
        self._unfinished = dict.fromkeys(sources)
        self._unreadable: set[str] = set()
        self._locked_bytes = 0
        self._needs: list[tuple[str, int]] = []
        self._seven_zips = SevenZipScan(self._read_or_ask, passwords, self._budget)
        self._seven_zip_of: dict[str, PostedSevenZip] = {}  # by each piece of those that can be placed

    def advance(self) -> list[tuple[str, int]]:
        """Read as far as possible. Returns the files and offsets needed next. Raises PasswordFault."""
        self._needs = []
        for stored in list(self._unfinished):
            try:
                self._read_file(stored)
            except BytesNotFetched as gap:
                self._needs.append((stored, gap.offset))
                continue
            except rar.UnreadableHeaders:
                self._unreadable.add(stored)
            except rar.NoMatchingPassword:
                self._count_locked(stored, self.sources[stored].size)
                self._unreadable.add(stored)
                self._readers[stored].volume.is_read = False
            del self._unfinished[stored]
        if ".7z" in self.kinds.values():
            self._read_seven_zips()
        return sorted(set(self._needs))

    def _read_seven_zips(self) -> None:
        for archive in self._seven_zips.advance(self._other_files()):
            self._count_locked(archive.pieces[0], archive.size)
        archives = [archive for archive in self._seven_zips.archives.values() if not archive.declined]
        self._seven_zip_of = {piece: archive for archive in archives for piece in archive.pieces}

    def _read_or_ask(self, stored: str, offset: int, length: int) -> bytes | None:
        try:
            return self._read(stored, offset, length) if stored in self.sources else None
        except BytesNotFetched as gap:
            self._needs += [(stored, gap.offset), (stored, offset + length - 1)]
            return None

    @property
    def is_complete(self) -> bool:
        """Whether all that matters has been seen."""
        unseen = {each for each in self._unfinished if not filenames.is_expendable(self.sources[each].name)}
        doubted = unseen | self._unreadable
        return not self._absent and (not doubted or doubted <= self.junk().strays)

    def junk(self) -> JunkFiles:
        """The files that the release could do without, by what has been read so far."""
        files = {
            stored: ExpectedFile(source.name, source.size or source.estimate, self.kinds.get(stored, ""))
            for stored, source in self.sources.items()
        }
        return find_junk(files, {stored: self._volume(stored) for stored in self._readers})

    def _count_locked(self, stored: str, size: int) -> None:
        """Note an archive that no password opens. Raises PasswordFault once those are too much to be junk."""
        self._locked_bytes += size
        if self._locked_bytes >= _MAX_LOCKED * sum(source.size for source in self.sources.values()):
            raise self._locked(stored) from None

    def is_cut_off(self, stored: str) -> bool:
        """Whether some of this file's headers or first bytes have not arrived."""
        return stored in self._unfinished

    def contents(self) -> list[str]:
        """The names in the release, with each archive's members in its place."""
        volumes = self.volumes() | self._splits()
        plain = [source.name for stored, source in self.sources.items() if stored not in volumes]
        entries = (entry for volume in volumes.values() for entry in volume.entries)
        return plain + list({entry.name: None for entry in entries if not entry.is_folder})

    def plan(self, *, allow_gaps: bool = False) -> PlacementPlan:
        """Build the placement plan.

        With `allow_gaps`, a set that lacks a volume is planned too. Raises PasswordFault.
        """
        volumes, strays = self.volumes(), self.junk().strays
        describe = partial(self._describe, confirmed=self._confirmed_passwords())
        found = volumes | self._splits()
        placeable = {stored: each for stored, each in found.items() if stored not in strays}
        build = partial(build_plan, describe=describe, allow_gaps=allow_gaps or not self.is_complete)
        plan = build(placeable)
        if self._seven_zip_of and not plan.volumes:  # it may be only the 7z that is in the way
            rest = build({key: each for key, each in placeable.items() if key not in self._seven_zip_of})
            plan = structs.replace(rest, declined=plan.declined)
        if plan.volumes or plan.declined or self._readers.keys() <= volumes.keys() | strays:
            return structs.replace(plan, declined=plan.declined or self._why_7zz_is_needed())
        why = "The archive's headers cannot be read without unrar." if self._unreadable else HEADERS_LOST
        return PlacementPlan(declined=why)

    def _why_7zz_is_needed(self) -> str | None:
        """Say why the largest unplaced 7z is left to 7zz, unless such archives are negligible."""
        sizes = {stored: source.size or source.estimate for stored, source in self.sources.items()}
        archives = self._seven_zips.archives.values()
        left = [(each.size, each.declined) for each in archives if each.declined]
        seen = {piece for archive in archives for piece in archive.pieces}
        wholes = {stored: without_split_number(source.name) for stored, source in self.sources.items()}
        placed = {wholes.get(piece) for piece in self._seven_zip_of}  # what else has these names is a copy
        unseen = sum(
            sizes[stored]
            for stored, whole in wholes.items()
            if stored not in seen and whole not in placed and filenames.extension(whole) == ".7z"
        )
        if sum(size for size, _ in left) + unseen <= NEGLIGIBLE * sum(sizes.values()):
            return None
        return max(left, default=(0, HEADERS_LOST))[1]

    def expected_files(self, plan: PlacementPlan) -> list[ExpectedFile]:
        signed = {
            extent.member: self._signature(plan.members[extent.member], stored, extent)
            for stored, extents in plan.volumes.items()
            for extent in extents
            if extent.offset == 0
        }
        members = [
            ExpectedFile(member.name, member.size, signed.get(key, ""), is_member=True)
            for key, member in plan.members.items()
        ]
        return members + [
            ExpectedFile(source.name, source.size, self.kinds.get(stored, ""))
            for stored, source in self.sources.items()
            if stored not in plan.volumes
        ]

    def incomplete_member(self) -> str | None:
        """The name of the largest stored member, if all the other files could not make up what it lacks."""
        volumes, held = self.volumes(), Counter[tuple[int, str]]()
        strays = self.junk().strays
        entries = [entry for stored in volumes.keys() - strays for entry in volumes[stored].entries]
        for entry in entries:
            held[entry.size, entry.name] += entry.length
        if not held or any(entry.unplaceable for entry in entries):
            return None
        size, name = max(held)
        others = [source.size or size for stored, source in self.sources.items() if stored not in volumes]
        return name if size - held[size, name] > sum(others) else None

    def _signature(self, member: PlannedMember, stored: str, extent: Extent) -> str:
        key = key_for(member, self._passwords) if member.lock else None
        if archive := self._seven_zip_of.get(stored):
            return file_formats.detect_format(archive.opening(stored, extent.start, key))
        opening = self._first_bytes(stored, extent.start, extent.end - extent.start)
        return file_formats.detect_format(key.cipher().decryptor().update(opening) if key else opening)

    def _read_file(self, stored: str) -> None:
        source = self.sources[stored]
        if stored not in self.kinds:
            length = min(source.size or len(rar.RAR5_SIGNATURE), file_formats.SIGNATURE_BYTES)
            opening, read = self._read(stored, 0, length), partial(self._read_within, stored)
            self.kinds[stored] = file_formats.detect_format(opening)
            for magic, kind in _READERS.items():
                if opening.startswith(magic) and not filenames.is_comic(without_split_number(source.name)):
                    self._readers[stored] = kind(read, self._passwords, self._budget)
        if reader := self._readers.get(stored):
            for _ in range(_MAX_HEADERS):
                if reader.volume.is_read:
                    self._check_password(stored, reader.volume)
                    return self._require_first_bytes(stored, reader.volume)
                reader.read_header()
            raise rar.UnreadableHeaders
        return None

    def _check_password(self, stored: str, volume: rar.RarVolume) -> None:
        """Fail early on a wrong password, even for an archive that is left to unrar."""
        if self._readers[stored].position > self.sources[stored].size:
            raise rar.UnreadableHeaders
        if lock := next((entry.lock for entry in volume.entries if entry.lock), None):
            self._find_key(lock)

    def _require_first_bytes(self, stored: str, volume: rar.RarVolume) -> None:
        """Read the first bytes of the members that could show a wrong password or a program.

        They may lie in the article after their header's.
        """
        for entry in volume.entries:
            is_telling = filenames.is_media(entry.name) or (entry.lock and not entry.lock.check)
            if is_telling and not entry.continued and not entry.unplaceable:
                self._read_within(stored, entry.start, min(entry.length, file_formats.SIGNATURE_BYTES))

    def _read_within(self, stored: str, offset: int, length: int) -> bytes:
        length = min(length, self.sources[stored].size - offset)
        return self._read(stored, offset, length) if length > 0 else b""

    def _first_bytes(self, stored: str, start: int, length: int) -> bytes:
        with contextlib.suppress(BytesNotFetched):
            return self._read(stored, start, min(length, file_formats.SIGNATURE_BYTES))
        return b""

    def volumes(self) -> dict[str, rar.RarVolume]:
        """Return the volumes that were read to their end, with members named from the top of the release."""
        volumes: dict[str, rar.RarVolume] = {}
        firsts: dict[ScanInput, rar.RarVolume] = {}
        for stored, reader in self._readers.items():
            volume, source = reader.volume, self.sources[stored]
            if not volume.is_read or reader.position > source.size:
                continue
            if (first := firsts.setdefault(source, volume)) is not volume and first == volume:
                continue  # posted twice, and the manifest keeps one
            volumes[stored] = self._volume(stored)
        self._link_by_name(volumes)
        for archive in dict.fromkeys(self._seven_zip_of.values()):
            folder = _folder_of(self.sources[archive.pieces[0]].name)
            for stored, volume in archive.volumes().items():
                if stored in self.sources:
                    volumes[stored] = replace(volume, entries=[_inside(folder, e) for e in volume.entries])
        return volumes

    def _volume(self, stored: str) -> rar.RarVolume:
        reader, source = self._readers[stored], self.sources[stored]
        volume, name = reader.volume, source.name
        entries = [_inside(_folder_of(name), entry) for entry in volume.entries]
        number = _number_in(name) if volume.number is None else volume.number
        is_read = volume.is_read and reader.position <= source.size
        return replace(volume, entries=entries, number=number, is_read=is_read)

    def _link_by_name(self, volumes: Mapping[str, rar.RarVolume]) -> None:
        """Set `has_next` from the names: the oldest volumes do not give it if they end with a member."""
        places = {
            stored: (_volume_stem(self.sources[stored].name), volume.number)
            for stored, volume in volumes.items()
            if volume.is_open_ended and volume.number is not None
        }
        taken = set(places.values())
        for stored, (stem, number) in places.items():
            volumes[stored].has_next |= (stem, number + 1) in taken

    def _splits(self) -> dict[str, rar.RarVolume]:
        """Describe the split files as volumes. An absent piece counts toward the size, and leaves a gap."""
        files = {key: each for key, each in self._other_files().items() if key not in self._seven_zip_of}
        pieces = {key: (each.name, each.size, each.signature) for key, each in files.items()}
        return {stored: volume for stored, volume in split_volumes(pieces).items() if stored in self.sources}

    def _other_files(self) -> dict[str, ExpectedFile]:
        """The files that are no RAR volumes, and the absent ones."""
        others = {stored: each for stored, each in self.sources.items() if stored not in self._readers}
        others |= {f"{ABSENT}{number}": each for number, each in enumerate(self._absent)}
        return {
            key: ExpectedFile(each.name, each.size, self.kinds.get(key, "")) for key, each in others.items()
        }

    def _describe(self, shares: list[MemberShare], confirmed: Sequence[str]) -> PlannedMember:
        first, last = shares[0].entry, shares[-1].entry
        member = PlannedMember(first.name, first.size, None if last.continues else last.checksum, first.lock)
        if (archive := self._seven_zip_of.get(shares[0].stored)) and archive.is_order_guessed:
            member = structs.replace(member, is_order_guessed=True)
        if first.lock is None:
            return member
        if any(share.entry.lock != first.lock for share in shares):
            raise CannotPlace("changes its key from volume to volume")
        try:
            key = self._key(shares[0].stored, first, first.lock, confirmed)
            self._find_key(first.lock, fits=lambda each: each == key)  # as `key_for` will
        except rar.NoMatchingPassword:
            raise self._locked(shares[0].stored) from None
        except rar.UnreadableHeaders:
            raise CannotPlace("has a key that takes too long to make") from None
        return structs.replace(member, fingerprint=key.fingerprint, solid=first.solid)

    def _key(
        self, stored: str, entry: rar.RarEntry, lock: rar.Encryption, confirmed: Sequence[str]
    ) -> rar.AesKey:
        """Find a member's key. One that cannot confirm a password, such as a text, takes the others'."""
        if lock.check:
            return self._find_key(lock)
        if proven := (self._seven_zip_of.get(stored) or self._readers[stored]).key:
            return rar.find_key(lock, [proven.password], self._budget)
        if key := self._key_by_signature(stored, entry):
            return key
        self._budget.check()  # or a password that was never tried would count as wrong
        has_arrived = len(self._opening(stored, entry)) == file_formats.SIGNATURE_BYTES
        if not confirmed and has_arrived and file_formats.has_signature(filenames.extension(entry.name)):
            raise rar.NoMatchingPassword
        if len(set(likely := confirmed or self._passwords)) > 1:
            raise CannotPlace("does not show which password is its own")
        return rar.find_key(lock, likely, self._budget)

    def _confirmed_passwords(self) -> list[str]:
        keys = (
            self._key_by_signature(stored, entry)
            for stored, reader in self._readers.items()
            for entry in reader.volume.entries
            if not reader.key
        )
        return [key.password for key in keys if key]

    def _key_by_signature(self, stored: str, entry: rar.RarEntry) -> rar.AesKey | None:
        """Find the key that makes sense of a member's first bytes, when its header has no check."""
        if entry.lock and not entry.lock.check and (opening := self._opening(stored, entry)):
            with contextlib.suppress(rar.NoMatchingPassword, rar.UnreadableHeaders):
                return self._find_key(entry.lock, fits=partial(_decrypts, opening))
        return None

    def _opening(self, stored: str, entry: rar.RarEntry) -> bytes:
        starts_here = not (entry.continued or entry.unplaceable)
        return self._first_bytes(stored, entry.start, entry.length) if starts_here else b""

    def _locked(self, stored: str) -> PasswordFault:
        label = filenames.display_name(self.sources[stored].name)
        return PasswordFault(label, any_given=bool(self._passwords))


def _decrypts(encrypted: bytes, key: rar.AesKey) -> bool:
    return file_formats.looks_decrypted(key.cipher().decryptor().update(encrypted))


def _folder_of(name: str) -> str:
    name = name.replace("\\", "/")
    return name[: name.rfind("/") + 1]


def _inside(folder: str, entry: rar.RarEntry) -> rar.RarEntry:
    # An absolute name keeps its start, so that the planner sees it.
    return entry if re.match(r"[/\\]|[A-Za-z]:", entry.name) else replace(entry, name=folder + entry.name)


def _volume_stem(name: str) -> str:
    """What the names of a set's volumes have in common."""
    return _NUMBER_IN_NAME.sub("", name)


def _number_in(name: str) -> int | None:
    """Return a volume's number from its name. The oldest volumes have none in their headers."""
    if not (found := _NUMBER_IN_NAME.search(name)):
        return None
    if found["old"]:
        return 100 * (ord(found["letter"].lower()) - ord("r")) + int(found["old"]) + 1
    return int(found["part"] or 1) - 1
