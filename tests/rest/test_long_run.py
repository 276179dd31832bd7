"""With as much work on each day, and a library that does not grow, nothing else does."""

import gc
import shutil
import types
from collections import Counter, deque

import trio
from msgspec.structs import replace

from nooklet.actors.messages import LookAround
from nooklet.actors.youtube import commands
from nooklet.runtime import mailbox
from nooklet.runtime.clock import DAY
from nooklet.store import config, credentials, imports, integrity, quotas
from nooklet.store.users import FIRST_ADMIN
from tests.support.request_harness import HERON, film

KEPT, DAYS = 8, 24


async def live_a_day(home, app, day):
    """A film arrives at the second try and is deleted; a channel is tried out; a message dies."""
    harness, yt_harness = home.harness, home.yt_harness
    harness.services.listed.clear()
    harness.services.offer(*(film(f"G{day:04}{letter}") for letter in "ABC"))
    await harness.ask(replace(HERON, tmdb_id=1000 + day))
    await harness.fail(*await harness.queued())
    [download] = (await harness.queued()).values()
    await harness.deliver(download.name)
    request = await harness.request()
    assert request.state == "succeeded"
    await app.requests.remove(request.holding_id, stop_first=False)
    shutil.rmtree(harness.library / "Movies/Heron Lake (2020)")
    await app.scanner.scan(1, emptied=True)

    yt_harness.fake.channel.clear()
    yt_harness.fake.upload(f"v{day:04}")
    await yt_harness.add(backlog="none", layout="folder")
    assert await yt_harness.video(f"v{day:04}")
    await yt_harness.command(commands.remove_source)

    def the_rest(tx):
        imports.plan_files(tx, [imports.LibraryFile(FIRST_ADMIN, download.id, "from", "to", 1)])
        imports.mark_placed(tx, download.id)
        quotas.add_traffic(tx, "account", 1)
        for _ in range(10):
            credentials.add_login(tx, FIRST_ADMIN, credentials.digest(credentials.new_token()))
        tx.send(LookAround(), due=0)
        while not mailbox.release(tx, mailbox.claim_next(tx, "watcher"), "It broke.", -tx.now):
            pass

    await app.database.write(the_rest)


def stored(db):
    rows = {table: db.execute(f"SELECT count(*) FROM {table}").get for table in integrity.tables(db)}
    return rows, db.pragma("page_count")


def remembered(app):
    """How many references the actors hold, by the type of what holds them."""
    counts, seen, pending = Counter(), set(), [app]
    while pending:
        each = pending.pop()
        is_plain = isinstance(each, dict | list | set | frozenset | tuple | deque | types.MethodType)
        if id(each) not in seen and (is_plain or type(each).__module__.startswith("nooklet.")):
            seen.add(id(each))
            pending += (held := gc.get_referents(each))
            counts[type(each).__name__] += len(held)
    return counts


async def test_rows_files_and_memory_stay_flat(autojump_clock, home):
    samples = []
    async with home.running() as app:
        await app.configuration.change(lambda tx: config.change_preferences(tx, history_days=KEPT))
        for day in range(1, DAYS + 1):
            await live_a_day(home, app, day)
            autojump_clock.jump(day * DAY - trio.current_time())
            await trio.sleep(60)
            if day in (DAYS // 2, DAYS):
                files = sum(1 for _ in home.settings.data_dir.rglob("*"))
                samples.append((*await app.database.read(stored), files, remembered(app)))
        assert await app.database.read(quotas.total_traffic) == DAYS

    (rows, pages, files, memory), (later_rows, later_pages, later_files, later_memory) = samples
    assert min(rows[table] for table in ("downloads", "audit", "dead_letters", "titles")) >= KEPT - 1
    del later_rows["server_traffic"]  # it is summed up by whole months
    assert Counter(later_rows) - Counter(rows) == {}
    assert later_pages <= pages * 1.05
    assert later_files <= files
    assert later_memory - memory == {}
