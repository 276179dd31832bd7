"""What must hold once the faults have stopped and the work has ended. Each check yields complaints."""

import json
import time
from pathlib import Path

import psutil

from nooklet.runtime.clock import DAY, MINUTE
from nooklet.runtime.markers import MARKER
from tests.support.daemon import is_running
from tests.torture.jobs import digest, ending_of

_TEMPORARY = (".new", ".part", ".partial", ".claim", ".aside", ".probe", ".tmp")
_LONGEST_WAIT = DAY + MINUTE
_OPEN = """
    SELECT 'download', name, state, reason FROM downloads WHERE closed_at IS NULL
    UNION ALL SELECT 'request', id, state, reason FROM requests WHERE closed_at IS NULL
    UNION ALL SELECT 'video', id, state, reason FROM youtube_downloads WHERE closed_at IS NULL
"""


def complaints(places, jobs, living=(), now=None):
    """`living` are the processes that may be there, and `now` is the daemon's time."""
    return [
        *endings(places, jobs),
        *files(places, jobs),
        *deletions(places, jobs),
        *mailboxes(places, now or time.time()),
        *leftovers(places),
        *strays(places, living),
    ]


def bare_mount_points(drives):
    return (f"{path} was written on a bare mount point" for path in drives.written_while_away)


def endings(places, jobs):
    for job in jobs:
        if job.table and (ending := ending_of(job, places)) != job.ending:
            yield f"{job.name} ({job.shape}, {job.id}) is {ending or 'not over'}, and should be {job.ending}"
    for row in places.query(_OPEN):
        yield "The {} {} is still {}: {}".format(*row)
    for (name,) in places.query("SELECT name FROM downloads GROUP BY name HAVING count(*) > 1"):
        yield f"{name} was queued twice"


def files(places, jobs):
    """Nothing else may be there, so a second copy shows too."""
    expected = {path: sha256 for job in jobs for path, sha256 in job.files.items()}
    found = {
        str(path.relative_to(places.root)): digest(path.read_bytes())
        for folder in (places.library, places.finished, places.inbox)
        for path in folder.rglob("*")
        if path.is_file() and path.name != MARKER
    }
    for path in sorted(expected.keys() | found.keys()):
        if path not in found:
            yield f"{path} is missing"
        elif path not in expected:
            yield f"{path} should not be there"
        elif found[path] != expected[path]:
            yield f"{path} has the wrong hash"


def deletions(places, jobs):
    """That the library's copy is whole, and that every other download is still there, `files` sees to."""
    for kind, pattern in (("removed", "receipts/*.json"), ("quarantined", "quarantine/*/receipt.json")):
        due = {str(places.root / path): sha for job in jobs for path, sha in getattr(job, kind).items()}
        for path in places.data.glob(pattern):
            receipt = json.loads(path.read_bytes())
            source, copy = receipt["source"], path.with_name(Path(receipt["source"]).name)
            if due.pop(source, None) != receipt["sha256"]:
                yield f"{source} has a wrong or a second receipt"
            elif kind == "quarantined" and not (
                copy.exists() and digest(copy.read_bytes()) == receipt["sha256"]
            ):
                yield f"{source} is not whole in quarantine"
        for source in due:
            yield f"{source} has no receipt that it was {kind}"


def mailboxes(places, now):
    for row in places.query("SELECT kind, error FROM dead_letters"):
        yield "{} is a dead letter: {}".format(*row)
    unfinished = "SELECT kind, claim FROM messages WHERE claim IS NOT NULL OR attempts > 0 OR due_at <= ?"
    for kind, claim in places.query(unfinished, now):
        yield f"{kind} is still {'claimed' if claim else 'to be handled'}"
    for (kind,) in places.query("SELECT kind FROM messages WHERE due_at > ?", now + _LONGEST_WAIT):
        yield f"{kind} waits for too long"
    for (target,) in places.query("SELECT target FROM library_files WHERE placed_at IS NULL"):
        yield f"{target} is still to be placed"


def leftovers(places):
    for folder in (places.incomplete, places.youtube / "incomplete", places.root / "tmp"):
        yield from (f"{path} is left behind" for path in folder.glob("*") if path.name != MARKER)
    for path in places.finished.glob("*"):
        if path.is_dir() and not any(path.iterdir()):
            yield f"{path} is left behind"
    for path in places.data.rglob("*"):
        if path.name.endswith(_TEMPORARY):
            yield f"{path} is left behind"
    yield from (f"{path} is left behind" for path in places.data.glob("janitor/*.json"))


def strays(places, living):
    for process in psutil.process_iter(["cwd"]):
        is_ours = Path(process.info["cwd"] or "/").is_relative_to(places.root)
        if is_ours and process not in living and is_running(process):
            yield f"The process {process.pid} is left behind"
