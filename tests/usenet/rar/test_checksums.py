import pytest

from nooklet.usenet.rar import _STRIPE, KeyBudget, Rar5Reader, blake2sp
from tests.support.archives import make_rar, video

SIZES = [0, 1, 63, 64, 65, 448, 511, 512, 513, 1024, 1025, 5000]


@pytest.mark.parametrize("chunk", [_STRIPE, 3 * _STRIPE, 1 << 20])
def test_blake2sp_agrees_with_rar_at_every_edge_of_a_stripe(chunk):
    files = {str(size): video(size, signature=b"") for size in SIZES}
    archive = make_rar("a", files, switches=["-htb"])["a.rar"]
    reader = Rar5Reader(lambda offset, length: archive[offset : offset + length], [], KeyBudget())
    while not reader.volume.is_read:
        reader.read_header()
    assert {entry.name: entry.checksum.value for entry in reader.volume.entries} == {
        name: blake2sp(data[start : start + chunk] for start in range(0, len(data), chunk))
        for name, data in files.items()
    }
