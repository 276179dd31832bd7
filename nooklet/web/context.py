"""A route's way to the running Nooklet: its actors, its database and its settings."""

from quart import current_app

from nooklet.actors.application import Application


def application() -> Application:
    found: Application = current_app.extensions["nooklet"]
    return found
