"""Each download's NZB, address and passwords, encrypted. Only the queue owner writes here."""

from collections.abc import Iterable
from typing import cast

import apsw

from nooklet.runtime import codec
from nooklet.runtime.transaction import Transaction
from nooklet.store.vault import Vault


def create(tx: Transaction, vault: Vault, download_id: str, url: str | None) -> None:
    tx.db.execute(
        "INSERT INTO download_sources (download_id, passwords, url) VALUES (?, ?, ?)",
        (download_id, vault.seal(codec.encode([])), vault.seal(url.encode()) if url else None),
    )


def set_nzb(tx: Transaction, download_id: str, sealed_nzb: bytes) -> None:
    """Written into its place, for SQLite would copy a bound value twice."""
    query = "UPDATE download_sources SET nzb = zeroblob(?), url = NULL WHERE download_id = ? RETURNING rowid"
    for (row,) in tx.db.execute(query, (len(sealed_nzb), download_id)).fetchall():
        with tx.db.blob_open("main", "download_sources", "nzb", cast(int, row), True) as blob:
            blob.write(sealed_nzb)


def add_passwords(tx: Transaction, vault: Vault, download_id: str, new: Iterable[str]) -> None:
    """The newest are tried first."""
    known = dict.fromkeys([*new, *passwords(tx.db, vault, download_id)])
    sealed = vault.seal(codec.encode(list(known)))
    tx.db.execute("UPDATE download_sources SET passwords = ? WHERE download_id = ?", (sealed, download_id))


def clear(tx: Transaction, download_id: str) -> None:
    tx.db.execute("DELETE FROM download_sources WHERE download_id = ?", (download_id,))


def compressed_nzb(db: apsw.Connection, vault: Vault, download_id: str) -> bytes:
    """For `Nzb.unpack`."""
    return _unseal(db, vault, download_id, "nzb")


def url(db: apsw.Connection, vault: Vault, download_id: str) -> str:
    return _unseal(db, vault, download_id, "url").decode()


def passwords(db: apsw.Connection, vault: Vault, download_id: str) -> list[str]:
    found: list[str] = codec.decode(_unseal(db, vault, download_id, "passwords"), list[str])
    return found


def _unseal(db: apsw.Connection, vault: Vault, download_id: str, column: str) -> bytes:
    return vault.unseal(
        db.execute(f"SELECT {column} FROM download_sources WHERE download_id = ?", (download_id,)).get
    )
