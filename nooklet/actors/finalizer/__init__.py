"""The finalizer: post-processing, which repairs and unpacks a download and moves it to the finished folder.

Start at `actor.py`, which hands each download to `process.py`; the steps themselves are in
`nooklet.usenet`. The finalizer never writes a download's row: it reports to the queue by message.
"""
