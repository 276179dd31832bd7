"""Makes RAR, 7z, ZIP and PAR2 files. Each helper takes names and bytes, and returns the same."""

import os
import random
import subprocess
import tempfile
from pathlib import Path

from nooklet.runtime.programs import ENVIRONMENT
from tests.support.folders import files_in

MATROSKA = b"\x1a\x45\xdf\xa3"


def video(size=100_000, seed=0, signature=MATROSKA):
    """Incompressible bytes that begin as a video does."""
    return signature + random.Random(seed).randbytes(size - len(signature))


def make_with(command, files):
    """Run `command` on `files` in the folder {source}, and return what it writes to `../out`.

    A file whose content is a Path becomes a symlink.
    """
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "source"), Path(scratch, "out")
        out.mkdir()
        for name, content in files.items():
            path = source / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(content) if isinstance(content, Path) else path.write_bytes(content)
        command = [word.replace("{source}", str(source.resolve())) for word in command]
        environment = os.environ | ENVIRONMENT
        subprocess.run([*command, "--", *files], cwd=source, env=environment, check=True, capture_output=True)
        return {path.name: path.read_bytes() for path in sorted(out.iterdir())}


def make_rar(name, files, *, volume_bytes=None, password=None, hide_names=False, level=0, switches=()):
    """RAR5: `name.rar`, or `name.part1.rar` and so on. Level 0 stores."""
    command = ["rar", "a", f"-m{level}", "-ol", "-@", *switches]
    command += [f"-v{volume_bytes}b"] if volume_bytes else []
    command += [f"-{'hp' if hide_names else 'p'}{password}"] if password else []
    return make_with([*command, f"../out/{name}.rar"], files)


def make_7z(
    name, files, *, volume_bytes=None, password=None, hide_names=False, kind="7z", level=1, switches=()
):
    """`name.7z`, or `name.7z.001` and so on. Level 0 stores. With `kind="zip"`, 7-Zip's ZIP."""
    command = ["7zz", "a", f"-mx{level}", "-snl", "-spd", *switches]
    command += [f"-v{volume_bytes}b"] if volume_bytes else []
    command += [f"-p{password}"] if password else []
    command += ["-mhe"] if hide_names else []
    return make_with([*command, f"../out/{name}.{kind}"], files)


def make_zip(name, files, **options):
    """`name.zip`, or `name.zip.001` and so on."""
    return make_7z(name, files, kind="zip", **options)


def make_spanned_zip(name, files, *, volume_kib=64):
    """`name.z01`, `name.z02` and so on, then `name.zip`. Needs Info-ZIP's `zip`."""
    return make_with(["zip", "-s", f"{volume_kib}k", f"../out/{name}.zip"], files)


def make_par2(name, files, *, slice_bytes=4096, blocks=16):
    """The index `name.par2`, which comes first, and its recovery volumes."""
    command = ["par2", "c", f"-s{slice_bytes}", f"-c{blocks}", "-B{source}", "../out/set.par2"]
    return {name + made.removeprefix("set"): data for made, data in make_with(command, files).items()}


def unrar(volumes, password=None):
    """What the real unrar extracts from a set whose first volume comes first."""
    return _extract(
        ["unrar", "x", "-cfg-", f"-p{password or '-'}", "--", next(iter(volumes)), "out/"], volumes
    )


def un7z(volumes, password=None):
    """What the real 7zz extracts from an archive whose first piece comes first."""
    return _extract(["7zz", "x", f"-p{password or '-'}", "-oout", "--", next(iter(volumes))], volumes)


def _extract(command, volumes):
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in volumes.items():
            Path(scratch, name).write_bytes(content)
        environment = os.environ | ENVIRONMENT
        subprocess.run(command, cwd=scratch, env=environment, check=True, capture_output=True)
        return files_in(Path(scratch, "out"))
