"""Runs the import's content checks on a release that has only been inspected. Every function is pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from nooklet.library.importing import decisions, identification, matching
from nooklet.library.importing.decisions import VideoAndExisting
from nooklet.library.importing.identification import (
    DownloadContents,
    ExistingFiles,
    HeldForReview,
    ImportJob,
    ImportPolicy,
    ImportRejected,
    RejectedLength,
)
from nooklet.library.naming import LibraryRoots
from nooklet.releases.inspections import ReleaseInspection
from nooklet.releases.owned_files import OwnedFile
from nooklet.releases.qualities import Profile
from nooklet.releases.ranking.video_checks import Mismatch
from nooklet.releases.release_info import Release
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.faults import ContentFault

_NOT_ALL_READ = "Not all of it can be read before the download, so the import will check it."


@dataclass(frozen=True)
class ImportForecast:
    """What the import is expected to say of a release's contents. With no field set, they pass."""

    rejection: Mismatch | None = None
    left_out: Sequence[Mismatch] = ()  # the wrong videos of a pack whose others pass
    doubt: str | None = None  # why it cannot be told, or what a person will be asked


@dataclass(frozen=True)
class ImportPreview:
    """What the import would know of a title when it checks a release of it."""

    title: Title
    profile: Profile
    files: Sequence[OwnedFile] = ()
    rejected_lengths: Sequence[RejectedLength] = ()

    def forecast(
        self, release: Release, slots: tuple[Slot, ...], found: ReleaseInspection, *, accepts_lesser: bool
    ) -> ImportForecast:
        """Judge the videos for `slots`. A release is rejected only if no missing fact could save it."""
        sizes = {PurePath(each.name): each.size for each in found.videos}
        media = {PurePath(each.name): each.media for each in found.videos if each.media}
        if found.may_hide_more or not media or len(sizes) < len(found.videos):
            return ImportForecast(doubt=_NOT_ALL_READ)
        unread = set(matching.without_named_samples(sizes, self.title)) - media.keys()
        if unread and len(slots) == 1:
            return ImportForecast(doubt=_NOT_ALL_READ)
        job = self._job(release, slots, accepts_lesser)
        contents = DownloadContents(job, {path: sizes[path] for path in sizes.keys() - unread}, media)
        library = ExistingFiles(Path(), files=self.files)
        try:
            videos = identification.identify(contents, job.fetched_for).videos
            left_out = decisions.check_contents(job, [VideoAndExisting(each, library) for each in videos])
        except ImportRejected as rejected:
            # One lesser episode sets a pack aside, but only all of them can prove it false.
            is_proven = not unread or rejected.mismatch.kind == "lesser"
            return ImportForecast(rejected.mismatch) if is_proven else ImportForecast(doubt=_NOT_ALL_READ)
        except (HeldForReview, ContentFault) as doubt:  # about names, which the download may yet change
            return ImportForecast(doubt=_NOT_ALL_READ if unread else str(doubt))
        return ImportForecast(left_out=left_out, doubt=_NOT_ALL_READ if unread else None)

    def _job(self, release: Release, slots: tuple[Slot, ...], accepts_lesser: bool) -> ImportJob:
        """Describe the import that a request would run. The content checks use none of its paths."""
        return ImportJob(
            id="",
            name=release.name,
            folder=Path(),
            user_id=0,
            now=0,
            policy=ImportPolicy.FILL,
            roots=LibraryRoots(Path(), Path(), Path()),
            approved_roots=(),
            listed_languages=release.languages,
            profile=self.profile,
            title=self.title,
            slots=slots,
            accepts_lesser=accepts_lesser,
            rejected_lengths=self.rejected_lengths,
        )
