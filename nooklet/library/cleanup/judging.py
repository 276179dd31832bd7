"""Looking at every download, and changing nothing. Any doubt keeps a file."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from nooklet.library.cleanup import stamps
from nooklet.library.cleanup.grounds import Finding, Grounds
from nooklet.library.cleanup.memory import Memory, remembering
from nooklet.library.cleanup.stamps import File
from nooklet.library.comics import contents
from nooklet.library.comics.archives import CannotTell, Corrupt
from nooklet.library.files import explained
from nooklet.library.quarantine import REPLACED
from nooklet.runtime import durable
from nooklet.runtime.clock import DAY
from nooklet.runtime.faults import InfrastructureFault, reason_of
from nooklet.usenet.filenames import is_comic

AT_WORK = "Nooklet is still working on it."


def survey(grounds: Grounds, busy: Collection[Path]) -> list[Finding]:
    """`busy` are the folders of unfinished jobs. Raises a Fault if a folder is missing."""
    require_folders(grounds)
    with explained(f"write to {grounds.own}"):
        durable.make_folders(grounds.own)
    found = _walk(grounds.downloads, (*grounds.untouchable, grounds.quarantine))

    def judge_all(memory: Memory) -> list[Finding]:
        judge = _Judge(grounds, _Library(grounds, memory), memory, busy)
        return [judge.judge(file) for file in found]

    return remembering(grounds.own / "cache.db", judge_all)


def require_folders(grounds: Grounds) -> None:
    for folder in (*grounds.downloads, *grounds.libraries):
        if not folder.is_dir():
            raise InfrastructureFault(
                f"{folder} is missing, so its drive may not be mounted. Nothing was touched."
            )


def _walk(roots: Sequence[Path], skip: Collection[Path]) -> list[File]:
    found: dict[Path, File] = {}
    for root in roots:
        with explained(f"read {root}"):
            found |= {file.path: file for file in stamps.walk(root, skip)}
    return list(found.values())


class _Library:
    """Read only as far as a question needs it, so that a round with nothing to do wakes no drive."""

    def __init__(self, grounds: Grounds, memory: Memory) -> None:
        self._grounds, self._memory = grounds, memory

    @cached_property
    def everything(self) -> list[File]:
        found = _walk(self._grounds.libraries, [self._grounds.quarantine])
        # A walk skips hidden folders, but a library may be named as one, or as a link into one.
        return [file for file in found if not file.is_closed and REPLACED not in file.path.parts]

    @cached_property
    def by_identity(self) -> dict[tuple[int, ...], File]:
        return {identity: file for file in self.everything for identity in file.identities}

    @cached_property
    def by_looks(self) -> dict[tuple[str, int, int], File]:
        return {file.looks: file for file in self.everything}

    @cached_property
    def linked_to(self) -> dict[Path, File]:
        return {Path(os.path.realpath(file.path)): file for file in self.everything if file.is_link}

    @cached_property
    def by_stem(self) -> dict[str, File]:
        return {file.path.stem.casefold(): file for file in self.everything}

    @cached_property
    def videos_by_size(self) -> dict[int, list[File]]:
        found = defaultdict(list)
        for file in self.everything:
            if not file.is_link and not is_comic(file.path.name):
                found[file.stamp.size].append(file)
        return found

    @cached_property
    def comics_by_outline(self) -> dict[str, list[File]]:
        found = defaultdict(list)
        for file in self.everything:
            if not file.is_link and is_comic(file.path.name):
                try:
                    found[self._memory.outline(file)].append(file)
                except (Corrupt, CannotTell):
                    continue
        return found


class _Judge:
    def __init__(self, grounds: Grounds, library: _Library, memory: Memory, busy: Collection[Path]) -> None:
        self._grounds, self._library, self._memory, self._busy = grounds, library, memory, busy

    def judge(self, file: File) -> Finding:
        if reason := self._hands_off(file) or self._library_claim(file):
            return Finding(file, "kept", reason)
        try:
            finding = self._weigh(file)
        except CannotTell as doubt:
            finding = Finding(file, "kept", f"Nooklet cannot tell whether it is sound. {doubt}")
        except Corrupt as damage:
            finding = Finding(file, "corrupt", str(damage), self._library.by_looks.get(file.looks))
        except OSError as error:
            finding = Finding(file, "kept", f"It cannot be compared: {reason_of(error)}.")
        return finding if file.is_as_seen() else finding.kept("It changed while it was being read.")

    def _hands_off(self, file: File) -> str | None:
        if file.is_closed:
            return "Nooklet has no permission to read it."
        if file.is_link:
            return "It is a symbolic link."
        if any(map(file.path.is_relative_to, self._grounds.untouchable)):
            return "It lies inside a library, or inside Nooklet's work folder."
        if REPLACED in file.path.parts:
            return "It is a replaced video, which is kept so that it can be restored."
        if any(map(file.path.is_relative_to, self._busy)):
            return AT_WORK
        root = next(root for root in self._grounds.downloads if file.path.is_relative_to(root))
        if any(re.fullmatch(r"mylar_\w+", part) for part in file.path.relative_to(root).parent.parts):
            return "It lies in a folder in which Mylar does its post-processing."
        if file.is_unfinished:
            return "It is still being downloaded."
        return None if self._has_settled(file) else "It changed lately, and has yet to settle."

    def _library_claim(self, file: File) -> str | None:
        for identity in file.identities:
            if same := self._library.by_identity.get(identity):
                return f"It is the very file that the library has as {same.path}, reached by another path."
        for path in (file.path, *file.path.parents):
            if link := self._library.linked_to.get(path):
                return f"The library's {link.path} is a symbolic link that leads to it."
        return None

    def _has_settled(self, file: File) -> bool:
        now, written, arrived = self._grounds.began_at, file.stamp.modified / 1e9, file.stamp.changed / 1e9
        if written > now + DAY:  # the date that an archive gave it
            written = arrived
        changed = max(written, arrived) if self._grounds.settles_from_arrival else written
        return not self._grounds.settle or now - changed >= self._grounds.settle

    def _weigh(self, file: File) -> Finding:
        verdicts = list(self._comic_copies(file) if is_comic(file.path.name) else self._video_copies(file))
        copies = [copy for copy, flaw in verdicts if not flaw]
        if len(copies) > 1:
            return Finding(
                file, "kept", f"It is ambiguous: {copies[0].path} and {copies[1].path} both match it."
            )
        if copies and not self._has_settled(copies[0]):
            return Finding(
                file, "kept", f"The library's {copies[0].path} changed lately, and has yet to settle."
            )
        if copies:
            return Finding(file, "proven", f"Its content is in the library as {copies[0].path}.", copies[0])
        if verdicts:
            return Finding(file, "kept", f"The library's {verdicts[0][0].path} {verdicts[0][1]}.")
        return Finding(file, "kept", self._why_absent(file))

    def _why_absent(self, file: File) -> str:
        if not self._library.everything:
            return "The library is empty, so its drive may not be mounted."
        if not (namesake := self._library.by_stem.get(file.path.stem.casefold())):
            return "It is not in the library."
        flaw = "is a symbolic link" if namesake.is_link else "is another version, or cannot be read"
        return f"The library's {namesake.path} {flaw}."

    def _comic_copies(self, file: File) -> Iterator[tuple[File, str | None]]:
        source = self._memory.contents(file)
        if not source.page_count:
            raise CannotTell("It has no pages.")
        for copy in self._library.comics_by_outline.get(self._memory.outline(file), ()):
            try:
                yield copy, contents.difference(source, self._memory.contents(copy))
            except (Corrupt, CannotTell):
                yield copy, "cannot be read"

    def _video_copies(self, file: File) -> Iterator[tuple[File, str | None]]:
        for copy in self._library.videos_by_size.get(file.stamp.size, ()) if file.stamp.size else ():
            yield copy, None if self._memory.sha256(copy) == self._memory.sha256(file) else "has other bytes"
