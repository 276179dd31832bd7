import threading
import time

import trio

from nooklet.store.connection import open_store


async def test_cancellation_cannot_split_a_transaction_and_readers_do_not_wait_for_it(tmp_path):
    halfway, go_on, results = threading.Event(), threading.Event(), []

    def two_steps(tx):
        tx.db.execute("INSERT INTO steps VALUES (1)")
        halfway.set()
        go_on.wait(30)
        tx.db.execute("INSERT INTO steps VALUES (2)")
        return "committed"

    def steps(db):
        return db.execute("SELECT count(*) FROM steps").get

    async def write():
        results.append(await database.write(two_steps))

    with open_store(tmp_path, time.time) as store:
        database = store.database
        await database.write(lambda tx: tx.db.execute("CREATE TABLE steps (n)"))
        with database.watching("steps") as wakeup:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(write)
                await trio.to_thread.run_sync(halfway.wait)
                assert await database.read(steps) == 0
                nursery.cancel_scope.cancel()
                go_on.set()
            with trio.fail_after(30):
                await wakeup.wait()

        assert (results, await database.read(steps)) == (["committed"], 2)
