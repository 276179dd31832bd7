import os
import signal

import psutil
import pytest
import trio
import trio.testing

from nooklet.runtime import codec, heartbeat
from nooklet.runtime.heartbeat import Heartbeat
from nooklet.runtime.link import LinkBroken, ProcessLink, spawn
from tests.support.daemon import is_running
from tests.support.world import eventually

ECHO = """
import os, subprocess
from nooklet.runtime.child import ParentLink

parent = ParentLink()
print("a stray line must not garble the link", flush=True)
parent.send([os.getpid(), subprocess.Popen(["sleep", "600"]).pid])
parent.send(sorted(name for name in os.environ if name.startswith("NOOKLET_")))
while True:
    parent.send(parent.receive(bytes))
"""


@pytest.fixture(autouse=True)
def echo_module(tmp_path, monkeypatch):
    (tmp_path / "echo.py").write_text(ECHO)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("NOOKLET_API_KEY", "not for children")


async def test_messages_cross_whole_and_leaving_kills_the_child_and_its_children():
    async with spawn("echo") as link:
        family = [psutil.Process(pid) for pid in await link.receive(list[int])]
        assert await link.receive(list[str]) == []
        for message in (b"", os.urandom(3_000_000)):
            await link.send(message)
            assert await link.receive(bytes) == message

    await eventually(lambda: not any(map(is_running, family)))


@pytest.mark.parametrize(("blow", "said"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "silent")])
async def test_a_dead_or_frozen_child_breaks_the_link(blow, said, monkeypatch):
    async with spawn("echo") as link:
        family = [psutil.Process(pid) for pid in await link.receive(list[int])]
        monkeypatch.setattr(heartbeat, "TIMEOUT", 1)
        await link.receive(list[str])
        family[0].send_signal(blow)
        with pytest.raises(LinkBroken, match=said):
            await link.receive(bytes)

    await eventually(lambda: not any(map(is_running, family)))


async def test_beats_that_came_while_this_process_was_frozen_count(autojump_clock):
    theirs, ours = trio.testing.memory_stream_one_way_pair()

    async def thaw():
        await trio.testing.wait_all_tasks_blocked()
        autojump_clock.jump(60)
        await trio.testing.wait_all_tasks_blocked()  # the deadline is seen before the pipe
        await theirs.send_all(codec.pack_frame("here"))

    await theirs.send_all(codec.HEARTBEAT_FRAME)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(thaw)
        assert await ProcessLink(ours, None, Heartbeat()).receive(str) == "here"
