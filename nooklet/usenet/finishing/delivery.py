"""Moves the payload into the result folder, by a plan that is on disk before the first move."""

from pathlib import Path

from msgspec import Struct

from nooklet.runtime import codec, durable
from nooklet.usenet.manifest import Route

RESULT = "result"
PLAN = "delivering"
RECEIPT = "delivered"  # the plan, renamed once it has been carried out


class Finished(Struct, frozen=True):
    files: list[str]  # relative to the result folder
    warnings: list[str]
    repaired: bool
    route: Route
    route_reason: str | None = None  # why the tools were needed


class Delivery(Struct, frozen=True):
    finished: Finished
    sources: list[str]  # one for each file, relative to the staging folder


def is_planned(staging: Path) -> bool:
    return (staging / PLAN).exists() or (staging / RECEIPT).exists()


def save(staging: Path, plan: Delivery) -> None:
    durable.write_whole(staging / PLAN, codec.encode(plan))


def deliver(staging: Path) -> Finished:
    """Carry out whatever is left of the saved plan."""
    if (staging / RECEIPT).exists():
        return _load(staging / RECEIPT).finished
    plan = _load(staging / PLAN)
    for source, file in zip(plan.sources, plan.finished.files, strict=True):
        target = staging / RESULT / file
        if not target.exists():
            durable.make_folders(target.parent)
            (staging / source).rename(target)
    for folder in {parent for file in plan.finished.files for parent in Path(RESULT, file).parents}:
        durable.sync(staging / folder)
    (staging / PLAN).rename(staging / RECEIPT)
    durable.sync(staging)
    return plan.finished


def _load(path: Path) -> Delivery:
    plan: Delivery = codec.decode(path.read_bytes(), Delivery)
    return plan
