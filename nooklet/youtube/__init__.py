"""The rules of YouTube downloading: addresses, filters, file layouts, subtitles and the use of yt-dlp.

Start with `models.py`, then `decisions.py`. This package opens no database and runs no actor:
`nooklet.actors.youtube` does that. Only `ytdlp/` talks to YouTube.
"""
