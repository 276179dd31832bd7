import pytest

from nooklet.library.path_parser import parse_path
from nooklet.releases.matching import edition_key
from nooklet.releases.names import parse_name
from nooklet.releases.owned_files import is_folder_of
from nooklet.releases.qualities import Drawback
from tests.support.known_titles import film

EDITIONS = {
    "Directors.Cut": "Director's Cut",
    "DIRECTOR'S.CUT": "Director's Cut",
    "The.Directors.Cut": "Director's Cut",
    "EXTENDED": "Extended",
    "Extended.Cut": "Extended",
    "Extended.Edition": "Extended",
    "UNRATED": "Unrated",
    "Uncut": "Uncut",
    "Theatrical.Cut": "Theatrical",
    "IMAX": "IMAX",
    "Open.Matte": "Open Matte",
    "The.Final.Cut": "Final Cut",
    "REMASTERED": "Remastered",
    "Criterion.Collection": "Criterion",
    "Special.Edition": "Special Edition",
    "Ultimate.Edition": "Ultimate Edition",
    "Collectors.Edition": "Collector's Edition",
    "25th.Anniversary.Edition": "25th Anniversary Edition",
    "21st.Anniversary": "21st Anniversary Edition",
    "Assembly.Cut": "Assembly Cut",
    "Directors.Cut.UNRATED": "Unrated Director's Cut",
    "UNRATED.Directors.Cut": "Unrated Director's Cut",
    "REMASTERED.EXTENDED.FRENCH": "Extended Remastered",
}


@pytest.mark.parametrize(("words", "edition"), EDITIONS.items())
def test_an_edition_is_read_wherever_it_stands(words, edition):
    for name in (
        f"Long.Winter.2010.{words}.1080p.BluRay-GRP",
        f"Long.Winter.{words}.2010.1080p.BluRay-GRP",
        f"Long.Winter.2010.1080p.{words}.BluRay-GRP",
        f"Long Winter (2010) - {words.replace('.', ' ')}.mkv",
        f"Long Winter ({words.replace('.', ' ')}) (2010)",
        f"Long.Winter.2010.{words}.1080p-GRP/grp-lw.mkv",
    ):
        parsed = parse_name(name)
        assert (parsed.title, parsed.year, parsed.edition) == ("Long Winter", 2010, edition), name
        assert not parsed.is_television


@pytest.mark.parametrize(
    ("name", "title", "edition"),
    [
        ("Long.Winter.2010.DC.1080p", "Long Winter", "Director's Cut"),
        ("Long.Winter.2010.PROPER.The.Ann.Reed.Cut.1080p", "Long Winter", "Ann Reed Cut"),
        ("Long Winter (2010) - Noir Edition.mkv", "Long Winter", "Noir Edition"),
        ("Long.Winter.2010.Limited.Edition.1080p", "Long Winter", None),
        ("Long.Winter.2010.Redux.1080p", "Long Winter", "Redux"),
        ("Long.Winter.Redux.2010.1080p", "Long Winter Redux", "Redux"),
        ("Long.Winter.Directors.Cut.1080p", "Long Winter", "Director's Cut"),
        ("Up.Extended.2009.1080p", "Up", "Extended"),
        ("Long Winter (2010) {edition-fan edit 2020, Part 2}.mkv", "Long Winter", "fan edit 2020, Part 2"),
        ("Long Winter (2010) {edition-}", "Long Winter", None),
        ("The.Final.Cut.2004.1080p", "The Final Cut", None),
        ("Directors.Cut.2016.1080p", "Directors Cut", None),
        ("Uncut.Gems.2019.1080p", "Uncut Gems", None),
        ("The.Extended.Family.2019.1080p", "The Extended Family", None),
        ("The.Deepest.Cut.2019.1080p", "The Deepest Cut", None),
        ("Washington.DC.2019.1080p", "Washington DC", None),
        ("Long.Winter.2010.1080p.BluRay.x264-CRiTERiON", "Long Winter", None),
        ("Long.Winter.2010.1080p.BluRay.x264-IMAX[site]", "Long Winter", None),
        ("Show.S01E02.The.Final.Cut.1080p", "Show", None),
    ],
)
def test_words_that_may_be_the_titles_own_stay_in_it(name, title, edition):
    parsed = parse_name(name)
    assert (parsed.title, parsed.edition) == (title, edition)


def test_two_spellings_of_an_edition_are_one():
    assert edition_key("directors cut") == edition_key("The Director's Edition") != edition_key("Extended")
    assert edition_key("Theatrical Cut") == edition_key(None)


@pytest.mark.parametrize(
    ("path", "edition"),
    [
        ("Long Winter (2010)/Long Winter (2010).mkv", None),
        ("Long Winter (2010)/Long Winter (2010) - 1080p.mkv", None),
        ("Long Winter (2010)/Long Winter (2010) {edition-Black & Chrome}.mkv", "Black & Chrome"),
        ("Long Winter (2010)/Long Winter (2010) {edition-1999 Cut} - part2.mkv", "1999 Cut"),
        ("Long Winter (2010) {edition-Extended}/Long Winter (2010).mkv", "Extended"),
        ("Long Winter (2010) {edition-Extended}/VIDEO_TS/VTS_01_1.VOB", "Extended"),
        ("Long Winter (2010)/Long Winter (2010) - Director's Cut.mkv", "Director's Cut"),
        ("Long Winter (2010)/Long Winter (2010) - [Unrated].mkv", "Unrated"),
        ("Long Winter (2010)/Long Winter - Open Matte.mkv", "Open Matte"),
        ("Long Winter (2010)/Extended/Long Winter (2010) - Extended.mkv", "Extended"),
        ("Long Winter (2010)/Long.Winter.IMAX.2010.1080p.BluRay-GRP.mkv", "IMAX"),
        ("Long.Winter.2010.Special.Edition.1080p-GRP/grp-lw.mkv", "Special Edition"),
        ("Long Winter (2010) {edition-Extended}.mkv", "Extended"),
        ("Long Winter - Director's Cut (2010)/Long Winter - Director's Cut (2010).mkv", "Director's Cut"),
        ("Long Winter (Open Matte) (2010).mkv", "Open Matte"),
    ],
)
def test_an_edition_in_a_library_belongs_to_its_film(path, edition):
    folder, claim = parse_path(path, "movie")
    assert claim.edition == edition
    assert is_folder_of(folder, film("Long Winter", 2010))


DRAWBACKS = {
    Drawback.UPSCALE: "UPSCALED Upscaled UPSCALE AI.Upscale AI-Upscaled UpRez",
    Drawback.AUDIO_DESCRIPTION: "with.Audio.Description Audio.Described DVS PROPER.AD",
    Drawback.HARDCODED_SUBTITLES: "HC HCSUB HardSub hardsubbed HARDCODED Hardcoded.Subs KORSUB",
    Drawback.DOLBY_VISION_ONLY: "DV DoVi Dolby.Vision",
}


@pytest.mark.parametrize(
    ("words", "drawback"), [(words, each) for each, every in DRAWBACKS.items() for words in every.split()]
)
def test_a_drawback_is_read_among_the_tags(words, drawback):
    for start in ("Long.Winter.2010", "Show.S01E02", "Show.S01E02.The.Storm", "Show.S01"):
        plain = parse_name(f"{start}.2160p.WEB-DL-GRP")
        for tags in (f"{words}.2160p.WEB-DL", f"2160p.{words}.WEB-DL", f"2160p.WEB-DL.{words}"):
            parsed = parse_name(f"{start}.{tags}-GRP")
            assert parsed.quality.drawbacks == (drawback,), (start, tags)
            assert (parsed.title, parsed.episode_title) == (plain.title, plain.episode_title)


@pytest.mark.parametrize(
    "name", ["Show.S01E02.AD.720p", "Long.Winter.2010.AD.720p", "show.s01e02.720p.ad.web"]
)
def test_ad_alone_is_audio_description(name):
    assert parse_name(name).quality.drawbacks == (Drawback.AUDIO_DESCRIPTION,)


@pytest.mark.parametrize(
    "name",
    [
        "Ad.Astra.2019.1080p.WEB-DL",
        "Dracula.AD.1972.1080p.WEB-DL",
        "Pompeii.79.AD.1080p.WEB-DL",
        "Upscale.2020.1080p.WEB-DL",
        "Life.Upscaled.2020.1080p.WEB-DL",
        "Hardcoded.2020.1080p.WEB-DL",
        "AD.The.Bible.S01E02.1080p.WEB-DL",
        "Britain.AD.S01E02.1080p.WEB-DL",
        "Show.S01E02.79.AD.1080p.WEB-DL",
        "Show.S01E02.The.Ad.1080p.WEB-DL",
        "Show.S01E02.Upscale.1080p.WEB-DL",
        "Show.S01E02.Going.Upscale.1080p.WEB-DL",
        "show.s01e02.going.upscale.1080p.web-dl",
        "Show.S01E02.Hardcoded.1080p.WEB-DL",
        "Show.S01E02.1080p.WEB-DL.The.Ad.Man",
        "Show.S01E02.1080p.WEB-DL.x264-HC",
        "Show.S01E02.1080p.WEB-DL.x264-DV[site]",
        "[HardSub] Show - 05 [1080p]",
        "Long.Winter.2010.1080p.WEB-DL.MultiSubs-GRP",
        "Long.Winter.2010.2160p.WEB-DL.DV.HDR.H265-GRP",
        "Long.Winter.2010.2160p.WEB-DL.DoVi.HDR10+.H265-GRP",
        "Long.Winter.2010.Hybrid.2160p.WEB-DL.DV-GRP",
        "Long.Winter.2010.2160p.BluRay.DV.x265-GRP",
        "Long.Winter.2010.2160p.REMUX.DV-GRP",
    ],
)
def test_a_title_a_group_or_a_fallback_is_no_drawback(name):
    assert parse_name(name).quality.drawbacks == ()
