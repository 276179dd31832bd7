"""What Nooklet assumes of 7zz."""

from pathlib import Path

import pytest

from nooklet.runtime.programs import SEVEN_ZIP
from nooklet.usenet.postprocessing.archives import has_special_mode, parse_listing
from tests.support.archives import make_7z, make_spanned_zip, video

FILES = {"a.txt": b"before it", "b/fïlm.mkv": video(150_000)}
LIST, POUR = ["l", "-slt", "-sccUTF-8"], ["x", "-so", "-sccUTF-8"]
each_format = pytest.mark.parametrize("kind", ["7z", "zip"])


def files_in(listing):
    return [
        record for record in parse_listing(listing.partition("\n----------\n")[2], " = ") if "Path" in record
    ]


@each_format
def test_the_listing_has_a_record_for_each_entry_below_a_rule(ask, kind):
    archive = make_7z("set", FILES | {"link": Path("a.txt")}, kind=kind)

    ended, listing = ask(SEVEN_ZIP, [*LIST, f"-t{kind}", f"set.{kind}"], archive)

    found = {each["Path"]: (each["Size"], has_special_mode(each["Attributes"])) for each in files_in(listing)}
    assert ended.code == 0
    assert found == {"a.txt": ("9", False), "b/fïlm.mkv": ("150000", False), "link": ("5", True)}


@pytest.mark.parametrize("shape", ["7z", "zip", "7z.split", "zip.split", "spanned"])
def test_it_pours_only_the_files_bytes_in_the_order_listed(ask, shape):
    kind, _, split = shape.partition(".")
    if shape == "spanned":
        volumes, target = make_spanned_zip("set", FILES), ["-tzip", "set.zip"]
    else:
        volumes = make_7z("set", FILES, kind=kind, volume_bytes=60_000 if split else None)
        target = [f"-t{shape}", next(iter(volumes))]

    listed = files_in(ask(SEVEN_ZIP, [*LIST, *target], volumes)[1])
    ended, output = ask(SEVEN_ZIP, [*POUR, *target], volumes)

    assert (ended.code, len(listed)) == (0, 2)
    assert output.encode(errors="surrogateescape") == b"".join(FILES[each["Path"]] for each in listed)


@each_format
def test_a_password_is_read_from_standard_input_and_a_wrong_one_is_named(ask, kind):
    archive, target = make_7z("set", {"a.txt": b"secret"}, kind=kind, password="heron"), f"set.{kind}"

    wrong, _ = ask(SEVEN_ZIP, [*POUR, target], archive, "egret")

    assert (wrong.code, "wrong password" in wrong.errors) == (2, True)
    assert ask(SEVEN_ZIP, [*POUR, target], archive, "heron")[1] == "secret"
    assert "\nEncrypted = +" in ask(SEVEN_ZIP, [*LIST, "-p-", target], archive)[1]


@each_format
def test_damage_and_a_cut_can_be_told_apart(ask, kind):
    [(name, whole)] = make_7z("set", FILES, kind=kind).items()

    damaged, _ = ask(SEVEN_ZIP, [*POUR, f"-t{kind}", name], {name: whole[:9000] + bytes(8) + whole[9008:]})
    cut, listing = ask(SEVEN_ZIP, [*LIST, f"-t{kind}", name], {name: whole[:9000]})

    assert (damaged.code, "crc failed" in damaged.errors, "unexpected end" in damaged.errors) == (
        2,
        True,
        False,
    )
    assert (cut.code, "unexpected end" in cut.errors + listing.lower()) == (2, True)


def test_a_missing_volume_is_named(ask):
    volumes = make_spanned_zip("set", FILES)
    del volumes["set.z01"]

    ended, listing = ask(SEVEN_ZIP, [*LIST, "-tzip", "set.zip"], volumes)

    assert (ended.code, "missing volume" in ended.errors + listing.lower()) == (2, True)


def test_a_given_format_keeps_the_other_parsers_away(ask):
    ended, _ = ask(SEVEN_ZIP, [*LIST, "-tzip", "set.zip"], {"set.zip": make_7z("set", FILES)["set.7z"]})

    assert ended.code == 2
