"""Nooklet's use of yt-dlp: listing sources, downloading videos and fetching captions.

Start with `session.py`, the only module that imports yt-dlp. It may use only yt-dlp's public API, because
users update yt-dlp without updating Nooklet. Everything that takes a session blocks, and runs in the child
process of `nooklet.actors.youtube.process`.
"""

from typing import Any

Info = dict[str, Any]  # one of yt-dlp's dictionaries, from which any field may be absent
