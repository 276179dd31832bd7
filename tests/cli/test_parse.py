import json
import subprocess
import sys

import pytest

NAME = "Amélie.Show.2019.S01E02E03.1080p.WEB-DL-GRP"


def parse(*arguments, given=b""):
    command = [sys.executable, "-m", "nooklet", "parse", *arguments]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout.decode().splitlines()


def parse_json(given):
    return [json.loads(line) for line in parse("--json", given=given)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_list_is_read_as_any_editor_saves_it(encoding):
    first, second = parse_json(f"{NAME}\r\n{NAME}".encode(encoding))
    assert first == second
    assert [first[key] for key in ("name", "title", "year", "seasons", "episodes", "resolution")] == [
        NAME,
        "Amélie Show",
        2019,
        [1],
        [2, 3],
        "1080p",
    ]


def test_every_line_gets_one_answer_whatever_it_holds():
    given = (
        b"\n" + b"x" * 3_000_000 + b"\nCaf\xe9.S01E02\na\x00b\x0bc\rd\n" + b"y" * 500 + b"\r\nShow.S03E04\n"
    )
    blank, huge, undecodable, _, longest, last = parse_json(given)
    assert (blank["title"], blank["episodes"], blank["error"]) == (None, [], None)
    assert (huge["episodes"], "500 characters" in huge["error"]) == ([], True)
    assert (undecodable["episodes"], longest["error"], last["episodes"]) == ([2], None, [4])


def test_absolute_numbers_have_no_season_and_a_miniseries_has_the_first():
    anime, miniseries = parse_json(b"[Group] Paper Comet - 112\nLong.Winter.Part.2.720p.HDTV\n")
    assert (anime["seasons"], anime["episodes"]) == ([], [112])
    assert (miniseries["seasons"], miniseries["episodes"]) == ([1], [2])


def test_without_json_it_prints_a_table():
    heading, row = parse("Show.2019.S01E01-E04.PROPER.GERMAN.720p.HDTV-GRP")
    assert heading.split() == ["TITLE", "YEAR", "EPISODES", "QUALITY", "AUDIO", "GROUP"]
    assert row.split() == ["Show", "2019", "S01E01-E04", "720p", "tv", "v2", "de", "GRP"]


def test_the_table_says_what_is_no_regular_episode():
    _, recap, part, extras = parse("[Lab] Comet - 02.5", "Comet.S01E01b.720p", "Comet.S01.Extras.720p")
    assert [row.split()[2:4] for row in (recap, part, extras)] == [
        ["E02", "fraction"],
        ["S01E01", "part"],
        ["S01", "extras"],
    ]
