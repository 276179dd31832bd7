"""Log lines that name the actor and the job, and hold no secret."""

import logging
import re
from contextvars import ContextVar

from nooklet.runtime.faults import innermost

actor: ContextVar[str] = ContextVar("actor", default="main")
job: ContextVar[str | None] = ContextVar("job", default=None)

_SHORTEST_SECRET = 4  # hiding every "a" would give the secret away, and ruin the log
_CREDENTIAL_IN_URL = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=key=)[^&\s'\"]+|(?<=token=)[^&\s'\"]+", re.I)
_secrets: set[str] = set()


def conceal(secret: str) -> None:
    """Keep `secret` out of this process's log from now on, whoever writes it."""
    if len(secret) >= _SHORTEST_SECRET:
        _secrets.add(secret)


def forget_secrets() -> None:
    """Drop all that was concealed. It is for a worker process whose order is done."""
    _secrets.clear()


def redact(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return _CREDENTIAL_IN_URL.sub("***", text)


def describe(error: BaseException) -> str:
    """Return one line about an unexpected error, which is safe to store and to show."""
    error = innermost(error)
    return redact(f"{type(error).__name__}: {error}")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        record.origin = " ".join(filter(None, (actor.get(), job.get())))
        return redact(super().format(record))

    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        # A release's name must not start a line of its own, or steer the terminal.
        return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", super().formatMessage(record))


def configure(level: int) -> None:
    """Log to standard error: Nooklet's own lines from `level` up, and libraries' warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(
        _Formatter("{asctime} {levelname:<7} [{origin}] {message}", "%Y-%m-%d %H:%M:%S", style="{")
    )
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.getLogger("nooklet").setLevel(level)
