"""The actors that keep YouTube sources up to date.

Start with `service.py`, which builds them. A video then passes through `sync.py`, `reconciler.py`,
`downloader.py`, the reconciler again, and `sidecars.py`. What users can do is in `commands.py`.

Only the reconciler may touch a video's files in a destination, and yt-dlp runs only in the child process of
`process.py`.
"""
