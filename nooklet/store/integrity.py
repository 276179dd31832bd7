"""Checks that a database, of any released schema, is undamaged. It reads all of it, and blocks."""

from collections import defaultdict
from typing import Any

import apsw

from nooklet.runtime.faults import ConfigurationFault
from nooklet.store.vault import Vault

# The encrypted columns. An entry stays when its column goes, for the sake of older backups.
ENCRYPTED_COLUMNS = {
    "catalogue_keys": ("key",),
    "download_sources": ("passwords", "url", "nzb"),
    "indexers": ("key",),
    "kuma": ("push_url",),
    "media_servers": ("token",),
    "mylar": ("key",),
    "notification_targets": ("url",),
    "servers": ("username", "password"),
    "verifications": ("tested",),
    "youtube_cookies": ("sealed",),
}


class DatabaseDamaged(Exception):
    """The database fails a check. The message is a clause, for the caller's sentence."""


def check(db: apsw.Connection, vault: Vault) -> None:
    if (verdict := db.execute("PRAGMA integrity_check(1)").get) != "ok":
        raise DatabaseDamaged(f"the database fails its integrity check ({' '.join(verdict.split())})")
    if orphans := db.execute('SELECT "table", parent FROM pragma_foreign_key_check LIMIT 1').get:
        raise DatabaseDamaged("a record in {} refers to one that is not in {}".format(*orphans))
    for table, columns in tables(db).items():
        for column in set(columns).intersection(ENCRYPTED_COLUMNS.get(table, ())):
            _check_encrypted(db, vault, table, column)


def tables(db: apsw.Connection) -> dict[str, list[str]]:
    """Return each table's columns. A full-text index counts by its row ids, since it keeps no text."""
    rows: Any = db.execute(
        "SELECT t.name, iif(t.type = 'virtual', 'rowid', c.name)"
        " FROM pragma_table_list AS t, pragma_table_info(t.name) AS c"
        " WHERE t.schema = 'main' AND t.type IN ('table', 'virtual') AND t.name NOT LIKE 'sqlite_%'"
    )
    found = defaultdict(list)
    for table, column in rows:
        found[table].append(column)
    return dict(found)


def _check_encrypted(db: apsw.Connection, vault: Vault, table: str, column: str) -> None:
    rows: Any = db.execute(f"SELECT {column} FROM {table} WHERE length({column})")
    try:
        for (sealed,) in rows:
            vault.unseal(sealed)
    except (ConfigurationFault, ValueError, TypeError):
        raise DatabaseDamaged(f"the key does not decrypt {table}.{column}") from None
    finally:
        rows.close()
