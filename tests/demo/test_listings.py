import hashlib

from nooklet.demo.releases import build_listings
from nooklet.demo.samples import KITES, with_running_time
from tests.support.folders import files_in


def test_the_demos_fake_film_is_passed_over_with_the_reason(world, daemon, request_world, tmp_path):
    world.catalogue.titles = [with_running_time(KITES)]
    fake, dead, sound = build_listings(KITES, world.provider.spool, tmp_path)
    for release in (fake, dead, sound):
        request_world.indexer.add(release.name, release.nzb, tmdb_id=KITES.tmdb_id)
        world.provider.missing.update(release.missing)
    daemon.start()

    request = request_world.until(request_world.ask(kind="movie", tmdb_id=KITES.tmdb_id), "succeeded")

    assert [(each["name"], each["outcome"]) for each in request["attempts"]] == [(sound.name, "imported")]
    judged = request_world.call("GET", f"/api/requests/{request['id']}/candidates")["items"]
    [first] = [each for each in judged if each["name"] == fake.name]
    assert first["reason"].startswith("Inspected, and not downloaded.")
    assert "640\N{MULTIPLICATION SIGN}360" in first["reason"]
    library = {path: hashlib.sha256(content).hexdigest() for path, content in files_in(world.library).items()}
    assert library == sound.expected
