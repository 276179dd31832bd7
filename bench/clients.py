"""The downloaders in a race. Each starts idle in an empty folder, and is stopped afterwards."""

import base64
import secrets
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import httpx

from bench.daemon import nooklet_daemon
from bench.news_server import NewsServer
from bench.processes import START_SECONDS, Program, free_port, running

_DOWNLOAD_SECONDS = 3600

# What NZBGet's own documentation advises for speed on a machine with memory to spare.
_NZBGET_TUNING = {
    "ArticleCache": "200",
    "DirectWrite": "yes",
    "WriteBuffer": "1024",
    "DirectRename": "yes",
    "DirectUnpack": "yes",
    "ReorderFiles": "yes",
    "ContinuePartial": "no",
    "FlushQueue": "no",
    "CrcCheck": "yes",
    "SevenZipCmd": "7zz",
    "ParCheck": "auto",
    "ParQuick": "yes",
    "ParRepair": "yes",
    "ParBuffer": "500",
    "ParThreads": "0",
    "Unpack": "yes",
    "UnpackCleanupDisk": "yes",
    "ExtCleanupDisk": ".par2",
    "CertCheck": "no",
    "DetailTarget": "none",
    "NzbLog": "no",
    "WriteLog": "none",
    "OutputMode": "loggable",
    "UpdateCheck": "none",
}


@dataclass(frozen=True)
class Client:
    program: Program
    download: Callable[[], Iterator[Path]]  # hands all NZBs over; gives each one's file or folder in turn
    unpacks: bool = True


@contextmanager
def nooklet(server: NewsServer, nzbs: Sequence[Path], folder: Path) -> Iterator[Client]:
    variables = {"NOOKLET_USENET_SERVERS": server.url, "SSL_CERT_FILE": str(server.authority)}
    with nooklet_daemon(folder, variables) as daemon:

        def add(nzb: Path) -> Any:
            if not (reply := daemon.sabnzbd("addfile", nzb=nzb)).get("nzo_ids"):
                raise daemon.program.failure(f"refused the NZB: {reply}")
            return reply["nzo_ids"][0]

        def history() -> dict[Any, Any]:
            slots = daemon.sabnzbd("history")["history"]["slots"]
            return {slot["nzo_id"]: slot for slot in slots if slot["status"] in ("Completed", "Failed")}

        def download() -> Iterator[Path]:
            for slot in _as_they_end(daemon.program, [add(nzb) for nzb in nzbs], history):
                if slot["status"] == "Failed":
                    raise daemon.program.failure(f"failed: {slot['fail_message']}")
                yield Path(slot["storage"])

        yield Client(daemon.program, download)


@contextmanager
def nzbget(server: NewsServer, nzbs: Sequence[Path], folder: Path) -> Iterator[Client]:
    port, password = free_port(), secrets.token_hex(8)
    control = {"ControlIP": "127.0.0.1", "ControlPort": port, "ControlPassword": password}
    options = _NZBGET_TUNING | _nzbget_server(server.url) | control | {"MainDir": folder}
    config = folder / "nzbget.conf"
    config.write_text("".join(f"{name}={value}\n" for name, value in options.items()))
    with (
        running("nzbget", ["nzbget", "--server", "--configfile", config], folder) as program,
        httpx.Client(auth=("nzbget", password), timeout=60, trust_env=False) as http,
    ):

        def call(method: str, *parameters: object) -> Any:
            request = {"method": method, "params": parameters}
            return http.post(f"http://127.0.0.1:{port}/jsonrpc", json=request).json()["result"]

        def add(nzb: Path) -> Any:
            content = base64.b64encode(nzb.read_bytes()).decode()
            if (job_id := call("append", nzb.name, content, "", 0, False, False, "", 0, "force")) <= 0:
                raise program.failure("refused the NZB")
            return job_id

        def history() -> dict[Any, Any]:
            return {job["NZBID"]: job for job in call("history", False)}

        def download() -> Iterator[Path]:
            for job in _as_they_end(program, [add(nzb) for nzb in nzbs], history):
                if not job["Status"].startswith("SUCCESS"):
                    raise program.failure(f"ended with {job['Status']}")
                yield Path(job["DestDir"])

        program.wait_for(lambda: call("version"), START_SECONDS)
        yield Client(program, download)


def _as_they_end(
    program: Program, ids: Sequence[Any], history: Callable[[], dict[Any, Any]]
) -> Iterator[Any]:
    """Yield each job's entry in the history, in the order of `ids`. It polls only while one is missing."""
    ended: dict[Any, Any] = {}

    def has_ended(job_id: Any) -> bool:
        if job_id not in ended:
            ended.update(history())
        return job_id in ended

    for job_id in ids:
        program.wait_for(partial(has_ended, job_id), _DOWNLOAD_SECONDS)
        yield ended[job_id]


def _nzbget_server(address: str) -> dict[str, object]:
    url = urlsplit(address)
    return {
        "Server1.Host": url.hostname,
        "Server1.Port": url.port,
        "Server1.Username": unquote(url.username or ""),
        "Server1.Password": unquote(url.password or ""),
        "Server1.Connections": parse_qs(url.query)["connections"][0],
        "Server1.Encryption": "yes",
        "Server1.JoinGroup": "no",
    }


@contextmanager
def floor(server: NewsServer, nzbs: Sequence[Path], folder: Path) -> Iterator[Client]:
    [nzb] = nzbs
    command: list[str | Path] = [
        sys.executable,
        "-m",
        "bench.floor",
        server.url,
        server.authority,
        nzb,
        folder,
    ]
    with running("floor", command, folder) as program:

        def download() -> Iterator[Path]:
            program.process.send_signal(signal.SIGUSR1)
            program.wait_for((folder / "done").exists, _DOWNLOAD_SECONDS)
            yield folder / "finished"

        program.wait_for((folder / "finished").exists, START_SECONDS)
        yield Client(program, download, unpacks=False)


CLIENTS: dict[str, Callable[[NewsServer, Sequence[Path], Path], AbstractContextManager[Client]]] = {
    "nooklet": nooklet,
    "nzbget": nzbget,
    "floor": floor,
}
