"""What the notifier and its process say to each other."""

from msgspec import Struct

from nooklet.runtime.faults import Cause

LONGEST_HEADING, LONGEST_TEXT = 250, 2000


class Note(Struct, frozen=True):
    topic: str
    heading: str
    text: str
    is_digest: bool = False  # so it may be cut to the service's limit


class Order(Struct, frozen=True):
    url: str
    note: Note | None  # None only checks the URL
    trusted: bool
    allowed_hosts: tuple[str, ...]


class Accepted(Struct, frozen=True, tag=True):
    service: str


class Refused(Struct, frozen=True, tag=True):
    cause: Cause
    reason: str
