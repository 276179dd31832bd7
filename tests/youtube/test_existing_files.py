"""The files that other programs left beside a video."""

import json

import pytest

from nooklet.actors.youtube import migration

ID = "aB3dE5gH7jA"
NOON, MIDNIGHT = 1_709_640_000, 1_709_596_800


def found_with(tmp_path, ending, text):
    (tmp_path / "Frogs.mp4").write_bytes(b"a video")
    (tmp_path / f"Frogs{ending}").write_text(text)
    return migration.scan_destination(tmp_path, (), ()).get(ID)


@pytest.mark.parametrize(
    ("told", "expected"),
    [
        ({}, ("Frogs at noon", 60, NOON)),
        ({"timestamp": NOON * 1000}, ("Frogs at noon", 60, MIDNIGHT)),
        ({"upload_date": "NA", "duration": -1}, ("Frogs at noon", None, NOON)),
        ({"title": None}, ("Frogs", 60, NOON)),
        ({"title": "\0" + "o" * 9000}, ("o" * 500, 60, NOON)),
    ],
)
def test_an_odd_value_in_an_info_json_is_left_out_or_cut(tmp_path, told, expected):
    info = {"id": ID, "title": "Frogs at noon", "duration": 60, "timestamp": NOON, "upload_date": "20240305"}
    details = found_with(tmp_path, ".info.json", json.dumps(info | told)).details
    assert (details.title, details.seconds, details.published_at) == expected


def test_an_info_json_of_endless_depth_says_nothing(tmp_path):
    assert found_with(tmp_path, ".info.json", f'{{"id": "{ID}", "more": {"[" * 100_000}') is None


@pytest.mark.parametrize(("elements", "is_read"), [(10, True), (300_000, False)])
def test_an_nfo_of_over_a_mebibyte_is_not_read(tmp_path, elements, is_read):
    nfo = f'<movie><uniqueid type="youtube">{ID}</uniqueid>{"<a/>" * elements}</movie>'
    assert bool(found_with(tmp_path, ".nfo", nfo)) == is_read


@pytest.mark.parametrize(
    ("name", "is_found"),
    [
        (f"{ID} Frogs", True),
        (f"Frogs ({ID}) 1080p", True),
        (f"Frogs.{ID}.1080p", True),
        (f"20240305{ID}Frogs", True),
        (f"Reply to fB3dE5gH7j0 - {ID}", True),
        (f"Frogs [{ID}].f137", False),
        (f"Frogs {ID.lower()}", False),
    ],
)
def test_a_known_id_counts_anywhere_in_a_name(tmp_path, name, is_found):
    (tmp_path / f"{name}.mkv").write_bytes(b"a video")
    assert list(migration.scan_destination(tmp_path, (), {ID, "fB3dE5gH7j0"})) == [ID] * is_found


def test_an_id_is_not_taken_for_a_format_and_a_channels_folder_vouches_for_one(tmp_path):
    (channel := tmp_path / f"UC{'a' * 22}").mkdir()
    for path in (tmp_path / "Frogs.fB3dE5gH7j0.mkv", channel / f"{ID}.mp4"):
        path.write_bytes(b"a video")
    assert migration.scan_destination(tmp_path, (), {"fB3dE5gH7j0"}).keys() == {ID, "fB3dE5gH7j0"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1", "utf-16"])
@pytest.mark.parametrize(
    ("nfo", "is_found"),
    [
        (
            f"\n<?xml?><a><plot>Caf\xe9 & <3 \x0b&nbsp;<b></plot><uniqueid type='YouTube'> {ID} </uniqueid>",
            True,
        ),
        (f"<a><id>7</id><uniqueid><![CDATA[{ID}]]></uniqueid></a>", True),
        (f"<a><youtubeid>{ID}</youtubeid></a>", True),
        (f"<a/>\nhttps://www.youtube.com/watch?v={ID}\n", True),
        (f"<a><plot>https://youtu.be/{ID}</plot><uniqueid type='tvdb'>7</uniqueid></a>", False),
    ],
)
def test_an_nfo_need_not_be_xml(tmp_path, nfo, is_found, encoding):
    (tmp_path / "Frogs.mp4").write_bytes(b"a video")
    (tmp_path / "Frogs.nfo").write_text(nfo, encoding)
    assert list(migration.scan_destination(tmp_path, (), {ID})) == [ID] * is_found
