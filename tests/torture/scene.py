"""What a daemon is doing at one moment."""

import contextlib
import glob
from collections import defaultdict
from pathlib import Path

import psutil

from nooklet.actors.messages import ClearStaging, DownloadCompleted, FinalizeDownload, MakeRound, RetryImport
from nooklet.actors.youtube.messages import FetchSubtitles, ReconcileVideo, SourceAdded, SyncSource
from nooklet.runtime.mailbox import MAX_ATTEMPTS

TOOLS = ("par2", "unrar", "7zz", "ffmpeg", "ffprobe")
SEVERAL = "several transfers"
_MODULES = {
    "nooklet.actors.pool.process": "pool",
    "nooklet.actors.finalizer.process": "finalizer",
    "nooklet.actors.youtube.process": "yt-dlp",
}
_WORK = {
    FinalizeDownload: "repair or unpacking",
    DownloadCompleted: "import",
    RetryImport: "import",
    ClearStaging: "clearing",
    MakeRound: "janitor's round",
    SourceAdded: "YouTube sync",
    SyncSource: "YouTube sync",
    ReconcileVideo: "YouTube import",
    FetchSubtitles: "subtitles",
}
_NAMES = {message.__name__: name for message, name in _WORK.items()}
_ROWS = """
    SELECT 'transfer' FROM downloads WHERE state = 'fetching'
    UNION SELECT 'search or probe' FROM requests WHERE closed_at IS NULL AND state = 'searching'
    UNION SELECT 'YouTube transfer' FROM youtube_downloads WHERE state = 'fetching'
"""
_MESSAGES = "SELECT kind, attempts, claim IS NOT NULL FROM messages WHERE attempts > 0"


class Scene:
    def __init__(self, rig, family):
        self.family, self.children = family, defaultdict(list)
        for process in family[1:]:
            with contextlib.suppress(psutil.Error):
                if role := _role(process.cmdline()):
                    self.children[role].append(process)
        rows = rig.places.query(_MESSAGES)
        self.in_flight = {_NAMES[kind] for kind, _, is_in_hand in rows if is_in_hand and kind in _NAMES}
        self.in_flight.update(name for (name,) in rig.places.query(_ROWS))
        [(fetching,)] = rig.places.query("SELECT count(*) FROM downloads WHERE state = 'fetching'")
        if fetching > 1:
            self.in_flight.add(SEVERAL)
        # Unlike Path.glob, this bears with a folder that goes meanwhile.
        self.has_streams = any(glob.iglob("incomplete/*/stream-*", root_dir=rig.places.youtube))
        # By design, a message that is cut off at each of its attempts is a dead letter.
        self.is_fragile = any(attempts + is_in_hand >= MAX_ATTEMPTS - 1 for _, attempts, is_in_hand in rows)


def _role(command):
    if command and (name := Path(command[0]).name) in TOOLS:
        return name
    return next((_MODULES[word] for word in command if word in _MODULES), None)
