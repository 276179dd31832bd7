import hashlib
import re
from dataclasses import replace
from pathlib import Path

import pytest
import trio

from nooklet.usenet.manifest import POSTED, FileHealth, Manifest
from nooklet.usenet.transfer.verification import IncompleteRelease
from tests.support.archives import make_par2, video
from tests.support.transfers import bodies_asked, healths, until

FILM = {"Film.mkv": video(200_001)}
NOTES = {"Film.nfo": b"Notes on the film."}
PROVEN, DAMAGED = {"Film.mkv": FileHealth.PROVEN}, {"Film.mkv": FileHealth.DAMAGED}


def protected(files, name="Film", blocks=15):
    """With volumes of 1, 2, 4 and 8 blocks."""
    return files | make_par2(name, files, blocks=blocks)


def blocks_fetched(release, provider):
    asked = set(bodies_asked(provider))
    fetched = [name for name, file in release.posted.items() if "+" in name and asked & set(file.ids)]
    return sum(int(re.search(r"\+(\d+)", name)[1]) for name in fetched)


def post_scrambled(release, files):
    for name, content in files.items():
        release.post({name: content}, name=hashlib.sha1(name.encode()).hexdigest())


async def test_an_intact_release_is_proven_unread_and_without_volumes(release, provider, monkeypatch):
    release.post(protected(FILM))
    opened, real_open = [], Path.open

    def record(path, *arguments, **options):
        file = real_open(path, *arguments, **options)
        if path.parent.name == POSTED:
            opened.append(path.stat().st_size)
        return file

    monkeypatch.setattr(Path, "open", record)
    transfer = release.transfer(provider)
    manifest = await transfer.run()

    assert opened, "the PAR2 index is read"
    assert len(FILM["Film.mkv"]) not in opened
    assert healths(manifest) == PROVEN
    assert release.contents(manifest) == FILM
    assert blocks_fetched(release, provider) == 0
    progress = transfer.counter.progress()
    assert progress.done_bytes == progress.wanted_bytes > 200_000


@pytest.mark.parametrize(
    ("problem", "articles", "blocks"),
    [("missing", [0], 2), ("missing", [3, 9, 11], 6), ("corrupt", [5], 1), ("taken_down", [24], 1)],
)
async def test_damage_fetches_only_the_blocks_it_needs(release, provider, problem, articles, blocks):
    release.post(protected(FILM))
    setattr(provider, problem, {release.ids("mkv")[index] for index in articles})
    assert healths(await release.fetch(provider)) == DAMAGED
    assert blocks_fetched(release, provider) == blocks


async def test_a_lost_volume_is_made_up_for_by_another(release, provider):
    release.post(protected(FILM))
    provider.missing = {release.ids("mkv")[3], *release.ids("+2"), *release.ids("+02")}
    assert healths(await release.fetch(provider)) == DAMAGED
    assert blocks_fetched(release, provider) == 2 + 4


async def test_a_release_beyond_repair_fetches_no_volume(release, provider):
    release.post(protected(FILM))
    provider.missing = set(release.ids("mkv")[:8])
    assert "16 recovery blocks, and only 15" in str(await release.failure(IncompleteRelease, provider))
    assert blocks_fetched(release, provider) == 0


@pytest.mark.parametrize("problem", ["missing", "corrupt", "taken_down"])
@pytest.mark.parametrize("place", [0, 7, -1])
async def test_a_hole_with_no_par2_is_never_complete(release, provider, problem, place):
    release.post(FILM | NOTES)
    setattr(provider, problem, {release.ids("mkv")[place]})
    assert "Film.mkv is incomplete" in str(await release.failure(IncompleteRelease, provider))
    assert not Manifest.exists(release.folder)


@pytest.mark.parametrize("kept", [slice(1, None), slice(-1), slice(None, None, 2)])
async def test_an_nzb_that_lacks_segments_is_never_complete(release, provider, kept):
    release.post(FILM)
    file = release.posted["Film.mkv"]
    release.posted["Film.mkv"] = replace(file, ids=file.ids[kept], sizes=file.sizes[kept])
    assert "the NZB lacks part" in str(await release.failure(IncompleteRelease, provider))


async def test_a_volume_stands_in_for_a_lost_index(release, provider):
    release.post(protected(FILM))
    provider.missing = set(release.ids("Film.par2"))
    assert healths(await release.fetch(provider)) == PROVEN
    assert blocks_fetched(release, provider) == 1


@pytest.mark.parametrize(("lost", "expected"), [([], PROVEN), ([0], DAMAGED), ([6], DAMAGED)])
async def test_scrambled_names_are_restored(release, provider, lost, expected):
    post_scrambled(release, protected(FILM))
    provider.missing = {release.ids("mkv")[index] for index in lost}
    manifest = await release.fetch(provider)
    assert healths(manifest) == expected
    assert manifest.files[0].stored
    assert not set(release.ids("+8") + release.ids("+08")) <= set(provider.served)


async def test_each_of_several_sets_answers_for_its_own_files(release, provider):
    release.post(protected(FILM) | protected({"Other.mkv": video(seed=1)}, "Other"))
    provider.missing = {release.ids("Other.mkv")[2]}
    manifest = await release.fetch(provider)
    assert healths(manifest) == PROVEN | {"Other.mkv": FileHealth.DAMAGED}
    assert sorted(each.covers for each in manifest.recovery_sets) == [["Film.mkv"], ["Other.mkv"]]
    assert not set(release.ids("Film.vol")) & set(bodies_asked(provider))


async def test_a_wholly_lost_file_is_left_to_repair(release, provider):
    release.post(protected(FILM | {"Film.srt": video(10_000, seed=2)}))
    provider.missing = set(release.ids("srt"))
    lost = next(file for file in (await release.fetch(provider)).files if file.name == "Film.srt")
    assert (lost.stored, lost.size, lost.health) == (None, 10_000, FileHealth.DAMAGED)
    assert blocks_fetched(release, provider) == 3


async def test_an_empty_file_arrives(release, provider):
    release.post(FILM | {"empty.txt": b""})
    assert release.contents(await release.fetch(provider)) == FILM | {"empty.txt": b""}


@pytest.mark.parametrize("wrap", [dict, protected])
@pytest.mark.parametrize("extra", ["Film.nfo", "film-sample.mkv", "film-proof.jpg"])
async def test_a_lost_extra_is_only_a_warning(release, provider, wrap, extra):
    release.post(wrap(FILM | {extra: video(9000, seed=3)}))
    provider.missing = set(release.ids(extra))
    manifest = await release.fetch(provider)
    assert release.contents(manifest) == FILM
    assert manifest.warnings == [f"{extra} was lost, and is left out."]
    assert blocks_fetched(release, provider) == 0


@pytest.mark.parametrize("name", ["Death.Proof.mkv", "Show.S01E03.Free.Sample.mkv"])
async def test_a_title_that_ends_like_an_extra_is_repaired(release, provider, name):
    release.post(protected({name: video()} | NOTES))
    provider.missing = {release.ids(name)[2]}
    assert healths(await release.fetch(provider))[name] is FileHealth.DAMAGED


ODDITIES = {
    "no total": (rb" total=\d+", b""),
    "trailing spaces": (rb"(?m)^(=y(?:part|end) .*)\r$", rb"\1  \r"),
    "leading text": (rb"\A", b"Posted with care.\r\n\r\n"),
    "16-digit CRC": (rb"crc32=", b"crc32=ffffffff"),
    "no CRC": (rb" p?crc32=\w+", b""),
    "Latin-1 name": (rb"name=Film", b"name=Caf\xe9"),
    "no trailer": (rb"=yend .*\n", b""),
    "no size": (rb"(line=128) size=\d+", rb"\1"),
    "range that ends too late": (rb"(=ypart begin=\d+) end=\d+", rb"\1 end=99999999999"),
}


@pytest.mark.parametrize("article_bytes", [8192, 300_000])
@pytest.mark.parametrize("oddity", ODDITIES)
async def test_odd_yenc_gives_the_same_bytes(release, provider, oddity, article_bytes):
    release.post(FILM, article_bytes=article_bytes, alter=lambda body: re.sub(*ODDITIES[oddity], body))
    assert list(release.contents(await release.fetch(provider)).values()) == list(FILM.values())


async def test_a_backward_range_spoils_no_other_article(release, provider):
    release.post(protected(FILM))
    release.post(FILM, alter=lambda body: body.replace(b"begin=8193 end=16384", b"begin=8193 end=0"))
    assert healths(await release.fetch(provider)) == {"Film.mkv": FileHealth.PROVEN}  # placed by its number
    assert blocks_fetched(release, provider) == 0


async def test_a_wild_offset_makes_no_huge_file(release, provider):
    wild = b"begin=9000000000001 end=9000000008192"
    release.post(FILM, alter=lambda body: body.replace(b"begin=8193 end=16384", wild))
    await release.failure(IncompleteRelease, provider)
    assert all(path.stat().st_size < 300_000 for path in release.folder.rglob("*"))


async def interrupt(release, provider):
    """Cancel a transfer that has stored its first ten articles. Returns the ids of the others."""
    release.post(FILM)
    provider.hold = rest = set(release.ids()[10:])
    async with trio.open_nursery() as nursery:
        nursery.start_soon(release.transfer(provider, connections=1).run)
        await until(lambda: sum(path.stat().st_size for path in release.folder.glob(f"{POSTED}/*")) == 81920)
        nursery.cancel_scope.cancel()
    return rest


async def test_a_cancelled_transfer_resumes_and_fetches_nothing_twice(release, provider, backup):
    rest = await interrupt(release, provider)
    assert release.contents(await release.fetch(backup)) == FILM
    assert sorted(bodies_asked(backup)) == sorted(rest)


@pytest.mark.parametrize(
    "tear", [lambda data: data[:-3], lambda data: data + bytes(64), lambda data: data[:9] + b"?" + data[10:]]
)
async def test_a_torn_journal_loses_nothing(release, provider, backup, tear):
    await interrupt(release, provider)
    journal = release.folder / "journal"
    journal.write_bytes(tear(journal.read_bytes()))
    assert release.contents(await release.fetch(backup)) == FILM


@pytest.mark.parametrize("tidy", [Path.unlink, lambda path: path.write_bytes(b"short")])
async def test_a_file_that_was_tidied_away_is_fetched_again(release, provider, backup, tidy):
    await interrupt(release, provider)
    tidy(next((release.folder / POSTED).iterdir()))
    assert release.contents(await release.fetch(backup)) == FILM


async def test_a_finished_transfer_asks_for_nothing_more(release, provider, backup):
    release.post(FILM)
    assert await release.fetch(provider) == await release.fetch(backup)
    assert backup.asked == []
