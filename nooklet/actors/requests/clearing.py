"""Removing the downloads that a plan or a title no longer needs."""

import contextlib
from collections.abc import Callable, Iterable

import apsw

from nooklet.actors.queue.commands import NoSuchDownload
from nooklet.actors.queue.lifecycle import ActionNotAllowed
from nooklet.actors.requests.means import Means
from nooklet.store.downloads import Download


async def clear(
    means: Means, find: Callable[[apsw.Connection], Iterable[Download]], by: int | None = None
) -> bool:
    """Returns whether it found any new to remove. One that is moving into the library is left to finish."""
    found = [each for each in await means.database.read(find) if not each.removing]
    for download in found:
        with contextlib.suppress(NoSuchDownload, ActionNotAllowed):
            await means.queue.remove(download.id, by=by)
    return bool(found)
