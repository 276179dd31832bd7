"""Sockets for the demo's servers: a thread for each client, and a way to end them all at once."""

import select
import socket
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Self

HOST = "127.0.0.1"
_MAX_LINE_BYTES = 4096
_MAX_WAITING_LINES = 100_000


class LoopbackConnection:
    """One connection, for lines, bytes or HTTP. Every method raises OSError once it is gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._incoming = select.poll()
        self._incoming.register(connection, select.POLLIN)
        self._unfinished = b""
        self._lines: deque[tuple[str, float]] = deque()

    def next_line(self) -> tuple[str, float]:
        """Return the next line, and the monotonic time at which it arrived."""
        while not self._lines:
            self._receive()
        return self._lines.popleft()

    def wait_until(self, deadline: float) -> None:
        """Wait until `deadline`, reading meanwhile, to time pipelined commands truly and notice a hang-up."""
        while (remaining := deadline - time.monotonic()) > 0:
            if self._incoming.poll(remaining * 1000):
                self._receive()

    def send(self, data: bytes | memoryview) -> None:
        self._connection.sendall(data)

    def next_request(self) -> tuple[str, str, list[tuple[str, str]]]:
        """Return the method, target and headers of the next HTTP request, which must have no body."""
        method, _, rest = self.next_line()[0].partition(" ")
        fields = (line.partition(":") for line in iter(lambda: self.next_line()[0], ""))
        return method, rest.rpartition(" ")[0], [(name, value.strip()) for name, _, value in fields]

    def respond(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", *map(": ".join, headers.items()), "", ""]
        self.send("\r\n".join(lines).encode() + body)

    def _receive(self) -> None:
        data = self._connection.recv(65536)
        *lines, self._unfinished = (self._unfinished + data).split(b"\r\n")
        if not data or len(self._unfinished) > _MAX_LINE_BYTES or len(self._lines) > _MAX_WAITING_LINES:
            raise ConnectionAbortedError
        now = time.monotonic()
        self._lines.extend((line.decode(errors="replace"), now) for line in lines)


class LoopbackListener:
    """Runs `serve` for each client of a loopback port, which stays reserved until `close`."""

    def __init__(self, serve: Callable[[LoopbackConnection], None], tls: ssl.SSLContext | None) -> None:
        self._serve = serve
        self._tls = tls
        self._reservation = _bind(0)
        self.port: int = self._reservation.getsockname()[1]
        self._acceptor: tuple[threading.Thread, socket.socket] | None = None
        self._threads: list[threading.Thread] = []
        self._open: set[socket.socket] = set()
        self._lock = threading.Lock()

    def start(self) -> None:
        if self._acceptor:
            return
        listening = _bind(self.port)
        listening.listen(128)
        stop_sender, stop_receiver = socket.socketpair()
        self._acceptor = _spawn(self._accept, listening, stop_receiver), stop_sender

    def stop(self) -> None:
        """Refuse new clients, cut off the present ones, and wait for every thread."""
        if not self._acceptor:
            return
        (acceptor, stop_sender), self._acceptor = self._acceptor, None
        stop_sender.close()
        acceptor.join()
        with self._lock:
            for connection in self._open:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        for thread in self._threads:
            thread.join()

    def close(self) -> None:
        self.stop()
        self._reservation.close()

    def _accept(self, listening: socket.socket, stop_receiver: socket.socket) -> None:
        ready = select.poll()
        ready.register(listening, select.POLLIN)
        ready.register(stop_receiver, select.POLLIN)
        with listening, stop_receiver:
            while stop_receiver.fileno() not in dict(ready.poll()):
                connection, _ = listening.accept()
                with self._lock:
                    self._open.add(connection)
                self._threads = [thread for thread in self._threads if thread.is_alive()]
                self._threads.append(_spawn(self._handle, connection))

    def _handle(self, connection: socket.socket) -> None:
        try:
            with suppress(OSError), self._wrap(connection) as stream:
                self._serve(LoopbackConnection(stream))
        finally:
            with self._lock:
                self._open.remove(connection)
                connection.close()

    def _wrap(self, connection: socket.socket) -> socket.socket:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # TLS takes its socket over, and `stop` needs one that another thread may shut down.
        copy = connection.dup()
        return self._tls.wrap_socket(copy, server_side=True) if self._tls else copy


def _bind(port: int) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    bound.bind((HOST, port))
    return bound


def _spawn(target: Callable[..., None], *sockets: socket.socket) -> threading.Thread:
    thread = threading.Thread(target=target, args=sockets, name="demo-provider", daemon=True)
    thread.start()
    return thread


class LoopbackServer:
    """A stand-in that serves for the length of a block, and can go down and come back on its port."""

    _listener: LoopbackListener

    def __enter__(self) -> Self:
        self._listener.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()

    @property
    def port(self) -> int:
        return self._listener.port

    def go_down(self) -> None:
        """Cut every connection and refuse new ones."""
        self._listener.stop()

    def come_back(self) -> None:
        self._listener.start()
