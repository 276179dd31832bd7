"""Encryption of what the database must not hold in the clear. The key is a file beside it."""

import io
import os
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from nooklet.runtime import durable, logs
from nooklet.runtime.faults import ConfigurationFault

KEY_FILE = "secret.key"
API_KEY_FILE = "api-key"  # the administrator's, unless the environment gives one
_KEY_BYTES = 32
_FORMAT = b"\x01"  # then a nonce, then AES-256-GCM
_NONCE_BYTES = 12
_PIECE = 1 << 20


class Vault:
    """Encrypts and decrypts secrets with the data folder's key."""

    def __init__(self, key: bytes) -> None:
        self._algorithm, self._cipher = algorithms.AES(key), AESGCM(key)

    @classmethod
    def open(cls, folder: Path, *, create: bool) -> "Vault":
        """Load the key. `create` allows a new one, which is only right while nothing is encrypted yet."""
        path = folder / KEY_FILE
        if create and not path.exists():
            durable.write_atomically(path, os.urandom(_KEY_BYTES))
        if not path.exists() or len(key := path.read_bytes()) != _KEY_BYTES:
            raise ConfigurationFault(
                f"The key file {path} is missing or damaged: restore it from the database's backup."
            )
        return cls(key)

    def seal(self, plain: bytes) -> bytes:
        """Encrypt `plain` in pieces: whole, a large NZB would be copied twice."""
        nonce, sealed = os.urandom(_NONCE_BYTES), io.BytesIO()
        encryptor = Cipher(self._algorithm, modes.GCM(nonce)).encryptor()
        encryptor.authenticate_additional_data(_FORMAT)
        sealed.write(_FORMAT + nonce)
        sealed.writelines(encryptor.update(plain[at : at + _PIECE]) for at in range(0, len(plain), _PIECE))
        sealed.write(encryptor.finalize() + encryptor.tag)
        return sealed.getvalue()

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

    def unseal_secret(self, sealed: bytes) -> str:
        """Decrypt a password or a key, and keep it out of the log from now on."""
        logs.conceal(secret := self.unseal(sealed).decode())
        return secret
