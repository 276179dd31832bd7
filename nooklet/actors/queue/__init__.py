"""The Usenet download queue, from adding an NZB until its download is imported or removed.

Start at `actor.py`. `commands.py` has what people can ask for, `lifecycle.py` a download's states, and
`downloader.py` keeps the transfers in flight. Only this package writes the downloads' rows. It may not fetch,
unpack or import anything itself: the pool, the finalizer and the importer do that, and report back.
"""
