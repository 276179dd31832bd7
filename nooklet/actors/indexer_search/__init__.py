"""Searching the indexers and fetching their NZBs, concurrently and within their quotas.

Start with `indexers.Indexers`. It opens a `session` at each indexer, and `indexer_status` says when one may
be called. This package owns the tables of indexer usage. It does not rank releases, and the Newznab protocol
itself is in `services/newznab`.
"""
