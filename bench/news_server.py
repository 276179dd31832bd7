"""The demo provider over TLS, in a process of its own so that it shares no interpreter with the clock."""

import signal
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme

from bench.processes import START_SECONDS, running
from bench.release import releases_in, spool_in
from nooklet.demo.provider import DemoProvider


@dataclass(frozen=True)
class NewsServer:
    url: str
    authority: Path  # the certificate to trust


@contextmanager
def news_server(release_folder: Path, folder: Path) -> Iterator[NewsServer]:
    command = [sys.executable, "-m", "bench.news_server", str(release_folder), str(folder)]
    address = folder / "url"
    with running("provider", command, folder) as program:
        program.wait_for(address.exists, START_SECONDS)
        yield NewsServer(address.read_text(), folder / "authority.pem")


def _serve(release_folder: Path, folder: Path) -> None:
    releases = releases_in(release_folder)
    shape = releases[0].shape
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with DemoProvider(
        spool_in(release_folder),
        tls=tls,
        connections=shape.connections,
        latency=shape.latency,
        bytes_per_connection=shape.line_speed and shape.line_speed / shape.connections,
        missing={article for release in releases for article in release.missing},
    ) as provider:
        (folder / "url.part").write_text(provider.url)
        (folder / "url.part").rename(folder / "url")
        signal.pause()


if __name__ == "__main__":
    _serve(*map(Path, sys.argv[1:]))
