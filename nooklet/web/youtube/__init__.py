"""The YouTube API and its live feed.

Start with `routes.py`, which lists the blueprints. `views.py` has the replies, and builds them from rows.
Changes to sources and downloads go through `nooklet.actors.youtube.commands`, and a user sees only their own.
"""
