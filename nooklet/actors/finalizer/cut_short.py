"""Refuse a finished download whose main video is cut short."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from nooklet.runtime.faults import ContentFault, InfrastructureFault, reason_of
from nooklet.usenet.filenames import is_video
from nooklet.usenet.truncation import Shortfall, shortfall

_SAMPLE_SHARE = 0.1  # a video with no telling name is a sample if it is this small beside a whole one


def check(folder: Path, files: Sequence[str]) -> None:
    """Raises ContentFault. `files` are relative to `folder`, and a sample or an extra fails nothing."""
    videos = [PurePath(file) for file in files if is_video(file)]
    if not all((folder / video).exists() for video in videos):
        return  # an earlier run passed them, and began to move them
    try:
        cut = {video: found for video in videos if (found := shortfall(folder / video))}
        whole = {video: (folder / video).stat().st_size for video in videos if video not in cut}
    except OSError as error:
        raise InfrastructureFault(f"Cannot read {error.filename or folder}: {reason_of(error)}.") from error
    for video, found in cut.items():
        if not _is_dispensable(video, found, whole):
            raise ContentFault(f"{video.name} is cut short: {found.found}.")


def _is_dispensable(video: PurePath, found: Shortfall, whole: Mapping[PurePath, int]) -> bool:
    # Loading the name parser would cost every download time, and few come here.
    from nooklet.library.extras import is_in_release_extras_folder, is_named_as_sample
    from nooklet.library.release_files import is_named_as_extra

    largest = max(
        (
            size
            for path, size in whole.items()
            if not (is_named_as_sample(path) or is_in_release_extras_folder(path))
        ),
        default=0,
    )
    if is_named_as_sample(video) or is_in_release_extras_folder(video):
        return largest > 0
    return found.least_size < largest * (1 if is_named_as_extra(video) else _SAMPLE_SHARE)
