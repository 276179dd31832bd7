"""The administrator's YouTube cookies, and the record of which yt-dlp update is installed."""

from pathlib import Path

import apsw
from msgspec import Struct
from msgspec.structs import astuple

from nooklet.runtime.database import Transaction
from nooklet.store import rows
from nooklet.store.vault import Vault
from nooklet.youtube.cookies import Cookies


class SavedCookies(Struct, frozen=True):
    """What may be shown about the stored cookies."""

    count: int
    is_signed_in: bool
    saved_at: float


class YtDlpUpdate(Struct, frozen=True):
    """A yt-dlp installed in the data folder. With no `folder`, the packaged one is in use."""

    version: str | None = None
    folder: str | None = None
    trouble: str | None = None


def describe_cookies(db: apsw.Connection) -> SavedCookies | None:
    return rows.select_one(db, SavedCookies, "FROM youtube_cookies")


def load_cookies(db: apsw.Connection, vault: Vault) -> str | None:
    sealed = db.execute("SELECT sealed FROM youtube_cookies").get
    return None if sealed is None else vault.unseal(sealed).decode()


def save_cookies(tx: Transaction, vault: Vault, cookies: Cookies) -> None:
    tx.db.execute(
        "INSERT OR REPLACE INTO youtube_cookies VALUES (1, ?, ?, ?, ?)",
        (vault.seal(cookies.text.encode()), cookies.count, cookies.is_signed_in, tx.now),
    )


def remove_cookies(tx: Transaction) -> bool:
    return bool(tx.db.execute("DELETE FROM youtube_cookies RETURNING id").fetchall())


def updates_dir(data_dir: Path) -> Path:
    return data_dir / "yt-dlp" / "updates"


def load_update(db: apsw.Connection) -> YtDlpUpdate:
    return rows.select_one(db, YtDlpUpdate, "FROM ytdlp_update") or YtDlpUpdate()


def save_update(tx: Transaction, update: YtDlpUpdate) -> None:
    tx.db.execute("INSERT OR REPLACE INTO ytdlp_update VALUES (1, ?, ?, ?)", astuple(update))
