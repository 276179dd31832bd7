"""The NZB parser. An NZB lists the articles that make up a release, and may come gzipped or zipped."""

import functools
import gzip
import hashlib
import html
import io
import itertools
import re
import zipfile
import zlib
from array import array
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO

import msgpack
from lxml import etree
from zlib_ng import zlib_ng

from nooklet.runtime.faults import ContentFault
from nooklet.usenet import file_formats, xml_repair

# For the file name in a subject.
_ENTITY = re.compile(r"&#?\w{1,8};")  # some indexers escape twice
_QUOTED = re.compile(r'"([^"]+)"')
_COUNTER = re.compile(r"[\[(]\d+ ?(?:/|of) ?\d+[\])]|\]-\[|[<>]")
_NAMED = re.compile(r".*[^\s.]\.(?:(?=\d*[a-z])[a-z0-9]{2,4}|\d{3})(?![^\s\]])", re.I)

MAX_BYTES = 100 << 20
MAX_SEGMENTS = 1_000_000
MAX_FILES = 100_000
MAX_PASSWORDS = 100  # each costs a key derivation for every archive
_MAX_MARKUP = 6_000_000  # tags and ampersands, each of which may need fixing
_LONGEST_META = 1000  # characters of a title or a password
_MAX_ZIP_ENTRIES = 1000
_LARGEST_ARTICLE = 16 << 20
_USUAL_ARTICLE = 740_000  # stands in for a size that is absent or absurd
_CHUNK = 256 << 10  # parsed at a time; the whole tree would take a kilobyte a segment
# It is sent as part of a command, so it may hold no space, control character or bracket.
_MESSAGE_ID = re.compile(r"[!-;=?-~]{1,495}")
_TAG = re.compile(rb"<(?:[^\s<>/:]++:)?+(segment|file|meta)[\s/>]")
_PASSWORD = re.compile(rb"""meta\s++type\s*+=\s*+["'](?i:password)["']\s*+>([^<]*+)<""")
_OVERLAP = 8 << 10  # longer than a tag or a password that spans two chunks
_BATCH = 10_000  # message ids that are packed or hashed at a time
_COMBINED = b"posts"  # no compressed stream begins like this
_PADDED = f"has {_CHUNK >> 10} KiB in a row with no file or segment"
_WEB_PAGE = "This is not an NZB: it is a web page, perhaps a login or an error page."

_interned = functools.lru_cache(1 << 14)(int)  # sizes repeat, and an object for each would take 32 bytes


@dataclass(frozen=True)
class NzbFile:
    """One posted file, as an NZB lists it."""

    name: str  # as its subject gives it, which may be noise
    message_ids: list[str]  # none, if the NZB names a file and nothing more
    sizes: list[int]  # of the encoded articles, as declared: good for estimates only
    is_consecutive: bool = True  # whether their numbers run from the first with no gap or repeat

    @property
    def size(self) -> int:
        return sum(self.sizes)


@dataclass(frozen=True)
class Nzb:
    """A parsed NZB: its files, and the title and passwords in its head."""

    files: list[NzbFile]
    title: str | None = None
    passwords: list[str] = field(default_factory=list, repr=False)
    other_posts: list["Nzb"] = field(default_factory=list)  # of the same video, to fill its holes from

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def fingerprint(self) -> str:
        """Hash the message ids. The result is the same for one post, whichever indexer lists it."""
        ids = sorted(each for file in self.files for each in file.message_ids)
        distinct, digest, separator = (each for each, _ in itertools.groupby(ids)), hashlib.sha256(), ""
        while batch := list(itertools.islice(distinct, _BATCH)):
            digest.update((separator + "\n".join(batch)).encode())
            separator = "\n"
        return digest.hexdigest()

    def pack(self) -> bytes:
        """Encode the files as compressed msgpack, which `unpack` reads many times faster than XML."""
        packed, compressor = io.BytesIO(), zlib_ng.compressobj(2)  # level 1 leaves random ids as they are
        packed.writelines(map(compressor.compress, _as_msgpack(self.files)))
        packed.write(compressor.flush())
        return packed.getvalue()

    @staticmethod
    def unpack(packed: bytes) -> "Nzb":
        if packed.startswith(_COMBINED):
            first, *others = map(Nzb.unpack, msgpack.unpackb(packed[len(_COMBINED) :]))
            return Nzb(first.files, other_posts=others)
        unpacker = msgpack.Unpacker(_InflatingReader(packed), read_size=_CHUNK)
        files = []
        for _ in range(unpacker.read_array_header()):
            files.append(file := NzbFile(**unpacker.unpack()))
            file.sizes[:] = map(_interned, file.sizes)
        return Nzb(files)


@dataclass(frozen=True)
class NzbSummary:
    """An NZB whose articles stay packed until the pool needs them."""

    packed: bytes = field(repr=False)  # for `Nzb.unpack`
    title: str = field(repr=False)  # or else its first file's name; either may hold a password
    passwords: list[str] = field(repr=False)
    size: int
    first_articles: int  # the bytes of each file's first article, together
    fingerprint: str


def parse(xml: bytes) -> Nzb:
    """Parse an NZB's XML. Raises ContentFault for anything but an NZB with at least one article."""
    return parse_chunks(deque(_chunks_of(io.BytesIO(xml))))


def parse_chunks(chunks: deque[bytes]) -> Nzb:
    """Parse what `xml_chunks` gave. It empties `chunks` as it goes, which frees their memory."""
    opening = chunks[0] if chunks else b""
    xml_repair.drop_chunks_after_end(chunks)
    _check_limits(chunks)
    try:
        listed, meta = _read(xml_repair.repair_nzb(chunks.popleft() for _ in range(len(chunks))), opening)
    except etree.XMLSyntaxError as error:
        raise ContentFault(_explain(opening, f"is cut short or damaged at line {error.lineno}")) from None
    files = [_file_of(each) for each in _without_repeats(listed)]
    if not any(file.message_ids for file in files):
        raise ContentFault("This NZB lists no articles.")
    title = next((text.strip() for kind, text in meta if kind in ("title", "name")), None)
    passwords = [form for kind, text in meta if kind == "password" for form in _password_forms(text)]
    _limit(len(passwords := list(dict.fromkeys(passwords))), MAX_PASSWORDS, "passwords")
    return Nzb(files, title, passwords)


def summarize(chunks: deque[bytes]) -> NzbSummary:
    """Parse an NZB and pack it. Raises ContentFault for anything but a usable NZB. Blocking."""
    listing = parse_chunks(chunks)
    return NzbSummary(
        fingerprint=listing.fingerprint(),
        packed=listing.pack(),
        title=listing.title or listing.files[0].name,
        passwords=listing.passwords,
        size=listing.size,
        first_articles=sum(sum(file.sizes[:1]) for file in listing.files),
    )


def combine(first: NzbSummary, others: list[NzbSummary]) -> NzbSummary:
    """Add other posts of the same video to an NZB. It keeps its own name, size and fingerprint."""
    posts = [first, *others]
    passwords = list(dict.fromkeys(password for post in posts for password in post.passwords))
    packed = _COMBINED + msgpack.packb([post.packed for post in posts])
    return replace(first, packed=packed, passwords=passwords)


def xml_chunks(upload: IO[bytes]) -> Iterator[bytes]:
    """Yield the XML in an upload that is plain, gzipped or zipped, and refuse it once it is too large."""
    opening, size = upload.read(4096), 0
    upload.seek(0)
    if opening.startswith(b"\x1f\x8b"):
        chunks = _gunzip(upload)
    else:
        chunks = _unzip(upload) if file_formats.detect_format(opening) == ".zip" else _chunks_of(upload)
    for chunk in chunks:
        if (size := size + len(chunk)) > MAX_BYTES:
            raise too_large()
        yield chunk


def unwrap(upload: bytes) -> bytes:
    """The whole XML in an upload. Raises like `xml_chunks`."""
    if len(upload) <= MAX_BYTES and not upload.startswith((b"\x1f\x8b", b"PK")):
        return upload  # a copy could take another 100 MiB
    xml = io.BytesIO()
    xml.writelines(xml_chunks(io.BytesIO(upload)))
    return xml.getvalue()


def too_large() -> ContentFault:
    return ContentFault(f"This NZB is over the limit of {MAX_BYTES >> 20} MiB.")


def name_in_subject(subject: str) -> str:
    """Return the file name in a subject: the last stretch with an extension, preferably one in quotes."""
    subject = _ENTITY.sub(lambda found: html.unescape(found[0]), subject[:1000])
    quoted = [text.strip() for text in _QUOTED.findall(subject) if text.strip()]
    if quoted:
        return str(next((text for text in reversed(quoted) if _NAMED.fullmatch(text)), quoted[-1]))
    text = re.split(r"(?i)\byEnc\b", subject)[0]
    names = [found[0] for stretch in _COUNTER.split(text) if (found := _NAMED.match(stretch))]
    return (names[-1] if names else _COUNTER.sub("", text)).strip(' -"')


class _InflatingReader:
    """Compressed bytes, read as a file."""

    def __init__(self, compressed: bytes) -> None:
        self._source, self._inflater = io.BytesIO(compressed), zlib_ng.decompressobj()

    def read(self, size: int) -> bytes:
        while True:
            data = self._inflater.unconsumed_tail or self._source.read(size)
            if (inflated := self._inflater.decompress(data, size)) or not data:
                return inflated


def _as_msgpack(files: list[NzbFile]) -> Iterator[bytes]:
    packer = msgpack.Packer()
    yield packer.pack_array_header(len(files))
    for file in files:
        yield packer.pack_map_header(len(vars(file)))
        for name, value in vars(file).items():
            if not isinstance(value, list):
                yield packer.pack(name) + packer.pack(value)
                continue
            yield packer.pack(name) + packer.pack_array_header(len(value))
            for start in range(0, len(value), _BATCH):
                yield b"".join(map(packer.pack, value[start : start + _BATCH]))


class _SegmentList:
    """A file's segments in the order of the document. Arrays keep a million of them small."""

    def __init__(self) -> None:
        self.name = ""
        self.ids: list[str] = []
        self.numbers, self.sizes = array("q"), array("i")

    def add(self, message_id: str, number: int, size: int) -> None:
        self.ids.append(message_id)
        self.numbers.append(number)
        self.sizes.append(size)


def _chunks_of(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK), b"")


def _gunzip(upload: IO[bytes]) -> Iterator[bytes]:
    try:
        yield from _chunks_of(gzip.GzipFile(fileobj=upload, mode="rb"))
    except (OSError, EOFError, zlib.error):
        raise ContentFault("This is not an NZB: it is a damaged gzip file.") from None


def _unzip(upload: IO[bytes]) -> Iterator[bytes]:
    # zipfile would make an object of each entry.
    if sum(chunk.count(b"PK\1\2") for chunk in _chunks_of(upload)) > _MAX_ZIP_ENTRIES:
        raise ContentFault(f"This ZIP holds over {_MAX_ZIP_ENTRIES:,} files: unpack it, and add the NZB.")
    try:
        with zipfile.ZipFile(upload) as archive:
            found = [
                entry
                for entry in archive.infolist()
                if entry.filename.lower().endswith(".nzb") and not entry.filename.startswith("__MACOSX/")
            ]
            if len(found) != 1:
                advice = ": unpack it, and add them one by one" if found else ""
                raise ContentFault(f"This ZIP holds {len(found) or 'no'} NZB files{advice}.")
            # The other methods cannot be read with a limit.
            if found[0].compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                yield from _chunks_of(archive.open(found[0]))
                return
    except (zipfile.BadZipFile, EOFError, OSError, OverflowError, RuntimeError, ValueError, zlib.error):
        pass
    raise ContentFault("This ZIP is damaged, encrypted or of a rare kind: unpack it, and add the NZB.")


def _check_limits(chunks: deque[bytes]) -> None:
    """Refuse what is over a limit by counting, which is many times faster than fixing and parsing.

    It may miss what is oddly written, so the parser holds to the limits too.
    """
    tags: Counter[bytes] = Counter()
    markup, passwords = 0, set[bytes]()
    # UTF-16 is counted too, without its zeros.
    plain = (chunk.translate(None, xml_repair.CONTROL_BYTES) for chunk in chunks)
    for chunk, following in itertools.pairwise(itertools.chain(plain, [b""])):
        window = chunk + (overlap := following[:_OVERLAP])
        tags.update(found := _TAG.findall(window))
        tags.subtract(_TAG.findall(overlap))
        if not found and following:
            raise ContentFault(_explain(chunks[0], _PADDED))
        _limit(tags[b"segment"] + tags[b"meta"], MAX_SEGMENTS, "segments")
        _limit(tags[b"file"], MAX_FILES, "files")
        markup += chunk.count(b"<") + chunk.count(b"&")
        _limit(markup, _MAX_MARKUP, "tags and ampersands")
        if b"meta" in found:
            for password in set(_PASSWORD.findall(window)) - passwords:
                _limit_password(html.unescape(password.decode(errors="replace")))
                passwords.update([password] if password.strip() else [])
            _limit(len(passwords), MAX_PASSWORDS, "passwords")


def _read(chunks: Iterable[bytes], opening: bytes) -> tuple[list[_SegmentList], list[tuple[str, str]]]:
    """Return each file's name and segments, and the type and text of each meta element that matters."""
    files: list[_SegmentList] = []
    meta: dict[tuple[str, str], None] = {}
    file, seen, count = _SegmentList(), set[str](), 0
    for elements in _batches(chunks, opening):
        for element in elements:
            if (tag := str(element.tag)).endswith("segment"):
                count += 1
                _add_segment(file, seen, element)
            elif tag.endswith("meta"):
                count += 1
                _add_meta(meta, element)
            else:
                file.name = name_in_subject(element.get("subject", ""))
                files.append(file)
                file, seen = _SegmentList(), set()
        _limit(count, MAX_SEGMENTS, "segments")
        _limit(len(files), MAX_FILES, "files")
    return files, list(meta)


def _batches(chunks: Iterable[bytes], opening: bytes) -> Iterator[list[etree._Element]]:
    """Yield the elements that matter, a chunk's worth at a time. Nothing else may pile up between them."""
    parser = etree.XMLPullParser(
        tag=("{*}segment", "{*}file", "{*}meta"),
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )
    since_element = 0
    for chunk in (part for each in chunks for part in _chunks_of(io.BytesIO(each))):
        if since_element >= _CHUNK:
            raise ContentFault(_explain(opening, _PADDED))
        parser.feed(chunk)
        since_element += len(chunk)
        if elements := [element for _, element in parser.read_events()]:
            since_element = 0
            yield elements
            _prune(elements[-1])
    _check_root(parser.close())


def _prune(element: etree._Element) -> None:
    """Drop everything before `element` from the tree, to free its memory."""
    while (parent := element.getparent()) is not None:
        del parent[: parent.index(element)]
        element = parent


def _add_meta(meta: dict[tuple[str, str], None], element: etree._Element) -> None:
    kind, text = element.get("type", "").lower(), element.text or ""
    if kind == "password" and text.strip():
        _limit_password(text)
        meta[kind, text] = None
        _limit(len(meta) - 1, MAX_PASSWORDS, "passwords")  # one may be the title
    elif kind in ("title", "name") and all(known == "password" for known, _ in meta):
        meta[kind, text[:_LONGEST_META]] = None


def _add_segment(file: _SegmentList, seen: set[str], element: etree._Element) -> None:
    message_id = "".join((element.text or "").split()).strip("<>")
    if message_id not in seen and _MESSAGE_ID.fullmatch(message_id):
        seen.add(message_id)
        size = _number(element.get("bytes"), 0)
        plausible_size = size if 0 < size < _LARGEST_ARTICLE else _USUAL_ARTICLE
        file.add(message_id, _number(element.get("number"), len(seen)), plausible_size)


def _without_repeats(listed: list[_SegmentList]) -> list[_SegmentList]:
    """Merge the entries of a file that is listed twice or in instalments, but not others of its name."""
    kept: list[_SegmentList] = []
    latest: dict[str, _SegmentList] = {}
    held: dict[str, tuple[set[str], set[int]]] = {}  # the latest's ids and numbers, once it has a namesake
    known_ids: set[str] = set()
    for file in listed:
        name = file.name
        if known_ids.issuperset(file.ids) and (file.ids or not name or name in latest):
            continue
        known_ids.update(file.ids)
        if name and (earlier := latest.get(name)):
            ids, numbers = held[name] = held.get(name) or (set(earlier.ids), set(earlier.numbers))
            is_new = [each not in ids for each in file.ids]
            if numbers.isdisjoint(itertools.compress(file.numbers, is_new)):
                segments = zip(file.ids, file.numbers, file.sizes, strict=True)
                for segment in itertools.compress(segments, is_new):
                    earlier.add(*segment)
                ids.update(file.ids)
                numbers.update(itertools.compress(file.numbers, is_new))
                continue
            del held[name]
        latest[name] = file
        kept.append(file)
    return kept


def _file_of(file: _SegmentList) -> NzbFile:
    order = sorted(range(len(file.ids)), key=file.numbers.__getitem__)
    first = 0 if order and file.numbers[order[0]] == 0 else 1
    return NzbFile(
        file.name,
        [file.ids[place] for place in order],
        [_interned(file.sizes[place]) for place in order],
        all(file.numbers[place] == number for number, place in enumerate(order, first)),
    )


def _password_forms(text: str) -> list[str]:
    """Return a password with and without the spaces around it, which may be only the XML's layout."""
    forms = dict.fromkeys([text, text.strip()] if text.strip() else [])
    return [form for form in forms if "\n" not in form]


def _number(text: str | None, default: int) -> int:
    try:
        number = int(text or "")
    except ValueError:
        return default
    return number if number.bit_length() < 64 else default


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise ContentFault(f"This NZB is over the limit of {most:,} {what}.")


def _limit_password(password: str) -> None:
    if len(password) > _LONGEST_META:
        raise ContentFault(f"A password in this NZB is over the limit of {_LONGEST_META:,} characters.")


def _check_root(root: etree._Element) -> None:
    name = etree.QName(root).localname
    if name == "error":
        said = root.get("description", "no description")[:200]
        raise ContentFault(f"This is not an NZB but an indexer's error: {said}.")
    if name.lower() == "html":
        raise ContentFault(_WEB_PAGE)
    if name != "nzb":
        raise ContentFault(f"This is not an NZB: it is an XML document of the kind <{name[:40]}>.")


def _explain(xml: bytes, flaw: str) -> str:
    opening = xml[:4096].replace(b"\0", b"").lower()
    if not xml.strip():
        return "This is not an NZB: the file is empty."
    if b"<nzb" in opening:
        return f"This NZB {flaw}."
    if b"<html" in opening or b"<!doctype html" in opening:
        return _WEB_PAGE
    if kind := file_formats.detect_format(xml):
        return f"This is not an NZB: it is a {kind} file."
    return f"This is not an NZB: it is {'other XML' if b'<?xml' in opening else 'not XML'}."
