from pathlib import PurePath

import pytest
from msgspec.structs import replace

from nooklet.library.importing import matching
from nooklet.library.importing.matching import match_videos
from nooklet.releases.qualities import MediaInfo
from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.releases.titles import FILM, Episode, Slot
from nooklet.runtime.faults import ContentFault
from tests.support.libraries import E1, E2, E3, HERON, REEDS

FULL, SHORT, SMALL = MediaInfo(1000, 2700), MediaInfo(900, 60), MediaInfo(40, None)
NOISE, MORE_NOISE = "f3a9c07be5d1482ab6c4.mkv", "0b7e41d9c2a85f36e1d0.mkv"
PACK, EPISODE, MOVIE = (
    "Reed.Beds.S01.1080p.WEB-GRP",
    "Reed.Beds.S01E02.1080p.WEB-GRP",
    "Heron.Lake.2020.1080p",
)
SEASON = [E1, E2, E3]


def decide(release, wanted, videos, title=None):
    videos = videos if isinstance(videos, dict) else dict.fromkeys(videos, FULL)
    title = title or (HERON if wanted == [FILM] else REEDS)
    return match_videos({PurePath(name): media for name, media in videos.items()}, release, title, wanted)


@pytest.mark.parametrize(
    "name",
    [
        "Reed.Beds.S01E02.Thaw.1080p.WEB-GRP.mkv",
        "grp-reedbeds-s01e02-1080p.mkv",
        "RB.S01E02.mkv",
        "Thaw S01E02.mkv",
        "Season 1/02 - Thaw.mkv",
        "102.mkv",
        "Episode 2.mkv",
        "Reed.Beds.2021.03.08.1080p.mkv",
        "[Grp] Reed Beds - 02 [1080p].mkv",
        "Reed.Beds.Thaw.1080p.mkv",
        f"{EPISODE}/{NOISE}",
    ],
)
def test_a_packs_file_is_known_by_number_date_or_name(name):
    first = "Reed.Beds.S01E01.mkv"
    assert decide(PACK, SEASON, [first, name]) == ImportAnswer({first: (E1,), name: (E2,)})


def test_a_later_seasons_pack_may_be_numbered_from_the_start_of_the_series():
    names, wanted = [f"[Grp] Reed Beds - 0{number}.mkv" for number in (4, 5)], [Slot(2, 1), Slot(2, 2)]
    assert decide("Reed.Beds.S02.1080p", wanted, names) == ImportAnswer(
        {n: (s,) for n, s in zip(names, wanted, strict=True)}
    )


@pytest.mark.parametrize(
    ("release", "wanted", "name", "slots"),
    [
        (EPISODE, [E2], NOISE, (E2,)),
        (PACK, [E2], NOISE, (E2,)),
        (PACK, [E2], f"{PACK}.mkv", (E2,)),
        ("a8f3c9d2e1b04f6a9c7d", [E2], "video.mkv", (E2,)),
        ("Reed.Beds.S01E01E02.720p", [E2], NOISE, (E1, E2)),
        ("Schilf.S01E02.720p", [E2], "Schilf.S01E02.720p.mkv", (E2,)),
        ("Reed.Beds.S02E02.720p", [Slot(2, 2)], "Reed.Beds.S02E02.The.Interview.mkv", (Slot(2, 2),)),
        (MOVIE, [FILM], NOISE, (FILM,)),
        (MOVIE, [FILM], "grp-hl-1080p.mkv", (FILM,)),
        (MOVIE, [FILM], "grp-heronlake.2020.1080p.bluray.mkv", (FILM,)),
        (MOVIE, [FILM], "Feature.mkv", (FILM,)),
    ],
)
def test_a_lone_video_is_what_was_fetched_however_short(release, wanted, name, slots):
    assert decide(release, wanted, {name: MediaInfo(10, 2)}) == ImportAnswer({name: slots})


@pytest.mark.parametrize(
    ("other", "media"),
    [
        (NOISE, SHORT),
        (NOISE, SMALL),
        ("{stem}.x.mkv", SHORT),
        ("{stem}.x.mkv", SMALL),
        ("{stem}.Behind.The.Scenes.mkv", FULL),
        ("Featurettes/{stem}.mkv", FULL),
    ],
)
@pytest.mark.parametrize(("release", "slot"), [(EPISODE, E2), (MOVIE, FILM)])
@pytest.mark.parametrize("is_scrambled", [False, True])
def test_samples_and_extras_are_dropped_beside_the_feature(release, slot, other, media, is_scrambled):
    feature = MORE_NOISE if is_scrambled else f"{release}.mkv"
    videos = {feature: FULL, other.format(stem=release): media}
    assert decide(release, [slot], videos) == ImportAnswer({feature: (slot,)})


def test_a_stub_in_a_pack_is_no_episode_unless_the_catalogue_says_that_it_is_short():
    videos = {"S01E01.mkv": FULL, "S01E02.mkv": SHORT, "S01E03.mkv": FULL}
    brief = replace(REEDS, episodes=tuple(replace(each, runtime=2) for each in REEDS.episodes))
    assert list(decide(PACK, SEASON, videos).assignments) == ["S01E01.mkv", "S01E03.mkv"]
    assert list(decide(PACK, SEASON, videos, brief).assignments) == list(videos)


def test_an_episode_may_be_called_sample():
    sizes = {PurePath("Reed.Beds.S01E01.720p.Sample.mkv"): 1000}
    assert matching.without_named_samples(sizes, REEDS) == []
    assert matching.without_named_samples(sizes, replace(REEDS, episodes=(Episode(1, 1, "Sample"),))) == [
        *sizes
    ]


def test_the_parts_of_a_film_and_a_film_in_a_collection_need_no_question():
    parts = ["hl-cd1.avi", "hl-cd2.avi"]
    assert decide(MOVIE, [FILM], parts) == ImportAnswer(dict.fromkeys(parts, (FILM,)))
    collection = {"Heron.Lake.2020.mkv": FULL, "Heron.Lake.2.2023.mkv": MediaInfo(1500, 3000)}
    assert decide(MOVIE, [FILM], collection) == ImportAnswer({"Heron.Lake.2020.mkv": (FILM,)})


def test_a_doubt_about_what_is_not_wanted_needs_no_question():
    videos = ["S01E01.mkv", "S01E02.mkv", "S01E02.PROPER.mkv", NOISE]
    assert decide(PACK, [E1], videos) == ImportAnswer({"S01E01.mkv": (E1,)})
    assert decide(PACK, [E1, E3], ["S01E01.mkv", "A Year On Set.mkv"]) == ImportAnswer({"S01E01.mkv": (E1,)})


@pytest.mark.parametrize("videos", [["S01E01.mkv"], ["S01E01.mkv", "S01E02.mkv"]])
def test_a_pack_with_nothing_wanted_fails_for_its_content(videos):
    with pytest.raises(ContentFault, match="no video of Reed Beds S01E03"):
        decide(PACK, [E3], videos)


@pytest.mark.parametrize(
    ("release", "wanted", "videos", "words", "suggested", "offered"),
    [
        (EPISODE, [E2], ["Reed.Beds.S01E03.mkv"], "named as S01E03", {}, {0: E2}),
        (EPISODE, [E2], ["Reed.Beds.S01E09.mkv"], "does not list", {}, {0: E2}),
        (EPISODE, [E2], ["Reed.Beds.S01E02.First.Frost.mkv"], "the name of S01E01", {}, {0: E2}),
        (EPISODE, [E2], ["Reed.Beds.Revisited.S01E02.mkv"], "named as Reed Beds Revisited", {}, {0: E2}),
        (EPISODE, [E2], ["Reed.Beds.1987.S01E02.mkv"], "(1987)", {}, {0: E2}),
        (EPISODE, [E2], ["Other.Film.2019.1080p.mkv"], "named as Other Film", {}, {0: E2}),
        (EPISODE, [E2], ["S01E02.720p.mkv", "S01E02.PROPER.720p.mkv"], "More than one", {1: E2}, {0: E2}),
        (PACK, SEASON, [NOISE], "does not say", {0: E1}, {0: E3}),
        (PACK, [E1, E2], ["S01E01.mkv", NOISE], "does not say", {0: E1, 1: E2}, {0: E1}),
        (PACK, SEASON, ["S01E01.mkv", NOISE, MORE_NOISE], "2 videos", {0: E1}, {0: E1, 2: E2, 1: E3}),
        (PACK, [E1, E2], [NOISE, MORE_NOISE], "2 videos", {}, {1: E1, 0: E2}),
        (PACK, [E1, E2], ["S01E01.mkv", "Mud.Flats.S01E02.mkv"], "Mud Flats", {0: E1}, {0: E1, 1: E2}),
        (MOVIE, [FILM], ["Other.Film.2019.1080p.mkv"], "named as Other Film (2019)", {}, {0: FILM}),
        (MOVIE, [FILM], ["Heron.Lake.1974.1080p.mkv"], "(1974)", {}, {0: FILM}),
        (MOVIE, [FILM], ["Reed.Beds.S01E01.mkv"], "an episode", {}, {0: FILM}),
        (MOVIE, [FILM], ["Heron.Lake.2020.720p.mkv", f"{MOVIE}.mkv"], "2 videos", {1: FILM}, {0: FILM}),
    ],
)
def test_conflicting_evidence_is_a_question(release, wanted, videos, words, suggested, offered):
    """An answer is written as the slot of each video, by its place. With none it is the rejection."""
    question = decide(release, wanted, videos)
    assert isinstance(question, ImportQuestion)
    assert words in question.text
    answers = [
        {videos.index(name): slot for name, [slot] in each.answer.assignments.items()}
        for each in question.choices
    ]
    assert (answers[0], offered in answers[1:]) == (suggested, True)
    assert [each.id for each in question.choices].count("reject") == 1
