"""What Nooklet assumes of unrar."""

import re
from pathlib import Path

import pytest

from nooklet.runtime.programs import UNRAR
from nooklet.usenet.postprocessing.archives import parse_listing
from tests.support.archives import make_rar, video
from tests.support.rar4 import make_rar4

FILES = {"b/fïlm.mkv": video(30_000), "a.txt": b"after it"}
LIST, POUR = ["lta", "-cfg-", "-c-"], ["p", "-idq", "-cfg-", "-c-"]
each_format = pytest.mark.parametrize("make", [make_rar, make_rar4])


def numbered(volumes):
    return {f"set.{number:05}": content for number, content in enumerate(volumes.values(), 1)}


def files_in(listing):
    return [
        record
        for record in parse_listing(listing, ": ")
        if "Name" in record and record.get("Type") != "Service"
    ]


def test_the_listing_has_a_banner_and_a_record_for_each_entry(ask):
    archive = make_rar("set", FILES | {"link": Path("a.txt")})

    ended, listing = ask(UNRAR, [*LIST, "-p-", "set.rar"], archive)

    film, text, link = files_in(listing)
    assert (ended.code, "UNRAR" in listing[:100], "\nArchive: set.rar\n" in listing) == (0, True, True)
    assert re.search(r"(?m)^Details: RAR 5$", listing)
    assert (film["Name"], film["Type"], film["Size"], text["Name"]) == (
        "b/fïlm.mkv",
        "File",
        "30000",
        "a.txt",
    )
    assert film["CRC32"] != text["CRC32"]
    assert (link["Type"] in ("File", "Directory"), link["Attributes"][0]) == (False, "l")


@each_format
def test_a_volume_tells_its_number_and_which_way_a_file_is_split(ask, make):
    volumes = numbered(make("set", {"film.mkv": video(30_000)}, volume_bytes=12_000))
    assert len(volumes) == 3

    for number, (content, arrow) in enumerate(zip(volumes.values(), ("-->", "<->", "<--"), strict=True), 1):
        _, listing = ask(UNRAR, [*LIST, "-p-", "0.rar"], {"0.rar": content})

        details = re.search(r"Details: (.*)", listing)[1]
        assert (details.startswith("RAR 5"), "volume" in details) == (make is make_rar, True)
        assert f"volume {number}" in (details if make is make_rar else listing.partition("Service: EOF")[2])
        assert files_in(listing)[0]["Ratio"] == arrow


@each_format
def test_it_pours_only_the_files_bytes_in_order_from_volumes_named_by_digits(ask, make):
    ended, output = ask(UNRAR, [*POUR, "-p-", "set.00001"], numbered(make("set", FILES, volume_bytes=12_000)))

    assert (ended.code, output.encode(errors="surrogateescape")) == (0, b"".join(FILES.values()))


@pytest.mark.parametrize("hide_names", [False, True])
def test_a_password_is_read_from_standard_input_and_a_wrong_one_is_exit_code_11(ask, hide_names):
    archive = make_rar("set", {"a.txt": b"secret"}, password="gärza", hide_names=hide_names)

    assert ask(UNRAR, [*POUR, "-p", "set.rar"], archive, "gärza")[1] == "secret"
    assert ask(UNRAR, [*POUR, "-p", "set.rar"], archive, "heron")[0].code == 11
    assert ask(UNRAR, [*POUR, "-p-", "set.rar"], archive)[0].code == 11


def test_rar4_doubts_a_wrong_password_in_words_and_lists_the_lock(ask):
    archive = make_rar4("set", FILES, password="heron")

    ended, _ = ask(UNRAR, [*POUR, "-p", "set.rar"], archive, "egret")

    assert re.search("wrong password|incorrect password", ended.errors)
    assert re.search(r"(?m)^ *Flags: .*encrypted", ask(UNRAR, ["lt", "-p-", "set.rar"], archive)[1])


def test_damage_a_cut_and_a_missing_volume_can_be_told_apart(ask):
    whole = make_rar("set", FILES)["set.rar"]
    first = next(iter(make_rar("set", FILES, volume_bytes=12_000).values()))

    damaged, cut, alone = (
        ask(UNRAR, [*POUR, "-p-", "set.00001"], {"set.00001": content})[0]
        for content in (whole[:9000] + bytes(8) + whole[9008:], whole[:9000], first)
    )

    assert (damaged.code, "checksum error" in damaged.errors, "unexpected end" in damaged.errors) == (
        3,
        True,
        False,
    )
    assert (cut.code in (1, 2, 3, 13), "unexpected end" in cut.errors) == (True, True)
    assert (alone.code != 0, "cannot find volume" in alone.errors) == (True, True)
