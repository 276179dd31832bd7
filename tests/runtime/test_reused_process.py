"""A worker process goes from order to order, and is replaced when it is not as good as new."""

import contextlib
import sys
from functools import partial

import psutil
import pytest
import trio

from nooklet.runtime import reused_process
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.link import LinkBroken
from nooklet.runtime.reused_process import ReusedProcess
from tests.support.daemon import is_running
from tests.support.world import eventually

WORKER = """
import os, subprocess, threading, time
from nooklet.runtime import child, logs, secret_cache

parent, kept = child.ParentLink(), []
derive = secret_cache.cached(str.upper)

def carry_out(order):
    answer = os.getpid()
    match order:
        case "grow":
            kept.append(b"x" * 2 * child.MAX_GROWTH)
        case "keep a file":
            kept.append(open(os.devnull))
        case "keep a thread":
            threading.Thread(target=time.sleep, args=(600,)).start()
        case "crash":
            raise RuntimeError
        case "hang":
            parent.send(subprocess.Popen(["sleep", "600"]).pid)
            time.sleep(600)
        case "use a password":
            answer = [answer, logs.redact("sesame"), derive.cache_info().currsize, logs.job.get()]
            logs.conceal("sesame"), derive("sesame"), logs.job.set("first")
    parent.send(answer)
    return order != "fail"

parent.serve(str, carry_out)
"""


@pytest.fixture(autouse=True)
def _worker_module(tmp_path, monkeypatch):
    (tmp_path / "reused_worker.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(reused_process, "_CHECK_INTERVAL", 0.02)
    monkeypatch.setattr(reused_process, "_AFTER_DEATH", Backoff(0.02))


def workers():
    def is_worker(process):
        with contextlib.suppress(psutil.Error):
            return "reused_worker" in process.cmdline()

    return [each.pid for each in psutil.Process().children() if is_worker(each)]


@contextlib.asynccontextmanager
async def kept_ready(is_expected=lambda: False):
    async def expects_order():
        return is_expected()

    process = ReusedProcess("reused_worker")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(process.keep_ready, expects_order, partial(trio.sleep, 0.02))
        yield process
        nursery.cancel_scope.cancel()
    assert not workers()


async def ask(process, order="nothing"):
    async with process.borrow() as link:
        await link.send(order)
        return await link.receive(int | list)


async def test_the_next_order_gets_the_same_process_with_nothing_of_the_last():
    async with kept_ready() as process:
        first, second = [await ask(process, "use a password") for _ in range(2)]
    assert first == second
    assert second[1:] == ["sesame", 0, None]


@pytest.mark.parametrize("order", ["grow", "keep a file", "keep a thread", "fail"])
async def test_one_that_is_not_as_good_as_new_is_replaced(order):
    async with kept_ready() as process:
        worn = await ask(process, order)
        assert not workers()
        assert await ask(process) != worn


def has_closed_its_pipes(process):
    """A killed process keeps them until its last thread has ended."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
    except psutil.NoSuchProcess:
        return True


async def test_a_crash_reaches_its_own_order_and_a_death_between_two_reaches_none():
    async with kept_ready() as process:
        with pytest.raises(LinkBroken):
            await ask(process, "crash")
        (idle := psutil.Process(await ask(process))).kill()
        await eventually(lambda: has_closed_its_pipes(idle))
        assert await ask(process) != idle.pid


async def test_a_slow_order_holds_up_no_other_and_cancelling_it_kills_its_tools():
    async with kept_ready() as process:
        with trio.CancelScope() as slow:
            async with process.borrow() as link:
                await link.send("hang")
                tool = psutil.Process(await link.receive(int))
                other = await ask(process)
                slow.cancel()
                await trio.sleep_forever()
        assert workers() == [other]
        await eventually(lambda: not is_running(tool))


async def test_quick_orders_that_come_together_share_one_process(monkeypatch):
    monkeypatch.setattr(reused_process, "WAIT_FOR_BUSY", 60)
    answers = []

    async def note(process):
        answers.append(await ask(process))

    async with kept_ready() as process, trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(note, process)
    assert answers == answers[:1] * 3


async def test_it_is_there_for_as_long_as_an_order_is_expected(monkeypatch):
    monkeypatch.setattr(reused_process, "IDLE_SECONDS", 0)
    is_expected = False
    async with kept_ready(lambda: is_expected) as process:
        await trio.sleep(0.1)
        assert not workers()

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "executable", "/no/python")
            is_expected = True
            await trio.sleep(0.1)
        [first] = await eventually(workers)
        psutil.Process(first).kill()
        [second] = await eventually(lambda: set(workers()) - {first})
        await trio.sleep(0.1)
        assert await ask(process) == second

        is_expected = False
        await eventually(lambda: not workers())
