import os
import shutil

import pytest

from nooklet.usenet.manifest import POSTED, FetchedFile, FileHealth, Manifest, RecoverySet
from nooklet.usenet.postprocessing.steps import postprocess


class Job:
    """A staging folder as the pool leaves it."""

    def __init__(self, staging):
        self.staging = staging
        self.files, self.sets, self.steps = [], [], []
        (staging / POSTED).mkdir(parents=True)

    def post(self, files, *, par2=None, arrived=None, posted_names=None):
        """`arrived` gives what came instead of a damaged file: other bytes, or None."""
        for name, content in files.items():
            fetched = (arrived or {}).get(name, content)
            health = FileHealth.PROVEN if par2 else FileHealth.WHOLE
            health = FileHealth.DAMAGED if name in (arrived or {}) else health
            stored = None if fetched is None else self._store(fetched)
            posted_name = (posted_names or {}).get(name, name)
            self.files.append(FetchedFile(stored, name, posted_name, len(content), health))
        if par2:
            self.sets.append(RecoverySet([self._store(data) for data in par2.values()], list(files)))
        Manifest(self.files, self.sets).save(self.staging)
        return self

    def finish(self, title="Some Film 2020", passwords=()):
        return postprocess(self.staging, title=title, passwords=passwords, on_step=self._note)

    def result(self, **options):
        finished = self.finish(**options)
        delivered = self.read("result")
        assert finished.files == sorted(delivered)
        return delivered

    def refusal(self, fault, **options):
        """The sentence of a failure, which must leave the fetched files alone and deliver nothing."""
        before = self.read(POSTED)
        with pytest.raises(fault) as raised:
            self.finish(**options)
        assert self.read(POSTED) == before
        assert self.read("result") == self.read("unpacked") == {}
        return str(raised.value)

    def read(self, folder):
        root = self.staging / folder
        return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}

    def _store(self, content):
        stored = str(len(os.listdir(self.staging / POSTED)))
        (self.staging / POSTED / stored).write_bytes(content)
        return stored

    def _note(self, step, fraction):
        self.steps.append((step, fraction))


@pytest.fixture
def new_job(tmp_path):
    return lambda name: Job(tmp_path / name)


@pytest.fixture
def job(new_job):
    return new_job("-job [1].par2 *")


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A folder that is the whole PATH once `only` has been called."""
    real_path = os.environ["PATH"]

    class Programs:
        folder = tmp_path / "bin"

        def only(self, *names):
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir()
            for name in names:
                (self.folder / name).symlink_to(self.real(name))
            monkeypatch.setenv("PATH", str(self.folder))

        def real(self, name):
            return shutil.which(name, path=real_path)

        def script(self, name, text):
            (self.folder / name).write_text(f"#!/bin/sh\nPATH='{real_path}'\n{text}\n")
            (self.folder / name).chmod(0o755)

    return Programs()
