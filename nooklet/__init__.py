"""Nooklet turns a wish into verified, well-named files in a media library.

Start with `app.py`, which builds the actors and hands them to `supervisor.py`. docs/architecture.md is the
map, and docs/glossary.md has the words. This module imports nothing, so that commands start fast.
"""

__version__ = "0.1.0"
