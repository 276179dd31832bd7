"""Backups: their format, creating and restoring one, and the one that guards an upgrade.

Start with `archive.py`, the format. Everything here blocks, and nothing here may change the data folder
before a backup is verified.
"""
