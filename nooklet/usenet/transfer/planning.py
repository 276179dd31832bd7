"""Fetching the articles that hold headers, and making the plan from them."""

from collections.abc import Mapping, Sequence

import trio
from msgspec.structs import replace

from nooklet.usenet import content_checks, filenames
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.header_scan import BytesNotFetched, HeaderScan, ScanInput
from nooklet.usenet.placement.plan import ExpectedFile, PlacementPlan, reason_for_tools
from nooklet.usenet.transfer import verification
from nooklet.usenet.transfer.fetcher import ArticleFetcher, SegmentRef
from nooklet.usenet.transfer.posted_file import PostedFile
from nooklet.usenet.transfer.staging import StagingFolder

_MAX_ROUNDS = 400
_NEAR, _LONGEST_STRIDE = 2, 64  # in articles


def _open_scan(
    staging: StagingFolder,
    payload: Sequence[PostedFile],
    identities: Mapping[PostedFile, ProtectedFile],
    passwords: Sequence[str],
    absent: Sequence[ProtectedFile],
) -> HeaderScan:
    files = {file.stored: file for file in payload}

    def read(stored: str, offset: int, length: int) -> bytes:
        if (gap := files[stored].first_gap(offset, offset + length)) is not None:
            raise BytesNotFetched(gap)
        return staging.read(files[stored], offset, length)

    article = max((file.pieces[0].length for file in payload if file.has(0)), default=0)
    sources = {file.stored: _scan_input(file, identities.get(file), article) for file in payload}
    return HeaderScan(sources, read, passwords, [ScanInput(file.name, file.size) for file in absent])


async def _make_plan(
    fetcher: ArticleFetcher, scan: HeaderScan, payload: Sequence[PostedFile], *, title: str, is_partial: bool
) -> PlacementPlan:
    """Raises ContentFault if the headers already show a wrong password, a program or a lack.

    `is_partial` when only some videos may be wanted, which a lack elsewhere does not harm.
    """
    await _fetch_headers(fetcher, scan, {file.stored: file for file in payload})
    plan = await trio.to_thread.run_sync(lambda: scan.plan(allow_gaps=is_partial))
    expected_files = await trio.to_thread.run_sync(scan.expected_files, plan)
    if all_seen := await trio.to_thread.run_sync(lambda: scan.is_complete):
        await trio.to_thread.run_sync(_screen, scan, expected_files, title)
    if not is_partial:
        await trio.to_thread.run_sync(_check_volumes, scan, payload)
    return replace(plan, declined=reason_for_tools(expected_files, plan.declined, all_seen=all_seen))


def _scan_input(file: PostedFile, protected: ProtectedFile | None, article: int) -> ScanInput:
    if protected:
        return ScanInput(protected.name, protected.size)
    declared = file.heading.size if file.heading else 0
    estimate = max(file.listing.size, (len(file.segments) - 1) * article)
    return ScanInput(file.name, declared if declared >= file.end else 0, estimate)


async def _fetch_headers(fetcher: ArticleFetcher, scan: HeaderScan, files: Mapping[str, PostedFile]) -> None:
    """Each header says where the next is. All volumes go forward together, a round trip at a time."""
    strides: dict[PostedFile, tuple[int, int]] = {}  # the last segment asked for, and how many at once
    for _ in range(_MAX_ROUNDS):
        wanted: list[SegmentRef] = []
        for stored, offset in (await trio.to_thread.run_sync(scan.advance)).items():
            segment = (file := files[stored]).segment_at(offset)
            if segment is not None and fetcher.is_pending(file, segment):
                # Among many small members every article has a header, so read ahead.
                last, stride = strides.get(file, (-_LONGEST_STRIDE, 1))
                stride = min(2 * stride, _LONGEST_STRIDE) if 0 < segment - last <= _NEAR else 1
                strides[file] = segment + stride - 1, stride
                wanted += [(file, each) for each in file.segments[segment : segment + stride]]
        if not wanted:
            return
        await fetcher.fetch(wanted)


def _screen(scan: HeaderScan, expected_files: Sequence[ExpectedFile], title: str) -> None:
    names = scan.contents()
    # What is scrambled or packed again may yet turn out to be the video.
    if all(filenames.extension(name) and not _may_hide_more(name) for name in names):
        content_checks.programs_to_drop(names, title)
    if largest := max(expected_files, key=lambda each: each.size, default=None):
        content_checks.check_largest(largest.name, largest.signature, title)


def _check_volumes(scan: HeaderScan, payload: Sequence[PostedFile]) -> None:
    """If all was seen, no PAR2 set knows of a volume that the NZB lacks. It blocks."""
    name = scan.incomplete_member() if scan.is_complete else None
    if name and not verification.can_do_without(name, 0, verification.total_size(payload)):
        label = filenames.safe_name(name.rpartition("/")[2])
        raise verification.IncompleteRelease(
            f"A volume of {label} is missing from the NZB, and no PAR2 data can repair it."
        )


def _may_hide_more(name: str) -> bool:
    suffix = filenames.extension(name)
    known = filenames.is_program(name) or filenames.is_media(name) or filenames.is_expendable(name)
    return not known and suffix not in (".txt", ".jpg", ".png", ".srt", ".html")
