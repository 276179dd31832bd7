"""How Nooklet verifies a server's certificate: its chain and its host name, alike on every Python."""

import ssl
from typing import Any


def client_context() -> ssl.SSLContext:
    """Return a new context that trusts the machine's authorities. It blocks while it loads them."""
    return _with_our_flags(ssl.create_default_context())


def apply_to_all_sockets() -> None:
    """Verify in the same way for the rest of this process, whose libraries make their own contexts."""
    wrap = ssl.SSLContext.wrap_socket

    def wrap_socket(context: ssl.SSLContext, *arguments: Any, **options: Any) -> ssl.SSLSocket:
        return wrap(_with_our_flags(context), *arguments, **options)

    ssl.SSLContext.wrap_socket = wrap_socket  # type: ignore[method-assign, assignment]


def _with_our_flags(context: ssl.SSLContext) -> ssl.SSLContext:
    # Python 3.13 turns both on. The strict one refuses sound chains for their form, such as a missing key id.
    context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
