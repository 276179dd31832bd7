"""Fetching the articles that hold headers, and making the plan from them."""

from collections.abc import Mapping, Sequence

import trio
from msgspec.structs import replace

from nooklet.usenet import filenames, screening
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.leftovers import Outcome, why_tools
from nooklet.usenet.placement.plan import Plan
from nooklet.usenet.placement.survey import Source, Survey, Unavailable
from nooklet.usenet.transfer import verdict
from nooklet.usenet.transfer.fetcher import Fetcher, Spot
from nooklet.usenet.transfer.posted import PostedFile
from nooklet.usenet.transfer.staging import Staging

_MOST_ROUNDS = 400
_NEAR, _LONGEST_STRIDE = 2, 64  # in articles


def open_survey(
    staging: Staging,
    payload: Sequence[PostedFile],
    identities: Mapping[PostedFile, ProtectedFile],
    passwords: Sequence[str],
    absent: Sequence[ProtectedFile],
) -> Survey:
    files = {file.stored: file for file in payload}

    def read(stored: str, offset: int, length: int) -> bytes:
        if (gap := files[stored].first_gap(offset, offset + length)) is not None:
            raise Unavailable(gap)
        return staging.read(files[stored], offset, length)

    article = max((file.pieces[0].length for file in payload if file.has(0)), default=0)
    sources = {file.stored: _source(file, identities.get(file), article) for file in payload}
    return Survey(sources, read, passwords, [Source(file.name, file.size) for file in absent])


async def make_plan(
    fetcher: Fetcher, survey: Survey, payload: Sequence[PostedFile], *, title: str, for_part: bool
) -> Plan:
    """Raises ContentFault if the headers already show a wrong password, a program or a lack.

    `for_part` when only some videos may be wanted, which a lack elsewhere does not harm.
    """
    await _fetch_headers(fetcher, survey, {file.stored: file for file in payload})
    plan = await trio.to_thread.run_sync(lambda: survey.plan(allow_gaps=for_part))
    outcomes = await trio.to_thread.run_sync(survey.outcomes, plan)
    if all_seen := await trio.to_thread.run_sync(lambda: survey.is_complete):
        await trio.to_thread.run_sync(_screen, survey, outcomes, title)
    if not for_part:
        await trio.to_thread.run_sync(check_volumes, survey, payload)
    return replace(plan, declined=why_tools(outcomes, plan.declined, all_seen=all_seen))


def _source(file: PostedFile, protected: ProtectedFile | None, article: int) -> Source:
    if protected:
        return Source(protected.name, protected.size)
    declared = file.heading.size if file.heading else 0
    estimate = max(file.listing.size, (len(file.segments) - 1) * article)
    return Source(file.name, declared if declared >= file.end else 0, estimate)


async def _fetch_headers(fetcher: Fetcher, survey: Survey, files: Mapping[str, PostedFile]) -> None:
    """Each header says where the next is. All volumes go forward together, a round trip at a time."""
    strides: dict[PostedFile, tuple[int, int]] = {}  # the last segment asked for, and how many at once
    for _ in range(_MOST_ROUNDS):
        wanted: list[Spot] = []
        for stored, offset in (await trio.to_thread.run_sync(survey.advance)).items():
            segment = (file := files[stored]).segment_at(offset)
            if segment is not None and fetcher.is_open(file, segment):
                # Among many small members every article has a header, so read ahead.
                last, stride = strides.get(file, (-_LONGEST_STRIDE, 1))
                stride = min(2 * stride, _LONGEST_STRIDE) if 0 < segment - last <= _NEAR else 1
                strides[file] = segment + stride - 1, stride
                wanted += [(file, each) for each in file.segments[segment : segment + stride]]
        if not wanted:
            return
        await fetcher.fetch(wanted)


def _screen(survey: Survey, outcomes: Sequence[Outcome], title: str) -> None:
    names = survey.contents()
    # What is scrambled or packed again may yet turn out to be the video.
    if all(filenames.extension(name) and not _may_hide_more(name) for name in names):
        screening.programs_to_drop(names, title)
    if largest := max(outcomes, key=lambda each: each.size, default=None):
        screening.check_largest(largest.name, largest.signature, title)


def check_volumes(survey: Survey, payload: Sequence[PostedFile]) -> None:
    """If all was seen, no PAR2 set knows of a volume that the NZB lacks. It blocks."""
    name = survey.unfillable() if survey.is_complete else None
    if name and not verdict.can_do_without(name, 0, verdict.size_of(payload)):
        label = filenames.safe_name(name.rpartition("/")[2])
        raise verdict.Incomplete(
            f"A volume of {label} is missing from the NZB, and no PAR2 data can repair it."
        )


def _may_hide_more(name: str) -> bool:
    suffix = filenames.extension(name)
    known = filenames.is_program(name) or filenames.is_media(name) or filenames.is_expendable(name)
    return not known and suffix not in (".txt", ".jpg", ".png", ".srt", ".html")
