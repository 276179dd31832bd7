"""Trying a server out, without downloading anything."""

import trio

from nooklet.runtime.tls import client_context
from nooklet.usenet.nntp.connection import Connection
from nooklet.usenet.nntp.troubles import ServerFault, Trouble, means_missing
from nooklet.usenet.servers import Server

ANSWER_PATIENCE = 25.0
NO_ARTICLE = "probe@nooklet.invalid"


async def probe(server: Server, command: str | None = None) -> float:
    """Connect, log in and ask for an article. Returns the round trip in seconds, or raises ServerFault.

    `command` is one that the server left unanswered, and must now answer in full as well.
    """
    tls = await trio.to_thread.run_sync(client_context)
    connection = await Connection.open(server, tls)
    try:
        # Some servers accept any login, and object only now.
        with trio.fail_after(ANSWER_PATIENCE):
            reply = await connection.ask(f"BODY <{NO_ARTICLE}>")
        if not means_missing(reply.status_code) and reply.status_code != 500:
            raise connection.refusal(reply)
        round_trip = connection.round_trip
        if command:
            await connection.ask(command)
        return round_trip
    except trio.TooSlowError:
        raise ServerFault(Trouble.SLOW, server, "it never finished its answer") from None
    finally:
        connection.close()
