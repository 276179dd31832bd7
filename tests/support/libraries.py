"""Libraries as people keep them, and downloads that are bound to a title."""

import json
import os
import secrets
from datetime import date

import msgspec

from nooklet.actors.messages import DownloadCompleted
from nooklet.releases.titles import Episode, Slot, Title
from nooklet.store import downloads, media_files, titles
from nooklet.store.downloads import Download, DownloadState, ImportTarget
from nooklet.store.users import FIRST_ADMIN
from tests.support.folders import files_in
from tests.support.world import until

MOVIES, TV = 1, 2  # the default destinations
HERON = Title(kind="movie", name="Heron Lake", year=2020, tmdb_id=11, imdb_id="tt0000011", runtime=104)
REEDS = Title(
    kind="series",
    name="Reed Beds",
    year=2021,
    tmdb_id=22,
    tvdb_id=222,
    episodes=(
        Episode(0, 1, "Winter Special"),
        Episode(1, 1, "First Frost", date(2021, 3, 1), runtime=45, absolute=1),
        Episode(1, 2, "Thaw", date(2021, 3, 8), runtime=45, absolute=2),
        Episode(1, 3, "Who Goes There?", date(2021, 3, 15), runtime=45, absolute=3),
        Episode(2, 1, "High Water", date(2022, 3, 7), runtime=45, absolute=4),
        Episode(2, 2, "The Interview", date(2022, 3, 14), runtime=45, absolute=5),
    ),
)
E1, E2, E3 = (Slot(1, number) for number in (1, 2, 3))


def shelve(folder, *paths, content=b"theirs"):
    for path in paths:
        (file := folder / os.fsdecode(path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)


def visible_files(world):
    """What a media server sees in the library."""
    return {path: data for path, data in files_in(world.library).items() if "/." not in f"/{path}"}


def replaced_files(world):
    """The bytes of each replaced file, by where its receipt says that it came from."""
    found = {}
    for receipt in world.library.glob("*/.nooklet-replaced/*/receipt.json"):
        facts = json.loads(receipt.read_text())
        assert facts["reason"].startswith("It was replaced by ")
        source = os.path.relpath(facts["source"], world.library)
        found[source] = (receipt.parent / os.path.basename(source)).read_bytes()
    return found


def destination_of(title):
    return MOVIES if title.kind == "movie" else TV


async def stored(app, title):
    return await app.database.write(lambda tx: titles.save(tx, title))


async def owned(app, title):
    return await app.database.read(lambda db: media_files.owned(db, title, destination_of(title)))


async def fetch_for(
    world,
    app,
    title,
    slots,
    name,
    files,
    *,
    replaces=False,
    allows_worse=False,
    accepts_lesser=False,
    **options,
):
    """Post `files`, and return the download's row once it is imported or has stopped."""
    binding = ImportTarget(
        title.id,
        destination_of(title),
        tuple(slots),
        replaces,
        allows_worse=allows_worse,
        accepts_lesser=accepts_lesser,
    )
    submission = world.submission(world.post(name, files), imported=True, binding=binding, **options)
    return await settled(app, await app.queue.add(submission))


async def completed(world, app, name, files, *, binding=None, user_id=FIRST_ADMIN, **fields):
    """A download whose files are in the finished folder already. It returns at once."""
    folder = world.finished / secrets.token_hex(8)
    for path, content in files.items():
        shelve(folder, path, content=content)
    download = Download(
        id=folder.name,
        user_id=user_id,
        name=name,
        state=DownloadState.IMPORTING,
        position=0,
        total_bytes=1,
        added_at=0,
        destination=msgspec.json.encode(world.destination).decode(),
        folder=str(folder),
        binding=binding and msgspec.json.encode(binding).decode(),
        **fields,
    )

    def commit(tx):
        downloads.save(tx, download)
        downloads.set_finished_files(tx, download.id, list(files))
        tx.send(DownloadCompleted(download.id))

    await app.database.write(commit)
    return download


async def import_for(world, app, title, slots, name, files, *, picked=False, user_id=FIRST_ADMIN, **terms):
    """Like `fetch_for`, without the transfer. It is a request's download, unless it is `picked`."""
    binding = ImportTarget(title.id, destination_of(title), tuple(slots), **{"replaces": picked, **terms})
    fields = {"binding": binding, "user_id": user_id, "request_id": None if picked else 1}
    return await settled(app, await completed(world, app, name, files, **fields))


async def settled(app, download):
    return await until(app, download, lambda row: row.imported_at or row.reason)
