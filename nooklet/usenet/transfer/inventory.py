"""What a release holds, as far as its headers and its PAR2 index show, and where each thing lies."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from nooklet.usenet import filenames
from nooklet.usenet.manifest import FetchedFile, Health
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.placement.junk import rar_sets
from nooklet.usenet.placement.leftovers import archive_kind
from nooklet.usenet.placement.plan import Plan
from nooklet.usenet.placement.splits import whole_name
from nooklet.usenet.placement.survey import Survey
from nooklet.usenet.rar.entries import Volume
from nooklet.usenet.transfer.posted import PostedFile

_MOST_HIDDEN = 0.1  # of the release: its packed subtitles, say
_PLAIN_ENDING = re.compile(r"\.(?!bin|dat|img|tmp)[a-z][a-z0-9][a-z]{0,3}\d?")

Stretch = tuple[PostedFile, int, int]  # from an offset in a posted file, up to another


@dataclass(frozen=True, eq=False)
class Content:
    """A file of the result. With neither `member` nor `files`, only a repair can give it."""

    name: str
    size: int
    signature: str | None = None  # None while its first bytes are unseen
    member: str | None = None  # its key, if the plan places all of it
    stretches: tuple[Stretch, ...] = ()  # which hold that member
    files: tuple[PostedFile, ...] = ()  # itself, or the volumes that the tools get it from
    needs_tools: bool = False
    archive: frozenset[str] = frozenset()  # the volumes of the RAR set that holds it

    @property
    def is_video(self) -> bool:
        return filenames.is_video(self.name) or filenames.is_video(self.signature or "")

    @property
    def is_packed(self) -> bool:
        whole = whole_name(self.name)
        is_piece = whole != self.name and filenames.is_video(whole)
        return is_piece or bool(archive_kind(whole, self.signature or ""))

    @property
    def is_nameless(self) -> bool:
        return all(map(filenames.looks_obfuscated, self.name.split("/")))

    @property
    def may_be_video(self) -> bool:
        is_plain = _PLAIN_ENDING.fullmatch(filenames.extension(self.name))
        return self.is_video or self.is_packed or not is_plain


@dataclass(frozen=True)
class Inventory:
    contents: Sequence[Content]
    is_complete: bool  # every header was read

    @property
    def videos(self) -> list[str]:
        """Their names; none if a good part of the release is scrambled, or packed out of sight."""
        hidden = sum(
            each.size
            for each in self.contents
            if each.signature is not None and (each.is_packed or (each.is_nameless and each.may_be_video))
        )
        if hidden > _MOST_HIDDEN * sum(each.size for each in self.contents):
            return []
        return sorted({each.name for each in self.contents if each.is_video})

    @property
    def shows_no_video(self) -> bool:
        return self.is_complete and not any(each.may_be_video for each in self.contents)


def take_inventory(
    survey: Survey,
    plan: Plan,
    payload: Sequence[PostedFile],
    identities: Mapping[PostedFile, ProtectedFile],
    absent: Sequence[ProtectedFile],
) -> Inventory:
    """`survey` has read all that is at hand. It blocks."""
    files = {file.stored: file for file in payload}
    volumes = {stored: each for stored, each in survey.volumes().items() if stored not in plan.volumes}
    contents = list(_members(survey, plan, files))
    placed = {(each.name, each.size) for each in contents}
    contents += [each for each in _packed(survey, volumes, files) if (each.name, each.size) not in placed]
    plain = [file for file in payload if file.stored not in plan.volumes and file.stored not in volumes]
    contents += _as_posted(survey, plain, identities)
    names = {each.name for each in contents}
    contents += [Content(file.name, file.size) for file in absent if file.name not in names]
    return Inventory(contents, survey.is_complete)


def describe(file: PostedFile, protected: ProtectedFile | None) -> FetchedFile:
    """Its entry in the manifest, should it arrive whole."""
    if protected:
        return FetchedFile(file.stored, protected.name, file.name, protected.size, Health.PROVEN)
    return FetchedFile(file.stored, file.name, file.name, file.size, Health.WHOLE)


def _as_posted(
    survey: Survey, files: Sequence[PostedFile], identities: Mapping[PostedFile, ProtectedFile]
) -> list[Content]:
    """Of a file that was posted twice, the first copy that has its start."""
    found: dict[tuple[str, int], Content] = {}
    names = set()
    for file in sorted(files, key=lambda file: not file.has(0)):
        entry = describe(file, identities.get(file))
        name, size = entry.final_name, entry.size or file.listing.size
        # A volume whose later headers are lost hides nothing that a repair would not show.
        signature = None if survey.is_cut_off(file.stored) else survey.kinds.get(file.stored)
        if file.has(0) or name not in names:
            names.add(name)
            found.setdefault((name, size), Content(name, size, signature, files=(file,)))
    return list(found.values())


def _members(survey: Survey, plan: Plan, files: Mapping[str, PostedFile]) -> Iterator[Content]:
    stretches: dict[str, list[Stretch]] = defaultdict(list)
    for stored, extents in plan.volumes.items():
        for extent in extents:
            stretches[extent.member].append((files[stored], extent.start, extent.end))
    archives = {stored: group for group in _sets(survey, survey.volumes()) for stored in group}
    signatures = {(each.name, each.size): each.signature for each in survey.outcomes(plan) if each.is_member}
    for key, member in plan.members.items():
        signature = signatures[member.name, member.size]
        archive = next((archives.get(file.stored) for file, _, _ in stretches[key]), None) or frozenset()
        content = Content(member.name, member.size, signature, archive=archive)
        is_placed = sum(end - start for _, start, end in stretches[key]) == member.packed_size
        yield replace(content, member=key, stretches=tuple(stretches[key])) if is_placed else content


def _packed(
    survey: Survey, volumes: Mapping[str, Volume], files: Mapping[str, PostedFile]
) -> Iterator[Content]:
    """The members of the RAR sets that are stored as they were posted."""
    for group in _sets(survey, volumes):
        numbers = {volumes[stored].number for stored in group}
        is_unbroken = numbers == set(range(len(group))) and not all(volumes[each].has_next for each in group)
        needed = tuple(files[stored] for stored in sorted(group)) if is_unbroken else ()
        entries = (entry for stored in sorted(group) for entry in volumes[stored].entries)
        for name, size in dict.fromkeys((entry.name, entry.size) for entry in entries if not entry.is_folder):
            yield Content(name, size, "", files=needed, needs_tools=True, archive=group)


def _sets(survey: Survey, volumes: Mapping[str, Volume]) -> set[frozenset[str]]:
    return rar_sets({stored: survey.sources[stored].name for stored in volumes}, volumes)
