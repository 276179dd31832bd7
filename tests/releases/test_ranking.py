import itertools
import random
from datetime import date

import pytest
from msgspec.structs import replace

from nooklet.releases.plans.exclusions import Exclusion
from nooklet.releases.qualities import Profile, Quality, Source
from nooklet.releases.ranking import RejectionCode, rank
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM, Episode, Slot
from tests.support.known_titles import film, series

ANY = Profile(name="Any")
GB = 10**9
UP = film("Up", 2009, runtime=120, language="en", imdb_id="tt1049413", tmdb_id=14160)
HERON = series("Heron", runtime=30, language="en", country="US", tvdb_id=7)
SECOND, SEASON = Slot(1, 2), Slot(1, 0)
WEB_720 = Quality(720, Source.WEB)


def release(name, **facts):
    return name if isinstance(name, Release) else Release(name=name, **{"indexer": "Reed", **facts})


def ranked(names, title=UP, slot=FILM, held=None, blocklist=(), **wishes):
    return rank([release(name) for name in names], title, slot, replace(ANY, **wishes), held, blocklist)


def verdict(name, *arguments, **wishes):
    [candidate] = ranked([name], *arguments, **wishes)
    return candidate.rejection


def assert_order(names, *arguments, **wishes):
    """All are acceptable, and rank as listed, by their merits and not by their names."""
    candidates = ranked(names[::-1], *arguments, **wishes)
    assert [(each.release, each.rejection) for each in candidates] == [(release(n), None) for n in names]
    assert not any("level" in each.reason for each in candidates)
    return [each.reason for each in candidates]


REJECTIONS = [
    ("unreadable", "Up." * 200, {}, "500 characters"),
    ("other_title", "Upgrade.2009.1080p.BluRay.x264-A", {}, "“Upgrade”, not Up (2009)"),
    ("other_title", release("Up.in.the.Air.2009.720p.WEB-A", tmdb_id=14160), {}, "though the indexer"),
    ("other_title", "Up.S01E01.720p.WEB-A", {}, "television"),
    ("other_year", release("Up.1976.720p.WEB-A", tmdb_id=14160), {}, "of 1976"),
    ("other_id", release("Up.720p.WEB-A", imdb_id="tt0075376"), {}, "indexer"),
    ("not_video", "Up.2009.OST.FLAC-A", {}, "music"),
    ("not_video", "Up.2009.1080p.BluRay.SUBPACK-A", {}, "subtitles"),
    ("not_video", "Up.2009.NFOFIX.1080p.BluRay.x264-A", {}, "correction"),
    ("not_video", "Up.2009.1080p.WEB.x264.exe", {}, "program"),
    ("disc_image", "Up.2009.2160p.UHD.BluRay.H265.BD66-A", {}, "disc"),
    ("extras", "Up.2009.Making.Of.720p.BluRay.x264-A", {}, "extras"),
    ("extras", "Up.2009.EXTRAS.1080p.BluRay.x264-A", {}, "extras"),
    ("extras", "Up.2009.Trailer.1080p.WEB-A", {}, "extras"),
    ("sample", "Up.2009.1080p.BluRay.x264-A.sample", {}, "sample"),
    ("disc_image", "Up.2009.COMPLETE.UHD.BLURAY-A", {}, "disc"),
    ("disc_image", "Up.2009.1080p.BluRay.AVC.BD50-A", {}, "disc"),
    ("disc_image", "Up.2009.PAL.DVD9-A", {}, "disc"),
    ("3d", "Up.2009.3D.1080p.BluRay.Half-SBS.x264-A", {}, "preferred words"),
    ("forbidden_word", "Up.2009.1080p.WEB.x265-A", {"forbidden_words": ("X265",)}, "“X265”"),
    ("source", "Up.2009.1080p.HDCAM.x264-A", {}, "cinema"),
    ("source", "Up.2009.720p.HDTV.x264-A", {"sources": (Source.WEB,)}, "TV"),
    ("resolution", "Up.2009.720p.WEB-A", {"resolutions": (2160, 1080)}, "only 2160p or 1080p"),
    ("resolution", "Up.2009.BluRay.x264-A", {"resolutions": (1080,)}, "no resolution"),
    ("language", "Up.2009.FRENCH.1080p.WEB-A", {}, "in French"),
    ("language", "Up.2009.1080p.WEB-A", {"languages": ("de",)}, "only German"),
    ("too_small", release("Up.2009.720p.WEB-A", size=GB), {"min_bytes_per_hour": GB}, "500 MB an hour"),
    ("too_large", release("Up.2009.720p.WEB-A", size=3 * GB), {"max_bytes_per_hour": GB}, "1.5 GB an hour"),
    ("cutoff_met", "Up.2009.1080p.WEB-A", {"held": WEB_720, "cutoff_resolution": 720}, "720p WEB-DL"),
    ("not_an_upgrade", "Up.2009.720p.WEB-DL-A", {"held": WEB_720}, "720p WEB-DL"),
]
EPISODE = {"title": HERON, "slot": SECOND}
PACK = {"title": HERON, "slot": SEASON}
REJECTIONS += [
    ("other_title", "Heron.Origins.S01E02.720p.WEB-A", EPISODE, "“Heron Origins”"),
    ("other_country", "Heron.UK.S01E02.720p.WEB-A", EPISODE, "another country"),
    ("other_id", release("Heron.S01E02.720p.WEB-A", tvdb_id=8), EPISODE, "indexer"),
    ("unknown_episode", "Heron.2020.720p.WEB-A", EPISODE, "film"),
    ("unknown_episode", "Heron.S01E09.720p.WEB-A", EPISODE, "catalogue"),
    ("unknown_episode", "Heron.2020.03.04.720p.WEB-A", EPISODE, "2020-03-04"),
    ("other_episode", "Heron.S01E03E04.720p.WEB-A", EPISODE, "S01E03 to S01E04, not S01E02"),
    ("other_episode", "Heron.S02.720p.WEB-A", PACK, "not S01"),
    ("pack", "Heron.S01.720p.WEB-A", EPISODE, "season pack"),
    ("pack", "Heron.S01E01-E04.720p.WEB-A", EPISODE, "season pack"),
    ("not_a_pack", "Heron.S01.Part.1.720p.WEB-A", PACK, "a part of the season"),
    ("not_a_pack", "Heron.S01E01E02.720p.WEB-A", PACK, "only S01E01 to S01E02"),
    ("extras", "[Grp] Heron - 02.5 [720p]", EPISODE, "extras"),
    ("pack", "Up.2009-2017.Collection.720p.BluRay.x264-A", {}, "several films"),
    ("extras", "Heron.S01.Extras.720p.BluRay.x264-A", PACK, "extras"),
    ("other_edition", "Up.2009.Directors.Cut.1080p.BluRay-A", {"held": WEB_720}, "keeps the edition"),
    (
        "blocklisted",
        "Up.2009.720p.WEB-A",
        {"blocklist": [Exclusion("up 2009 720p web a", None, None, None, "Fake.")]},
        "Fake.",
    ),
]


@pytest.mark.parametrize(
    ("code", "name", "criteria", "words"), REJECTIONS, ids=[each[0] for each in REJECTIONS]
)
def test_a_rejection_has_its_code_and_names_its_cause(code, name, criteria, words):
    [candidate] = ranked([name], **criteria)
    assert candidate.rejection == code
    assert words in candidate.reason


def test_every_code_is_tried_above():
    assert {each[0] for each in REJECTIONS} == set(RejectionCode)


@pytest.mark.parametrize(
    ("name", "criteria"),
    [
        (release("Up.2009.2160p.WEB-A", size=20_000), {}),
        (release("Up.2009.480p.WEB-A", size=900 * GB), {}),
        ("Up.2009.720p.WEB-A", {"min_bytes_per_hour": GB, "max_bytes_per_hour": GB}),
        ("Up 2009", {}),
        ("Up.2009.Criterion.Collection.720p.BluRay.x264-A", {}),
        ("Up.The.Final.Cut.2009.1080p.BluRay.x264-A", {}),
        ("Up.2009.1080p.BluRay.x264-3D", {}),
        ("Up.2009.1080p.BluRay.x264.Incl.Sample-A", {}),
        ("Heron.S01E02.1080p.SBS.WEB-DL.H264-A", EPISODE),
        (release("Up.2009.720p.WEB-A", imdb_id="tt0075376"), {}),
        (release("Up.720p.WEB-A", imdb_id="tt01049413", tmdb_id=0), {}),
        ("Up.2009.1080p.BluRay.REMUX.AVC.FLAC-A", {}),
        ("Up.2009.3D.1080p.BluRay.x264-A", {"preferred_words": ("3d",)}),
        ("Up.2009.German.DL.1080p.BluRay.x264-A", {}),
        ("Up.2009.FRENCH.1080p.WEB-A", {"languages": ()}),
        ("Up.2009.FRENCH.1080p.WEB-A", {"title": replace(UP, language="fr")}),
        ("Up.2009.FRENCH.1080p.WEB-A", {"title": replace(UP, language=None)}),
        ("Up.2009.1080p.WEB-CAMELOT", {"forbidden_words": ("cam", "up", "1.*p", "(")}),
        ("Piranha.3D.2010.720p.BluRay.x264-A", {"title": film("Piranha 3D", 2010)}),
        ("The.Good.German.2006.720p.WEB-A", {"title": film("The Good German", 2006, language="en")}),
        ("Blade.Runner.2049.1080p.BluRay.x264-A", {"title": film("Blade Runner 2049", 2017)}),
        ("2012.2009.1080p.BluRay.x264-A", {"title": film("2012", 2009)}),
        (
            release("Birdman.2014.720p.WEB-A", tmdb_id=5),
            {"title": film("Birdman or (Virtue)", 2014, tmdb_id=5)},
        ),
        ("Extras.S01E02.720p.WEB-A", {"title": series("Extras"), "slot": SECOND}),
        ("The.100.S01E02.720p.WEB-A", {"title": series("The 100"), "slot": SECOND}),
        ("1923.S01E02.720p.WEB-A", {"title": series("1923", 2022), "slot": SECOND}),
        (
            release("Heron.S01E02.720p.WEB-A", imdb_id="tt2"),
            EPISODE | {"title": replace(HERON, imdb_id="tt1")},
        ),
        (release("Heron.US.S01E02.720p.WEB-A", tvdb_id=8), EPISODE),
        ("[Grp] Heron - 02 (1080p) [ABCD1234]", EPISODE),
        ("Heron.S01.COMPLETE.BluRay.x264-A", PACK),
        ("Heron.S01E01-E04.720p.WEB-A", PACK),
        ("Heron.Complete.Series.720p.WEB-A", PACK),
    ],
)
def test_what_only_looks_wrong_is_acceptable(name, criteria):
    assert verdict(name, **criteria) is None


def test_an_episodes_name_is_no_tag_and_outweighs_a_wrong_id():
    title = replace(HERON, episodes=(Episode(1, 1, "Pilot"), Episode(1, 2, "The Sample")))
    assert verdict(release("Heron.S01E02.The.Sample.720p.WEB-A", tvdb_id=8), title, SECOND) is None
    assert verdict("Heron.S01E02.The.Sample.720p.WEB-A.sample", title, SECOND) == "sample"
    assert verdict(release("Heron.S01E01.Pilot.720p.WEB-A", tvdb_id=8), title, Slot(1, 1)) == "other_id"


def test_a_series_may_bear_its_seasons_year_but_not_a_remakes():
    aired = (Episode(1, 1, air_date=date(2020, 1, 1)), Episode(5, 1, air_date=date(2025, 1, 1)))
    title = replace(HERON, episodes=aired)
    assert verdict("Heron.2025.S05E01.720p.WEB-A", title, Slot(5, 1)) is None
    assert verdict("Heron.2025.S01E01.720p.WEB-A", title, Slot(1, 1)) == "other_year"


def test_resolution_comes_before_source_and_that_before_a_proper_and_words():
    reasons = assert_order(
        [
            "Up.2009.2160p.WEBRip.x265-A",
            "Up.2009.1080p.BluRay.REMUX-A",
            "Up.2009.1080p.BluRay.x264-A",
            "Up.2009.PROPER.1080p.WEB-DL-A",
            "Up.2009.1080p.WEBDL.DDP5.1-A",
            "Up.2009.1080p.WEB-DL-A",
            "Up.2009.1080p.x264-A",
            "Up.2009.DVDRip.XviD-A",
            "Up.2009.2160p.HDCAM-A",
        ],
        sources=tuple(Source),
        preferred_words=("ddp5.1",),
    )
    assert reasons[0] == "2160p WEBRip: the best, ahead of the next on resolution."
    assert reasons[2] == "1080p Blu-ray: behind the one above, because its source is worse."
    assert reasons[4].startswith("1080p WEB-DL, with “ddp5.1”")
    assert "proper" in reasons[4]


@pytest.mark.parametrize(
    ("tags", "shown", "why"),
    [
        ("AI.Upscale", "upscaled", "it is upscaled"),
        ("with.Audio.Description", "audio description", "its sound has audio description"),
        ("HC", "burnt-in subtitles", "its subtitles are burnt in"),
        ("DV", "Dolby Vision only", "its Dolby Vision has no HDR fallback"),
    ],
)
def test_a_drawback_ranks_below_every_ordinary_release_and_above_a_cam(tags, shown, why):
    reasons = assert_order(
        [
            "Up.2009.DVDRip.XviD-A",
            "Up.2009.GERMAN.DVDRip.XviD-A",
            f"Up.2009.PROPER.2160p.{tags}.WEB-DL-A",
            "Up.2009.2160p.HDCAM-A",
        ],
        sources=tuple(Source),
        languages=("en", "de"),
    )
    assert reasons[2] == f"2160p WEB-DL proper ({shown}): behind the one above, because {why}."


@pytest.mark.parametrize(
    ("word", "tag", "is_found"),
    [
        ("H265", "H.265", True),
        ("h.265", "H265", True),
        ("dolby vision", "Dolby_Vision", True),
        ("HDR10+", "HDR10Plus", True),
        ("DD+", "DD+5.1", True),
        ("HDR10+", "HDR10", False),
        ("HDR", "HDRip", False),
    ],
)
def test_words_are_whole_and_their_punctuation_is_free(word, tag, is_found):
    rejection = verdict(f"Up.2009.1080p.WEB.{tag}-A", forbidden_words=(word,))
    assert rejection == ("forbidden_word" if is_found else None)


def test_a_wanted_language_comes_before_a_better_picture():
    german, english = "Up.2009.German.DL.720p.WEB-A", "Up.2009.2160p.WEB-A"
    assert_order([german, english], languages=("de", "original"))
    assert_order([english, german, "Up.2009.FRENCH.2160p.BluRay.x265-A"], languages=())


def test_size_ranks_by_the_running_time():
    small, large = (release("Up.2009.1080p.WEB-A", size=size * GB) for size in (2, 7))
    assert "small for its running time" in assert_order([large, small])[1]
    assert "large for its running time" in assert_order([small, large], replace(UP, runtime=30))[1]


def test_a_packs_size_is_shared_among_its_episodes():
    pack = release("Heron.S01.720p.WEB-A", size=4 * GB)
    assert verdict(pack, **PACK, max_bytes_per_hour=2 * GB) is None
    assert verdict(pack, **PACK, max_bytes_per_hour=2 * GB - 1) == "too_large"


def test_tiny_videos_rank_by_quality_among_themselves():
    assert_order([release("Up.2009.1080p.WEB-A", size=30_000), release("Up.2009.720p.WEB-A", size=90_000)])


@pytest.mark.parametrize(
    ("doubtful", "words"),
    [
        (release("Up.2009.2160p.WEB-A", size=5_000_000), "far too small"),
        (release("Up.2009.2160p.WEB-A", passworded=True), "password"),
        (release("Up.2009.2160p.WEB-A", tmdb_id=1), "another title"),
        ("Up.2010.2160p.WEB-A", "slightly off"),
        ("Up.2160p.WEB-A", "no year"),
    ],
)
def test_a_doubt_puts_a_release_last(doubtful, words):
    assert words in assert_order([release("Up.2009.720p.WEB-A", size=3 * GB), doubtful])[1]


def test_a_bare_name_is_doubted_only_once_a_namesake_shows_up():
    bare, certain = "Heron.S01E02.1080p.WEB-A", "Heron.US.S01E02.720p.WEB-A"
    assert_order([bare, certain], **EPISODE)
    candidates = ranked([bare, certain, "Heron.UK.S01E02.720p.WEB-A"], **EPISODE)
    assert [each.release.name for each in candidates if not each.rejection] == [certain, bare]


def test_an_episode_is_doubted_for_anothers_name_or_for_coming_too_early():
    title = replace(
        HERON, episodes=(Episode(1, 1, "Reeds"), Episode(1, 2, "Mud", airs_at=1.6e9), Episode(1, 3, "Reeds"))
    )
    plain = "Heron.S01E02.720p.WEB-A"
    assert "name of S01E01" in assert_order([plain, "Heron.S01E02.Reeds.1080p.WEB-A"], title, SECOND)[1]
    early = release("Heron.S01E02.1080p.WEB-A", posted_at=1.59e9)
    assert "before" in assert_order([plain, early], title, SECOND)[1]


def test_less_to_download_comes_first():
    assert_order(["Heron.S01E02.720p.WEB-B", "Heron.S01E01E02.720p.WEB-A"], **EPISODE)
    assert_order(["Heron.S01.720p.WEB-A", "Heron.S01-S02.1080p.WEB-A"], **PACK)


def test_the_order_that_results_came_in_makes_no_difference():
    names = ["Up.2009.720p.WEB-A", "Up.2009.720p.WEB-B", "Up.2009.1080p.WEB-A", "Down.2009.720p.WEB-A", ""]
    releases = [
        release(name, indexer=indexer, link=link) for name in names for indexer in "AB" for link in "12"
    ]
    expected = ranked(releases)
    assert [each.rejection for each in expected] == [None] * 12 + ["other_title"] * 8
    for seed in range(10):
        assert ranked(random.Random(seed).sample(releases, len(releases))) == expected


@pytest.mark.parametrize("criteria", [{}, EPISODE, PACK])
def test_any_name_gets_a_verdict_and_only_what_is_wanted_is_acceptable(criteria):
    pieces = "Up Heron US 2009 2020.03.04 S01 S01E02 S00E00 E02 - 02 S01-S99 720p WEB Complete AKA ( ] / ² 鷺"
    chance = random.Random(0)
    releases = [
        release(
            chance.choice(["Up ", "Heron ", ""])
            + " ".join(chance.choices(pieces.split(), k=chance.randrange(6))),
            size=chance.choice([0, 1, GB, 10**19]),
        )
        for _ in range(1000)
    ]
    candidates = ranked(releases, **criteria)
    assert sorted(id(each.release) for each in candidates) == sorted(map(id, releases))
    assert all(each.reason.endswith(".") for each in candidates)
    acceptable = list(itertools.takewhile(lambda each: not each.rejection, candidates))
    assert len(acceptable) == sum(not each.rejection for each in candidates) > 0
    assert all((SECOND if criteria else FILM) in each.slots for each in acceptable)


def test_only_a_real_upgrade_is_acceptable():
    names = ["Up.2009.1080p.HDTV-A", "Up.2009.720p.BluRay.x264-A", "Up.2009.REPACK.720p.WEB-DL-A"]
    assert_order(names, held=WEB_720, cutoff_resolution=1080)
    assert verdict("Up.2009.PROPER.720p.HDTV-A", held=WEB_720) == "not_an_upgrade"
    assert verdict("Up.2009.720p.BluRay.x264-A", held=Quality(720)) == "not_an_upgrade"
    assert verdict("Up.2009.2160p.BluRay.x265-A", held=Quality()) == "not_an_upgrade"


@pytest.mark.parametrize(
    ("held", "expected"),
    [
        (Quality(720, Source.BLURAY), True),
        (Quality(1080, Source.TV, revision=1), True),
        (Quality(2160, Source.CAM), True),
        (Quality(None, Source.DVD), True),
        (Quality(720), True),
        (Quality(1080, Source.WEB), False),
        (Quality(2160, Source.TV), False),
        (Quality(1080), False),
        (Quality(None, Source.BLURAY), False),
        (Quality(), False),
    ],
)
def test_a_file_is_upgraded_while_it_is_known_to_be_short_of_the_cutoff(held, expected):
    assert replace(ANY, cutoff_resolution=1080, cutoff_source=Source.WEB).wants_better_than(held) is expected
    assert not ANY.wants_better_than(held)


@pytest.mark.parametrize(
    ("name", "rejection"),
    [
        ("Harbour.Lights.S01E01.Part.2.1080p.WEB.H264-LAB", "unknown_episode"),
        ("Harbour.Lights.S01E02.Part.2.1080p.WEB.H264-LAB", None),
        ("Harbour.Lights.S01E03.Part.1.1080p.WEB.H264-LAB", None),
        ("Harbour.Lights.S01E01.1080p.Blu-ray.AVC.DTS-HD.MA.5.1-LAB", "disc_image"),
        ("Harbour.Lights.S01E01.1080p.BluRay.REMUX.AVC.DTS-HD.MA.5.1-LAB", None),
    ],
)
def test_a_part_of_an_episode_and_an_untouched_disc_are_told_from_the_whole_video(name, rejection):
    episodes = tuple(Episode(1, at, each) for at, each in enumerate(["Kite", "Buoy", "The Storm (1)"], 1))
    title = series("Harbour Lights", episodes=episodes)
    slot = Slot(1, int(name.partition("S01E")[2][:2]))
    [found] = rank([Release(name=name, indexer="Index")], title, slot, ANY)
    assert found.rejection == rejection
