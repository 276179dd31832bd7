"""Playing a video: a library file's stream, and the links that open one video in another player.

Start with `routes`. `tokens` signs and checks the links. A download's own stream is in `web/streams.py`.
"""
