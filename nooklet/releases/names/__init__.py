"""The release name parser. It knows nothing of which titles exist. See docs/reference/names.md.

Start with `parser.py`, which finds a name's `tags.py`, then its `explicit_numbers.py` or `bare_numbers.py`,
and then its `free_text.py`. They share three forms of a name, in which every character keeps its index:

- `text` is the name as it was written;
- `plain` is that in lower case, with spaces for dots and underscores;
- `masked` is `plain` with each tag that cannot be part of a title overwritten by `patterns.TAG`.

The parser is pure, and it is timed (`python -m bench.names`). So patterns compile on first use, and a cheap
"hint" guards each slow search.
"""

from nooklet.releases.names.numbering import Irregular
from nooklet.releases.names.parser import LONGEST_NAME, ParsedName, parse_name

__all__ = ["LONGEST_NAME", "Irregular", "ParsedName", "parse_name"]
