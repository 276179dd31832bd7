"""Which way each kind of release takes, and that its bytes are right."""

from dataclasses import replace
from functools import partial

import pytest

from nooklet.runtime.faults import ContentFault
from nooklet.usenet.manifest import StagingLost
from nooklet.usenet.postprocessing.unpacking import MAX_DEPTH
from tests.support.archives import make_7z, make_par2, make_rar, make_zip, video
from tests.support.rar4 import make_rar4

FILM = {"Film.mkv": video(150_001)}
SUBS = {"Film.srt": b"Hello\n" * 900}
NOTES = {"Film.nfo": b"Notes on the film.", "Film.sfv": b"Film.rar 00000000"}


def protected(files, blocks=30):
    return files | make_par2("Film", files, blocks=blocks)


def stored(files=FILM, **options):
    return make_rar("Film", files, volume_bytes=40_000, **options)


def split(name, content, size=40_000):
    starts = range(0, len(content), size)
    return {f"{name}.{number:03}": content[start : start + size] for number, start in enumerate(starts, 1)}


def each(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases)


async def outcome(release, provider):
    finished, files = await release.download(provider)
    return finished.route, finished.route_reason, files


@pytest.mark.parametrize("wrap", [dict, protected])
async def test_split_files_are_joined_in_one_pass(release, provider, wrap):
    release.post(wrap(split("Film.mkv", FILM["Film.mkv"]) | NOTES))
    assert await outcome(release, provider) == ("one-pass", None, FILM | NOTES)


@pytest.mark.parametrize("send", ["post", "post_scrambled"])
@pytest.mark.parametrize("piece", [".001", ".002", ".004"])
@each("lost", {"first article": slice(1), "last article": slice(-1, None), "all": slice(None)})
async def test_a_damaged_split_stays_one_pass(release, provider, send, piece, lost):
    getattr(release, send)(protected(split("Film.mkv", FILM["Film.mkv"])), article_bytes=17_000)
    provider.missing = set(release.ids(piece)[lost])
    assert await outcome(release, provider) == ("one-pass", None, FILM)


@pytest.mark.parametrize("piece", ["Film.mkv.001", "Film.mkv.002", "Film.mkv.004"])
async def test_a_piece_that_the_nzb_lacks_is_rebuilt(release, provider, piece):
    release.post(protected(split("Film.mkv", FILM["Film.mkv"])))
    del release.posted[piece]
    assert await outcome(release, provider) == ("one-pass", None, FILM)


@pytest.mark.parametrize("piece", ["Film.mkv.001", "Film.mkv.002"])
async def test_a_split_that_lacks_a_piece_for_good_fails(release, provider, piece):
    release.post(split("Film.mkv", FILM["Film.mkv"]))
    del release.posted[piece]
    await release.fetch(provider)
    with pytest.raises(ContentFault, match="is missing"):
        release.finish()


@each("make", {"rar5": stored, "rar4": partial(make_rar4, "Film", FILM, volume_bytes=40_000)})
@pytest.mark.parametrize("place", [0, 1, 3])
async def test_a_volume_that_the_nzb_lacks_is_rebuilt(release, provider, make, place):
    release.post(protected(volumes := make()))
    del release.posted[list(volumes)[place]]
    assert await outcome(release, provider) == ("one-pass", None, FILM)


@pytest.mark.parametrize("cut", [40_000, 150_001], ids=["in a member", "between members"])
@pytest.mark.parametrize("old_names", [True, False])
async def test_volumes_from_before_rar_3_are_ordered_by_name(release, provider, cut, old_names):
    release.post(make_rar4("Film", FILM | SUBS, volume_bytes=cut, numbered=False, old_names=old_names))
    assert await outcome(release, provider) == ("one-pass", None, FILM | SUBS)


async def test_a_scrambled_volume_with_no_good_slice_is_rebuilt(release, provider):
    volumes = stored()
    release.post_scrambled(volumes | make_par2("Film", volumes, slice_bytes=40_000, blocks=1))
    provider.missing = {release.ids("part2")[2]}
    assert await outcome(release, provider) == ("one-pass", None, FILM)


async def test_a_scrambled_file_that_par2_does_not_know_is_not_dropped_unsaid(release, provider):
    release.post_scrambled(protected(stored()) | {"Other.mkv": video(50_000, seed=1)})
    provider.missing = {*release.ids("part2"), release.ids("Other")[2]}
    assert "no PAR2 data can repair it" in str(await release.failure(ContentFault, provider))


@each("losses", {"none": [], "in the set": [("part2", 0)], "in the subs": [("subs", 0)]})
async def test_compressed_subs_beside_the_set_leave_it_one_pass(release, provider, losses):
    release.post(protected(stored() | make_rar("subs", SUBS, level=3)))
    provider.missing = {release.ids(name)[place] for name, place in losses}
    reason = "A smaller archive beside it needed the tools."
    assert await outcome(release, provider) == ("one-pass", reason, FILM | SUBS)


async def test_stored_subs_beside_the_set_need_no_tool(release, provider):
    release.post(stored() | make_rar("subs", SUBS))
    assert await outcome(release, provider) == ("one-pass", None, FILM | SUBS)


async def test_subs_inside_the_set_leave_it_one_pass(release, provider):
    release.post(stored(FILM | make_rar("subs", SUBS, level=3)))
    reason = "A smaller archive inside it needed the tools."
    assert await outcome(release, provider) == ("one-pass", reason, FILM | SUBS)


async def test_a_damaged_sample_archive_is_left_out(release, provider):
    release.post(stored() | make_rar("film-sample", {"film-sample.mkv": video(20_000, seed=1)}))
    provider.missing = {release.ids("sample")[1]}
    assert await outcome(release, provider) == ("one-pass", None, FILM)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (partial(make_rar, level=3), "The archive is compressed."),
        (make_7z, "The archive is compressed."),
        (make_zip, "The archive is a ZIP."),
    ],
)
@pytest.mark.parametrize("lost", [slice(0), slice(2, 3)], ids=["intact", "damaged"])
async def test_a_compressed_archive_goes_to_the_tools_and_says_so(release, provider, make, reason, lost):
    files = {"Film.mkv": FILM["Film.mkv"] + bytes(100_000)}
    release.post(protected(make("Film", files, volume_bytes=40_000)))
    provider.missing = set(release.ids()[lost])
    assert await outcome(release, provider) == ("tools", reason, files)


def nested(depth):
    files = FILM
    for layer in range(depth):
        files = make_rar(f"layer{layer}", files, volume_bytes=60_000)
    return files


@pytest.mark.parametrize("depth", range(2, MAX_DEPTH + 1))
async def test_nested_archives_are_unpacked_to_the_stated_depth(release, provider, depth):
    release.post(nested(depth))
    assert await outcome(release, provider) == ("tools", "The archive holds another archive.", FILM)


async def test_archives_nested_any_deeper_are_refused(release, provider):
    release.post(nested(MAX_DEPTH + 1))
    await release.fetch(provider)
    with pytest.raises(ContentFault, match=f"more than {MAX_DEPTH} deep"):
        release.finish()


def comic():
    return {"Comic 001.cbr": make_rar("a", {"1.jpg": video(30_000, signature=b"\xff\xd8\xff")})["a.rar"]}


@pytest.mark.parametrize("send", ["post", "post_scrambled"])
@pytest.mark.parametrize("article_bytes", [8192, 20_000])
async def test_a_cbr_is_kept_whole(release, provider, send, article_bytes):
    getattr(release, send)(protected(files := comic()), article_bytes=article_bytes)
    assert await outcome(release, provider) == ("direct", None, files)


@each("pack", {"stored": stored, "split": lambda files: split(*next(iter(files.items())), size=9000)})
async def test_a_packed_cbr_is_kept_whole(release, provider, pack):
    release.post(pack(files := comic()))
    assert await outcome(release, provider) == ("one-pass", None, files)


@each(
    "make",
    {
        "CRC": stored,
        "MAC": partial(stored, password="secret"),
        "hidden CRC": partial(stored, password="secret", hide_names=True),
        "BLAKE2sp": partial(stored, switches=["-htb"]),
        "MAC of BLAKE2sp": partial(stored, password="secret", switches=["-htb"]),
        "RAR4": partial(make_rar4, "Film", FILM, volume_bytes=40_000),
        "RAR4 -p": partial(make_rar4, "Film", FILM, volume_bytes=40_000, password="secret"),
    },
)
@pytest.mark.parametrize("lost", [slice(0), slice(7, 8)], ids=["intact", "repaired"])
async def test_a_member_that_was_posted_corrupt_fails_though_par2_is_content(release, provider, make, lost):
    volumes = make()
    name, volume = list(volumes.items())[1]
    volumes[name] = volume[:20_000] + bytes([volume[20_000] ^ 1]) + volume[20_001:]
    release.post(protected(volumes))
    release.options = replace(release.options, passwords=["secret"])
    provider.missing = set(release.ids()[lost])
    assert (await release.fetch(provider)).damaged == bool(provider.missing)
    with pytest.raises(ContentFault, match=r"Film\.mkv fails the archive's own checksum"):
        release.finish()
    assert not (release.folder / "result").exists()


@pytest.mark.parametrize("problem", ["missing", "corrupt"])
@pytest.mark.parametrize(
    ("wrap", "send"), [(dict, "post"), (protected, "post"), (protected, "post_scrambled")]
)
async def test_lost_notes_do_not_fail_a_good_video(release, provider, problem, wrap, send):
    getattr(release, send)(wrap(stored() | NOTES), article_bytes=20_000)
    setattr(provider, problem, {*release.ids("nfo"), *release.ids("sfv")})
    finished, files = await release.download(provider)
    assert (finished.route, finished.repaired, files) == ("one-pass", False, FILM)
    assert sorted(finished.warnings) == [f"{name} was lost, and is left out." for name in NOTES]


async def test_rar4_that_lost_the_proof_of_its_password_goes_to_the_tools(release, provider):
    release.post(protected(make_rar4("Film", FILM, volume_bytes=40_000, password="secret")))
    release.options = replace(release.options, passwords=["another", "secret"])
    provider.missing = {release.ids()[0]}
    reason = "The archive does not show which password is its own."
    assert await outcome(release, provider) == ("tools", reason, FILM)


@each("tidy", {"removed": lambda path: path.unlink(), "cut": lambda path: path.write_bytes(b"short")})
@pytest.mark.parametrize("lost", [slice(0), slice(7, 8)], ids=["intact", "damaged"])
async def test_a_member_that_was_tidied_away_is_not_held_against_the_release(release, provider, tidy, lost):
    release.post(protected(stored()))
    provider.missing = set(release.ids()[lost])
    await release.fetch(provider)
    tidy(max((release.folder / "placed").iterdir(), key=lambda path: path.stat().st_size))
    with pytest.raises(StagingLost, match=r"Film\.mkv was changed or removed"):
        release.finish()


async def test_members_that_another_password_decrypted_are_fetched_again(release, provider):
    release.post(make_rar4("Film", {"Film.bin": FILM["Film.mkv"][4:]}, password="secret"))
    release.options = replace(release.options, passwords=["wrong"])
    await release.fetch(provider)
    with pytest.raises(ContentFault, match="or the password is wrong"):
        release.finish()
    release.options = replace(release.options, passwords=["secret"])
    with pytest.raises(StagingLost):
        release.finish()


@each(
    "tidy",
    {
        "no journal": lambda folder: (folder / "journal").unlink(),
        "a broken plan": lambda folder: (folder / "plan").write_bytes(b"\xc1noise"),
        "no scraps": lambda folder: [path.unlink() for path in folder.glob("placed/*.scraps")],
    },
)
async def test_lost_records_are_not_held_against_a_release_that_needs_repair(release, provider, tidy):
    release.post(protected(stored(password="secret"), blocks=3))
    release.options = replace(release.options, passwords=["secret"])
    provider.missing = {release.ids()[7]}
    await release.fetch(provider)
    tidy(release.folder)
    with pytest.raises(StagingLost):
        release.finish()


@pytest.mark.parametrize("wrap", [dict, protected])
@pytest.mark.parametrize("send", ["post", "post_scrambled"])
@pytest.mark.parametrize("hurt", [None, "part2", "again"])
@pytest.mark.parametrize("article", [0, 2])
async def test_a_volume_that_is_posted_twice_stays_one_pass(release, provider, wrap, send, hurt, article):
    volumes = stored()
    getattr(release, send)(wrap(volumes))
    name = list(volumes)[1]
    release.post({"again": volumes[name]}, name=release.posted[name].name)
    provider.missing = {release.ids(hurt)[article]} if hurt else set()
    assert await outcome(release, provider) == ("one-pass", None, FILM)


@pytest.mark.parametrize(
    ("make", "route"),
    [
        pytest.param(stored, "one-pass", id="stored"),
        pytest.param(lambda: stored() | make_rar("subs", SUBS, level=3), "one-pass", id="with subs.rar"),
        pytest.param(lambda: stored() | make_zip("subs", SUBS), "one-pass", id="with subs.zip"),
        pytest.param(lambda: FILM | make_rar("subs", SUBS, level=3), "direct", id="direct with subs.rar"),
        pytest.param(lambda: {"Book.epub": make_zip("a", FILM)["a.zip"]}, "direct", id="a book"),
        pytest.param(lambda: nested(2), "tools", id="nested"),
        pytest.param(lambda: stored(make_7z("a", FILM, volume_bytes=40_000)), "tools", id="7z in RAR"),
        pytest.param(
            lambda: stored({"9f86d081884c7d65": make_rar("a", FILM)["a.rar"]}), "tools", id="unnamed"
        ),
        pytest.param(lambda: stored(split("Film.mkv", FILM["Film.mkv"])), "tools", id="pieces in RAR"),
        pytest.param(lambda: split("Film.rar", make_rar("a", FILM)["a.rar"]), "tools", id="RAR in pieces"),
    ],
)
async def test_the_route_that_decides_the_reserved_room_is_the_one_taken(release, provider, make, route):
    release.post(make())
    transfer = release.transfer(provider)
    await transfer.run()
    assert (transfer.route, release.finish()[0].route) == (route, route)


@each("make", {"rar5": make_rar, "rar4": make_rar4})
async def test_keys_that_cost_too_much_are_left_to_the_tools(release, provider, make, monkeypatch):
    monkeypatch.setattr("nooklet.usenet.rar.MAX_KEY_SECONDS", 0)
    release.post(make("Film", FILM, volume_bytes=40_000, password="secret"))
    release.options = replace(release.options, passwords=["secret"])
    route, _, files = await outcome(release, provider)
    assert (route, files) == ("tools", FILM)
