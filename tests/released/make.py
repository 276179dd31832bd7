"""`python -m tests.released.make`: record this version's stored data and interface."""

import contextlib
import json
import os
import shutil
import tempfile
import time
import zipfile
from pathlib import Path

import apsw
import click
import trio

from nooklet import __version__
from nooklet.demo.indexer import DemoIndexer
from nooklet.demo.youtube import DemoYouTube
from nooklet.store.backups.create import back_up
from nooklet.store.connection import open_store
from tests.released import interface, records, versions
from tests.released.stock import stock
from tests.released.versions import BACKUP, FACTS, FOLDERS, HERE, HOME, INTERFACE
from tests.support.daemon import Daemon
from tests.support.request_world import RequestWorld
from tests.support.world import World

KEPT = ("data", "work", "finished", "library", "spool")
LEFT_OUT = ("data/address", "data/yt-dlp", "data/janitor", "data/posters")  # caches


@click.command()
@click.option("--replace", is_flag=True, help="Remake the folder of a version that is not yet released.")
def main(replace):
    target = HERE / __version__
    if target.exists() and not replace:
        raise click.ClickException(
            f"{target} exists. Raise __version__, or pass --replace if it is unreleased."
        )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        for each in ("made", "stocked", "described"):
            (scratch / each).mkdir()
        record_data(scratch / "stocked", scratch / "made")
        with World.inside(scratch / "described") as world:
            write_lines(scratch / "made" / INTERFACE, trio.run(interface.describe, world))
        shutil.copytree(scratch / "made", target, dirs_exist_ok=True)
    click.echo(target)


def record_data(root, target):
    with World.inside(root) as world, DemoIndexer() as indexer, DemoYouTube() as youtube:
        os.environ.update(youtube.environment)
        daemon = Daemon(world)
        try:
            facts = stock(RequestWorld(world, daemon, indexer), youtube)
        except AssertionError as error:
            raise click.ClickException(daemon.log) from error
        finally:
            daemon.kill()
    versions.relocate(root, str(root), HOME)
    with open_store(world.data, time.time) as store:
        read = trio.run(store.database.read, lambda db: records.read_all(db, store.vault, root, facts))
    with contextlib.closing(apsw.Connection(str(world.data / "nooklet.db"))) as db:
        db.execute("VACUUM")  # free pages still hold this machine's paths
    pack(root, target / FOLDERS)
    back_up(world.data, target / BACKUP, time.time())
    (target / BACKUP).chmod(0o644)
    write_lines(target / FACTS, {"facts": facts, "records": read})


def pack(root, target):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for path in sorted(path for top in KEPT for path in (root / top).rglob("*")):
            if not (name := str(path.relative_to(root))).startswith(LEFT_OUT):
                assert path.is_dir() or bytes(root.parent) not in path.read_bytes(), f"{name} holds a path"
                archive.write(path, name)


def write_lines(path, sections):
    """JSON with a line for each entry, so that a diff names what changed."""

    def section(entries):
        return ",\n".join(f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in sorted(entries.items()))

    path.write_text(
        "{" + ",".join(f'\n"{name}": {{\n{section(each)}\n}}' for name, each in sections.items()) + "\n}\n"
    )


if __name__ == "__main__":
    main()
