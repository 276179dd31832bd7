"""From POST /api/requests to the library, through a real daemon."""

import json

import pytest

from nooklet.demo import catalogue, indexer
from nooklet.demo.samples import FERRY, KITES
from tests.support.archives import make_rar, video
from tests.support.folders import files_in
from tests.support.request_world import SEASON, episode_video, in_the_library
from tests.support.videos import real_video
from tests.support.world import API_KEY, wait_for

FILM = {"kind": "movie", "tmdb_id": KITES.tmdb_id}
FILM_PATH = f"Movies/{KITES.label}/{KITES.label}.mkv"


def film(request_world, tags, content, **options):
    name = f"A.Winter.of.Kites.2022.{tags}"
    return request_world.offer(KITES, name, {f"{name}.mkv": content}, **options)


def outcomes(request):
    return [(attempt["name"], attempt["outcome"]) for attempt in request["attempts"]]


def is_tidy(request_world):
    try:
        left = [*files_in(request_world.world.work), *files_in(request_world.world.finished)]
    except FileNotFoundError:  # a folder is being cleared
        return False
    return not request_world.call("GET", "/api/downloads/queue")["items"] and not [
        name for name in left if not name.startswith(".")
    ]


def test_a_film_whose_best_release_is_dead_arrives_and_no_link_or_key_is_told(world, daemon, request_world):
    dead = film(request_world, "1080p.BluRay-GONE", real_video(1, size=200_000), dead=True)
    good = film(request_world, "720p.WEB-GRP", content := real_video(2, size=200_000))
    daemon.start()

    request = request_world.until(request_world.ask(**FILM), "succeeded")

    assert files_in(world.library) == {FILM_PATH: content}
    assert outcomes(request) == [(good.name, "imported")]
    judged = request_world.call("GET", f"/api/requests/{request['id']}/candidates")["items"]
    assert {each["name"]: each["verdict"] for each in judged} == {
        dead.name: "excluded",
        good.name: "imported",
    }
    told = daemon.log + json.dumps([request, judged, request_world.call("GET", "/api/downloads/history")])
    assert KITES.label in daemon.log
    for secret in (indexer.KEY, catalogue.KEY, API_KEY, world.provider.password, "t=get"):
        assert secret not in told


def test_releases_that_fail_after_their_probe_give_way_and_leave_nothing_behind(world, daemon, request_world):
    broken = film(request_world, "2160p.BluRay-TORN", real_video(1, size=400_000, picture=(3840, 2160)))
    world.provider.corrupt.add(broken.ids[17])
    fake = film(request_world, "1080p.BluRay-FAKE", video(200_000))
    good = film(request_world, "720p.WEB-GRP", content := real_video(2, size=200_000))
    daemon.start()

    request = request_world.until(request_world.ask(**FILM), "succeeded")

    assert outcomes(request) == [(broken.name, "failed"), (good.name, "imported")]
    [blocked] = request_world.call("GET", "/api/blocklist")["items"]
    assert (blocked["name"], blocked["reason"]) == (fake.name, f"{fake.name}.mkv is not a video.")
    assert files_in(world.library) == {FILM_PATH: content}
    wait_for(lambda: is_tidy(request_world))
    history = request_world.call("GET", "/api/downloads/history")["items"]
    assert {item["request_id"] for item in history} == {request["id"]}
    assert "will not be retried automatically" not in json.dumps(history)


@pytest.mark.parametrize("named_by", ["tvmaze_id", "tmdb_id"])
def test_a_season_gets_past_a_dead_pack_and_one_that_lacks_an_episode(world, daemon, request_world, named_by):
    request_world.pack(1, 2, 3, 4, tags="1080p.BluRay-GONE", dead=True)
    pack, single, _unneeded = request_world.pack(1, 2, 4), request_world.episode(3), request_world.episode(4)
    daemon.start()

    asked = request_world.ask(kind="season", season=1, **{named_by: getattr(FERRY, named_by)})

    assert outcomes(request_world.until(asked, "succeeded")) == [
        (pack.name, "imported"),
        (single.name, "imported"),
    ]
    assert files_in(world.library) == in_the_library(1, 2, 3, 4)
    wait_for(lambda: is_tidy(request_world))


def test_only_the_missing_episode_of_a_pack_is_fetched(world, daemon, request_world):
    request_world.own(1, 2, 4)
    pack = request_world.pack(1, 2, 3, 4)
    daemon.start()

    request_world.until(request_world.ask(**SEASON), "succeeded")

    assert files_in(world.library) == in_the_library(1, 2, 3, 4)
    first_articles = {file.ids[0] for file in pack.posted}  # they tell each file's true name
    wanted = first_articles | set(pack.posted[2].ids)
    assert {article for article in pack.ids if f"<{article}>" in "".join(world.provider.asked)} == wanted
    assert sorted(world.provider.served) == sorted(wanted)


def test_a_pack_of_folders_gives_its_missing_episode_and_no_extra(world, daemon, request_world):
    request_world.own(1, 2, 4)
    videos = {
        f"The.Lantern.Ferry.S01E0{each}/{each}c1e77ab02d4.mkv": episode_video(each) for each in (1, 2, 3, 4)
    }
    videos["Extras/The.Lantern.Ferry.S01E03.Outtakes.mkv"] = episode_video(9)
    pack = request_world.offer(FERRY, "The.Lantern.Ferry.S01.720p.WEB-GRP", make_rar("pack", videos))
    daemon.start()

    request_world.until(request_world.ask(**SEASON), "succeeded")

    assert files_in(world.library) == in_the_library(1, 2, 3, 4)
    assert len(world.provider.served) < len(pack.ids) / 2


def test_a_compressed_pack_is_fetched_whole_and_replaces_nothing(world, daemon, request_world):
    request_world.own(1, 2)
    videos = {
        f"The.Lantern.Ferry.S01E0{each}.mkv": episode_video(each if each > 2 else 9 + each)
        for each in (1, 2, 3, 4)
    }
    padded = {name: content + bytes(50_000) for name, content in videos.items()}
    request_world.offer(FERRY, "The.Lantern.Ferry.S01.720p.WEB-GRP", make_rar("pack", padded, level=3))
    daemon.start()

    request_world.until(request_world.ask(**SEASON), "succeeded")

    fetched = {name: content + bytes(50_000) for name, content in in_the_library(3, 4).items()}
    assert files_in(world.library) == in_the_library(1, 2) | fetched
    wait_for(lambda: is_tidy(request_world))


def test_kills_in_mid_plan_submit_no_release_twice(world, daemon, request_world):
    pack, single = request_world.pack(1, 2, 4), request_world.episode(3)
    held = [pack.posted[1].ids[-2], single.ids[-2]]
    world.provider.hold.update(held)
    request_world.indexer.hold.add("get")
    daemon.start()
    request = request_world.ask(**SEASON)

    wait_for(lambda: any(query.get("t") == "get" for query in request_world.indexer.asked))
    daemon.kill()
    request_world.indexer.hold.clear()
    for article in held:
        daemon.start()
        wait_for(lambda article=article: world.is_asked_for(article))
        daemon.kill()
        world.provider.hold.remove(article)
    daemon.start()

    assert outcomes(request_world.until(request, "succeeded")) == [
        (pack.name, "imported"),
        (single.name, "imported"),
    ]
    history = request_world.call("GET", "/api/downloads/history")["items"]
    assert [item["name"] for item in history] == [single.name, pack.name]
    assert files_in(world.library) == in_the_library(1, 2, 3, 4)
    wait_for(lambda: is_tidy(request_world))


def test_without_an_indexer_a_request_is_blocked_at_once_and_goes_on_by_itself_with_one(
    world, daemon, request_world
):
    del world.environment["NOOKLET_INDEXERS"]
    request_world.pack(1, 2, 3, 4)
    daemon.start()

    request = request_world.ask(**SEASON)

    assert (request["state"], request["setup"]) == ("blocked", "indexers")
    daemon.kill()
    world.environment["NOOKLET_INDEXERS"] = request_world.indexer.url
    daemon.start()
    request_world.until(request, "succeeded")
    assert files_in(world.library) == in_the_library(1, 2, 3, 4)


def test_a_library_that_goes_away_during_the_transfer_blocks_and_loses_nothing(world, daemon, request_world):
    request_world.own(1)
    pack = request_world.pack(1, 2, 3, 4)
    world.provider.hold.add(held := pack.posted[2].ids[-2])
    daemon.start()
    request = request_world.ask(**SEASON)
    wait_for(lambda: world.is_asked_for(held))

    away = world.library.rename(world.root / "away")
    world.provider.hold.clear()

    assert request_world.until(request, "blocked")["setup"] == "destinations"
    away.rename(world.library)
    request_world.call("POST", f"/api/requests/{request['id']}/resume")
    assert outcomes(request_world.until(request, "succeeded")) == [(pack.name, "imported")]
    assert files_in(world.library) == in_the_library(1, 2, 3, 4)


def test_a_news_server_that_is_down_costs_no_release(world, daemon, request_world):
    good = film(request_world, "720p.WEB-GRP", real_video(size=200_000))
    world.provider.go_down()
    daemon.start()

    request = request_world.until(request_world.ask(**FILM), "waiting")

    assert (request["attempts"], request["next_at"] is None) == ([], False)
    world.provider.come_back()
    request_world.call("POST", f"/api/requests/{request['id']}/search", episode=None)
    assert outcomes(request_world.until(request, "succeeded")) == [(good.name, "imported")]


def test_a_refused_login_blocks_and_points_to_the_servers(world, daemon, request_world):
    good = film(request_world, "720p.WEB-GRP", real_video(size=200_000))
    world.provider.refusal = "481 Authentication failed"
    daemon.start()

    request = request_world.until(request_world.ask(**FILM), "blocked")

    assert (request["setup"], request["attempts"]) == ("servers", [])
    world.provider.refusal = None
    request_world.call("POST", f"/api/requests/{request['id']}/resume")
    assert outcomes(request_world.until(request, "succeeded")) == [(good.name, "imported")]


def test_a_series_with_no_pack_arrives_as_scrambled_and_double_episodes(world, daemon, request_world):
    request_world.offer(
        FERRY,
        "The.Lantern.Ferry.S01E01.720p.WEB-GRP",
        make_rar("x7f3", {"9c1e77ab02d4.mkv": episode_video(1)}),
    )
    request_world.offer(
        FERRY, "The.Lantern.Ferry.S01E02E03.720p.WEB-GRP", {"b41f09e2c7d8.mkv": episode_video(2)}
    )
    request_world.episode(4)
    daemon.start()

    request = request_world.until(request_world.ask(kind="series", tvmaze_id=FERRY.tvmaze_id), "succeeded")

    assert [outcome for _, outcome in outcomes(request)] == ["imported"] * 3
    found = files_in(world.library)
    [double] = found.keys() - in_the_library(1, 4).keys()
    assert found == in_the_library(1, 4) | {double: episode_video(2)}
    assert "S01E02-E03" in double
    wait_for(lambda: is_tidy(request_world))


def test_sonarr_is_offered_nothing_of_a_request(daemon, request_world):
    request_world.pack(1, 2, 3, 4)
    daemon.start()
    request_world.until(request_world.ask(**SEASON), "succeeded")

    assert daemon.sab("history", category="tv")["history"]["slots"] == []
    [slot] = daemon.sab("history")["history"]["slots"]
    assert (slot["category"], slot["storage"], slot["path"]) == ("*", "", "")
