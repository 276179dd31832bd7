import pytest

from nooklet.runtime import programs
from nooklet.usenet.postprocessing import archives


@pytest.fixture
def ask(tmp_path):
    """Runs a program on some files as Nooklet does, and returns its exit and its output."""

    def run(program, arguments, files, password=""):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        return archives._run_listing(programs.require(program), arguments, tmp_path, password)

    return run
