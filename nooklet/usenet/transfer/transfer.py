"""The steps of one transfer: first articles, PAR2 index, placement plan, precheck, download, verification."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import msgspec
import trio

from nooklet.runtime.faults import innermost
from nooklet.usenet import content_checks, filenames, playable
from nooklet.usenet.content_checks import PasswordFault, WrongContent
from nooklet.usenet.manifest import Manifest, ProbeResult, Route, TransferProgress
from nooklet.usenet.nntp.errors import ArticlesUnanswered
from nooklet.usenet.nntp.server_state import SharedState
from nooklet.usenet.nzb import Nzb
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.header_scan import BytesNotFetched, HeaderScan, ScanInput
from nooklet.usenet.placement.junk import JunkFiles
from nooklet.usenet.placement.plan import ExpectedFile, PlacementPlan, reason_for_tools
from nooklet.usenet.servers import Server
from nooklet.usenet.transfer import verification
from nooklet.usenet.transfer.availability import MIN_PROBE_SAMPLES, RepairEstimate, precheck
from nooklet.usenet.transfer.posted_file import PostedFile
from nooklet.usenet.transfer.selection import NeedsWholeRelease, ReleaseContents, VideoSelection, list_files
from nooklet.usenet.transfer.staging import ArticleFetcher, SegmentRef, StagingFolder
from nooklet.usenet.transfer.verification import IncompleteRelease, RepairChoices, SplitFileJoiner
from nooklet.usenet.transfer.video_reader import ReadableVideo, VideoReader

_PAR2_SEARCH = 32 << 20  # how far into a file that lost its start we look for a PAR2 packet
_ESTIMATE_INTERVAL = 0.1
_ARTICLES_CHECKED_A_SECOND = 10_000

_MAX_ROUNDS = 400
_NEAR, _LONGEST_STRIDE = 2, 64  # in articles

# Takes what a release holds, and the names of the chosen videos.
VideoInspection = Callable[[ReleaseContents, Collection[str]], Awaitable[None]]


@dataclass(frozen=True)
class TransferOptions:
    """What the user's download adds to its NZB: a title, passwords, and a choice of videos."""

    title: str = ""
    passwords: Sequence[str] = field(default=(), repr=False)
    videos: Collection[str] = ()  # by name, as a probe lists them; none means the whole release


class NzbTransfer:
    """Downloads one NZB into a staging folder with `run`, or only looks into it with `probe`.

    Meanwhile, `reader` gives any range of its videos.
    """

    def __init__(
        self,
        nzb: Nzb,
        folder: Path,
        servers: Sequence[Server],
        tls: ssl.SSLContext,
        options: TransferOptions | None = None,
        shared: SharedState | None = None,
    ) -> None:
        self._options = options or TransferOptions()
        self.folder = folder
        self._staging = StagingFolder(folder, nzb, self._options.passwords)
        self._par2 = verification.Par2Files(self._staging.path)
        self._fetcher = ArticleFetcher(self._staging, servers, tls, shared or SharedState())
        self._selection: VideoSelection | None = None
        self.reader = VideoReader(self._staging, self._fetcher)
        self.pool, self.counter = self._fetcher.pool, self._fetcher.counter

    @property
    def route(self) -> Route | None:
        """The route that the download is expected to take, once that is known."""
        plan = self._staging.layout.plan
        if not self._staging.is_planned:
            return None
        if self._selection or self._options.videos:
            return self._selection.route if self._selection else None
        return Route.TOOLS if plan.declined else Route.ONE_PASS if plan.volumes else Route.DIRECT

    def progress(self) -> TransferProgress:
        """Return the progress, which is empty until it is known which articles hold the chosen videos."""
        return TransferProgress() if self._options.videos and not self._selection else self.counter.progress()

    def playable_videos(self) -> list[ReadableVideo]:
        """Return the videos that a player is offered: the chosen ones, and never only an archive's sample."""
        if chosen := self._options.videos:
            return [each for each in self.reader.videos if each.name in chosen]
        return [] if self.reader.lacks_main_video else self.reader.videos

    def received_by_account(self) -> dict[str, int]:
        """Return the bytes that this run has taken from each account."""
        return self.pool.received_by_account()

    async def run(self) -> Manifest:
        """Fetch what is not yet in the folder. Cancelled, it keeps what it has for the next run.

        Raises, perhaps in a group: ServerFault, ArticlesUnanswered, NeedsWholeRelease, ContentFault or
        OSError.
        """
        staging, videos = self._staging, self._options.videos
        if await trio.to_thread.run_sync(Manifest.exists, staging.folder):
            return await trio.to_thread.run_sync(Manifest.load, staging.folder)
        try:
            async with self._started(is_partial=bool(videos)) as estimate:
                manifest = await (self._fetch_selection(estimate) if videos else self._fetch_all(estimate))
        finally:
            if self.reader.videos and staging.is_flushed:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(self._record_held_ranges)

        def hand_over() -> None:
            staging.trim()
            manifest.save(staging.folder)

        await trio.to_thread.run_sync(hand_over)
        return manifest

    async def probe(
        self, choose: Callable[[list[str]], Awaitable[list[str]]], inspect: VideoInspection | None = None
    ) -> ProbeResult:
        """Take the steps up to the precheck, for a later `run` to go on from. Raises like `run`.

        `inspect` may use `reader`. It comes before the precheck, so that a fake costs no samples.
        """
        async with self._started(is_partial=True) as estimate:
            scan, release = await trio.to_thread.run_sync(self._list_contents, estimate)
            if release.shows_no_video:
                raise WrongContent("This release holds no video.")
            videos, why = release.videos, None
            chosen = await choose(videos) if videos else []
            if inspect:
                await inspect(release, chosen)
            if chosen and (len(chosen) < len(videos) or not release.is_complete):
                try:
                    await self._precheck_selection(release, estimate, chosen)
                    return ProbeResult(videos, chosen)
                except NeedsWholeRelease as reason:
                    self._selection, why = None, str(reason)
            await trio.to_thread.run_sync(_check_volumes, scan, estimate.payload)
            self.counter.want(estimate.payload)
            await precheck(self._fetcher, estimate.payload, estimate, MIN_PROBE_SAMPLES)
            if not any(file.pieces for file in estimate.payload):
                self._check_that_anything_came(estimate)
            return ProbeResult(videos, [], why)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[VideoReader]:
        """Take the steps up to the plan, and then fetch only what is read. Raises like `run`."""
        async with self._started(is_partial=True):
            yield self.reader

    @contextlib.asynccontextmanager
    async def _started(self, *, is_partial: bool) -> AsyncIterator[RepairEstimate]:
        await self._staging.resume()
        try:
            async with self._staging.writing(), self.pool.running():
                await self._read_indexes(await self._fetch_first_articles())
                estimate = await self._plan(is_partial=is_partial)
                with self.reader.opened():
                    await self._staging.remove_moved_files()  # a player need not wait for that flush
                    yield estimate
        except Exception as error:
            # What a server did not answer for counts as lost, so that the job stops early. It proves nothing.
            if self._fetcher.unanswered and isinstance(innermost(error), IncompleteRelease):
                raise ArticlesUnanswered(self._fetcher.unanswered) from None
            raise

    def _record_held_ranges(self) -> None:
        held = [self.reader.staged(each, self.reader.held_ranges(each)) for each in self.playable_videos()]
        playable.save_staged(self.folder, held)

    def _payload(self) -> list[PostedFile]:
        return [file for file in self._staging.files if file not in self._par2.files]

    async def _fetch_first_articles(self) -> list[list[PostedFile]]:
        """Fetch each file's first article, and return the PAR2 files in groups.

        That article has the file's headers, and tells an obfuscated PAR2 file from payload.
        """
        unknown = [file for file in self._staging.files if not verification.is_named_par2(file)]
        self.counter.want(unknown)
        indexes = filter(verification.is_named_index, self._staging.files)  # which saves them a round trip
        await self._fetcher.fetch((file, 0) for file in (*unknown, *indexes) if file.segments)
        # Uuencoded parts have no offsets. The second shows how long the rest are.
        sizeless = (file for file in unknown if file.heading and not file.heading.size)
        await self._fetcher.fetch((file, 1) for file in sizeless if 1 in file.segments)
        planned = self._staging.layout.plan.volumes
        unplanned = [file for file in self._staging.files if file.stored not in planned]
        par2_groups = await trio.to_thread.run_sync(self._par2.group_by_set, unplanned)
        self.counter.forget(self._par2.files)
        return par2_groups

    async def _read_indexes(self, par2_groups: list[list[PostedFile]]) -> None:
        """Read each PAR2 set's index. Every file repeats it, so try the smallest, and more if that fails."""
        endings = _7z_endings(self._payload())  # the plan will need them, and this saves it a round trip
        while par2_groups := [group for group in par2_groups if group]:
            self.counter.want(indexes := [group[0] for group in par2_groups])
            await self._fetcher.fetch(
                [*endings, *((file, each) for file in indexes for each in file.segments)]
            )
            for group in par2_groups:
                for par2_set in await trio.to_thread.run_sync(self._par2.read, group.pop(0)):
                    if par2_set.contents.protected_files():
                        self._par2.keep_for_later(par2_set, group)
                        if not (group and verification.has_another_index(group)):
                            group.clear()

    async def _plan(self, *, is_partial: bool) -> RepairEstimate:
        staging = self._staging
        if staging.is_planned:
            await staging.move_fetched_into_place()
        estimate = await trio.to_thread.run_sync(self._identify)
        scan = self._new_scan(estimate)
        if staging.is_planned:
            with contextlib.suppress(PasswordFault):  # the finalizer says so, if it matters
                await trio.to_thread.run_sync(scan.advance)
        else:
            await staging.apply_plan(await self._make_plan(scan, estimate.payload, is_partial))
            await staging.move_fetched_into_place()
        staging.will_be_read |= self.route is Route.TOOLS

        def survey() -> JunkFiles:
            plan, identities = staging.layout.plan, estimate.identities
            self.reader.find_videos(list_files(scan, plan, estimate.payload, identities, ()), identities)
            return scan.junk()

        return replace(estimate, junk=await trio.to_thread.run_sync(survey))

    def _identify(self) -> RepairEstimate:
        """Match the payload with what the PAR2 sets protect. Blocking."""
        payload, read, sets = self._payload(), self._staging.read, self._par2.usable_sets()
        protected_par2 = self._par2.among([file for files in sets.values() for file in files], read)
        sets = {key: [each for each in files if each not in protected_par2] for key, files in sets.items()}
        canonical = verification.CanonicalFiles(sets.values())
        identities = verification.match_protected_files(canonical, payload, read, canonical)
        return RepairEstimate(payload, sets, identities, canonical, sum(each.size for each in protected_par2))

    def _new_scan(self, estimate: RepairEstimate) -> HeaderScan:
        files = {file.stored: file for file in estimate.payload}

        def read(stored: str, offset: int, length: int) -> bytes:
            if (gap := files[stored].first_gap(offset, offset + length)) is not None:
                raise BytesNotFetched(gap)
            return self._staging.read(files[stored], offset, length)

        article = max((file.pieces[0].length for file in files.values() if file.has(0)), default=0)
        sources = {key: _scan_input(file, estimate, article) for key, file in files.items()}
        absent = [ScanInput(file.name, file.size) for file in _absent(estimate)]
        return HeaderScan(sources, read, self._options.passwords, absent)

    async def _make_plan(
        self, scan: HeaderScan, payload: Sequence[PostedFile], is_partial: bool
    ) -> PlacementPlan:
        """Fetch the articles that hold headers, and build the placement plan from them.

        Raises ContentFault if the headers already show a wrong password, a program or a missing volume. With
        `is_partial` only some videos may be wanted, which a missing volume elsewhere does not harm.
        """
        await _fetch_headers(self._fetcher, scan, {file.stored: file for file in payload})

        def build() -> PlacementPlan:
            plan = scan.plan(allow_gaps=is_partial)
            expected = scan.expected_files(plan)
            if all_seen := scan.is_complete:
                _screen(scan, expected, self._options.title)
            if not is_partial:
                _check_volumes(scan, payload)
            reason = reason_for_tools(expected, plan.declined, all_seen=all_seen)
            return msgspec.structs.replace(plan, declined=reason)

        return await trio.to_thread.run_sync(build)

    def _list_contents(self, estimate: RepairEstimate) -> tuple[HeaderScan, ReleaseContents]:
        """List the release's files from the headers on disk, so a restart changes nothing. Blocking."""
        (scan := self._new_scan(estimate)).advance()
        plan, payload = self._staging.layout.plan, estimate.payload
        return scan, list_files(scan, plan, payload, estimate.identities, _absent(estimate))

    async def _precheck_selection(
        self, release: ReleaseContents, estimate: RepairEstimate, videos: Collection[str]
    ) -> VideoSelection:
        self._selection = selection = await trio.to_thread.run_sync(
            VideoSelection, self._fetcher, release, estimate.identities, videos
        )
        self._staging.will_be_read = selection.route is Route.TOOLS
        await selection.precheck()
        return selection

    async def _fetch_selection(self, estimate: RepairEstimate) -> Manifest:
        scan, release = await trio.to_thread.run_sync(self._list_contents, estimate)
        try:
            return await (await self._precheck_selection(release, estimate, self._options.videos)).fetch()
        except NeedsWholeRelease:
            await trio.to_thread.run_sync(_check_volumes, scan, estimate.payload)
            self.counter.want(estimate.payload)
            raise

    def _check_that_anything_came(self, estimate: RepairEstimate) -> None:
        """Fail if every article is lost. The precheck lets obfuscated files pass, as they may be PAR2."""
        if self._fetcher.unanswered:
            raise ArticlesUnanswered(self._fetcher.unanswered)
        if not estimate.sets and all(len(file.lost) == len(file.segments) for file in estimate.payload):
            raise IncompleteRelease("Nothing of this release is left on the servers.")

    async def _fetch_all(self, estimate: RepairEstimate) -> Manifest:
        # A check reads the whole release, so a large one gets no more of them than a small one.
        articles = sum(len(file.segments) for file in estimate.payload)
        interval = max(_ESTIMATE_INTERVAL, articles / _ARTICLES_CHECKED_A_SECOND)

        async def fail_when_unrepairable() -> None:
            while True:
                await self._fetcher.losses.wait()
                estimate.check()
                await trio.sleep(interval)

        self.counter.want(estimate.payload)
        await precheck(self._fetcher, estimate.payload, estimate)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fail_when_unrepairable)
            await self._fetcher.fetch_files(estimate.payload)
            nursery.cancel_scope.cancel()
        return await self._verify_and_fetch_blocks(estimate.junk)

    async def _verify_and_fetch_blocks(self, junk: JunkFiles) -> Manifest:
        check = partial(trio.to_thread.run_sync, self._check_against_par2, junk, abandon_on_cancel=True)
        repairs, joiner = await check()
        await self._fetch_blocks(repairs)
        if repairs.has_damage() and repairs.par2_protectors():
            # A set that protects recovery files needs fewer blocks once they are fetched, and restores them.
            await self._fetch_volumes({file for each in self._par2.sets.values() for file in each.unread})
            repairs, joiner = await check()
            await self._fetch_blocks(repairs)
            for protector in repairs.par2_protectors() if repairs.has_damage() else ():
                if repairs.blocks_needed(protector) <= len(protector.contents.exponents):
                    repairs.choose(protector)
            await self._fetch_blocks(repairs)
        indexes = [each.read[0].stored for each in self._par2.sets.values() if each not in repairs.set_checks]
        return await trio.to_thread.run_sync(
            lambda: joiner.settle(verification.build_manifest(repairs, joiner.payload, junk, indexes))
        )

    def _check_against_par2(self, junk: JunkFiles) -> tuple[RepairChoices, SplitFileJoiner]:
        for file in self._payload():
            unrecognized = not file.has(0) and filenames.looks_obfuscated(file.name)
            if unrecognized and self._staging.path(file).exists() and self._par2.read(file, _PAR2_SEARCH):
                self._par2.read(file)
        sets = self._par2.usable_sets()
        protected = [file for files in sets.values() for file in files]
        protected_par2 = self._par2.among(protected, self._staging.read)
        protected_payload = (each for each in protected if each not in protected_par2)
        joiner = SplitFileJoiner(self._staging, self._payload(), protected_payload)
        recovery_files = [file for file in self._staging.files if protected_par2 and file in self._par2.files]
        found = verification.check_files(list(sets.values()), joiner.payload + recovery_files, joiner.read)
        release_size = verification.total_size(joiner.payload)

        def is_recovery(check: verification.FileCheck) -> bool:
            return check.file in self._par2.files if check.file else check.protected in protected_par2

        def matters(check: verification.FileCheck) -> bool:
            is_packed = not check.file and check.protected.size in junk.packed_sizes
            name, size = check.protected.name, check.protected.size
            return not is_packed and not verification.can_do_without(name, size, release_size)

        set_checks = verification.relevant_sets(dict(zip(sets, found, strict=True)), joiner.payload, junk)
        return RepairChoices(set_checks, is_recovery, matters), joiner

    async def _fetch_blocks(self, repairs: RepairChoices) -> None:
        """Fetch the blocks of the sets that can repair something, and choose those that get enough."""
        for par2_set in repairs.candidates():
            needed, exponents = repairs.blocks_needed(par2_set), par2_set.contents.exponents
            while volumes := par2_set.choose_volumes(needed - len(exponents)):
                await self._fetch_volumes(volumes)
            if len(exponents) >= needed:
                repairs.choose(par2_set)

    async def _fetch_volumes(self, volumes: Collection[PostedFile]) -> None:
        await self._fetcher.fetch_files(volumes)
        for volume in volumes:
            await trio.to_thread.run_sync(self._par2.read, volume)


def _absent(estimate: RepairEstimate) -> list[ProtectedFile]:
    """The files that the release needs, and that only a repair can give or name."""
    known, files = set(estimate.identities.values()), dict.fromkeys(estimate.canonical.values())
    return [file for file in files if file not in known and estimate.is_essential(file.name, file.size)]


def _7z_endings(files: Sequence[PostedFile]) -> list[SegmentRef]:
    """Return the articles in which the posted names lead one to expect a 7z's header."""
    names = {file: file.name for file in files if file.heading and file.heading.size}
    lasts = [file for file, name in names.items() if filenames.extension(name) == ".7z"]
    lasts += [run[max(run)] for run in filenames.group_numbered(names, r"\.7z" + filenames.SPLIT_NUMBER)]
    return [(file, file.segments[-1]) for file in lasts]


def _scan_input(file: PostedFile, estimate: RepairEstimate, article: int) -> ScanInput:
    if protected := estimate.identities.get(file):
        return ScanInput(protected.name, protected.size)
    declared = file.heading.size if file.heading else 0
    guess = max(file.listing.size, (len(file.segments) - 1) * article)
    return ScanInput(file.name, declared if declared >= file.end else 0, guess)


async def _fetch_headers(fetcher: ArticleFetcher, scan: HeaderScan, files: Mapping[str, PostedFile]) -> None:
    """Follow the headers of all volumes together, a round trip at a time. Each says where the next is."""
    strides: dict[PostedFile, tuple[int, int]] = {}  # the last segment asked for, and how many at once
    for _ in range(_MAX_ROUNDS):
        wanted: list[SegmentRef] = []
        for stored, offset in await trio.to_thread.run_sync(scan.advance):
            segment = (file := files[stored]).segment_at(offset)
            if offset and not file.pieces:  # its first article is lost, so none shows where the others lie
                unseen = (*file.segments[1:2], *file.segments[-1:])
                wanted += [(file, each) for each in unseen if fetcher.is_pending(file, each)]
            elif segment is not None and fetcher.is_pending(file, segment):
                # Among many small members every article has a header, so read ahead.
                last, stride = strides.get(file, (-_LONGEST_STRIDE, 1))
                stride = min(2 * stride, _LONGEST_STRIDE) if 0 < segment - last <= _NEAR else 1
                strides[file] = segment + stride - 1, stride
                wanted += [(file, each) for each in file.segments[segment : segment + stride]]
        if not wanted:
            return
        await fetcher.fetch(dict.fromkeys(wanted))


def _screen(scan: HeaderScan, expected_files: Sequence[ExpectedFile], title: str) -> None:
    names = scan.contents()
    # What is obfuscated or packed again may yet turn out to be the video.
    if all(filenames.extension(name) and not _may_hide_more(name) for name in names):
        content_checks.programs_to_drop(names, title)
    if largest := max(expected_files, key=lambda each: each.size, default=None):
        content_checks.check_largest(largest.name, largest.signature, title)


def _check_volumes(scan: HeaderScan, payload: Sequence[PostedFile]) -> None:
    """Fail if the NZB lacks a volume. If all headers were seen, no PAR2 set knows of it. Blocking."""
    name = scan.incomplete_member() if scan.is_complete else None
    if name and not verification.can_do_without(name, 0, verification.total_size(payload)):
        label = filenames.display_name(name)
        raise IncompleteRelease(
            f"A volume of {label} is missing from the NZB, and no PAR2 data can repair it."
        )


def _may_hide_more(name: str) -> bool:
    suffix = filenames.extension(name)
    known = filenames.is_program(name) or filenames.is_media(name) or filenames.is_expendable(name)
    return not known and suffix not in (".txt", ".jpg", ".png", ".srt", ".html")
