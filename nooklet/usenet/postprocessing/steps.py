"""The steps of post-processing, in order: reopen the staging folder, repair, unpack, name and deliver.

Until the delivery plan is saved, the fetched files change only by being repaired, so a run that fails or is
killed simply starts again. From then on, a run only carries out the plan.
"""

import contextlib
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct

from nooklet.runtime import codec, durable, programs
from nooklet.runtime.faults import ConfigurationFault, ContentFault, disk_fault
from nooklet.usenet import content_checks, file_formats, playable
from nooklet.usenet.filenames import display_name, is_video, looks_obfuscated
from nooklet.usenet.manifest import POSTED, FetchedFile, FileHealth, Manifest, Route, StagingLost
from nooklet.usenet.placement.junk import NameAndSize
from nooklet.usenet.placement.plan import (
    NESTED_ARCHIVE,
    PLACED,
    MemberPart,
    PlacementPlan,
    StagingLayout,
    read_at,
)
from nooklet.usenet.playable import FinishedVideo
from nooklet.usenet.postprocessing import assembly, naming, repair, staged_files
from nooklet.usenet.postprocessing.archives import UnpackFailure
from nooklet.usenet.postprocessing.naming import Deobfuscator, name_after_archives
from nooklet.usenet.postprocessing.repair import REPAIRED_SLICES
from nooklet.usenet.postprocessing.staged_files import StagedFile
from nooklet.usenet.postprocessing.unpacking import UNPACKED, Unpacker
from nooklet.usenet.rar import NoMatchingPassword
from nooklet.usenet.transfer.posted_file import JOURNAL, ArticleRecord, TransferJournal

RESULT = "result"
_DELIVERY_PLAN = "delivering"
RECEIPT = "delivered"  # the plan, renamed once it has been carried out

_OnStep = Callable[[str, float | None], None]
_Files = Mapping[str, FetchedFile]  # by their stored names


class FinishedDownload(Struct, frozen=True):
    """What post-processing left in the result folder, and how it got there."""

    files: list[str]  # relative to the result folder
    warnings: list[str]
    repaired: bool
    route: Route
    route_reason: str | None = None  # why the tools were needed
    videos: list[FinishedVideo] = []


class DeliveryPlan(Struct, frozen=True):
    """The moves into the result folder. It is on disk before the first of them."""

    finished: FinishedDownload
    sources: list[str]  # one for each file, relative to the staging folder


def postprocess(
    staging: Path, *, title: str, passwords: Sequence[str], on_step: _OnStep, is_comic: bool = False
) -> FinishedDownload:
    """Leave exactly the payload, flushed to the disk, in the RESULT folder of `staging`.

    Safe to call again after a `Fault` or a kill. After a success it only returns the same answer.
    """
    try:
        if not ((staging / _DELIVERY_PLAN).exists() or (staging / RECEIPT).exists()):
            plan = _prepare(staging, title, passwords, on_step, is_comic)
            durable.write_atomically(staging / _DELIVERY_PLAN, codec.encode(plan))
        finished = _deliver(staging)
    except OSError as error:
        raise disk_fault(error if error.filename else OSError(*error.args[:2], str(staging))) from error
    _remove(staging, POSTED, PLACED, REPAIRED_SLICES, UNPACKED, staged_files.TOOL_FOLDER)
    return finished


def _prepare(
    staging: Path, title: str, passwords: Sequence[str], on_step: _OnStep, is_comic: bool
) -> DeliveryPlan:
    if not Manifest.exists(staging):
        raise StagingLost(f"The downloaded files are gone from {staging}.")
    staged_files.restore_lent_files(staging)
    _remove(staging, UNPACKED)
    manifest = Manifest.load(staging)
    files = {file.stored or f"rebuilt-{number}": file for number, file in enumerate(manifest.files)}
    plan, members, broken = _repair_and_assemble(staging, manifest, files, passwords, on_step)
    deobfuscator = Deobfuscator(
        (staging / POSTED / stored for stored in manifest.other_indexes),
        (file.name for file in files.values() if file.health is not FileHealth.WHOLE),
    )
    fetched, placed, members = _name_posted(staging, files, plan, members, deobfuscator)
    warnings = manifest.warnings + _check_for_par2(manifest, plan)
    try:
        unpacker = Unpacker(staging, passwords, partial(on_step, "extracting"))
        payload = unpacker.unpack(fetched, members, broken, placed)
        route, reason = _route(plan, members, payload, staging / UNPACKED)
        if manifest.damaged or route is Route.TOOLS:
            _screen_largest(payload, title)
        payload = [item for item in payload if item.name not in manifest.unwanted]
        payload = name_after_archives(naming.drop_clutter(deobfuscator.restore(payload, packed=False)))
        # A pack's title is no name for one of its episodes.
        payload = naming.name_videos(payload, title if manifest.selected is None else "")
        payload, dropped = naming.screen_programs(payload, title)
        if is_comic:
            payload = naming.pages_to_cbz(naming.name_comic(payload, title), title, staging / UNPACKED)
        if not any(item.size for item in payload):
            raise ContentFault("This release is empty: it holds no files to keep.")
    except Exception:
        _remove(staging, UNPACKED)
        raise
    places = naming.assign_paths(payload)
    paths, warnings = sorted(places), warnings + unpacker.warnings + dropped
    videos = [_finished_video(path, places[path]) for path in paths if is_video(path) and places[path].size]
    finished = FinishedDownload(paths, warnings, manifest.damaged, route, reason, videos)
    return DeliveryPlan(finished, [str(places[path].path.relative_to(staging)) for path in paths])


def _finished_video(path: str, item: StagedFile) -> FinishedVideo:
    """Describe a video, under the id that it had during the transfer if it had one."""
    is_in_place = item.path.parent.name in (POSTED, PLACED) and item.path.name.isalnum()  # not rebuilt-1, say
    key = item.path.name if is_in_place else playable.key_of_path(path)
    return FinishedVideo(playable.video_id(size := item.size, key), path, size)


def _repair_and_assemble(
    staging: Path, manifest: Manifest, files: _Files, passwords: Sequence[str], on_step: _OnStep
) -> tuple[PlacementPlan, list[StagedFile], list[UnpackFailure]]:
    """Repair the files. Returns the final plan, its verified members, and those that fail their checksum."""
    layout, parts = _reopen(staging, files, passwords)
    repair.repair_files(layout, files, manifest.recovery_sets, partial(on_step, "repairing"))
    if not layout.plan.volumes:
        return layout.plan, [], []
    if not assembly.is_prepared(staging):
        assembly.prepare(layout, files if manifest.selected is None else {}, passwords)
    volume_names = {stored: file.final_name for stored, file in files.items()}
    return assembly.complete(staging, parts, passwords, manifest.selected, volume_names)


def _name_posted(
    staging: Path, files: _Files, plan: PlacementPlan, members: list[StagedFile], deobfuscator: Deobfuscator
) -> tuple[list[StagedFile], list[NameAndSize], list[StagedFile]]:
    """Return, under their true names, the files that are as posted, the plan's volumes and its members."""
    posted = [StagedFile(staging / POSTED / key, file.final_name, file.crc) for key, file in files.items()]
    sizes = {item.path: files[item.path.name].size for item in posted if item.path.name in plan.volumes}
    named = deobfuscator.restore(posted, packed=True, absent=sizes)
    archives = {old.name: new.name for old, new in zip(posted, named, strict=True)}
    return (
        [item for item in named if item.path not in sizes],
        [(item.name, sizes[item.path]) for item in named if item.path in sizes],
        [item._replace(archive=archives.get(item.archive, "")) for item in members],
    )


def _check_for_par2(manifest: Manifest, plan: PlacementPlan) -> list[str]:
    if manifest.damaged or programs.find_program(programs.PAR2.name):
        return []
    named_by_par2 = [file for file in manifest.files if file.name != file.posted_name]
    if any(looks_obfuscated(file.posted_name) and file.stored not in plan.volumes for file in named_by_par2):
        raise ConfigurationFault(
            "This download's names are obfuscated, and par2 is needed to restore them: "
            f"install it (Debian's package is {programs.PAR2.debian_package}) and try again."
        )
    return ["par2 is not installed, so a damaged download could not be repaired; this one arrived intact."]


def _route(
    plan: PlacementPlan, members: list[StagedFile], payload: list[StagedFile], unpacked: Path
) -> tuple[Route, str | None]:
    once = Route.ONE_PASS if members else Route.DIRECT
    if not unpacked.exists():
        return once, None
    is_nested = not set(members) <= set(payload)
    twice = sum(item.size for item in payload if item.path.parent == unpacked)
    if 2 * twice < sum(item.size for item in payload):
        return once, f"A smaller archive {'inside' if is_nested else 'beside'} it needed the tools."
    reason = plan.declined or "Its headers or sizes did not come with its first articles."
    return Route.TOOLS, NESTED_ARCHIVE if is_nested else reason


def _screen_largest(payload: list[StagedFile], title: str) -> None:
    """Refuse a disguised program that the transfer could not see: compressed, or its first article lost."""
    if largest := max(payload, key=lambda item: item.size, default=None):
        opening = read_at(largest.path, 0, file_formats.SIGNATURE_BYTES)
        content_checks.check_largest(largest.name, file_formats.detect_format(opening), title)


def _remove(staging: Path, *folders: str) -> None:
    for folder in folders:
        shutil.rmtree(staging / folder, ignore_errors=True)


def _reopen(staging: Path, files: _Files, passwords: Sequence[str]) -> tuple[StagingLayout, list[MemberPart]]:
    """Take over a transfer's folder. Returns the layout, and what each article gave the members.

    What has gone from the folder since must not count against the release, and raises StagingLost.
    """
    try:
        layout = StagingLayout(staging, PlacementPlan.load(staging) or PlacementPlan(), passwords)
    except NoMatchingPassword:
        raise StagingLost("The downloaded files were decrypted with another password.") from None
    except ValueError:
        raise _lost("The plan") from None
    _check_posted(layout, files)
    if not layout.plan.volumes:
        return layout, []
    if not (checkpoints := list(TransferJournal(staging / JOURNAL).replay())):
        raise _lost("The journal")
    parts = [part for checkpoint in checkpoints for part in checkpoint.parts]
    _check_members(layout, parts)
    if any(file.health is FileHealth.DAMAGED for file in files.values()):
        _check_scraps(layout, (piece for checkpoint in checkpoints for piece in checkpoint.pieces))
    for part in parts:
        layout.remember(part)
    return layout, parts


def _check_posted(layout: StagingLayout, files: _Files) -> None:
    for stored, file in files.items():
        path = layout.posted_path(stored)
        is_due = stored not in layout.plan.volumes and file.health is not FileHealth.DAMAGED
        if is_due and not (path.is_file() and path.stat().st_size == file.size):
            raise _lost(file.name)


def _check_members(layout: StagingLayout, parts: Sequence[MemberPart]) -> None:
    """Check the members' sizes. They are verified unread, so one that has been cut short would pass."""
    ends: dict[str, int] = defaultdict(int)
    for part in parts:
        if part.plain_start < part.plain_end:
            ends[part.member] = max(ends[part.member], part.plain_end)
    for key, end in ends.items():
        if _is_shorter(layout.member_path(key), end):
            raise _lost(layout.plan.members[key].name)


def _check_scraps(layout: StagingLayout, pieces: Iterable[ArticleRecord]) -> None:
    """Check that the volumes' headers are still there. Only a repair reads them."""
    ends: dict[Path, int] = defaultdict(int)
    volumes = {int(stored): stored for stored in layout.plan.volumes}
    for piece in pieces:
        if piece.placed:
            for path, size in layout.min_sizes(volumes[piece.file], piece.offset, piece.end):
                ends[path] = max(ends[path], size)
    if any(_is_shorter(path, size) for path, size in ends.items()):
        raise _lost("A volume's header")


def _is_shorter(path: Path, size: int) -> bool:
    return not path.is_file() or path.stat().st_size < size


def _lost(name: str) -> StagingLost:
    return StagingLost(f"{display_name(name)} was changed or removed after it was fetched.")


def saved_delivery_plan(staging: Path) -> DeliveryPlan | None:
    """Return the delivery plan, if the files are verified. It may be being carried out meanwhile."""
    for name in (_DELIVERY_PLAN, RECEIPT):
        with contextlib.suppress(FileNotFoundError):
            plan: DeliveryPlan = codec.decode((staging / name).read_bytes(), DeliveryPlan)
            return plan
    return None


def _deliver(staging: Path) -> FinishedDownload:
    """Carry out whatever is left of the saved plan."""
    path = receipt if (receipt := staging / RECEIPT).exists() else staging / _DELIVERY_PLAN
    plan: DeliveryPlan = codec.decode(path.read_bytes(), DeliveryPlan)
    if path == receipt:
        return plan.finished
    for source, file in zip(plan.sources, plan.finished.files, strict=True):
        target = staging / RESULT / file
        if not target.exists():
            durable.make_folders(target.parent)
            (staging / source).rename(target)
    for folder in {parent for file in plan.finished.files for parent in Path(RESULT, file).parents}:
        durable.sync(staging / folder)
    path.rename(receipt)
    durable.sync(staging)
    return plan.finished
