"""What Nooklet assumes of par2."""

import re

import pytest

from nooklet.actors.liveness.versions import versions
from nooklet.runtime.programs import PAR2, require
from nooklet.usenet.postprocessing.reed_solomon import Equations
from nooklet.usenet.postprocessing.stripes import make_blocks
from tests.support.archives import video

SLICE = 1000
FILM = video(4 * SLICE)


@pytest.mark.parametrize("exponents", [[0, 1], [3, 9], [5, 32_767]], ids=str)
def test_it_makes_the_blocks_that_it_is_asked_for_by_the_formats_arithmetic(tmp_path, exponents):
    def blocks_of(content):
        (tmp_path / "film").write_bytes(content)
        return make_blocks(require(PAR2), tmp_path / "film", SLICE, exponents)

    holed = FILM[:SLICE] + bytes(2 * SLICE) + FILM[3 * SLICE :]

    assert (
        b"".join(Equations([1, 2], exponents).solve(blocks_of(FILM), blocks_of(holed))) == FILM[SLICE:-SLICE]
    )


def test_it_shows_that_it_is_alive_while_it_makes_blocks(ask):
    ended, output = ask(PAR2, ["c", f"-s{SLICE}", "-c2", "set.par2", "film"], {"film": FILM})

    assert ended.code == 0
    assert re.search(r"Processing: \d+\.\d%", output)


def test_each_program_tells_its_version():
    told = versions()

    assert all(re.match(r"\d+\.\d+", str(told[name])) for name in ("par2", "unrar", "7zz")), told
