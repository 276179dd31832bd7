"""The queries of the YouTube tables.

Start with `sources.py` and `videos.py`. The row types are in `nooklet.youtube.models`. Nothing here sends a
message or touches a file.
"""
