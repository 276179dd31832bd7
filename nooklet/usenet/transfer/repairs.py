"""Chooses which of a release's PAR2 sets repair its damage, and in what order.

Sets may overlap, repeat each other, or protect each other's recovery files. A file is sound once any
set has proven it or will repair it.
"""

from collections.abc import Callable, Iterator, Mapping

from nooklet.usenet.par2 import BLOCK_OVERHEAD, ProtectedFile
from nooklet.usenet.transfer.damage import Finding
from nooklet.usenet.transfer.identifying import SameFiles
from nooklet.usenet.transfer.posted import PostedFile
from nooklet.usenet.transfer.recovery import Recovery

Target = PostedFile | ProtectedFile  # the latter if nothing of it arrived


class Repairs:
    def __init__(
        self,
        examined: Mapping[Recovery, list[Finding]],
        is_recovery: Callable[[Finding], bool],
        matters: Callable[[Finding], bool],
    ) -> None:
        """`is_recovery` tells another set's PAR2 file, and `matters` a file that is worth a repair."""
        self.examined, self.is_recovery, self._matters = examined, is_recovery, matters
        self.chosen: list[Recovery] = []
        self.same = SameFiles([each.protected for each in found] for found in examined.values())
        findings = [finding for found in examined.values() for finding in found]
        ranked = sorted(findings, key=lambda finding: finding.proven)
        self._files = {self.same[each.protected]: each.file for each in ranked if each.file}
        self.sound = {
            self.target(each): each for each in findings if each.proven
        }  # with the one that says so
        self._rebuilt_bytes = 0  # of recovery files, by the chosen sets

    def target(self, finding: Finding) -> Target:
        protected = self.same[finding.protected]
        return finding.file or self._files.get(protected) or protected

    def damage(self, recovery: Recovery) -> list[Finding]:
        """What matters of this set's files, and is not sound yet."""
        return [
            each
            for each in self.examined[recovery]
            if self.target(each) not in self.sound and not self.is_recovery(each) and self._matters(each)
        ]

    def blocks_needed(self, recovery: Recovery) -> int:
        """To repair with this set after the chosen ones. It must restore every file of its own."""
        needed = sum(each.bad_slices for each in self.examined[recovery] if not self._is_sound(each))
        return max(0, needed - self._rebuilt_bytes // (recovery.contents.slice_size + BLOCK_OVERHEAD))

    def candidates(self) -> Iterator[Recovery]:
        """The sets that are worth a try, cheapest first. It goes on while the caller chooses some."""
        count = -1
        while count < len(self.chosen):
            count = len(self.chosen)
            for recovery in sorted(self.examined, key=self._bytes_to_fetch):
                if self.damage(recovery) and self.blocks_needed(recovery) <= recovery.most_blocks():
                    yield recovery

    def guards(self) -> list[Recovery]:
        """The sets that lack some of the recovery files which they protect."""
        return [
            recovery
            for recovery, found in self.examined.items()
            if any(self.is_recovery(each) and not self._is_sound(each) for each in found)
        ]

    def choose(self, recovery: Recovery) -> None:
        """Note that this set has the blocks that it needs."""
        self.chosen.append(recovery)
        for finding in self.examined[recovery]:
            if self.target(finding) not in self.sound:
                self.sound[self.target(finding)] = finding
                if self.is_recovery(finding):
                    self._rebuilt_bytes += finding.bad_slices * finding.protected.slice_size

    def _is_sound(self, finding: Finding) -> bool:
        """Another set may have been made over another version of the file."""
        witness = self.sound.get(self.target(finding))
        return witness is not None and witness.protected.contents == finding.protected.contents

    def _bytes_to_fetch(self, recovery: Recovery) -> int:
        return (
            self.blocks_needed(recovery) - len(recovery.contents.exponents)
        ) * recovery.contents.slice_size
