"""The API of requests, holdings, interactive search and the blocklist.

Start with `routes`, which is `/api/requests`; `models` builds its replies from stored rows. A route
validates, calls `actors/requests` and returns. It writes no table itself.
"""
