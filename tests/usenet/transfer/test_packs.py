"""One episode out of each usual shape of pack: a probe chooses it, and the transfer goes on from there."""

from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from nooklet.runtime.faults import ContentFault, innermost
from nooklet.usenet.transfer.selection import NeedsWholeRelease
from tests.support.archives import make_7z, make_par2, make_rar, video
from tests.support.rar4 import make_rar4
from tests.support.transfers import bodies_asked

ARTICLE_BYTES = 16384  # as in any real post, the first holds the head that PAR2 knows a file by
SIZE = 400_000
STEMS = [f"Show.S01E0{number}" for number in range(1, 5)]
VIDEOS = {f"{stem}.mkv": video(SIZE, seed=stem) + bytes(30_000) for stem in STEMS}
SUBTITLES = {f"{stem}.en.srt": f"1\nThis is {stem}.\n".encode() * 600 for stem in STEMS}
PACK = dict(sorted((VIDEOS | SUBTITLES).items())) | {"Show.nfo": b"About the show"}
THIRD = "Show.S01E03.mkv"
WANTED = {name: data for name, data in PACK.items() if "E03" in name}


def episode(stem):
    return {name: data for name, data in PACK.items() if name.startswith(stem)}


def par2(name, files):
    return files | make_par2(name, files, slice_bytes=16384, blocks=4)


def each(pack):
    return {name: data for stem in STEMS for name, data in pack(stem, episode(stem)).items()}


def rar(stem, files, **options):
    return make_rar(stem, files, volume_bytes=150_000, **options)


def in_folder(stem, files):
    return {f"{stem}/{name}": data for name, data in files.items()}


def split(stem, files):
    data = files.pop(f"{stem}.mkv")
    return files | {f"{stem}.mkv.00{n + 1}": data[n * 150_000 : (n + 1) * 150_000] for n in range(3)}


SHAPES = {
    "one stored set": (lambda: par2("Show", rar("Show", PACK)), "one-pass"),
    "one locked set": (lambda: rar("Show", PACK, password="secret", hide_names=True), "one-pass"),
    "plain files": (lambda: PACK, "direct"),
    "plain files, one PAR2": (lambda: par2("Show", PACK), "direct"),
    "plain files, PAR2 each": (lambda: each(par2), "direct"),
    "split files": (lambda: par2("Show", each(split)), "one-pass"),
    "stored sets, one PAR2": (lambda: par2("Show", each(rar)), "one-pass"),
    "stored sets, PAR2 each": (lambda: each(lambda stem, files: par2(stem, rar(stem, files))), "one-pass"),
    "RAR4 sets": (lambda: each(lambda stem, files: make_rar4(stem, files, volume_bytes=150_000)), "one-pass"),
    "single volumes": (lambda: each(make_rar), "one-pass"),
    "compressed sets": (lambda: par2("Show", each(lambda stem, files: rar(stem, files, level=1))), "tools"),
    "compressed, locked sets": (
        lambda: each(lambda stem, files: rar(stem, files, level=1, password="secret", hide_names=True)),
        "tools",
    ),
    "only the others compressed": (
        lambda: each(lambda stem, files: rar(stem, files, level=int("E03" not in stem))),
        "one-pass",
    ),
    "only it compressed": (
        lambda: each(lambda stem, files: rar(stem, files, level=int("E03" in stem))),
        "tools",
    ),
}
# Without PAR2, nothing gives a scrambled plain file its name.
SCRAMBLED = [name for name in SHAPES if name != "plain files"]


@pytest.fixture
def release(release):
    release.post = partial(release.post, article_bytes=ARTICLE_BYTES)
    return release


async def probe(release, provider, part="E03"):
    async def choose(videos):
        return [name for name in videos if part in name and "sample" not in name]

    release.options = replace(release.options, title="Show S01 1080p", passwords=["secret"])
    probed = await release.transfer(provider).probe(choose)
    release.options = replace(release.options, videos=probed.chosen)
    return probed


def inner_articles(release, part):
    """Those that hold no header."""
    return {each for name, file in release.posted.items() if part in name for each in file.ids[1:-2]}


@pytest.mark.parametrize(
    ("shape", "scrambled"), [(name, False) for name in SHAPES] + [(name, True) for name in SCRAMBLED]
)
async def test_only_the_episode_and_the_headers_are_asked_for_and_each_once(
    release, provider, shape, scrambled
):
    pack, route = SHAPES[shape]
    (release.post_scrambled if scrambled else release.post)(pack())
    probed = await probe(release, provider)
    assert (probed.videos, probed.chosen, probed.whole_reason) == (list(VIDEOS), [THIRD], None)
    finished, files = await release.download(provider)
    assert (files, finished.route, finished.warnings) == (WANTED, route, [])
    asked = Counter(bodies_asked(provider))
    assert max(asked.values()) == 1
    headers = 2 * sum("par2" not in name for name in release.posted) + len(PACK)
    payload = set(asked) - set(release.ids("par2"))
    assert len(payload) <= sum(map(len, WANTED.values())) // ARTICLE_BYTES + headers
    assert len(payload) < 0.5 * (len(release.ids()) - len(release.ids("par2")))


@pytest.mark.parametrize("level", [0, 1])
async def test_sets_in_folders_bring_the_subtitles_of_their_folder(release, provider, level):
    def pack(stem, files):
        volumes = rar("video", {"video.mkv": video(SIZE + int(stem[-1]), stem) + bytes(30_000)}, level=level)
        extras = {"Subs/English.srt": stem.encode(), "Sample/sample.mkv": video(20_000, stem), "a.nfo": b"a"}
        return in_folder(stem, volumes | extras)

    release.post_scrambled(par2("Show", each(pack)))
    assert (await probe(release, provider)).chosen == ["Show.S01E03/video.mkv"]
    files = (await release.download(provider))[1]
    assert files == {
        "Show.S01E03/video.mkv": video(SIZE + 3, "Show.S01E03") + bytes(30_000),
        "Show.S01E03/Subs/English.srt": b"Show.S01E03",
    }


SUBTITLE_SHAPES = {
    "a folder for each": {f"Subs/{stem}/2_English.srt": stem.encode() for stem in STEMS},
    "another style of name": {f"subs/show 1x0{stem[-1]} dutch.ass": stem.encode() for stem in STEMS},
    "one for an episode that it lacks": {"Show.S01E03.srt": b"Show.S01E03", "Show.S01E09.srt": b"9"},
}


@pytest.mark.parametrize("subtitles", SUBTITLE_SHAPES.values(), ids=SUBTITLE_SHAPES)
@pytest.mark.parametrize("packed", [False, True])
async def test_only_its_own_subtitles_come_along(release, provider, subtitles, packed):
    subtitles = {name: data * 500 for name, data in subtitles.items()}
    release.post(par2("Show", VIDEOS | (make_rar("Subs", subtitles, level=3) if packed else subtitles)))
    await probe(release, provider)
    own = {name: data for name, data in subtitles.items() if b"E03" in data}
    assert (await release.download(provider))[1] == {THIRD: VIDEOS[THIRD]} | own


@pytest.mark.parametrize("level", [0, 1])
async def test_a_subtitle_whose_name_says_nothing_goes_with_the_video_in_its_archive(
    release, provider, level
):
    def pack(stem, files):
        subtitle = stem.encode() * 100 * int(stem[-1])
        return rar(stem, {"English.srt": subtitle, f"{stem}.mkv": files[f"{stem}.mkv"]}, level=level)

    release.post(each(pack))
    await probe(release, provider)
    assert (await release.download(provider))[1] == {
        THIRD: VIDEOS[THIRD],
        "English.srt": b"Show.S01E03" * 300,
    }
    assert inner_articles(release, "E02").isdisjoint(bodies_asked(provider))


async def test_a_lost_subtitle_is_left_out_with_a_warning(release, provider):
    release.post(par2("Show", PACK))
    provider.missing = {release.ids("E03.en.srt")[-1]}
    await probe(release, provider)
    finished, files = await release.download(provider)
    assert (files, finished.warnings) == (
        {THIRD: VIDEOS[THIRD]},
        ["Show.S01E03.en.srt was lost, and is left out."],
    )


SEPARATE = [name for name in SHAPES if not name.startswith("one ")]


@pytest.mark.parametrize("shape", SEPARATE)
@pytest.mark.parametrize("lost", [slice(None), slice(1, None)], ids=["wholly", "but for their starts"])
async def test_the_other_episodes_may_be_gone(release, provider, shape, lost):
    release.post(SHAPES[shape][0]())
    others = [file for name, file in release.posted.items() if "S01E" in name and "E03" not in name]
    provider.missing = {each for file in others for each in file.ids[lost]}
    assert (await probe(release, provider)).chosen == [THIRD]
    assert (await release.download(provider))[1] == WANTED
    assert inner_articles(release, "E02.mkv").isdisjoint(bodies_asked(provider))
    assert not any(line.startswith("STAT") for line in provider.asked)


async def test_a_volume_that_the_nzb_lacks_harms_only_the_episode_in_it(release, provider):
    volumes = rar("Show", PACK)
    del volumes["Show.part02.rar"]
    release.post(volumes)
    await probe(release, provider)
    assert (await release.download(provider))[1] == WANTED


@pytest.mark.parametrize("shape", ["plain files, one PAR2", "stored sets, PAR2 each", "compressed sets"])
@pytest.mark.parametrize("scrambled", [False, True])
async def test_an_episode_that_lost_its_start_takes_the_whole_pack(release, provider, shape, scrambled):
    (release.post_scrambled if scrambled else release.post)(SHAPES[shape][0]())
    provider.missing = {release.ids(THIRD if "plain" in shape else "E03.part2")[0]}
    probed = await probe(release, provider)
    assert (probed.chosen, probed.whole_reason) == ([], f"{THIRD} needs a repair.")
    finished, files = await release.download(provider)
    assert finished.repaired
    assert files.items() >= (VIDEOS | SUBTITLES).items()


async def test_an_episode_that_differs_from_its_par2_set_is_not_delivered_as_it_is(release, provider):
    spoiled = VIDEOS[THIRD][:200_000] + b"wrong" + VIDEOS[THIRD][200_005:]
    release.post(par2("Show", PACK) | {THIRD: spoiled})
    await probe(release, provider)
    assert "needs a repair" in str(await release.failure(NeedsWholeRelease, provider))


async def test_an_episode_that_was_posted_twice_comes_once(release, provider):
    release.post(PACK)
    release.post({"again": VIDEOS[THIRD]}, name=THIRD)
    provider.missing = set(release.posted[THIRD].ids)
    await probe(release, provider)
    assert (await release.download(provider))[1] == WANTED


@pytest.mark.parametrize(
    ("problem", "words"), [("gone", "Too many articles are missing"), ("a program", "holds a program")]
)
async def test_a_pack_is_dead_if_the_chosen_episode_is(release, provider, problem, words):
    release.post(par2("Show", PACK | ({THIRD: video(signature=b"MZ")} if problem == "a program" else {})))
    provider.missing = set(release.ids(THIRD)[1:]) if problem == "gone" else set()
    with pytest.raises(ExceptionGroup) as raised:
        await probe(release, provider)
    assert isinstance(innermost(raised.value), ContentFault)
    assert words in str(innermost(raised.value))


HIDDEN = {
    "7z": lambda: make_7z("Show", VIDEOS),
    "an archive in an archive": lambda: make_rar("Show", each(rar)),
    "scrambled videos": lambda: {f"{n}f1d9c0a7be34412aa90": data for n, data in enumerate(VIDEOS.values())},
    "one of them in a 7z": lambda: (
        make_7z("First", episode(STEMS[0])) | episode(STEMS[1]) | episode(STEMS[2])
    ),
}


@pytest.mark.parametrize("pack", HIDDEN.values(), ids=HIDDEN)
async def test_videos_that_are_out_of_sight_are_not_offered(release, provider, pack):
    release.post(pack())
    probed = await probe(release, provider)
    assert (probed.videos, probed.chosen) == ([], [])
    assert VIDEOS[THIRD] in (await release.download(provider))[1].values()


async def test_choosing_every_video_is_choosing_the_release(release, provider):
    release.post(PACK)
    probed = await probe(release, provider, "Show")
    assert (probed.chosen, probed.whole_reason) == ([], None)
