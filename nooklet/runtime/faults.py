"""Expected failures, each with a sentence that a person can act on."""

import contextlib
from collections.abc import Iterator
from enum import StrEnum


class Cause(StrEnum):
    """Whose problem a failure is, which decides what may help."""

    CONTENT = "content"  # the release or the input: only another one helps
    INFRASTRUCTURE = "infrastructure"  # a server, a disk, the network: time may help
    CONFIGURATION = "configuration"  # a setting or a missing program: a person must act


class Fault(Exception):
    """A failure that is shown as its message, with no traceback. The message holds no secret."""

    cause: Cause
    retry_at: float | None = None  # when it is known that trying earlier is no use


class ContentFault(Fault):
    """A failure of the release or the input. Only another one helps."""

    cause = Cause.CONTENT


class InfrastructureFault(Fault):
    """A failure of a server, a disk or the network. Waiting may help."""

    cause = Cause.INFRASTRUCTURE


class ConfigurationFault(Fault):
    """A wrong setting or a missing program. A person must act."""

    cause = Cause.CONFIGURATION


@contextlib.contextmanager
def parsing(subject: str) -> Iterator[None]:
    """Turn a parser's ValueError, such as "has no host", into a ConfigurationFault about `subject`."""
    try:
        yield
    except ValueError as error:
        raise ConfigurationFault(f"{subject} {error}.") from None


def reason_of(error: OSError) -> str:
    """Return the error as a phrase, such as "no space left on device"."""
    return (error.strerror or str(error)).lower()


def disk_fault(error: OSError) -> InfrastructureFault:
    """Explain a failed file operation."""
    place = error.filename2 or error.filename or "the disk"
    return InfrastructureFault(f"Cannot write to {place}: {reason_of(error)}.")


def innermost(error: BaseException) -> BaseException:
    """Return the first error inside the groups that nurseries wrap around it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
