"""What every actor is built on: mailboxes, transactions, child processes, clocks and logs.

Start with `actor.py`, the receive loop, and then `database.py`. This package knows nothing of downloads or
media, and imports no other part of Nooklet.
"""
