"""RAR headers, keys and checksums: enough to place an uncompressed member without running unrar.

`Rar4Reader` and `Rar5Reader` both fill a `RarVolume`. Unpacking with unrar is in
`postprocessing/archives.py`. `sevenzip.py` describes a 7z with the same entries, and finds its keys here.
"""

import functools
import hashlib
import hmac
import operator
import stat
import struct
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import sabctools
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from msgspec import Struct

from nooklet.runtime import secret_cache

AES_BLOCK = 16
_ReadAt = Callable[[int, int], bytes]  # from an offset, that many bytes or all that are left

_LONGEST_PASSWORD = 127  # RAR ignores the rest
_MAX_ROUNDS_LOG2 = 20  # RAR uses 15, and 7-Zip 19
SEVEN_ZIP_AES = 7  # as an `Encryption.version`, beside RAR's 4 and 5
_LONGEST_7Z_PASSWORD = 256  # each round hashes all of it
MAX_KEY_SECONDS = 30.0  # of a processor, for one release

_LANES, _LANE_BYTES = 8, 64  # of BLAKE2sp
_STRIPE = _LANES * _LANE_BYTES

RAR4_SIGNATURE = b"Rar!\x1a\x07\x00"
_RAR4_MAIN, _RAR4_FILE, _RAR4_SERVICE, _RAR4_END = 0x73, 0x74, 0x7A, 0x7B
_RAR4_HEADER = struct.Struct("<HBHH")  # CRC, type, flags, size
_RAR4_FILE_FIELDS = struct.Struct("<IIB4s4xBBHI")
_RAR4_SALT_BYTES = 8
_STORED, _RAR4_UNIX, _FIRST_WITH_AES = 0x30, 3, 29

RAR5_SIGNATURE = b"Rar!\x1a\x07\x01\x00"
_RAR5_MAIN, _RAR5_FILE, _RAR5_ENCRYPTION, _RAR5_END = 1, 2, 4, 5
_LARGEST_HEADER = 2 << 20
_RAR5_UNIX = 1


class UnreadableHeaders(Exception):
    """The headers are damaged, or of a kind that only unrar knows."""


class Encryption(Struct, frozen=True):
    """The salt and other parameters that turn a password into a key. Stored in plans; it holds no secret."""

    version: int
    salt: bytes
    rounds_log2: int = 0
    iv: bytes = b""  # RAR4 derives it
    check: bytes = b""  # RAR5's proof of the right password, when there is one


class RarChecksum(Struct, frozen=True):
    """The checksum that a header gives for a member."""

    value: bytes  # a little-endian CRC-32, or a BLAKE2sp
    keyed: bool = False  # passed through a MAC, so that it says nothing of an encrypted file


class SolidShare(Struct, frozen=True):
    """A member's place in a stream that encrypts several members as one, as a solid 7z does."""

    stream: str  # which no other stream of the release is called
    stream_size: int  # as packed
    offset: int  # at any byte of a block
    packed_size: int  # the member's size, and for the last member the padding too


@dataclass(frozen=True)
class RarEntry:
    """A member, or as much of it as one volume holds."""

    name: str
    size: int  # of the whole member, unpacked
    start: int
    length: int
    continued: bool = False  # from the volume before
    continues: bool = False
    unplaceable: str | None = None  # why its bytes are not simply the member's
    is_folder: bool = False
    lock: Encryption | None = None  # how it is encrypted
    checksum: RarChecksum | None = None  # of the whole member, unless it continues
    solid: SolidShare | None = None


@dataclass
class RarVolume:
    """What the headers of one volume say, whichever version of RAR wrote them."""

    entries: list[RarEntry] = field(default_factory=list)
    number: int | None = None  # from 0
    is_part: bool = False  # of a set
    has_next: bool = False
    is_open_ended: bool = False  # it has no last header to say whether there is a next
    is_read: bool = False  # to its last header


def is_special(unix_mode: int) -> bool:
    return stat.S_IFMT(unix_mode & 0xFFFF) not in (0, stat.S_IFREG, stat.S_IFDIR)


def padded(size: int) -> int:
    return -(-size // AES_BLOCK) * AES_BLOCK


class NoMatchingPassword(Exception):
    """The archive cannot be decrypted with any of the passwords."""


@dataclass(frozen=True)
class AesKey:
    """The key that a password gives for one archive's encryption."""

    aes: bytes = field(repr=False)
    iv: bytes = field(repr=False)
    password: str = field(repr=False)
    mac: bytes = field(default=b"", repr=False)

    @property
    def fingerprint(self) -> bytes:
        """A hash that finds the key again among the passwords, and is safe to store."""
        return hashlib.sha256(b"fingerprint" + self.aes).digest()[:8]

    def cipher(self, iv: bytes | None = None) -> Cipher[modes.CBC]:
        return Cipher(algorithms.AES(self.aes), modes.CBC(iv or self.iv))


@dataclass
class KeyBudget:
    """The CPU time left for deriving a release's keys.

    Each header may ask for another key, and a thread cannot be stopped.
    """

    seconds_left: float = field(default_factory=lambda: MAX_KEY_SECONDS)

    def check(self) -> None:
        if self.seconds_left <= 0:
            raise UnreadableHeaders


def find_key(
    lock: Encryption,
    passwords: Sequence[str],
    budget: KeyBudget,
    fits: Callable[[AesKey], bool] = lambda _: True,
) -> AesKey:
    """Return the key of the first password that passes the header's own check, and that `fits`.

    Raises NoMatchingPassword or UnreadableHeaders.
    """
    for password in passwords:
        budget.check()
        started = time.thread_time()
        key = _derive(lock, password)
        budget.seconds_left -= time.thread_time() - started
        if key and fits(key):
            return key
    raise NoMatchingPassword


def _derive(lock: Encryption, password: str) -> AesKey | None:
    if lock.rounds_log2 > _MAX_ROUNDS_LOG2:
        raise UnreadableHeaders
    if lock.version == SEVEN_ZIP_AES:
        if len(password) > _LONGEST_7Z_PASSWORD:
            raise UnreadableHeaders
        return AesKey(_seven_zip_kdf(password, lock.salt, 1 << lock.rounds_log2), lock.iv, password)
    password = password[:_LONGEST_PASSWORD]
    if lock.version == 4:
        return AesKey(*_rar4_kdf(password, lock.salt), password)
    rounds, kdf = 1 << lock.rounds_log2, functools.partial(_rar5_kdf, password, lock.salt)
    if lock.check and _xor_fold(kdf(rounds + 32), len(lock.check)) != lock.check:
        return None
    return AesKey(kdf(rounds), lock.iv, password, kdf(rounds + 16))


def _xor_fold(data: bytes, width: int) -> bytes:
    words = (int.from_bytes(data[start : start + width], "little") for start in range(0, len(data), width))
    return functools.reduce(operator.xor, words).to_bytes(width, "little")


# Slow by design, and the volumes of a set share their salt.
@secret_cache.cached
def _rar4_kdf(password: str, salt: bytes) -> tuple[bytes, bytes]:
    key_and_iv: tuple[bytes, bytes] = sabctools.rarfile_rar3_s2k(password, salt)  # type: ignore[no-untyped-call]
    return key_and_iv


@secret_cache.cached
def _rar5_kdf(password: str, salt: bytes, rounds: int) -> bytes:
    return hashlib.pbkdf2_hmac("sha256", password.encode(errors="replace"), salt, rounds)


@secret_cache.cached
def _seven_zip_kdf(password: str, salt: bytes, rounds: int) -> bytes:
    """Hash the salt, the password and a little-endian 64-bit counter, `rounds` times over.

    256 rounds are hashed at a time, in which only the counter's first byte differs.
    """
    text, digest = salt + password.encode("utf-16-le", errors="surrogatepass"), hashlib.sha256()
    width, count = len(text) + 8, min(rounds, 256)
    batch = bytearray().join(text + number.to_bytes(8, "little") for number in range(count))
    for high in range(rounds // count):
        for place, byte in enumerate(high.to_bytes(2, "little"), len(text) + 1):
            batch[place::width] = bytes([byte]) * count
        digest.update(batch)
    return digest.digest()


def checksum_matches(expected: RarChecksum, actual: bytes, key: AesKey | None) -> bool:
    """Whether `actual` is the checksum that the header gives, which may have passed through a MAC."""
    if expected.keyed and key:
        actual = _xor_fold(hmac.digest(key.mac, actual, "sha256"), len(actual))
    return actual == expected.value


def blake2sp(chunks: Iterable[bytes]) -> bytes:
    """Hash a member as RAR5 does. Every chunk but the last must be a multiple of _STRIPE."""

    def node(offset: int, depth: int, *, last: bool) -> hashlib.blake2s:
        return hashlib.blake2s(
            fanout=_LANES, depth=2, inner_size=32, node_offset=offset, node_depth=depth, last_node=last
        )

    lanes = [node(number, 0, last=number == _LANES - 1) for number in range(_LANES)]
    for chunk in chunks:
        whole = len(chunk) - len(chunk) % _STRIPE
        rows = memoryview(chunk)[:whole].cast("B", (whole // _LANE_BYTES, _LANE_BYTES)) if whole else None
        for number, lane in enumerate(lanes):
            lane.update(rows[number::_LANES].tobytes() if rows is not None else b"")
            lane.update(chunk[whole + number * _LANE_BYTES :][:_LANE_BYTES])
    root = node(0, 1, last=True)
    root.update(b"".join(lane.digest() for lane in lanes))
    return root.digest()


class Rar4Reader:
    """Reads the headers of one volume of RAR 1.5 to 4."""

    def __init__(self, read: _ReadAt, passwords: Sequence[str], budget: KeyBudget) -> None:
        self.volume = RarVolume()
        self.position = len(RAR4_SIGNATURE)
        self._read, self._passwords, self._budget = read, passwords, budget
        self._has_encrypted_headers = False
        self.key: AesKey | None = None  # of its headers

    def read_header(self) -> None:
        """Read the next header. If `read` raises, nothing has changed, and this may be called again."""
        volume = self.volume
        if not self._read(self.position, 1):  # old versions write no last header
            volume.is_read, volume.has_next = True, bool(volume.entries) and volume.entries[-1].continues
            volume.is_open_ended = volume.is_part
            return
        header, start = self._decrypt_header() if self._has_encrypted_headers else self._header(None)
        try:
            self.position = start + self._parse_header(header, start)
        except struct.error:
            raise UnreadableHeaders from None

    def _parse_header(self, header: bytes, start: int) -> int:
        """Add what a header says to the volume, and return the length of the header's data."""
        _, kind, flags, _ = _RAR4_HEADER.unpack_from(header)
        volume, body = self.volume, header[_RAR4_HEADER.size :]
        if kind in (_RAR4_FILE, _RAR4_SERVICE):
            entry = _rar4_entry(flags, body, start)
            volume.entries += [entry] if kind == _RAR4_FILE else []
            return entry.length
        if kind == _RAR4_MAIN:
            self._has_encrypted_headers, volume.is_part = bool(flags & 0x80), bool(flags & 0x01)
            volume.number = 0 if flags & 0x100 or not volume.is_part else None
        elif kind == _RAR4_END:
            volume.is_read, volume.has_next = True, bool(flags & 0x01)
            if flags & 0x08:
                volume.number = struct.unpack_from("<H", body, 4 if flags & 0x02 else 0)[0]
        return int.from_bytes(body[:4], "little") if flags & 0x8000 else 0

    def _decrypt_header(self) -> tuple[bytes, int]:
        def opens_header(key: AesKey) -> bool:
            try:
                return bool(self._header(key))
            except UnreadableHeaders:
                return False

        try:
            lock = Encryption(4, self._read(self.position, _RAR4_SALT_BYTES))
            self.key = find_key(lock, self._passwords, self._budget, opens_header)
        except NoMatchingPassword:
            if self.key:  # a password opened the earlier headers, so this one is damaged
                raise UnreadableHeaders from None
            raise
        return self._header(self.key)

    def _header(self, key: AesKey | None) -> tuple[bytes, int]:
        crc, kind, _, size = _RAR4_HEADER.unpack(self._plain(_RAR4_HEADER.size, key)[0])
        if not _RAR4_MAIN <= kind <= _RAR4_END or size < _RAR4_HEADER.size:
            raise UnreadableHeaders
        header, end = self._plain(size, key)
        if zlib.crc32(header[2:]) & 0xFFFF != crc:
            raise UnreadableHeaders
        return header, end

    def _plain(self, count: int, key: AesKey | None) -> tuple[bytes, int]:
        start, length = (self.position + _RAR4_SALT_BYTES, padded(count)) if key else (self.position, count)
        data = self._read(start, length)
        if len(data) < length:
            raise UnreadableHeaders
        return (key.cipher().decryptor().update(data)[:count] if key else data), start + length


def _rar4_entry(flags: int, body: bytes, start: int) -> RarEntry:
    length, size, host, crc, version, method, name_size, attributes = _RAR4_FILE_FIELDS.unpack_from(body)
    rest = body[_RAR4_FILE_FIELDS.size :]
    if flags & 0x100:
        high_length, high_size = struct.unpack_from("<II", rest)
        length, size, rest = length | high_length << 32, size | high_size << 32, rest[8:]
    salt = rest[name_size:][:_RAR4_SALT_BYTES] if flags & 0x400 else b""
    lock, checksum = Encryption(4, salt) if flags & 0x04 else None, RarChecksum(crc)
    unplaceable = None
    if host == _RAR4_UNIX and is_special(attributes):
        unplaceable = "holds a link or a device"
    elif lock and version < _FIRST_WITH_AES:
        unplaceable = "has an encryption older than AES"
    elif method != _STORED:
        unplaceable = "is compressed"
    name = _rar4_name(rest[:name_size], packed=bool(flags & 0x200)).replace("\\", "/")
    continued, continues, is_folder = bool(flags & 0x01), bool(flags & 0x02), flags & 0xE0 == 0xE0
    return RarEntry(name, size, start, length, continued, continues, unplaceable, is_folder, lock, checksum)


def _rar4_name(raw: bytes, *, packed: bool) -> str:
    narrow, _, wide = raw.partition(b"\0")
    if packed and wide:
        from rarfile import UnicodeFilename  # RAR's own packing of UTF-16; rare, and slow to import

        return str(UnicodeFilename(narrow, wide).decode())
    return narrow.decode(errors="replace")


class _FieldReader:
    """Reads the fields of a RAR5 header, one after another."""

    def __init__(self, data: bytes) -> None:
        self._data, self.position = data, 0

    def __bool__(self) -> bool:
        return self.position < len(self._data)

    def take(self, count: int) -> bytes:
        taken = self._data[self.position : self.position + count]
        if len(taken) < count:
            raise UnreadableHeaders
        self.position += count
        return taken

    def number(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise UnreadableHeaders


class Rar5Reader:
    """Reads the headers of one RAR5 volume, as RARLAB's technote describes them."""

    def __init__(self, read: _ReadAt, passwords: Sequence[str], budget: KeyBudget) -> None:
        self.volume = RarVolume(number=0)
        self.position = len(RAR5_SIGNATURE)
        self._read, self._passwords, self._budget = read, passwords, budget
        self.key: AesKey | None = None  # of its headers

    def read_header(self) -> None:
        """Read the next header. If `read` raises, nothing has changed, and this may be called again."""
        header, start = self._next_header()
        fields = _FieldReader(header)
        kind, flags = fields.number(), fields.number()
        extra_size = fields.number() if flags & 0x01 else 0
        length = fields.number() if flags & 0x02 else 0
        if kind == _RAR5_ENCRYPTION:
            self.key = find_key(_rar5_encryption(fields, has_iv=False)[0], self._passwords, self._budget)
        elif kind == _RAR5_MAIN:
            archive = fields.number()
            self.volume.is_part = bool(archive & 0x01)
            self.volume.number = fields.number() if archive & 0x02 else 0
        elif kind == _RAR5_FILE:
            entry = _rar5_entry(fields, flags, start, length)
            self.volume.entries.append(_with_extras(entry, _FieldReader(header[len(header) - extra_size :])))
            # No member can follow one that continues, so the volume's end need not be fetched early.
            self.volume.is_read = self.volume.has_next = entry.continues
        elif kind == _RAR5_END:
            self.volume.is_read, self.volume.has_next = True, bool(fields.number() & 0x01)
        self.position = start + length

    def _next_header(self) -> tuple[bytes, int]:
        """The header from its type on, and where its data starts."""
        opening = _FieldReader(self._plain(7)[0])
        crc, size = opening.take(4), opening.number()
        if size > _LARGEST_HEADER:
            raise UnreadableHeaders
        whole, end = self._plain(opening.position + size)
        if zlib.crc32(whole[4:]).to_bytes(4, "little") != crc:
            raise UnreadableHeaders
        return whole[opening.position :], end

    def _plain(self, count: int) -> tuple[bytes, int]:
        if self.key is None:
            return self._read(self.position, count), self.position + count
        encrypted = _FieldReader(self._read(self.position, AES_BLOCK + padded(count)))
        plain = self.key.cipher(encrypted.take(AES_BLOCK)).decryptor().update(encrypted.take(padded(count)))
        return plain[:count], self.position + encrypted.position


def _rar5_entry(fields: _FieldReader, header_flags: int, start: int, length: int) -> RarEntry:
    flags, size, attributes = fields.number(), fields.number(), fields.number()
    fields.take(4 if flags & 0x02 else 0)  # its time
    checksum = RarChecksum(fields.take(4)) if flags & 0x04 else None
    method, host = fields.number() >> 7 & 0x07, fields.number()
    name = fields.take(fields.number()).decode(errors="replace")
    unplaceable = None
    if host == _RAR5_UNIX and is_special(attributes):
        unplaceable = "holds a link or a device"
    elif flags & 0x08:
        unplaceable = "does not state its size"
    elif method:
        unplaceable = "is compressed"
    continued, continues, is_folder = bool(header_flags & 0x08), bool(header_flags & 0x10), bool(flags & 0x01)
    return RarEntry(name, size, start, length, continued, continues, unplaceable, is_folder, None, checksum)


def _with_extras(entry: RarEntry, extras: _FieldReader) -> RarEntry:
    keyed = False
    while extras:
        record = _FieldReader(extras.take(extras.number()))
        match record.number():
            case 1:
                lock, keyed = _rar5_encryption(record, has_iv=True)
                entry = replace(entry, lock=lock)
            case 2 if record.number() == 0:
                entry = replace(entry, checksum=RarChecksum(record.take(32)))
            case 4:
                entry = replace(entry, unplaceable="holds several versions of a file")
            case 5:
                entry = replace(entry, unplaceable="holds a link or a device")
    return replace(entry, checksum=RarChecksum(entry.checksum.value, keyed)) if entry.checksum else entry


def _rar5_encryption(fields: _FieldReader, *, has_iv: bool) -> tuple[Encryption, bool]:
    """Parse an encryption record. Also returns whether the checksums are keyed."""
    if fields.number() != 0:  # the only version so far is AES-256
        raise UnreadableHeaders
    flags, rounds_log2, salt = fields.number(), fields.take(1)[0], fields.take(16)
    iv = fields.take(AES_BLOCK if has_iv else 0)
    check = fields.take(8) if flags & 0x01 else b""
    if check and fields.take(4) != hashlib.sha256(check).digest()[:4]:
        check = b""
    return Encryption(5, salt, rounds_log2, iv, check), bool(flags & 0x02)
