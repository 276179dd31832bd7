"""Three drives that can be filled, and two that can be taken away: really, where one may mount."""

import contextlib
import ctypes
import os
import shutil
import subprocess

import psutil

DRIVES = ("work", "library", "data")
REMOVABLE = ("work", "library")
_SIZES = {"work": "600m", "library": "100m", "data": "1100m"}  # a little over what Nooklet keeps free
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class Drives:
    """Each is the folder of its name in `root`. Call `enforce` after a change to `full`, and often."""

    def __init__(self, root):
        self.root, self.full, self.away = root, set(), set()
        self.written_while_away = []
        for drive in DRIVES:
            (root / drive).mkdir(exist_ok=True)
            self.spare(drive).mkdir(parents=True)

    def spare(self, drive):
        """Where the drive's files are while it is away."""
        return self.root / "spare" / drive

    def take_away(self, drive):
        self.away.add(drive)
        self._unmount(drive)

    def bring_back(self, drive):
        self.away.remove(drive)
        bare = self._mount(drive)
        self.written_while_away += [self.root / drive / path.relative_to(bare) for path in bare.rglob("*")]
        for path in bare.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def close(self):
        pass


class Mounted(Drives):
    """A tmpfs each, so that moves between them are copies. A filler takes whatever room is left."""

    def __init__(self, root):
        super().__init__(root)
        (root / "beneath").mkdir()
        _run("mount", "--bind", root, root / "beneath")  # which shows what the later mounts cover
        for drive, size in _SIZES.items():
            _run("mount", "-t", "tmpfs", "-o", f"size={size}", drive, self.spare(drive))
            self._mount(drive)

    def enforce(self, processes):
        for drive in DRIVES:
            filler = self.spare(drive) / ".filler"
            if drive not in self.full:
                filler.unlink(missing_ok=True)
            elif (room := os.statvfs(filler.parent)).f_bavail:
                with filler.open("ab") as file, contextlib.suppress(OSError):  # Nooklet took some first
                    os.posix_fallocate(file.fileno(), file.tell(), room.f_bavail * room.f_frsize)

    def close(self):
        mounted = [self.root / drive for drive in DRIVES if drive not in self.away]
        _run("umount", "--lazy", *mounted, *map(self.spare, DRIVES), self.root / "beneath")

    def _unmount(self, drive):
        _run("umount", "--lazy", self.root / drive)

    def _mount(self, drive):
        """Returns where the bare mount point can now be seen."""
        _run("mount", "--bind", self.spare(drive), self.root / drive)
        return self.root / "beneath" / drive


class Refusing(Drives):
    """It needs no privilege.

    A limit on file size stops the main process from writing the database, or its children from writing
    in the work folders. `launch.py` keeps it from creating anything in the library. A drive that is away
    has changed places with an empty folder, and has left the table of mounts that `launch.py` supplies.
    """

    def __init__(self, root):
        super().__init__(root)
        self._flag = root / "library-is-full"
        self._list_mounts()

    def enforce(self, processes):
        """The main process comes first."""
        self._flag.touch() if "library" in self.full else self._flag.unlink(missing_ok=True)
        for place, process in enumerate(processes):
            with contextlib.suppress(psutil.NoSuchProcess):
                _, most = process.rlimit(psutil.RLIMIT_FSIZE)
                is_full = ("work" if place else "data") in self.full
                process.rlimit(psutil.RLIMIT_FSIZE, (0 if is_full else most, most))

    def _unmount(self, drive):
        self._list_mounts()
        _exchange(self.root / drive, self.spare(drive))

    def _mount(self, drive):
        _exchange(self.root / drive, self.spare(drive))
        self._list_mounts()
        return self.spare(drive)

    def _list_mounts(self):
        lines = [f"0 0 0:0 / {self.root / drive}\n" for drive in DRIVES if drive not in self.away]
        (new := self.root / "mounts.new").write_text("".join(lines))
        new.rename(self.root / "mounts")


def _run(*command):
    subprocess.run(command, check=True)


def _exchange(one, other):
    """In one step, as a mount is."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), f"Cannot exchange {one} and {other}")
