"""Releases as posters and indexers really leave them, from the NZB to the delivered files."""

import binascii
import re
import unicodedata
from dataclasses import replace
from itertools import cycle

import pytest

from nooklet.demo.spool import write_nzb
from nooklet.usenet.manifest import Route
from nooklet.usenet.transfer.verification import IncompleteRelease
from tests.support.archives import make_par2, make_rar, video

CONTENT = video(100_001)
FILM = {"Film.mkv": CONTENT}
HASH = "a3f9c2e81b7d4f60a3f9"
PIECES = {f"Film.mkv.{n + 1:03}": CONTENT[n * 30_000 : (n + 1) * 30_000] for n in range(4)}
SHAPES = {
    "plain": lambda: FILM,
    "RAR": lambda: make_rar("Film", FILM, volume_bytes=40_000),
    "split": lambda: PIECES,
}


@pytest.fixture(scope="module", params=SHAPES)
def files(request):
    return SHAPES[request.param]()


async def delivered(release, provider, *, may_need_tools=False):
    finished, files = await release.download(provider)
    assert finished.route is not Route.TOOLS or (may_need_tools and finished.route_reason)
    return files


def relist(release, change):
    release.posted = {name: replace(file, **change(file)) for name, file in release.posted.items()}


LISTINGS = {
    "sizes of 1": lambda file: {"sizes": [1] * len(file.ids)},
    "sizes of 0": lambda file: {"sizes": [0] * len(file.ids)},
    "sizes far too large": lambda file: {"sizes": [9_000_000] * len(file.ids)},
    "numbered backward": lambda file: {"ids": file.ids[::-1]},
    "numbered at random": lambda file: {"ids": file.ids[1::2] + file.ids[::2]},
    "no subjects": lambda file: {"subject": ""},
    "one subject for all": lambda file: {"subject": '"Some.Release" yEnc (1/1)'},
}


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize("listing", LISTINGS)
async def test_a_careless_listing_gives_the_same_file(release, provider, files, listing, damaged):
    release.post(files | (make_par2("Film", files) if damaged else {}))
    provider.missing = {release.ids()[2]} if damaged else set()
    relist(release, LISTINGS[listing])
    assert await delivered(release, provider, may_need_tools="numbered" in listing) == FILM


@pytest.mark.parametrize("gone", ["neither", "first", "second"])
async def test_parts_that_were_posted_twice_stand_in_for_each_other(release, provider, files, gone):
    release.post(files)
    first = dict(release.posted)
    release.post(files)
    lost = {"neither": [], "first": first.values(), "second": release.posted.values()}[gone]
    provider.missing = {each for file in lost for each in file.ids[1::2]}
    relist(
        release,
        lambda file: {
            "ids": [each for pair in zip(first[file.name].ids, file.ids, strict=True) for each in pair],
            "sizes": file.sizes * 2,
        },
    )
    assert await delivered(release, provider) == FILM


@pytest.mark.parametrize("protected", [False, True])
async def test_a_release_that_was_posted_twice_comes_once(release, provider, files, protected):
    release.post(files | (make_par2("Film", files) if protected else {}))
    release.posted = {f"first {name}": file for name, file in release.posted.items()}
    release.post(files)
    assert await delivered(release, provider, may_need_tools=True) == FILM


@pytest.mark.parametrize("kept", [slice(1, None), slice(-1), slice(0)], ids=["first", "last", "all"])
async def test_segments_that_the_nzb_lacks_are_repaired(release, provider, files, kept):
    release.post(files | make_par2("Film", files, blocks=26))
    file = release.posted[name := list(files)[-1]]
    release.posted[name] = replace(file, ids=file.ids[kept], sizes=file.sizes[kept])
    assert await delivered(release, provider) == FILM


def post_with_sizes(release, files, sizes):
    sizes = cycle(sizes)
    release.post(files, alter=lambda body: re.sub(rb"(?<=line=128 size=)\d+", b"%d" % next(sizes), body))


@pytest.mark.parametrize("protected", [False, True])
@pytest.mark.parametrize("sizes", [[0], [5], [8192], [999_999, 20_000, 500_000]], ids=str)
async def test_a_wrong_size_in_the_articles_does_no_harm(release, provider, files, sizes, protected):
    post_with_sizes(release, files, sizes)
    release.post(make_par2("Film", files) if protected else {})
    assert await delivered(release, provider, may_need_tools=not protected) == FILM


async def test_only_par2_can_tell_too_large_a_size_from_a_post_cut_short(release, provider, files):
    post_with_sizes(release, files, [999_999])
    await release.failure(IncompleteRelease, provider)
    release.post(make_par2("Film", files))
    assert await delivered(release, provider) == FILM


@pytest.mark.parametrize("posted_as", ["", HASH, f"{HASH}.bin", "file.dat"])
async def test_a_name_that_only_the_subject_gives_is_used(release, provider, files, posted_as):
    for name, content in files.items():
        release.post({name: content}, name=posted_as, subject=f"Film [1/4] - {name} yEnc (1/5)")
    assert await delivered(release, provider) == FILM


@pytest.mark.parametrize("subject", ["Show.S01E0{}.720p-GRP", '"Show.S01E0{}.720p-GRP.mkv" yEnc'])
@pytest.mark.parametrize("protected", [False, True])
async def test_episodes_with_scrambled_names_take_their_subjects(release, provider, subject, protected):
    episodes = {f"{HASH}{number}.mkv": video(seed=number) for number in (1, 2)}
    for number, name in enumerate(episodes, start=1):
        release.post({name: episodes[name]}, subject=subject.format(number))
    release.post(make_par2(HASH, episodes) if protected else {})
    expected = {f"Show.S01E0{number}.720p-GRP.mkv": video(seed=number) for number in (1, 2)}
    assert await delivered(release, provider) == expected


@pytest.mark.parametrize("subject", ['"Some.Release" yEnc', '"Film.mkv" yEnc', "Piece {} of the film"])
async def test_scrambled_pieces_keep_their_numbers_whatever_the_subject(release, provider, subject):
    for name, piece in PIECES.items():
        release.post({name.replace("Film", HASH): piece}, subject=subject.format(name[-1]))
    assert await delivered(release, provider) == {f"{release.options.title}.mkv": CONTENT}


async def test_a_name_that_par2_holds_in_another_encoding_comes_from_the_post(release, provider):
    release.post({"Café.mkv": CONTENT} | make_par2("Film", {"Caf\udce9.mkv": CONTENT}))
    provider.missing = {release.ids()[3]}
    assert await delivered(release, provider) == {"Café.mkv": CONTENT}


INDEXES = {
    "no index": lambda name: name if ".vol" in name else None,
    "upper case": str.upper,
    "no extension": lambda name: name.removesuffix(".par2"),
    "another extension": lambda name: name.replace(".par2", ".bin"),
    "named as RAR": lambda name: name.replace(".par2", ".rar"),
    "index named apart": lambda name: name if ".vol" in name else "index.par2",
    "volumes named apart": lambda name: f"x{sum(name.encode())}{name}",
    "no block counts": lambda name: name.replace("+", "_").replace(".vol", ".part"),
    "block ranges": lambda name: name.replace("+", "-"),
    "block counts too high": lambda name: re.sub(r"\+\d+", "+99", name),
    "one name for all": lambda name: "Film.par2",
}


@pytest.mark.parametrize("naming", INDEXES)
async def test_par2_files_repair_whatever_they_are_called(release, provider, naming):
    release.post(FILM)
    for name, content in make_par2("Film", FILM, blocks=15).items():
        if posted_as := INDEXES[naming](name):
            release.post({name: content}, name=posted_as)
    provider.missing = set(release.ids("mkv")[1:7])
    assert await delivered(release, provider) == FILM


@pytest.mark.parametrize("protected", [False, True])
async def test_a_video_that_is_named_as_par2_is_still_delivered(release, provider, protected):
    release.post(FILM, name=f"{HASH}.par2")
    release.post(make_par2("Film", FILM) if protected else {})
    assert list((await delivered(release, provider)).values()) == [CONTENT]


@pytest.mark.parametrize("lost", [[], [0], [5], [4, 5, 6, 7], [13], [14]], ids=str)
async def test_par2_made_over_the_joined_file_serves_its_pieces(release, provider, lost):
    subtitles = {"Film.srt": b"Hello"}
    release.post(PIECES | subtitles | make_par2("Film", FILM | subtitles))
    provider.missing = {release.ids()[index] for index in lost}
    finished, files = await release.download(provider)
    assert (files, finished.repaired) == (FILM | subtitles, bool(lost))
    assert lost or finished.route is Route.ONE_PASS


@pytest.mark.parametrize("unlisted", PIECES)
async def test_par2_made_over_the_joined_file_rebuilds_an_unlisted_piece(release, provider, unlisted):
    release.post(PIECES | make_par2("Film", FILM))
    del release.posted[unlisted]
    assert await delivered(release, provider) == FILM


async def test_scrambled_pieces_are_matched_with_the_joined_file_by_their_head(release, provider):
    release.post({name.replace("Film.mkv", HASH): piece for name, piece in PIECES.items()})
    release.post(make_par2("Film", FILM))
    provider.missing = {release.ids()[5]}
    assert await delivered(release, provider) == FILM


async def test_accents_match_however_they_are_composed(release, provider):
    composed, decomposed = (unicodedata.normalize(form, "Café.mkv") for form in ("NFC", "NFD"))
    release.post({composed: CONTENT} | make_par2("Film", {decomposed: CONTENT}, blocks=26))
    provider.missing = set(release.ids("mkv"))
    assert await delivered(release, provider) == {composed: CONTENT}


async def test_pieces_join_however_their_accents_are_composed(release, provider):
    for (name, piece), form in zip(PIECES.items(), ["NFC", "NFD"] * 2, strict=True):
        release.post({unicodedata.normalize(form, f"Café {name}"): piece})
    assert await delivered(release, provider) == {"Café Film.mkv": CONTENT}


async def test_different_files_of_one_name_are_both_kept(release, provider):
    other = video(seed=1)
    release.post({"one": CONTENT, "two": other}, name="Film: A?.mkv")
    assert await delivered(release, provider) == {"Film_ A_.mkv": CONTENT, "Film_ A_ (2).mkv": other}


def post_uuencoded(release, name, content, lines_each):
    lines = [binascii.b2a_uu(content[at : at + 45], backtick=True)[:-1] for at in range(0, len(content), 45)]
    count = -(-len(lines) // lines_each)
    lines.insert(0, f"begin 644 {name}".encode())  # which leaves the first part less data than the rest
    parts = [lines[at : at + lines_each] for at in range(0, len(lines), lines_each)]
    assert len(parts) == count
    parts[-1] += [b"`", b"end"]
    bodies = (b"\r\n".join(part) for part in parts)
    release.post({name: content}, article_bytes=45 * lines_each, alter=lambda _: next(bodies))


@pytest.mark.parametrize("lines_each", [50, 200, 9000])
async def test_uuencode_gives_the_same_file(release, provider, files, lines_each):
    for name, content in files.items():
        post_uuencoded(release, name, content, lines_each)
    assert await delivered(release, provider, may_need_tools=True) == FILM


@pytest.mark.parametrize("lost", [1, 4, -1])
async def test_a_lost_uuencoded_part_is_repaired(release, provider, lost):
    post_uuencoded(release, "Film.mkv", CONTENT, 200)
    provider.missing = {release.ids()[lost]}
    release.post(make_par2("Film", FILM))
    assert await delivered(release, provider) == FILM


@pytest.mark.parametrize("lost", [0, 4, -1])
async def test_a_lost_uuencoded_part_is_never_overlooked(release, provider, lost):
    post_uuencoded(release, "Film.mkv", CONTENT, 200)
    provider.missing = {release.ids()[lost]}
    await release.failure(IncompleteRelease, provider)


@pytest.mark.parametrize("unlisted", [1, 5, 12])
async def test_an_unlisted_uuencoded_part_is_never_overlooked(release, provider, monkeypatch, unlisted):
    post_uuencoded(release, "Film.mkv", CONTENT, 200)
    listing = re.sub(
        rb'<segment [^>]*number="%d".*' % unlisted, b"", write_nzb(list(release.posted.values()))
    )
    monkeypatch.setattr("tests.support.transfers.write_nzb", lambda _: listing)
    await release.failure(IncompleteRelease, provider)
