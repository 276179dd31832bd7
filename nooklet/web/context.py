"""What a route can reach."""

from quart import current_app

from nooklet.actors.tree import Tree


def application() -> Tree:
    found: Tree = current_app.extensions["nooklet"]
    return found
