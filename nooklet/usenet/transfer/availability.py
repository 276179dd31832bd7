"""Finds out early that a release cannot be completed, so that a dead post costs almost nothing.

`precheck` samples the whole release before the bulk is fetched. Only BODY is believed: STAT is used to
choose which bodies to ask for first, since a denial is free. `RepairEstimate` judges the losses, both then
and during the transfer.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, islice

from nooklet.usenet import filenames
from nooklet.usenet.par2 import BLOCK_OVERHEAD, ProtectedFile
from nooklet.usenet.placement.junk import JunkFiles
from nooklet.usenet.transfer import verification
from nooklet.usenet.transfer.posted_file import PostedFile
from nooklet.usenet.transfer.staging import ArticleFetcher, SegmentRef
from nooklet.usenet.transfer.verification import CanonicalFiles, PostedPar2Set

_SAMPLE_SHARE, _MAX_SAMPLES = 0.03, 40
MIN_PROBE_SAMPLES = 2  # a transfer soon sees all of a small release, but a probe does not
_FIRST_SWEEP = 128
_SAFE_BLOCK_SHARE = 0.5  # of the recovery blocks, projected over the release

_FilesBySet = dict[PostedPar2Set, list[ProtectedFile]]


@dataclass(frozen=True)
class RepairEstimate:
    """Tells, while articles are still to come, that a release cannot be repaired.

    Damage is counted in PAR2 slices, from below, and recovery blocks from above. So it never gives up on a
    release that the final verification would pass.
    """

    payload: Sequence[PostedFile]
    sets: Mapping[PostedPar2Set, Sequence[ProtectedFile]]  # without the recovery files that they protect
    identities: Mapping[PostedFile, ProtectedFile]
    canonical: CanonicalFiles
    protected_par2_bytes: int  # of those recovery files, which a repair may bring back
    junk: JunkFiles = field(default_factory=JunkFiles)

    @cached_property
    def _release_size(self) -> int:
        return verification.total_size(self.payload)

    @cached_property
    def _files(self) -> dict[ProtectedFile, PostedFile]:
        return {protected: file for file, protected in self.identities.items()}

    @cached_property
    def _by_stored(self) -> dict[str, PostedFile]:
        return {file.stored: file for file in self.payload}

    @cached_property
    def _groups(self) -> list[_FilesBySet]:
        """The files that matter, grouped by the sets that protect them, as each of those describes them."""
        descriptions: dict[ProtectedFile, dict[PostedPar2Set, ProtectedFile]] = defaultdict(dict)
        for par2_set, protected_files in self.sets.items():
            for each in protected_files:
                descriptions[self.canonical[each]][par2_set] = each
        groups: dict[object, _FilesBySet] = defaultdict(lambda: defaultdict(list))
        for protected, described in descriptions.items():
            file = self._files.get(protected)
            is_spare = self.junk.can_spare(file.stored) if file else protected.size in self.junk.packed_sizes
            if self.is_essential(protected.name, protected.size) and not is_spare:
                group = groups[tuple(described)]
                for par2_set, each in described.items():
                    group[par2_set].append(each)
        return list(groups.values())

    def check(self) -> float:
        """Return the largest share of a set's blocks that the damage needs.

        Raises IncompleteRelease if a repair is impossible.
        """
        self._check_unprotected()
        used_share = 0.0
        for _, needed, available in self._blocks_needed():
            if needed > available:
                raise verification.beyond_repair(needed, available, at_least=True)
            used_share = max(used_share, needed / available)
        return used_share

    def next_volume(self) -> PostedFile | None:
        """The largest of the recovery volumes that the damage so far calls for."""
        for par2_set, needed, _ in self._blocks_needed():
            if volumes := par2_set.choose_volumes(needed - len(par2_set.contents.exponents)):
                return volumes[0]
        return None

    def is_essential(self, name: str, size: int) -> bool:
        return not verification.can_do_without(name, size, self._release_size)

    def _unidentified(self) -> list[PostedFile]:
        return [file for file in self.payload if file not in self.identities]

    def _is_spare(self, file: PostedFile) -> bool:
        copies = (self._by_stored[stored] for stored in self.junk.copies.get(file.stored, ()))
        return self.junk.can_spare(file.stored) or any(not each.lost for each in copies)

    def _check_unprotected(self) -> None:
        if len(set(self.canonical.values())) > len(self.identities):
            return  # any unidentified file may be a protected file
        names = Counter(file.name for file in self.payload)
        for file in self._unidentified():
            could_be_par2 = not file.has(0) and filenames.looks_obfuscated(file.name)
            has_hole = len(file.lost) == len(file.segments) or _holes(file, file.size)
            essential = self.is_essential(file.name, file.listing.size) and not self._is_spare(file)
            if has_hole and essential and names[file.name] == 1 and not could_be_par2:
                raise verification.unprotected_damage(file)

    def _blocks_needed(self) -> Iterator[tuple[PostedPar2Set, int, int]]:
        """Yield, for each group of damaged files, its best set, the blocks needed and those available."""
        if not any(file.lost for file in self.payload):
            return
        # Whatever is left of the unidentified files is at best that much data, or that many blocks.
        some = (piece for file in self.payload for piece in islice(file.pieces.values(), 2))
        article = max((piece.length for piece in some), default=0)
        unidentified = self._unidentified()
        unknown_bytes = sum(_most_bytes(file, article) for file in unidentified)
        # A set that knows none of the files may have been made for something else.
        is_in_doubt = not any(file.lost for file in unidentified)
        for group in self._groups:
            options = []
            for par2_set, described in group.items():
                files = {each: self._files.get(self.canonical[each]) for each in described}
                lost = sum(_lost_slices(file, each) for each, file in files.items() if file)
                absent = sum(each.size for each, file in files.items() if not file)
                if is_in_doubt and not any(files.values()):
                    absent = 0
                size = par2_set.contents.slice_size
                available = max(par2_set.max_blocks(), self.protected_par2_bytes // (size + BLOCK_OVERHEAD))
                options.append((par2_set, lost + (absent - unknown_bytes) // size, available))
            if (best := min(options, key=lambda option: option[1] - option[2]))[1] > 0:
                yield best


async def precheck(
    fetcher: ArticleFetcher, files: Sequence[PostedFile], estimate: RepairEstimate, least: int = 0
) -> None:
    """Sample the release, and raise IncompleteRelease once a repair is impossible.

    What it fetches is kept.
    """
    segments = [(file, segment) for file in files for segment in file.segments]
    await fetcher.fetch(choose_samples(segments, least))
    if any(file.lost for file in files):
        estimate.check()
        await _sweep(fetcher, segments, estimate)
        await _follow_losses(fetcher, segments, estimate)
        await _try_recovery_volumes(fetcher, estimate)


def choose_samples(segments: list[SegmentRef], least: int) -> list[SegmentRef]:
    """Choose the articles to sample: always the same ones, so a transfer reuses those of its probe."""
    return _spread(segments, min(max(least, int(len(segments) * _SAMPLE_SHARE)), _MAX_SAMPLES))


def _spread(segments: list[SegmentRef], count: int) -> list[SegmentRef]:
    """Pick `count` segments evenly, and always the last: a post is often cut short."""
    count = min(count, len(segments))
    return [segments[len(segments) * (number + 1) // count - 1] for number in range(count)]


async def _sweep(fetcher: ArticleFetcher, segments: list[SegmentRef], estimate: RepairEstimate) -> None:
    """Ask after ever more articles, until a repair looks safe or is impossible."""
    unasked, count = segments, _FIRST_SWEEP
    while unasked := [ref for ref in unasked if fetcher.is_pending(*ref)]:
        batch = _spread(unasked, count)
        await fetcher.fetch(await fetcher.seem_missing(batch))
        asked = set(batch)
        unasked, count = [ref for ref in unasked if ref not in asked], 4 * count
        if estimate.check() < _SAFE_BLOCK_SHARE * (1 - len(unasked) / len(segments)):
            return


async def _follow_losses(fetcher: ArticleFetcher, refs: list[SegmentRef], estimate: RepairEstimate) -> None:
    """Try the neighbours of what is lost, since a takedown passes STAT and takes whole stretches."""

    def is_lost(place: int) -> bool:
        return refs[place][1] in refs[place][0].lost

    fronts = [(place, way) for place in range(len(refs)) if is_lost(place) for way in (-1, 1)]
    reach = 1
    while fronts := [(place, way) for place, way in fronts if 0 <= place + way < len(refs)]:
        fronts = [(place, way) for place, way in fronts if fetcher.is_pending(*refs[place + way])]
        spans = [(place, max(0, min(place + way * reach, len(refs) - 1)), way) for place, way in fronts]
        places = {at for place, end, way in spans for at in range(end, place, -way)}
        await fetcher.fetch(refs[place] for place in sorted(places))
        estimate.check()
        fronts, reach = [(end, way) for _, end, way in spans if is_lost(end)], min(2 * reach, 8)


async def _try_recovery_volumes(fetcher: ArticleFetcher, estimate: RepairEstimate) -> None:
    """Ask for a bit of the recovery volumes that will be needed, which may have been taken down too."""
    for volume in iter(estimate.next_volume, None):
        if not await _is_gone(fetcher, volume):
            return
        estimate.check()


async def _is_gone(fetcher: ArticleFetcher, file: PostedFile) -> bool:
    left, count = file.segments[::-1], 1
    while left:
        batch, left, count = left[:count], left[count:], 4 * count
        await fetcher.fetch((file, segment) for segment in batch)
        if not file.lost.issuperset(batch):
            return False
    return True


def _most_bytes(file: PostedFile, article: int) -> int:
    if file.heading and file.heading.size:
        return file.size - sum(end - start for start, end in _holes(file, file.size))
    return sum(max(article, size) for at, size in enumerate(file.listing.sizes) if at not in file.lost)


def _lost_slices(file: PostedFile, protected: ProtectedFile) -> int:
    size, holes = protected.slice_size, _holes(file, protected.size)
    return len({index for start, end in holes for index in range(start // size, (end - 1) // size + 1)})


def _holes(file: PostedFile, size: int) -> list[tuple[int, int]]:
    """Return the ranges that a file's lost articles are known to leave empty."""
    article, holes = _article_size(file, size) if file.lost else None, []
    for _, numbered in groupby(enumerate(sorted(file.lost)), key=lambda pair: pair[1] - pair[0]):
        run = [segment for _, segment in numbered]
        before, after = run[0] - 1, run[-1] + 1
        if article:
            holes.append((run[0] * article, min(after * article, size)))
        elif (before < 0 or file.has(before)) and (after not in file.segments or file.has(after)):
            start = file.pieces[before].end if before >= 0 else 0
            holes.append((start, min(file.pieces[after].offset, size) if file.has(after) else size))
    # An NZB may list a part twice, under two ids.
    return [(low, high) for low, high in holes if low < high and file.first_gap(low, low + 1) is not None]


def _article_size(file: PostedFile, size: int) -> int | None:
    """The size of every article but the last, if those that came agree on one that fits the file."""
    inner = [piece for piece in file.pieces.values() if piece.intact and piece.segment < file.segments[-1]]
    article = inner[0].length if inner else 0
    is_even = all((each.length, each.offset) == (article, each.segment * article) for each in inner)
    return article if article and is_even and -(-size // article) == len(file.segments) else None
