"""One job's dealings with one server: the requests meant for it, what its replies mean, and its faults."""

import math
import ssl
from typing import TYPE_CHECKING

import sabctools

from nooklet.usenet.nntp.connection import Article, NntpConnection, article_from_reply, article_from_text
from nooklet.usenet.nntp.errors import ServerFault, ServerProblem, means_missing
from nooklet.usenet.nntp.request import ArticleRequest, RequestQueue
from nooklet.usenet.servers import Server

if TYPE_CHECKING:
    from nooklet.usenet.nntp.pool import ServerPool
    from nooklet.usenet.nntp.scheduler import ServerScheduler

MAX_TRIES = 3  # on one server, for an article that breaks every connection
MAX_OVERDUE = 3  # articles in a row; then the server is taken to be down, if another can stand in


class ServerWorker:
    """Offers one job's requests to one server's connections, and judges their timeouts and drops."""

    def __init__(
        self, server: Server, tls: ssl.SSLContext, pool: "ServerPool", scheduler: "ServerScheduler"
    ) -> None:
        self.server, self.tls, self.pool = server, tls, pool
        self.scheduler, self.state = scheduler, scheduler.state
        self.queue = RequestQueue()  # meant for this server in particular
        self.is_primary = False  # it may also take those that are meant for no server yet
        self.fault = scheduler.fault()  # why this job may not ask the server just now
        self.own_fault: ServerFault | None = None  # it keeps breaking off, perhaps only for this release
        self.received = 0
        self.needs_text = False  # the fast decoder has misread one of this job's articles
        self.stalled_at: float | None = None  # when a connection fell silent, if no answer has come since
        self.served_at = -math.inf  # when it was last chosen as a probe
        self._verb = "BODY"
        self._drops_in_a_row = 0

    @property
    def is_used_up(self) -> bool:
        """Whether the server's quota is reached, by our count or its provider's. That is not an outage."""
        quotas = (ServerProblem.OWN_QUOTA, ServerProblem.PROVIDER_QUOTA)
        return self.fault is not None and self.fault.problem in quotas

    @property
    def backlog(self) -> int:
        """How many requests the server could be sent now."""
        if self.fault:
            return 0
        return len(self.queue) + (len(self.pool.unassigned) if self.is_primary else 0)

    @property
    def next_queue(self) -> RequestQueue:
        """The queue that its next request comes from."""
        unassigned = self.pool.unassigned
        if self.is_primary and (not self.queue or unassigned.urgency > self.queue.urgency):
            return unassigned
        return self.queue

    def add(self, request: ArticleRequest) -> None:
        self.queue.add(request)
        self.scheduler.wake()

    def put_back(self, request: ArticleRequest) -> None:
        """Take back a request that was sent, and has to be sent again."""
        self.queue.put_back(request)
        self.scheduler.wake()
        self.pool.wake()

    def command(self, request: ArticleRequest, message_id: str | None = None) -> str:
        return f"{'STAT' if request.is_stat else self._verb} <{message_id or request.message_id}>"

    def known_article(self, overdue: ArticleRequest) -> str | None:
        """The id of another article that exists. One release alone never stops the last server."""
        from_any_server = self.pool.last_article_id if self.pool.has_backup(self) else None
        ids = (self.state.last_article_id, from_any_server)
        return next((each for each in ids if each and each != overdue.message_id), None)

    def read(
        self, connection: NntpConnection, reply: sabctools.NNTPResponse, request: ArticleRequest
    ) -> Article | None:
        """Return the article in a reply, if it has one. Raises ServerFault if it is no answer at all."""
        code, article = reply.status_code, None
        if request.is_stat and (code in (223, 500) or means_missing(code)):
            request.is_missing = means_missing(code)
        elif code in (220, 222):
            text = connection.text
            article = article_from_reply(reply) if text is None else article_from_text(text)
        elif code == 480 and self.server.username:
            raise ServerFault(ServerProblem.DROPPED, self.server, "it asked for a new login")
        elif not means_missing(code):
            self._verb = "ARTICLE" if code == 500 else self._verb
            raise connection.refusal(reply)
        if self.stalled_at is not None:  # it may use every connection again
            self.scheduler.wake()
        self._drops_in_a_row, self.stalled_at = 0, None
        return article

    async def handle_fault(self, fault: ServerFault, request: ArticleRequest, *, was_working: bool) -> None:
        """Decide what follows for the server, and for the request whose reply a connection broke at."""
        self._drops_in_a_row += 1
        is_overdue = fault.problem is ServerProblem.SLOW
        if is_overdue:
            self.state.overdue.add(request.message_id)
        if not fault.problem.is_transient:
            self.state.note_down(fault)
        elif self.fault:
            pass
        elif len(self.state.overdue) >= MAX_OVERDUE and self.pool.has_backup(self):
            command = self.command(request, self.known_article(request)) if is_overdue else None
            self.state.note_down(fault, command)
        elif self._drops_in_a_row > 2 * MAX_TRIES * self.server.connections:
            self._give_up(fault)
        elif is_overdue and self.pool.reassign(self, request):
            return
        elif is_overdue or not was_working:  # only then is the article a suspect
            request.tries += 1
            if request.tries >= MAX_TRIES:
                request.unanswered = fault
                await self.pool.answered(self, request, None)
                return
        self.put_back(request)

    def update_fault(self) -> None:
        self.fault = self.scheduler.fault() or self.own_fault
        self._drops_in_a_row = 0
        self.pool.choose_primaries()

    def _give_up(self, fault: ServerFault) -> None:
        """Stop using a server that keeps dropping connections.

        The release may be what breaks them, so one job alone never marks the last server as down.
        """
        self.state.jobs_cut_off += 1
        if self.state.jobs_cut_off > 1 or self.pool.has_backup(self):
            self.state.note_down(fault)
        else:
            self.own_fault = fault
            self.update_fault()
