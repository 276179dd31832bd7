"""`/metrics`, in Prometheus's text format. Labels are Nooklet's own words, so none needs escaping."""

import time
from collections.abc import Iterator, Mapping

from quart import Blueprint, Response

from nooklet import __version__
from nooklet.runtime import mailbox
from nooklet.store import downloads, traffic
from nooklet.store.health import BacklogWatch
from nooklet.store.youtube import downloads as videos
from nooklet.web import access
from nooklet.web.context import application

routes = Blueprint("metrics", __name__)

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@routes.get("/metrics")
@access.accepts_bearer_token
async def metrics() -> Response:
    return Response("".join([*_of_health(), *await _of_work()]), content_type=_CONTENT_TYPE)


def _of_health() -> Iterator[str]:
    monitor, children = application().monitor, application().supervisor.children
    # A series for each request's coordinator would pile up for ever.
    lasting = {name: child for name, child in children.items() if child.spec.restart.permanent}
    findings = monitor.findings()
    checks = {each.name: each.ok for each in findings}
    waiting = {each.name: each.waiting for each in monitor.backlogs}
    still = {name: monitor.watches.get(name, BacklogWatch()).seconds for name in waiting}
    crashes = {name: child.crashes for name, child in lasting.items()}
    yield _family("nooklet_build_info", "The running version.", {__version__: 1}, "version")
    yield _single("nooklet_healthy", "1 while every check passes.", all(each.ok for each in findings))
    yield _family("nooklet_check_ok", "1 while this check passes.", checks, "check")
    yield _family("nooklet_backlog_waiting", "Work that could run, or is blocked.", waiting, "check")
    yield _family("nooklet_backlog_still_seconds", "Time with no progress, up to the limit.", still, "check")
    yield _family("nooklet_worker_crashes_total", "Crashes since the daemon started.", crashes, "worker")
    yield _single("process_cpu_seconds_total", "CPU time of the main process.", time.process_time())


async def _of_work() -> list[str]:
    database = application().database
    depths, buried, usenet, youtube, received = await database.read(
        lambda db: (
            mailbox.depths(db),
            mailbox.count_dead_letters(db),
            downloads.open_by_state(db),
            videos.open_by_state(db),
            traffic.total(db),
        )
    )
    depths = {lane: depths.get(lane, 0) for lane in database.router.lane_states}
    speed = sum(live.speed for live in application().live_status.live.values())
    return [
        _family("nooklet_mailbox_messages", "Messages, due or not.", depths, "lane"),
        _single("nooklet_dead_letters", "Messages that failed every attempt.", buried),
        _family("nooklet_usenet_downloads", "Open Usenet downloads.", usenet, "state"),
        _family("nooklet_youtube_downloads", "Open YouTube downloads.", youtube, "state"),
        _single("nooklet_usenet_received_bytes_total", "Bytes from all news servers.", received),
        _single("nooklet_usenet_speed_bytes_per_second", "The running transfer's speed.", speed),
    ]


def _single(name: str, about: str, value: float) -> str:
    return f"{_heading(name, about)}{name} {value:.15g}\n"


def _family(name: str, about: str, values: Mapping[str, float], label: str) -> str:
    samples = (f'{name}{{{label}="{key}"}} {value:.15g}\n' for key, value in values.items())
    return _heading(name, about) + "".join(samples)


def _heading(name: str, about: str) -> str:
    return f"# HELP {name} {about}\n# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}\n"
