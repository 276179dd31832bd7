"""Ranks an indexer's results: rejects the unfit ones, sorts the rest, and gives a reason for each.

Start with `rank` in `order.py`. To add a rule:

- one that rejects a release goes in `rules.py`: a `RejectionCode`, and a function marked `@_rule`;
- one that prefers a release to another goes in `order.py`: one more `yield` in `_scores`;
- one that only casts doubt on a release goes in `order.py` too: one more `yield` in `_doubts_about`.

Then describe it in docs/reference/profiles.md, and give it a case in tests/releases/test_ranking.py. A rule
may do no I/O. After a download, `video_checks.py` checks the video itself against the resolution, source and
language rules. A new rule runs there only if you add it.
"""

from nooklet.releases.ranking.order import Candidate, ReleaseFacts, rank
from nooklet.releases.ranking.rules import RejectionCode

__all__ = ["Candidate", "RejectionCode", "ReleaseFacts", "rank"]
