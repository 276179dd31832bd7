import struct
import zlib

import pytest

from nooklet.usenet import par2
from tests.support.archives import make_par2, video
from tests.support.garbling import par2_packet

FILES = {"Film.mkv": video(50_001), "Subs/Café.srt": video(4096, seed=1)}


@pytest.fixture(scope="module")
def made():
    return list(make_par2("Film", FILES, blocks=7).values())


def read(tmp_path, data):
    path, found = tmp_path / "file", par2.Par2Set()
    path.write_bytes(data)
    for _, kind, body, *_ in par2.packets(path):
        found.add_packet(kind, body)
    return found


def test_an_index_gives_each_files_name_size_and_crc(tmp_path, made):
    found = {file.name: (file.size, file.crc) for file in read(tmp_path, made[0]).protected_files()}
    assert found == {name: (len(data), zlib.crc32(data)) for name, data in FILES.items()}


def test_repeated_blocks_count_once(tmp_path, made):
    assert len(read(tmp_path, b"".join(made) * 2).exponents) == 7


def test_a_hole_and_a_bad_packet_are_stepped_over(tmp_path, made):
    volume = bytearray(made[-1])
    volume[volume.index(b"RecvSlic") + 100] ^= 1
    found = read(tmp_path, bytes((1 << 20) + 3) + volume)
    assert (len(found.exponents), len(found.protected_files())) == (3, 2)


def test_half_an_index_describes_nothing(tmp_path, made):
    assert read(tmp_path, made[0][: len(made[0]) // 2]).protected_files() is None


def test_a_set_is_known_by_its_first_bytes(made):
    (set_id,) = {par2.set_id_of(data[:64]) for data in made}
    assert len(set_id) == 16
    assert par2.set_id_of(video(64)) is None


def test_a_set_has_no_more_slices_than_the_format_allows(tmp_path):
    def listing_one_file(times):
        bodies = {
            par2.MAIN: struct.pack("<QI", 4, times) + bytes(16) * times,
            par2.DESCRIPTION: bytes(48) + struct.pack("<Q", 4 * 16_384) + b"name",
            par2.CHECKSUMS: bytes(16 + 20 * 16_384),
        }
        return read(tmp_path, b"".join(par2_packet(bytes(16), *each) for each in bodies.items()))

    assert len(listing_one_file(2).protected_files()) == 2
    assert listing_one_file(3).protected_files() is None


@pytest.mark.parametrize(("bad_packets", "is_read"), [(3, True), (100, False)])
def test_bad_packets_that_overlap_are_not_read_without_end(tmp_path, made, bad_packets, is_read):
    rest = bytes(100_000) + made[0]
    overlapping = par2.HEADER.pack(par2.MAGIC, len(rest), b"", b"", b"") * bad_packets
    assert bool(read(tmp_path, overlapping + rest).protected_files()) == is_read
