import json
import re
import subprocess
import sys

import pytest

from nooklet.actors.liveness.backlogs import BacklogReader
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import load_settings
from nooklet.supervisor import ChildSpec, RestartPolicy
from tests.support.folders import files_in
from tests.support.listeners import Listener
from tests.support.monitor_harness import hang
from tests.support.web import serving
from tests.support.world import API_KEY, eventually

KUMA = "/api/health/kuma"
TOKEN = "t0kenOfTheMonitor"


@pytest.fixture
def kuma():
    with Listener("kuma") as kuma:
        kuma.push_url = f"{kuma.url}/api/push/{TOKEN}?status=up&msg=OK&ping=&via=gate"
        yield kuma


async def crash(pulse):
    raise RuntimeError("/private/Heron.Lake.mkv")


async def test_only_an_administrator_reads_a_faults_details(world):
    world.environment["NOOKLET_HEALTH_INTERVAL"] = "0.1"
    async with serving(world) as site:
        robin = await site.user()
        await site.app.supervisor.start(ChildSpec("flaky", crash, RestartPolicy(budget=0)))
        async with site.websocket(robin, "/ws/health") as feed:
            while (report := json.loads(await feed.get_message()))["status"] == "ok":
                pass
        [fault] = [check for check in report["checks"] if not check["ok"]]
        assert (fault["name"], bool(fault["remedy"]), report["kuma"]) == ("worker:flaky", True, None)
        for path in ("/api/health", "/api/health/report", "/health", "/metrics"):
            assert "Heron" not in (await robin.get(path)).text
        assert "Heron" in (await site.admin.get("/api/health/report")).text
        versions = (await robin.get("/api/health/versions")).json()["programs"]
        assert {"par2", "unrar", "7zz", "ffmpeg", "yt-dlp"} < versions.keys()
        assert all(re.search(r"\d\.\d", version) for version in versions.values()), versions


async def test_the_route_and_the_push_report_a_monitor_that_is_stuck(world, kuma, monkeypatch):
    world.environment |= {"NOOKLET_HEALTH_INTERVAL": "0.1", "NOOKLET_KUMA_PUSH_URL": kuma.push_url}
    monkeypatch.setattr("nooklet.actors.liveness.monitor._LEAST_TIMEOUT", 0)
    async with serving(world) as site:
        monkeypatch.setattr(BacklogReader, "read_all", hang)
        monkeypatch.setattr(site.app.database, "read", hang)
        await eventually(lambda: kuma.heard and "stopped checking" in kuma.heard[-1].query["msg"])
        assert (await site.admin.get("/api/health")).status_code == 503


async def test_a_push_url_is_tested_stored_encrypted_and_used_at_once_and_after_a_restart(world, kuma):
    async with serving(world) as site:
        for status, words in ((404, "no such push monitor"), (302, "302"), (200, "without its OK")):
            kuma.statuses.append(status)
            outcome = (await site.admin.post(f"{KUMA}/test", json={"url": kuma.push_url})).json()
            assert (outcome["ok"], words in outcome["finding"], TOKEN in str(outcome)) == (False, True, False)
        assert (await site.admin.post(f"{KUMA}/test", json={"url": kuma.push_url})).json()["ok"]
        assert (await site.admin.put(KUMA, json={"url": "kuma.lan"})).status_code == 422

        kuma.heard.clear()
        kuma.statuses.append(500)
        assert TOKEN not in (await site.admin.put(KUMA, json={"url": kuma.push_url})).text
        await eventually(lambda: site.app.pusher.last_try.trouble)
        assert kuma.heard[0].query == {"via": "gate", "status": "up", "msg": "OK"}
        report = (await site.admin.get("/api/health/report")).json()
        assert (report["status"], "500" in report["kuma"]["last_try"]["trouble"]) == ("ok", True)
    assert not any(TOKEN.encode() in content for content in files_in(world.data).values())
    async with serving(world) as site:
        await eventually(lambda: len(kuma.heard) == 2)
        assert not (await site.admin.delete(KUMA)).json()["has_url"]


async def test_a_kuma_that_hangs_holds_up_no_check_and_the_variable_locks_the_url(world, kuma, tmp_path):
    (file := tmp_path / "kuma").write_text(f"{kuma.push_url}\n")
    world.environment |= {"NOOKLET_HEALTH_INTERVAL": "0.1", "NOOKLET_KUMA_PUSH_URL_FILE": str(file)}
    kuma.open.clear()
    async with serving(world) as site:
        await eventually(lambda: kuma.heard)
        await site.app.supervisor.start(ChildSpec("flaky", crash, RestartPolicy(budget=0)))
        await eventually(lambda: not all(each.ok for each in site.app.monitor.findings()))
        assert site.app.pusher.last_try.at is None
        assert (await site.admin.delete(KUMA)).status_code == 409


async def test_metrics_take_any_key_as_a_bearer_token_and_no_other_route_does(world):
    async with serving(world) as site:
        await site.app.queue.set_paused(0, paused=True, by=1, is_admin=True)
        await site.app.queue.add(world.submission(world.film()))
        prometheus = site.client({"Authorization": f"Bearer {await site.key_of(await site.user())}"})
        lines = (await prometheus.get("/metrics")).text.splitlines()
        assert {"nooklet_healthy 1.0", 'nooklet_usenet_downloads{state="queued"} 1.0'} < set(lines)
        sample = r'# (HELP \w+ .+|TYPE \w+ (gauge|counter))|\w+(\{\w+="[\w:.-]+"\})? [\d.e+-]+'
        assert [line for line in lines if not re.fullmatch(sample, line)] == []
        assert (await prometheus.get("/api/me")).status_code == 401
        for key, status in ((API_KEY, 200), ("wrong", 401), ("", 401)):
            reply = await site.stranger.get("/metrics", headers={"Authorization": f"Bearer {key}".strip()})
            assert reply.status_code == status


def test_the_daemon_starts_without_the_metrics_library():
    check = "import sys, nooklet.app, nooklet.web.server; sys.exit('prometheus_client' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("NOOKLET_HEALTH_INTERVAL", "0"),
        ("NOOKLET_HEALTH_INTERVAL", "nan"),
        ("NOOKLET_STALL_SECONDS", "15m"),
        ("NOOKLET_KUMA_PUSH_URL", "http://kuma.lan"),
        ("NOOKLET_KUMA_PUSH_URL", f"http://kuma.lan:port/api/push/{TOKEN}"),
    ],
)
def test_a_senseless_setting_is_named(variable, value):
    with pytest.raises(ConfigurationFault, match=variable) as refusal:
        load_settings({variable: value})
    assert TOKEN not in str(refusal.value)
