import contextlib

import apsw
import pytest
import trio
import trio.testing

from nooklet.actors.liveness.backlogs import BacklogReader
from nooklet.runtime import codec, heartbeat
from nooklet.runtime.clock import DAY, MINUTE
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.link import LinkBroken, ProcessLink
from nooklet.store import health
from nooklet.supervisor import ChildSpec, RestartPolicy
from tests.support.ward import Job, hang

ILL = ["worker:ill"]


class Patient:
    """It crashes `lasts` seconds after each start, and beats until it is `hung`."""

    def __init__(self, lasts=float("inf")):
        self.lasts, self.hung = lasts, False

    async def run(self, pulse):
        with trio.move_on_after(self.lasts):
            while True:
                if not self.hung:
                    pulse.beat()
                await trio.sleep(heartbeat.INTERVAL)
        raise RuntimeError("/private/Heron.Lake.mkv")


@pytest.mark.parametrize("phase", [1, 4, 6, 9.9])
async def test_a_hang_shows_before_a_silent_process_would_be_replaced(autojump_clock, ward, phase):
    patient = Patient()
    async with ward.running():
        await trio.sleep(phase)
        await ward.supervisor.start(ChildSpec("ill", patient.run))
        patient.hung = True
        assert await ward.after(14) == []
        assert await ward.after(2) == ILL
        assert await ward.during(MINUTE) == {*ILL}
        patient.hung = False
        assert await ward.after(20) == []
    assert ward.heard == ["unhealthy", "healthy again"]


async def test_a_dead_worker_fails_at_the_next_check_and_its_error_is_only_a_detail(autojump_clock, ward):
    async with ward.running():
        await ward.supervisor.start(ChildSpec("ill", Patient(0).run, RestartPolicy(budget=0)))
        assert await ward.after(11) == ILL
        finding = ward.finding("worker:ill")
        assert ("Heron" in finding.reason, "Heron" in finding.detail) == (False, True)


async def test_a_passing_worker_is_listed_only_while_it_fails(autojump_clock, ward):
    patient = Patient()
    async with ward.running():
        await ward.supervisor.start(ChildSpec("ill", patient.run, RestartPolicy(permanent=False)))
        await trio.sleep(11)
        assert "worker:ill" not in [finding.name for finding in ward.monitor.findings()]
        patient.hung = True
        assert await ward.after(20) == ILL


async def test_a_handler_that_fails_one_message_after_another_is_a_crash_loop(autojump_clock, ward):
    async with ward.running():
        for expected in ([], [], ["worker:mill"]):
            await ward.send(Job(seconds=-1))  # which its handler cannot take
            assert await ward.after(MINUTE) == expected
        assert await ward.after(5 * MINUTE) == []


def employer(streams):
    """A worker that beats, and starts one process after another. The test plays each through its stream."""

    async def run(pulse):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(pulse.keep_beating)
            while True:
                theirs, ours = trio.testing.memory_stream_one_way_pair()
                streams.append(theirs)
                with contextlib.suppress(LinkBroken):
                    await ProcessLink(ours, None, heartbeat.Heartbeat(), pulse).receive(object)

    return run


async def test_a_worker_answers_for_its_process_once_that_has_started(autojump_clock, ward):
    async with ward.running(ill=employer(streams := [])):
        assert await ward.during(50) == set()
        await streams[0].send_all(codec.HEARTBEAT_FRAME)
        assert (await ward.after(14), await ward.after(2)) == ([], ILL)
        assert (await ward.after(20), len(streams)) == ([], 2)


async def test_a_rare_crash_is_healthy(autojump_clock, ward):
    async with ward.running(ill=Patient(16 * MINUTE).run):
        assert await ward.during(55 * MINUTE) == set()
        assert ward.supervisor.children["ill"].crashes == 3


async def test_a_slow_crash_loop_lasts_across_restarts_until_the_worker_has_stayed_up(autojump_clock, ward):
    patient = Patient(2 * MINUTE)  # too slow to spend the supervisor's budget
    for expected in ([], [], ILL):
        async with ward.running(ill=patient.run):
            assert await ward.after(3 * MINUTE) == expected
    async with ward.running(ill=patient.run):
        assert all([await ward.after(30) == ILL for _ in range(21)])
    await trio.sleep(DAY)
    async with ward.running(ill=Patient().run):
        assert await ward.after(0) == await ward.after(4 * MINUTE) == ILL
        assert await ward.after(1.5 * MINUTE) == []
    assert ward.heard == ["unhealthy", "healthy again"]


@pytest.mark.parametrize("fate", ["stuck", "crashing"])
async def test_a_monitor_that_stops_checking_is_unhealthy(autojump_clock, ward, monkeypatch, fate):
    async def read_all(*_):
        if fate == "stuck":
            await trio.sleep_forever()
        raise apsw.CorruptError("malformed")

    async with ward.running():
        monkeypatch.setattr(BacklogReader, "read_all", read_all)
        assert await ward.after(29) == []
        assert await ward.after(2) == ["monitor"]


async def test_a_full_disk_is_unhealthy_until_a_write_works_and_both_are_told(autojump_clock, ward):
    def fill(tx):
        health.save(tx, {}, ["x" * 100_000])

    def refuse(*_):
        raise apsw.FullError("database or disk is full")

    async with ward.running():
        writer = ward.database._writer
        writer.pragma("max_page_count", writer.pragma("page_count"))
        with pytest.raises(InfrastructureFault):
            await ward.database.write(fill)
        writer.set_exec_trace(lambda _, sql, __: refuse() if "INSERT" in sql else True)
        assert await ward.after(11) == await ward.after(MINUTE) == ["database"]
        assert ("disk is full" in ward.finding("database").detail, ward.heard) == (True, [])
        writer.set_exec_trace(None)
        assert await ward.after(30) == []
    assert ward.heard == ["unhealthy", "healthy again"]


async def test_a_write_that_hangs_is_unhealthy(autojump_clock, ward, monkeypatch):
    async with ward.running():
        await trio.sleep(1)
        with monkeypatch.context() as patch:
            patch.setattr(ward.database, "_commit", hang)
            assert await ward.after(40) == ["database"]
