"""A client of the running daemon's API, for a command that finds the data folder in use."""

import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx

from nooklet.address import ADDRESS_FILE
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault
from nooklet.settings import Settings
from nooklet.web.admin_key import load_admin_key


@contextlib.asynccontextmanager
async def connect(settings: Settings, timeout: float) -> AsyncIterator[Callable[..., Awaitable[Any]]]:
    """Yield a function of a method, a path and a body, which returns the JSON answer or raises a Fault."""
    try:
        address = (settings.data_dir / ADDRESS_FILE).read_text().strip()
    except FileNotFoundError:
        raise InfrastructureFault(
            f"Another command is using {settings.data_dir}: try again after it."
        ) from None
    headers = {b"X-Api-Key": load_admin_key(settings).encode()}
    async with httpx.AsyncClient(base_url=address, headers=headers, timeout=timeout, trust_env=False) as api:
        yield functools.partial(_call, api)


async def _call(api: httpx.AsyncClient, method: str, path: str, body: object = None) -> Any:
    try:
        reply = await api.request(method, path, json=body)
        answer = reply.json()
    except (httpx.HTTPError, ValueError):
        raise InfrastructureFault(
            f"Nooklet does not answer at {api.base_url}: stop it, and try again."
        ) from None
    if reply.status_code == httpx.codes.UNAUTHORIZED:
        raise ConfigurationFault(
            "The running Nooklet refused the key: set NOOKLET_API_KEY to the one it has."
        )
    if reply.is_error:
        raise (ContentFault if reply.is_client_error else InfrastructureFault)(answer["message"])
    return answer
