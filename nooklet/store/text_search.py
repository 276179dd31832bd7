"""Searching a column for typed words, whatever their case and accents."""

import apsw

from nooklet.releases.matching import folded


def install(db: apsw.Connection) -> None:
    """Give a connection the SQL function `folded`."""
    db.create_scalar_function("folded", lambda *row: folded(str(row[0])), 1, deterministic=True)


def for_like(column: str) -> str:
    """Return an SQL expression for `column` in which LIKE finds a folded word.

    LIKE ignores the case of ASCII by itself, so only other rows cost a call into Python.
    """
    return f"iif(length({column}) = octet_length({column}), {column}, folded({column}))"
