import hashlib
import json
import re
from pathlib import Path

import httpx
import pytest

from nooklet import __version__
from scripts.bootstrap.environment import ROOT
from tests.image.containers import CONFINED, GID, UID, Installation, eventually
from tests.support.archives import make_rar
from tests.support.package_index import PackageIndex
from tests.support.world import API_KEY

pytestmark = pytest.mark.timeout(300)


@pytest.fixture
def installation(engine, image):
    yield (installation := Installation(engine, image))
    installation.remove()


@pytest.fixture(scope="module")
def container(engine, image):
    """For the tests that leave it as they found it."""
    installation = Installation(engine, image)
    try:
        yield installation.start("--env=NOOKLET_UMASK=002", "--env=TZ=Asia/Kathmandu")
    finally:
        installation.remove()


def test_it_holds_the_checkouts_source_and_its_bytecode(container):
    package = container.execute("python", "-c", "import nooklet; print(*nooklet.__path__)").strip()
    listing = container.execute("find", package, "-type", "f", "-exec", "sha256sum", "{}", "+")
    found = {Path(line[66:]).relative_to(package): line[:64] for line in listing.splitlines()}
    source = {
        path.relative_to(ROOT / "nooklet"): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in (ROOT / "nooklet").rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert {path: digest for path, digest in found.items() if path.suffix != ".pyc"} == source
    # Stale bytecode would be compiled again by each worker, and never saved.
    tracing = container.engine("exec", container.name, "python", "-v", "-c", "import nooklet.app").stderr
    assert re.search(rf"code object from '{package}/__pycache__/app\.", tracing)
    assert not re.findall(r"code object from /\S+\.py$", tracing, re.M)


def test_the_demo_passes_with_no_network_and_a_read_only_root(engine, image):
    assert "files match what was posted" in engine.run("--rm", *CONFINED, image, "demo", "--check").stdout


def test_arguments_go_to_nooklet(engine, image):
    assert engine.run("--rm", image, "--version").stdout == f"nooklet {__version__}\n"


def test_it_is_not_root_unless_told_and_cannot_change_its_own_code(engine, image):
    script = "id -u; id -g; find /opt/nooklet -writable"
    assert engine.run("--rm", "--entrypoint=sh", image, "-c", script).stdout.split() == ["1000", "1000"]


def test_doctor_misses_only_a_news_server(container):
    report = container.execute("nooklet", "doctor", check=False)
    assert re.findall(r"FAULT (.*?):", report) == ["No news server is set up"]
    for program in ("par2", "unrar", "7zz", "ffmpeg", "ffprobe"):
        assert f"{program} is at /usr/bin/{program}" in report
    assert re.search(r"ok +Deno \d", report)


def test_files_get_the_users_ids_and_umask(container):
    container.execute("nooklet", "doctor", check=False)  # it makes the library's folders
    rights = container.execute(
        "stat", "--format=%u:%g %a", "/downloads/work", "/media/TV", "/data/secret.key"
    )
    assert rights.splitlines() == [f"{UID}:{GID} {mode}" for mode in (775, 775, 600)]


def test_it_knows_the_time_zones(container):
    assert container.execute("date", "+%z") == "+0545\n"


def test_it_listens_everywhere_and_prints_a_link_that_opens(container):
    assert " 00000000:A425 " in container.execute("cat", "/proc/net/tcp")
    link = re.compile(r"Create the administrator: http://127\.0\.0\.1:42021(/\S+)")
    path = eventually(lambda: link.search(container.log))[1]
    assert 'type="password"' in container.ask("GET", path)


def test_a_damaged_rar_is_repaired_and_imported_from_one_volume_to_another(installation, world):
    film = world.film(pack=lambda files: make_rar("film", files, level=3), par2=True)
    world.provider.missing.add(film.ids[4])
    variables = ("NOOKLET_BIND", "NOOKLET_API_KEY", "NOOKLET_USENET_SERVERS")
    container = installation.start(
        *(f"--env={name}={world.environment[name]}" for name in variables), network="host"
    )
    url = f"{container.address()}/api/downloads"
    with httpx.Client(headers={"X-Api-Key": API_KEY}, timeout=None, trust_env=False) as api:
        api.post(url, files={"nzb": (f"{film.name}.nzb", film.nzb)}).raise_for_status()
        [ended] = eventually(lambda: api.get(f"{url}/history").json()["items"])
    assert ended["status"] == "completed", ended

    files = ("-type", "f", "-not", "-name", ".nooklet-drive")
    found = container.execute("find", "/media", *files, "-exec", "sha256sum", "{}", "+")
    place = "/media/Movies/Heron Lake (2020)/Heron Lake (2020).mkv"
    assert found == f"{hashlib.sha256(film.content).hexdigest()}  {place}\n", container.log


def test_an_orphan_is_reaped(container):
    orphan = container.execute("sh", "-c", "sleep 1000 >/dev/null 2>&1 & echo $!").strip()
    assert "\nPPid:\t1\n" in container.execute("cat", f"/proc/{orphan}/status")
    container.execute("sh", "-c", f"kill {orphan}")
    eventually(lambda: orphan not in container.execute("ls", "/proc").split())


def test_it_is_unhealthy_while_the_daemon_is_frozen(installation):
    container = installation.start("--health-interval=1s")
    eventually(lambda: container.health() == "healthy")
    commands = container.execute("sh", "-c", "grep -lsa '/nooklet.serv[e]' /proc/[0-9]*/cmdline", check=False)
    daemon = min(map(int, re.findall(r"\d+", commands)))  # a child has its name until it starts

    container.execute("sh", "-c", f"kill -STOP {daemon}")
    eventually(lambda: container.health() == "unhealthy")
    assert any("did not answer" in check["Output"] for check in container.state["Health"]["Log"])

    container.execute("sh", "-c", f"kill -CONT {daemon}")
    eventually(lambda: container.health() == "healthy")


def test_it_stops_cleanly_and_its_data_outlives_it(engine, installation):
    first = installation.start()
    first.ask("PATCH", "/api/preferences", {"speed_limit": 123_456})
    engine("stop", "-t", "120", first.name)
    assert first.state["ExitCode"] == 0, first.log
    engine("rm", first.name)

    assert json.loads(installation.start().ask("GET", "/api/preferences"))["speed_limit"] == 123_456


def test_yt_dlp_updates_under_a_read_only_root(installation, tmp_path):
    (index := tmp_path / "index").mkdir()
    packaged = "import sysconfig; __path__.append(sysconfig.get_path('purelib') + '/yt_dlp')"
    PackageIndex(index).release("2099.1.1", prologue=packaged)
    pip = ("--env=PIP_NO_INDEX=1", "--env=PIP_FIND_LINKS=/index/yt-dlp", f"--volume={index}:/index:ro,z")
    container = installation.start(*pip)
    assert json.loads(container.ask("POST", "/api/youtube/tools/update"))["version"] == "2099.1.1"
