"""Junk beside a good release, from the provider to the delivered files."""

from functools import cache

import pytest

from nooklet.runtime.faults import ContentFault, innermost
from nooklet.usenet.manifest import Route
from tests.support.archives import make_7z, make_par2, make_rar, make_zip, video
from tests.support.rar4 import make_rar4

FILM = {"Film.mkv": video(100_001)}
SUBTITLES = {"Film.srt": video(9000, signature=b"1\n")}
SAMPLE = {"Film.sample.mkv": video(17_000, seed=3)}


@cache
def main(shape="stored"):
    if shape == "plain":
        return FILM
    if shape == "7z":
        return make_7z("x", FILM, volume_bytes=40_000)
    content = FILM if shape == "stored" else FILM | {"Film.txt": bytes(5000)}
    return make_rar("x", content, volume_bytes=40_000, level=0 if shape == "stored" else 3)


def flipped(data, at=None):
    at = len(data) // 2 if at is None else at
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def each(change, files):
    return {name: change(content) for name, content in files.items()}


def only(ending, files):
    return {name: content for name, content in files.items() if name.endswith(ending)}


def other(part):
    return only(f"part{part}.rar", make_rar("other", {"Other.mkv": video(120_000, 9)}, volume_bytes=40_000))


JUNK = {
    "four bytes": lambda: {"other.rar": b"Rar!"},
    "no bytes": lambda: {"other.rar": b""},
    "only a signature": lambda: {"other.rar": b"Rar!\x1a\x07\x01\x00"},
    "an unreadable 7z": lambda: {"other.7z": b"7z\xbc\xaf\x27\x1c" + bytes(500)},
    "an empty ZIP": lambda: {"other.zip": b"PK\x05\x06" + bytes(18)},
    "a first orphan": lambda: other(1),
    "a middle orphan": lambda: other(2),
    "corrupt subtitles": lambda: each(flipped, make_rar("x.subs", SUBTITLES)),
    "corrupt zipped subtitles": lambda: each(flipped, make_zip("Subs", SUBTITLES)),
    "a sample cut short": lambda: each(lambda data: data[:9000], make_rar("x.sample", SAMPLE)),
    "a locked note": lambda: make_rar("note", {"note.txt": b"Hello"}, password="secret", hide_names=True),
    "a stray .001": lambda: {"other.mkv.001": video(20_000, 4)},
    "a stray .002": lambda: {"other.002": video(20_000, 4)[9:]},
    "a stray .7z.001": lambda: only(".001", make_7z("other", SAMPLE, volume_bytes=9000)),
    "a stray .z01": lambda: {"other.z01": b"PK\x07\x08" + bytes(900)},
}
COPIES = {
    "whole": lambda data: data,
    "changed data": flipped,
    "changed header": lambda data: flipped(data, 30),
    "cut short": lambda data: data[:25_000],
}


async def expect_film(release, provider, word):
    finished, files = await release.download(provider)
    assert {name: files[name] for name in files if name != "Film.txt"} == FILM
    assert any(word in warning for warning in finished.warnings), finished.warnings
    return finished


async def expect_failure(release, provider):
    with pytest.raises((ContentFault, ExceptionGroup)) as raised:
        await release.download(provider)
    assert isinstance(innermost(raised.value), ContentFault)


@pytest.mark.parametrize("kind", JUNK)
async def test_junk_beside_a_stored_set_leaves_it_one_pass(release, provider, kind):
    release.post(JUNK[kind]() | main())
    assert (await expect_film(release, provider, "Left out")).route is Route.ONE_PASS


@pytest.mark.parametrize("shape", ["plain", "compressed", "7z"])
async def test_all_the_junk_at_once_beside_other_shapes(release, provider, shape):
    kinds = ["four bytes", "a middle orphan", "corrupt subtitles", "a sample cut short", "a stray .001"]
    release.post(main(shape) | {name: data for kind in kinds for name, data in JUNK[kind]().items()})
    assert len((await expect_film(release, provider, "other.rar")).warnings) == len(kinds)


@pytest.mark.parametrize("name", ["x.part2.rar", "a.rar", "x.part2.rar.1"])
@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("harm", [*COPIES, "a lost article", "a lost first article"])
async def test_a_stray_copy_of_a_volume(release, provider, harm, is_first, name):
    release.post({} if is_first else main())
    release.post({"copy": COPIES.get(harm, bytes)(main()["x.part2.rar"])}, name=name)
    release.post(main() if is_first else {})
    provider.missing = set() if harm in COPIES else {release.ids("copy")[0 if "first" in harm else 2]}
    await expect_film(release, provider, "Left out")


@pytest.mark.parametrize("name", ["x.part2.rar", "a.rar"])
async def test_par2_tells_the_good_copy(release, provider, name):
    release.post({"copy": flipped(main()["x.part2.rar"])}, name=name)
    release.post(main() | make_par2("x", main()))
    assert not (await expect_film(release, provider, "Left out")).repaired


@pytest.mark.parametrize("protected", [False, True])
@pytest.mark.parametrize(
    "extra",
    [lambda: make_rar("x.subs", SUBTITLES), lambda: make_zip("notes", SUBTITLES), lambda: other(2)],
    ids=["subtitles", "a ZIP", "an orphan"],
)
async def test_an_extra_that_lost_an_article(release, provider, extra, protected):
    files = extra()
    release.post(main() | files | (make_par2("x", main() | files, blocks=0) if protected else {}))
    provider.missing = {release.posted[name].ids[1] for name in files}
    await expect_film(release, provider, next(iter(files)))


HARM = {
    "corrupt": lambda files: files | each(flipped, only("part2.rar", files)),
    "cut short": lambda files: files | each(lambda data: data[:9000], only("part3.rar", files)),
    "without its first volume": lambda files: dict(list(files.items())[1:]),
    "only its last volume": lambda files: only("part3.rar", files),
    "unreadable": lambda files: each(lambda data: data[:8] + bytes(len(data)), files),
}


@pytest.mark.parametrize("harm", HARM)
@pytest.mark.parametrize(
    "extra",
    [
        lambda: SAMPLE,
        lambda: make_rar("x.subs", SUBTITLES),
        lambda: make_rar("clip", {"Clip.mkv": video(20_000)}),
    ],
    ids=["a sample", "subtitles", "a clip"],
)
async def test_a_damaged_main_set_beside_a_whole_extra_fails(release, provider, harm, extra):
    release.post(HARM[harm](main()) | extra())
    await expect_failure(release, provider)


@pytest.mark.parametrize("harm", HARM)
async def test_a_damaged_episode_of_a_pack_is_no_junk(release, provider, harm):
    for number in (1, 2, 3):
        files = make_rar(
            f"Show.S01E0{number}", {f"Show.S01E0{number}.mkv": video(seed=number)}, volume_bytes=40_000
        )
        release.post(HARM[harm](files) if number == 2 else files)
    await expect_failure(release, provider)


@pytest.mark.parametrize("shape", ["stored", "7z"])
async def test_a_main_set_that_is_gone_is_no_junk_beside_a_clip(release, provider, shape):
    release.post(main(shape) | {"Clip.mkv": video(30_000, 5)})
    provider.missing = set(release.ids("x."))
    await expect_failure(release, provider)


async def test_a_corrupt_member_of_the_main_set_is_no_junk(release, provider):
    [(name, archive)] = make_rar("x", FILM | {"Song.flac": video(9000, 5, b"fLaC")}).items()
    release.post({name: flipped(archive, archive.index(b"fLaC") + 100)})
    await expect_failure(release, provider)


@pytest.mark.parametrize("lost", [0, 2], ids=["header", "data"])
@pytest.mark.parametrize("kind", ["four bytes", "a middle orphan", "a stray .001", "a copy"])
async def test_junk_beside_a_set_that_needs_a_repair(release, provider, kind, lost):
    junk = JUNK[kind]() if kind in JUNK else {"a.rar": flipped(main()["x.part1.rar"])}
    subtitles = make_rar("x.subs", SUBTITLES)
    release.post(junk | main() | subtitles | make_par2("x", main()))
    provider.missing = {release.ids("x.part2")[lost], release.ids("subs")[0]}
    assert (await expect_film(release, provider, "x.subs.rar")).repaired


@pytest.mark.parametrize("kind", ["four bytes", "a middle orphan", "a copy"])
async def test_junk_beside_old_rar4_volumes_and_a_pack(release, provider, kind):
    episodes = {f"Show.S01E0{number}.mkv": video(seed=number) for number in (1, 2)}
    for name, content in episodes.items():
        volumes = make_rar4(name[:-4], {name: content}, volume_bytes=40_000, old_names=True)
        release.post(volumes)
    release.post(JUNK[kind]() if kind in JUNK else {"a.r00": flipped(volumes["Show.S01E02.r00"])})
    finished, files = await release.download(provider)
    assert (files, len(finished.warnings)) == (episodes, 1)


def single():
    return make_rar("x", FILM)


BESIDE = {
    "the first volume changed": lambda: {"a.rar": flipped(main()["x.part1.rar"])} | main(),
    "the last volume changed": lambda: {"a.rar": flipped(main()["x.part3.rar"])} | main(),
    "a lone archive changed": lambda: {"a.rar": flipped(single()["x.rar"])} | single(),
    "a lone archive cut short": lambda: {"a.rar": single()["x.rar"][:90_000]} | single(),
    "a volume beyond the last": lambda: main() | {"x.part7.rar": b"Rar!"},
    "a piece of the same film": lambda: main() | {"Film.mkv.001": FILM["Film.mkv"][:50_000]},
    "a piece beside the bare film": lambda: FILM | {"Film.mkv.001": FILM["Film.mkv"][:50_000]},
    "a last orphan": lambda: main() | other(4),
    "a 7z piece twice": lambda: main("7z") | {"copy.7z.002": flipped(main("7z")["x.7z.002"])},
}


@pytest.mark.parametrize("protected", [False, True])
@pytest.mark.parametrize("kind", BESIDE)
async def test_junk_that_the_poster_may_have_protected_too(release, provider, kind, protected):
    files = BESIDE[kind]()
    release.post(files | (make_par2("x", files, blocks=1) if protected else {}))
    await expect_film(release, provider, "Left out")


@pytest.mark.parametrize("name", ["x.part2.rar", "a.rar"])
async def test_a_copy_that_lost_articles_needs_no_recovery_blocks(release, provider, name):
    release.post({"copy": main()["x.part2.rar"]}, name=name)
    release.post(main() | make_par2("x", main(), blocks=1))
    provider.missing = set(release.ids("copy")[1:4])
    assert not (await expect_film(release, provider, "Left out")).repaired
