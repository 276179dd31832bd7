"""Reads comic archives, whatever their extension says.

Start with `contents`, which hashes and compares comics; `archives` opens each format. Nothing here changes
a comic, and everything blocks.
"""
