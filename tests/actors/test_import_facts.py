"""What is inside a video decides whether it is imported."""

import pytest
from msgspec.structs import replace

from nooklet.releases.qualities import Quality, Source
from nooklet.releases.titles import FILM, Episode, Slot
from nooklet.runtime.faults import Cause
from nooklet.store import blocklist, imports
from tests.support.libraries import (
    E1,
    E2,
    E3,
    HERON,
    REEDS,
    import_for,
    owned,
    settled,
    stored,
    visible_files,
)
from tests.support.videos import real_video
from tests.support.web import serving

MINUTE = 60
NAME = "Reed.Beds.S01E01.1080p.WEB-GRP"


def listed_as(minutes, count=3):
    episodes = tuple(Episode(1, number, f"Tide {number}", runtime=minutes) for number in range(1, count + 1))
    return replace(REEDS, language="en", episodes=episodes)


def episode(seed=0, minutes=22, **options):
    return real_video(seed, seconds=minutes * MINUTE, **options)


def a_third_of(video):
    return video[: video.rindex(b"\xec\x01") // 3]


async def blocked(app, title):
    return {
        each.name: each.kind for each in await app.database.read(lambda db: blocklist.of_title(db, title.id))
    }


async def question(app, download):
    return await app.database.read(lambda db: imports.open_question(db, download.id))


async def choose(app, download, choice_id):
    asked = await question(app, download)
    await app.queue.answer(
        download.id, asked, next(each.answer for each in asked.choices if each.id == choice_id)
    )
    return await settled(app, download)


@pytest.mark.parametrize(
    ("make", "kind", "finding"),
    [
        (lambda: episode(minutes=3), "wrong_length", "it runs 3 minutes, and should run 22 minutes"),
        (lambda: episode(minutes=110), "wrong_length", "it runs 110 minutes, and should run 22 minutes"),
        (lambda: episode(picture=(640, 360)), "lesser", "named 1080p, is 640\N{MULTIPLICATION SIGN}360"),
        (lambda: episode(audio=["rus"]), "wrong_content", "audio is in Russian"),
        (lambda: a_third_of(episode()), "cut_short", "Cut short"),
    ],
)
async def test_a_fake_fails_for_its_content_and_its_reason_says_what_was_found(world, make, kind, finding):
    async with world.running() as app:
        title = await stored(app, listed_as(22))
        failed = await import_for(world, app, title, [E1], NAME, {"a.mkv": make()})
        assert (failed.cause, await blocked(app, title)) == (Cause.CONTENT, {NAME: kind})
    assert finding in failed.reason
    assert visible_files(world) == {}


@pytest.mark.parametrize(
    ("listed", "name", "options"),
    [
        (22, NAME, {"minutes": 44}),  # a finale of double length
        (30, NAME, {"minutes": 11}),
        (22, "Reed.Beds.S01E01E02E03.1080p.WEB-GRP", {"minutes": 110}),
        (None, NAME, {"minutes": 3}),
        (22, NAME, {"picture": (1920, 800)}),
        (22, NAME, {"picture": (1440, 1080)}),
        (22, NAME, {"audio": [None]}),
        (22, NAME, {"audio": ["rus", "eng"]}),
        (22, NAME, {"audio": ["rus", None]}),
        (22, "Reed.Beds.S01E01.720p.WEB-GRP", {}),  # more than it claims
    ],
)
async def test_an_honest_oddity_is_imported_with_its_facts(world, listed, name, options):
    async with world.running() as app:
        title = await stored(app, listed_as(listed))
        done = await import_for(world, app, title, [E1], name, {f"{name}.mkv": episode(**options)})
        assert done.imported_at, done.reason
        file = (await owned(app, title))[E1]
    assert (file.quality, file.imported.release) == (Quality(1080, Source.WEB), name)
    assert file.media.seconds == pytest.approx(options.get("minutes", 22) * MINUTE, abs=1)


async def test_matroskas_default_english_proves_nothing_against_a_name(world):
    async with serving(world) as site:
        german = await site.admin.post("/api/profiles", json={"name": "German", "languages": ["de"]})
        title, terms = await stored(site.app, listed_as(22)), {"profile_id": int(german.json()["id"])}
        name = "Reed.Beds.S01E01.GERMAN.1080p.WEB-GRP"
        files = {"a.mp4": episode(audio=["eng"], container="mp4")}
        assert (
            "audio is in English"
            in (await import_for(world, site.app, title, [E1], name, files, **terms)).reason
        )
        files = {"a.mkv": episode(audio=["eng"])}
        assert (await import_for(world, site.app, title, [E1], name, files, **terms)).imported_at


@pytest.mark.parametrize(("minutes", "passes"), [((30,), False), ((30, 30), True), ((160, 160), False)])
async def test_a_films_parts_are_summed(world, minutes, passes):
    files = {f"heron.cd{part}.mkv": episode(part, each) for part, each in enumerate(minutes, 1)}
    async with world.running() as app:
        done = await import_for(world, app, await stored(app, HERON), [FILM], "Heron.Lake.2020.1080p", files)
    assert (bool(done.imported_at), len(visible_files(world))) == (passes, len(minutes) * passes)


async def test_a_lesser_release_is_taken_as_what_it_is_only_if_the_profile_allows_that(world):
    files = {"a.mkv": episode(picture=(1280, 720))}
    async with world.running() as app:
        title = await stored(app, listed_as(22))
        failed = await import_for(world, app, title, [E1], NAME, files, accepts_lesser=True, profile_id=3)
        assert "takes only 1080p" in failed.reason

        await import_for(world, app, title, [E1], NAME, files, accepts_lesser=True)
        assert ((await owned(app, title))[E1].quality.resolution, await blocked(app, title)) == (720, {})


async def test_of_a_pack_only_the_wrong_episodes_are_left_out(world):
    videos = {1: episode(1), 2: episode(2, minutes=110), 3: episode(3)}
    files = {f"Reed.Beds.S01E0{number}.1080p.mkv": video for number, video in videos.items()}
    async with world.running() as app:
        title = await stored(app, listed_as(22))
        await import_for(world, app, title, [E1, E2, E3], "Reed.Beds.S01.1080p.WEB-GRP", files)
        assert sorted(await owned(app, title)) == [E1, E3]


async def test_when_three_groups_agree_against_the_catalogue_a_person_is_asked_once(world):
    async def fetch(slot, group, minutes=7):
        name = f"Reed.Beds.{slot.code}.1080p.WEB-{group}"
        return await import_for(world, app, title, [slot], name, {"a.mkv": episode(group, minutes)})

    async with world.running() as app:
        title = await stored(app, listed_as(60))
        for group, minutes in (("AA", 7), ("BB", 7), ("bb", 7), ("CC", 3)):
            assert (await fetch(E1, group, minutes)).cause is Cause.CONTENT
        held = await fetch(E1, "DD")
        assert "the catalogue may be wrong" in (await question(app, held)).text

        assert (await choose(app, held, "import")).imported_at
        assert list(await blocked(app, title)) == ["Reed.Beds.S01E01.1080p.WEB-CC"]
        assert (await fetch(E2, "AA")).imported_at
        assert (await fetch(E3, "AA", 2)).cause is Cause.CONTENT


async def test_whoever_picked_a_release_decides_about_its_wrong_length(world):
    async with world.running() as app:
        title = await stored(app, listed_as(22))
        held = await import_for(world, app, title, [E1], NAME, {"a.mkv": episode(minutes=3)}, picked=True)
        assert [each.id for each in (await question(app, held)).choices] == ["reject", "import"]
        assert (await choose(app, held, "reject")).cause is Cause.CONTENT
        assert await blocked(app, title) == {NAME: "wrong_content"}


async def test_a_person_may_say_that_a_video_is_an_episode_that_was_not_asked_for(world):
    async with serving(world) as site:
        title, name = await stored(site.app, listed_as(22, count=10)), "Reed.Beds.S01E10.1080p.mkv"
        held = await import_for(world, site.app, title, [E1], NAME, {name: episode()})
        address = f"/api/downloads/{held.id}/review"
        assert "S01E10" in (await site.admin.get(address)).json()["slots"]

        assert (await site.admin.post(address, json={"assignments": {name: ["S01E10"]}})).status_code == 200
        await settled(site.app, held)
        assert list(await owned(site.app, title)) == [Slot(1, 10)]


@pytest.mark.parametrize(("original", "tag"), [("cn", "yue"), ("tl", "fil"), ("sh", "srp")])
async def test_a_title_in_its_own_language_passes_under_a_kindred_code(world, original, tag):
    async with world.running() as app:
        title = await stored(app, replace(listed_as(22), language=original))
        assert (await import_for(world, app, title, [E1], NAME, {"a.mkv": episode(audio=[tag])})).imported_at


async def test_where_the_original_language_is_unknown_a_foreign_one_gives_way_but_is_not_refused(world):
    async with world.running() as app:
        title, files = (
            await stored(app, replace(listed_as(22), language=None)),
            {"a.mkv": episode(audio=["rus"])},
        )
        await import_for(world, app, title, [E1], NAME, files)
        assert await blocked(app, title) == {NAME: "lesser"}
        assert (await import_for(world, app, title, [E1], NAME, files, accepts_lesser=True)).imported_at
