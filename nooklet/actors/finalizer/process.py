"""The finalizer's child process: repairs, unpacks, checks and moves one download after another.

It can be killed at any instant, and run again.
"""

import os
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path, PurePath

from nooklet.actors.finalizer.protocol import (
    DriveGone,
    Finalized,
    FinalizeFailure,
    FinalizeOrder,
    FinalizeResult,
    StagingGone,
    StepProgress,
)
from nooklet.library.files import move_tree
from nooklet.runtime import logs, progress
from nooklet.runtime.child import ParentLink
from nooklet.runtime.faults import Cause, ContentFault, Fault, InfrastructureFault, reason_of
from nooklet.usenet.content_checks import PasswordFault, Truncation, WrongContent, find_truncation
from nooklet.usenet.filenames import is_video
from nooklet.usenet.manifest import StagingLost
from nooklet.usenet.postprocessing.naming import main_comic
from nooklet.usenet.postprocessing.steps import RESULT, postprocess

_SAMPLE_SHARE = 0.1  # a video with no telling name is a sample if it is this small beside a whole one
_REPEAT_INTERVAL = 1.0


class _ProgressReporter:
    """Sends the current step to the parent.

    Work that has no fraction to report, such as a copy, repeats the last report while it makes progress.
    """

    def __init__(self, parent: ParentLink) -> None:
        self._parent, self._sent_at = parent, time.monotonic()
        self._last = StepProgress("extracting", None)

    def report(self, step: str, fraction: float | None) -> None:
        self._last, self._sent_at = StepProgress(step, fraction), time.monotonic()
        self._parent.send(self._last)

    def repeat(self) -> None:
        if time.monotonic() - self._sent_at >= _REPEAT_INTERVAL:
            self.report(self._last.step, self._last.fraction)


def main() -> None:
    parent = ParentLink()
    parent.serve(FinalizeOrder, partial(_carry_out, parent))


def _carry_out(parent: ParentLink, order: FinalizeOrder) -> bool:
    """Send the order's result. Returns False after a failure, which may have left a tool's children."""
    logs.job.set(order.download_id)
    for password in order.passwords:
        logs.conceal(password)
    parent.send(result := _result_of(order, parent))
    return isinstance(result, Finalized)


def _result_of(order: FinalizeOrder, parent: ParentLink) -> FinalizeResult:
    """Finalize the download, and turn each expected failure into a result."""
    try:
        with order.markers.guarding():
            return _finalize(order, parent)
    except Exception as error:
        if _has_lost_a_drive(order):
            return DriveGone()
        if isinstance(error, StagingLost) or not os.path.isdir(order.staging):
            return StagingGone(str(error) if isinstance(error, Fault) else f"{order.staging} is gone.")
        if not isinstance(error, Fault):
            raise
        return FinalizeFailure(
            error.cause,
            str(error),
            error.cause is Cause.INFRASTRUCTURE,
            keep_data=error.cause is not Cause.CONTENT or isinstance(error, PasswordFault),
            is_wrong_content=isinstance(error, WrongContent),
        )


def _finalize(order: FinalizeOrder, parent: ParentLink) -> Finalized:
    staging, folder = Path(order.staging), Path(order.folder)
    steps = _ProgressReporter(parent)
    progress.current.set(progress.Relay(steps.repeat))
    done = postprocess(
        staging, title=order.title, passwords=order.passwords, on_step=steps.report, is_comic=order.is_comic
    )
    if not order.has_target:
        _reject_truncated_video(staging / RESULT, done.files)
    steps.report("moving", None)
    move_tree(staging / RESULT, folder)
    if missing := next((file for file in done.files if not os.path.lexists(folder / file)), None):
        raise StagingLost(f"{missing} went missing on its way to {folder}.")
    # Mylar needs the comic itself, and SABnzbd names the file when there is only one.
    main = done.files[0] if len(done.files) == 1 else main_comic(done.files)
    storage = folder / main if main else folder
    return Finalized(
        str(storage), done.repaired, done.warnings, done.files, done.route, done.route_reason, done.videos
    )


def _has_lost_a_drive(order: FinalizeOrder) -> bool:
    try:
        for folder in (order.folder, order.staging):
            order.markers.check(Path(folder))
    except Fault:
        return True
    return False


def _reject_truncated_video(folder: Path, files: Sequence[str]) -> None:
    """Raise ContentFault if a main video is cut short. A sample or an extra fails nothing.

    `files` are relative to `folder`.
    """
    videos = [PurePath(file) for file in files if is_video(file)]
    if not all((folder / video).exists() for video in videos):
        return  # an earlier run passed them, and began to move them
    try:
        truncated = {video: found for video in videos if (found := find_truncation(folder / video))}
        whole = {video: (folder / video).stat().st_size for video in videos if video not in truncated}
    except OSError as error:
        raise InfrastructureFault(f"Cannot read {error.filename or folder}: {reason_of(error)}.") from error
    for video, found in truncated.items():
        if not _is_dispensable(video, found, whole):
            raise ContentFault(f"{video.name} is cut short: {found.found}.")


def _is_dispensable(video: PurePath, found: Truncation, whole: Mapping[PurePath, int]) -> bool:
    """Return whether a truncated video is only a sample or an extra, beside a whole main video."""
    # Loading the name parser would cost every download time, and few come here.
    from nooklet.library.release_files import (
        is_in_release_extras_folder,
        is_named_as_extra,
        is_named_as_sample,
    )

    def is_side_video(path: PurePath) -> bool:
        return is_named_as_sample(path) or is_in_release_extras_folder(path)

    largest = max((size for path, size in whole.items() if not is_side_video(path)), default=0)
    if is_side_video(video):
        return largest > 0
    return found.min_size < largest * (1 if is_named_as_extra(video) else _SAMPLE_SHARE)


if __name__ == "__main__":
    main()
