"""The NNTP client: it fetches and decodes articles from several news servers at once.

Start reading at `ServerPool` in `pool.py`, which chooses the server for each of a job's articles. Then
`scheduler.py` chooses whose article a server is asked for next, and `pipeline.py` keeps one connection busy.
This package writes no files and knows nothing of releases. Most of it runs for every article, so measure any
change with bench/.
"""
