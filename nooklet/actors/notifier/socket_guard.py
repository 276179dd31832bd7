"""Keeps a process away from private addresses, though its libraries open their own sockets."""

import os
import socket
import sys
from collections.abc import Collection
from ipaddress import ip_address
from typing import Any

from nooklet.services.guard import PrivateAddress, canonical_host, is_public

_SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")


class SocketGuard:
    """An audit hook that refuses connections to private addresses, unless the host is allowed.

    It checks the address that is really connected to, so a redirect or a second look-up gains nothing.
    """

    def __init__(self, allowed_hosts: Collection[str]) -> None:
        self.refusal: PrivateAddress | None = None  # Apprise swallows exceptions
        self._allowed, self._looked_up = set(map(canonical_host, allowed_hosts)), ""

    def install(self) -> None:
        """Guard every socket for the rest of this process's life."""
        os.environ.update(no_proxy="*", NETRC=os.devnull)  # the machine's proxy and logins are not theirs
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "socket.getaddrinfo":
            self._looked_up = str(arguments[0])
        elif event in _SENDING and arguments[1] is not None:
            is_internet = arguments[0].family in (socket.AF_INET, socket.AF_INET6)
            if host := self._blocked_host(arguments[1][0]) if is_internet else "A socket on this machine":
                self.refusal = PrivateAddress(host)
                raise PermissionError(str(self.refusal))

    def _blocked_host(self, address: str) -> str | None:
        """Return the host to name in the refusal, or None if `address` may be reached."""
        try:
            is_open, host = is_public(ip_address(address)), self._looked_up or address
        except ValueError:  # a name that the socket would look up unseen
            is_open, host = False, address
        return None if is_open or canonical_host(host) in self._allowed else host
