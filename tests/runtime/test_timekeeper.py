"""Ages and stored times under a wall clock that is set, with the real database."""

import contextlib
import random

import pytest

from nooklet.actors.messages import LookAround
from nooklet.releases.plans.model import RequestPlan, Want
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.messages import Lane
from nooklet.runtime.timekeeper import DOWNTIME_DOUBTED_FOR, EARLIEST
from nooklet.store import audit, integrity, stored_times
from nooklet.store.connection import open_store
from tests.conftest import EPOCH

MONTH = 30 * DAY
# Dates of what has happened, or that others have given.
FACTS = {
    *("added_at", "created_at", "finished_at", "imported_at", "closed_at", "removed_at", "deleted_at"),
    *("died_at", "placed_at", "restored_at", "saved_at", "sent_at", "seen_at", "submitted_at", "written_at"),
    *("measured_at", "scanned_at", "posted_at", "published_at", "released_at", "airs_at", "at"),
}


class Machine:
    def __init__(self, folder, running):
        self.true_time, self.error, self._folder, self._running = float(EPOCH), 0.0, folder, running

    def start(self):
        self._running.close()
        store = open_store(self._folder, lambda: self.true_time + self.error, steady=lambda: self.true_time)
        self.database = self._running.enter_context(store).database
        self.database.router.connect(Lane("watcher", accepts=(LookAround,)))
        self.database.clock()

    async def record(self):
        """Returns the date that the record gets."""
        return await self.database.write(lambda tx: (audit.record(tx, 1, "seen", ""), tx.now)[1])

    async def begin_wait(self, seconds):
        await self.database.write(lambda tx: tx.send(LookAround(), due=tx.now + seconds))

    async def waits_left(self):
        due = await self.database.read(lambda db: list(db.execute("SELECT due_at FROM messages ORDER BY id")))
        return [max(0, each - self.database.clock()) for (each,) in due]


@pytest.fixture
def machine(tmp_path):
    with contextlib.ExitStack() as running:
        yield Machine(tmp_path, running)


@pytest.mark.parametrize("seed", range(12))
async def test_no_record_ages_early_and_no_wait_grows_whatever_the_clock_does(machine, seed):
    chance, records, waits = random.Random(seed), [], []
    machine.start()
    for _ in range(25):  # less running time than it takes to believe a start with the clock ahead
        records.append((machine.true_time, await machine.record()))
        await machine.begin_wait(length := chance.uniform(0, 6 * HOUR))
        waits.append(length)
        machine.true_time += chance.uniform(0, 6 * HOUR)
        machine.error = chance.choice([0, 0, MONTH, -MONTH, HOUR, -HOUR, 400 * DAY, -EPOCH])
        if chance.random() < 0.4:
            machine.start()

        for left, length in zip(await machine.waits_left(), waits, strict=True):
            assert left <= length + 0.01
        for age in (HOUR, DAY, MONTH):
            limit = machine.database.time.surely_ago(age)
            assert all(machine.true_time - made >= age - 0.01 for made, date in records if date < limit)


@pytest.mark.parametrize("error", [-MONTH, -EPOCH])
@pytest.mark.parametrize("restarts", [False, True])
async def test_a_wait_keeps_what_it_had_left_when_the_clock_goes_back(machine, error, restarts):
    machine.start()
    await machine.begin_wait(HOUR)
    machine.error = error
    if restarts:
        machine.start()
    machine.true_time += 600
    assert await machine.waits_left() == [pytest.approx(HOUR - 600)]


async def test_a_month_switched_off_ends_the_waits_at_once_and_ages_records_a_week_later(machine):
    machine.start()
    date = await machine.record()
    await machine.begin_wait(HOUR)
    machine.true_time += MONTH
    machine.start()
    assert await machine.waits_left() == [0]
    assert machine.database.time.surely_ago(20 * DAY) < date

    machine.true_time += DOWNTIME_DOUBTED_FOR
    assert machine.database.time.surely_ago(20 * DAY) == machine.true_time - 20 * DAY


async def test_a_suspend_is_time_gone_by(machine):
    machine.start()
    await machine.begin_wait(HOUR)
    machine.true_time += MONTH
    assert (await machine.waits_left(), machine.database.time.surely_ago(DAY)) == ([0], EPOCH + 29 * DAY)


async def test_a_first_start_in_1970_dates_nothing_so_that_it_expires_early(machine):
    machine.error = -EPOCH
    machine.start()
    date = await machine.record()
    machine.error = 0
    machine.database.clock()
    machine.true_time += MONTH - 1
    assert machine.database.time.surely_ago(MONTH) < date == EARLIEST
    machine.true_time += 2
    assert machine.database.time.surely_ago(MONTH) > date


@pytest.mark.parametrize("error", [0, 2 * MONTH])
async def test_a_database_of_an_earlier_version_is_judged_by_its_newest_record(machine, error):
    machine.error = MONTH
    machine.start()
    date = await machine.record()
    await machine.begin_wait(HOUR)
    await machine.database.write(lambda tx: tx.db.execute("DELETE FROM clock"))
    machine.error = error
    machine.start()
    assert max(await machine.waits_left()) <= HOUR
    assert machine.database.time.surely_ago(DAY) < date


async def test_every_stored_time_is_either_moved_or_a_fact(machine):
    def times(db):
        return {
            f"{table}.{column}"
            for table in integrity.tables(db)
            for (column,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))
            if column.endswith(("_at", "until")) and column not in FACTS
        }

    machine.start()
    moved = {*stored_times.WAITS, *stored_times.COOLDOWNS, *stored_times.LAST_DONE, *stored_times.LIFETIMES}
    assert await machine.database.read(times) - moved == {"requests.next_at"}  # it follows from the plan
    in_plans = {
        name
        for kind in (RequestPlan, Want)
        for name, hint in kind.__annotations__.items()
        if "float" in str(hint)
    }
    assert in_plans == {"due_at", "outage_until"}
