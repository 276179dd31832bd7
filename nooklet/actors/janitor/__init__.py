"""The janitor, which cleans up download folders and looks after the quarantine.

Start with `actor`, which makes the cleanup rounds. `quarantine_upkeep` deletes and tracks quarantined files,
and has the functions by which other actors record one. A round never changes a file in a library.
"""
