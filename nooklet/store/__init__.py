"""The database: opening it, its migrations and backups, its secrets, and the queries of each table.

Start with `connection.py`, and `downloads.py` as a typical table. A function that takes `db` reads, and one
that takes `tx` writes. Anyone may read a table, but only its owner may write it: see docs/architecture.md.
This package sends no message and imports no actor.
"""
