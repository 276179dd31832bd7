"""The `nooklet` command line.

Start with `commands.py`, which declares every command and its options. Each command's work is in the module
of its name, and `runner.py` runs that with logging, signals and exit codes.

`commands.py` imports a command's module only when it runs, so that `--help` and `healthcheck` start quickly.
No other package imports this one.
"""
