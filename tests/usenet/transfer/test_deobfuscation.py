"""Posts that keep their true names in another file, from the provider to the delivered files."""

import hashlib
import struct
import zlib

import pytest

from nooklet.usenet.filenames import is_video
from nooklet.usenet.postprocessing import naming
from tests.support.archives import make_7z, make_par2, make_rar, video
from tests.support.folders import files_in
from tests.support.request_world import FERRY, SEASON, episode_video, in_the_library

PACK = {f"Harbour Lights S01E0{n} Café.mkv": video(30_000, seed=n) for n in (1, 2, 3)}


def scrambled(name, suffix=".mkv"):
    return hashlib.sha1(name.encode()).hexdigest()[:20] + suffix


def hidden(files, suffix=".mkv"):
    return {scrambled(name, suffix): content for name, content in files.items()}


def listing(files, line="{name} {crc:08x}\n", encoding="utf-8", start=""):
    lines = (
        line.format(
            name=name,
            old=scrambled(name),
            crc=zlib.crc32(data),
            **{kind: hashlib.new(kind, data).hexdigest() for kind in ("md5", "sha1", "sha256")},
        )
        for name, data in files.items()
    )
    return (start + "".join(lines)).encode(encoding)


def srr(stored=b"", packed=()):
    blocks = [struct.pack("<HBHH", 0x6969, 0x69, 0, 7)]
    blocks += [struct.pack("<HBHHIH", 0x6A6A, 0x6A, 0x8000, 18, len(stored), 5), b"a.sfv", stored]
    for name, data in packed:
        label, size = name.encode(), len(data)
        fields = (
            0,
            0x74,
            0x8000,
            32 + len(label),
            size,
            size,
            2,
            zlib.crc32(data),
            0,
            29,
            0x30,
            len(label),
            0,
        )
        blocks += [struct.pack("<HBHHIIBIIBBHI", *fields), label]
    return b"".join(blocks)


LISTS = {
    "SFV": lambda: {"a.sfv": listing(PACK)},
    "as Windows saves it": lambda: {"A.SFV": listing(PACK, "{name}\t{crc:08X} \r\n", "utf-8-sig")},
    "comments": lambda: {
        "a.sfv": listing(PACK, "; 30000 {name} 00000000\n\n{name}  {crc:08x}\n", start="; Hi\n")
    },
    "UTF-16": lambda: {"a.sfv": listing(PACK, encoding="utf-16")},
    "UTF-16 with no mark": lambda: {"a.sfv": listing(PACK, encoding="utf-16-le")},
    "Windows-1252": lambda: {"a.sfv": listing(PACK, encoding="cp1252")},
    "quotes and old Mac lines": lambda: {"a.sfv": listing(PACK, '"{name}" {crc:08x}\r')},
    "a Windows path": lambda: {"a.sfv": listing(PACK, "D:\\Up loads\\{name} {crc:08x}\r\n")},
    "a path that leads outside": lambda: {"a.sfv": listing(PACK, "../../{name} {crc:08x}\n")},
    "a scrambled list": lambda: {scrambled("list", ""): listing(PACK)},
    "both names": lambda: {"a.sfv": listing(hidden(PACK)), "b.sfv": listing(PACK)},
    "md5sum": lambda: {"a.md5": listing(PACK, "{md5} *./{name}\n")},
    "sha1sum": lambda: {"a.sha1": listing(PACK, "{sha1}  {name}\n")},
    "BSD": lambda: {"SHA256SUMS": listing(PACK, "SHA256 ({name}) = {sha256}\n")},
    "an SRR's SFV": lambda: {"a.srr": srr(listing(PACK))},
    "an SRR's headers": lambda: {"a.srr": srr(b"; none", PACK.items())},
    "another PAR2 set": lambda: make_par2("a", hidden(PACK), blocks=1) | make_par2("b", PACK, blocks=1),
    "a batch file": lambda: {
        "a.bat": listing(PACK, 'ren {old} "{name}"\r\n'),
        "a.sfv": listing(hidden(PACK)),
    },
    "a shell script": lambda: (
        {"a.sh": listing(PACK, "mv -- './{old}' '{name}'\n")} | make_par2("a", hidden(PACK), blocks=1)
    ),
}


async def videos(release, provider):
    _, files = await release.download(provider)
    return {name: content for name, content in files.items() if is_video(name)}


@pytest.fixture
def reads(monkeypatch):
    """The files that are read for their checksums."""
    paths, chunks = [], naming.read_chunks
    monkeypatch.setattr(naming, "read_chunks", lambda path, *rest: paths.append(path) or chunks(path, *rest))
    return paths


@pytest.mark.parametrize("kind", LISTS)
async def test_a_pack_gets_its_true_names(release, provider, reads, kind):
    release.post(hidden(PACK) | LISTS[kind]())
    assert await videos(release, provider) == PACK
    large = [path for path in reads if int(path.name) < len(PACK)]
    assert len(large) == (len(PACK) if kind in ("md5sum", "sha1sum", "BSD") else 0)


SHAPES = {
    "no extensions": lambda: hidden(PACK, "") | {"a.sfv": listing(PACK)},
    "stored": lambda: make_rar("x", hidden(PACK), volume_bytes=40_000) | {"a.sfv": listing(PACK)},
    "encrypted": lambda: make_rar("x", hidden(PACK) | {"a.sfv": listing(PACK)}, password="pw"),
    "compressed": lambda: make_rar(
        "x", hidden(PACK) | {"a.sfv": listing(PACK), "a.txt": bytes(9000)}, level=3, volume_bytes=40_000
    ),
    "7z": lambda: make_7z("x", hidden(PACK) | {"a.sfv": listing(PACK)}),
    "PAR2 inside": lambda: make_rar("x", hidden(PACK) | make_par2("a", PACK, blocks=1)),
    "PAR2 over what is packed": lambda: make_rar("x", hidden(PACK)) | make_par2("a", PACK, blocks=1),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_packed_episodes_get_theirs_without_a_second_read(release, provider, reads, shape):
    release.options = type(release.options)("Harbour Lights S01", ["pw"])
    release.post(SHAPES[shape]())
    assert (await videos(release, provider), reads) == (PACK, [])


VOLUMES = {
    "7z": lambda: make_7z("Pack", PACK, volume_bytes=40_000),
    "split": lambda: {
        f"{name}.00{n + 1}": data[n * 20_000 :][:20_000] for name, data in PACK.items() for n in (0, 1)
    },
    "a RAR set for each": lambda: {
        name: data
        for each in PACK.items()
        for name, data in make_rar(each[0][:-4], hidden(dict([each])), volume_bytes=20_000).items()
    },
}


@pytest.mark.parametrize("shape", VOLUMES)
async def test_scrambled_volumes_are_put_together_by_their_true_names(release, provider, shape):
    volumes = VOLUMES[shape]()
    release.post(hidden(volumes, "") | {"a.sfv": listing(volumes)})
    assert await videos(release, provider) == PACK


def test_a_requested_pack_is_imported_with_no_question(world, request_world):
    pack = {f"The.Lantern.Ferry.S01E0{n}.720p.WEB-GRP.mkv": episode_video(n) for n in (3, 1, 4, 2)}
    request_world.offer(FERRY, "The.Lantern.Ferry.S01.720p.WEB-GRP", hidden(pack) | {"a.sfv": listing(pack)})
    request_world.daemon.start()
    request_world.until(request_world.ask(**SEASON), "succeeded")
    assert files_in(world.library) == in_the_library(1, 2, 3, 4)


async def test_a_repaired_episode_gets_its_name(release, provider):
    release.post(hidden(PACK) | {"a.sfv": listing(PACK)} | make_par2("a", hidden(PACK)))
    provider.missing = {release.ids()[1]}
    assert await videos(release, provider) == PACK


async def test_a_set_with_scrambled_names_repairs_a_file_that_another_names(release, provider):
    release.post(hidden(PACK) | make_par2("a", hidden(PACK)) | make_par2("b", PACK, blocks=1))
    provider.missing = {release.ids()[1]}
    assert await videos(release, provider) == PACK


@pytest.mark.parametrize(("title", "encoding"), [("Огни гавани", "cp1251"), ("港の灯りの物語", "cp932")])
async def test_other_alphabets_and_folders(release, provider, title, encoding):
    pack = {f"{title} S01E0{number}.mkv": data for number, data in enumerate(PACK.values(), 1)}
    release.post(hidden(pack) | {"a.sfv": listing(pack, "Season 1\\{name} {crc:08x}\r\n", encoding)})
    assert await videos(release, provider) == {f"Season 1/{name}": data for name, data in pack.items()}


@pytest.mark.parametrize(
    "other",
    [
        {"a.sfv": listing({name: data[1:] for name, data in PACK.items()})},
        {"a.sfv": listing(PACK, "{name}.exe {crc:08x}\n")},
        {"a.sh": listing(PACK, 'mv {old} "{name}"\n')},
    ],
    ids=["other checksums", "a program's name", "a script with no checksum"],
)
async def test_a_name_that_is_unproven_or_unsafe_is_not_taken(release, provider, other):
    release.post(hidden(PACK) | other)
    assert await videos(release, provider) == hidden(PACK)


async def test_good_names_stay_and_nothing_is_read(release, provider, reads):
    short = {f"lab-hl10{number}.mkv": data for number, data in enumerate(PACK.values())}
    release.post(PACK | {"a.sfv": listing(short), "a.md5": listing(short, "{md5}  {name}\n")})
    assert await videos(release, provider) == PACK
    assert all(int(path.name) >= len(PACK) for path in reads)
