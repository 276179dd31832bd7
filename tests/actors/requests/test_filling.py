"""Which of a request's failed downloads are tried again together with other posts."""

import pytest
import trio

from nooklet.actors.queue import lifecycle
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.faults import Cause, InfrastructureFault
from tests.support.request_harness import HERON, film


async def fail_with_holes(harness, name):
    """Returns the download's id."""
    download_id = (await harness.queued())[name].id
    await harness.alter(name, staging=str(harness.library.parent / "kept"), fetched_bytes=1000)
    await harness.change(
        name, lambda tx, row: lifecycle.fail(tx, row, Cause.CONTENT, "Torn.", keep_data=True)
    )
    return download_id


@pytest.mark.parametrize("kind", ["lesser", "wrong_content"])
async def test_a_download_that_its_import_turned_down_is_not_filled(autojump_clock, harness, kind):
    harness.services.offer(liar := film("A", "2160p"), film("B"))
    async with harness.running():
        await harness.ask(HERON)
        await harness.refuse(liar, kind)
        await trio.sleep(HOUR)
        assert (await harness.active(), harness.services.probed) == ([film("B")], [liar, film("B")])


async def test_a_repost_is_not_taken_for_the_post_that_failed(autojump_clock, harness):
    now = harness.services.offer(film(), posted_at=1e9)[0].posted_at
    async with harness.running():
        await harness.ask(HERON)
        harness.services.offer(film(), posted_at=now + 30 * DAY)
        harness.services.listed.reverse()
        failed = await fail_with_holes(harness, film())
        assert (await harness.queued())[film()].id == failed


async def test_an_indexer_that_is_down_does_not_keep_the_other_posts_from_filling(autojump_clock, harness):
    harness.services.offer(best := film("A", "2160p"), film("B"))
    harness.services.offer(film("C"), indexer="Down")
    harness.services.nzb_faults[film("C")] = InfrastructureFault("It is down.")
    async with harness.running():
        await harness.ask(HERON)
        failed = await fail_with_holes(harness, best)
        assert [each.id for each in (await harness.queued()).values()] == [failed]

        await fail_with_holes(harness, best)
        assert harness.services.probed == [best, best, film("B")]
