"""The YouTube API and its live feed.

Start with `routes.py`, which lists the blueprints. `views.py` turns rows into the replies of `models.py`.
Changes to sources and downloads go through `nooklet.actors.youtube.commands`, and a user sees only their own.
"""
