"""Faults, people and restarts in any order. SEEDS=0-500 runs more of them."""

import contextlib
import os
import random
from collections import Counter

import pytest
import trio

from nooklet.actors.prober import DeadRelease
from nooklet.releases.capacity import BlockedByDisk, TooLarge, WaitForSpace
from nooklet.releases.plans.model import MAX_ATTEMPTS
from nooklet.releases.plans.transitions import RequestConflict
from nooklet.releases.titles import Slot
from nooklet.runtime.clock import HOUR, MINUTE
from nooklet.runtime.faults import Cause, ConfigurationFault, ContentFault, InfrastructureFault
from tests.support.request_harness import pack, show, single

FIRST_SEED, LAST_SEED = map(int, os.environ.get("SEEDS", "0-9").split("-"))
EPISODES = range(1, 5)
FINDINGS = [
    DeadRelease("Gone."),
    WaitForSpace("Held."),
    BlockedByDisk("Full."),
    TooLarge("Huge."),
    InfrastructureFault("Down."),
]
SEARCH_FAULTS = [None] * 6 + [InfrastructureFault("429."), ConfigurationFault("Bad key.")]


class Mischief:
    def __init__(self, harness, seed):
        self.harness, self.chance, self.searched_by_hand = harness, random.Random(seed), []
        doubles = [f"Salt.Marsh.S01E0{first}E0{first + 1}.2160p.WEB-DL-A" for first in (1, 2, 3)]
        self.names = [
            *map(pack, "ABCDE"),
            *(single(n, group) for n in EPISODES for group in "ABCDEF"),
            *doubles,
        ]
        self.names = self.chance.sample(self.names, len(self.names) - 4)
        for indexer in ("One", "Two"):
            harness.services.offer(*self.names, indexer=indexer)

    async def act(self):
        acts = [self.end_a_download] * 5 + [self.trouble, self.wait, self.wait, self.steer]
        await self.chance.choice(acts)()

    async def wait(self):
        await trio.sleep(self.chance.choice([0, 0.05, 1.05, 1.1, 5, 6 * MINUTE, 3 * HOUR]))

    async def trouble(self):
        far, chance = self.harness.services, self.chance
        far.search_fault = chance.choice(SEARCH_FAULTS)
        far.findings = {name: chance.choice(FINDINGS) for name in chance.sample(self.names, 3)}
        far.nzb_faults = {("One", chance.choice(self.names)): ContentFault("Gone.")}

    async def steer(self):
        slot = Slot(1, self.chance.choice(EPISODES))
        with contextlib.suppress(RequestConflict):
            await self.harness.requests.resume([self.harness.id])
        with contextlib.suppress(RequestConflict):
            await self.harness.requests.search(self.harness.id, slot)
            self.searched_by_hand.append((slot.episode, self.harness.database.clock()))

    async def end_a_download(self):
        if not (queued := sorted(await self.harness.queued())):
            return await self.wait()
        name, luck = self.chance.choice(queued), self.chance.random()
        if luck < 0.15:
            lacking = [(1, each) for each in self.chance.sample(EPISODES, 3)]
            return await self.harness.deliver(name, lacking, settle=False)
        cause = Cause.CONFIGURATION if luck < 0.22 else Cause.CONTENT
        return await self.harness.fail(name, cause, fetched=0 if luck > 0.85 else 1000, settle=False)


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
async def test_no_release_is_submitted_twice_no_budget_overspent_no_plan_stranded(
    autojump_clock, harness, seed
):
    mischief = Mischief(harness, seed)
    async with harness.running():
        await harness.ask(show(len(EPISODES)))
    for _ in range(8):
        async with harness.running():
            for _ in range(mischief.chance.randrange(16)):
                await mischief.act()
                slots = Counter(
                    slot for each in (await harness.queued()).values() for slot in each.import_target.slots
                )
                assert set(slots.values()) <= {1}, "an episode is in two downloads"

    harness.services.search_fault, harness.services.findings, harness.services.nzb_faults = None, {}, {}
    harness.services.offer(*(single(number, "Good") for number in EPISODES))
    async with harness.running():
        for _ in range(16):  # everything is fixed, and nobody does more than what the page offers
            await trio.sleep(HOUR)
            if "resume" in (await harness.request()).actions:
                await harness.requests.resume([harness.id])
            for name in await harness.queued():
                await harness.deliver(name)
        request = await harness.request()

    assert request.state == "succeeded", request.reason
    assert len({each.name for each in request.attempts}) == len(request.attempts)
    assert all(each.outcome != "pending" for each in request.attempts)
    spent = [each for each in request.attempts if each.outcome != "refunded"]
    assert sum(each.episode is None for each in spent) <= MAX_ATTEMPTS
    for episode in EPISODES:
        times = [each.submitted_at for each in spent if each.episode == episode]
        resets = [at for each, at in mischief.searched_by_hand if each == episode]
        in_cycle = 0
        for last, time in zip([0, *times], times, strict=False):
            is_rested = in_cycle == MAX_ATTEMPTS and time - last >= 6 * HOUR
            in_cycle = 1 if is_rested or any(last <= at <= time for at in resets) else in_cycle + 1
            assert in_cycle <= MAX_ATTEMPTS
