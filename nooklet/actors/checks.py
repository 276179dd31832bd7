"""Checks of the things that a download needs: servers, indexers, folders, workers and programs.

Each returns what it found and how to fix a failure. Settings, the checklist and `nooklet doctor` use them.
"""

import contextlib
import errno
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio

from nooklet.library.files import check_writable, is_inside
from nooklet.runtime.drive import on_disk
from nooklet.runtime.faults import Fault, InfrastructureFault
from nooklet.runtime.markers import DriveMissing, mount_point
from nooklet.runtime.programs import Program, find_program
from nooklet.services import newznab
from nooklet.services.newznab import IndexerProblem
from nooklet.settings import DATA_VARIABLE, ROOTS_VARIABLE, DestinationFolder, Settings
from nooklet.supervisor import Child, Condition, Supervisor
from nooklet.usenet.indexers import Indexer
from nooklet.usenet.nntp.connection import ping_server
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem
from nooklet.usenet.servers import Server

T = TypeVar("T")

_CHECK_THE_DRIVE = "Check the drive or its mount."
_FOLDER_REMEDIES = {
    errno.ENOSPC: "Free some space on its drive",
    errno.EDQUOT: "Raise the disk quota of Nooklet's user",
    errno.EROFS: "Mount its drive for writing",
    errno.ENOTDIR: "Move the file that is in its way",
}
_SERVER_REMEDIES = {
    ServerProblem.UNREACHABLE: "Check the host name and the port, and that this machine is online.",
    ServerProblem.DROPPED: "Check that this is the provider's news port, and whether it needs TLS.",
    ServerProblem.SLOW: "Check that this is the provider's news port, and try again later.",
    ServerProblem.CONNECTION_LIMIT: "Stop other downloaders that use this account, or wait a few minutes.",
    ServerProblem.IP_LIMIT: "Stop using this account from other places, or wait ten minutes.",
    ServerProblem.PROVIDER_QUOTA: "Renew or top up the account with its provider.",
    ServerProblem.LOGIN: "Copy the login from the provider again.",
    ServerProblem.TLS: (
        "Use the provider's TLS host name and port (usually 563)."
        " For a private certificate authority, set SSL_CERT_FILE."
    ),
}
_INDEXER_REMEDIES = {
    IndexerProblem.UNREACHABLE: "Check the address, and that this machine is online.",
    IndexerProblem.SILENT: "Check the address and its port, and try again later.",
    IndexerProblem.UNSUPPORTED: "Ask the indexer whether your account may search through its API.",
    IndexerProblem.PLACEHOLDER: "Put the number that Prowlarr shows for an indexer in place of the 0.",
    IndexerProblem.BROKEN: "Look at the indexer's own site, and try again later.",
    IndexerProblem.LIMIT: "Wait until the indexer's quota resets, or raise the account's limit.",
    IndexerProblem.TLS: (
        "Check whether the address is http or https. For a private certificate authority, set SSL_CERT_FILE."
    ),
    IndexerProblem.KEY: "Copy the API key from your profile on the indexer's site again.",
    IndexerProblem.ACCOUNT: "Renew or upgrade the account on the indexer's site.",
    IndexerProblem.MOVED: "If that is its API, use that address. A login page must let the API through.",
    IndexerProblem.NOT_NEWZNAB: "Use the address that the indexer's API help gives, such as https://host/api.",
    IndexerProblem.TORZNAB: "Add a Usenet indexer. In Prowlarr, choose one whose protocol is nzb.",
}


@dataclass(frozen=True)
class CheckResult:
    """Whether a check passed, what it found, and what to do if it failed."""

    ok: bool
    finding: str
    remedy: str | None = None


async def gather(jobs: Iterable[Callable[[], Awaitable[T]]]) -> list[T]:
    """Run the jobs concurrently, and return their results in the jobs' order."""
    results: dict[int, T] = {}

    async def run(index: int, job: Callable[[], Awaitable[T]]) -> None:
        results[index] = await job()

    async with trio.open_nursery() as nursery:
        for index, job in enumerate(jobs):
            nursery.start_soon(run, index, job)
    return [results[index] for index in sorted(results)]


async def check_server(server: Server, *, is_from_url: bool = False) -> CheckResult:
    """Connect to a news server and log in. `is_from_url` is for one that the environment sets."""
    try:
        round_trip = await ping_server(server)
    except ServerFault as fault:
        remedy = _SERVER_REMEDIES[fault.problem]
        if is_from_url and fault.problem is ServerProblem.LOGIN:
            remedy += " In a URL, percent-encode special characters."
        return CheckResult(False, str(fault), remedy)
    how = "over TLS" if server.tls else "without TLS"
    return CheckResult(True, f"{server.address} answers {how}, in {round_trip * 1000:.0f} ms.")


async def check_indexer(indexer: Indexer) -> CheckResult:
    try:
        await newznab.probe(indexer, time.time)
    except newznab.IndexerFault as fault:
        return CheckResult(False, str(fault), _INDEXER_REMEDIES[fault.problem])
    return CheckResult(True, f"The indexer {indexer.name} answers searches.")


async def check_folder(folder: Path, variable: str | None, settings: Settings) -> CheckResult:
    """Check that a folder is on its drive, and writable. `variable` is one that can name it."""

    def check() -> None:
        marker = settings.markers.of(folder)
        is_scratch = folder in settings.scratch_folders
        is_wiped = marker and marker.id and is_scratch and mount_point(folder) == marker.mount_point
        settings.markers.check(folder.parent if is_wiped else folder)
        check_writable(folder)

    try:
        await on_disk(folder, check)
    except DriveMissing as fault:
        return CheckResult(False, str(fault))
    except InfrastructureFault as fault:
        return CheckResult(False, str(fault), _CHECK_THE_DRIVE)
    except Fault as fault:
        remedy = _FOLDER_REMEDIES.get(getattr(fault.__cause__, "errno", 0), "Let Nooklet's user write there")
        return CheckResult(False, str(fault), f"{remedy}, or {_choose_another(variable)}.")
    return CheckResult(True, f"{folder} is writable.")


async def check_destination(
    destination: DestinationFolder, settings: Settings, *, create: bool = False
) -> CheckResult:
    """Check that a destination is approved, there and writable.

    A media folder is never created, as its drive may just not be mounted. A path that was typed in
    Settings may be mistyped, so it is created only with `create`.
    """
    folder = destination.path
    is_typed = not destination.locked and any(
        each.id == destination.id and each.path for each in settings.destinations
    )
    try:
        roots = await roots_containing(folder, settings)
        problems = await on_disk(
            folder, lambda: [media_root_problem(root, settings.data_dir) for root in roots]
        )
        is_absent = is_typed and not create and await on_disk(folder, partial(_is_absent, folder))
    except InfrastructureFault as fault:
        return CheckResult(False, str(fault), _CHECK_THE_DRIVE)
    if not roots:
        where = ROOTS_VARIABLE if settings.media_roots else "the media folders in Settings"
        remedy = f"Add it to {where}, or {_choose_another(destination.locked)}."
        return CheckResult(False, f"{folder} is outside the approved media folders.", remedy)
    if is_absent and not settings.markers.trouble(folder):
        remedy = "Correct its path, mount its drive, or edit the destination to have the folder created."
        problems.append(CheckResult(False, f"The folder {folder} does not exist.", remedy))
    return next(filter(None, problems), None) or await check_folder(folder, destination.locked, settings)


def _is_absent(folder: Path) -> bool:
    try:
        os.stat(folder)
    except OSError as error:
        return isinstance(error, FileNotFoundError)  # the attempt to write explains any other
    return False


async def destination_with_same_folder(
    destination: DestinationFolder, settings: Settings
) -> DestinationFolder | None:
    """Return another destination that has the same folder, also by way of a link or a second mount."""

    def is_same(other: Path) -> bool:
        with contextlib.suppress(OSError):
            return os.path.samefile(destination.path, other)
        return os.path.realpath(destination.path) == os.path.realpath(other)

    for other in settings.destination_folders:
        with contextlib.suppress(InfrastructureFault):  # a drive that hangs is not this one's
            if other.id != destination.id and await on_disk(other.path, partial(is_same, other.path)):
                return other
    return None


def media_root_problem(root: Path, data_dir: Path) -> CheckResult | None:
    """Return why a media folder cannot be entered, if that is so. It blocks."""
    try:
        os.stat(f"{root}/.")  # the dot needs the right to enter it, which a Path would drop
    except FileNotFoundError:
        if not root.is_relative_to(data_dir):  # Nooklet creates its own
            return CheckResult(
                False, f"The media folder {root} is missing.", "Mount its drive, or create the folder."
            )
    except OSError as error:
        finding = f"Cannot enter the media folder {root}: {os.strerror(error.errno or 0).lower()}."
        remedy = "Let Nooklet's user into it, and into each folder above it."
        return CheckResult(False, finding, remedy if isinstance(error, PermissionError) else _CHECK_THE_DRIVE)
    return None


async def roots_containing(folder: Path, settings: Settings) -> list[Path]:
    """Return the approved media folders that hold `folder`, once symlinks are resolved."""
    return await on_disk(
        folder, lambda: [root for root in settings.approved_roots if is_inside(folder, root)]
    )


def check_workers(supervisor: Supervisor, problem_of: Callable[[Child], str | None]) -> CheckResult:
    for name, child in supervisor.children.items():
        restarting = "It is restarting after a crash." if child.condition is Condition.RESTARTING else None
        if reason := problem_of(child) or restarting:
            remedy = "The System page shows its last error, and the log has the details."
            return CheckResult(False, f"The worker {name} is not responding. {reason}", remedy)
    return CheckResult(True, f"All {len(supervisor.children)} workers are running.")


def check_program(program: Program) -> CheckResult:
    if path := find_program(program.name):
        return CheckResult(True, f"{program.name} is at {path}.")
    remedy = f"Run scripts/run, or install it yourself: Debian's package is {program.debian_package}."
    return CheckResult(False, f"{program.name} is not on the PATH. It {program.purpose}.", remedy)


def _choose_another(variable: str | None) -> str:
    if variable == DATA_VARIABLE:
        return f"choose another folder with {variable}"
    return f"choose another folder in Settings{f' or with {variable}' if variable else ''}"
