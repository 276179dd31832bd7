"""Real mounts, in a namespace of their own."""

import subprocess


class Namespace:
    """From outside, a mount point stays bare, and a drive's folder shows what was written to the drive."""

    def __enter__(self):
        command = ["unshare", "--map-root-user", "--mount", "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline(), "This machine allows no private mount namespace."
        self.prefix = [
            "nsenter",
            f"--target={self._holder.pid}",
            "--user",
            "--mount",
            "--preserve-credentials",
        ]
        return self

    def __exit__(self, *_):
        self._holder.communicate()

    def run(self, *command):
        subprocess.run([*self.prefix, *map(str, command)], check=True)

    def mount(self, drive, point):
        self.run("mount", "--bind", drive, point)

    def unmount(self, point):
        self.run("umount", "--lazy", point)
