"""Finds other posts of a release that is beyond repair, and has its holes filled from them.

The posts are queued as one download, once a probe has proven that they hold the same file.
`usenet/transfer/filling.py` does the filling.
"""

import hashlib
from collections.abc import Sequence
from functools import partial

import apsw

from nooklet.actors.indexer_search.indexers import FetchedNzb
from nooklet.actors.prober import ViableRelease
from nooklet.actors.queue.commands import read_nzb
from nooklet.actors.queue.lifecycle import ActionNotAllowed, NoSuchDownload
from nooklet.actors.requests import transactions
from nooklet.actors.requests.dependencies import RequestDependencies
from nooklet.actors.requests.grab import GrabAttempt, ReleaseRejected, blocklist_verdicts, slots_it_fills
from nooklet.actors.requests.transactions import HoldingContext
from nooklet.releases.plans.exclusions import Exclusion, name_key, why_excluded
from nooklet.releases.plans.transitions import RequestConflict
from nooklet.releases.ranking import Candidate
from nooklet.releases.release_info import Release
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import ContentFault, Fault
from nooklet.store import requests
from nooklet.store.downloads import Download, DownloadState, ImportTarget
from nooklet.store.requests import StoredRequest
from nooklet.usenet.nzb import NzbSummary, combine

MAX_OTHER_POSTS = 3  # each costs a download from an indexer's quota
MAX_BROKEN_RELEASES = 3  # in one search
_SIZE_RATIO = 1.25  # posts of one file differ by their recovery data and encoding
_TRIED = "Its holes could not be filled from these other posts."


class FillAttempt(GrabAttempt):
    """Tries a broken release again, together with the listed releases that may be the same file."""

    _failed: Download | None  # that the release being tried has left, with its data
    _tried: Exclusion  # stands for the posts being tried together

    def __init__(
        self, deps: RequestDependencies, request: StoredRequest, context: HoldingContext, grab: GrabAttempt
    ) -> None:
        super().__init__(deps, request, context, grab.slot)
        self.incomplete, self.nzbs = grab.incomplete, grab.nzbs

    async def failed_downloads(self) -> list[Download]:
        """Return the request's failed downloads of this film or episode that have kept their data.

        One that was turned down at its import has no holes, and is not among them.
        """
        failed = await self._deps.database.read(
            partial(transactions.failed_downloads, request_id=self._request_id)
        )
        return [
            each
            for each in failed
            if each.state is DownloadState.FAILED and not (each.removing or each.chosen)
            if each.import_target and self.slot in each.import_target.slots
        ]

    async def rescue(self, ranked: Sequence[Candidate], *, only_mostly_fetched: bool = False) -> bool:
        """Queue the best broken release whose holes may be filled, and return whether there was one.

        `only_mostly_fetched` takes only a failed download that needs less than a new one would.
        """
        if self.slot.is_season:  # single episodes are tried next, and can each be filled
            return False
        failed = await self.failed_downloads()
        if only_mostly_fetched:
            failed = [each for each in failed if 2 * each.fetched_bytes >= each.total_bytes]
        kept = {each.release: one for each in ranked for one in failed if _is_post_of(one, each.release)}
        broken = [
            each
            for each in ranked
            if not each.rejection and (each.release in self.incomplete or each.release in kept)
        ]
        for candidate in broken[:MAX_BROKEN_RELEASES]:
            self._failed = None if candidate.release in self.incomplete else kept[candidate.release]
            try:
                if await self._try_with(candidate, _similar(candidate.release, ranked)):
                    return True
            except Fault:  # the search goes on, and meets any outage by itself
                return False
        return False

    async def _try_with(self, candidate: Candidate, others: list[Release]) -> bool:
        release, self._facts = candidate.release, candidate.facts
        listings = sorted(repr((each.name, each.indexer, each.size, each.posted_at)) for each in others)
        key = hashlib.sha256(repr((release.name, listings)).encode()).hexdigest()
        tried = await self._deps.database.read(lambda db: requests.exclusions(db, self._request_id))
        if not others or any(each.fingerprint == key for each in tried) or await self._why_excluded(release):
            return False
        plan = await self._deps.database.write(self._require_wanted)
        slots = slots_it_fills(candidate, plan)
        if self.slot not in slots:
            return False
        first = await self._summary(release)
        posts = await self._other_posts(first, others) if first else []
        # The same posts are not probed together again, but a new one among them is worth it.
        self._tried = Exclusion(key, None, None, key, _TRIED)
        outcome: object = ReleaseRejected(_TRIED)
        if first and posts:
            outcome = await self._probe(candidate, FetchedNzb(combine(first, posts)), slots)
        if isinstance(outcome, ReleaseRejected):
            await self._deps.database.write(lambda tx: requests.exclude(tx, self._request_id, self._tried))
        return outcome is None

    async def _other_posts(self, first: NzbSummary, others: list[Release]) -> list[NzbSummary]:
        """Fetch the other releases' NZBs, one for each post. An indexer's Fault is raised only if none came.

        Otherwise one indexer that is down would have the others' NZBs fetched again in every search.
        """
        posts, outage = {}, None
        for release in others:
            try:
                if (post := await self._summary(release)) and post.fingerprint != first.fingerprint:
                    posts[post.fingerprint] = post
            except Fault as fault:
                outage = fault
        if outage and not posts:
            raise outage
        return list(posts.values())

    async def _summary(self, release: Release) -> NzbSummary | None:
        """Return a release's parsed NZB, or None if its indexer gives a bad one."""
        try:
            nzb = await self._nzb_of(release)
            return await read_nzb(nzb.content, release.name, nzb.password)
        except ContentFault:
            return None

    async def _submit(
        self, release: Release, nzb: FetchedNzb, finding: ViableRelease, target: ImportTarget
    ) -> None:
        """Retry the failed download with the other posts, so that its data is used. Or else add a new one."""
        failed = self._failed
        if not (failed and failed.import_target and failed.import_target.fingerprint == finding.fingerprint):
            return await super()._submit(release, nzb, finding, target)

        record = partial(self._record_retry, release, target)
        assert isinstance(nzb.content, NzbSummary)
        try:
            await self._deps.queue.retry_with(failed.id, nzb.content, target, record)
        except (NoSuchDownload, ActionNotAllowed):
            raise RequestConflict("Its download has just been retried or removed.") from None

    def _record(self, release: Release, target: ImportTarget, tx: Transaction, download: Download) -> None:
        super()._record(release, target, tx, download)
        requests.exclude(tx, self._request_id, self._tried)
        verdict = "It is being downloaded, and its holes filled from another post of the same file."
        requests.judge_candidate(tx, self._request_id, self.slot, release, "submitted", verdict)

    def _exclusions(self, release: Release, db: apsw.Connection) -> list[Exclusion]:
        """Return only the blocklist's: the request itself has excluded the release for its holes."""
        return blocklist_verdicts(db, self._context, self._wanted, []).against(release, [])

    async def _reject(
        self, release: Release, reason: str, fingerprint: str | None = None, *, excluded: bool = False
    ) -> ReleaseRejected:
        """Leave the release's own verdict as it is."""
        return ReleaseRejected(reason)


def _is_post_of(download: Download, release: Release) -> bool:
    """Whether a listing is the post that was downloaded. A later repost is tried by itself, and whole."""
    assert download.import_target
    post = Exclusion(name_key(download.name), download.import_target.posted_at, None, None, _TRIED)
    return why_excluded([post], release) is not None


def _similar(release: Release, ranked: Sequence[Candidate]) -> list[Release]:
    """Return the listed releases that are likeliest to hold the same file, whatever their names claim."""
    alike = [
        each.release
        for each in ranked
        if each.is_match and each.release != release and release.size and each.release.size
        if max(each.release.size, release.size) <= _SIZE_RATIO * min(each.release.size, release.size)
    ]
    alike.sort(key=lambda each: (each.name != release.name, abs(each.size - release.size)))
    return alike[:MAX_OTHER_POSTS]
