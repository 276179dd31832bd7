"""The client of Newznab indexers, also through Prowlarr and NZBHydra2.

Start with `client`, the only module that does I/O. `queries` decides what to ask, and `responses` reads the
XML. Quotas, paging and cooldowns are not here, but in `actors/indexer_search`.
"""
