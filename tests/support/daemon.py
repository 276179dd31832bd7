"""`nooklet` as a process, the way that people run it."""

import contextlib
import os
import re
import subprocess
import sys

import httpx
import psutil

from tests.support.http import PLAIN
from tests.support.world import API_KEY, wait_for

NOOKLET = [sys.executable, "-m", "nooklet"]


def run_nooklet(*arguments, environment, **options):
    return subprocess.run(
        [*NOOKLET, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=90,
        **options,
    )


def call(daemon, method, path, /, **body):
    """The API, as the administrator."""
    reply = httpx.request(
        method, daemon.url + path, json=body or None, headers={"X-Api-Key": API_KEY}, **PLAIN
    )
    return reply.raise_for_status().json()


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Daemon:
    def __init__(self, world):
        self.world = world
        self.process, self.prefix = None, []  # a command that runs it, such as nsenter
        self._log = world.root / "daemon.log"

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        with self._log.open("ab") as log:
            start = log.tell()
            self.process = subprocess.Popen(
                [*self.prefix, *NOOKLET, "serve", "--verbose"],
                env=os.environ | self.world.environment,
                stdout=log,
                stderr=log,
            )

        def address():
            assert self.process.poll() is None, self.log
            return re.search(rb"is at (http://\S+)\n", self._log.read_bytes()[start:])

        self.url = wait_for(address)[1].decode()
        return self

    def descendants(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            return psutil.Process(self.process.pid).children(recursive=True)
        return []

    def child(self, module):
        def find():
            for process in self.descendants():
                with contextlib.suppress(psutil.Error):
                    if f"nooklet.actors.{module}.process" in process.cmdline():
                        return process
            return None

        return wait_for(find)

    def kill(self):
        """SIGKILL the whole tree."""
        if self.process and self.process.poll() is None:
            descendants = self.descendants()
            self.process.kill()
            for process in descendants:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()

    def sab(self, mode, files=None, **parameters):
        query = {"mode": mode, "apikey": API_KEY, "output": "json"} | parameters
        method = "POST" if files else "GET"
        return httpx.request(method, f"{self.url}/api", params=query, files=files, **PLAIN).json()

    def add(self, release, **parameters):
        [job] = self.sab("addfile", {"name": (f"{release.name}.nzb", release.nzb)}, **parameters)["nzo_ids"]
        return job

    def verdict(self, job):
        def slot():
            ended = self.sab("history")["history"]["slots"]
            return next(
                (s for s in ended if s["nzo_id"] == job and s["status"] in ("Completed", "Failed")), None
            )

        return wait_for(slot)
