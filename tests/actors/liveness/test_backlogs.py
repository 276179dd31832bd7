from types import SimpleNamespace

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.live_status import LiveStatus
from nooklet.actors.pool.protocol import JobReport
from nooklet.actors.queue.transfer import UsenetTransfer
from nooklet.releases.titles import FILM
from nooklet.runtime import progress
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.runtime.faults import Cause, InfrastructureFault
from nooklet.store import downloads
from nooklet.store.downloads import Download, DownloadState, SpaceShortage
from nooklet.usenet.manifest import TransferProgress
from nooklet.youtube.models import Obstacle
from tests.conftest import EPOCH
from tests.support.monitor_harness import Job, OtherJob, failing, failing_during, start_monitor
from tests.support.request_harness import HERON, RequestHarness
from tests.support.youtube import youtube_error

MAILBOX, USENET = ["mailbox:one"], ["backlog:usenet"]
DOWNLOAD = Download(id="d", user_id=1, name="Heron.Lake", position=1, total_bytes=9, added_at=0)


async def save(liveness, **fields):
    await liveness.database.write(lambda tx: downloads.save(tx, replace(DOWNLOAD, **fields)))


async def test_an_idle_monitor_writes_nothing_and_scans_no_table(autojump_clock, liveness):
    async with liveness.running():
        await liveness.send(Job(), after=DAY)
        writer, reader, queries = liveness.database._writer, liveness.database._readers[-1], {}
        changes = writer.total_changes()
        reader.set_exec_trace(lambda _, sql, values: queries.update({sql: values}) or True)
        await save(liveness, state=DownloadState.PAUSED)
        assert await liveness.during(20 * MINUTE) == set()
        assert writer.total_changes() == changes + 1
        plans = [
            step
            for sql, values in queries.items()
            if "SELECT" in sql
            for *_, step in writer.execute(f"EXPLAIN QUERY PLAN {sql}", values)
        ]
    assert len(plans) > 8
    assert [step for step in plans if step.startswith("SCAN") and "INDEX" not in step] == [
        "SCAN youtube_cooling"  # one row at most
    ]
    assert liveness.heard == []


async def test_a_hung_handler_is_a_stall_that_neither_other_messages_nor_restarts_hide(
    autojump_clock, liveness
):
    async with liveness.running():
        await liveness.send(Job())
        await liveness.send(Job(moves=True))
        assert await liveness.after(10 * MINUTE) == []
    await trio.sleep(DAY)
    async with liveness.running():
        assert await liveness.during(4.5 * MINUTE) == set()
        assert await liveness.after(MINUTE) == MAILBOX
        changes = liveness.database._writer.total_changes()
        assert await liveness.after(10 * MINUTE) == MAILBOX
        assert liveness.database._writer.total_changes() == changes
    async with liveness.running():
        assert await liveness.after(0) == await liveness.after(MINUTE) == MAILBOX
    assert liveness.heard == ["unhealthy"]


async def test_a_stall_ends_with_progress(autojump_clock, liveness):
    async with liveness.running():
        await liveness.send(Job(seconds=20 * MINUTE))
        assert await liveness.after(19 * MINUTE) == MAILBOX
        assert await liveness.after(1.5 * MINUTE) == []
    assert liveness.heard == ["unhealthy", "healthy again"]


async def test_long_work_that_moves_is_healthy_and_so_is_what_waits_behind_it(autojump_clock, liveness):
    async with liveness.running():
        await liveness.send(Job("a film", moves=True))
        await liveness.send(OtherJob("a film"))
        assert await liveness.during(20 * MINUTE) == set()
    await trio.sleep(DAY)
    async with liveness.running():
        assert await liveness.after(0) == await liveness.after(MINUTE) == []


async def test_a_resting_lane_is_waiting(autojump_clock, liveness):
    async with liveness.running():
        liveness.worker.paused_until = DAY
        await trio.sleep(20)
        await liveness.send(Job())
        assert await liveness.during(20 * MINUTE) == set()


async def test_a_new_dead_letter_is_mentioned_for_a_day(autojump_clock, liveness, no_threads):
    liveness.environment["NOOKLET_HEALTH_INTERVAL"] = "3600"
    async with liveness.running():
        await liveness.send(Job(seconds=-1))  # which its handler cannot take
        assert await liveness.after(2 * HOUR) == []
        assert liveness.finding("dead-letters").reason.endswith(": 1.")
        await trio.sleep(DAY)
        assert liveness.finding("dead-letters").reason is None


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, USENET),
        ({"state": DownloadState.FETCHING}, USENET),
        ({"shortage": SpaceShortage.BLOCKED, "retry_at": EPOCH + DAY}, USENET),
        ({"shortage": SpaceShortage.IN_USE, "retry_at": EPOCH + DAY}, []),
        ({"state": DownloadState.PAUSED}, []),
        ({"state": DownloadState.FAILED, "closed_at": 1}, []),
        ({"state": DownloadState.IN_REVIEW, "reason": "It is held for review."}, []),
        ({"state": DownloadState.IMPORTING}, ["backlog:importing"]),
        ({"state": DownloadState.REPAIRING}, ["backlog:finalizing"]),
        ({"state": DownloadState.REMOVING, "closed_at": 1}, ["backlog:removing"]),
    ],
)
async def test_a_download_that_nothing_moves_is_a_stall_unless_it_waits(
    autojump_clock, liveness, fields, expected
):
    async with liveness.running():
        await save(liveness, **fields)
        assert await liveness.after(14.5 * MINUTE) == []
        assert await liveness.after(MINUTE) == expected


@pytest.mark.parametrize("why", ["paused", "no server"])
async def test_a_queue_that_is_switched_off_is_healthy(autojump_clock, liveness, why):
    if why == "no server":
        del liveness.environment["NOOKLET_USENET_SERVERS"]
    async with liveness.running():
        await save(liveness)
        if why == "paused":
            await liveness.database.write(lambda tx: tx.db.execute("INSERT INTO queue_pauses VALUES (0)"))
        assert await liveness.after(20 * MINUTE) == []


async def test_a_transfer_moves_only_when_it_gets_further_than_before(autojump_clock):
    progress.current.set(motion := progress.Tracker())
    database = SimpleNamespace(clock=trio.current_time)
    queue = SimpleNamespace(database=database, live_status=LiveStatus(), gauge=None, failures_in_a_row=0)
    queue.configuration = SimpleNamespace(current=SimpleNamespace(servers=()))
    queue.speed = SimpleNamespace(note=lambda report: None)
    transfer, moves = UsenetTransfer(queue, replace(DOWNLOAD, fetched_bytes=5, staging="work/d")), []
    for done in (0, 3, 5, 6, 6):
        transfer.on_report(JobReport("d", TransferProgress(done, 9), {"account": 100 * done}))
        moves.append(motion.take())
    assert moves == [False, False, False, True, False]


async def test_fruitless_retries_are_no_progress_but_a_long_one_is_believed(autojump_clock, liveness):
    async def hold_up():
        retry_at = liveness.database.clock() + MINUTE
        await save(liveness, state=DownloadState.IMPORTING, reason="The drive is full.", retry_at=retry_at)

    async with liveness.running():
        await liveness.send(Job("d", moves=True))
        verdicts = []
        for _ in range(12):  # a minute's wait, and a minute's copying
            await hold_up()
            verdicts += [bool(await liveness.after(55)), bool(await liveness.after(65))]
        assert verdicts == sorted(verdicts)
        assert 14 <= verdicts.count(False) <= 16
        assert liveness.finding("backlog:importing").detail == "Heron.Lake: The drive is full."
        assert await liveness.after(5 * MINUTE) == []
    assert liveness.heard == ["unhealthy", "healthy again"]


@pytest.mark.parametrize(
    ("minutes", "quota_is_spent", "expected"),
    [(14, False, set()), (20, False, {"backlog:searches"}), (20, True, set())],
)
async def test_only_a_long_outage_of_the_indexers_is_unhealthy(
    autojump_clock, tmp_path, reopen, no_threads, minutes, quota_is_spent, expected
):
    harness = RequestHarness(tmp_path, reopen)
    harness.services.search_fault, harness.services.has_spare_quota = (
        InfrastructureFault("Down."),
        not quota_is_spent,
    )
    async with harness.running():
        monitor = await start_monitor(
            harness.database, harness.configuration, harness.supervisor, indexers=harness.services
        )
        await harness.ask(HERON, FILM)
        seen = await failing_during(monitor, minutes * MINUTE)
        harness.services.search_fault = None
        assert seen | await failing_during(monitor, 20 * MINUTE) == expected
        assert failing(monitor) == []


async def test_a_search_that_hangs_is_a_stall(autojump_clock, tmp_path, reopen, no_threads, monkeypatch):
    monkeypatch.setattr("tests.support.request_harness.SEARCH_TIME", DAY)
    async with (harness := RequestHarness(tmp_path, reopen)).running():
        monitor = await start_monitor(
            harness.database, harness.configuration, harness.supervisor, indexers=harness.services
        )
        await harness.ask(HERON, FILM)
        assert await failing_during(monitor, 16 * MINUTE) == {"backlog:requests"}


@pytest.mark.parametrize(
    ("obstacle", "expected"),
    [
        (None, {"backlog:youtube"}),
        (Obstacle.NETWORK, {"backlog:youtube"}),
        (Obstacle.BOT_CHECK, set()),
        (Obstacle.UPCOMING, set()),
        (Obstacle.PRIVATE, set()),
    ],
)
async def test_youtube_is_unhealthy_when_it_hangs_or_stays_away(
    autojump_clock, yt_harness, obstacle, expected
):
    yt_harness.fake.upload("a")
    yt_harness.fake.transfer_time = DAY
    if obstacle:
        yt_harness.fake.errors["download"] = youtube_error(obstacle)
    async with yt_harness.running():
        monitor = await start_monitor(yt_harness.database, yt_harness.configuration, yt_harness.supervisor)
        await yt_harness.add(settle=0)
        assert await failing_during(monitor, 14 * MINUTE) == set()
        assert await failing_during(monitor, 20 * MINUTE) == expected


async def test_a_long_youtube_queue_that_moves_is_healthy(autojump_clock, yt_harness):
    for video in "ab":
        yt_harness.fake.upload(video)
    yt_harness.fake.transfer_time = 10 * MINUTE
    async with yt_harness.running():
        monitor = await start_monitor(yt_harness.database, yt_harness.configuration, yt_harness.supervisor)
        await yt_harness.add(settle=0)
        assert await failing_during(monitor, 19 * MINUTE) == set()


async def test_a_download_that_is_put_back_again_and_again_is_a_stall_of_its_own(autojump_clock, liveness):
    async with liveness.running():
        for _ in range(4):
            await save(liveness, state=DownloadState.FETCHING)
            await trio.sleep(MINUTE)
            await save(
                liveness,
                cause=Cause.INFRASTRUCTURE,
                reason="No answer.",
                retry_at=liveness.database.clock() + HOUR,
            )
            found = await liveness.after(4 * MINUTE)
        assert "backlog:postponed" in found

        await save(liveness, state=DownloadState.FETCHING, fetched_bytes=1)
        assert "backlog:postponed" not in await liveness.after(MINUTE)


async def test_a_link_that_waits_is_a_stall_unless_its_indexer_asked_for_the_rest(autojump_clock, liveness):
    async def put_off(seconds):
        retry_at = liveness.database.clock() + seconds
        await save(liveness, state=DownloadState.GRABBING, awaits_nzb=True, reason="503", retry_at=retry_at)

    async with liveness.running():
        await liveness.database.write(
            lambda tx: tx.db.execute(
                "INSERT INTO messages (lane, kind, body, subject, due_at) VALUES ('grabber', '', x'', 'd', 0)"
            )
        )
        await put_off(HOUR)
        assert await liveness.during(30 * MINUTE) == set()
        await put_off(10 * MINUTE)
        assert await liveness.during(9 * MINUTE) == set()
        await put_off(10 * MINUTE)
        assert await liveness.after(7 * MINUTE) == ["backlog:links"]
