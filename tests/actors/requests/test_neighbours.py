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
from tests.support.request_harness import HERON, film, pack, show, single


async def add_guest(harness):
    return await harness.database.write(lambda tx: users.add(tx, "guest", "hash", is_admin=False))


async def fail_and_keep(harness, name, cause):
    """Returns the download's id."""
    download_id = (await harness.queued())[name].id
    await harness.alter(name, staging=str(harness.library.parent / "kept"))
    await harness.change(name, lambda tx, row: lifecycle.fail(tx, row, cause, "It broke.", keep_data=True))
    return download_id


async def test_two_users_share_one_download_and_both_hear_of_it(autojump_clock, harness):
    harness.services.offer(pack())
    async with harness.running():
        theirs = await harness.ask(show(), user_id=(await add_guest(harness)).id)
        await harness.ask(show())
        await harness.deliver(pack())

        assert (await harness.state(theirs), await harness.state(), await harness.attempts()) == (
            "succeeded",
            "succeeded",
            [],
        )
        assert harness.heard == [("ready", "Salt Marsh, season 1 is ready")] * 2


async def test_a_release_picked_by_hand_ends_the_plan_without_a_second_announcement(autojump_clock, harness):
    async with harness.running():
        await harness.ask(HERON)
        nzb = await harness.services.fetch(*harness.services.offer(film()))
        binding = ImportTarget(harness.title.id, 1, (FILM,))
        await harness.queue.add(
            Submission(user_id=users.FIRST_ADMIN, name=film(), upload=nzb.content, binding=binding)
        )
        await harness.settle()
        await harness.deliver(film())

        assert (await harness.state(), harness.heard) == ("succeeded", [])


async def test_two_requests_share_the_release_that_holds_both_their_episodes(autojump_clock, harness):
    harness.services.offer(double := "Salt.Marsh.S01E01E02.1080p.WEB-DL-A")
    async with harness.running():
        await harness.ask(show(), Slot(1, 1))
        await harness.ask(show(), Slot(1, 2))
        assert (await harness.state(), await harness.attempts()) == ("downloading", [])

        await harness.deliver(double)
        assert await harness.state() == "succeeded"


async def test_a_removed_users_requests_stop_and_hold_no_destination(autojump_clock, harness):
    harness.services.offer(single(1))
    async with harness.running():
        guest = await add_guest(harness)
        await harness.ask(show(), user_id=guest.id)
        await harness.database.write(lambda tx: accounts.remove_user(tx, guest, users.FIRST_ADMIN))
        await harness.settle()

        assert (await harness.request(), await harness.queued()) == (None, {})
        assert not await harness.database.read(lambda db: holdings.any_in(db, 2))


async def test_a_ruled_out_download_that_is_retried_can_still_deliver(autojump_clock, harness):
    harness.services.offer(film())
    async with harness.running():
        await harness.ask(HERON)
        await harness.queue.retry(await fail_and_keep(harness, film(), Cause.CONTENT))
        await harness.settle()
        await harness.deliver(film())

        assert (await harness.state(), await harness.attempts()) == ("succeeded", [(film(), "imported")])
        assert harness.heard == [("ready", "Heron Lake (2020) is ready")]


@pytest.mark.parametrize("way", ["stop", "remove"])
async def test_a_plan_ends_as_soon_as_its_failed_downloads_data_is_gone(autojump_clock, harness, way):
    harness.services.offer(film())
    async with harness.running():
        await harness.ask(HERON)
        download_id = await fail_and_keep(harness, film(), Cause.CONFIGURATION)
        await harness.supervisor.stop("discarder")
        await (harness.requests.stop([harness.id]) if way == "stop" else harness.queue.remove(download_id))
        await harness.settle()
        assert await harness.state() != "cancelled"

        await harness.database.write(
            lambda tx: lifecycle.finish_removal(tx, downloads.get(tx.db, download_id))
        )
        await harness.settle()
        assert await harness.state() == "cancelled"


async def test_ruled_out_data_is_cleared_though_a_restart_follows_the_plans_end(autojump_clock, harness):
    harness.services.offer(film("A"), film("B", "720p"))
    async with harness.running():
        await harness.ask(HERON)
        download_id = await fail_and_keep(harness, film("A"), Cause.CONTENT)
        for name in ("requests", f"request-{harness.id}"):
            await harness.supervisor.stop(name)
        await harness.deliver(film("B", "720p"))
        await harness.requests.stop([harness.id])  # any step finds that it has succeeded
        assert await harness.state() == "succeeded"

    async with harness.running():
        await harness.settle()
        assert await harness.database.read(lambda db: downloads.get(db, download_id)) is None


async def test_a_persons_pause_is_waited_out_but_a_parked_download_blocks(autojump_clock, harness):
    harness.services.offer(film())
    async with harness.running():
        await harness.ask(HERON)
        await harness.queue.pause((await harness.queued())[film()].id)
        await trio.sleep(3600)
        assert ((await harness.request()).reason, harness.heard) == (f"{film()}: It is paused.", [])

        await harness.alter(film(), cause=Cause.INFRASTRUCTURE, reason="It was cut off.")
        assert (await harness.state(), len(harness.heard)) == ("blocked", 1)

        await harness.requests.resume([harness.id])
        await harness.settle()
        assert (await harness.state(), (await harness.queued())[film()].state) == (
            "downloading",
            DownloadState.QUEUED,
        )


async def test_a_person_hears_of_a_question_about_a_requests_download(autojump_clock, harness):
    def hold(tx, row):
        imports.ask_review(tx, row.id, ImportQuestion("Which is it?", (REJECT,), (), (FILM,)))
        tx.send(ImportFailed(row.id, Cause.CONFIGURATION, "Which is it?"))

    harness.services.offer(film())
    async with harness.running():
        await harness.ask(HERON)
        await harness.alter(film(), state=DownloadState.IMPORTING)
        await harness.change(film(), hold)

        assert [topic for topic, _ in harness.heard] == ["attention"]
