"""A finalizer's own process. Killed at any instant, it can be run again."""

import os
import time
from pathlib import Path

from nooklet.actors.finalizer import cut_short
from nooklet.actors.finalizer.protocol import DriveLeft, Faulted, Finalize, Lost, Published, Result, Working
from nooklet.library.files import move_tree
from nooklet.runtime import logs, progress
from nooklet.runtime.child import Parent
from nooklet.runtime.faults import Cause, Fault
from nooklet.usenet.finishing import RESULT, finish
from nooklet.usenet.finishing.comics import the_comic
from nooklet.usenet.manifest import StagingLost
from nooklet.usenet.passwords import PasswordFault
from nooklet.usenet.screening import WrongContent

_REPEAT_INTERVAL = 1.0


class Reporter:
    """Work that has no fraction to report, such as a copy, repeats the last word while it moves."""

    def __init__(self, parent: Parent) -> None:
        self._parent, self._said_at = parent, time.monotonic()
        self._word = Working("extracting", None)

    def say(self, step: str, fraction: float | None) -> None:
        self._word, self._said_at = Working(step, fraction), time.monotonic()
        self._parent.send(self._word)

    def repeat(self) -> None:
        if time.monotonic() - self._said_at >= _REPEAT_INTERVAL:
            self.say(self._word.step, self._word.fraction)


def finalize(order: Finalize, parent: Parent) -> Published:
    staging, folder = Path(order.staging), Path(order.folder)
    reporter = Reporter(parent)
    progress.current.set(progress.Relay(reporter.repeat))
    finished = finish(
        staging, title=order.title, passwords=order.passwords, on_step=reporter.say, is_comic=order.is_comic
    )
    if not order.is_bound:
        cut_short.check(staging / RESULT, finished.files)
    reporter.say("moving", None)
    move_tree(staging / RESULT, folder)
    if missing := next((file for file in finished.files if not os.path.lexists(folder / file)), None):
        raise StagingLost(f"{missing} went missing on its way to {folder}.")
    # Mylar needs the comic itself, and SABnzbd names the file when there is only one.
    main = finished.files[0] if len(finished.files) == 1 else the_comic(finished.files)
    storage = folder / main if main else folder
    return Published(
        str(storage),
        finished.repaired,
        finished.warnings,
        finished.files,
        finished.route,
        finished.route_reason,
    )


def carry_out(order: Finalize, parent: Parent) -> Result:
    try:
        with order.markers.guarding():
            return finalize(order, parent)
    except Exception as error:
        if _has_lost_a_drive(order):
            return DriveLeft()
        if isinstance(error, StagingLost) or not os.path.isdir(order.staging):
            return Lost(str(error) if isinstance(error, Fault) else f"{order.staging} is gone.")
        if not isinstance(error, Fault):
            raise
        return Faulted(
            error.cause,
            str(error),
            error.cause is Cause.INFRASTRUCTURE,
            keep_data=error.cause is not Cause.CONTENT or isinstance(error, PasswordFault),
            is_wrong_content=isinstance(error, WrongContent),
        )


def _has_lost_a_drive(order: Finalize) -> bool:
    try:
        for folder in (order.folder, order.staging):
            order.markers.check(Path(folder))
    except Fault:
        return True
    return False


def main() -> None:
    parent = Parent()
    order: Finalize = parent.receive(Finalize)
    for password in order.passwords:
        logs.conceal(password)
    parent.send(carry_out(order, parent))


if __name__ == "__main__":
    main()
