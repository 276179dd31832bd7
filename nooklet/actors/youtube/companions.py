"""The files beside a video: its picture, NFO and subtitles. All are made from what is stored."""

from functools import partial

import apsw
from msgspec.structs import replace

from nooklet.actors.youtube.gallery import Gallery
from nooklet.actors.youtube.posting import tell_media_servers
from nooklet.actors.youtube.shelves import Shelf
from nooklet.runtime.database import Database
from nooklet.runtime.transaction import Transaction
from nooklet.store.youtube import shows, transcripts, videos, written
from nooklet.youtube import cues, layouts, nfo
from nooklet.youtube.disk import Disk, digest
from nooklet.youtube.layouts import Role
from nooklet.youtube.needs import Case


async def write_missing(
    database: Database, shelf: Shelf, gallery: Gallery, case: Case, present: set[str]
) -> None:
    _, entry, video, _ = case
    missing = {path: role for path, role in layouts.companions(entry, video).items() if path not in present}
    picture = await gallery.read(video.id)
    contents = await database.read(
        lambda db: {
            path: data for path, role in missing.items() if (data := _content(db, case, role, picture))
        }
    )
    made = [path for path in contents if await shelf.do(partial(_write, path, contents[path]))]

    def record(tx: Transaction) -> None:
        for path in made:
            written.record(tx, case.written(path, len(contents[path]), digest(contents[path])))
        if picture is None and (current := videos.get(tx.db, video.id)) and current.has_picture:
            videos.save(tx, replace(current, has_picture=False))
        if made:
            tell_media_servers(tx, shelf.disk.root, *made)

    await database.write(record)


def _content(db: apsw.Connection, case: Case, role: Role, picture: bytes | None) -> bytes | None:
    source, _, video, _ = case
    if role == "subtitles":
        return cues.as_srt(transcripts.cues(db, video.id))
    if role != "nfo":
        return picture
    show = shows.find(db, source)
    number = shows.number(db, show.id, video.id) if show else None
    return nfo.of_episode(source, video, number, videos.description(db, video.id)) if number else None


def _write(path: str, data: bytes, disk: Disk) -> bool:
    """Kodi's name for the picture is a link to it, unless a person has put another picture there."""
    picture = path.removesuffix(layouts.THUMB) + ".jpg"
    if path.endswith(layouts.THUMB) and disk.is_as_written(picture, len(data), digest(data)):
        disk.bring(disk.root / picture, path, keep_origin=True)
    return disk.write(path, data)
