"""The finalizer's steps, in order.

Until the delivery plan is saved, the fetched files change only by being repaired, so a run that
fails or is killed simply starts again. From then on, a run only carries out the plan.
"""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from nooklet.runtime import tools
from nooklet.runtime.faults import ConfigurationFault, ContentFault, disk_fault
from nooklet.usenet import screening, signatures
from nooklet.usenet.filenames import looks_obfuscated
from nooklet.usenet.finishing import assembly, bench, comics, delivery, mending, names
from nooklet.usenet.finishing.archives import Broken
from nooklet.usenet.finishing.delivery import Delivery, Finished
from nooklet.usenet.finishing.items import Item
from nooklet.usenet.finishing.reopening import reopen
from nooklet.usenet.finishing.true_names import TrueNames, name_after_archives
from nooklet.usenet.finishing.unpacking import UNPACKED, Unpacker
from nooklet.usenet.finishing.volumes import MENDED
from nooklet.usenet.manifest import POSTED, FetchedFile, Health, Manifest, Route, StagingLost
from nooklet.usenet.placement.layout import PLACED, read_at
from nooklet.usenet.placement.leftovers import NESTED
from nooklet.usenet.placement.plan import Plan
from nooklet.usenet.strays import NameAndSize

OnStep = Callable[[str, float | None], None]


def finish(
    staging: Path, *, title: str, passwords: Sequence[str], on_step: OnStep, is_comic: bool = False
) -> Finished:
    """Leave exactly the payload, flushed to the disk, in the RESULT folder of `staging`.

    Safe to call again after a `Fault` or a kill. After a success it only returns the same answer.
    """
    try:
        if not delivery.is_planned(staging):
            delivery.save(staging, _prepare(staging, title, passwords, on_step, is_comic))
        finished = delivery.deliver(staging)
    except OSError as error:
        raise disk_fault(error if error.filename else OSError(*error.args[:2], str(staging))) from error
    _remove(staging, POSTED, PLACED, MENDED, UNPACKED, bench.BENCH)
    return finished


def _prepare(
    staging: Path, title: str, passwords: Sequence[str], on_step: OnStep, is_comic: bool
) -> Delivery:
    if not Manifest.exists(staging):
        raise StagingLost(f"What was fetched is gone from {staging}.")
    bench.recall(staging)
    _remove(staging, UNPACKED)
    manifest = Manifest.load(staging)
    files = {file.stored or f"rebuilt-{number}": file for number, file in enumerate(manifest.files)}
    plan, members, broken = _make_whole(staging, manifest, files, passwords, on_step)
    true_names = TrueNames(
        (staging / POSTED / stored for stored in manifest.other_indexes),
        (file.name for file in files.values() if file.health is not Health.WHOLE),
    )
    fetched, placed, members = _name_posted(staging, files, plan, members, true_names)
    warnings = manifest.warnings + _check_for_par2(manifest, plan)
    try:
        unpacker = Unpacker(staging, passwords, partial(on_step, "extracting"))
        payload = unpacker.unpack(fetched, members, broken, placed)
        route, reason = _route(plan, members, payload, staging / UNPACKED)
        if manifest.damaged or route is Route.TOOLS:
            _screen_largest(payload, title)
        payload = [item for item in payload if item.name not in manifest.unwanted]
        payload = name_after_archives(names.drop_clutter(true_names.restore(payload, packed=False)))
        # A pack's title is no name for one of its episodes.
        payload = names.name_videos(payload, title if manifest.selected is None else "")
        payload, dropped = names.screen_programs(payload, title)
        if is_comic:
            payload = comics.bind_pages(comics.name_comic(payload, title), title, staging / UNPACKED)
        if not any(item.size for item in payload):
            raise ContentFault("This release is empty: it holds no files to keep.")
    except Exception:
        _remove(staging, UNPACKED)
        raise
    places = names.lay_out(payload)
    paths = sorted(places)
    finished = Finished(paths, warnings + unpacker.warnings + dropped, manifest.damaged, route, reason)
    return Delivery(finished, [str(places[path].path.relative_to(staging)) for path in paths])


def _make_whole(
    staging: Path,
    manifest: Manifest,
    files: dict[str, FetchedFile],
    passwords: Sequence[str],
    on_step: OnStep,
) -> tuple[Plan, list[Item], list[Broken]]:
    """Repair. Returns the final plan, its verified members, and those that fail their checksum."""
    layout, parts = reopen(staging, files, passwords)
    mending.mend(layout, files, manifest.recovery_sets, partial(on_step, "repairing"))
    if not layout.plan.volumes:
        return layout.plan, [], []
    if not assembly.is_prepared(staging):
        assembly.prepare(layout, files if manifest.selected is None else {}, passwords)
    volume_names = {stored: file.final_name for stored, file in files.items()}
    return assembly.complete(staging, parts, passwords, manifest.selected, volume_names)


def _name_posted(
    staging: Path, files: dict[str, FetchedFile], plan: Plan, members: list[Item], true_names: TrueNames
) -> tuple[list[Item], list[NameAndSize], list[Item]]:
    """Under their true names: the files that are as they were posted, the plan's volumes, and its members."""
    posted = [Item(staging / POSTED / stored, file.final_name, file.crc) for stored, file in files.items()]
    sizes = {item.path: files[item.path.name].size for item in posted if item.path.name in plan.volumes}
    named = true_names.restore(posted, packed=True, absent=sizes)
    archives = {old.name: new.name for old, new in zip(posted, named, strict=True)}
    return (
        [item for item in named if item.path not in sizes],
        [(item.name, sizes[item.path]) for item in named if item.path in sizes],
        [item._replace(archive=archives.get(item.archive, "")) for item in members],
    )


def _check_for_par2(manifest: Manifest, plan: Plan) -> list[str]:
    if manifest.damaged or tools.find_program(tools.PAR2.name):
        return []
    named_by_par2 = [file for file in manifest.files if file.name != file.posted_name]
    if any(looks_obfuscated(file.posted_name) and file.stored not in plan.volumes for file in named_by_par2):
        raise ConfigurationFault(
            "This download's names are scrambled, and par2 is needed to restore them: "
            f"install it (Debian's package is {tools.PAR2.debian_package}) and try again."
        )
    return ["par2 is not installed, so a damaged download could not be repaired; this one arrived intact."]


def _route(plan: Plan, members: list[Item], payload: list[Item], unpacked: Path) -> tuple[Route, str | None]:
    once = Route.ONE_PASS if members else Route.DIRECT
    if not unpacked.exists():
        return once, None
    is_nested = not set(members) <= set(payload)
    twice = sum(item.size for item in payload if item.path.parent == unpacked)
    if 2 * twice < sum(item.size for item in payload):
        return once, f"A smaller archive {'inside' if is_nested else 'beside'} it needed the tools."
    reason = plan.declined or "Its headers or sizes did not come with its first articles."
    return Route.TOOLS, NESTED if is_nested else reason


def _screen_largest(payload: list[Item], title: str) -> None:
    """The transfer could not, if it was compressed or its first article was lost."""
    if largest := max(payload, key=lambda item: item.size, default=None):
        opening = read_at(largest.path, 0, signatures.OPENING_BYTES)
        screening.check_largest(largest.name, signatures.kind_of(opening), title)


def _remove(staging: Path, *folders: str) -> None:
    for folder in folders:
        shutil.rmtree(staging / folder, ignore_errors=True)
