"""HTTP for addresses that users supply, which must not become a way into the private network."""

import socket
from collections.abc import Awaitable, Callable, Collection
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

import httpx
import trio

from nooklet.runtime.faults import ConfigurationFault
from nooklet.services import http

Resolver = Callable[[str], Awaitable[list[str]]]

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")  # older Pythons take most of it for global
_TIMEOUT = httpx.Timeout(60, connect=10)


class PrivateAddress(ConfigurationFault):
    """A user's address leads into the private network."""

    def __init__(self, host: str) -> None:
        super().__init__(f"{host} is not a public address, and an administrator has not allowed it.")


async def client(*, trusted: bool, allowed_hosts: Collection[str] = ()) -> httpx.AsyncClient:
    """Make an HTTP client for an address that a user supplied.

    Unless `trusted`, its requests raise PrivateAddress and ignore the environment's proxies.
    """
    if trusted:
        return await http.new_client(_TIMEOUT)
    # Connections are pooled by address, so a kept one could serve a name that it never proved.
    direct = await trio.to_thread.run_sync(
        lambda: httpx.AsyncHTTPTransport(verify=http.tls(), limits=httpx.Limits(max_keepalive_connections=0))
    )
    return await http.new_client(
        _TIMEOUT, transport=PublicOnlyTransport(direct, allowed_hosts), trust_env=False
    )


def is_public(address: IPv4Address | IPv6Address) -> bool:
    """Whether an address is public. An IPv6 address that stands for an IPv4 one is judged as that."""
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    if inner := address.ipv4_mapped or address.sixtofour:
        return is_public(inner)
    return address.is_global and address in _GLOBAL_UNICAST


async def system_resolver(host: str) -> list[str]:
    found = await trio.socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class PublicOnlyTransport(httpx.AsyncBaseTransport):
    """Resolves each request's host once, and connects only to the addresses that it has checked.

    A redirect is a new request, so it is checked too.
    """

    def __init__(
        self,
        direct: httpx.AsyncBaseTransport,
        allowed_hosts: Collection[str],
        resolve: Resolver = system_resolver,
    ) -> None:
        self._direct, self._resolve = direct, resolve
        self._allowed = {canonical_host(host) for host in allowed_hosts}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        *first, last = await self._checked_addresses(request.url)
        for address in first:
            try:
                return await self._direct.handle_async_request(_pinned(request, address))
            except (httpx.ConnectError, httpx.ConnectTimeout):
                continue
        return await self._direct.handle_async_request(_pinned(request, last))

    async def aclose(self) -> None:
        await self._direct.aclose()

    async def _checked_addresses(self, url: httpx.URL) -> list[str]:
        try:
            addresses = await self._resolve(url.raw_host.decode())
        except OSError as error:
            raise httpx.ConnectError(str(error)) from error
        allowed = not self._allowed.isdisjoint(map(canonical_host, (url.host, url.raw_host.decode())))
        if not allowed and not all(is_public(ip_address(address)) for address in addresses):
            raise PrivateAddress(url.host)
        return addresses


def _pinned(request: httpx.Request, address: str) -> httpx.Request:
    """The same request, sent to `address`. Its Host header and its TLS name stay."""
    return httpx.Request(
        request.method,
        request.url.copy_with(host=address),
        headers=request.headers,
        stream=request.stream,
        extensions={**request.extensions, "sni_hostname": request.url.raw_host.decode()},
    )


def canonical_host(host: str) -> str:
    return host.strip().strip("[]").rstrip(".").lower()
