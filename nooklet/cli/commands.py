"""Declares the `nooklet` commands. Each imports its module only when it runs, to start quickly."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from nooklet import __version__

_FILE = click.Path(path_type=Path, readable=False)  # the command explains why it cannot read one
_folder_option = partial(click.option, required=True, metavar="DIR")
_folders_option = partial(_folder_option, multiple=True, type=Path)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="nooklet", message="%(prog)s %(version)s")
def main() -> None:
    """Download films, series and YouTube videos into a media library, verified and well named."""


@main.command()
@click.option("--verbose", "-v", is_flag=True, help="Log each connection's errors too.")
def serve(verbose: bool) -> None:
    """Run the daemon and its web pages.

    It listens at NOOKLET_BIND (127.0.0.1:42021), and keeps its data in NOOKLET_DATA_DIR. The first
    start prints a link that creates the administrator. Everything else is set in the pages.
    """
    from nooklet.cli import runner, serve

    runner.run(serve.serve, log_level="DEBUG" if verbose else "INFO", daemon=True)


@main.command()
@click.argument("nzb", type=_FILE)
@_folder_option("--to", "folder", type=click.Path(path_type=Path), help="The library folder.")
@click.option("--password", help="For an encrypted archive, if the NZB and its name do not hold it.")
@click.option(
    "--as-posted", is_flag=True, help="Keep every file under its own name, in a folder for the job."
)
def get(nzb: Path, folder: Path, password: str | None, as_posted: bool) -> None:
    """Download one NZB into a library. Run it again to resume.

    It uses the news servers in NOOKLET_USENET_SERVERS, and those in the daemon's Settings.

    Exits 0 once the files are verified and in place; 1 for a bad NZB or release, 3 for a wrong
    setting, 4 for a server or disk that is not working.
    """
    from nooklet.cli import get, runner

    runner.run(lambda: get.get(nzb, folder.absolute(), password, as_posted=as_posted))


@main.command()
@click.option("--url", metavar="URL", help="The daemon's address, if NOOKLET_BIND does not give it.")
@click.option("--everyone", is_flag=True, help="Show every user's downloads. For administrators.")
def watch(url: str | None, everyone: bool) -> None:
    """Follow the daemon's queue live, until Ctrl-C.

    The key is NOOKLET_API_KEY, or else the one in the data folder.
    """
    from nooklet.cli import runner, watch

    runner.run(lambda: watch.watch(url, everyone=everyone), daemon=True)


@main.command()
@click.argument("names", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each name.")
def parse(names: tuple[str, ...], as_json: bool) -> None:
    """Show what Nooklet reads in release names.

    Without NAMES, it takes each line of standard input.
    """
    from nooklet.cli import parse

    parse.parse(names or parse.standard_input(), as_json=as_json)


@main.command("reset-password")
@click.argument("name")
def reset_password(name: str) -> None:
    """Give a user a new password, and end their logins.

    The password is typed, or piped in.
    """
    from nooklet.cli import reset_password, runner

    password = reset_password.ask_for_password()
    runner.run(lambda: reset_password.reset_password(name, password))


@main.command()
@_folders_option("--downloads", "folders", help="A folder of finished downloads.")
@_folders_option("--library", "libraries", help="Where their content should be. It is never changed.")
@click.option(
    "--settle",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="How long a file must have been unchanged.  [default: 600]",
)
@click.option("--apply", is_flag=True, help="Act. Without it, only report.")
def cleanup(folders: Sequence[Path], libraries: Sequence[Path], settle: float | None, apply: bool) -> None:
    """Remove downloads that are proven to be in the library.

    Corrupt comics go into quarantine. Both folders may be given more than once. Exits 4 if one is missing.
    """
    from nooklet.cli import cleanup, runner

    runner.run(lambda: cleanup.cleanup(folders, libraries, settle, apply=apply))


@main.command("migrate-layout")
@click.option("--dry-run", is_flag=True, help="Only say what would move.")
def migrate_layout(dry_run: bool) -> None:
    """Move YouTube videos from folders into the TV layout. Run it again to resume.

    Exits 1 if some have to stay where they are for now.
    """
    from nooklet.cli import migrate_layout, runner

    sys.exit(0 if runner.run(lambda: migrate_layout.migrate_layout(dry_run=dry_run)) else 1)


@main.command()
@click.argument("place", required=False, metavar="[FILE|DIR]")
def backup(place: str | None) -> None:
    """Write a verified backup, and print its path.

    The daemon may be running. The backup goes into `backups` in the data folder, unless told
    otherwise. It holds the key to every secret.
    """
    from nooklet.cli import backup, runner

    runner.run(lambda: backup.backup(place))


@main.command()
@click.argument("file", type=_FILE)
def restore(file: Path) -> None:
    """Bring a backup back, with the daemon stopped. What it replaces is set aside."""
    from nooklet.cli import backup, runner

    runner.run(lambda: backup.restore(file.absolute()))


@main.command()
def doctor() -> None:
    """Check the servers, folders and programs.

    It says how to fix each problem, and exits 1 if there is one.
    """
    from nooklet.cli import doctor, runner

    sys.exit(0 if runner.run(doctor.doctor) else 1)


class _HealthcheckCommand(click.Command):
    """A command that exits 1 on wrong usage, as Docker's HEALTHCHECK requires."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.show()
            ctx.exit(1)  # Docker reserves the usual 2


@main.command(cls=_HealthcheckCommand)
@click.option(
    "--timeout", type=click.FloatRange(0.1, 3600), default=4.0, show_default=True, metavar="SECONDS"
)
def healthcheck(timeout: float) -> None:
    """Ask the daemon whether it is healthy.

    It is asked at NOOKLET_BIND. Exits 0 if it is healthy, and 1 if not, or if it does not answer.
    """
    from nooklet.cli import healthcheck

    sys.exit(0 if healthcheck.healthcheck(timeout) else 1)


@main.command()
@click.option("--check", is_flag=True, help="Verify the library, remove it, and exit 0 if it is right.")
def demo(check: bool) -> None:
    """See Nooklet at work on loopback, with no account."""
    from nooklet.cli import demo, runner

    runner.run(lambda: demo.demo(check=check), daemon=not check)
