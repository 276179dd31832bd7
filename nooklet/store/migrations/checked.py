"""Migrating a database that has records. Nothing is committed until every one is known to be kept.

A step that means to drop or rewrite some says so, in a line for each table or column:

    -- changes: audit
    -- changes: downloads.reason
"""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import apsw

from nooklet.store import integrity
from nooklet.store.integrity import DatabaseDamaged
from nooklet.store.vault import Vault

_DECLARATION = re.compile(r"^-- changes: ([\w.]+)", re.MULTILINE)


def migrate(db: apsw.Connection, vault: Vault, steps: Sequence[str]) -> None:
    """Apply the missing steps and check the result.

    Raises DatabaseDamaged or an apsw.Error, having changed nothing.
    """
    db.pragma("foreign_keys", False)  # or rebuilding a table would delete the rows that refer to it
    try:
        db.execute("BEGIN IMMEDIATE")
        for number in range(db.pragma("user_version"), len(steps)):
            _apply(db, steps[number], number + 1)
        integrity.check(db, vault)
        db.execute(f"PRAGMA user_version = {len(steps)}; COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
        db.pragma("foreign_keys", True)


def _apply(db: apsw.Connection, step: str, number: int) -> None:
    declared = set(_DECLARATION.findall(step))
    kept = {
        table: [column for column in columns if f"{table}.{column}" not in declared]
        for table, columns in integrity.tables(db).items()
        if table not in declared
    }
    before = {table: array("q", _marks(db, table, columns)) for table, columns in kept.items()}
    db.authorizer = _keep_transaction_open
    try:
        db.execute(step).fetchall()  # it would stop at the first statement that gives a row
    finally:
        db.authorizer = None
    after = integrity.tables(db)
    for table, columns in kept.items():
        if table not in after:
            raise DatabaseDamaged(f"step {number} would have dropped the table {table}")
        if gone := [column for column in columns if column not in after[table]]:
            raise DatabaseDamaged(f"step {number} would have dropped the column {table}.{gone[0]}")
        if lost := (Counter(before.pop(table)) - Counter(_marks(db, table, columns))).total():
            raise DatabaseDamaged(
                f"step {number} would have lost or changed {lost} of the records in {table}"
            )


def _marks(db: apsw.Connection, table: str, columns: list[str]) -> Iterator[int]:
    """Yield a hash of each row. It is not of the values themselves, since Python hashes -1 like -2."""
    quoted = "".join(f', "{column}"' for column in columns)
    return (hash(repr(row)) for row in db.execute(f'SELECT 1{quoted} FROM "{table}"'))


def _keep_transaction_open(action: int, *_: Any) -> int:
    return apsw.SQLITE_DENY if action == apsw.SQLITE_TRANSACTION else apsw.SQLITE_OK
