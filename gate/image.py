"""An image as the candidate, under Docker or Podman."""

import contextlib
import json
import resource
import secrets
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from gate import host
from gate.sandbox import KIT, NOBODY
from gate.stopping import Blocked

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_ISOLATION = [
    *("--rm", "--pull=never", "--network=none", "--read-only", "--no-healthcheck", "--stop-timeout=0"),
    *(f"--user={NOBODY}:{NOBODY}", "--cap-drop=all", "--security-opt=no-new-privileges"),
    "--security-opt=label=disable",  # or SELinux would keep it from reading the tests
    "--tmpfs=/tmp:rw,exec,mode=1777,size=16g",
    f"--workdir={KIT}",
]
_LIMITS = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
_MODEST = 8192
_STOP_TRIES = 60
_REMOVE_TIMEOUT = 60


class Image:
    def __init__(self, reference: str, engine: str | None) -> None:
        self._engine, description = _find(reference, [engine] if engine else ["docker", "podman"])
        [about] = json.loads(description)
        variables = dict(each.partition("=")[::2] for each in about["Config"].get("Env") or ())
        self.identity: str = about["Id"]  # a name could move to another image in mid-run
        self.search_path: str = variables.get("PATH", _DEFAULT_PATH)
        self._volumes = [each for each in about["Config"].get("Volumes") or () if each != "/tmp"]
        self._name = f"nooklet-gate-{secrets.token_hex(6)}"

    def command(self, mounts: Mapping[str, Path], inner: Sequence[str]) -> list[str]:
        return [
            *(*self._engine, "run", f"--name={self._name}", *_ISOLATION, *_ulimits()),
            *(f"--tmpfs={volume}:ro" for volume in self._volumes),  # in place of an anonymous volume
            *(f"--volume={source}:{target}:ro" for target, source in mounts.items()),
            *(f"--entrypoint={inner[0]}", self.identity, *inner[1:]),
        ]

    def stop(self, process: subprocess.Popen[bytes]) -> None:
        # The client may have yet to make the container, so go on until it has ended.
        for _ in range(_STOP_TRIES):
            had_ended = process.poll() is not None
            remove = [*self._engine, "rm", "--force", "--volumes", self._name]
            subprocess.run(remove, capture_output=True, timeout=_REMOVE_TIMEOUT, start_new_session=True)
            if had_ended:
                return
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=1)


def _find(reference: str, names: list[str]) -> tuple[list[str], bytes]:
    """The first engine that has the image. A client with no engine behind it has none."""
    answers = []
    for name in names:
        # crun, Podman's default, does not start under every layout of cgroups.
        engine = [name, "--runtime=runc"] if name == "podman" and shutil.which("runc") else [name]
        try:
            return engine, host.run(*engine, "image", "inspect", reference, failure="")
        except FileNotFoundError:
            answers.append(f"{name}: not installed")
        except Blocked as refusal:
            if refusal.check != "set-up":
                raise
            answers.append(f"{name}: {refusal.detail.strip()}")
    reason = f"No running engine has the image {reference}: build or pull it first."
    raise Blocked("set-up", reason, "\n".join(answers))


def _ulimits() -> list[str]:
    """An engine's defaults can be above what it may grant, and then nothing starts."""
    hard = {name: resource.getrlimit(limit)[1] for name, limit in _LIMITS.items()}
    return [f"--ulimit={name}={most if 0 < most < _MODEST else _MODEST}" for name, most in hard.items()]
