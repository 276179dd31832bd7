"""Requests that pass over a fake before its download, and inspecting a search's result by hand."""

import trio

from tests.support.archives import make_rar
from tests.support.offers import FILM_WISH, SEASON_WISH
from tests.support.titles import FILM
from tests.support.transfers import bodies_asked
from tests.support.videos import real_video
from tests.support.web import serving
from tests.web.test_upgrades_api import (
    HD,
    MINUTES,
    blocked,
    fetched,
    offer_pack,
    offers,
    pick,
    search,
    videos,
)

__all__ = ["offers"]
BEST, NEXT = "Heron.Lake.2020.1080p.BluRay-A", "Heron.Lake.2020.1080p.WEB-DL-B"


def post(offers, name, pack=dict, password=None, container="mkv", **facts):
    """A release of 300 articles."""
    content = real_video(
        name, size=3_000_000, container=container, **{"seconds": FILM.runtime * MINUTES} | facts
    )
    release = offers.world.post(
        name, pack({f"{name}.{container}": content}), password=password, content=content
    )
    offers.indexer.add(name, release.nzb)
    return release


def served(world, release):
    return [each for each in bodies_asked(world.provider) if each in release.ids]


def encrypted(files):
    return make_rar("x", files, volume_bytes=1_100_000, password="secret", hide_names=True)


def compressed(files):
    return make_rar("x", {name: data + bytes(500_000) for name, data in files.items()}, level=1)


def outcomes(request):
    return [(each["name"], each["outcome"]) for each in request["attempts"]]


def inspect(client, found):
    return client.post(f"/api/releases/{found['id']}/inspect")


async def test_a_fake_costs_a_few_articles_and_no_attempt_and_nothing_is_fetched_twice(world, offers):
    fake = post(offers, BEST, encrypted, "secret", "mp4", seconds=3 * MINUTES)
    honest = post(offers, NEXT, encrypted, "secret")
    async with serving(world) as site:
        done = await fetched(site.admin, FILM_WISH)
        entry = (await blocked(site.admin))[BEST]
        judged = (await site.admin.get(f"/api/requests/{done['id']}/candidates")).json()["items"]

    assert (outcomes(done), videos(world)) == ([(NEXT, "imported")], [honest.content])
    assert (entry["kind"], entry["reason"]) == (
        "wrong_length",
        "Wrong length: it runs 3 minutes, and should run 104 minutes.",
    )
    assert (judged[0]["name"], judged[0]["reason"]) == (
        BEST,
        f"Inspected, and not downloaded. {entry['reason']}",
    )
    assert len(served(world, fake)) <= 15
    assert sorted(served(world, honest)) == sorted(honest.ids)


async def test_a_compressed_fake_is_left_to_the_import(world, offers):
    post(offers, BEST, compressed, seconds=3 * MINUTES), post(offers, NEXT)
    async with serving(world) as site:
        assert outcomes(await fetched(site.admin, FILM_WISH)) == [(BEST, "failed"), (NEXT, "imported")]


async def test_a_lesser_release_is_still_taken_before_a_worse_one(world, offers):
    lesser = post(offers, BEST, picture=HD)
    worse = post(offers, "Heron.Lake.2020.480p.WEB-DL-C", picture=(854, 480))
    async with serving(world) as site:
        assert outcomes(await fetched(site.admin, FILM_WISH)) == [(BEST, "imported")]
        assert await blocked(site.admin) == {}
    assert (videos(world), served(world, worse)) == ([lesser.content], [])


async def test_a_lesser_pack_gives_way_to_an_honest_one(world, offers):
    offer_pack(offers, "1080p.BluRay-A", picture=HD)
    honest = offer_pack(offers, "1080p.WEB-DL-B")
    async with serving(world) as site:
        done = await fetched(site.admin, SEASON_WISH)
        assert [each["kind"] for each in (await blocked(site.admin)).values()] == ["lesser"]
    assert (len(done["attempts"]), videos(world)) == (1, honest)


async def test_a_result_is_inspected_by_hand_for_one_grab(world, offers):
    fake = post(offers, BEST, seconds=3 * MINUTES, picture=HD, audio=["ger"])
    post(offers, NEXT)
    async with serving(world) as site:
        found = await search(site.admin, FILM_WISH)
        wrong = (await inspect(site.admin, found[BEST])).json()
        [read] = wrong["videos"]
        assert (wrong["verdict"], read["name"], read["size"]) == ("wrong", f"{BEST}.mkv", len(fake.content))
        facts = read["facts"]
        assert (round(facts["seconds"]), facts["height"], facts["video_codec"]) == (180, 720, "h264")
        assert (facts["dynamic_range"], facts["audio"][0]["language"]) == ("sdr", "de")
        assert len(cost := served(world, fake)) <= 10
        assert ((await inspect(site.admin, found[BEST])).json(), served(world, fake)) == (wrong, cost)

        assert (await inspect(site.admin, found[NEXT])).json()["verdict"] == "passes"
        assert (await site.admin.get("/api/downloads/queue")).json()["items"] == []
        assert await blocked(site.admin) == {}
        assert (await pick(site.admin, found[NEXT])).status_code == 201
        assert len(offers.indexer.grabbed) == 2
        assert (await inspect(site.admin, {"id": "0" * 16})).status_code == 404


async def test_a_user_inspects_one_result_at_a_time_and_is_told_what_cannot_be_read(world, offers):
    post(offers, BEST, compressed)
    world.provider.missing.update(post(offers, NEXT).ids)
    async with serving(world) as site:
        found, replies = await search(site.admin, FILM_WISH), []

        async def ask():
            replies.append(await inspect(site.admin, found[BEST]))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask)
            nursery.start_soon(ask)
        assert [each.status_code for each in replies] == [429, 200]
        assert replies[1].json()["verdict"] == "unknown"
        assert "compressed" in replies[1].json()["videos"][0]["why_unread"]
        assert (await inspect(site.admin, found[NEXT])).json()["verdict"] == "unknown"
