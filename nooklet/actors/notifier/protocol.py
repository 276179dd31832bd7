"""What the notifier and its process say to each other."""

from msgspec import Struct

from nooklet.runtime.faults import Cause

LONGEST_HEADING, LONGEST_TEXT = 250, 2000


class NotificationText(Struct, frozen=True):
    topic: str
    heading: str
    text: str
    is_digest: bool = False  # so it may be cut to the service's limit


class NotificationOrder(Struct, frozen=True):
    url: str
    note: NotificationText | None  # None only checks the URL
    trusted: bool
    allowed_hosts: tuple[str, ...]


class NotificationAccepted(Struct, frozen=True, tag=True):
    service: str


class NotificationRejected(Struct, frozen=True, tag=True):
    cause: Cause
    reason: str
