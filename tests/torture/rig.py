"""A daemon on its drives, with the loopback services around it."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import apsw
import httpx
import psutil

from nooklet.demo.catalogue import KEY
from nooklet.demo.indexer import DemoIndexer
from nooklet.demo.provider import DemoProvider
from nooklet.demo.youtube import DemoYouTube
from nooklet.store.data_folder import DATABASE_FILE
from tests.support.http import PLAIN
from tests.support.world import API_KEY, World
from tests.torture.timeline import Timeline

TIMEOUT = 120
_REPOSITORY = Path(__file__).parents[2]


class Places:
    def __init__(self, root):
        self.root, self.data, self.library = root, root / "data", root / "library"
        self.incomplete, self.finished, self.youtube, self.inbox = (
            root / "work" / name for name in ("incomplete", "finished", "youtube", "inbox")
        )
        self.log = root / "daemon.log"

    def query(self, sql, *values):
        """No connection stays open, or it would spare a restarted daemon the recovery of its log."""
        path = str(self.data / DATABASE_FILE)
        with contextlib.closing(apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)) as db:
            db.set_busy_timeout(TIMEOUT * 1000)
            return db.execute(sql, values).fetchall()


class Rig:
    def __init__(self, places, world, drives, backup, indexer, youtube):
        self.places, self.world, self.drives = places, world, drives
        self.indexer, self.youtube = indexer, youtube
        self.backup, self.timeline = backup, Timeline(places.root)
        self.main = self.url = None
        headers = {"X-Api-Key": API_KEY, "Connection": "close"}
        self._client = httpx.Client(headers=headers, **PLAIN | {"timeout": TIMEOUT})
        self._environment = world.environment | youtube.environment
        self._environment |= {
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(_REPOSITORY), (os.environ | self._environment).get("PYTHONPATH")])
            ),
            "NOOKLET_USENET_SERVERS": f"{world.provider.url} {backup.url}",
            "NOOKLET_INDEXERS": indexer.url,
            "NOOKLET_TMDB_KEY": KEY,
            "DOWNLOAD_ENGINE_WORK_DIR": str(places.incomplete),
            "DOWNLOAD_ENGINE_DIR": str(places.finished),
            "YOUTUBE_WORK_DIR": str(places.youtube),
            "TMPDIR": str(places.root / "tmp"),
        }
        for folder in (places.inbox, places.finished, places.root / "tmp"):
            folder.mkdir()
        with places.log.open("wb") as log:  # through a pipe, which no limit on file size stops
            self._scribe = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log)

    @classmethod
    @contextlib.contextmanager
    def inside(cls, root, kind_of_drives):
        with (
            World.inside(root) as world,
            contextlib.closing(kind_of_drives(root)) as drives,
            DemoProvider(
                world.provider.spool, missing=world.provider.missing, corrupt=world.provider.corrupt
            ) as backup,
            DemoIndexer() as indexer,
            DemoYouTube() as youtube,
            contextlib.closing(cls(Places(root), world, drives, backup, indexer, youtube)) as rig,
        ):
            yield rig

    def close(self):
        self.kill(self.family())
        self._client.close()
        self._scribe.kill()
        self._scribe.communicate()

    def start(self):
        """It and all that it starts work inside the root, which is how strays are found."""
        self._log_offset, self.url = self.places.log.stat().st_size, None
        self.main = psutil.Popen(
            [sys.executable, "-P", "-m", "tests.torture.launch", self.places.root, "serve", "--verbose"],
            env=os.environ | self._environment,
            cwd=self.places.root,
            stdout=self._scribe.stdin,
            stderr=self._scribe.stdin,
            start_new_session=True,
        )

    def note(self, text):
        """Write a line into the daemon's log."""
        os.write(self._scribe.stdin.fileno(), f"--- {text}\n".encode())

    def is_up(self):
        if not self.url:
            with self.places.log.open("rb") as log:
                log.seek(self._log_offset)
                if found := re.search(rb"is at (http://\S+)\n", log.read()):
                    self.url = found[1].decode()
        return bool(self.url)

    def family(self):
        """The main process, and then its descendants."""
        if not self.main or self.main.poll() is not None:
            return []
        return [self.main, *self.main.children(recursive=True)]

    def kill(self, processes):
        """Returns how many were still there."""
        killed = 0
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                if process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    killed += 1
        if self.main in processes:
            self.main.wait()
        return killed

    def call(self, method, path, **options):
        """The reply, or None if the state of things refuses it."""
        reply = self._client.request(method, self.url + path, **options)
        if reply.status_code == 409 or (reply.status_code == 503 and "database" in reply.text):
            return None
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json()
