import pytest

from nooklet.releases.comics import ComicIdentifiers, ComicIssue, match_issue

ISSUES = [
    ComicIssue(key, series, started, number, "annual" in key, (year,), "Snatched")
    for key, series, started, number, year in [
        ("old", "The Heron", 2011, "1", 2011),
        ("new", "The Heron", 2016, "1", 2016),
        ("fifty", "The Heron", 2016, "50", 2018),
        ("half", "The Heron", 2016, "½", 2016),
        ("point", "The Heron", 2016, "1.5", 2016),
        ("minus", "The Heron", 2016, "-1", 2016),
        ("zero", "The Heron", 2016, "0", 2016),
        ("mu", "The Heron", 2016, "1.MU", 2017),
        ("66", "The Heron", 2016, "66", 2019),
        ("annual", "The Heron", 2016, "1", 2017),
        ("future", "Heron 2099", 2014, "1", 2014),
        ("sixties", "Heron '66", 2013, "1", 2013),
        ("own series", "Moor Annual", 2020, "2021", 2021),
        ("weekly", "3000 BC", 1977, "2001", 2016),
        ("accent", "Léa & Moor: Who's There?", 2020, "3", 2020),
    ]
]


def outcome(*names, ids=()):
    found = match_issue(ComicIdentifiers(ids, names), ISSUES)
    return found.id if isinstance(found, ComicIssue) else [each.id for each in found.candidates]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("The Heron 001 (2011) (Digital) (Zone).cbz", "old"),
        ("Heron.001.2016.Digital-GRP.cbr", "new"),
        ("heron_v3_#050_(2018).cbz", "fifty"),
        ("Heron (2016) 050.cbz", "fifty"),
        ("Heron.Vol.2016.050.cbz", "fifty"),
        ("Heron - 050 (of 99).cbz", "fifty"),
        ("Heron-050.cbz", "fifty"),
        ("Heron 000.5 (2016).cbz", "half"),
        ("Heron.001.5.2016.cbz", "point"),
        ("Heron -001 (2016).cbz", "minus"),
        ("Heron 000.cbz", "zero"),
        ("Heron 001.MU (2017).cbz", "mu"),
        ("Heron Annual 01 (2017).cbz", "annual"),
        ("Heron 2017 Annual 001.cbz", "annual"),
        ("Heron 2099 001 (2014).cbz", "future"),
        ("Heron 66 001.cbz", "sixties"),
        ("Moor Annual 2021 (2021).cbz", "own series"),
        ("3000BC 2001 (2016).cbz", "weekly"),
        ("Lea and Moor - Whos There 03 (2020) (1920px).cbz", "accent"),
        ("Heron, 2018-04-00 (#50) (digital).cbz", "fifty"),
        ("Heron, 2011-04-00 (_01).cbz", "old"),
        ("(2016-07) Heron 001.cbz", "new"),
        ("2011-07-04 - The Heron 001.cbz", "old"),
        ("201107 Heron 001.cbz", "old"),
        ("[Zone] (2016) Heron 001.cbz", "new"),
        ("007-Heron 050 (2018).cbz", "fifty"),
        ("12 - Heron #50.cbz", "fifty"),
        ("Heron Vol.2016 #001 (July, 2016).cbz", "new"),
        ("Heron (Moor Press) (July 2011) 001.cbz", "old"),
        ("Heron (2016-2020) #001.cbz", "new"),
        ("Heron, July 2011, No. 1.cbz", "old"),
        ("Heron 2018-04 050.cbz", "fifty"),
        ("Heron (Issue 50).cbz", "fifty"),
        ("Heron Nr. 50.cbz", "fifty"),
        ("Heron T50.cbz", "fifty"),
        ("Heron (Annual) 01.cbz", "annual"),
        ("(1999-07) Heron 050.cbz", ["fifty"]),
        ("Heron, 2016-01-00 (digital).cbz", []),
        ("Heron v01 (2016) (Digital) (1).cbz", []),
        ("100 Heron 050.cbz", []),
        ("Heron 001.cbz", ["old", "new"]),
        ("Heron 050 (1999).cbz", ["fifty"]),
        ("Heron 001-050 (2016).cbz", []),
        ("Heron Returns 001 (2016).cbz", []),
        ("Heron v01 (2016).cbz", []),
        ("", []),
    ],
)
def test_a_name_is_one_issue_or_has_candidates(name, expected):
    assert outcome(name) == expected


def test_an_id_outweighs_a_name_and_clues_that_disagree_decide_nothing():
    assert ComicIdentifiers.of_name("Heron 1 [__12345__].cbz").ids == ("12345",)
    assert outcome("Heron 050", ids=("old",)) == "old"
    assert outcome("Heron 050", ids=("unknown",)) == ["fifty"]
    assert outcome("Heron 050", ids=("old", "new")) == ["old", "new"]
    assert outcome("Heron 001", "Heron #1 (2016)") == "new"
    assert outcome("Heron 050", "Heron #1 (2016)") == ["fifty", "new"]
