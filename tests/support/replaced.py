"""Replaced videos, put where an upgrade leaves them."""

import time

from nooklet.library.quarantine import (
    RECEIPT_FILE,
    REPLACED_FOLDER,
    QuarantineReceipt,
    ReplacedVideo,
    path_of,
    write_receipt,
)
from nooklet.releases.qualities import Quality, Source
from nooklet.releases.titles import FILM
from nooklet.store import quarantine
from tests.support.libraries import MOVIES

OLD_FILM = "Heron Lake (2020)/Heron Lake (2020).mkv"


def put_aside(world, item_id, title_id=None, *, path=OLD_FILM, size=4, at=None, as_in_0_1_0=False):
    """Write a replaced film with its receipt and a subtitle, and return the receipt."""
    movies = world.library / "Movies"
    video = ReplacedVideo(MOVIES, title_id, (FILM,), Quality(720, Source.WEB))
    where = {} if as_in_0_1_0 else {"folder": str(movies / REPLACED_FOLDER), "video": video}
    receipt = QuarantineReceipt(
        item_id, str(movies / path), size, "It was replaced by X.", at or time.time(), **where
    )
    place = path_of(receipt, world.data / "quarantine")
    place.parent.mkdir(parents=True)
    place.write_bytes(b"720p")
    place.with_suffix(".en.srt").write_bytes(b"words")
    write_receipt(place.with_name(RECEIPT_FILE), receipt)
    return receipt


async def replaced(world, app, *arguments, **options):
    """The same with its row. Returns the item's folder."""
    receipt = put_aside(world, *arguments, **options)
    await app.database.write(lambda tx: quarantine.add(tx, quarantine.QuarantineItem.of(receipt)))
    return path_of(receipt, world.data / "quarantine").parent
