"""Whatever a stranger's bytes say, a reader gives a sound result or a Fault."""

import contextlib
import random
import struct
import zlib
from collections import Counter

import pytest

from nooklet.runtime import codec
from nooklet.runtime.faults import ContentFault
from nooklet.usenet import nzb, par2, rar
from nooklet.usenet.placement.header_scan import BytesNotFetched, HeaderScan, ScanInput
from nooklet.usenet.placement.plan import PlacementPlan
from nooklet.usenet.transfer.posted_file import (
    JOURNAL,
    ArticleRecord,
    DeclaredFile,
    JournalCheckpoint,
    PostedFile,
    TransferJournal,
)
from nooklet.usenet.transfer.staging import resume
from tests.support.archives import make_par2, make_rar, video
from tests.support.garbling import garble, garble_par2, garble_rar, par2_packet, rar5_header, vint
from tests.support.rar4 import make_rar4

FILES = {"One.mkv": video(2500, 1), "Two.mkv": video(700, 2)}
NZB = b"""<?xml version="1.0" encoding="utf-8"?>
<nzb><head><meta type="password"><![CDATA[a&b]]></meta></head>
<file poster="a <a@x>" subject="[1/2] &quot;Film.mkv&quot; yEnc (1/2)"><segments>
<segment bytes="10" number="1">a@x</segment><segment bytes="20" number="2">b@x</segment>
</segments></file></nzb>"""


@pytest.fixture
def chance():
    return random.Random(0)


def test_an_nzb_is_refused_or_has_ids_that_are_safe_to_send(chance):
    accepted = []
    for _ in range(1000):
        with contextlib.suppress(ContentFault):
            accepted.append(nzb.parse(nzb.unwrap(garble(NZB, chance))))

    assert 100 < len(accepted) < 900
    for listing in accepted:
        assert nzb.Nzb.unpack(listing.pack()).files == listing.files
        ids = "".join(each for file in listing.files for each in file.message_ids)
        assert ids.isprintable()
        assert set(ids).isdisjoint(" <>")


def test_a_par2_index_describes_nothing_or_files_that_its_slices_cover(tmp_path, chance):
    index, described = {"set.par2": make_par2("set", FILES, slice_bytes=1024)["set.par2"]}, 0
    for _ in range(300):
        (path := tmp_path / "index").write_bytes(garble_par2(index, chance)["set.par2"])
        contents = par2.Par2Set()
        for packet in par2.packets(path):
            contents.add_packet(packet.kind, packet.body)
        for file in contents.protected_files() or ():
            described += 1
            assert 0 <= len(file.slice_crcs) * file.slice_size - file.size < file.slice_size
            assert 0 <= file.crc < 1 << 32
    assert described > 100


def plan_of(volumes):
    def read(name, offset, length):
        if offset + length > len(volumes[name]):
            raise BytesNotFetched(len(volumes[name]))
        return volumes[name][offset : offset + length]

    scan = HeaderScan({name: ScanInput(name, len(data)) for name, data in volumes.items()}, read, ["word"])
    scan.advance()
    return scan.plan(allow_gaps=True)


@pytest.mark.parametrize("make", [make_rar, make_rar4])
def test_a_plan_from_any_headers_can_be_stored_and_writes_only_inside_its_members(make, chance):
    volumes, planned = make("set", FILES, volume_bytes=1200), Counter()
    for _ in range(500):
        garbled = garble_rar(volumes, chance)
        with contextlib.suppress(ContentFault):
            plan = plan_of(garbled)
            planned[len(plan.volumes) == len(volumes)] += 1
            assert codec.decode(codec.encode(plan), PlacementPlan) == plan
            for name, extents in plan.volumes.items():
                for extent in extents:
                    end = extent.offset + extent.end - extent.start
                    assert extent.end <= len(garbled[name])
                    assert 0 <= extent.offset < end <= plan.members[extent.member].packed_size
    assert min(planned[True], planned[False]) > 20


@pytest.mark.parametrize(("size", "is_planned"), [(1 << 40, True), (1 << 63, False), (1 << 69, False)])
def test_a_member_that_no_disk_could_hold_is_not_planned(size, is_planned):
    continued_file = bytes([2, 0x0A, 4, 0]) + vint(size) + bytes([0, 0, 0, 1]) + b"a"
    second_volume = rar5_header(bytes([1, 0, 3, 1])) + rar5_header(continued_file) + b"data"
    plan = plan_of({"set.part2.rar": rar.RAR5_SIGNATURE + second_volume + rar5_header(bytes([5, 0, 0]))})
    assert bool(plan.members) == is_planned
    assert codec.decode(codec.encode(plan), PlacementPlan) == plan


def test_a_journal_is_dropped_or_claims_no_more_than_is_on_disk(tmp_path, chance, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    body = codec.encode(
        JournalCheckpoint([DeclaredFile(0, "Film.mkv", 9)], [ArticleRecord(0, 0, 0, 5, 1, True)])
    )
    kept = 0
    for run in range(150):
        folder, files = tmp_path / str(run), [PostedFile(0, nzb.parse(NZB).files[0])]
        resume(folder, files, ())
        (folder / "posted" / files[0].stored).write_bytes(bytes(5))
        with (folder / JOURNAL).open("ab") as journal:
            garbled = garble(body, chance)
            journal.write(struct.pack("<II", len(garbled), zlib.crc32(garbled)) + garbled)

        resume(folder, files, ())

        assert all(piece.end <= 5 for piece in files[0].pieces.values())
        assert list(TransferJournal(folder / JOURNAL).replay())
        kept += bool(files[0].pieces)
    assert 0 < kept < 150


@pytest.mark.parametrize(("count", "found"), [(50, 1), (5000, 0)])
def test_a_par2_file_full_of_signatures_is_given_up(tmp_path, count, found):
    (path := tmp_path / "index").write_bytes(par2.MAGIC * count + par2_packet(bytes(16), par2.MAIN, b""))
    assert len(list(par2.packets(path))) == found


def test_a_par2_file_full_of_sets_is_given_up(tmp_path):
    packets = (par2_packet(number.to_bytes(16), par2.MAIN, b"") for number in range(500))
    (path := tmp_path / "index").write_bytes(b"".join(packets))
    assert len(list(par2.packets(path))) == 100


def test_pasted_text_is_repaired_wherever_it_lies_in_a_long_nzb():
    file = '<file subject="{0} "{1}.mkv" <x>"><segments><segment><{1}@x></segment></segments></file>'
    xml = "".join(file.format("-" * (number % 900), number) for number in range(2000))
    files = nzb.parse(f"<nzb>{xml}</nzb>".encode()).files
    assert [(each.name, each.message_ids) for each in files] == [
        (f"{n}.mkv", [f"{n}@x"]) for n in range(2000)
    ]
