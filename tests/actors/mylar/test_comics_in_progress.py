import dataclasses
from pathlib import Path

import pytest

from nooklet.actors.mylar.queries import comics_in_progress
from nooklet.runtime.clock import DAY, HOUR
from nooklet.settings import load_settings
from nooklet.store.config import MylarConnection
from tests.support.mylar import KEY, LoopbackMylar


def using(mylar, key=KEY):
    return dataclasses.replace(load_settings({}), mylar=MylarConnection(mylar.url, key, 1))


async def test_only_what_was_snatched_lately_and_is_not_filed_is_held(mylar):
    fresh, stuck, filed, again = (mylar.watch("Marsh & Moor", 2020, number) for number in "1234")
    annual = mylar.watch("Heron", 2020, "2", annual=True)
    for issue, age in ((fresh, HOUR), (stuck, 2 * DAY), (filed, HOUR), (again, 60), (annual, -9 * HOUR)):
        mylar.note(issue, age=age)
    mylar.note(filed, "Post-Processed", age=60)
    mylar.note(again, "Post-Processed", age=HOUR)
    held = [
        "Marsh and Moor 001 (2020).cbz",
        "Marsh.Moor.004.2020/a3f9c2e81b7d4f60.cbr",
        f"x[__{fresh.id}__].cbz",
        "Marsh & Moor 001-005 (2020).cbz",
        "Heron Annual 02.cbz",
    ]
    free = ["Marsh & Moor 002.cbz", "Marsh & Moor 003.cbz", *(f"Other {n}.cbz" for n in range(3000))]

    found = await comics_in_progress(using(mylar), [Path("/done", name) for name in held + free])

    assert list(found) == [Path("/done", name) for name in held]
    assert "Marsh & Moor #1" in found[Path("/done", held[0])]
    assert len(mylar.heard) == 1


async def test_nothing_is_held_without_a_mylar():
    assert await comics_in_progress(load_settings({}), [Path("a.cbz")]) == {}


@pytest.mark.parametrize("words", ["Cannot reach Mylar", "Incorrect API key"])
async def test_everything_is_held_while_mylar_tells_nothing(words):
    with LoopbackMylar() as mylar:
        if "key" in words:
            mylar.start()
        found = await comics_in_progress(using(mylar, "wrong-key"), [Path("a.cbz"), Path("b.cbr")])
    assert [words in sentence for sentence in found.values()] == [True, True]
