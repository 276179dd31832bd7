"""What Nooklet knows about films, series and their releases, as data and pure functions.

Start with `titles.py` and `qualities.py`, which hold the types that the rest share. A release then passes
through `names/` (parse its name), `matching.py` and `name_mapping.py` (which title, which episodes) and
`ranking/` (accept or reject it, and sort). `owned_files.py` describes what the library has already, and
`plans/` what a request does next.

To add a ranking rule, see `ranking/__init__.py`.

Nothing here uses the database, the network or the user's files, or imports an actor.
"""
