"""How quickly the UI and the API answer, with a long history, a long queue and a download at full speed."""

import contextlib
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

import click
import trio
from trio_websocket import WebSocketConnection, open_websocket_url

from bench.daemon import Daemon, nooklet_daemon
from bench.news_server import news_server
from bench.processes import BenchmarkFailed
from bench.release import nzb_in, prepared_release
from nooklet.runtime.database import Transaction
from nooklet.store import downloads
from nooklet.store.connection import open_store
from nooklet.store.downloads import Download, DownloadState
from nooklet.store.users import FIRST_ADMIN

HISTORY, QUEUED, LISTENERS = 10_000, 500, 50
_PATHS = {
    "Activity page": "/",
    "Queue API": "/api/downloads/queue",
    "History search": "/api/downloads/history?search=reel+77",
}
_SAMPLES = 60


@click.command()
@click.option(
    "--scratch", type=click.Path(path_type=Path), default="/var/tmp", help="A folder on a real disk."
)
@click.option("--keep", is_flag=True, help="Keep the release in the scratch folder for later runs.")
def main(scratch: Path, keep: bool) -> None:
    """Print the median and the 95th percentile of each answer's time."""
    with (
        prepared_release("bare", 2048, scratch, keep=keep) as release,
        TemporaryDirectory(dir=scratch) as temporary,
        news_server(release, folder := Path(temporary)) as server,
    ):
        trio.run(_seed_history, folder / "data")
        variables = {"NOOKLET_USENET_SERVERS": server.url, "SSL_CERT_FILE": str(server.authority)}
        with nooklet_daemon(folder, variables) as daemon:
            load = _Load(daemon, nzb_in(release), folder / "data" / "finished")
            timings = {name: load.sample(_request(daemon, path)) for name, path in _PATHS.items()}
            timings[f"A change to {LISTENERS} websockets"] = trio.run(_fan_out, daemon, load)
    click.echo(
        f"{HISTORY:,} in the history, {QUEUED} queued, downloading at {median(load.speeds) / 1e6:.0f} MB/s\n"
    )
    click.echo("| Answer | Median, ms | 95th percentile, ms |\n|---|--:|--:|")
    for name, seconds in timings.items():
        click.echo(f"| {name} | {median(seconds) * 1000:.0f} | {quantiles(seconds, n=20)[-1] * 1000:.0f} |")


async def _seed_history(data: Path) -> None:
    def fill(tx: Transaction) -> None:
        for number in range(HISTORY):
            row = Download(
                id=f"{number:016x}",
                user_id=FIRST_ADMIN,
                name=f"Benchmark.Reel.{number}.2024.1080p.WEB.x264-BENCH",
                state=DownloadState.COMPLETED,
                position=number,
                total_bytes=1 << 32,
                strip=bytes([2]) * 120,
                added_at=number,
                finished_at=number + 1,
                closed_at=number + 1,
            )
            downloads.save(tx, row)

    with open_store(data, time.time) as store:
        await store.database.write(fill)


class _Load:
    """Keeps a transfer running, with the long queue behind it."""

    def __init__(self, daemon: Daemon, nzb: Path, finished: Path) -> None:
        self.speeds: list[int] = []
        self._daemon, self._nzb, self._finished = daemon, nzb.read_bytes(), finished
        self.act(type="pauseQueue")
        self.waiting = [self._add("low") for _ in range(QUEUED)]
        self.act(type="resumeQueue")

    def act(self, **action: str) -> None:
        self._daemon.http.post("/api/downloads/queue", json=action).raise_for_status()

    def keep_up(self) -> None:
        """Returns while bytes are flowing and the queue is at its full length."""
        for _ in range(200):
            queue = self._daemon.http.get("/api/downloads/queue").raise_for_status().json()
            for _ in range(QUEUED - sum(item["status"] == "queued" for item in queue["items"])):
                self.waiting.append(self._add("low"))
            if len(done := sorted(self._finished.glob("*"), key=lambda path: path.stat().st_mtime)) > 2:
                shutil.rmtree(done[0])
            if queue["speed"]:
                return self.speeds.append(queue["speed"])
            time.sleep(0.05)
        raise BenchmarkFailed("No transfer is running.")

    def sample(self, probe: Callable[[], None]) -> list[float]:
        seconds = []
        for _ in range(_SAMPLES):
            self.keep_up()
            time.sleep(0.1)
            started = time.perf_counter()
            probe()
            seconds.append(time.perf_counter() - started)
        return seconds

    def _add(self, priority: str) -> str:
        form = {"priority": priority, "library": "false"}
        reply = self._daemon.http.post("/api/downloads", data=form, files={"nzb": ("Reel.nzb", self._nzb)})
        return str(reply.raise_for_status().json()["id"])


def _request(daemon: Daemon, path: str) -> Callable[[], None]:
    def probe() -> None:
        daemon.http.get(path).raise_for_status()

    return probe


async def _fan_out(daemon: Daemon, load: _Load) -> list[float]:
    """From sending an action until the last listener has heard of it."""
    url = str(daemon.http.base_url.copy_with(scheme="ws", path="/ws/activity"))
    headers, item, seconds = [(b"X-Api-Key", daemon.key.encode())], load.waiting[-1], []
    async with contextlib.AsyncExitStack() as stack:
        sockets = [
            await stack.enter_async_context(
                open_websocket_url(
                    url, extra_headers=headers, message_queue_size=64, max_message_size=1 << 24
                )
            )
            for _ in range(LISTENERS)
        ]
        for socket in sockets:
            await socket.get_message()
        for action, status in [("pause", "paused"), ("resume", "queued")] * (_SAMPLES // 2):
            await trio.to_thread.run_sync(load.keep_up)
            await trio.sleep(0.1)
            started = time.perf_counter()
            with trio.fail_after(30):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(trio.to_thread.run_sync, lambda: load.act(type=action, itemId=item))  # noqa: B023
                    for socket in sockets:
                        nursery.start_soon(_hear, socket, item, status)
            seconds.append(time.perf_counter() - started)
    return seconds


async def _hear(socket: WebSocketConnection, item: str, status: str) -> None:
    while True:
        message = json.loads(await socket.get_message())
        if any(each["id"] == item and each["status"] == status for each in message["items"]):
            return


if __name__ == "__main__":
    main()
