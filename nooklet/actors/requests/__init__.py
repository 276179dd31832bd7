"""Requests for films and series, from a user's click until a release is in the download queue.

A film's way, and the order to read in:

1. `owner`: `RequestOwner.ask` stores a holding and a request, through `transactions`.
2. `owner`: a `Coordinator` runs the request's plan. It has the title's folder scanned, and starts a search.
3. `automatic_search`: `search_and_grab` asks the indexers, ranks the results, probes the best and queues one.
4. `transactions`: `advance_request` follows the download, and closes the request.

`grab` tries one release, and `filling` joins broken posts of one file. `watcher` opens requests for monitored
titles, `interactive_search` lets a user choose a release,
`result_inspection` looks into one for them, and `blocklisting` decides what the blocklist rules
out. What a
plan does next is not decided here, but by the pure `releases/plans`. Nothing here writes a
download's row or
touches a file: it asks the queue and the scanner.
"""
