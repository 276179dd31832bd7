"""One indexer, and what is remembered of it between searches."""

import ipaddress
import logging
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import trio

from nooklet.releases.plans.timing import SEARCHES_AT_ONCE
from nooklet.runtime.clock import DAY, HOUR, MINUTE, Clock
from nooklet.runtime.faults import ConfigurationFault
from nooklet.services.newznab.caps import Caps
from nooklet.services.newznab.troubles import IndexerFault, Trouble
from nooklet.usenet.indexers import Indexer

SPACING = 1.0  # seconds between requests, after a burst
BURST = 5
CAPS_LIFE = DAY
FIRST_SETBACK, LONGEST_SETBACK = MINUTE, 30 * MINUTE
FIRST_REFUSAL_REST, LONGEST_REFUSAL_REST = 5 * MINUTE, HOUR  # many refused logins can lock an account
REFUSALS = (Trouble.KEY, Trouble.ACCOUNT)
_REFUSED_GRABS = 3  # of different releases in a row, before the key is suspected
NO_SOURCE = (Trouble.TORZNAB, Trouble.PLACEHOLDER)

log = logging.getLogger(__name__)


class Late(IndexerFault):
    """An indexer was not waited for, because others had brought results. It may only be slow."""

    def __init__(self, indexer: Indexer) -> None:
        super().__init__(Trouble.SILENT, indexer, "the others were done long before")


@dataclass(frozen=True)
class Setback:
    """Until it ends, an indexer is asked only if no other is in better standing."""

    fault: IndexerFault
    until: float
    length: float


class Source:
    def __init__(self, indexer: Indexer, clock: Clock) -> None:
        self.indexer, self._clock = indexer, clock
        self.caps: Caps | None = None
        self.caps_stale_at = 0.0
        self.caps_turn = trio.Lock()
        # By whether a search is background work, which must not keep a person's request waiting.
        self.search_turns = {each: trio.CapacityLimiter(SEARCHES_AT_ONCE) for each in (False, True)}
        self.lists_nzbs = False  # as far as its results have shown
        self.last_setback: Setback | None = None
        self._refused_links: set[str] = set()
        self._grab_refusal: tuple[str, float] | None = None  # why, and until when
        self._spacing = 0.0 if _is_loopback(indexer.url) else SPACING
        self._turn, self._caught_up_at = trio.StrictFIFOLock(), float("-inf")

    @property
    def trouble(self) -> IndexerFault | None:
        setback = self.last_setback
        return setback.fault if setback and self._clock() < setback.until else None

    @property
    def is_no_source(self) -> bool:
        return self.trouble is not None and self.trouble.trouble in NO_SOURCE

    @property
    def refusal(self) -> IndexerFault | None:
        """Why only a person may search it just now."""
        return self.trouble if self.trouble and self.trouble.trouble in REFUSALS else None

    def require_grabs_welcome(self) -> None:
        """Raises ConfigurationFault while it rests after refusing several downloads."""
        if self._grab_refusal and self._clock() < self._grab_refusal[1]:
            raise ConfigurationFault(self._grab_refusal[0])

    def note_grab(self, link: str, refusal: ConfigurationFault | None) -> None:
        if refusal is None:
            self._refused_links, self._grab_refusal = set(), None
            return
        if len(self._refused_links) < _REFUSED_GRABS:
            self._refused_links.add(link)
        if len(self._refused_links) == _REFUSED_GRABS:
            rest = LONGEST_REFUSAL_REST if self._grab_refusal else FIRST_REFUSAL_REST
            self._grab_refusal = str(refusal), self._clock() + rest

    def forget_refusals(self) -> None:
        self._grab_refusal = None
        if self.refusal and self.last_setback:
            self.last_setback = replace(self.last_setback, until=self._clock())

    async def wait_for_turn(self) -> None:
        async with self._turn:
            await trio.sleep_until(self._caught_up_at - (BURST - 1) * self._spacing)
            self._caught_up_at = max(self._caught_up_at, trio.current_time()) + self._spacing

    def note_failure(self, fault: IndexerFault) -> None:
        if fault.trouble in (Trouble.LIMIT, Trouble.UNSUPPORTED):  # one has a rest, the other is no ailment
            return
        last, is_refusal = self.last_setback, fault.trouble in REFUSALS
        first, longest = (
            (FIRST_REFUSAL_REST, LONGEST_REFUSAL_REST) if is_refusal else (FIRST_SETBACK, LONGEST_SETBACK)
        )
        if fault.trouble in NO_SOURCE:
            length = DAY
        elif last and self.trouble:  # searches that ran together count once
            length = min(max(last.length, first), longest)
        else:
            length = min(max(2 * last.length, first), longest) if last else first
        if not last or str(last.fault) != str(fault):
            log.warning("%s", fault)
        self.last_setback = Setback(fault.with_traceback(None), self._clock() + length, length)


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
