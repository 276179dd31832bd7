"""The ways in which a news server can fail, and how to tell them apart. None counts against a release."""

import re
from enum import Enum

from nooklet.runtime.clock import MINUTE
from nooklet.runtime.faults import Cause, Fault
from nooklet.runtime.text import printable
from nooklet.usenet.servers import Server


class ServerProblem(Enum):
    """A kind of server failure, with its cause, the seconds until the first retry, and its message."""

    UNREACHABLE = (Cause.INFRASTRUCTURE, 5.0, "Cannot reach the news server {server}")
    DROPPED = (Cause.INFRASTRUCTURE, 5.0, "The news server {server} dropped the connection")
    SLOW = (Cause.INFRASTRUCTURE, 5.0, "The news server {server} does not answer in time")
    CONNECTION_LIMIT = (Cause.INFRASTRUCTURE, MINUTE, "The news server {server} allows no more connections")
    IP_LIMIT = (Cause.INFRASTRUCTURE, 10 * MINUTE, "The account at {server} is in use from another address")
    PROVIDER_QUOTA = (Cause.INFRASTRUCTURE, 10 * MINUTE, "The account at {server} is used up or expired")
    OWN_QUOTA = (Cause.CONFIGURATION, 10 * MINUTE, "The news server {server} has reached its quota")
    LOGIN = (
        Cause.CONFIGURATION,
        10 * MINUTE,
        "The news server {server} refused the login, so check the user name and password",
    )
    TLS = (Cause.CONFIGURATION, 10 * MINUTE, "Cannot set up TLS with the news server {server}")

    def __init__(self, cause: Cause, retry_after: float, template: str) -> None:
        self.cause, self.retry_after, self.template = cause, retry_after, template
        self.is_transient = retry_after <= MINUTE  # another try within seconds may go better


class ServerFault(Fault):
    """A news server failed. The message never holds the user name or the password."""

    def __init__(self, problem: ServerProblem, server: Server, detail: str) -> None:
        # Some servers echo the command that they refuse.
        for secret in sorted(filter(None, (server.username, server.password)), key=len, reverse=True):
            detail = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", detail)
        detail = printable(detail[:200]).rstrip(". ")
        super().__init__(f"{problem.template.format(server=server.address)}: {detail}.")
        self.problem, self.cause, self.server, self.detail = problem, problem.cause, server, detail


class ArticlesUnanswered(Exception):
    """The job needs articles for which a server gave no answer. Other jobs may well go on."""

    def __init__(self, fault: ServerFault) -> None:
        self.fault = fault


# Providers reuse codes, so the words decide. The order matters: "too many IPs" is no connection
# limit, "connection limit exceeded" is no quota, and nor is "download limit" a connection limit.
_REFUSAL_PATTERNS = (
    (ServerProblem.LOGIN, r"(failed|bad|invalid) (log|auth)|(login|authentication) (attempts|failures)"),
    (ServerProblem.IP_LIMIT, r"\bips?\b|ip address"),
    (ServerProblem.CONNECTION_LIMIT, r"connections|connection limit|threads"),
    (ServerProblem.PROVIDER_QUOTA, r"download|byte|quota|credit|paym|expired|traffic|bandwidth"),
    (ServerProblem.CONNECTION_LIMIT, r"too many|exceed|limit"),
    (ServerProblem.LOGIN, r"username|password|invalid|authen|access denied|permission"),
)
_SERVER_ERRORS = (400, 403, 503)  # whatever the words, these do not say that the login is wrong


def classify_refusal(code: int, reply: str) -> ServerProblem:
    """Tell what a server means when it refuses the greeting, the login or a later command."""
    text = reply.lower()
    if code >= 400 and not re.search("idle|timeout|timed out", text):
        for problem, pattern in _REFUSAL_PATTERNS:
            if re.search(pattern, text) and not (problem is ServerProblem.LOGIN and code in _SERVER_ERRORS):
                return problem
    return ServerProblem.LOGIN if code in (381, 452, 480, 481, 482) else ServerProblem.DROPPED


def means_missing(code: int) -> bool:
    """Whether this answer to BODY says that the server does not have the article."""
    return 410 <= code < 440 or code in (451, 501)  # 501: it cannot even read the message id
