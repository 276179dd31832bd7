"""One article to fetch, and the order in which a job's requests wait."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nooklet.usenet.nntp.errors import ServerFault

if TYPE_CHECKING:
    from nooklet.usenet.nntp.worker import ServerWorker


@dataclass(slots=True, eq=False)
class FetchCall:
    """One call of `ServerPool.fetch`, and how many of its articles are still to come."""

    left: int = 0


@dataclass(slots=True, eq=False)
class ArticleRequest:
    """One article to fetch, and what has happened to it on each server so far."""

    file: int
    segment: int
    message_id: str
    is_stat: bool = False  # only ask whether it is there, and only the first server
    is_missing: bool = False  # the answer to that
    urgency: int = 0  # above 0 if a reader waits for it; the highest goes first
    tries: int = 0
    was_reassigned: bool = False  # it was taken from a silent connection early, which happens only once
    failed_on: tuple["ServerWorker", ...] = ()  # the servers that did not give it intact
    slow_on: tuple["ServerWorker", ...] = ()  # those that were too slow with it; they are asked again last
    corrupt_on: "ServerWorker | None" = None  # one of those that had a copy, if a bad one
    unanswered: ServerFault | None = None  # why one of those gave no answer at all
    calls: tuple[FetchCall, ...] = field(default=(), repr=False)  # that wait for it


class RequestQueue(deque[ArticleRequest]):
    """Requests that are still to be sent, with the most urgent first."""

    @property
    def urgency(self) -> int:
        return self[0].urgency if self else 0

    def add(self, request: ArticleRequest) -> None:
        if request.urgency:
            self.put_back(request)
        else:
            self.append(request)

    def put_back(self, request: ArticleRequest) -> None:
        """Queue a request before all that are no more urgent."""
        places = (place for place, other in enumerate(self) if other.urgency <= request.urgency)
        self.insert(next(places, len(self)), request)

    def move_to_front(self, requests: Sequence[ArticleRequest]) -> None:
        """Bring forward those of `requests` that are here."""
        if queued := set(requests).intersection(self):
            rest = [request for request in self if request not in queued]
            self.clear()
            self.extend(request for request in dict.fromkeys(requests) if request in queued)
            self.extend(rest)
