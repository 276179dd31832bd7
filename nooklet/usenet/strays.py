"""Tells junk beside a good release from a broken part of the release itself. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nooklet.usenet.filenames import extension, is_expendable, split_extension

_VOLUME_ENDING = re.compile(
    r"(?i)(?:(?:\.part\d{1,9})?\.rar|\.(?:7z|zip|[r-z]\d\d))(?:\.\d{1,4})?\Z|\.\d{3,4}\Z"
)
_EXTRA = re.compile(
    r"(?i)(?<![a-z])(sample|proof|(vob)?sub(title)?s|trailer|extras|bonus|featurettes?|covers?|screens)"
    r"(/|(-\w{1,20})?(\.part\d{1,9}|\.7z|\.zip)?(\.\w{2,4})?\Z)|\Asample-"
)
_COMPANION = re.compile(r"\.(ass|html?|idx|jpe?g|par2|png|srt|ssa|sub|sup|txt|vtt)")
_EPISODE = re.compile(r"s\d{1,4}[ ._-]?e\d.*", re.S)
# These are shares of the largest good file.
_SMALL = 0.2
_LARGEST_EXTRA = 0.5  # episodes' titles end in those words too
_MOST_UNEXPLAINED = 0.75  # in all; a lost episode of a pack is more than that
_FAR_LARGER = 4  # so is a film beside its sample

NameAndSize = tuple[str, int]


class Suspect(NamedTuple):
    """A file that is broken, or that lacks the other volumes of its set."""

    name: str
    size: int
    members: frozenset[NameAndSize] = frozenset()  # as far as its headers show
    is_part: bool = False  # they say that it is one volume of several


class GoodFiles:
    """What a release gives without its suspects: its `files`, and the `volumes` that held them."""

    def __init__(self, files: Iterable[NameAndSize], volumes: Iterable[NameAndSize]) -> None:
        files, volumes = list(files), list(volumes)
        main = [(name, size) for name, size in files if may_be_main(name)]
        self._largest = max((size for _, size in main), default=0)
        self._files = {(_base(name), size) for name, size in files}
        self._stems = {set_name(name) for name, _ in volumes} | {name.casefold() for name, _ in main}
        self._volume_sizes = {size for _, size in volumes}
        stems = {set_name(name) for name, _ in volumes}
        self._series = Counter(map(_without_numbers, stems)) | Counter(
            _without_numbers(split_extension(name)[0]) for name, _ in main
        )

    def can_spare(self, suspects: Iterable[Suspect]) -> bool:
        """Whether the release is whole without all of these."""
        unexplained = 0
        for group in _sets(suspects):
            size, members = sum(each.size for each in group), _members(group)
            if self._is_copy(group) or self.is_extra(group):
                continue
            if self._may_matter(group, members):
                return False
            unexplained += size
        return unexplained < _MOST_UNEXPLAINED * self._largest

    def is_minor(self, group: Sequence[Suspect]) -> bool:
        """Whether a set that looks whole could be done without, should it turn out broken."""
        size, members = sum(each.size for each in group), _members(group)
        return self.is_extra(group) or (
            size <= _SMALL * self._largest and not self._may_matter(group, members)
        )

    def is_extra(self, group: Sequence[Suspect]) -> bool:
        """Whether these are named as a sample, subtitles or the like, and are small enough for that."""
        is_small = sum(each.size for each in group) < _LARGEST_EXTRA * self._largest
        return is_small and all(_is_extra(each.name) for each in group)

    def _is_copy(self, group: Sequence[Suspect]) -> bool:
        if members := _members(group):
            return all((_base(name), size) in self._files for name, size in members)
        return all(
            (each.size in self._volume_sizes and len(group) == 1)
            or (set_name(each.name) in self._stems and each.size <= self._largest)
            for each in group
        )

    def _may_matter(self, group: Sequence[Suspect], members: set[NameAndSize]) -> bool:
        mains = [(name, size) for name, size in members if may_be_main(name)]
        if members and not mains:
            return False
        is_orphan = [each.is_part for each in group if each.members] == [True]
        for name in [set_name(group[0].name), *(split_extension(name)[0] for name, _ in mains)]:
            # Numbered like the good ones, it is another episode or disc. One episode makes no pack.
            series = _without_numbers(name)
            if "#" in series and self._series[series] > (is_orphan and series.endswith("s#e#")):
                return True
        return any(size > (_FAR_LARGER if is_orphan else _SMALL) * self._largest for _, size in mains)


def set_name(name: str) -> str:
    """What the names of an archive's volumes, or of a split file's pieces, have in common."""
    return _VOLUME_ENDING.sub("", name).casefold()


def is_volume_name(name: str) -> bool:
    return bool(_VOLUME_ENDING.search(name))


def may_be_main(name: str) -> bool:
    """Whether this may be what a release is for, and not its subtitles, notes or an extra."""
    return not (is_expendable(name) or _COMPANION.fullmatch(extension(name)) or _is_extra(name))


def left_out(name: str, why: str) -> str:
    """The warning for a stray file."""
    return f"Left out {name}, which the release is whole without. {why}"


def _sets(suspects: Iterable[Suspect]) -> Iterable[list[Suspect]]:
    """By their largest member, or else by their names."""
    suspects = list(suspects)
    groups: dict[object, list[Suspect]] = defaultdict(list)
    largest = {each: max(each.members, key=lambda member: member[::-1]) for each in suspects if each.members}
    by_name = {set_name(each.name): member for each, member in largest.items()}
    for each in suspects:
        groups[largest.get(each) or by_name.get(set_name(each.name)) or set_name(each.name)].append(each)
    return groups.values()


def _members(group: Sequence[Suspect]) -> set[NameAndSize]:
    return {member for each in group for member in each.members}


def _base(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def _is_extra(name: str) -> bool:
    return bool(_EXTRA.search(name))


def _without_numbers(stem: str) -> str:
    return re.sub(r"\d+", "#", _EPISODE.sub("s0e0", _base(stem).casefold()))
