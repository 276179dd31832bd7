"""Searching the indexers and fetching their NZBs, concurrently and within their quotas.

Start with `indexers.Indexers`, which opens a `session` at each indexer that may be called. This package owns
the tables of indexer usage. It does not rank releases, and the Newznab protocol is in `services/newznab.py`.
"""
