"""What Nooklet assumes of par2."""

import hashlib
import re
import zlib

from nooklet.actors.liveness.versions import versions
from nooklet.runtime.programs import PAR2
from nooklet.usenet import par2
from nooklet.usenet.postprocessing.repair import write_slice_set
from tests.support.archives import make_par2, video

SLICE = 32_768  # longer than the head that par2 hashes
FILM = video(4 * SLICE)
SLICES = [FILM[start : start + SLICE] for start in range(0, len(FILM), SLICE)]


def repair_slices(ask, folder, lost, blocks):
    """In Nooklet's own set, where each slice is a file and a lost one's head has no known hash."""
    (posted := folder / "posted").write_bytes(
        b"".join(make_par2("film", {"film": FILM}, slice_bytes=SLICE, blocks=blocks).values())
    )
    checksums = [(hashlib.md5(each).digest(), zlib.crc32(each)) for each in SLICES]
    heads = [
        None if n in lost else hashlib.md5(each[: par2.HEAD_BYTES]).digest() for n, each in enumerate(SLICES)
    ]
    set_id = next(iter(par2.packets(posted))).set_id
    write_slice_set(folder / "set.par2", SLICE, checksums, heads, [posted], set_id)
    kept = {str(number): each for number, each in enumerate(SLICES) if number not in lost}
    return ask(PAR2, ["r", "set.par2"], kept)


def test_it_writes_the_lost_slices_of_a_set_of_nooklets_making_and_tells_its_progress(ask, tmp_path):
    ended, output = repair_slices(ask, tmp_path, lost={1, 3}, blocks=2)

    assert ended.code in (0, 5)
    assert [(tmp_path / str(number)).read_bytes() for number in range(4)] == SLICES
    assert re.search(r"Repairing: \d+\.\d%", output)


def test_too_few_blocks_are_exit_code_2(ask, tmp_path):
    ended, _ = repair_slices(ask, tmp_path, lost={0, 1, 3}, blocks=2)

    assert ended.code == 2


def test_a_set_without_its_main_packet_is_exit_code_4(ask):
    ended, _ = ask(PAR2, ["r", "set.par2"], {"set.par2": bytes(1000)})

    assert ended.code == 4


def test_each_program_tells_its_version():
    told = versions()

    assert all(re.match(r"\d+\.\d+", str(told[name])) for name in ("par2", "unrar", "7zz")), told
