"""Encryption of what the database must not hold in the clear. The key is a file beside it."""

import os
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from nooklet.runtime import durable
from nooklet.runtime.faults import ConfigurationFault

KEY_FILE = "secret.key"
API_KEY_FILE = "api-key"  # the administrator's, unless the environment gives one
_KEY_BYTES = 32
_FORMAT = b"\x01"  # then a nonce, then AES-256-GCM
_NONCE_BYTES = 12


class Vault:
    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    @classmethod
    def open(cls, folder: Path, *, create: bool) -> "Vault":
        """`create` allows a new key, which is only right while nothing is encrypted yet."""
        path = folder / KEY_FILE
        if create and not path.exists():
            durable.write_whole(path, os.urandom(_KEY_BYTES))
        if not path.exists() or len(key := path.read_bytes()) != _KEY_BYTES:
            raise ConfigurationFault(
                f"The key file {path} is missing or damaged: restore it from the database's backup."
            )
        return cls(key)

    def seal(self, plain: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return _FORMAT + nonce + self._cipher.encrypt(nonce, plain, _FORMAT)

    def unseal(self, sealed: bytes) -> bytes:
        start = len(_FORMAT) + _NONCE_BYTES
        try:
            return self._cipher.decrypt(
                sealed[len(_FORMAT) : start], memoryview(sealed)[start:], sealed[: len(_FORMAT)]
            )
        except InvalidTag:
            raise ConfigurationFault(
                f"{KEY_FILE} is not the key that this database was written with."
            ) from None
