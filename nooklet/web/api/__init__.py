"""The JSON API under `/api`, with a module for each resource.

Start at `replies.py`, which has the shapes of replies and errors, and at `resources.py` for the settings.
The names and docstrings of routes and models appear in the OpenAPI document, so they may not be renamed
freely. No reply may hold a stored secret.
"""
