"""yt-dlp's own process, which lives for one call."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, assert_never

from nooklet.actors.youtube import protocol
from nooklet.actors.youtube.protocol import Download, FetchCaptions, ListUploads, Order, Refused, Start
from nooklet.runtime import logs
from nooklet.runtime.child import Parent
from nooklet.runtime.faults import Fault
from nooklet.runtime.markers import Markers
from nooklet.youtube.facts import Details, Obstacle, Refusal
from nooklet.youtube.ytdlp import troubles

if TYPE_CHECKING:
    from nooklet.youtube.ytdlp.session import Session

log = logging.getLogger("nooklet.youtube")


def begin(start: Start) -> "Session":
    home = Path(start.home)
    os.environ.update(XDG_CACHE_HOME=str(home), DENO_DIR=str(home / "deno"), DENO_NO_UPDATE_CHECK="1")
    if start.update:
        if not Path(start.update, "yt_dlp", "__init__.py").exists():  # the packaged one would stand in
            raise FileNotFoundError("its files are missing")
        sys.path.insert(0, start.update)
    from nooklet.youtube.ytdlp.session import Session  # only now is it settled which yt-dlp this gets

    return Session(home / "yt-dlp", start.cookies)


def carry_out(order: Order, session: "Session", parent: Parent) -> object:
    from nooklet.youtube.ytdlp import captions, download, pages

    def approve(details: Details) -> bool:
        parent.send(protocol.Proposed(details))
        return bool(parent.receive(bool))

    match order:
        case ListUploads(address, limit):
            return protocol.Listed(
                pages.list_uploads(session, address, limit, lambda batch: parent.send(protocol.Found(batch)))
            )
        case FetchCaptions(video_id):
            return protocol.Captioned(captions.fetch(session, video_id))
        case Download(video_id, profile, folder, markers):
            _guard_new_folders(markers)
            path = download.download(
                session,
                video_id,
                profile,
                Path(folder),
                approve,
                lambda now: parent.send(protocol.Advanced(now)),
            )
            return protocol.Downloaded(str(path) if path else None)
        case protocol.FindRuntime():
            return protocol.Runtime(*session.runtime())
    assert_never(order)


def _guard_new_folders(markers: Markers) -> None:
    """yt-dlp creates the missing parents of each file, and has no option against that."""

    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.mkdir":
            markers.check(Path(os.fsdecode(arguments[0])))

    sys.addaudithook(check)


def refusal_for(error: Exception, order: Order) -> Refusal:
    from nooklet.youtube.ytdlp.session import explain

    if isinstance(error, Fault):
        return error if isinstance(error, Refusal) else Refusal(Obstacle.OTHER, str(error))
    return explain(error, order.address.kind if isinstance(order, ListUploads) else "video")


def main() -> None:
    parent = Parent()
    try:
        session = begin(parent.receive(Start))
    except Exception as error:  # an update can break in any way
        parent.send(Refused(Obstacle.OTHER, troubles.quote(logs.describe(error))))
        return
    parent.send(protocol.Started(session.version))
    order: Order = parent.receive(Order)
    try:
        outcome = carry_out(order, session, parent)
    except Exception as error:
        refusal = refusal_for(error, order)
        outcome = Refused(refusal.obstacle, str(refusal), refusal.retry_at)
    for warning in session.warnings:
        log.debug("yt-dlp warned: %s", troubles.quote(warning))
    parent.send(outcome)


if __name__ == "__main__":
    main()
