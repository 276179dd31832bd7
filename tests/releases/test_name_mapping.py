"""Hard names, through the ranking and the import, with the title and its episodes known."""

from datetime import UTC, date, datetime
from pathlib import Path, PurePath

import pytest
from babelfish import LANGUAGE_MATRIX
from msgspec.structs import replace

from nooklet.actors.indexer_search.indexers import is_wanted_release
from nooklet.library.importing.matching import match_videos
from nooklet.library.naming import LibraryRoots, lay_out_release
from nooklet.releases import languages
from nooklet.releases.name_mapping import parse_for_title, slots_of
from nooklet.releases.qualities import MediaInfo, Profile, Quality, Source
from nooklet.releases.questions import REJECT, ImportAnswer, ImportQuestion
from nooklet.releases.ranking import rank
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Episode, Slot
from tests.support.known_titles import film, series

NAMES = ["Kite", "Buoy", "Slack Water", "Pardon My French", "Cam", "Special", "Storm", "Storm (2)", "5 Knots"]
HARBOUR = series(
    "Harbour Lights",
    2019,
    language="en",
    episodes=(
        Episode(0, 1, "Christmas Special: Winter Regatta", date(2019, 12, 24)),
        Episode(0, 2, "Looking Back", date(2020, 1, 5)),
        *(Episode(1, at, name, date(2019, 3, at)) for at, name in enumerate(NAMES, 1)),
    ),
)
LANTERN = series("Paper Lantern", seasons=(3,), is_anime=True, language="ja")
DAY, NEXT_DAY = date(2014, 11, 3), date(2014, 11, 4)
QUAY = series(
    "Quay Street",
    1990,
    is_daily=True,
    episodes=tuple(Episode(25, at, f"Episode {at}", day) for at, day in enumerate((DAY, DAY, NEXT_DAY), 1)),
)
HERON = film("Heron Lake", 2012, language="en")
E1, E2, E3 = (Slot(1, number) for number in (1, 2, 3))
NOISE = "f3a9c07be5d1482ab6c4.mkv"


def judged(name, title, slot=FILM, **facts):
    return rank([Release(name=name, indexer="Reed", **facts)], title, slot, Profile(name="Any"))[0]


def imported(release, files, title, *wanted):
    return match_videos({PurePath(name): MediaInfo(1000, 1400) for name in files}, release, title, wanted)


def by_hand(release, files):
    layout = lay_out_release(
        dict.fromkeys(map(PurePath, files), 1000), release, LibraryRoots(*map(Path, "fto"))
    )
    return {str(path): stem.name for path, stem in layout.stems.items()}, sorted(map(str, layout.others))


NOT_THE_SECOND = [
    "[Lab] Paper Lantern 02.5 [1080p]",
    "[Lab] Paper Lantern - 02.5v2 - Recap [1080p]",
    "Paper.Lantern.S01E02.5.1080p.WEB.H264-LAB",
    "[Lab] Paper Lantern - 02 - OVA [BD][720p]",
    "[Lab] Paper Lantern OAD - 02 [BD][720p]",
    "[Lab] Paper Lantern - SP02 [720p]",
    "[Lab] Paper Lantern - 02 (Special) [720p]",
    "[Lab] Paper Lantern - 02b [720p]",
]


@pytest.mark.parametrize("name", NOT_THE_SECOND)
def test_what_is_no_regular_episode_never_fills_its_number(name):
    assert judged(name, LANTERN, E2).rejection in ("extras", "unknown_episode")
    assert not is_wanted_release(LANTERN, E2, Release(name=name, indexer="Reed"))
    for file in (f"{name}.mkv", NOISE, "02.mkv"):
        question = imported(name, [file], LANTERN, E2)
        assert isinstance(question, ImportQuestion)
        assert question.choices[0].answer == REJECT.answer
        assert by_hand(name, [file]) == ({}, [file])


@pytest.mark.parametrize("form", ["[Lab] Paper Lantern - {} [1080p].mkv", "Paper Lantern {}.mkv", "{}.mkv"])
@pytest.mark.parametrize("ova", ["OVA", "OVA 2", "02 - OVA", "SP01"])
def test_a_batch_gives_its_regular_episodes_with_no_question(form, ova):
    regular, odd = ([form.format(each) for each in marks] for marks in (("01", "02", "03"), ("02.5", ova)))
    release = "[Lab] Paper Lantern S01 [1080p]"
    assert imported(release, regular + odd, LANTERN, E1, E2, E3) == ImportAnswer(
        {name: (slot,) for name, slot in zip(regular, (E1, E2, E3), strict=True)}
    )
    stems = {name: f"Paper Lantern - S01E0{at}" for at, name in enumerate(regular, 1)}
    assert by_hand(release, regular + odd) == (stems, sorted(odd))


@pytest.mark.parametrize(
    ("words", "slot"),
    [
        ("S01E01b.Buoy", E2),
        ("S01E01a.Kite", E1),
        ("S01E01b.Kite", None),
        ("S01E01a", None),
        ("S01E02.Slack.Water", E3),
        ("S02E14.Kite", E1),
        ("S01E02.Some.Other.Words", E2),
        ("S01E08.Storm", Slot(1, 8)),
        ("S01E02.Pardon.My.FRENCH", Slot(1, 4)),
        ("S01E06.Special", Slot(1, 6)),
        ("S01E02.Special", None),
        ("S01E09.5.Knots", Slot(1, 9)),
        ("S00E01", None),
        ("S00E01.Summer.Fair", None),
        ("S00E01.Looking.Back", Slot(0, 2)),
        ("S00E17.Winter.Regatta", Slot(0, 1)),
        ("S01E00.Winter.Regatta.2019", Slot(0, 1)),
        ("S01E10.Looking.Back", Slot(0, 2)),
        ("S01E02.5.Recap", None),
        ("S01E02.5.The.Story.So.Far", None),
        ("S01E02.5.Looking.Back", Slot(0, 2)),
        ("S00E09.2020.01.05", Slot(0, 2)),
        ("2019.12.24", Slot(0, 1)),
        ("Looking.Back.2020", Slot(0, 2)),
    ],
)
def test_an_episodes_name_decides_in_ranking_and_import_alike(words, slot):
    name = f"Harbour.Lights.{words}.1080p.WEB.H264-LAB"
    for wanted in (E1, E2, Slot(0, 1), *([slot] if slot else [])):
        is_it = wanted == slot
        assert (judged(name, HARBOUR, wanted).rejection is None) == is_it
        assert is_wanted_release(HARBOUR, wanted, Release(name=name, indexer="Reed")) == is_it
        outcome = imported(name, [f"{name}.mkv"], HARBOUR, wanted)
        assert (
            outcome == ImportAnswer({f"{name}.mkv": (slot,)})
            if is_it
            else isinstance(outcome, ImportQuestion)
        )


@pytest.mark.parametrize("file", [NOISE, "lab-hl-s01e02.mkv"])
def test_a_file_with_no_episodes_name_has_that_of_its_release(file):
    name = "Harbour.Lights.S01E02.Kite.1080p.WEB.H264-LAB"
    assert imported(name, [file], HARBOUR, E1) == ImportAnswer({file: (E1,)})
    assert isinstance(imported(name, [file], HARBOUR, E2), ImportQuestion)


def test_a_pack_in_another_order_is_imported_by_its_names():
    files = {"S01E01.Buoy.mkv": (E2,), "02 - Kite.mkv": (E1,), "S01E03.mkv": (E3,)}
    assert imported("Harbour.Lights.S01.1080p", files, HARBOUR, E1, E2, E3) == ImportAnswer(files)


def test_a_librarys_special_keeps_its_number():
    assert slots_of(parse_for_title("Harbour Lights - S00E02", HARBOUR), HARBOUR) == (Slot(0, 2),)


@pytest.mark.parametrize(
    ("words", "number"),
    [
        *(
            (f"03.{each}", 2)
            for each in ("Part.2", "Pt2", "Part.Two", "Part.II", "Ep2", "E02", "2of2", "(2)")
        ),
        ("03.2nd.Episode", 2),
        ("03.Part.1", 1),
        ("03.Part.3", None),
        ("03", None),
        ("04.Part.2", None),
        ("04.The.Siege.Part.2", 3),
    ],
)
def test_a_days_episodes_go_by_their_part(words, number):
    name, slot = f"Quay.Street.2014.11.{words}.720p.HDTV.x264-LAB", Slot(25, number or 2)
    candidate = judged(name, QUAY, slot)
    assert (candidate.rejection, candidate.slots) == ((None, (slot,)) if number else ("unknown_episode", ()))
    if number:
        assert imported(name, [f"{name}.mkv"], QUAY, slot) == ImportAnswer({f"{name}.mkv": (slot,)})


def test_both_of_a_days_episodes_are_filed_by_hand():
    files = [f"Quay.Street.2014.11.03.Part.{part}.720p.mkv" for part in (1, 2)]
    assert sorted(by_hand("Quay Street", files)[0]) == files


@pytest.mark.parametrize(
    ("name", "title", "year", "rejection"),
    [
        ("Ironwood.S01E02.720p.BluRay.x264-OLD", series("Ironwood", 2016), 2009, "other_year"),
        ("Ironwood.S01E02.720p.BluRay.x264-OLD", series("Ironwood", 2016), 2016, None),
        ("Harbour.Lights.S01E02.720p.WEB-OLD", replace(HARBOUR, year=2010), 2017, "other_year"),
        ("Harbour.Lights.S01E02.Buoy.720p.WEB-OLD", HARBOUR, 2017, None),
        ("Heron.Lake.720p.BluRay.x264-OLD", HERON, 2009, "other_year"),
        ("Heron.Lake.720p.BluRay.x264-OLD", HERON, 2011, None),
    ],
)
def test_a_namesake_is_known_by_its_age(name, title, year, rejection):
    posted_at = datetime(year, 6, 1, tzinfo=UTC).timestamp()
    slot = FILM if title.kind == "movie" else E2
    assert (
        judged(name, replace(title, tvdb_id=7), slot, posted_at=posted_at, tvdb_id=7).rejection == rejection
    )


@pytest.mark.parametrize(
    "name",
    [
        "A Good German",
        "Every Good German",
        "Learning FRENCH",
        "Heron Lake: The Final Cut",
        "Heron Lake Redux",
        "Life, Uncut",
        "The Blu-ray Murders",
        "Room 1080p",
        "Operation Telesync",
        "Mister PROPER",
        "The Complete Collection",
        "Heron Episode 2",
    ],
)
def test_a_word_of_the_title_is_no_tag(name):
    written = name.replace(":", "").replace(",", "").replace(" ", ".")
    candidate = judged(f"{written}.2011.720p.WEB.H264-LAB", film(name, 2011, language="en"))
    assert (candidate.rejection, candidate.edition) == (None, None)
    assert candidate.quality == Quality(720, Source.WEB)
    assert judged(f"{written}.S01E02.720p.WEB.H264-LAB", series(name, language="en"), E2).rejection is None


@pytest.mark.parametrize(
    ("words", "number", "rejection"),
    [
        ("S01E04.PARDON.MY.FRENCH", 4, None),
        ("S01E05.Cam", 5, None),
        ("S01E05.Cam.CAM", 5, "source"),
        ("S01E01.Cam", 1, "source"),
        ("S01E01.Kite.Latvian", 1, "language"),
        ("S01E04.Pardon.My.French.FRENCH", 4, "language"),
        *((f"S01E01.{each}", 1, "language") for each in ("PLLEK", "HebDub", "LATVIAN", "CZ.Dabing", "NOR")),
        *((f"S01E01.{each}", 1, None) for each in ("Ger.Eng.Sub", "Napisy.PL", "SweSub", "German.Subbed")),
    ],
)
def test_a_word_of_the_episodes_name_is_no_tag(words, number, rejection):
    assert (
        judged(f"Harbour.Lights.{words}.720p.WEB.H264-LAB", HARBOUR, Slot(1, number)).rejection == rejection
    )


@pytest.mark.parametrize(
    ("words", "rejection", "edition"),
    [
        ("Open.Matte.2012.1080p.WEB.H264", None, "Open Matte"),
        ("30th.Anniversary.Edition.2012.1080p.BluRay", None, "30th Anniversary Edition"),
        ("Final.Cut.2012.1080p.BluRay", None, "Final Cut"),
        ("DC.2012.1080p.BluRay", None, "Director's Cut"),
        ("The.Ann.Reed.Cut.2012.1080p.BluRay", None, "Ann Reed Cut"),
        ("German.2012.1080p.BluRay", "language", None),
        ("French.2012.1080p.BluRay", "language", None),
        *((f"2012.{each}.1080p.HEVC", "source", None) for each in ("NEWCAM", "HQ-TS", "PreDVDRip", "WEBSCR")),
        *(
            (f"2012.{each}.DTS", "disc_image", None)
            for each in ("BR-Disk", "BDDisc", "UHD100", "FULL.BD", "2xDVD9")
        ),
    ],
)
def test_a_films_tags_are_judged(words, rejection, edition):
    title = replace(HERON, aliases=("Heron Lake: Final Cut",))
    candidate = judged(f"Heron.Lake.{words}-LAB", title)
    assert (candidate.rejection, candidate.edition) == (rejection, edition)


def test_the_language_table_is_the_one_that_babelfish_gives():
    known = {(each.alpha3, each.alpha2) for each in LANGUAGE_MATRIX if each.alpha2}
    assert {(each.alpha3, each.alpha2) for each in languages.iso_languages()} == known
    assert languages.three_letter_codes() == {each.alpha3 for each in LANGUAGE_MATRIX}


@pytest.mark.parametrize(
    "tags", ["German.DD51", "Buoy.German.DD20", "German.DD+51", "French.DDP51", "German.AAC20", "German.5.1"]
)
def test_a_language_before_the_sound_format_is_no_episode_name(tags):
    assert judged(f"Harbour.Lights.S01E02.{tags}.720p.WEB.x264-LAB", HARBOUR, E2).rejection == "language"


@pytest.mark.parametrize(
    ("name", "rejection"),
    [
        ("Paper.Lantern.S01.OVA02.1080p.BluRay.x264-LAB", "extras"),
        ("Paper.Lantern.S01.Specials.1080p.BluRay.x264-LAB", "extras"),
        ("[Lab] Paper Lantern Season 1 - OVA [BD 1080p]", "extras"),
        ("[Lab] Paper Lantern S01 + OVA [BD 1080p]", None),
        ("Paper.Lantern.S01.Special.Edition.1080p.BluRay.x264-LAB", None),
    ],
)
def test_a_seasons_specials_are_not_that_season(name, rejection):
    assert judged(name, LANTERN, Slot(1, 0)).rejection == rejection
