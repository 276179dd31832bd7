"""Nooklet downloads films, series and YouTube videos into a media library, verified and well named.

Start with `app.py`, which builds the actors and hands them to `supervisor.py`. docs/architecture.md is the
map, and docs/glossary.md has the words. This module imports nothing, so that commands start fast.
"""

__version__ = "0.1.0"
