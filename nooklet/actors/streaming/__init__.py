"""Reads a download's videos for a player, from its first article until it is in the library.

Start at `VideoStreams` in `streams.py`. `locations.py` finds a video's file at each stage, and
`actors/pool/ranges.py` is the side in the pool's process.
"""
