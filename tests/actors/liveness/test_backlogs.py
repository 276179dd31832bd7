from types import SimpleNamespace

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.live_status import LiveStatus
from nooklet.actors.pool.protocol import JobReport
from nooklet.actors.queue.downloader import UsenetTransfer
from nooklet.releases.titles import FILM
from nooklet.runtime import progress
from nooklet.runtime.clock import DAY, HOUR, MINUTE
from nooklet.runtime.faults import Cause, InfrastructureFault
from nooklet.store import downloads
from nooklet.store.downloads import Download, DownloadState, SpaceShortage
from nooklet.usenet.manifest import TransferProgress
from nooklet.youtube.models import Obstacle
from tests.conftest import EPOCH
from tests.support.stage import HERON, Stage
from tests.support.ward import Errand, Job, failing, failing_during, start_monitor
from tests.support.youtube import youtube_error

MILL, USENET = ["mailbox:mill"], ["backlog:usenet"]
DOWNLOAD = Download(id="d", user_id=1, name="Heron.Lake", position=1, total_bytes=9, added_at=0)


async def save(ward, **fields):
    await ward.database.write(lambda tx: downloads.save(tx, replace(DOWNLOAD, **fields)))


async def test_an_idle_monitor_writes_nothing_and_scans_no_table(autojump_clock, ward):
    async with ward.running():
        await ward.send(Job(), after=DAY)
        writer, reader, queries = ward.database._writer, ward.database._readers[-1], {}
        changes = writer.total_changes()
        reader.set_exec_trace(lambda _, sql, values: queries.update({sql: values}) or True)
        await save(ward, state=DownloadState.PAUSED)
        assert await ward.during(20 * MINUTE) == set()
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
    assert ward.heard == []


async def test_a_hung_handler_is_a_stall_that_neither_other_messages_nor_restarts_hide(autojump_clock, ward):
    async with ward.running():
        await ward.send(Job())
        await ward.send(Job(moves=True))
        assert await ward.after(10 * MINUTE) == []
    await trio.sleep(DAY)
    async with ward.running():
        assert await ward.during(4.5 * MINUTE) == set()
        assert await ward.after(MINUTE) == MILL
        changes = ward.database._writer.total_changes()
        assert await ward.after(10 * MINUTE) == MILL
        assert ward.database._writer.total_changes() == changes
    async with ward.running():
        assert await ward.after(0) == await ward.after(MINUTE) == MILL
    assert ward.heard == ["unhealthy"]


async def test_a_stall_ends_with_progress(autojump_clock, ward):
    async with ward.running():
        await ward.send(Job(seconds=20 * MINUTE))
        assert await ward.after(19 * MINUTE) == MILL
        assert await ward.after(1.5 * MINUTE) == []
    assert ward.heard == ["unhealthy", "healthy again"]


async def test_long_work_that_moves_is_healthy_and_so_is_what_waits_behind_it(autojump_clock, ward):
    async with ward.running():
        await ward.send(Job("a film", moves=True))
        await ward.send(Errand("a film"))
        assert await ward.during(20 * MINUTE) == set()
    await trio.sleep(DAY)
    async with ward.running():
        assert await ward.after(0) == await ward.after(MINUTE) == []


async def test_a_resting_lane_is_waiting(autojump_clock, ward):
    async with ward.running():
        ward.mill.rests_until = DAY
        await trio.sleep(20)
        await ward.send(Job())
        assert await ward.during(20 * MINUTE) == set()


async def test_a_new_dead_letter_is_mentioned_for_a_day(autojump_clock, ward, no_threads):
    ward.environment["NOOKLET_HEALTH_INTERVAL"] = "3600"
    async with ward.running():
        await ward.send(Job(seconds=-1))  # which its handler cannot take
        assert await ward.after(2 * HOUR) == []
        assert ward.finding("dead-letters").reason.endswith(": 1.")
        await trio.sleep(DAY)
        assert ward.finding("dead-letters").reason is None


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
    autojump_clock, ward, fields, expected
):
    async with ward.running():
        await save(ward, **fields)
        assert await ward.after(14.5 * MINUTE) == []
        assert await ward.after(MINUTE) == expected


@pytest.mark.parametrize("why", ["paused", "no server"])
async def test_a_queue_that_is_switched_off_is_healthy(autojump_clock, ward, why):
    if why == "no server":
        del ward.environment["NOOKLET_USENET_SERVERS"]
    async with ward.running():
        await save(ward)
        if why == "paused":
            await ward.database.write(lambda tx: tx.db.execute("INSERT INTO queue_pauses VALUES (0)"))
        assert await ward.after(20 * MINUTE) == []


async def test_a_transfer_moves_only_when_it_gets_further_than_before(autojump_clock):
    progress.current.set(motion := progress.Tracker())
    database = SimpleNamespace(clock=trio.current_time)
    queue = SimpleNamespace(database=database, live_status=LiveStatus(), tables=(), gauge=None)
    transfer, moves = UsenetTransfer(queue, replace(DOWNLOAD, fetched_bytes=5, staging="work/d")), []
    for done in (0, 3, 5, 6, 6):
        transfer.on_report(JobReport("d", TransferProgress(done, 9), {"account": 100 * done}))
        moves.append(motion.take())
    assert moves == [False, False, False, True, False]


async def test_fruitless_retries_are_no_progress_but_a_long_one_is_believed(autojump_clock, ward):
    async def hold_up():
        retry_at = ward.database.clock() + MINUTE
        await save(ward, state=DownloadState.IMPORTING, reason="The drive is full.", retry_at=retry_at)

    async with ward.running():
        await ward.send(Job("d", moves=True))
        verdicts = []
        for _ in range(12):  # a minute's wait, and a minute's copying
            await hold_up()
            verdicts += [bool(await ward.after(55)), bool(await ward.after(65))]
        assert verdicts == sorted(verdicts)
        assert 14 <= verdicts.count(False) <= 16
        assert ward.finding("backlog:importing").detail == "Heron.Lake: The drive is full."
        assert await ward.after(5 * MINUTE) == []
    assert ward.heard == ["unhealthy", "healthy again"]


@pytest.mark.parametrize(
    ("minutes", "quota_is_spent", "expected"),
    [(14, False, set()), (20, False, {"backlog:searches"}), (20, True, set())],
)
async def test_only_a_long_outage_of_the_indexers_is_unhealthy(
    autojump_clock, tmp_path, reopen, no_threads, minutes, quota_is_spent, expected
):
    stage = Stage(tmp_path, reopen)
    stage.far.search_fault, stage.far.has_spare_quota = InfrastructureFault("Down."), not quota_is_spent
    async with stage.running():
        monitor = await start_monitor(
            stage.database, stage.configuration, stage.supervisor, indexers=stage.far
        )
        await stage.ask(HERON, FILM)
        seen = await failing_during(monitor, minutes * MINUTE)
        stage.far.search_fault = None
        assert seen | await failing_during(monitor, 20 * MINUTE) == expected
        assert failing(monitor) == []


async def test_a_search_that_hangs_is_a_stall(autojump_clock, tmp_path, reopen, no_threads, monkeypatch):
    monkeypatch.setattr("tests.support.stage.SEARCH_TIME", DAY)
    async with (stage := Stage(tmp_path, reopen)).running():
        monitor = await start_monitor(
            stage.database, stage.configuration, stage.supervisor, indexers=stage.far
        )
        await stage.ask(HERON, FILM)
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
async def test_youtube_is_unhealthy_when_it_hangs_or_stays_away(autojump_clock, tube, obstacle, expected):
    tube.fake.upload("a")
    tube.fake.transfer_time = DAY
    if obstacle:
        tube.fake.errors["download"] = youtube_error(obstacle)
    async with tube.running():
        monitor = await start_monitor(tube.database, tube.configuration, tube.supervisor)
        await tube.add(settle=0)
        assert await failing_during(monitor, 14 * MINUTE) == set()
        assert await failing_during(monitor, 20 * MINUTE) == expected


async def test_a_long_youtube_queue_that_moves_is_healthy(autojump_clock, tube):
    for video in "ab":
        tube.fake.upload(video)
    tube.fake.transfer_time = 10 * MINUTE
    async with tube.running():
        monitor = await start_monitor(tube.database, tube.configuration, tube.supervisor)
        await tube.add(settle=0)
        assert await failing_during(monitor, 19 * MINUTE) == set()


async def test_a_download_that_is_put_back_again_and_again_is_a_stall_of_its_own(autojump_clock, ward):
    async with ward.running():
        for _ in range(4):
            await save(ward, state=DownloadState.FETCHING)
            await trio.sleep(MINUTE)
            await save(
                ward, cause=Cause.INFRASTRUCTURE, reason="No answer.", retry_at=ward.database.clock() + HOUR
            )
            found = await ward.after(4 * MINUTE)
        assert "backlog:postponed" in found

        await save(ward, state=DownloadState.FETCHING, fetched_bytes=1)
        assert "backlog:postponed" not in await ward.after(MINUTE)


async def test_a_link_that_waits_is_a_stall_unless_its_indexer_asked_for_the_rest(autojump_clock, ward):
    async def put_off(seconds):
        retry_at = ward.database.clock() + seconds
        await save(ward, state=DownloadState.GRABBING, awaits_nzb=True, reason="503", retry_at=retry_at)

    async with ward.running():
        await ward.database.write(
            lambda tx: tx.db.execute(
                "INSERT INTO messages (lane, kind, body, subject, due_at) VALUES ('grabber', '', x'', 'd', 0)"
            )
        )
        await put_off(HOUR)
        assert await ward.during(30 * MINUTE) == set()
        await put_off(10 * MINUTE)
        assert await ward.during(9 * MINUTE) == set()
        await put_off(10 * MINUTE)
        assert await ward.after(7 * MINUTE) == ["backlog:links"]
