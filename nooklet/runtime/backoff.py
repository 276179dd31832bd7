"""How long to wait before trying again."""

from typing import Self


class Backoff:
    """A list of delays in seconds, one for each failure in a row. The last one repeats."""

    def __init__(self, *delays: float) -> None:
        self.delays = delays

    @classmethod
    def exponential(cls, first: float, longest: float, factor: float = 2.0) -> Self:
        """Start at `first`, and grow by `factor` after each failure until `longest` is reached."""
        delays = [min(first, longest)]
        while 0 < delays[-1] < longest:
            delays.append(min(delays[-1] * factor, longest))
        return cls(*delays)

    def delay(self, earlier_failures: int) -> float:
        """Return the wait after a failure that followed so many others."""
        return self.delays[min(earlier_failures, len(self.delays) - 1)]
