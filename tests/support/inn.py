"""A private INN on loopback: a news server that shares no code with Nooklet.

Readers and posters talk to nnrpd, INN's reader daemon. Its feed daemon, innd, runs only as the user
`news`, so INN's own storage tools take over the job of filing what is posted.
"""

import contextlib
import grp
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

GROUP = "alt.binaries.test"
USER = "reader"
PASSWORD = "open-sesame"
PASSWORD_HASH = "$1$nooklet$e8WoCVmmBos.AxwjMZLbY0"  # openssl passwd -1
TIMEOUT = 30


class Session:
    """Just enough of a news client to post an article and read it back."""

    def __init__(self, stream):
        self._stream = stream
        self.greeting = self._reply()

    def command(self, line):
        self._stream.write(line + b"\r\n")
        self._stream.flush()
        return self._reply()

    def expect(self, code, line):
        reply = self.command(line)
        assert reply.startswith(str(code)), reply

    def post(self, message_id, subject, lines):
        headers = (
            f"From: poster@example.com\nNewsgroups: {GROUP}\nSubject: {subject}\nMessage-ID: <{message_id}>"
        )
        stuffed = [b"." + line if line.startswith(b".") else line for line in lines]
        self.expect(340, b"POST")
        self.expect(240, b"\r\n".join([*headers.encode().splitlines(), b"", *stuffed, b"."]))

    def body(self, message_id):
        self.expect(222, f"BODY <{message_id}>".encode())
        lines = []
        for line in self._stream:
            if line == b".\r\n":
                break
            lines.append(line.removeprefix(b".").removesuffix(b"\r\n"))
        return lines

    def _reply(self):
        return self._stream.readline().decode().strip()


@dataclass(frozen=True)
class Inn:
    programs: Path
    home: Path
    port: int

    @property
    def url(self):
        return f"nntp://{USER}:{PASSWORD}@127.0.0.1:{self.port}"

    @contextlib.contextmanager
    def session(self, *, login=True):
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT) as peer, peer.makefile("rwb") as io:
            session = Session(io)
            if login:
                session.expect(381, f"AUTHINFO USER {USER}".encode())
                session.expect(281, f"AUTHINFO PASS {PASSWORD}".encode())
            yield session

    @contextlib.contextmanager
    def posting(self):
        """A session whose posts can be read once it has ended."""
        with self.session() as session:
            yield session
        for post in (self.home / "incoming").iterdir():
            self.run("sm", "-s", input=post.read_bytes())
            post.unlink()
        self.run("makehistory", "-s", "10000")

    @property
    def env(self):
        return {"INNCONF": f"{self.home}/inn.conf", "LD_LIBRARY_PATH": str(self.programs.parent)}

    def run(self, program, *arguments, input=b""):
        subprocess.run([self.programs / program, *arguments], input=input, env=self.env, check=True)


@contextlib.contextmanager
def running_inn():
    with tempfile.TemporaryDirectory(prefix="inn-") as home:
        inn = Inn(_find_programs(), Path(home), _free_port())
        _configure(inn)
        inn.run("makehistory", "-O", "-s", "10000")  # an empty history and overview
        command = [inn.programs / "nnrpd", "-D", "-f", "-4", "127.0.0.1", "-p", str(inn.port)]
        server = subprocess.Popen(command, env=inn.env, process_group=0)
        try:
            _wait_until_listening(inn, server)
            yield inn
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # it forks for each connection
            server.wait()


def _find_programs():
    nnrpd = shutil.which("nnrpd", path=f"{sys.prefix}/inn/usr/lib/news/bin") or shutil.which("nnrpd")
    assert nnrpd, "INN is missing: scripts/test fetches it."
    return Path(nnrpd).resolve().parent


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _configure(inn):
    home, programs = inn.home, inn.programs
    folders = "archive articles db etc filter http log outgoing overview run spool tmp"
    settings = {
        **{f"path{name}": home for name in folders.split()},
        "pathincoming": home / "incoming",
        "pathnews": programs.parent,
        "pathbin": programs,
        "domain": "example.com",
        "pathhost": "news.example.com",
        "spoolfirst": True,  # posts wait in incoming/
        "runasuser": pwd.getpwuid(os.getuid()).pw_name,
        "runasgroup": grp.getgrgid(os.getgid()).gr_name,
        "mta": "/bin/true %s",
        "hismethod": "hisv6",
        "ovmethod": "tradindexed",
        "storeonxref": False,
        "nnrpdloadlimit": 0,  # or a busy machine turns readers away
    }
    files = {
        "inn.conf": "".join(
            f"{name}: {json.dumps(value, default=str, ensure_ascii=False)}\n"
            for name, value in settings.items()
        ),
        "active": f"{GROUP} 0000000000 0000000001 y\n",
        "storage.conf": "method timehash {\n newsgroups: *\n class: 0\n}\n",
        "passwords": f"{USER}:{PASSWORD_HASH}\n",
        "readers.conf": (
            f'auth local {{\n hosts: *\n auth: "ckpasswd -f {home}/passwords"\n}}\n'
            f"access members {{\n users: {USER}\n newsgroups: *\n}}\n"
        ),
    }
    (home / "incoming").mkdir()
    for name, text in files.items():
        (home / name).write_text(text)


def _wait_until_listening(inn, server):
    deadline = time.monotonic() + TIMEOUT
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), inn.session(login=False) as session:
            assert session.greeting.startswith("20"), session.greeting
            return
        time.sleep(0.05)
    raise AssertionError("INN did not start; its reason is on stderr or in the system log.")
