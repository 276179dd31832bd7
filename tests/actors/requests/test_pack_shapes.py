import pytest

from nooklet.actors.requests.grab import SeasonPack
from nooklet.releases.titles import Slot
from tests.support.request_harness import pack, show, single

MISSING = (Slot(1, 2),)
FIRST, SECOND, THIRD = (f"{single(number)}.mkv" for number in (1, 2, 3))


@pytest.mark.parametrize(
    ("wanted", "others"),
    [
        (SECOND, [FIRST, f"Sample/{single(2)}.sample.mkv", f"Extras/{single(2)}.Deleted.Scenes.mkv"]),
        (f"{single(2)}/9c1e77ab02d4.mkv", [f"{single(1)}/b41f09e2c7d8.mkv"]),
        ("Season 1/02 - Low Water.mkv", ["Season 1/01 - Pilot.mkv", "Season 2/02 - High Water.mkv"]),
        ("Salt.Marsh.S01E01E02.mkv", [THIRD]),
        ("02.mkv", ["01.mkv", "03.mkv"]),
        ("Tide 2.mkv", ["Tide 1.mkv", "Tide 3.mkv"]),
    ],
)
def test_just_the_missing_episodes_video_is_chosen(wanted, others):
    assert SeasonPack(show(seasons=2), pack(), MISSING).choose([*others, wanted]) == [wanted]


@pytest.mark.parametrize(
    "other",
    [
        "Featurettes/On Location.mkv",
        "A Look Back.mkv",
        f"{single(2)}.sample.mkv",
        single(2, season=2) + ".mkv",
    ],
)
def test_an_extra_does_not_pass_for_the_missing_episode(other):
    assert SeasonPack(show(seasons=2), pack(), MISSING).offers([FIRST, THIRD, other]) == ()


@pytest.mark.parametrize("videos", [[], [FIRST, "9c1e77ab02d4.mkv"], ["Low Water.mkv", "High Water.mkv"]])
def test_names_that_leave_doubt_mean_the_whole_pack(videos):
    doubtful = SeasonPack(show(), pack(), MISSING)

    assert (doubtful.choose(videos), doubtful.offers(videos)) == ([], MISSING)
