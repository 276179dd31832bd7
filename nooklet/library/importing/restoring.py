"""The inputs of a restore, which is an import of a replaced file to where it was. It blocks."""

from collections.abc import Sequence
from pathlib import Path, PurePath

from msgspec.structs import replace

from nooklet.library import files, path_parser
from nooklet.library.importing.identification import (
    DownloadContents,
    IdentifiedFiles,
    slots_from_name,
    title_from_names,
)
from nooklet.library.importing.job import ImportJob, ImportVideo
from nooklet.library.importing.publisher import ImportPlan
from nooklet.library.quarantine import RECEIPT_FILE, QuarantineReceipt, path_of
from nooklet.library.release_files import EpisodeIdentity, FilmIdentity, VideoIdentity
from nooklet.releases.owned_files import FileClaim, ImportRecord, TitleFolder
from nooklet.releases.titles import TitleKind
from nooklet.runtime.faults import ContentFault, InfrastructureFault


def _inspect(job: ImportJob, receipts: Sequence[QuarantineReceipt]) -> DownloadContents:
    """`job.folder` holds the items' folders."""
    with files.os_errors_as_faults(f"restore {receipts[0].source}"):
        if not job.folder.is_dir():
            raise InfrastructureFault(f"{job.folder} is missing, so its drive may not be mounted.")
        places = [path_of(each, job.folder) for each in receipts]
        if gone := [place for place in places if not files.is_regular(place)]:
            raise ContentFault(f"{gone[0]} is gone.")
        return DownloadContents(
            job, {place.relative_to(job.folder): place.stat().st_size for place in places}
        )


def _identify(
    contents: DownloadContents, receipts: Sequence[QuarantineReceipt], root: Path, kind: TitleKind | None
) -> IdentifiedFiles:
    """The video whose parts these are. `kind` is that of the destination at `root`, if it has an index."""
    job, known = contents.job, receipts[0].video
    sources = {path: Path(each.source) for path, each in zip(contents.sizes, receipts, strict=True)}
    first = Path(receipts[0].source)
    named = path_parser.parse_path(first.relative_to(root).as_posix(), kind) if kind else None
    identity = _identity(*named) if named else None
    if job.title and known:
        title, slots = job.title, known.slots
    elif identity:
        title, slots = title_from_names([identity]), slots_from_name(identity)
    else:
        return IdentifiedFiles([], sources)
    claim = named[1] if named else FileClaim()
    imported = (known.imported or ImportRecord(known.quality)) if known else ImportRecord(claim.quality)
    video = ImportVideo(
        parts={path: contents.media(path) for path in sources},
        identities={},
        stems={path: source.with_suffix("") for path, source in sources.items()},
        title=title,
        slots=slots,
        imported=replace(imported, edition=known.edition if known else claim.edition),
    )
    return IdentifiedFiles([video])


def _with_companions(plan: ImportPlan, contents: DownloadContents) -> ImportPlan:
    """Add the files that were put away with the video, which go back beside it."""
    folders = {(contents.job.folder / PurePath(path)).parent for path in contents.sizes}
    homes = {Path(each.source).parent: Path(each.target).parent for each in plan.placements}
    videos = {contents.job.folder / path for path in contents.sizes}
    with files.os_errors_as_faults(f"read {contents.job.folder}"):
        kept = [path for folder in sorted(folders) for path in files.regular_files(folder)]
    moves = [
        (str(path), str(homes[path.parent] / path.name))
        for path in kept
        if path not in videos
        and path.name != RECEIPT_FILE
        and not path.name.startswith(".")
        and path.parent in homes
    ]
    return replace(plan, companions=[*plan.companions, *moves])


def _identity(folder: TitleFolder, claim: FileClaim) -> VideoIdentity | None:
    if folder.kind == "movie":
        return FilmIdentity(folder.name, folder.year)
    if not (claim.episodes or claim.air_date):
        return None
    season = claim.seasons[0] if claim.seasons else claim.folder_season
    return EpisodeIdentity(folder.name, folder.year, season, claim.episodes, claim.air_date, None, None)
