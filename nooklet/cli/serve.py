"""The `serve` command, which runs the daemon."""

import contextlib
import errno
import gc
import logging
import os
import socket
from collections.abc import Iterator
from pathlib import Path

import trio

from nooklet import __version__
from nooklet.actors.checks import check_folder
from nooklet.address import ADDRESS_FILE, local_url
from nooklet.app import running
from nooklet.runtime.faults import ConfigurationFault
from nooklet.settings import FINISHED_VARIABLE, NO_SERVER, WORK_VARIABLE, Settings, load_settings
from nooklet.store.vault import API_KEY_FILE
from nooklet.web.api.accounts import setup_path

log = logging.getLogger(__name__)


async def serve() -> None:
    settings = load_settings(os.environ)
    with listen(settings) as listener:
        async with running(settings, listener) as app:
            gc.freeze()  # or every full collection would walk all the modules, and stop the event loop
            address = address_of(listener)
            if path := await setup_path(app):  # printed, because the log holds no secret
                print(f"Create the administrator: {address}{settings.url_prefix}{path}", flush=True)
            with _address_file(address, settings.data_dir / ADDRESS_FILE):
                log.info("Nooklet %s is at %s", __version__, address)
                await _log_setup_problems(app.settings)
                await trio.sleep_forever()


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0].lower()
        remedy = "set NOOKLET_BIND to another host:port"
        if error.errno == errno.EADDRINUSE:
            remedy = f"Nooklet may be running already; if not, {remedy}"
        address = f"{settings.host}:{settings.port}"
        raise ConfigurationFault(f"Cannot listen on {address} ({reason}): {remedy}.") from None


def address_of(listener: socket.socket) -> str:
    return local_url(*listener.getsockname()[:2])


@contextlib.contextmanager
def _address_file(address: str, file: Path) -> Iterator[None]:
    with contextlib.suppress(OSError):  # a full disk is no reason to stay down
        file.write_text(f"{address}\n")
    try:
        yield
    finally:
        file.unlink(missing_ok=True)


async def _log_setup_problems(settings: Settings) -> None:
    """Log what is missing from the setup. The daemon stays up meanwhile, and its downloads wait."""
    if not settings.api_key:
        log.info("The API key is in %s", settings.data_dir / API_KEY_FILE)
    if not settings.servers:
        log.warning(NO_SERVER)
    for folder, variable in ((settings.work_dir, WORK_VARIABLE), (settings.finished_dir, FINISHED_VARIABLE)):
        if not (check := await check_folder(folder, variable, settings)).ok:
            log.warning("%s %s", check.finding, check.remedy or "")
