"""Drives that really go and come back, under a running Nooklet."""

import httpx
import pytest

from tests.support.archives import make_rar
from tests.support.daemon import call
from tests.support.folders import files_in
from tests.support.http import PLAIN
from tests.support.mounts import Namespace
from tests.support.world import API_KEY, wait_for


class Drive:
    """One mount with the work, finished and library folders."""

    def __init__(self, world, namespace):
        self._namespace, self.disk, self.point = namespace, world.root / "disk", world.root / "mnt"
        self.point.mkdir()
        (self.disk / "library").mkdir(parents=True)
        for name, value in world.environment.items():
            if value.startswith(tuple(map(str, (world.work, world.finished, world.library)))):
                world.environment[name] = value.replace(str(world.root), str(self.point), 1)
        self.mount()

    def mount(self):
        self._namespace.mount(self.disk, self.point)

    def unmount(self):
        self._namespace.unmount(self.point)


@pytest.fixture
def drive(world, namespace):
    return Drive(world, namespace)


def add(daemon, film):
    reply = httpx.post(
        f"{daemon.url}/api/downloads",
        files={"nzb": (film.name, film.nzb)},
        headers={"X-Api-Key": API_KEY},
        **PLAIN,
    )
    reply.raise_for_status()


def all_wait_for(daemon, drive):
    items = call(daemon, "GET", "/api/downloads/queue")["items"]
    return items and all(
        f"{drive.point}/finished lacks its marker" in (each["reason"] or "") for each in items
    )


def come_back(daemon, drive, films):
    assert list(drive.point.iterdir()) == []
    drive.mount()
    call(
        daemon, "POST", "/api/checklist/destination/test"
    )  # a look at the drive, in place of the half minute
    call(daemon, "POST", "/api/checklist/folders/test")
    wait_for(lambda: not call(daemon, "GET", "/api/downloads/queue")["items"])
    history = call(daemon, "GET", "/api/downloads/history")["items"]
    assert [each["state"] for each in history] == ["imported"] * len(films)
    assert list(drive.point.iterdir()) == []
    wait_for(lambda: not files_in(drive.disk / "work"))
    return sorted(files_in(drive.disk / "library").values())


def test_three_downloads_outlast_an_unmount_in_mid_transfer(world, daemon, drive):
    world.one_transfer_at_a_time()
    films = [world.film(f"{name}.2020.1080p.WEB-GRP") for name in ("Heron", "Wren", "Swift")]
    world.provider.hold.update(films[0].ids[10:])
    daemon.start()
    for film in films:
        add(daemon, film)
    wait_for(lambda: world.is_asked_for(films[0].ids[10]))
    drive.unmount()
    world.provider.hold.clear()
    wait_for(lambda: all_wait_for(daemon, drive))

    assert come_back(daemon, drive, films) == sorted(film.content for film in films)


def test_an_unmount_while_unpacking_is_a_wait_and_nothing_is_fetched_twice(world, daemon, drive):
    film = world.film(pack=lambda files: make_rar("film", files | {"a.nfo": bytes(50_000)}, level=3))
    gate = world.gate("unrar")
    add(daemon.start(), film)
    wait_for(gate.arrivals)
    drive.unmount()
    gate.open()
    wait_for(lambda: all_wait_for(daemon, drive))

    assert come_back(daemon, drive, [film]) == [film.content]
    assert sorted(world.provider.served) == sorted(film.ids)


@pytest.fixture
def namespace(daemon):
    with Namespace() as namespace:
        daemon.prefix = namespace.prefix
        yield namespace
        daemon.kill()


def waits_for_a_drive(daemon):
    rows = call(daemon, "GET", "/api/downloads/queue")["items"]
    return any("may not be mounted" in (each["reason"] or "") for each in rows)


def test_a_destination_that_is_yet_to_be_created_is_not_made_on_a_bare_mount_point(world, daemon, namespace):
    for folder in (disk := world.root / "disk", point := world.library / "disk"):
        folder.mkdir()
    world.environment["NOOKLET_MOVIES_DIR"] = str(point / "Movies")
    namespace.mount(disk, point)
    daemon.start()
    namespace.unmount(point)
    add(daemon, world.film())
    wait_for(lambda: waits_for_a_drive(daemon))
    assert list(point.iterdir()) == []

    namespace.mount(disk, point)
    call(daemon, "POST", "/api/library/scans", destination_id=1)  # which spares the half minute
    wait_for(lambda: files_in(disk))


def test_a_work_folder_that_was_moved_to_a_drive_is_not_made_again_on_the_mount_point(
    world, daemon, namespace
):
    daemon.start().kill()
    disk = world.work.rename(world.root / "disk")
    world.work.mkdir()
    namespace.mount(disk, world.work)
    daemon.start()
    namespace.unmount(world.work)
    add(daemon, world.film())
    wait_for(lambda: waits_for_a_drive(daemon))
    assert list(world.work.iterdir()) == []


def test_a_folder_that_is_chosen_again_while_its_drive_is_away_is_shown_as_away(world, daemon, namespace):
    for folder in (disk := world.root / "disk", point := world.root / "mnt"):
        folder.mkdir()
    del world.environment["DOWNLOAD_ENGINE_DIR"]
    namespace.mount(disk, point)
    call(daemon.start(), "PATCH", "/api/storage", finished_dir=str(point / "finished"))
    namespace.unmount(point)
    call(daemon, "PATCH", "/api/storage", finished_dir=str(world.finished))
    call(daemon, "PATCH", "/api/storage", finished_dir=str(point / "finished"))
    add(daemon, world.film())
    wait_for(lambda: waits_for_a_drive(daemon))
    assert list(point.iterdir()) == []
