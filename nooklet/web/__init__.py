"""The web server: the HTML pages, the JSON API, the websockets and the SABnzbd-compatible API.

Start at `server.py`, which lists every blueprint, and `access.py`, which decides who may call a route. A
route validates its input, calls the owner of the data in `nooklet.actors`, and returns. It may not block
the event loop, and this package may not import `nooklet.app`, `nooklet.demo` or `nooklet.cli`.
"""
