"""Makes `python -m nooklet` work like the `nooklet` command."""

from nooklet.cli.commands import main

main(prog_name="nooklet")
