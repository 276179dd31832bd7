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
from tests.support.monitor_harness import Job, hang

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
async def test_a_hang_shows_before_a_silent_process_would_be_replaced(autojump_clock, liveness, phase):
    patient = Patient()
    async with liveness.running():
        await trio.sleep(phase)
        await liveness.supervisor.start(ChildSpec("ill", patient.run))
        patient.hung = True
        assert await liveness.after(14) == []
        assert await liveness.after(2) == ILL
        assert await liveness.during(MINUTE) == {*ILL}
        patient.hung = False
        assert await liveness.after(20) == []
    assert liveness.heard == ["unhealthy", "healthy again"]


async def test_a_dead_worker_fails_at_the_next_check_and_its_error_is_only_a_detail(autojump_clock, liveness):
    async with liveness.running():
        await liveness.supervisor.start(ChildSpec("ill", Patient(0).run, RestartPolicy(budget=0)))
        assert await liveness.after(11) == ILL
        finding = liveness.finding("worker:ill")
        assert ("Heron" in finding.reason, "Heron" in finding.detail) == (False, True)


async def test_a_passing_worker_is_listed_only_while_it_fails(autojump_clock, liveness):
    patient = Patient()
    async with liveness.running():
        await liveness.supervisor.start(ChildSpec("ill", patient.run, RestartPolicy(permanent=False)))
        await trio.sleep(11)
        assert "worker:ill" not in [finding.name for finding in liveness.monitor.findings()]
        patient.hung = True
        assert await liveness.after(20) == ILL


async def test_a_handler_that_fails_one_message_after_another_is_a_crash_loop(autojump_clock, liveness):
    async with liveness.running():
        for expected in ([], [], ["worker:one"]):
            await liveness.send(Job(seconds=-1))  # which its handler cannot take
            assert await liveness.after(MINUTE) == expected
        assert await liveness.after(5 * MINUTE) == []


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


async def test_a_worker_answers_for_its_process_once_that_has_started(autojump_clock, liveness):
    async with liveness.running(ill=employer(streams := [])):
        assert await liveness.during(50) == set()
        await streams[0].send_all(codec.HEARTBEAT_FRAME)
        assert (await liveness.after(14), await liveness.after(2)) == ([], ILL)
        assert (await liveness.after(20), len(streams)) == ([], 2)


async def test_a_rare_crash_is_healthy(autojump_clock, liveness):
    async with liveness.running(ill=Patient(16 * MINUTE).run):
        assert await liveness.during(55 * MINUTE) == set()
        assert liveness.supervisor.children["ill"].crashes == 3


async def test_a_slow_crash_loop_lasts_across_restarts_until_the_worker_has_stayed_up(
    autojump_clock, liveness
):
    patient = Patient(2 * MINUTE)  # too slow to spend the supervisor's budget
    for expected in ([], [], ILL):
        async with liveness.running(ill=patient.run):
            assert await liveness.after(3 * MINUTE) == expected
    async with liveness.running(ill=patient.run):
        assert all([await liveness.after(30) == ILL for _ in range(21)])
    await trio.sleep(DAY)
    async with liveness.running(ill=Patient().run):
        assert await liveness.after(0) == await liveness.after(4 * MINUTE) == ILL
        assert await liveness.after(1.5 * MINUTE) == []
    assert liveness.heard == ["unhealthy", "healthy again"]


@pytest.mark.parametrize("fate", ["stuck", "crashing"])
async def test_a_monitor_that_stops_checking_is_unhealthy(autojump_clock, liveness, monkeypatch, fate):
    async def read_all(*_):
        if fate == "stuck":
            await trio.sleep_forever()
        raise apsw.CorruptError("malformed")

    async with liveness.running():
        monkeypatch.setattr(BacklogReader, "read_all", read_all)
        assert await liveness.after(29) == []
        assert await liveness.after(2) == ["monitor"]


async def test_a_full_disk_is_unhealthy_until_a_write_works_and_both_are_told(autojump_clock, liveness):
    def fill(tx):
        health.save(tx, {}, ["x" * 100_000])

    def refuse(*_):
        raise apsw.FullError("database or disk is full")

    async with liveness.running():
        writer = liveness.database._writer
        writer.pragma("max_page_count", writer.pragma("page_count"))
        with pytest.raises(InfrastructureFault):
            await liveness.database.write(fill)
        writer.set_exec_trace(lambda _, sql, __: refuse() if "INSERT" in sql else True)
        assert await liveness.after(11) == await liveness.after(MINUTE) == ["database"]
        assert ("disk is full" in liveness.finding("database").detail, liveness.heard) == (True, [])
        writer.set_exec_trace(None)
        assert await liveness.after(30) == []
    assert liveness.heard == ["unhealthy", "healthy again"]


async def test_a_write_that_hangs_is_unhealthy(autojump_clock, liveness, monkeypatch):
    async with liveness.running():
        await trio.sleep(1)
        with monkeypatch.context() as patch:
            patch.setattr(liveness.database, "_commit", hang)
            assert await liveness.after(40) == ["database"]
