"""Releases with several PAR2 sets, from the provider to the delivered files."""

from functools import cache

import pytest

from nooklet.usenet.manifest import Route
from nooklet.usenet.transfer.verification import IncompleteRelease
from tests.support.archives import make_par2, make_rar, video
from tests.support.transfers import bodies_asked

FILM = {"Film.mkv": video(100_001)}
EPISODES = {f"Show.S01E0{number}.mkv": video(50_000 + number, seed=number) for number in (1, 2, 3)}
ONE, TWO, THREE = ({name: content} for name, content in EPISODES.items())


@cache
def volumes():
    return make_rar("Film", FILM, volume_bytes=40_000)


def nested(inner, outer, *, over_volumes=True):
    first = make_par2("A", volumes(), blocks=inner)
    return first | make_par2("B", (volumes() if over_volumes else {}) | first, blocks=outer)


SETS = {
    "one over the volumes and the other": lambda: nested(15, 4),
    "one over the other alone": lambda: nested(15, 4, over_volumes=False),
    "only the outer has enough": lambda: nested(1, 4),
    "the same twice": lambda: make_par2("A", volumes()) | make_par2("B", volumes()),
    "two slice sizes": lambda: (
        make_par2("A", volumes(), blocks=1) | make_par2("B", volumes(), slice_bytes=2048)
    ),
    "one for each volume": lambda: {
        name: data for each in volumes().items() for name, data in make_par2(each[0], dict([each])).items()
    },
    "one over what is packed": lambda: make_par2("A", volumes()) | make_par2("B", FILM, blocks=1),
    "one over the volumes and what is packed": lambda: (
        make_par2("A", volumes()) | make_par2("B", volumes() | FILM, blocks=1)
    ),
    "one for another release": lambda: make_par2("A", volumes()) | make_par2("B", ONE, blocks=1),
}


@cache
def sets_for(kind):
    return SETS[kind]()


def volumes_fetched(release, provider):
    return set(bodies_asked(provider)) & set(release.ids(".vol"))


@pytest.mark.parametrize("kind", SETS)
async def test_a_whole_release_fetches_no_recovery_data(release, provider, kind):
    release.post(volumes() | sets_for(kind))
    finished, files = await release.download(provider)
    assert (files, finished.warnings, finished.repaired, finished.route) == (FILM, [], False, Route.ONE_PASS)
    assert not volumes_fetched(release, provider)


@pytest.mark.parametrize("lost", [0, 2], ids=["header", "data"])
@pytest.mark.parametrize("kind", SETS)
async def test_damage_is_repaired_by_whichever_set_can(release, provider, kind, lost):
    release.post(volumes() | sets_for(kind))
    provider.missing = {release.posted["Film.part2.rar"].ids[lost]}
    finished, files = await release.download(provider)
    assert (files, finished.warnings, finished.repaired) == (FILM, [], True)
    assert volumes_fetched(release, provider) < set(release.ids(".vol"))


@pytest.mark.parametrize("damaged", [False, True])
async def test_nested_sets_with_scrambled_names(release, provider, damaged):
    release.post_scrambled(volumes() | sets_for("only the outer has enough"))
    provider.missing = {release.ids("part2")[2]} if damaged else set()
    assert (await release.download(provider))[1] == FILM


async def test_one_set_restores_the_recovery_files_of_another(release, provider):
    release.post(volumes() | nested(2, 8, over_volumes=False))
    provider.missing = {release.ids("part2")[2], *release.ids("A.vol")}
    assert (await release.download(provider))[1] == FILM


async def test_overlapping_sets_repair_in_turn(release, provider):
    release.post(EPISODES | make_par2("B", TWO | THREE, blocks=2) | make_par2("A", ONE | TWO, blocks=4))
    provider.missing = {*release.ids("E02")[1:3], release.ids("E03")[1]}
    assert (await release.download(provider))[1] == EPISODES


async def test_a_file_that_two_sets_protect_is_rebuilt_once(release, provider):
    release.post(ONE | THREE | make_par2("A", ONE | TWO) | make_par2("B", TWO | THREE))
    assert (await release.download(provider))[1] == EPISODES


async def test_only_the_damaged_episodes_set_is_fetched(release, provider):
    release.post(EPISODES | make_par2("A", ONE) | make_par2("B", TWO) | make_par2("C", THREE))
    provider.missing = {release.ids("E02")[1]}
    assert (await release.download(provider))[1] == EPISODES
    assert volumes_fetched(release, provider) <= set(release.ids("B.vol"))


async def test_two_sets_of_one_name(release, provider):
    release.post(ONE | TWO)
    for label, files in {"A": ONE, "B": TWO}.items():
        for name, content in make_par2("Show", files, blocks=3).items():
            release.post({label + name: content}, name=name)
    provider.missing = {release.ids("E01")[1], release.ids("E02")[1]}
    assert (await release.download(provider))[1] == ONE | TWO


async def test_a_set_over_an_older_version_changes_nothing(release, provider):
    older = {name: content[:20_000] + bytes(100) + content[20_100:] for name, content in ONE.items()}
    release.post(ONE | TWO | make_par2("A", older | TWO) | make_par2("B", ONE))
    provider.missing = {release.ids("E02")[1]}
    assert (await release.download(provider))[1] == ONE | TWO


@pytest.mark.parametrize("kind", ["only the outer has enough", "two slice sizes"])
async def test_damage_beyond_every_set_fails(release, provider, kind):
    release.post(volumes() | sets_for(kind))
    provider.missing = set(release.ids(".rar")[1:9])
    assert "recovery block" in str(await release.failure(IncompleteRelease, provider))


@pytest.mark.parametrize("is_listed", [False, True])
@pytest.mark.parametrize("damaged", [False, True])
async def test_the_inner_set_may_be_gone(release, provider, is_listed, damaged):
    release.post(volumes() | nested(2, 12))
    provider.missing = {*release.ids("A."), *release.ids("part2")[2 : 2 + damaged]}
    release.posted = {name: file for name, file in release.posted.items() if is_listed or name[0] != "A"}
    finished, files = await release.download(provider)
    assert (files, finished.warnings, finished.repaired) == (FILM, [], damaged)
