"""The least work that a download can be: receive, decode, write and flush.

It keeps no queue, skips the PAR2 files, and neither unpacks nor repairs.
"""

import os
import selectors
import signal
import socket
import ssl
import sys
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import cast
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

import sabctools
from lxml import etree

_PIPELINE = 16
_BUFFER_BYTES = 256 * 1024
_FLUSH_SECONDS = 0.25
_TIMEOUT = 60

Articles = deque[tuple[str, sabctools.FileWriter]]


def download(nzb: Path, url: SplitResult, tls: ssl.SSLContext, folder: Path) -> None:
    articles: Articles = deque()
    for number, file in enumerate(etree.parse(nzb).iter("{*}file")):
        if '.par2"' not in file.attrib["subject"]:
            writer = sabctools.FileWriter(folder / str(number))
            articles.extend((str(segment.text), writer) for segment in file.iter("{*}segment"))
    count = int(parse_qs(url.query)["connections"][0])
    done = threading.Event()
    with ThreadPoolExecutor(count + 1) as pool:
        flushing = pool.submit(_keep_flushing, folder, done)
        try:
            _receive(list(pool.map(lambda _: _connect(url, tls), range(count))), articles)
        finally:
            done.set()
        flushing.result()


def _connect(url: SplitResult, tls: ssl.SSLContext) -> ssl.SSLSocket:
    plain = socket.create_connection((url.hostname, url.port or 563), _TIMEOUT)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection = tls.wrap_socket(plain, server_hostname=url.hostname)
    with connection.makefile("rb") as replies:
        replies.readline()
        for kind, value in (("USER", url.username), ("PASS", url.password)):
            connection.sendall(f"AUTHINFO {kind} {unquote(value or '')}\r\n".encode())
            replies.readline()
    connection.setblocking(False)
    return connection


def _receive(connections: Sequence[ssl.SSLSocket], articles: Articles) -> None:
    selector = selectors.DefaultSelector()
    decoders = {connection: sabctools.Decoder(_BUFFER_BYTES) for connection in connections}
    for connection, decoder in decoders.items():
        selector.register(connection, selectors.EVENT_READ, connection)
        _ask(connection, decoder, articles)
    while any(decoder.expected for decoder in decoders.values()):
        if not (ready := selector.select(_TIMEOUT)):
            raise TimeoutError("The provider fell silent.")
        for key, _ in ready:
            _drain(key.data, decoders[key.data])
            _ask(key.data, decoders[key.data], articles)


def _ask(connection: ssl.SSLSocket, decoder: sabctools.Decoder, articles: Articles) -> None:
    while articles and decoder.expected < _PIPELINE:
        message_id, writer = articles.popleft()
        decoder.expect(writer, writer)
        connection.sendall(f"BODY <{message_id}>\r\n".encode())


def _drain(connection: ssl.SSLSocket, decoder: sabctools.Decoder) -> None:
    with suppress(ssl.SSLWantReadError):
        while True:
            if not (received := sabctools.unlocked_ssl_recv_into(connection, decoder)):
                raise ConnectionError("The provider hung up.")
            decoder.process(received)
            for article in decoder:
                writer = cast(sabctools.FileWriter, article.context)
                if writer.size < article.file_size:
                    writer.preallocate(article.file_size)  # its last article may be lost
            if not connection.pending():
                return


def _keep_flushing(folder: Path, done: threading.Event) -> None:
    flushed: dict[Path, int] = {}
    while not done.wait(_FLUSH_SECONDS):
        for path in folder.iterdir():
            if flushed.get(path) != (changed := path.stat().st_mtime_ns):
                flushed[path] = changed
                with path.open("rb") as file:
                    os.fdatasync(file.fileno())


def _serve(url: str, authority: str, nzb: str, folder: Path) -> None:
    """Download on SIGUSR1, so that starting Python is not timed, and stay alive to be measured."""
    tls = ssl.create_default_context(cafile=authority)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    (folder / "finished").mkdir()
    signal.sigwait({signal.SIGUSR1})
    download(Path(nzb), urlsplit(url), tls, folder / "finished")
    (folder / "done").touch()
    signal.pause()


if __name__ == "__main__":
    _serve(sys.argv[1], sys.argv[2], sys.argv[3], Path(sys.argv[4]))
