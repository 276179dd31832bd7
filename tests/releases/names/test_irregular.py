import pytest

from nooklet.releases.names import parse_name

NAMES = {
    "fraction": [
        "[Lab] Reed Kite 07.5 [720p]",
        "[Lab] Reed Kite - 11.5v2 [720p].mkv",
        "[Lab] Reed Kite - 11.9 - Looking Back",
        "[Lab][Reed Kite][11.5][720p]",
        "[Lab]_Reed_Kite_-_11.5_[720p]",
        "Reed Kite - 11,5",
        "Reed Kite S2 - 11.5 (720p)",
        "Reed Kite Episode 11.5",
        "Reed.Kite.S01E11.5.720p.WEB-LAB",
        "Reed.Kite.S01E11.5.Recap.720p.WEB-LAB",
        "Reed Kite 第11.5話",
    ],
    "special": [
        "[Lab] Reed Kite - 07 - OVA [720p]",
        "[Lab] Reed Kite - 07 (OAD) [720p]",
        "[Lab] Reed Kite - 07 [720p][Special]",
        "[Lab] Reed Kite OVA - 07 [720p]",
        "[Lab] Reed Kite - OVA 2 [720p]",
        "[Lab] Reed Kite OVA2 [720p]",
        "[Lab] Reed Kite - SP07 [720p]",
        "[Lab] Reed Kite - Special 07 [720p]",
        "[Lab] Reed Kite Specials - 07 [720p]",
        "[Lab] Reed Kite - Omake 07 [720p]",
        "Reed.Kite.S01E07.OVA.720p.BluRay-LAB",
    ],
    "part": ["Reed.Kite.S01E07a.720p", "Reed Kite - 1x07b - Buoy", "[Lab] Reed Kite - 07c [720p]"],
    None: [
        "[Lab] Reed Kite - 07v2 [720p]",
        "[Lab] Reed Kite - 07 - Special Delivery [720p]",
        "[Lab] Reed Kite (01-12) + OVA [720p]",
        "Reed.Kite.S01E07.5.1.AAC",
        "Reed.Kite.S01E07.5.Days.Later.720p",
        "Reed.Kite.S01E07.A.Storm.720p",
        "Reed.Kite.S01E07a-b.720p",
        "Reed.Kite.S00E07.Special.720p",
    ],
}


@pytest.mark.parametrize(("name", "kind"), [(name, kind) for kind, names in NAMES.items() for name in names])
def test_a_name_says_when_it_is_no_regular_episode(name, kind):
    parsed = parse_name(name)
    assert (parsed.title, parsed.irregular) == ("Reed Kite", kind)
