"""Rows as typed structs, whose fields are named like the columns."""

from typing import Any, TypeVar

import apsw
import msgspec
from msgspec import Struct

S = TypeVar("S", bound=Struct)


def select(db: apsw.Connection, kind: type[S], rest: str, values: Any = ()) -> list[S]:
    """Return the rows of a query as structs of `kind`. `rest` is the query from FROM on."""
    fields = kind.__struct_fields__
    found = db.execute(f"SELECT {', '.join(fields)} {rest}", values)
    return msgspec.convert([dict(zip(fields, row, strict=True)) for row in found], list[kind], strict=False)  # type: ignore[valid-type]


def select_one(db: apsw.Connection, kind: type[S], rest: str, values: Any = ()) -> S | None:
    return next(iter(select(db, kind, f"{rest} LIMIT 1", values)), None)


def save(db: apsw.Connection, table: str, row: Struct) -> None:
    """Insert `row`, or update the one that has its `id`."""
    fields = row.__struct_fields__
    changes = ", ".join(f"{field} = excluded.{field}" for field in fields if field != "id")
    db.execute(
        f"INSERT INTO {table} ({', '.join(fields)}) VALUES ({', '.join(f':{field}' for field in fields)})"
        f" ON CONFLICT (id) DO UPDATE SET {changes}",
        msgspec.to_builtins(row, builtin_types=(bytes,)),
    )


def insert(db: apsw.Connection, table: str, row: Struct) -> int:
    """Insert `row`, and return the `id` that the table gave it."""
    values = msgspec.to_builtins(row, builtin_types=(bytes,)) | {"id": None}
    db.execute(f"INSERT INTO {table} ({', '.join(values)}) VALUES (:{', :'.join(values)})", values)
    return db.last_insert_rowid()
