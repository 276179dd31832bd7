"""The `get` command, which downloads one NZB with the daemon's own actors.

It has a database of its own, so it runs beside the daemon. It stages in a hidden folder in the
library, so the last move is a rename. Both are named after the job, and a second run finds them.
"""

import dataclasses
import hashlib
import os
import shutil
import sys
from pathlib import Path

import apsw
import trio

from nooklet.actors.application import Application
from nooklet.actors.configuration import with_stored_settings
from nooklet.actors.queue.commands import Submission
from nooklet.app import running
from nooklet.cli.progress import follow_downloads
from nooklet.library import files
from nooklet.runtime.faults import Cause, ConfigurationFault, ContentFault, Fault, reason_of
from nooklet.runtime.text import printable
from nooklet.settings import NO_SERVER, Settings, load_settings
from nooklet.store import downloads, imports
from nooklet.store.downloads import Download, ImportFolders
from nooklet.store.users import FIRST_ADMIN
from nooklet.usenet import nzb


async def get(nzb_file: Path, library: Path, password: str | None, *, as_posted: bool) -> None:
    upload = _read(nzb_file)
    settings = _settings_for(with_stored_settings(load_settings(os.environ)), upload, library)
    destination = ImportFolders(str(library), str(library), str(library), as_posted)
    submission = Submission(
        user_id=FIRST_ADMIN, name=nzb_file.name, upload=upload, password=password, destination=destination
    )
    ids: list[str] = []

    async def submit(app: Application) -> None:
        ids.append(await _submit_or_resume(app, submission))

    async with running(settings, before_start=submit, scans_new_destinations=False) as app:
        [download] = await follow_downloads(app, ids)
        placed = await app.database.read(lambda db: imports.files_of_download(db, download.id))
    await trio.to_thread.run_sync(_remove_scratch, settings, download)
    if download.reason:
        raise _fault_of(download)
    for warning in download.warnings.splitlines():
        print(f"Warning: {printable(warning)}", file=sys.stderr)
    for file in placed:
        print(file.target)


def _read(nzb_file: Path) -> bytes:
    try:
        with nzb_file.open("rb") as file:
            upload = file.read(nzb.MAX_BYTES + 1)
    except OSError as error:
        raise ContentFault(f"Cannot read {nzb_file}: {reason_of(error)}.") from None
    nzb.parse(nzb.unwrap(upload))  # a wrong file is refused before anything is created
    return upload


def _settings_for(settings: Settings, upload: bytes, library: Path) -> Settings:
    if not settings.servers:
        raise ConfigurationFault(NO_SERVER)
    if settings.media_roots and not any(files.is_inside(library, root) for root in settings.media_roots):
        raise ConfigurationFault(f"{library} is outside APPROVED_MEDIA_ROOTS.")
    if not str(library).isprintable():
        raise ConfigurationFault(f"The folder name {library.name!r} is not valid text: choose another.")
    files.check_writable(library)
    job = hashlib.sha256(bytes(library) + b"\0" + upload).hexdigest()[:16]
    scratch, records = library / f".nooklet-{job}", settings.data_dir / "get" / job
    if not scratch.exists():  # what the records describe is gone
        shutil.rmtree(records, ignore_errors=True)
        scratch.mkdir()
    return dataclasses.replace(
        settings,
        data_dir=records,
        work_dir=scratch / "work",
        finished_dir=scratch / "finished",
        media_roots=(library,),
        leaves_markers=False,
    )


async def _submit_or_resume(app: Application, submission: Submission) -> str:
    def earlier_run(db: apsw.Connection) -> list[Download]:
        return downloads.queue(db) + downloads.history(db, downloads.HistoryFilter(FIRST_ADMIN), limit=1)

    if earlier := await app.database.read(earlier_run):
        await app.queue.resubmit(earlier[0].id, submission)
        return earlier[0].id
    return (await app.queue.add(submission)).id


def _worth_keeping(download: Download) -> bool:
    return download.awaits_import or (download.staging is not None and download.fetched_bytes > 0)


def _remove_scratch(settings: Settings, download: Download) -> None:
    if not _worth_keeping(download):
        shutil.rmtree(settings.work_dir.parent, ignore_errors=True)
        shutil.rmtree(settings.data_dir)


def _fault_of(download: Download) -> Fault:
    kept = download.storage or "what was fetched"
    again = f" Fix that and run the command again: {kept} is kept." if _worth_keeping(download) else ""
    fault = Fault(f"{download.reason}{again}")
    fault.cause = download.cause or Cause.INFRASTRUCTURE
    return fault
