"""`/metrics`: Nooklet's health and work, for Prometheus."""

import time
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import NamedTuple

import trio
from quart import Blueprint, Response

from nooklet import __version__
from nooklet.runtime import mailbox
from nooklet.store import downloads, quotas
from nooklet.store.health import BacklogWatch
from nooklet.store.youtube import downloads as videos
from nooklet.web import access
from nooklet.web.access import application

routes = Blueprint("metrics", __name__)

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Metric(NamedTuple):
    """A gauge, or a counter if its name ends in `_total`."""

    name: str
    help: str
    value: float | Mapping[str, float]  # a mapping has a value for each value of the label
    label: str = ""


@routes.get("/metrics")
@access.accepts_bearer_token
async def metrics() -> Response:
    found = [*_health_metrics(), *await _work_metrics()]
    return Response(await trio.to_thread.run_sync(_render, found), content_type=_CONTENT_TYPE)


def _health_metrics() -> Iterator[_Metric]:
    monitor, children = application().monitor, application().supervisor.children
    # A series for each request's coordinator would pile up for ever.
    permanent = {name: child for name, child in children.items() if child.spec.restart.permanent}
    findings = monitor.findings()
    checks = {each.name: each.ok for each in findings}
    waiting = {each.name: each.waiting for each in monitor.backlogs}
    stalled = {name: monitor.watches.get(name, BacklogWatch()).seconds for name in waiting}
    crashes = {name: child.crashes for name, child in permanent.items()}
    yield _Metric("nooklet_build_info", "The running version.", {__version__: 1}, "version")
    yield _Metric("nooklet_healthy", "1 while every check passes.", all(each.ok for each in findings))
    yield _Metric("nooklet_check_ok", "1 while this check passes.", checks, "check")
    yield _Metric("nooklet_backlog_waiting", "Work that could run, or is blocked.", waiting, "check")
    yield _Metric(
        "nooklet_backlog_still_seconds", "Time with no progress, up to the limit.", stalled, "check"
    )
    yield _Metric("nooklet_worker_crashes_total", "Crashes since the daemon started.", crashes, "worker")
    yield _Metric("process_cpu_seconds_total", "CPU time of the main process.", time.process_time())


async def _work_metrics() -> list[_Metric]:
    database = application().database
    depths, dead_letters, usenet, youtube, received = await database.read(
        lambda db: (
            mailbox.depths(db),
            mailbox.count_dead_letters(db),
            downloads.open_by_state(db),
            videos.open_by_state(db),
            quotas.total_traffic(db),
        )
    )
    depths = {lane: depths.get(lane, 0) for lane in database.router.lane_states}
    speed = sum(live.speed for live in application().live_status.downloads.values())
    return [
        _Metric("nooklet_mailbox_messages", "Messages, due or not.", depths, "lane"),
        _Metric("nooklet_dead_letters", "Messages that failed every attempt.", dead_letters),
        _Metric("nooklet_usenet_downloads", "Open Usenet downloads.", usenet, "state"),
        _Metric("nooklet_youtube_downloads", "Open YouTube downloads.", youtube, "state"),
        _Metric("nooklet_usenet_received_bytes_total", "Bytes from all news servers.", received),
        _Metric("nooklet_usenet_speed_bytes_per_second", "The running transfer's speed.", speed),
    ]


def _render(metrics: list[_Metric]) -> bytes:
    """Write the metrics as text. It blocks, as it imports the library only once someone scrapes them."""
    from prometheus_client import generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    families = []
    for name, help_text, value, label in metrics:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        families.append(family := kind(name, help_text, labels=[label] if label else []))
        for key, number in value.items() if isinstance(value, Mapping) else [("", value)]:
            family.add_metric([key] if label else [], number)
    return generate_latest(SimpleNamespace(collect=lambda: families))
