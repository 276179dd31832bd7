"""The reasons for which an owner refuses a command. `web/api/replies.py` turns each into an HTTP status."""

from nooklet.runtime.faults import ContentFault


class InvalidInput(ContentFault):
    """A value, such as a name or a password, breaks a rule. The API answers 400."""


class Conflict(ContentFault):
    """The command is valid, but the current state forbids it. The API answers 409."""


class RecordNotFound(ContentFault):
    """The user, key or other record that the command names does not exist. The API answers 404."""


class WrongCredentials(ContentFault):
    """The password or the link that should allow the command is wrong. The API answers 403."""


class Forbidden(ContentFault):
    """The user may not give this command for this record. The API answers 403."""
