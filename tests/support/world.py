"""A news server with releases on it, and the folders and settings of a Nooklet that uses it."""

import contextlib
import os
import shlex
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import trio

from nooklet.actors.queue.commands import Submission
from nooklet.app import running
from nooklet.demo.catalogue import DemoCatalogue
from nooklet.demo.provider import DemoProvider
from nooklet.demo.spool import Spool, SpooledFile, write_nzb
from nooklet.settings import load_settings
from nooklet.store import downloads
from nooklet.store.downloads import ImportFolders
from nooklet.store.users import FIRST_ADMIN
from tests.support.archives import make_par2, video

API_KEY = "0f1e2d3c4b5a69788796a5b4c3d2e1f0"
TIMEOUT = 40


@dataclass
class Release:
    name: str
    nzb: bytes
    posted: list[SpooledFile]
    content: bytes | None = None  # of the video inside

    @property
    def ids(self):
        return [article for file in self.posted for article in file.ids]


class World:
    def __init__(self, root: Path, provider: DemoProvider):
        self.root, self.provider = root, provider
        self.catalogue = DemoCatalogue()
        self.data, self.work, self.finished, self.library = (
            root / name for name in ("data", "work", "finished", "library")
        )
        self.library.mkdir()
        self.environment = {
            "NOOKLET_DATA_DIR": str(self.data),
            "NOOKLET_BIND": "127.0.0.1:0",
            "NOOKLET_API_KEY": API_KEY,
            "NOOKLET_USENET_SERVERS": provider.url,
            "DOWNLOAD_ENGINE_WORK_DIR": str(self.work),
            "DOWNLOAD_ENGINE_DIR": str(self.finished),
            "APPROVED_MEDIA_ROOTS": str(self.library),
            "NOOKLET_MOVIES_DIR": str(self.library / "Movies"),
            "NOOKLET_TV_DIR": str(self.library / "TV"),
            "NOOKLET_YOUTUBE_DIR": str(self.library / "YouTube"),
            **self.catalogue.environment,
        }
        self.destination = ImportFolders(*(str(self.library / name) for name in ("Movies", "TV", "Other")))

    @classmethod
    @contextlib.contextmanager
    def inside(cls, root):
        with DemoProvider(Spool(root / "spool")) as provider:
            world = cls(root, provider)
            with world.catalogue:
                yield world

    def post(self, name, files, *, password=None, content=None, article_bytes=10_000):
        posted = []
        for file_name, data in files.items():
            (path := self.root / "upload").write_bytes(data)
            posted.append(self.provider.spool.post(path, name=file_name, article_bytes=article_bytes))
        return Release(name, write_nzb(posted, password=password), posted, content)

    def film(
        self, name="Heron.Lake.2020.1080p.WEB-GRP", *, pack=None, par2=False, size=200_000, password=None
    ):
        """`pack` turns {name: bytes} into what is posted."""
        content = video(size, seed=name)
        files = {f"{name}.mkv": content}
        files = pack(files) if pack else files
        if par2:
            files |= make_par2(name, files)
        return self.post(name, files, password=password, content=content)

    def gate(self, program):
        """Make `program` wait at its start for as long as the returned file exists."""
        (folder := self.root / "bin").mkdir(exist_ok=True)
        (closed := folder / f"{program}.closed").touch()
        script = f"""#!/bin/sh
echo $$ >> {shlex.quote(f"{closed}.reached")}
while [ -e {shlex.quote(str(closed))} ]; do sleep 0.05; done
exec {shutil.which(program)} "$@"
"""
        (folder / program).write_text(script)
        (folder / program).chmod(0o755)
        self.environment["PATH"] = f"{folder}:{os.environ['PATH']}"
        return Gate(closed)

    def one_transfer_at_a_time(self):
        """For a test that needs downloads to stay queued behind one that is held."""
        self.environment["NOOKLET_MAX_TRANSFERS"] = "1"

    def is_asked_for(self, article):
        return f"BODY <{article}>" in self.provider.asked

    def running(self, **options):
        """Nooklet in this process, without its web server."""
        return running(load_settings(self.environment), **options)

    def submission(self, release, *, imported=False, **options):
        options.setdefault("user_id", FIRST_ADMIN)
        destination = self.destination if imported else None
        return Submission(name=release.name, upload=release.nzb, destination=destination, **options)


@dataclass
class Gate:
    closed: Path

    def arrivals(self):
        """The process id of each run that has come to the gate."""
        reached = Path(f"{self.closed}.reached")
        return [int(pid) for pid in reached.read_text().split()] if reached.exists() else []

    def open(self):
        self.closed.unlink()


def wait_for(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


async def eventually(condition):
    with trio.fail_after(TIMEOUT):
        while not (result := condition()):
            await trio.sleep(0.01)
    return result


async def row(app, download):
    return await app.database.read(lambda db: downloads.get(db, download.id))


async def until(app, download, condition):
    """The download's row, once `condition` holds for it."""
    with trio.fail_after(TIMEOUT), app.database.watching("downloads") as wakeup:
        while not condition(current := await row(app, download)):
            await wakeup.wait()
    return current


async def ending(app, download):
    return await until(app, download, lambda row: row.finished_at)
