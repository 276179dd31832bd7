"""What the pruner takes, and what it must leave."""

import shutil

import pytest
import trio
from msgspec.structs import replace

from nooklet.actors.youtube import commands
from nooklet.releases.titles import FILM, Title
from nooklet.runtime import mailbox
from nooklet.runtime.clock import DAY
from nooklet.runtime.faults import Cause
from nooklet.store import audit, blocklist, downloads, mylar_calls, pruning, quotas, requests, titles
from nooklet.store.downloads import Download, DownloadState
from nooklet.store.mylar_calls import Kind, StoredMylarCall
from nooklet.store.users import FIRST_ADMIN
from nooklet.store.youtube import transcripts
from nooklet.usenet.servers import Server
from tests.support.request_harness import HERON, film


async def later(days):
    trio.lowlevel.current_clock().jump(days * DAY)
    await trio.sleep(60)


def ended(tx, name, **fields):
    usual = {
        "user_id": FIRST_ADMIN,
        "state": DownloadState.FAILED,
        "position": 0,
        "total_bytes": 1,
        "added_at": 0,
    }
    downloads.save(tx, Download(id=name, name=name, **usual | {"closed_at": tx.now} | fields))


async def history(app):
    found = await app.database.read(
        lambda db: downloads.history(db, downloads.HistoryFilter(None), limit=999)
    )
    return {each.name for each in found}


async def test_a_year_old_history_goes_but_for_what_is_still_needed(autojump_clock, home, tmp_path):
    (finished := tmp_path / "finished.mkv").write_bytes(b"video")

    def fill(tx):
        for number in range(pruning.BATCH + 1):
            ended(tx, f"failed {number}")
        ended(tx, "for Sonarr", state=DownloadState.COMPLETED, folder=str(tmp_path), storage=str(finished))
        downloads.set_finished_files(tx, "for Sonarr", [finished.name])
        ended(tx, "with data", staging=str(tmp_path / "staging"))
        ended(tx, "paused", state=DownloadState.PAUSED, closed_at=None)
        for name, state in (("reported", "done"), ("yet to be reported", "waiting")):
            ended(tx, name)
            mylar_calls.add(
                tx, StoredMylarCall(kind=Kind.REPORT, about=name, name=name, state=state, at=tx.now)
            )
        asked = StoredMylarCall(kind=Kind.REPLACEMENT, about="item", name="replaced", state="done", at=tx.now)
        mylar_calls.add(tx, replace(asked, issue_id="7", sent_at=tx.now))
        audit.record(tx, FIRST_ADMIN, "download.failed", "")
        letters = [(subject, tx.now) for subject in ("paused", "failed 0", None)]
        tx.db.executemany("INSERT INTO dead_letters VALUES (NULL, 'queue', '', x'', ?, 5, '', ?)", letters)

    async with home.running() as app:
        await app.database.write(fill)
        everything = await history(app)
        await later(364)
        assert await history(app) == everything
        assert await app.database.read(audit.count) == 1

        await later(2)
        assert await history(app) == {"with data", "yet to be reported"}
        assert [each.name for each in await app.database.read(downloads.queue)] == ["paused"]
        calls = await app.database.read(mylar_calls.newest)
        assert {call.name for call in calls} == {"replaced", "yet to be reported"}
        assert await app.database.read(audit.count) == 0
        assert [each.subject for each in await app.database.read(mailbox.dead_letters)] == ["paused"]
        assert finished.exists()


async def test_an_open_plan_keeps_its_exclusions_and_an_ended_one_is_not_repeated(autojump_clock, home):
    harness = home.harness

    def searched(db):
        found = requests.candidates_page(db, harness.id, FILM, limit=1, offset=0)[1]
        return found, len(requests.exclusions(db, harness.id))

    async with home.running() as app:
        harness.services.offer(film("A"))
        await harness.ask(HERON)
        await harness.fail(film("A"), Cause.CONTENT)
        await later(400)
        assert await app.database.read(searched) == (1, 1)
        assert await history(app) == {film("A")}
        assert not await harness.queued()

        harness.services.offer(film("B"))
        await later(1)
        await harness.deliver(film("B"))
        await later(29)
        assert await app.database.read(searched) == (2, 2)
        await later(2)
        assert await app.database.read(searched) == (0, 0)

        next(harness.library.rglob("*.mkv")).unlink()
        await app.scanner.scan(1, emptied=True)
        await later(400)
        await later(1)
        assert await history(app) == set()
        assert await harness.attempts() == [(film("A"), "failed"), (film("B"), "imported")]
        assert not await harness.queued()


async def test_a_title_goes_only_if_nothing_refers_to_it(autojump_clock, home):
    names = ["Heron Lake", "To be retried", "Known by its id", "Has a blocked release", "Looked at"]

    def fill(tx):
        made = (Title(kind="movie", name=name, year=2020, tmdb_id=id) for id, name in enumerate(names, 1))
        ids = [titles.save(tx, title).id for title in made]
        binding = f'{{"title_id": {ids[1]}, "destination_id": 1, "slots": []}}'
        ended(tx, "with data", staging="/work/a", binding=binding)
        blocklist.add(
            tx, blocklist.BlocklistEntry(title_id=ids[3], name="A", kind="bad_copy", reason="Bad.", user_id=1)
        )
        return ids

    async with home.running() as app:
        home.harness.put(FILM)
        (renamed := home.harness.library / "Movies/Another name (2020) {tmdb-3}").mkdir()
        shutil.copy(next(home.harness.library.rglob("*.mkv")), renamed / "Another name (2020).mkv")
        await app.scanner.scan(1)
        ids = await app.database.write(fill)
        await later(400)
        left = await app.database.read(lambda db: titles.briefs(db, ids))
        assert [title.name for title in left.values()] == names[:4]
        newest = await app.database.write(lambda tx: titles.save(tx, HERON))
        assert newest.id not in ids  # or an old link would lead to another title


async def test_a_video_is_forgotten_with_its_last_source_unless_it_has_a_file(autojump_clock, home):
    yt_harness = home.yt_harness
    async with home.running() as app:
        yt_harness.fake.upload("kept")
        await yt_harness.add()
        yt_harness.fake.upload("cancelled")
        yt_harness.fake.transfer_time = DAY
        await yt_harness.sync()
        await yt_harness.command_download(commands.cancel_download, "cancelled")

        await later(400)
        await yt_harness.sync()
        assert await yt_harness.download("kept") is None
        assert yt_harness.fake.subjects("download") == ["kept", "cancelled"]

        await yt_harness.command(commands.remove_source)
        assert (home.settings.thumbnails_dir / "cancelled.jpg").exists()
        await later(1)
        assert await yt_harness.video("cancelled") is None
        assert {each.stem for each in home.settings.thumbnails_dir.iterdir()} == {"kept", "UCpond"}
        assert await app.database.read(lambda db: transcripts.cues(db, "kept"))


@pytest.mark.parametrize(("period", "charged"), [("once", 7), ("month", 4)])
async def test_summing_up_old_traffic_changes_no_quota(autojump_clock, home, period, charged):
    server = Server(host="127.0.0.1", port=119, quota_period=period)
    async with home.running() as app:
        for count in (1, 2):
            await app.database.write(
                lambda tx, count=count: quotas.add_traffic(tx, server.account_key, count)
            )
            await later(400)
        await app.database.write(lambda tx: quotas.add_traffic(tx, server.account_key, 4))
        usage = await app.database.read(lambda db: quotas.server_traffic(db, server, app.database.clock()))
        assert usage == quotas.TrafficUsage(today=4, this_month=4, total=7, charged=charged)
        assert await app.database.read(lambda db: db.execute("SELECT count(*) FROM server_traffic").get) == 2
