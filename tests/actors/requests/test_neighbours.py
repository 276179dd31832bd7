"""Plans that meet other plans, other users, and what people do to their downloads."""

import pytest
import trio

from nooklet.actors import accounts
from nooklet.actors.messages import ImportFailed
from nooklet.actors.queue import lifecycle
from nooklet.actors.queue.commands import Submission
from nooklet.releases.questions import REJECT, ImportQuestion
from nooklet.releases.titles import FILM, Slot
from nooklet.runtime.faults import Cause
from nooklet.store import downloads, holdings, imports, users
from nooklet.store.downloads import DownloadState, ImportTarget
from tests.support.stage import HERON, film, pack, show, single


async def add_guest(stage):
    return await stage.database.write(lambda tx: users.add(tx, "guest", "hash", is_admin=False))


async def fail_and_keep(stage, name, cause):
    """Returns the download's id."""
    download_id = (await stage.queued())[name].id
    await stage.alter(name, staging=str(stage.library.parent / "kept"))
    await stage.change(name, lambda tx, row: lifecycle.fail(tx, row, cause, "It broke.", keep_data=True))
    return download_id


async def test_two_users_share_one_download_and_both_hear_of_it(autojump_clock, stage):
    stage.far.offer(pack())
    async with stage.running():
        theirs = await stage.ask(show(), user_id=(await add_guest(stage)).id)
        await stage.ask(show())
        await stage.deliver(pack())

        assert (await stage.state(theirs), await stage.state(), await stage.attempts()) == (
            "succeeded",
            "succeeded",
            [],
        )
        assert stage.heard == [("ready", "Salt Marsh, season 1 is ready")] * 2


async def test_a_release_picked_by_hand_ends_the_plan_without_a_second_announcement(autojump_clock, stage):
    async with stage.running():
        await stage.ask(HERON)
        nzb = await stage.far.fetch(*stage.far.offer(film()))
        binding = ImportTarget(stage.title.id, 1, (FILM,))
        await stage.queue.add(
            Submission(user_id=users.FIRST_ADMIN, name=film(), upload=nzb.content, binding=binding)
        )
        await stage.settle()
        await stage.deliver(film())

        assert (await stage.state(), stage.heard) == ("succeeded", [])


async def test_two_requests_share_the_release_that_holds_both_their_episodes(autojump_clock, stage):
    stage.far.offer(double := "Salt.Marsh.S01E01E02.1080p.WEB-DL-A")
    async with stage.running():
        await stage.ask(show(), Slot(1, 1))
        await stage.ask(show(), Slot(1, 2))
        assert (await stage.state(), await stage.attempts()) == ("downloading", [])

        await stage.deliver(double)
        assert await stage.state() == "succeeded"


async def test_a_removed_users_requests_stop_and_hold_no_destination(autojump_clock, stage):
    stage.far.offer(single(1))
    async with stage.running():
        guest = await add_guest(stage)
        await stage.ask(show(), user_id=guest.id)
        await stage.database.write(lambda tx: accounts.remove_user(tx, guest, users.FIRST_ADMIN))
        await stage.settle()

        assert (await stage.request(), await stage.queued()) == (None, {})
        assert not await stage.database.read(lambda db: holdings.any_in(db, 2))


async def test_a_ruled_out_download_that_is_retried_can_still_deliver(autojump_clock, stage):
    stage.far.offer(film())
    async with stage.running():
        await stage.ask(HERON)
        await stage.queue.retry(await fail_and_keep(stage, film(), Cause.CONTENT))
        await stage.settle()
        await stage.deliver(film())

        assert (await stage.state(), await stage.attempts()) == ("succeeded", [(film(), "imported")])
        assert stage.heard == [("ready", "Heron Lake (2020) is ready")]


@pytest.mark.parametrize("way", ["stop", "remove"])
async def test_a_plan_ends_as_soon_as_its_failed_downloads_data_is_gone(autojump_clock, stage, way):
    stage.far.offer(film())
    async with stage.running():
        await stage.ask(HERON)
        download_id = await fail_and_keep(stage, film(), Cause.CONFIGURATION)
        await stage.supervisor.stop("discarder")
        await (stage.requests.stop([stage.id]) if way == "stop" else stage.queue.remove(download_id))
        await stage.settle()
        assert await stage.state() != "cancelled"

        await stage.database.write(lambda tx: lifecycle.finish_removal(tx, downloads.get(tx.db, download_id)))
        await stage.settle()
        assert await stage.state() == "cancelled"


async def test_ruled_out_data_is_cleared_though_a_restart_follows_the_plans_end(autojump_clock, stage):
    stage.far.offer(film("A"), film("B", "720p"))
    async with stage.running():
        await stage.ask(HERON)
        download_id = await fail_and_keep(stage, film("A"), Cause.CONTENT)
        for name in ("requests", f"request-{stage.id}"):
            await stage.supervisor.stop(name)
        await stage.deliver(film("B", "720p"))
        await stage.requests.stop([stage.id])  # any step finds that it has succeeded
        assert await stage.state() == "succeeded"

    async with stage.running():
        await stage.settle()
        assert await stage.database.read(lambda db: downloads.get(db, download_id)) is None


async def test_a_persons_pause_is_waited_out_but_a_parked_download_blocks(autojump_clock, stage):
    stage.far.offer(film())
    async with stage.running():
        await stage.ask(HERON)
        await stage.queue.pause((await stage.queued())[film()].id)
        await trio.sleep(3600)
        assert ((await stage.request()).reason, stage.heard) == (f"{film()}: It is paused.", [])

        await stage.alter(film(), cause=Cause.INFRASTRUCTURE, reason="It was cut off.")
        assert (await stage.state(), len(stage.heard)) == ("blocked", 1)

        await stage.requests.resume([stage.id])
        await stage.settle()
        assert (await stage.state(), (await stage.queued())[film()].state) == (
            "downloading",
            DownloadState.QUEUED,
        )


async def test_a_person_hears_of_a_question_about_a_requests_download(autojump_clock, stage):
    def hold(tx, row):
        imports.ask_review(tx, row.id, ImportQuestion("Which is it?", (REJECT,), (), (FILM,)))
        tx.send(ImportFailed(row.id, Cause.CONFIGURATION, "Which is it?"))

    stage.far.offer(film())
    async with stage.running():
        await stage.ask(HERON)
        await stage.alter(film(), state=DownloadState.IMPORTING)
        await stage.change(film(), hold)

        assert [topic for topic, _ in stage.heard] == ["attention"]
