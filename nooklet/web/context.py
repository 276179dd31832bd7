"""A route's way to the running Nooklet: its actors, its database and its settings."""

from quart import current_app

from nooklet.actors.tree import Tree


def application() -> Tree:
    found: Tree = current_app.extensions["nooklet"]
    return found
