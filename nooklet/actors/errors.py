"""Why a change to an account was not made."""

from nooklet.runtime.faults import ContentFault


class InvalidInput(ContentFault):
    """A name or a password breaks a rule."""


class Conflict(ContentFault):
    """It would be fine, but for how the accounts stand."""


class RecordNotFound(ContentFault):
    """There is no such user or key."""


class WrongCredentials(ContentFault):
    """The password or the link that should allow it is wrong."""
