"""Fetches only some videos of a release, such as one episode of a pack, with their subtitles.

`list_files` tells what the release holds, and `VideoSelection` fetches the chosen part of it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from nooklet.usenet import filenames
from nooklet.usenet.content_checks import disguised_program
from nooklet.usenet.file_formats import NON_RAR_EXTENSION
from nooklet.usenet.manifest import FetchedFile, FileHealth, Manifest, Route
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.header_scan import HeaderScan
from nooklet.usenet.placement.junk import rar_sets
from nooklet.usenet.placement.plan import MemberMap, PlacementPlan
from nooklet.usenet.rar import RarVolume
from nooklet.usenet.transfer.availability import MIN_PROBE_SAMPLES, choose_samples
from nooklet.usenet.transfer.posted_file import PostedFile
from nooklet.usenet.transfer.staging import ArticleFetcher, SegmentRef

_MAX_HIDDEN = 0.1  # of the release: its packed subtitles, say
_PLAIN_ENDING = re.compile(r"\.(?!bin|dat|img|tmp)[a-z][a-z0-9][a-z]{0,3}\d?")

_PostedRange = tuple[PostedFile, int, int]  # from an offset in a posted file, up to another

_SUBTITLES = (".ass", ".idx", ".mks", ".smi", ".srt", ".ssa", ".sub", ".sup", ".vtt")
_PACKED_SUBTITLES = re.compile(rf"(?i)(?<![a-z])(vob)?sub(title)?s(?![a-z]).*{NON_RAR_EXTENSION}\Z")
_EPISODE = re.compile(r"(?<![a-z\d])(?:s(\d{1,4})[ ._-]?e|(\d{1,2})x)(\d{1,4})(?!\d)")

_MAX_PARTIAL_SHARE = 0.8  # of the release; a set that must be fetched whole saves little beyond that


class NeedsWholeRelease(Exception):
    """The chosen videos cannot be fetched without the rest. The message says why."""


@dataclass(frozen=True, eq=False)
class ReleaseFile:
    """A file of the result. With neither `member` nor `files`, only a repair can give it."""

    name: str
    size: int
    signature: str | None = None  # None while its first bytes are unseen
    member: str | None = None  # its key, if the plan places all of it
    ranges: tuple[_PostedRange, ...] = ()  # which hold that member
    files: tuple[PostedFile, ...] = ()  # itself, or the volumes that the tools get it from
    needs_tools: bool = False
    archive: frozenset[str] = frozenset()  # the volumes of the archive that holds it

    @property
    def is_video(self) -> bool:
        return filenames.is_video(self.name) or filenames.is_video(self.signature or "")

    @property
    def is_packed(self) -> bool:
        whole = filenames.without_split_number(self.name)
        is_piece = whole != self.name and filenames.is_video(whole)
        return is_piece or bool(filenames.archive_kind(whole, self.signature or ""))

    @property
    def is_nameless(self) -> bool:
        return all(map(filenames.looks_obfuscated, self.name.split("/")))

    @property
    def may_be_video(self) -> bool:
        is_plain = _PLAIN_ENDING.fullmatch(filenames.extension(self.name))
        return self.is_video or self.is_packed or not is_plain


@dataclass(frozen=True)
class ReleaseContents:
    """What a release holds, as far as its headers and its PAR2 index show, and where each file lies."""

    contents: Sequence[ReleaseFile]
    is_complete: bool  # every header was read

    @property
    def videos(self) -> list[str]:
        """The videos' names; none if a good part of the release is obfuscated, or packed out of sight."""
        seen = [each for each in self.contents if each.signature is not None]
        hidden = sum(each.size for each in seen if each.is_packed or (each.is_nameless and each.may_be_video))
        if hidden > _MAX_HIDDEN * sum(each.size for each in self.contents):
            return []
        return sorted({each.name for each in self.contents if each.is_video})

    @property
    def shows_no_video(self) -> bool:
        return self.is_complete and not any(each.may_be_video for each in self.contents)


class VideoSelection:
    """The download of some chosen videos and their subtitles."""

    def __init__(
        self,
        fetcher: ArticleFetcher,
        release: ReleaseContents,
        identities: Mapping[PostedFile, ProtectedFile],
        names: Collection[str],
    ) -> None:
        """Find the named videos. Raises NeedsWholeRelease, or WrongContent for a program. Blocking."""
        self._fetcher, self._identities, self._contents = fetcher, identities, release.contents
        videos = {each.name for each in self._contents if each.is_video}
        if unknown := sorted((chosen := set(names)) - videos):
            raise NeedsWholeRelease(f"{filenames.display_name(unknown[0])} was not found in the release.")
        self._videos = [each for each in self._contents if each.name in chosen]
        self._subtitles = _subtitles_for(set(self._videos), self._contents)
        for video in self._videos:
            if filenames.is_program(video.signature or ""):
                raise disguised_program(video.name)
        self._check_separable()

    @property
    def route(self) -> Route:
        if any(each.needs_tools for each in self._videos):
            return Route.TOOLS
        return Route.ONE_PASS if any(each.member for each in self._videos) else Route.DIRECT

    async def precheck(self) -> None:
        """Sample the chosen videos. Raises NeedsWholeRelease once one of their articles is lost."""
        self._fetcher.counter.want_only(_segments_of(self._videos + self._subtitles))
        self._check_losses()
        await self._fetcher.fetch(choose_samples(_segments_of(self._videos), MIN_PROBE_SAMPLES))
        self._check_losses()

    async def fetch(self) -> Manifest:
        """Fetch the selection. A damaged video raises NeedsWholeRelease; a damaged subtitle is left out."""
        wanted, fetcher = self._videos + self._subtitles, self._fetcher
        # Articles of uneven sizes make the guesses miss, and each round corrects them.
        while segments := [ref for ref in _segments_of(wanted, gaps_only=True) if fetcher.is_pending(*ref)]:
            fetcher.counter.want_also(segments)
            await fetcher.fetch(segments)
        kept = list(filter(self._is_sound, wanted))
        if damaged := set(self._videos).difference(kept):
            raise _needs_repair(next(video for video in self._videos if video in damaged))
        files, names = dict.fromkeys(file for each in kept for file in each.files), {e.name for e in kept}
        return Manifest(
            [_manifest_entry(file, self._identities.get(file)) for file in files],
            warnings=[f"{each.name} was lost, and is left out." for each in wanted if each.name not in names],
            selected=[each.member for each in kept if each.member],
            unwanted=[each.name for each in self._contents if each.needs_tools and each.name not in names],
        )

    def _check_separable(self) -> None:
        for video in self._videos:
            if not (video.member or video.files):
                raise _needs_repair(video)
        volumes = {file for each in self._videos if each.needs_tools for file in each.files}
        videos = [each for each in self._contents if each.is_video]
        included = [each for each in videos if not volumes.isdisjoint(each.files)]
        is_most = sum(each.size for each in included) > _MAX_PARTIAL_SHARE * sum(each.size for each in videos)
        if is_most and not set(included) <= set(self._videos):
            raise NeedsWholeRelease(
                "The videos are compressed together, or packed in a way that only unrar reads."
            )

    def _check_losses(self) -> None:
        for video in self._videos:
            if any(segment in file.lost for file, segment in _segments_of([video], gaps_only=True)):
                raise _needs_repair(video)

    def _is_sound(self, content: ReleaseFile) -> bool:
        """Whether a file came intact.

        A whole one is checked against PAR2; a member's checksum comes later.
        """
        if not content.member:
            return bool(content.files) and all(map(self._is_proven, content.files))
        return all(
            self._is_proven(file) if (start, end) == (0, file.size) else file.first_gap(start, end) is None
            for file, start, end in content.ranges
        )

    def _is_proven(self, file: PostedFile) -> bool:
        if protected := self._identities.get(file):
            return file.extent_and_crc() == (protected.size, protected.crc)
        return file.is_whole()


def _segments_of(contents: Iterable[ReleaseFile], *, gaps_only: bool = False) -> list[SegmentRef]:
    segments: list[SegmentRef] = []
    for content in contents:
        segments += [(file, segment) for file in content.files for segment in file.segments]
        for file, start, end in content.ranges:
            if (gap := file.first_gap(start, end) if gaps_only else start) is not None:
                first, last = file.segment_at(gap), file.segment_at(end - 1)  # guesses
                if first is not None:
                    segments += [(file, each) for each in range(first, max(first, last or 0) + 1)]
    return list(dict.fromkeys(segments))


def _needs_repair(video: ReleaseFile) -> NeedsWholeRelease:
    return NeedsWholeRelease(f"{filenames.display_name(video.name)} needs a repair.")


def list_files(
    scan: HeaderScan,
    plan: PlacementPlan,
    payload: Sequence[PostedFile],
    identities: Mapping[PostedFile, ProtectedFile],
    absent: Sequence[ProtectedFile],
) -> ReleaseContents:
    """List the files that the release will give, once `scan` has read all that has arrived. Blocking."""
    files = {file.stored: file for file in payload}
    volumes = {stored: each for stored, each in scan.volumes().items() if stored not in plan.volumes}
    contents = list(_planned_members(scan, plan, files))
    placed = {(each.name, each.size) for each in contents}
    packed = _packed_members(scan, volumes, files)
    contents += [each for each in packed if (each.name, each.size) not in placed]
    plain = [file for file in payload if file.stored not in plan.volumes and file.stored not in volumes]
    contents += _as_posted(scan, plain, identities)
    names = {each.name for each in contents}
    contents += [ReleaseFile(file.name, file.size) for file in absent if file.name not in names]
    return ReleaseContents(contents, scan.is_complete)


def _manifest_entry(file: PostedFile, protected: ProtectedFile | None) -> FetchedFile:
    """Return a file's entry in the manifest, should it arrive whole."""
    if protected:
        return FetchedFile(file.stored, protected.name, file.name, protected.size, FileHealth.PROVEN)
    return FetchedFile(file.stored, file.name, file.name, file.size, FileHealth.WHOLE)


def _as_posted(
    scan: HeaderScan, files: Sequence[PostedFile], identities: Mapping[PostedFile, ProtectedFile]
) -> list[ReleaseFile]:
    """List the files that are stored as posted. Of one posted twice, the first copy with its start counts."""
    found: dict[tuple[str, int], ReleaseFile] = {}
    names = set()
    for file in sorted(files, key=lambda file: not file.has(0)):
        entry = _manifest_entry(file, identities.get(file))
        name, size = entry.final_name, entry.size or file.listing.size
        # A volume whose later headers are lost hides nothing that a repair would not show.
        signature = None if scan.is_cut_off(file.stored) else scan.kinds.get(file.stored)
        if file.has(0) or name not in names:
            names.add(name)
            found.setdefault((name, size), ReleaseFile(name, size, signature, files=(file,)))
    return list(found.values())


def _planned_members(
    scan: HeaderScan, plan: PlacementPlan, files: Mapping[str, PostedFile]
) -> Iterator[ReleaseFile]:
    member_map = MemberMap(plan)
    archives = {stored: group for group in _rar_sets(scan, scan.volumes()) for stored in group}
    members = (each for each in scan.expected_files(plan) if each.is_member)
    signatures = {(each.name, each.size): each.signature for each in members}
    for key, member in plan.members.items():
        signature = signatures[member.name, member.size]
        ranges = member_map.needed_for(key)
        archive = next((archives.get(each.stored) for each in ranges), None) or frozenset()
        content = ReleaseFile(member.name, member.size, signature, archive=archive)
        posted = tuple((files[each.stored], each.start, each.end) for each in ranges)
        yield replace(content, member=key, ranges=posted) if member_map.is_placed(key) else content


def _packed_members(
    scan: HeaderScan, volumes: Mapping[str, RarVolume], files: Mapping[str, PostedFile]
) -> Iterator[ReleaseFile]:
    """The members of the RAR sets that are stored as they were posted."""
    for group in _rar_sets(scan, volumes):
        numbers = {volumes[stored].number for stored in group}
        is_unbroken = numbers == set(range(len(group))) and not all(volumes[each].has_next for each in group)
        needed = tuple(files[stored] for stored in sorted(group)) if is_unbroken else ()
        entries = (entry for stored in sorted(group) for entry in volumes[stored].entries)
        for name, size in dict.fromkeys((entry.name, entry.size) for entry in entries if not entry.is_folder):
            yield ReleaseFile(name, size, "", files=needed, needs_tools=True, archive=group)


def _rar_sets(scan: HeaderScan, volumes: Mapping[str, RarVolume]) -> set[frozenset[str]]:
    return rar_sets({stored: scan.sources[stored].name for stored in volumes}, volumes)


class _MatchKeys(NamedTuple):
    """What a subtitle and a video are matched by."""

    episode: tuple[int, int] | None
    path: list[str]
    stem: str
    archive: frozenset[str]


def _subtitles_for(chosen: Collection[ReleaseFile], contents: Collection[ReleaseFile]) -> list[ReleaseFile]:
    """Return the subtitles that go with a chosen video, or with no video in particular."""
    ours = [_match_keys(video) for video in chosen]
    others = [each for each in contents if each.is_video and each not in chosen]
    theirs = [_match_keys(video) for video in others if not filenames.SAMPLE_WORD.search(video.name)]
    # A subtitle is not worth another video's volumes.
    costly = {file for video in others for file in video.files} - {f for video in chosen for f in video.files}
    return [
        each
        for each in filter(_holds_subtitles, contents)
        if costly.isdisjoint(each.files) and _belongs(_match_keys(each), ours, theirs)
    ]


def _holds_subtitles(content: ReleaseFile) -> bool:
    suffix = filenames.extension(content.name)
    is_nested = suffix == ".rar" and (content.member is not None or content.needs_tools)  # as VobSubs come
    return suffix in _SUBTITLES or is_nested or bool(_PACKED_SUBTITLES.search(content.name))


def _belongs(subtitle: _MatchKeys, ours: list[_MatchKeys], theirs: list[_MatchKeys]) -> bool:
    if subtitle.episode and all(video.episode not in (None, subtitle.episode) for video in ours):
        return False
    closeness = partial(_closeness, subtitle)
    return max(map(closeness, ours), default=()) >= max(map(closeness, theirs), default=())


def _closeness(subtitle: _MatchKeys, video: _MatchKeys) -> tuple[int, ...]:
    """Rank a match: the episode decides, then bearing the video's name, then folders, then the archive."""
    stem = video.stem
    bears_name = any(part.startswith(stem) and not part[len(stem) :][:1].isalnum() for part in subtitle.path)
    return (
        subtitle.episode is not None and subtitle.episode == video.episode,
        len(stem) * bears_name,
        sum(subtitle.path[:depth] == video.path[:depth] for depth in range(1, len(video.path))),
        bool(subtitle.archive) and subtitle.archive == video.archive,
    )


def _match_keys(content: ReleaseFile) -> _MatchKeys:
    path = (name := content.name.casefold()).split("/")
    found = _EPISODE.findall(name)
    episode = (int(found[-1][0] or found[-1][1]), int(found[-1][2])) if found else None
    return _MatchKeys(episode, path, filenames.split_extension(path[-1])[0], content.archive)
