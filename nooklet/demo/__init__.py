"""Stand-ins on loopback for the outside services, which `nooklet demo`, the tests and the benchmarks use.

Start with `cli/demo.py`, which puts them together. `provider.py` is a news server for the articles of
`spool.py`, `indexer.py` a Newznab indexer, `catalogue.py` TMDB and TVmaze, and `youtube/` YouTube.
`samples.py` and `releases.py` make what they serve.

They listen only on 127.0.0.1. Within Nooklet, only `cli/` may import this package.
"""
