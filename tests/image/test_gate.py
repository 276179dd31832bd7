"""The gate, on the real image and on broken ones that are made from it."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from gate import CHECKOUT
from gate.required import REQUIRED, REST

pytestmark = pytest.mark.timeout(3000)  # the gate's own deadline comes first

# Run in the image as root. With `reinstall`, it is as if the wheel had been built that way.
EDIT = """
import base64, compileall, hashlib, importlib.metadata, sys
name, old, new, reinstall = sys.argv[1:]
nooklet = importlib.metadata.distribution("nooklet")
path = nooklet.locate_file(name)
before = path.read_bytes()
assert before.count(old.encode()) == 1, f"{name} no longer has {old!r} exactly once"
path.write_bytes(after := before.replace(old.encode(), new.encode()))
if reinstall:
    was, now = (base64.urlsafe_b64encode(hashlib.sha256(each).digest())[:-1] for each in (before, after))
    [record] = [file.locate() for file in nooklet.files if file.name == "RECORD"]
    record.write_bytes(record.read_bytes().replace(was, now))
    assert compileall.compile_file(path, force=True, quiet=1)
"""
ARTICLES = "nooklet/usenet/nntp/connection.py"
LINE = '    data, name = reply.data, tidy_name(reply.file_name or "")\n'  # the first test comes here
HANG = (ARTICLES, LINE, "    __import__('time').sleep(9999)\n")
LOOK_AROUND = f"""\
    import json, os, socket
    raise ValueError("seen: " + json.dumps({{
        "user": os.getuid(),
        "network": [name for _, name in socket.if_nameindex()],
        "settings": [name for name in os.environ if name.startswith(("NOOKLET", "DOWNLOAD", "TMPDIR"))],
        "checkout": os.path.exists({str(CHECKOUT / "nooklet")!r}) or os.path.exists("nooklet"),
        "writable": [
            path
            for path in ("/", "/data", "/media", "/gate", "/gate-packages", __file__, "/tmp")
            if os.path.exists(path) and not os.statvfs(path).f_flag & os.ST_RDONLY
        ],
    }}))
"""
ISOLATED = {"user": 65534, "network": ["lo"], "settings": [], "checkout": False, "writable": ["/tmp"]}


class Gate:
    """Each run gets settings that must not reach the tests, and has to leave nothing behind."""

    def __init__(self, engine, folder):
        self.engine, self.reports, self.scratch = engine, folder / "reports", folder / "scratch"
        self.scratch.mkdir()

    @contextlib.contextmanager
    def started(self, *arguments):
        live = {
            "NOOKLET_DATA_DIR": "/live",
            "NOOKLET_USENET_SERVERS": "nonsense",
            "PYTHONPATH": str(CHECKOUT),
        }
        command = [sys.executable, "-S", "-m", "gate", "--reports", self.reports, *arguments]
        environment = os.environ | live | {"TMPDIR": str(self.scratch)}
        with subprocess.Popen(
            command, cwd=CHECKOUT, env=environment, stdout=subprocess.PIPE, text=True
        ) as process:
            yield process
            self.said = process.stdout.read()
        print(self.said)
        self.report = json.loads((self.reports / "gate.json").read_text())
        self.block = self.report["block"]
        failures = ElementTree.parse(self.reports / "junit.xml").findall(".//failure")
        assert (process.returncode, bool(failures)) == ((1, True) if self.block else (0, False))
        assert os.listdir(self.scratch) == []

    def run(self, *arguments):
        """scripts/test runs the rest, and twice would take too long."""
        with self.started("--required-only", *arguments):
            pass

    def on(self, image, *options):
        self.run("--image", image, "--engine", self.engine.name, *options)

    def seen(self):
        return json.loads(re.search(r"ValueError: seen: (.*)", self.block["detail"])[1])

    def passed(self, group):
        counts = self.report["groups"][group]
        return 0 < counts["passed"] == counts["collected"]


@pytest.fixture
def gate(engine, tmp_path):
    return Gate(engine, tmp_path)


@pytest.fixture
def broken(engine, image, tmp_path):
    """Makes an image that differs by one edit."""
    made = []

    def make(name, old, new, *, reinstall=True):
        (context := tmp_path / "context").mkdir()
        edit = json.dumps(["python3", "-c", EDIT, name, old, new, "yes" if reinstall else ""])
        (context / "Dockerfile").write_text(f"FROM {base}\nUSER 0\nRUN {edit}\n")
        made.append(tag := f"localhost/nooklet-broken:{os.getpid()}")
        engine.build("--no-cache", "--tag", tag, context)
        return tag

    engine("tag", image, base := f"localhost/nooklet-unbroken:{os.getpid()}")  # FROM takes no bare id
    yield make
    left = [each for tag in made for each in engine("ps", "-aq", f"--filter=ancestor={tag}").stdout.split()]
    engine("rmi", *made, base, check=False)
    assert left == []


def test_drifted_source_is_blocked_before_any_test(gate, broken):
    gate.on(broken("nooklet/address.py", "127.0.0.1:42021", "0.0.0.0:42021", reinstall=False))

    assert (gate.block["check"], gate.block["detail"]) == ("drift", "changed: nooklet/address.py")
    assert gate.report["tests"] == []


def test_source_that_matches_its_record_but_not_the_revision_is_blocked(gate, broken):
    gate.on(broken("nooklet/address.py", "127.0.0.1:42021", "0.0.0.0:42021"), "--revision", "HEAD")

    assert "BLOCKED (drift): The installed files differ from revision HEAD" in gate.said
    assert "changed: nooklet/address.py" in gate.block["detail"]


def test_a_monitor_that_misses_a_dead_worker_is_blocked(gate, broken):
    gate.on(broken("nooklet/actors/liveness/rules.py", "if worker.condition is Condition.DEAD:", "if False:"))

    assert gate.block["check"] == "dead-worker detection"
    assert "::test_a_dead_worker_fails_at_the_next_check" in gate.block["reason"]


def test_a_cleanup_that_deletes_without_proof_is_blocked(gate, broken):
    proof = "self._cache.sha256(copy) == self._cache.sha256(file)"

    gate.on(broken("nooklet/library/cleanup/checker.py", proof, "True"))

    assert gate.block["check"] == "cleanup safety"
    assert "::test_a_video_needs_the_same_bytes" in gate.block["reason"]


def test_a_hang_is_blocked_and_shown(gate, broken):
    gate.on(broken(*HANG), "--test-timeout", "8")

    assert (gate.block["check"], "test_sabctools.py" in gate.block["reason"]) == ("timeout", True)
    assert "in article_from_reply" in gate.block["detail"]


def test_a_whole_run_takes_in_the_rest_and_leaves_no_container_when_interrupted(gate, broken):
    with gate.started("--image", broken(*HANG), "--engine", gate.engine.name) as process:
        assert any(line.startswith("Running") for line in process.stdout)
        process.send_signal(signal.SIGINT)

    assert gate.block["check"] == "interrupted"
    assert gate.report["groups"][REST]["collected"] > 0


def test_an_image_runs_in_isolation(gate, broken):
    gate.on(broken(ARTICLES, LINE, LOOK_AROUND))

    assert (gate.block["check"], gate.seen()) == ("contracts", ISOLATED)


def test_a_wheel_is_judged_by_its_own_code_in_isolation(gate, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(CHECKOUT / "nooklet", source / "nooklet")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    (source / ARTICLES).write_text((source / ARTICLES).read_text().replace(LINE, LOOK_AROUND))
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target=wheel"], cwd=source, check=True)

    gate.run("--wheel", *source.glob("dist/*.whl"))

    assert (gate.block["check"], gate.seen()) == ("contracts", ISOLATED)
    [origin] = gate.report["imports"]
    assert origin.startswith(str(gate.scratch))


def test_the_good_image_passes(gate, image):
    gate.on(image)

    assert gate.block is None, gate.said
    assert all(map(gate.passed, REQUIRED))
    assert gate.said.endswith("Only the required tests ran.\n")
    [(origin, programs)] = gate.report["imports"].items()
    assert origin.startswith("/opt/nooklet/")
    assert {"pytest", "nooklet", "nooklet.actors.pool.process"} <= set(programs)
    tests = [each["test"] for each in gate.report["tests"]]
    assert len(tests) == len(set(tests))
