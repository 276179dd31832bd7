"""Finds the daemon's address and data folder. `nooklet healthcheck` needs this, so it imports little."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from nooklet.runtime.faults import ConfigurationFault

DEFAULT_BIND = "127.0.0.1:42021"
DATA_VARIABLE = "NOOKLET_DATA_DIR"
ADDRESS_FILE = "address"  # in the data folder, while `nooklet serve` runs


def value_of(environment: Mapping[str, str], variable: str) -> str:
    """Return a variable's value, without the quotes that `docker run --env-file` and Compose leave on it."""
    typed = environment.get(variable, "").strip()
    return quoted[2].strip() if (quoted := re.fullmatch(r"""(["'])(.*)\1""", typed, re.S)) else typed


def bind(environment: Mapping[str, str]) -> tuple[str, int]:
    typed = value_of(environment, "NOOKLET_BIND") or DEFAULT_BIND
    match = re.fullmatch(r"\[?(.*?)\]?:(\d{1,5})", typed)
    if not match or int(match[2]) > 65535:
        raise ConfigurationFault(f"NOOKLET_BIND must be host:port, such as {DEFAULT_BIND}, not {typed!r}.")
    return match[1] or "0.0.0.0", int(match[2])


def data_dir(environment: Mapping[str, str]) -> Path:
    import platformdirs

    named = value_of(environment, DATA_VARIABLE)
    return Path(os.path.expanduser(named or platformdirs.user_data_path("nooklet"))).absolute()


def local_url(host: str, port: int) -> str:
    """Return the URL at which this machine reaches a server that is bound to `host` and `port`."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
