"""The administrator's API key, with which a command on this machine calls the daemon.

The command line imports this module, so it may not import Quart.
"""

import secrets

from nooklet.runtime import durable, logs
from nooklet.settings import Settings
from nooklet.store.vault import API_KEY_FILE


def load_admin_key(settings: Settings) -> str:
    """Return the key from the environment, or else one that is made once and kept in the data folder."""
    if settings.api_key:
        return settings.api_key
    path = settings.data_dir / API_KEY_FILE
    if not path.exists() or not path.read_text().strip():
        durable.write_atomically(path, f"{secrets.token_hex(16)}\n".encode())
    logs.conceal(key := path.read_text().strip())
    return key
