"""The API of the library: one title in full, and the list of all that a user has.

Start with `routes`; `views` builds its `models` from stored rows. It writes no table, and leaves the drives
to the scanner.
"""
