"""The NNTP pool: a child process that holds the news server connections, and runs transfers and probes.

Start at `client.py`, the main process's side. `protocol.py` has the messages, and `process.py` is the child,
which runs the transfers and probes side by side. The child may not open the database, and article bytes never
cross its pipe. `inspection.py` has ffprobe read a probe's videos, through `video_server.py`.
"""
