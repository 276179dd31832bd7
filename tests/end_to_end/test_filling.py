"""A request whose releases are beyond repair gets its film from two posts of the same file."""

from nooklet.demo.samples import KITES
from tests.end_to_end.test_requests import FILM, FILM_PATH, film, is_tidy, outcomes
from tests.support.archives import make_rar
from tests.support.folders import files_in
from tests.support.transfers import bodies_asked
from tests.support.videos import real_video
from tests.support.world import wait_for


def in_rar(request_world, tags, content):
    name = f"A.Winter.of.Kites.2022.{tags}"
    return request_world.offer(KITES, name, make_rar(name, {f"{name}.mkv": content}, volume_bytes=300_000))


def test_two_releases_that_fail_their_probes_make_one_film(world, daemon, request_world):
    content = real_video(1, size=1_000_000)
    packed, bare = (
        in_rar(request_world, "720p.BluRay-ONE", content),
        film(request_world, "720p.WEB-TWO", content),
    )
    world.provider.missing.update([*packed.ids[25:45], *bare.ids[-8:]])
    daemon.start()

    request = request_world.until(request_world.ask(**FILM), "succeeded")

    assert files_in(world.library) == {FILM_PATH: content}
    assert outcomes(request) == [(packed.name, "imported")]
    assert len(request_world.indexer.grabbed) == 2


def test_a_download_that_fails_late_takes_only_its_hole_from_the_next_release(world, daemon, request_world):
    content = real_video(1, size=3_000_000)
    packed, bare = (
        in_rar(request_world, "720p.BluRay-ONE", content),
        film(request_world, "720p.WEB-TWO", content),
    )
    world.provider.corrupt.add(packed.ids[17])
    daemon.start()

    request = request_world.until(request_world.ask(**FILM), "succeeded")

    assert files_in(world.library) == {FILM_PATH: content}
    assert outcomes(request) == [(packed.name, "imported")]
    asked = bodies_asked(world.provider)
    assert len({*asked} & {*bare.ids}) < len(bare.ids) / 4
    assert len(asked) < 1.8 * len(packed.ids)
    wait_for(lambda: is_tidy(request_world))


def test_broken_posts_of_different_files_make_nothing_and_are_joined_only_once(world, daemon, request_world):
    one = in_rar(request_world, "720p.BluRay-ONE", real_video(1, size=1_000_000))
    two = film(request_world, "720p.WEB-TWO", real_video(2, size=1_000_000))
    world.provider.corrupt.add(one.ids[17])
    world.provider.missing.update(two.ids[-8:])
    daemon.start()

    request = request_world.until(request_world.ask(**FILM), "waiting")
    grabs = len(request_world.indexer.grabbed)
    request_world.call("POST", f"/api/requests/{request['id']}/search", episode=None)
    request_world.until(request, "waiting")

    assert outcomes(request) == [(one.name, "failed")]
    assert len(request_world.indexer.grabbed) == grabs
    assert not files_in(world.library)
