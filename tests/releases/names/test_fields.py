import random
from datetime import date

import pytest

from nooklet.releases.names import LONGEST_NAME, ParsedName, parse_name
from nooklet.releases.qualities import Quality, Source
from nooklet.runtime.faults import ContentFault


@pytest.mark.parametrize(
    ("name", "title", "year"),
    [
        ("Big Buck Bunny (2008)", "Big Buck Bunny", 2008),
        ("big_buck_bunny_2008_720p", "Big Buck Bunny", 2008),
        ("Dune.Part.Two.2024.2160p.WEB-DL", "Dune Part Two", 2024),
        ("Kill.Bill.Vol.1.2003.1080p", "Kill Bill Vol 1", 2003),
        ("Johnny.English.2003.1080p", "Johnny English", 2003),
        ("Charlottes.Web.2006.1080p", "Charlottes Web", 2006),
        ("Spider-Man.2002.1080p", "Spider-Man", 2002),
        ("Mission Impossible - Fallout (2018) [1080p]", "Mission Impossible - Fallout", 2018),
        ("Blade.Runner.2049.2017.1080p.BluRay-GRP", "Blade Runner 2049", 2017),
        ("Blade Runner 2049", "Blade Runner 2049", None),
        ("1917.2019.1080p", "1917", 2019),
        ("Apollo.13.1080p.BluRay", "Apollo 13", None),
        ("Star.Wars.Episode.1.The.Phantom.Menace.1999.1080p", "Star Wars Episode 1 The Phantom Menace", 1999),
        ("Alien.Directors.Cut.1979.1080p", "Alien", 1979),
        ("Dr. No (1962)", "Dr. No", 1962),
        ("M3GAN.2.0.2025.1080p", "M3GAN 2.0", 2025),
        ("Face/Off 1997", "Face/Off", 1997),
        ("Piranha.3D.2010.720p", "Piranha 3D", 2010),
        ("JOHNNY.ENGLISH.2003.1080p", "JOHNNY ENGLISH", 2003),
        ("The.Good.German.2006.720p", "The Good German", 2006),
        ("Der.Lange.Winter.German.DL.2010.1080p", "Der Lange Winter", 2010),
        ("Long.Winter.1080p.BluRay.2010", "Long Winter", 2010),
        ("Long Winter (Drama 1951) 720p", "Long Winter", 1951),
        ("Long Winter (2010) {tmdb-603}", "Long Winter", 2010),
        ("/films/Long Winter (2010)/movie.mkv", "Long Winter", 2010),
        ("Long.Winter.2010.720p-GRP{{secret}}.nzb", "Long Winter", 2010),
        ("The.Final.Cut.2004.720p", "The Final Cut", 2004),
        ("[REC].2007.720p", "[REC]", 2007),
        ("www.example.org - Amélie.2001.1080p", "Amélie", 2001),
    ],
)
def test_a_film_keeps_its_whole_title(name, title, year):
    parsed = parse_name(name)
    assert (parsed.title, parsed.year, parsed.is_television) == (title, year, False)


@pytest.mark.parametrize(
    ("name", "title", "seasons", "episodes"),
    [
        ("The.Office.US.S01E02.720p-GRP", "The Office US", (1,), (2,)),
        ("1923.S01E02.720p", "1923", (1,), (2,)),
        ("S.W.A.T.2017.S01E02", "S.W.A.T.", (1,), (2,)),
        ("Show.S00E02E03.720p", "Show", (0,), (2, 3)),
        ("Show.S01E02-E04.720p", "Show", (1,), (2, 3, 4)),
        ("Show - 3x07 - Name", "Show", (3,), (7,)),
        ("Show.S01-S03.1080p", "Show", (1, 2, 3), ()),
        ("Show Season 2 Complete", "Show", (2,), ()),
        ("Show Season 2 Episode 5", "Show", (2,), (5,)),
        ("show.102.hdtv", "Show", (1,), (2,)),
        ("[Group] Some Anime - 112 [1080p].mkv", "Some Anime", (), (112,)),
        ("[Group][Paper Comet][05][1080p]", "Paper Comet", (), (5,)),
        ("/tv/Harbour Lights/Season 2/05 The Storm.mkv", "Harbour Lights", (2,), (5,)),
        ('[1/9] - "Harbour.Lights.S01E02.part1.rar" yEnc (1/50)', "Harbour Lights", (1,), (2,)),
        ("[Group] Paper/Comet - 05 [720p].mkv", "Paper/Comet", (), (5,)),
        ("S01E02.mkv", None, (1,), (2,)),
    ],
)
def test_seasons_and_episodes_are_read(name, title, seasons, episodes):
    parsed = parse_name(name)
    assert (parsed.title, parsed.seasons, parsed.episodes) == (title, seasons, episodes)


def test_a_full_name_gives_every_field():
    assert parse_name("Doctor.Who.2005.S01E02.The.Return.Part.1.720p.BluRay-GRP") == ParsedName(
        "Doctor Who", 2005, (1,), (2,), "The Return Part 1", quality=Quality(720, Source.BLURAY), group="GRP"
    )


def test_a_daily_show_has_a_date_and_no_year():
    parsed = parse_name("Evening.News.2024.03.05.720p")
    assert (parsed.title, parsed.year, parsed.air_date) == ("Evening News", None, date(2024, 3, 5))


def test_a_bare_number_is_an_episode_only_inside_a_season():
    assert parse_name("12 The Title").episodes == ()
    assert parse_name("12 The Title", in_season=True).episodes == (12,)


def test_an_empty_name_says_nothing_and_an_endless_one_is_refused():
    assert parse_name("") == ParsedName()
    with pytest.raises(ContentFault, match="500 characters"):
        parse_name("a." * 5000)


@pytest.mark.parametrize(
    ("tags", "quality"),
    [
        ("1080p.AMZN.WEB-DL.DDP5.1.H.264", Quality(1080, Source.WEB)),
        ("720p.WEB.h264", Quality(720, Source.WEB)),
        ("WEBRip.x264", Quality(None, Source.WEBRIP)),
        ("1080i.HDTV", Quality(1080, Source.TV)),
        ("UHD.BluRay.REMUX", Quality(2160, Source.REMUX)),
        ("1080p.UHD.BluRay", Quality(1080, Source.BLURAY)),
        ("BD.1920x800", Quality(1080, Source.BLURAY)),
        ("PAL.DVD.Remux.576i", Quality(576, Source.DVD)),
        ("720p.HDCAM", Quality(720, Source.CAM)),
        ("TS.XviD", Quality(None, Source.CAM)),
        ("PROPER.720p.HDTV", Quality(720, Source.TV, 1)),
        ("REAL.REPACK.720p", Quality(720, None, 2)),
        ("REPACK2.720p", Quality(720, None, 2)),
    ],
)
@pytest.mark.parametrize("start", ["Long.Winter.2010", "Show.S01E02", "Show.S01E02.The.Storm", "Show.S01"])
def test_quality_is_read(start, tags, quality):
    assert parse_name(f"{start}.{tags}-GRP").quality == quality


@pytest.mark.parametrize(
    "name",
    [
        "Cam.2018.720p",
        "The.Real.Web.2018.720p",
        "Show.S01E02.The.Real.Thing.720p",
        "Show.S01E02.A.Proper.Job.720p",
        "Show.S01E02.Tangled.Web.720p",
        "Show.S01E02.Pardon.My.French.720p",
        "The.Italian.Job.2003.720p.x264-CAM",
        "Show.S01E02.720p.ts",
    ],
)
def test_a_word_of_a_title_or_a_group_is_no_tag(name):
    parsed = parse_name(name)
    assert (parsed.quality, parsed.languages) == (Quality(720), ())


def test_a_fansub_version_is_a_revision():
    assert parse_name("[Group] Paper Comet - 05v3 [720p]").quality.revision == 2


@pytest.mark.parametrize(
    ("tags", "languages"),
    [
        ("German.DL.1080p", ("de", "multi")),
        ("MULTi.TRUEFRENCH.1080p", ("multi", "fr")),
        ("1080p.WEB-DL", ()),
        ("VOSTFR.720p", ()),
        ("720p.Multi-Subs", ()),
        ("720p.Multi.Subs", ()),
        ("720p.Spanish.Subs", ()),
        ("720p.ITA.ENG.Sub.Fre.Ger", ("it", "en")),
        ("[720p] [Dual Audio]", ("multi",)),
    ],
)
def test_languages_are_those_of_the_audio(tags, languages):
    assert parse_name(f"Show.S01E02.{tags}").languages == languages


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("Show.S01E02.720p.x264-GRP[site].mkv", "GRP"),
        ("Show.S01E02.720p.x264-GRP-Obfuscated", "GRP"),
        ("[Some-Subs] Show - 05 [720p][ABCD1234].mkv", "Some-Subs"),
        ("Long Winter (2010) (1080p BluRay x265 Someone)", "Someone"),
        ("Show.S01E02.720p.WEB-DL", None),
        ("Show - S01E02 - Spider-Man", None),
        ("Spider-Man", None),
    ],
)
def test_the_group_is_read(name, group):
    assert parse_name(name).group == group


@pytest.mark.parametrize(
    ("name", "episodes", "absolute"),
    [
        ("[Group] Show - 30", (30,), (30,)),
        ("[Group] Show S2 - 05", (5,), ()),
        ("Show - S02E05-E06 - 030-031 - Title", (5, 6), (30, 31)),
        ("[Group] Show - 30 (S02E05)", (5,), (30,)),
        ("Show - S02E05 - 1969 - Title", (5,), ()),
        ("show.205.hdtv", (5,), (205,)),
    ],
)
def test_absolute_numbers_are_kept_beside_episodes(name, episodes, absolute):
    parsed = parse_name(name)
    assert (parsed.episodes, parsed.absolute) == (episodes, absolute)


@pytest.mark.parametrize(
    "day",
    ["2024-03-25", "20240325", "25.03.2024", "03.25.2024", "24.03.25", "25th March 2024", "Mar 25, 2024"],
)
def test_a_date_is_read_in_any_order(day):
    parsed = parse_name(f"Evening News {day} Some Guest 720p")
    assert (parsed.title, parsed.air_date) == ("Evening News", date(2024, 3, 25))
    assert parsed.episode_title == "Some Guest"


@pytest.mark.parametrize(
    ("name", "is_extras", "is_partial"),
    [
        ("Show.S01.Extras.720p", True, False),
        ("Long.Winter.2010.BONUS.720p", True, False),
        ("Show Season 1 + Extras 720p", False, False),
        ("Extras.S01.720p", False, False),
        ("Show.S01.Part.2.720p", False, True),
        ("Show.S01D02.DVDR", False, True),
    ],
)
def test_a_pack_that_is_not_the_whole_season_says_so(name, is_extras, is_partial):
    parsed = parse_name(name)
    assert (parsed.is_extras, parsed.is_partial) == (is_extras, is_partial)


def test_any_jumble_of_a_names_pieces_is_read():
    pieces = [
        *' .-_[](){}/\\"+&#019sex第季話十İ½²٣',
        "S01",
        "E01",
        "1x01",
        " - ",
        "season ",
        "2019",
        "720p",
        "yEnc",
        "1a ",
        "-E03",
        *(
            "german",
            ".ENG",
            ".Sub",
            ".Dub",
            "-GRP",
            ".5",
            "OVA",
            "b",
            ".Cut",
            "x264",
            "-xpost",
            ".DC",
            "2019.03.04",
        ),
    ]
    chance = random.Random(0)
    names = ["".join(chance.choices(pieces, k=chance.randint(1, 12))) for _ in range(2000)]
    names += [(piece * LONGEST_NAME)[:LONGEST_NAME] for piece in pieces] + ["Show S02E05-E02-E09"]
    for name in names + [f"é {piece * LONGEST_NAME}"[:LONGEST_NAME] for piece in pieces]:
        parsed = parse_name(name)
        assert parsed.title != ""
        assert len(set(parsed.episodes)) == len(parsed.episodes)
