"""The question that an import asks a user when it cannot identify a file, or the file's place is taken."""

from typing import Literal

from msgspec import Struct

from nooklet.releases.titles import Slot

IfTaken = Literal["replace", "keep_both", "keep_old"]


class ImportAnswer(Struct, frozen=True):
    """What a user has decided about a download that is in review."""

    assignments: dict[str, tuple[Slot, ...]]  # the slots of each video to import, by its path in the download
    accepts_content: bool = False  # though it is not what its name or the catalogue says
    if_taken: IfTaken | None = None  # for its files whose places are taken
    allows_worse: bool = False  # it may replace a better file, which only an administrator may say

    @property
    def is_rejection(self) -> bool:
        return not (self.assignments or self.if_taken)


class ImportChoice(Struct, frozen=True):
    """A ready-made answer that the user can pick."""

    id: str
    label: str
    answer: ImportAnswer


class QuestionVideo(Struct, frozen=True):
    """One video of the download that a question is about."""

    path: str
    size: int
    seconds: float | None


class ImportQuestion(Struct, frozen=True):
    """What a user is asked about a download that is in review."""

    text: str
    choices: tuple[ImportChoice, ...]  # the suggested one first
    videos: tuple[QuestionVideo, ...]
    slots: tuple[Slot, ...]  # to choose from for each video, the wanted ones first


REJECT = ImportChoice("reject", "Reject this download", ImportAnswer({}))
