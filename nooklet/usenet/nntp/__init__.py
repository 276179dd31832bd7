"""The NNTP client: it fetches and decodes articles from several news servers at once.

Start reading at `ServerPool` in `pool.py`; `connection.py` is a single connection. This package writes no
files and knows nothing of releases. Most of it runs for every article, so measure any change with bench/.
"""
