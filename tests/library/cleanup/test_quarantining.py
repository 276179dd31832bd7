import dataclasses
import hashlib
import json
import shutil
import tarfile
import tracemalloc
import zipfile

import pytest

from nooklet.library import quarantine
from nooklet.library.comics import archives
from nooklet.library.files import TargetTaken
from tests.support.comics import cb7, cbr, cbz, flipped, packed, pages
from tests.support.folders import files_in

CORRUPT = {
    "a flipped bit in a CBZ": lambda: flipped(cbz(pages())),
    "a flipped bit in a stored CBZ": lambda: flipped(cbz(pages(), zipfile.ZIP_STORED)),
    "a flipped bit in a BZIP2 CBZ": lambda: flipped(cbz(pages(), zipfile.ZIP_BZIP2)),
    "a flipped bit in a CBR": lambda: flipped(cbr(pages())),
    "a flipped bit in a CB7": lambda: flipped(cb7(pages())),
    "a page named like an excuse": lambda: flipped(
        cbr({f"Volume 1 password {k}": v for k, v in pages().items()})
    ),
    "a cut CBZ": lambda: cbz(pages())[:8000],
    "a cut CBR": lambda: cbr(pages())[:8000],
    "a cut CB7": lambda: cb7(pages())[:8000],
    "a CBZ that lacks a stretch": lambda: cbz(pages())[:3000] + cbz(pages())[4000:],
    "a blank stretch, in pages named like an excuse": lambda: blanked(
        cbz({f"Volume {name}": data for name, data in pages().items()})
    ),
    "nothing": lambda: b"",
    "zeros": lambda: bytes(9000),
    "an error page": lambda: b"<!DOCTYPE html><title>Too many requests</title>",
}


def blanked(archive):
    return archive[:3000] + bytes(4000) + archive[7000:]


def old_tar():
    """With no "ustar" in it."""
    header = bytearray(tarfile.TarInfo("1.jpg").tobuf())
    header[257:265] = bytes(8)
    header[148:154] = b"%06o" % (sum(header[:148]) + 256 + sum(header[156:]))
    return bytes(header) + bytes(1024)


def with_method(number):
    archive = bytearray(cbz({"1.jpg": b"page"}, zipfile.ZIP_STORED))
    archive[8] = archive[archive.index(b"PK\x01\x02") + 10] = number
    return bytes(archive)


UNKNOWN = {
    "a ZIP with a password": (lambda: packed("7zz", ".zip", pages(), "-psecret"), "password"),
    "a damaged RAR with a password": (lambda: flipped(cbr(pages(), "-psecret")), "password"),
    "a RAR with hidden names": (lambda: cbr(pages(), "-hpsecret"), "password"),
    "a 7z with a password": (lambda: cb7(pages(), "-psecret"), "password"),
    "a 7z with hidden names": (lambda: cb7(pages(), "-psecret", "-mhe"), "password"),
    "a first volume": (lambda: cbr(pages(), "-v6k"), "one volume"),
    "an unknown method": (lambda: with_method(77), "cannot decode"),
    "a PDF": (lambda: b"%PDF-1.7\n" + bytes(100), "format"),
    "an old tar": (old_tar, "format"),
    "a RAR after a blank line": (lambda: b"\r\n" + cbr(pages()), "Other bytes"),
    "a 7z after a blank line": (lambda: b"\r\n" + cb7(pages()), "Other bytes"),
    "two ZIPs in one file": (lambda: cbz(pages(1)) + cbz(pages()), "joined"),
    "two RARs in one file": (lambda: cbr(pages()) + cbr(pages(1)), "joined"),
    "a ZIP before much padding": (lambda: cbz(pages()) + bytes(200_000), "another does not"),
    "an endless list": (lambda: cbz({f"{n:060000}.jpg": b"" for n in range(150)}), "too long"),
    "no pages": (lambda: cbz({"readme.txt": b"hello"}), "no pages"),
}


@pytest.mark.parametrize("make", CORRUPT.values(), ids=CORRUPT)
def test_a_corrupt_archive_is_copied_with_a_receipt_and_then_removed(dirs, make):
    dirs.stock({"Job/What If? 01.cbr": (data := make())})

    [finding] = dirs.round()

    [folder] = dirs.scope.quarantine.iterdir()
    receipt = json.loads((folder / "receipt.json").read_text())
    assert (finding.outcome, files_in(dirs.downloads)) == ("quarantined", {})
    assert files_in(folder).keys() == {"What If? 01.cbr", "receipt.json"}
    assert (folder / "What If? 01.cbr").read_bytes() == data
    assert receipt["source"] == str(dirs.downloads / "Job/What If? 01.cbr")
    assert (receipt["sha256"], receipt["size"]) == (hashlib.sha256(data).hexdigest(), len(data))
    assert finding.reason.startswith(receipt["reason"])
    assert receipt["at"] > 1e9


@pytest.mark.parametrize(("make", "why"), UNKNOWN.values(), ids=UNKNOWN)
def test_what_cannot_be_told_is_not_corrupt(dirs, make, why):
    dirs.stock(stock := {"1.cbz": make()}, stock)

    [finding] = dirs.round()

    assert (finding.outcome, files_in(dirs.downloads)) == ("kept", stock)
    assert "cannot tell" in finding.reason
    assert why in finding.reason


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_MEMBERS"])
def test_a_limit_is_not_corruption(dirs, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 2)
    dirs.stock({"1.cbz": flipped(cbz(pages()))})

    assert "It holds over" in dirs.round()[0].reason


def test_a_missing_decoder_is_not_corruption_and_is_not_remembered(dirs, monkeypatch):
    dirs.stock({"1.cbr": flipped(cbr(pages()))})
    with monkeypatch.context() as without:
        without.setenv("PATH", "")
        assert "unrar, which is not installed" in dirs.round()[0].reason

    assert dirs.round()[0].outcome == "quarantined"


def test_odd_headers_are_not_corruption_with_or_without_a_second_reader(dirs, monkeypatch):
    dirs.stock({"1.cbz": cbz({"a/1.jpg": b"page"}).replace(b"a/1", b"a\\1", 1)})
    assert "another does not" in dirs.round()[0].reason

    monkeypatch.setenv("PATH", "")
    assert "needs 7zz" in dirs.round()[0].reason


@pytest.mark.parametrize("command", ["lt", "p"])
@pytest.mark.parametrize(("fate", "why"), [("kill -9 $$", "signal 9"), ("exec sleep 60", "no progress")])
def test_a_tool_that_dies_or_hangs_costs_only_that_file(dirs, tmp_path, monkeypatch, command, fate, why):
    dirs.stock({"1.cbr": cbr(pages()), "2.cbz": b""})
    unrar = tmp_path / "unrar"
    unrar.write_text(f'#!/bin/sh\n[ "$1" = {command} ] && {fate}\nexec {shutil.which("unrar")} "$@"\n')
    unrar.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(archives, "TOOL_SILENCE", 1)

    first, second = dirs.round()

    assert (first.outcome, second.outcome) == ("kept", "quarantined")
    assert why in first.reason


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_small_archive_that_unpacks_to_much_takes_little_memory(dirs, method):
    dirs.stock({"1.cbz": cbz({"1.jpg": bytes(40 << 20)}, method)}, {"2.mkv": b"a film"})
    tracemalloc.start()
    try:
        assert dirs.round()[0].reason == "It is not in the library."
        assert tracemalloc.get_traced_memory()[1] < 15 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "make"), [("1.cbr", cbz), ("1.cbz", cbr), ("1.cbz", cb7)])
def test_the_signature_tells_the_format(dirs, name, make):
    dirs.stock({name: make(pages())}, {"other.cbz": cbz(pages(count=4))})

    assert dirs.round()[0][1:3] == ("kept", "It is not in the library.")


def test_nothing_is_quarantined_into_a_scanned_folder(dirs):
    dirs.stock(stock := {"1.cbz": b""})
    dirs.scope = dataclasses.replace(dirs.scope, data_dir=dirs.downloads / ".nooklet")

    assert "the quarantine folder lies inside" in dirs.round()[0].reason
    assert (dirs.downloads / "1.cbz").read_bytes() == stock["1.cbz"]


def test_without_room_for_the_copy_the_source_stays(dirs, monkeypatch):
    dirs.stock(stock := {"1.cbz": b"junk"})
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=0)
    )

    assert "There is no room" in dirs.round()[0].reason
    assert (files_in(dirs.downloads), list(dirs.scope.quarantine.iterdir())) == (stock, [])


def test_a_restored_file_overwrites_nothing_and_is_then_left_alone(dirs):
    dirs.stock({"1.cbz": b"junk"})
    dirs.round()
    [folder] = dirs.scope.quarantine.iterdir()
    dirs.stock({"1.cbz": b"its replacement"})
    with pytest.raises(TargetTaken):
        quarantine.restore(folder.name, dirs.scope.quarantine, 1)

    (dirs.downloads / "1.cbz").unlink()
    quarantine.restore(folder.name, dirs.scope.quarantine, 1)

    assert "a person restored it" in dirs.round()[0].reason
    assert files_in(dirs.downloads) == {"1.cbz": b"junk"}


@pytest.mark.parametrize("harm", [bytes, flipped], ids=["proven", "corrupt"])
def test_a_second_reading_that_is_killed_keeps_the_file_and_says_so(dirs, tmp_path, monkeypatch, harm):
    dirs.stock({"1.cbr": (data := harm(cbr(pages())))}, {"1.cbz": cbz(pages())})
    [finding] = dirs.check()
    (tmp_path / "unrar").write_text("#!/bin/sh\nkill -KILL $$\n")
    (tmp_path / "unrar").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    assert "stopped by signal 9" in dirs.apply(finding).reason
    assert files_in(dirs.downloads) == {"1.cbr": data}
