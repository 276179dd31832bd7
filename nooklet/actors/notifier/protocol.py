"""The messages between the notifier and its child process."""

from msgspec import Struct

from nooklet.runtime.faults import Cause

LONGEST_HEADING, LONGEST_TEXT = 250, 2000


class NotificationText(Struct, frozen=True):
    """The content of one notification."""

    topic: str
    heading: str
    text: str
    is_digest: bool = False  # so it may be cut to the service's limit


class NotificationOrder(Struct, frozen=True):
    """Asks the child process to send a notification to an Apprise URL."""

    url: str
    note: NotificationText | None  # None only checks the URL
    trusted: bool  # an administrator's URL may reach private addresses and name files
    allowed_hosts: tuple[str, ...]


class NotificationAccepted(Struct, frozen=True, tag=True):
    """The notification was sent, or its URL is valid."""

    service: str


class NotificationRejected(Struct, frozen=True, tag=True):
    """The notification was not sent, or its URL cannot be used."""

    cause: Cause
    reason: str


NotificationReply = NotificationAccepted | NotificationRejected
