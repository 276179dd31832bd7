import contextlib

import pytest
import trio

from nooklet.runtime import mailbox
from nooklet.runtime.actor import Actor
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.database import StaleClaim
from nooklet.runtime.messages import Command, Delivery, Event, Lane
from nooklet.supervisor import ChildSpec, Supervisor


class Chore(Command, frozen=True):
    text: str
    room: str | None = None

    @property
    def subject(self):
        return self.room


class Errand(Chore, frozen=True):
    pass


class Bell(Event, frozen=True):
    text: str


def actor(database, name, accepts, act=None, concurrency=1):
    """An actor that notes when it got what, then does `act`."""

    class Worker(Actor):
        lane = Lane(name, accepts, concurrency)

        async def handle(self, delivery):
            self.got.append((trio.current_time(), delivery.message.text))
            if act:
                await act(delivery)

        def give_up(self, tx, message, error):
            self.given_up.append((message.text, error))

    worker = Worker(database)
    worker.got, worker.given_up = [], []
    return worker


@contextlib.asynccontextmanager
async def supervised(*actors):
    supervisor = Supervisor()
    async with supervisor.running([ChildSpec(each.lane.name, each.run) for each in actors]):
        yield supervisor


async def send(database, *messages, **options):
    await database.write(lambda tx: [tx.send(message, **options) for message in messages])


async def fail_on_poison(delivery):
    if delivery.message.text == "poison":
        raise ValueError("cannot swallow this")


@pytest.fixture
async def database(reopen):
    with reopen() as store:
        yield store.database


async def test_a_commit_wakes_the_recipient_without_a_poll(database, autojump_clock):
    worker = actor(database, "worker", (Chore,))
    async with supervised(worker):
        await trio.sleep(1)
        await send(database, Chore("sweep"), Chore("dust"))
        await trio.sleep(HOUR)

    assert worker.got == [(1, "sweep"), (1, "dust")]
    assert await database.read(mailbox.depths) == {}


async def test_a_poison_message_ends_in_the_dead_letters_and_blocks_nothing(database, autojump_clock):
    worker = actor(database, "worker", (Chore,), fail_on_poison)
    async with supervised(worker) as supervisor:
        await send(database, Chore("poison"), Chore("sweep"))
        await trio.sleep(HOUR)
        assert supervisor.children["worker"].restarts == 0

    assert worker.got == [(0, "poison"), (0, "sweep"), *((at, "poison") for at in (0.5, 2.5, 10.5, 40.5))]
    [letter] = await database.read(mailbox.dead_letters)
    assert (letter.kind, letter.attempts, letter.error) == ("Chore", 5, "ValueError: cannot swallow this")
    assert worker.given_up == [("poison", letter.error)]


async def test_a_message_that_kills_the_process_five_times_is_not_handled_a_sixth(reopen, autojump_clock):
    with reopen() as store:
        actor(store.database, "worker", (Chore,))
        await send(store.database, Chore("fatal"))
    for life in range(6):
        with reopen() as store:
            worker = actor(store.database, "worker", (Chore,))
            # What a life leaves in the database when it is killed in the handler: a claim, never settled.
            await store.database.write(worker._release_abandoned)
            claim = await store.database.write(lambda tx: mailbox.claim_next(tx, "worker"))
            assert (claim and claim.attempt) == (life + 1 if life < 5 else None)
            letters = await store.database.read(mailbox.dead_letters)

    assert [letter.error for letter in letters] == [mailbox.KILLED]
    assert worker.given_up == [("fatal", mailbox.KILLED)]


async def test_an_unreadable_message_becomes_a_dead_letter(database, autojump_clock):
    worker = actor(database, "worker", (Chore,))
    await send(database, Chore("sweep"))
    await database.write(lambda tx: tx.db.execute("UPDATE messages SET body = x'c1'"))
    async with supervised(worker) as supervisor:
        await trio.sleep(HOUR)
        assert supervisor.children["worker"].restarts == 0

    assert len(await database.read(mailbox.dead_letters)) == 1


async def test_a_dead_letter_can_be_retried_or_discarded(database, autojump_clock):
    is_fixed = False

    async def act(delivery):
        assert is_fixed

    worker = actor(database, "worker", (Chore,), act)
    async with supervised(worker):
        await send(database, Chore("one"), Chore("two"))
        await trio.sleep(HOUR)
        two, one = await database.read(mailbox.dead_letters)
        is_fixed, worker.got = True, []
        assert await database.write(lambda tx: mailbox.retry_dead_letter(tx, one.id))
        assert await database.write(lambda tx: mailbox.discard_dead_letter(tx, two.id))
        assert not await database.write(lambda tx: mailbox.retry_dead_letter(tx, two.id))
        await trio.sleep(1)

    assert worker.got == [(HOUR, "one")]
    assert await database.read(mailbox.dead_letters) == []


async def test_waiting_and_clean_shutdowns_cost_no_attempt(database, autojump_clock):
    attempts = []

    async def act(delivery):
        attempts.append(delivery.attempt)
        if len(attempts) <= 8:
            await database.write(lambda tx: tx.snooze(delivery, MINUTE))
        else:
            await trio.sleep_forever()

    worker = actor(database, "worker", (Chore,), act)
    await send(database, Chore("wait for rain"))
    for _ in range(8):
        async with supervised(worker):
            await trio.sleep(HOUR)

    assert attempts == [1] * 16
    assert [at for at, _ in worker.got[:3]] == [0, MINUTE, 2 * MINUTE]


async def test_each_subscriber_has_its_own_copy_and_its_own_retries(database, autojump_clock):
    fussy = actor(database, "fussy", (Bell,), fail_on_poison)
    easy = actor(database, "easy", (Bell,))
    async with supervised(fussy, easy):
        await send(database, Bell("poison"))
        await trio.sleep(HOUR)

    assert (len(fussy.got), len(easy.got)) == (5, 1)


async def test_a_command_has_exactly_one_recipient_and_an_event_needs_none(database, autojump_clock):
    await send(database, Bell("to nobody"))
    with pytest.raises(LookupError, match="no lane accepts Chore"):
        await send(database, Chore("to nobody"))
    actor(database, "first", (Chore,))
    with pytest.raises(ValueError, match="already goes to first"):
        actor(database, "second", (Chore,))


async def test_a_scheduled_message_survives_a_restart_and_comes_on_time(reopen, autojump_clock):
    with reopen() as store:
        async with supervised(actor(store.database, "worker", (Chore,))):
            await send(store.database, Chore("later"), due=store.database.clock() + 1000)
            await trio.sleep(400)
    with reopen() as store:
        async with supervised(worker := actor(store.database, "worker", (Chore,))):
            await trio.sleep(HOUR)

    assert worker.got == [(1000, "later")]


async def test_messages_with_one_key_wait_as_one_at_the_earlier_time(database, autojump_clock):
    worker = actor(database, "worker", (Chore,))
    async with supervised(worker):
        for delay in (300, 100, 200):
            await send(database, Chore("sync"), due=database.clock() + delay, key="sync")
        await trio.sleep(HOUR)
        await send(database, Chore("sync"), key="sync")
        await trio.sleep(1)

    assert worker.got == [(100, "sync"), (HOUR, "sync")]


async def test_a_lane_runs_up_to_its_limit_but_one_subject_never_twice_at_once(database, autojump_clock):
    async def take_a_second(delivery):
        await trio.sleep(1)

    chores = actor(database, "chores", (Chore,), take_a_second, concurrency=2)
    errands = actor(database, "errands", (Errand,), take_a_second)
    async with supervised(chores, errands):
        await send(database, Chore("a", "attic"), Chore("b", "attic"), Chore("c", "cellar"), Chore("d"))
        await trio.sleep(0.5)
        await send(database, Errand("e", "cellar"))
        await trio.sleep(HOUR)

    assert sorted(chores.got) == [(0, "a"), (0, "c"), (1, "b"), (1, "d")]
    assert errands.got == [(1, "e")]


async def test_state_messages_and_ack_commit_together_or_not_at_all(database, autojump_clock):
    async def act(delivery):
        def commit(tx):
            tx.ack(delivery)
            tx.db.execute("INSERT INTO diary VALUES (?)", (delivery.attempt,))
            tx.send(Bell("done"))
            assert delivery.attempt == 3

        await database.write(commit)

    await database.write(lambda tx: tx.db.execute("CREATE TABLE diary (attempt)"))
    listener = actor(database, "listener", (Bell,))
    async with supervised(listener, actor(database, "worker", (Chore,), act)):
        await send(database, Chore("sweep"))
        await trio.sleep(HOUR)

    assert await database.read(lambda db: db.execute("SELECT * FROM diary").fetchall()) == [(3,)]
    assert len(listener.got) == 1


async def test_a_stale_claim_cannot_ack(database, autojump_clock):
    actor(database, "worker", (Chore,))
    await send(database, Chore("sweep"))
    claim = await database.write(lambda tx: mailbox.claim_next(tx, "worker"))
    await database.write(lambda tx: mailbox.release(tx, claim, "taken for dead", 0))

    with pytest.raises(StaleClaim):
        await database.write(lambda tx: tx.ack(Delivery(Chore("sweep"), claim.id, claim.token, 1)))
    assert await database.read(mailbox.depths) == {"worker": 1}


async def test_when_an_actor_dies_its_message_is_delivered_again(database, autojump_clock):
    async def take_a_minute(delivery):
        await trio.sleep(MINUTE)

    async def crash_once():
        await trio.sleep(1)
        assert len(worker.got) > 1

    worker = actor(database, "worker", (Chore,), take_a_minute)
    worker.work = crash_once
    await send(database, Chore("sweep"))
    async with supervised(worker) as supervisor:
        await trio.sleep(HOUR)
        assert supervisor.children["worker"].restarts == 1

    assert [text for _, text in worker.got] == ["sweep", "sweep"]
    assert await database.read(mailbox.depths) == {}


async def test_a_message_costs_its_lane_one_look_into_the_mailbox(database, autojump_clock, monkeypatch):
    claim_next, claims = mailbox.claim_next, []
    worker = actor(database, "worker", (Chore,))
    async with supervised(worker):
        await trio.sleep(1)
        monkeypatch.setattr(
            mailbox, "claim_next", lambda *args: claims.append(claim_next(*args)) or claims[-1]
        )
        for room in ("hall", None):
            await send(database, Chore("sweep", room))
            await trio.sleep(1)
    assert (len(worker.got), len(claims)) == (2, 2)


async def test_a_topic_wakes_only_its_own_watchers_and_only_after_a_commit(database):
    def notify_and_fail(tx):
        tx.notify("rooms/hall")
        raise ValueError

    with database.watching("rooms/hall") as hall, database.watching("rooms/attic") as attic:
        with contextlib.suppress(ValueError):
            await database.write(notify_and_fail)
        assert not hall.take()
        await database.write(lambda tx: tx.notify("rooms/hall"))
        assert (hall.take(), attic.take()) == (True, False)
