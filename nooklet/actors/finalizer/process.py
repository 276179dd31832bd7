"""A finalizer's own process. Killed at any instant, it can be run again."""

import time
from pathlib import Path

from nooklet.actors.finalizer import cut_short
from nooklet.actors.finalizer.protocol import Faulted, Finalize, Published, Working
from nooklet.library.files import move_tree
from nooklet.runtime import durable, logs, progress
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


def main() -> None:
    parent = Parent()
    order: Finalize = parent.receive(Finalize)
    for password in order.passwords:
        logs.conceal(password)
    try:
        parent.send(finalize(order, parent))
    except StagingLost as fault:
        durable.remove_tree(Path(order.staging))
        parent.send(
            Faulted(fault.cause, f"{fault} Retry it to fetch it again.", may_pass=False, keep_data=False)
        )
    except Fault as fault:
        hopeless = fault.cause is Cause.CONTENT and not isinstance(fault, PasswordFault)
        parent.send(
            Faulted(
                fault.cause,
                str(fault),
                fault.cause is Cause.INFRASTRUCTURE,
                keep_data=not hopeless,
                is_wrong_content=isinstance(fault, WrongContent),
            )
        )


if __name__ == "__main__":
    main()
