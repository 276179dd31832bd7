"""Stored 7z: what takes one pass, what is left to 7zz and why, and what a hostile header may cost."""

import io
import lzma
import random
import struct
import subprocess
import sys
import tracemalloc
import zlib
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import py7zr
import pytest
from py7zr.archiveinfo import write_uint64

from nooklet.runtime.faults import ContentFault
from nooklet.usenet import rar, sevenzip
from nooklet.usenet.content_checks import PasswordFault, WrongContent
from nooklet.usenet.placement.header_scan import HeaderScan, ScanInput
from nooklet.usenet.placement.plan import PLACED, StagingLayout
from nooklet.usenet.transfer.staging import ArticleFetcher
from tests.support.archives import make_7z, make_par2, make_rar, video
from tests.support.transfers import bodies_asked

FILM = {"Film.mkv": video(150_001)}
PACK = {f"Show.S01E0{number}.mkv": video(60_003 + number, seed=number) for number in (1, 2, 3)}
LOST = "The archive's headers were not among the articles that came."


def stored(files=FILM, **options):
    return make_7z("Film", files, **{"level": 0, "volume_bytes": 40_000} | options)


hidden = partial(stored, password="secret", hide_names=True)
solid = partial(hidden, switches=["-ms=1g"])


def protected(files):
    return files | make_par2("Film", files, blocks=30)


def each(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases)


@pytest.fixture(autouse=True)
def _passwords(release):
    release.options = replace(release.options, passwords=["another", "secret"])


async def outcome(release, provider):
    transfer = release.transfer(provider)
    await transfer.run()
    finished, files = release.finish()
    assert transfer.route == finished.route  # which decides the disk space that is reserved
    return finished.route, finished.route_reason, files


@each(
    "rename",
    {
        "no extension": lambda at: f"a8f3c1d2e4b5a6f7.{at + 1:03}",
        "short numbers": lambda at: f"a8f3c1d2e4b5a6f7.{at + 9}",
    },
)
async def test_numbered_pieces_need_no_telling_name(release, provider, rename):
    release.post(dict(reversed([(rename(at), piece) for at, piece in enumerate(hidden().values())])))
    assert await outcome(release, provider) == ("one-pass", None, FILM)


@pytest.mark.parametrize("lost", [slice(0), slice(5, 6), slice(6, 7)], ids=["intact", "first", "second"])
async def test_pieces_that_even_par2_does_not_name_go_by_the_order_of_the_nzb(release, provider, lost):
    names = (random.Random(at).randbytes(16).hex() for at in range(9))
    release.post(protected(dict(zip(names, hidden().values(), strict=False))))
    provider.missing = set(release.ids()[lost])
    assert await outcome(release, provider) == ("one-pass", None, FILM)


async def test_scrambled_pieces_in_the_wrong_order_are_not_delivered(release, provider):
    first, second, third, last = hidden().items()
    release.post_scrambled(dict([first, third, second, last]))
    await release.fetch(provider)
    with pytest.raises(ContentFault, match="fails the archive's own checksum"):
        release.finish()


@pytest.mark.parametrize(("volume_bytes", "readable"), [(40_000, []), (60_000, ["Film.mkv"])])
async def test_scrambled_pieces_have_ranges_only_if_their_sizes_allow_one_order(
    release, provider, volume_bytes, readable
):
    release.post_scrambled(stored(volume_bytes=volume_bytes))
    for _ in "first", "resumed":
        async with release.transfer(provider).opened() as reader:
            assert [each.name for each in reader.videos] == readable
    assert await outcome(release, provider) == ("one-pass", None, FILM)


async def test_scrambled_pieces_are_left_to_a_list_of_their_names(release, provider):
    first, second, third, last = (pieces := hidden()).items()
    release.post_scrambled(dict([first, third, second, last]))
    release.post(
        {"a.sfv": "".join(f"{name} {zlib.crc32(each):08x}\n" for name, each in pieces.items()).encode()}
    )
    route, reason, files = await outcome(release, provider)
    assert (route, reason, files["Film.mkv"]) == (
        "tools",
        "The archive does not number its volumes.",
        *FILM.values(),
    )


@pytest.mark.parametrize("lost", [slice(0), slice(7, 8)], ids=["intact", "damaged"])
async def test_par2_that_was_made_before_the_split_repairs_it(release, provider, lost):
    pieces = solid(PACK)
    release.post(pieces | make_par2("Film", {"Film.7z": b"".join(pieces.values())}))
    provider.missing = set(release.ids()[lost])
    assert await outcome(release, provider) == ("one-pass", None, PACK)


@pytest.mark.parametrize("pieces", [[".002"], [".002", ".004"]])
async def test_pieces_that_the_nzb_lacks_are_rebuilt(release, provider, pieces):
    release.post(protected(solid(PACK)))
    for piece in pieces:
        del release.posted[f"Film.7z{piece}"]
    assert await outcome(release, provider) == ("one-pass", None, PACK)


@pytest.mark.parametrize("wrap", [dict, protected])
@pytest.mark.parametrize("piece", ["Film.7z.001", "Film.7z.002", "Film.7z.004"])
async def test_a_piece_that_is_posted_twice_stays_one_pass(release, provider, wrap, piece):
    release.post(wrap(pieces := hidden()))
    release.post({"again": pieces[piece]}, name=piece)
    assert await outcome(release, provider) == ("one-pass", None, FILM)


async def test_a_header_is_found_in_a_piece_that_lost_its_first_article(release, provider):
    release.post(protected(hidden()))
    provider.missing = {release.ids(".004")[0]}
    assert await outcome(release, provider) == ("one-pass", None, FILM)


@pytest.mark.parametrize("seed", range(3))
def test_tiny_members_of_a_solid_folder_are_written_in_any_order_and_read_back(tmp_path, seed):
    chance = random.Random(seed)
    files = {
        f"{at:02}.txt": chance.randbytes(chance.choice([0, 1, 2, 15, 16, 17, 33, 99])) for at in range(40)
    }
    whole = solid(files, volume_bytes=None)["Film.7z"]
    scan = HeaderScan({"0": ScanInput("a.7z", len(whole))}, lambda _, at, n: whole[at : at + n], ["secret"])
    scan.advance()
    plan = scan.plan()
    assert sum(member.solid is not None for member in plan.members.values()) > 20
    for attempt in range(8):
        (tmp_path / str(attempt) / PLACED).mkdir(parents=True)
        layout = StagingLayout(tmp_path / str(attempt), plan, ["secret"])
        cuts = sorted({0, len(whole), *chance.sample(range(len(whole)), chance.choice([9, 60, 300]))})
        for start, end in chance.sample(list(pairwise(cuts)), len(cuts) - 1):
            layout.write("0", start, whole[start:end], 0, set())
        written = {
            each.name: layout.member_path(key).read_bytes() for key, each in plan.members.items() if each.size
        }
        assert written == {name: content for name, content in files.items() if content}
        assert layout.read("0", 0, len(whole)) == whole


@pytest.mark.parametrize("shift", [-17, -16, -1, 0, 1, 15, 16])
@pytest.mark.parametrize("lost", [0, 1], ids=["before", "after"])
async def test_a_loss_beside_the_start_of_a_solid_member_is_repaired(release, provider, shift, lost):
    files = {"a.mkv": video(3 * 8192 - 32 + shift), "b.nfo": b"b", "c.mkv": video(30_000, seed=1)}
    release.post(protected(solid(files, volume_bytes=None)))
    provider.missing = {release.ids()[2 + lost]}
    assert await outcome(release, provider) == ("one-pass", None, files)


@pytest.mark.parametrize("hide_names", [False, True])
async def test_an_archive_that_py7zr_wrote_takes_one_pass(release, provider, hide_names):
    filters = [{"id": py7zr.FILTER_COPY}, {"id": py7zr.FILTER_CRYPTO_AES256_SHA256}]
    options = {"filters": filters, "password": "secret", "header_encryption": hide_names}
    with py7zr.SevenZipFile(written := io.BytesIO(), "w", **options) as archive:
        for name, content in PACK.items():
            archive.writestr(content, name)
    release.post({"Show.7z": written.getvalue()})
    assert await outcome(release, provider) == ("one-pass", None, PACK)


@each(
    "make",
    {"filter": partial(stored, switches=["-m0=Delta:4", "-m1=Copy"]), "LZMA": partial(hidden, level=1)},
)
async def test_packed_members_are_left_to_7zz(release, provider, make):
    release.post(make())
    reason = "The archive is compressed." if "level" in make.keywords else "The archive uses a filter."
    assert await outcome(release, provider) == ("tools", reason, FILM)


@pytest.mark.parametrize("article", [0, -1], ids=["start", "header"])
async def test_an_archive_that_lost_its_header_is_left_to_7zz(release, provider, article):
    release.post(protected(hidden()))
    provider.missing = {release.ids(".7z")[article]}
    assert await outcome(release, provider) == ("tools", LOST, FILM)


async def test_a_password_that_nothing_proves_is_left_to_7zz(release, provider):
    release.post(stored(files := {"Film.xyz": FILM["Film.mkv"][4:]}, password="secret"))
    reason = "The archive does not show which password is its own."
    assert await outcome(release, provider) == ("tools", reason, files)


@each(
    "make", {"hidden": hidden, "listed": partial(stored, password="secret"), "LZMA": partial(hidden, level=1)}
)
@pytest.mark.parametrize(("passwords", "message"), [([], "needs a password"), (["wrong"], "is wrong")])
async def test_a_wrong_password_fails_before_the_download(release, provider, make, passwords, message):
    release.post(make())
    release.options = replace(release.options, passwords=passwords)
    assert message in str(await release.failure(PasswordFault, provider))
    assert len(bodies_asked(provider)) == len(release.posted) + 1
    release.options = replace(release.options, passwords=["secret"])
    assert (await release.download(provider))[1] == FILM


async def test_a_program_in_a_solid_folder_fails_before_the_download(release, provider):
    release.post(solid({"A.nfo": b"n" * 20_001, "Film.mkv": video(150_000, signature=b"MZ")}))
    await release.failure(WrongContent, provider)
    assert len(bodies_asked(provider)) < len(release.ids()) / 2


async def test_a_link_is_refused(release, provider):
    release.post(stored(FILM | {"link": Path("Film.mkv")}))
    await release.fetch(provider)
    with pytest.raises(ContentFault, match="a link or a device"):
        release.finish()


async def test_a_member_that_was_posted_corrupt_fails_though_par2_is_content(release, provider):
    pieces = solid(PACK)
    release.post(protected(pieces | {"Film.7z.003": bytes(9) + pieces["Film.7z.003"][9:]}))
    await release.fetch(provider)
    with pytest.raises(ContentFault, match=r"S01E02\.mkv fails the archive's own checksum"):
        release.finish()


@each(
    "extra",
    {
        "compressed": lambda: make_7z("subs", {"Film.srt": b"Hello\n" * 9}),
        "locked": lambda: make_7z("subs", {"Film.srt": b"Hello\n" * 9}, password="x", hide_names=True),
        "the same member": lambda: make_7z("notes", {"Film.nfo": b"Notes"}, level=0),
    },
)
async def test_a_small_7z_leaves_a_rar_set_one_pass(release, provider, extra):
    release.post(make_rar("Film", FILM | {"Film.nfo": b"Notes"}, volume_bytes=40_000) | extra())
    route, _, files = await outcome(release, provider)
    assert (route, files["Film.mkv"]) == ("one-pass", FILM["Film.mkv"])


@pytest.mark.parametrize("name", ["Comic 001.cb7", "Comic 001.cbz"])
async def test_a_comic_is_kept_whole(release, provider, name):
    release.post(files := {name: stored({"1.jpg": video(30_000)}, volume_bytes=None)["Film.7z"]})
    assert await outcome(release, provider) == ("direct", None, files)


async def test_a_probe_lists_the_videos_and_one_can_be_had_alone(release, provider):
    release.post(solid(PACK))
    chosen = sorted(PACK)[1:2]

    async def choose(_videos):
        return chosen

    result = await release.transfer(provider).probe(choose)
    assert (result.videos, result.chosen) == (sorted(PACK), chosen)
    release.options = replace(release.options, videos=chosen)
    assert await outcome(release, provider) == ("one-pass", None, {name: PACK[name] for name in chosen})
    assert len(bodies_asked(provider)) < 0.7 * len(release.ids())


@pytest.mark.parametrize(("files", "rounds"), [(FILM, 2), (PACK, 3)], ids=["film", "pack"])
async def test_the_header_comes_with_the_par2_index(release, provider, monkeypatch, files, rounds):
    """A pack takes one more round trip, for the first bytes of all of its videos."""
    release.post(protected(solid(files, volume_bytes=95_000)))
    transfer, fetch, asked = release.transfer(provider), ArticleFetcher.fetch, set()

    async def count_rounds(self, segments, **options):
        await fetch(self, segments, **options)
        asked.update([] if transfer.route else [len(bodies_asked(provider))])

    monkeypatch.setattr(ArticleFetcher, "fetch", count_rounds)
    await transfer.run()
    assert len(asked) == rounds


def test_py7zr_is_not_imported_until_a_7z_is_met():
    modules = "nooklet.usenet.transfer.transfer, nooklet.usenet.postprocessing.steps"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'py7zr' not in sys.modules"], check=True
    )


def number(value):
    write_uint64(written := io.BytesIO(), value)
    return written.getvalue()


def archive_with(header, body=b""):
    start = struct.pack("<QQI", len(body), len(header), zlib.crc32(header))
    return b"7z\xbc\xaf\x27\x1c\0\4" + struct.pack("<I", zlib.crc32(start)) + start + body + header


def encoded(packed, size, coder):
    folder = b"\x07\x0b\x01\0\x01" + coder + b"\x0c" + number(size) + b"\0"
    return archive_with(b"\x17\x06\0\x01\x09" + number(len(packed)) + b"\0" + folder + b"\0", packed)


def compressed(header, size=None):
    packed = lzma.compress(header, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0}])
    return encoded(packed, size or len(header), b"\x21\x21\x01\x28")  # with a dictionary of 4 GiB


def read_header(archive, passwords=("secret",), reader=None):
    reader = reader or sevenzip.SevenZipReader(passwords, rar.KeyBudget())
    return reader.read_header(lambda offset, length: archive[offset : offset + length], "label")


def empty_file(name):
    names = b"\0" + name.encode("utf-16-le") + b"\0\0"
    return b"\x01\x05\x01\x0e\x01\x80\x0f\x01\x80\x11" + number(len(names)) + names + b"\0\0"


@each(
    "make",
    {
        "a huge header": lambda: compressed(empty_file("a"), size=1 << 40),
        "a million files": lambda: compressed(b"\x01\x05" + number(1_000_000) + bytes(1_000_001)),
        "many folders": lambda: compressed(
            b"\x01\x04\x07\x0b" + number(400_000) + b"\0" + b"\1\0" * 400_000 + b"\0"
        ),
        "names read over and over": lambda: compressed(
            b"\x01\x05\x01\x19"
            + number(60_003)
            + b"a" * 60_001
            + b"\0\0"
            + b"\x11\x02\x01\x07" * 200_000
            + b"\0\0"
        ),
        "2**62 rounds": lambda: encoded(bytes(16), 16, b"\x24\x06\xf1\x07\x01\x01\x3e"),
    },
)
def test_a_hostile_header_is_refused_in_little_memory(make):
    archive = make()
    assert read_header(compressed(empty_file("a"))).entries[0].name == "a"  # these are built correctly
    tracemalloc.start()
    try:
        with pytest.raises(rar.UnreadableHeaders):
            read_header(archive)
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_the_archives_of_a_release_share_the_limits():
    reader, archive = (
        sevenzip.SevenZipReader([], rar.KeyBudget()),
        compressed(empty_file("a") + bytes(600_000)),
    )
    assert read_header(archive, reader=reader).entries
    with pytest.raises(rar.UnreadableHeaders):
        read_header(archive, reader=reader)


def test_a_password_too_long_to_hash_is_left_to_7zz():
    with pytest.raises(rar.UnreadableHeaders):
        read_header(hidden(volume_bytes=None)["Film.7z"], ["x" * 100_000])


async def test_keys_that_cost_too_much_are_left_to_7zz(release, provider, monkeypatch):
    monkeypatch.setattr("nooklet.usenet.rar.MAX_KEY_SECONDS", 0)
    release.post(hidden())
    assert await outcome(release, provider) == (
        "tools",
        "The archive's headers cannot be read without 7zz.",
        FILM,
    )


def test_a_garbled_header_is_refused_or_stays_inside_its_archive():
    files = {"a.mkv": video(100), "b/c.srt": b"text", "empty": b""}
    whole = stored(files, volume_bytes=None, password="secret", switches=["-mhc=off", "-ms=1g"])["Film.7z"]
    first, _ = sevenzip.header_range(whole[:32])
    chance, refused = random.Random(0), 0
    for _ in range(1500):
        header = bytearray(whole[first:])
        for _ in range(chance.randint(1, 3)):
            header[chance.randrange(len(header))] = chance.choice([0, 1, 2, 255, chance.randrange(256)])
        try:
            entries = read_header(archive_with(bytes(header), whole[32:first])).entries
        except rar.UnreadableHeaders:
            refused += 1
        else:
            assert all(32 <= entry.start <= entry.start + entry.length <= first for entry in entries)
    assert 0 < refused < 1500
