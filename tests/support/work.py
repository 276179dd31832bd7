"""Counts work in executed lines, which no busy machine changes."""

import contextlib
import sys
from collections import Counter

import nooklet

SOURCE = f"{nooklet.__path__[0]}/"


@contextlib.contextmanager
def counting_lines():
    """Yields the lines that this thread runs in each of Nooklet's functions."""
    counts = Counter()

    def trace(frame, _event, _argument):
        code = frame.f_code
        if not code.co_filename.startswith(SOURCE):
            return None
        name = f"{code.co_filename.removeprefix(SOURCE)}:{code.co_qualname}"

        def count(*_):
            counts[name] += 1
            return count

        return count

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield counts
    finally:
        sys.settrace(before)


def assert_linear(small, large):
    """Ten times the input costs at most fifteen times as much.

    So that a cheap quadratic spot cannot hide in the total, no function of any weight may grow fortyfold.
    A binary search, or PAR2's repeated index, grows by less.
    """
    least = large.total() / 100
    worst = {name: (small[name], count) for name, count in large.items() if count > 40 * small[name] + least}
    assert not worst, worst
    assert large.total() <= 15 * small.total(), (small.total(), large.total())
