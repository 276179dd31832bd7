"""Rows as typed structs, whose fields are named like the columns."""

from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import apsw
import msgspec
from msgspec import Struct

S = TypeVar("S", bound=Struct)
Row = dict[str, Any]


def select(db: apsw.Connection, kind: type[S], rest: str, values: Any = ()) -> list[S]:
    """Return the rows of a query as structs of `kind`. `rest` is the query from FROM on."""
    found = select_dicts(db, kind.__struct_fields__, rest, values)
    return msgspec.convert(found, list[kind], strict=False)  # type: ignore[valid-type]


def select_one(db: apsw.Connection, kind: type[S], rest: str, values: Any = ()) -> S | None:
    return next(iter(select(db, kind, f"{rest} LIMIT 1", values)), None)


def select_dicts(db: apsw.Connection, columns: Sequence[str], rest: str, values: Any = ()) -> list[Row]:
    """Return the rows of a query by column name, for those that must be decrypted or decoded."""
    found = db.execute(f"SELECT {', '.join(columns)} {rest}", values)
    return [dict(zip(columns, row, strict=True)) for row in found]


def count(db: apsw.Connection, rest: str, values: Any = ()) -> int:
    return int(db.execute(f"SELECT count(*) {rest}", values).get)


def save(db: apsw.Connection, table: str, row: Struct) -> None:
    """Insert `row`, or update the one that has its `id`."""
    upsert(db, table, msgspec.to_builtins(row, builtin_types=(bytes,)))


def upsert(db: apsw.Connection, table: str, row: Row) -> Any:
    """Like `save`, but for columns by name. Returns the id, which the table gives if that is None."""
    changes = ", ".join(f"{column} = excluded.{column}" for column in row if column != "id")
    db.execute(f"{insertion(table, row)} ON CONFLICT (id) DO UPDATE SET {changes}", row)
    return row["id"] or db.last_insert_rowid()


def insert(db: apsw.Connection, table: str, row: Struct) -> int:
    """Insert `row`, and return the `id` that the table gave it."""
    values = msgspec.to_builtins(row, builtin_types=(bytes,)) | {"id": None}
    db.execute(insertion(table, values), values)
    return db.last_insert_rowid()


def insertion(table: str, columns: Collection[str]) -> str:
    """Return an INSERT statement that takes its values by column name."""
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES (:{', :'.join(columns)})"


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
