"""The tests' own RAR4 writer is held against unrar, and the reader against that writer."""

import zlib

import pytest

from nooklet.usenet.rar import KeyBudget, NoMatchingPassword, Rar4Reader, UnreadableHeaders
from tests.support.archives import unrar, video
from tests.support.rar4 import FOLDER, make_rar4

FILES = {
    "Film.mkv": video(50_001),
    "Subs/Amélie 字幕.srt": b"Bonjour\n" * 9,
    "empty": b"",
    "b.bin": bytes(32),
}
LOCKS = {
    "plain": {},
    "-p": {"password": "sésame"},
    "-hp": {"password": "sésame", "hide_names": True},
    "-hp, long": {"password": "RAR 3 hashes a password of over 28 letters oddly", "hide_names": True},
}
SHAPES = {
    "one volume": {},
    "old names": {"volume_bytes": 20_000},
    "new names, uneven": {"volume_bytes": [7001, 19_999], "old_names": False},
    "past .r99": {"volume_bytes": 400},
    "records and wide sizes": {"volume_bytes": 20_000, "record_bytes": 99, "wide_sizes": True},
    "no last header": {"volume_bytes": 20_000, "numbered": False},
}
each_lock = pytest.mark.parametrize("lock", LOCKS.values(), ids=LOCKS)
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def read(data, *passwords):
    reader = Rar4Reader(lambda offset, length: data[offset : offset + length], passwords, KeyBudget())
    while not reader.volume.is_read:
        reader.read_header()
    return reader.volume


@each_lock
@each_shape
def test_unrar_extracts_what_the_writer_packs(lock, shape):
    volumes = make_rar4("Film", FILES | {"Subs": FOLDER}, **lock, **shape)
    assert unrar(volumes, lock.get("password")) == FILES


@each_lock
@each_shape
def test_the_reader_finds_each_member_and_the_volumes_order(lock, shape):
    packed = make_rar4("Film", FILES | {"Subs": FOLDER}, **lock, **shape)
    volumes = [read(data, "another", lock.get("password", "")) for data in packed.values()]
    ends = [entry for volume in volumes for entry in volume.entries if not entry.continues]
    assert [entry.name for entry in ends if entry.is_folder] == ["Subs"]
    assert {entry.name: (entry.size, entry.checksum.value) for entry in ends if not entry.is_folder} == {
        name: (len(data), zlib.crc32(data).to_bytes(4, "little")) for name, data in FILES.items()
    }
    assert [volume.has_next for volume in volumes] == [True] * (len(volumes) - 1) + [False]
    if shape.get("numbered", True):
        assert [volume.number for volume in volumes] == list(range(len(volumes)))


def test_hidden_names_refuse_a_wrong_password():
    with pytest.raises(NoMatchingPassword):
        read(make_rar4("Film", FILES, **LOCKS["-hp"])["Film.rar"], "another")


@pytest.mark.parametrize("lock", ["plain", "-hp"])
def test_a_damaged_last_header_is_not_taken_for_a_wrong_password(lock):
    data = make_rar4("Film", FILES, **LOCKS[lock])["Film.rar"]
    for damaged in (data[:-1], data[:-3] + b"???"):
        with pytest.raises(UnreadableHeaders):
            read(damaged, "sésame")
