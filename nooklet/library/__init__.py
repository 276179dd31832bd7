"""The media library on disk: reading its paths, naming new files, and moving them safely.

Start with `importing/`, which brings a download into the library. `disk_scan` finds what is there already,
`files` makes every move, and `cleanup/` clears out download folders. Nothing here opens Nooklet's database
or is async: actors call whatever touches a disk in a thread.
"""
