import random
from pathlib import Path, PurePath

import pytest
from pathvalidate import is_valid_filename

from nooklet.library.naming import LibraryRoots, lay_out_release, name_subtitles

ROOTS = LibraryRoots(Path("movies"), Path("tv"), Path("other"))
HASH = "9f86d081884c7d659a2feaa0c55ad015"
FILM = "Night.Train.2019.1080p.BluRay.x264-GRP"
TRAIN = "movies/Night Train (2019)/Night Train (2019)"
PACK = "Harbour.S01.1080p.WEB-DL-GRP"
HARBOUR = "tv/Harbour/Season 01/Harbour - S01"


def name_files(files, release, roots, **options):
    layout = lay_out_release(files, release, roots, **options)
    videos = {path: Path(f"{stem}{path.suffix.lower()}") for path, stem in layout.stems.items()}
    return videos | name_subtitles(files, layout.identities, videos) | layout.others


def named(release, *large, small=(), **options):
    files = {PurePath(name): 1000 for name in large} | {PurePath(name): 10 for name in small}
    return {str(path): str(target) for path, target in name_files(files, release, ROOTS, **options).items()}


@pytest.mark.parametrize(
    ("release", "file", "target"),
    [
        (FILM, "grp-nt-1080p.MKV", f"{TRAIN}.mkv"),
        (FILM, f"{HASH}.mkv", f"{TRAIN}.mkv"),
        (FILM, f"{HASH[:-5]}7cd12.mkv", f"{TRAIN}.mkv"),
        (FILM, "Episode 4.mkv", f"{TRAIN}.mkv"),
        (FILM, "grp-nt-sample.mkv", f"{TRAIN}.mkv"),
        (HASH, f"{FILM}.mkv", f"{TRAIN}.mkv"),
        ("download", f"{FILM}/{HASH}.mkv", f"{TRAIN}.mkv"),
        ("x" * 600, f"{FILM}.mkv", f"{TRAIN}.mkv"),
        ("Night.Train.1080p.BluRay", "a.mkv", "movies/Night Train/Night Train.mkv"),
        ("Who: Me? (2001)", "a.mkv", "movies/Who - Me (2001)/Who - Me (2001).mkv"),
        ("The.Interview.2014", "The.Interview.mkv", "movies/The Interview (2014)/The Interview (2014).mkv"),
        (
            "Harbour.2020.S01E02.Low.Tide.720p-GRP",
            f"{HASH}.mp4",
            "tv/Harbour (2020)/Season 01/Harbour (2020) - S01E02 - Low Tide.mp4",
        ),
        ("Harbour.S01E02E03.720p", "h.s01e02.mkv", f"{HARBOUR}E02-E03.mkv"),
        ("Harbour.S01E02.720p", "Harbour.S01E02.Low.Tide.mkv", f"{HARBOUR}E02 - Low Tide.mkv"),
        ("Harbour.S01E02.720p", "Harbour.S01E02.The.Trailer.mkv", f"{HARBOUR}E02 - The Trailer_.mkv"),
        ("download (2)", "Harbour.S01E02.mkv", f"{HARBOUR}E02.mkv"),
        ("Harbour", "S01E02.mkv", f"{HARBOUR}E02.mkv"),
        ("Harbour.S00E01.720p", "a.mkv", "tv/Harbour/Season 00/Harbour - S00E01.mkv"),
        ("News.2024.03.05.720p", "a.mkv", "tv/News/Season 2024/News - 2024-03-05.mkv"),
        ("[Group] Harbour - 112 [1080p]", "a.mkv", "tv/Harbour/Harbour - E112.mkv"),
        (PACK, f"Harbour.S01E02.720p/{HASH}.mkv", f"{HARBOUR}E02.mkv"),
        (PACK, "02 - Low Tide.mkv", f"{HARBOUR}E02 - Low Tide.mkv"),
        (PACK, "harbour.102.mkv", f"{HARBOUR}E02.mkv"),
        ("Harbour.S01-S03.720p", "Season 1/Episode 2.mkv", f"{HARBOUR}E02.mkv"),
        ("Harbour.S01-S03.720p", "Season 1/02.mkv", f"{HARBOUR}E02.mkv"),
        (PACK, f"{HASH}.mkv", f"other/{PACK}/{HASH}.mkv"),
        ("Holiday", "day one/beach.mp4", "other/Holiday/day one/beach.mp4"),
        ("download", "S01E02.mkv", "other/download/S01E02.mkv"),
        (FILM, "BDMV/STREAM/00001.m2ts", f"other/{FILM}/BDMV/STREAM/00001.m2ts"),
        ("Comic 012 (2019)", "Comic 012.cbz", "other/Comic 012 (2019)/Comic 012.cbz"),
    ],
    ids=lambda value: value[:40],
)
def test_one_file_finds_its_place(release, file, target):
    assert named(release, file) == {file: target}


def test_a_pack_gives_the_title_and_each_file_its_episode():
    extras = ["Extras/Harbour.S01E01.Bloopers.mkv", "Harbour.S01E02.Deleted.Scenes.mkv", "Interview 3.mkv"]
    assert named(PACK, "grp-h.s01e01.mkv", "grp-h.s01e02.the.interview.mkv", small=extras) == {
        "grp-h.s01e01.mkv": f"{HARBOUR}E01.mkv",
        "grp-h.s01e02.the.interview.mkv": f"{HARBOUR}E02 - The Interview.mkv",
    } | {name: f"other/{PACK}/{name}" for name in extras}


@pytest.mark.parametrize("pattern", ["nt-cd{}", "CD{}/nt", "Night Train Part {}"])
def test_a_split_film_keeps_both_parts_and_their_subtitles(pattern):
    expected = {
        f"{pattern.format(part)}.{kind}": f"{TRAIN} - cd{part}.{kind}"
        for part in (1, 2)
        for kind in ("avi", "srt")
    }
    assert named(FILM, *expected) == expected


@pytest.mark.parametrize(
    ("release", "target", "extras"),
    [
        (FILM, f"{TRAIN}.mkv", ["Diary Episode 1.mkv", "Diary Episode 2.mkv"]),
        ("Harbour.S01E02.720p", f"{HARBOUR}E02.mkv", ["Harbour.S01E02.Bloopers.mkv"]),
    ],
)
def test_a_well_named_extra_does_not_displace_an_obfuscated_main_video(release, target, extras):
    assert named(release, f"{HASH}.mkv", small=extras) == {f"{HASH}.mkv": target} | {
        name: f"other/{release}/{name}" for name in extras
    }


def test_a_collection_becomes_its_films():
    assert list(named("Train.Films.2019.1080p", "Day.Train.2017.mkv", "Night.Train.2019.mkv").values()) == [
        "movies/Day Train (2017)/Day Train (2017).mkv",
        f"{TRAIN}.mkv",
    ]


def test_two_videos_that_could_each_be_the_film_keep_their_names():
    assert named(FILM, "a.mkv", "b.mkv") == {name: f"other/{FILM}/{name}" for name in ("a.mkv", "b.mkv")}


def test_samples_and_clutter_stay_behind_but_extras_do_not():
    clutter = ["Sample/a.mkv", "sample.mkv", "nt-sample.mkv", "sample-nt.mkv", f"{FILM}.sample.mkv", "a.nfo"]
    extras = ["trailer.mkv", "trailer.srt", "poster.jpg", "Blood Sample.mkv"]
    assert named(FILM, "nt.mkv", small=clutter + extras) == {"nt.mkv": f"{TRAIN}.mkv"} | {
        name: f"other/{FILM}/{name}" for name in extras
    }


def test_a_title_with_the_word_is_no_sample():
    assert named("The.Sample.2019", "The.Sample.2019.mkv", small=["The.Sample.2019.sample.mkv"]) == {
        "The.Sample.2019.mkv": "movies/The Sample (2019)/The Sample (2019).mkv"
    }
    short_episode = "Harbour.S01E02.Blood.Sample.mkv"
    assert named(PACK, "Harbour.S01E01.mkv", small=[short_episode])[short_episode].startswith(f"{HARBOUR}E02")


def test_without_a_video_or_as_posted_every_file_is_kept():
    assert named("Book", "a.epub", "a.nfo") == {"a.epub": "other/Book/a.epub", "a.nfo": "other/Book/a.nfo"}
    small = ["Sample/a.mkv", "a.nfo", "a.srt"]
    assert named(FILM, "a.mkv", small=small, as_posted=True) == {
        name: f"other/{FILM}/{name}" for name in ["a.mkv", *small]
    }


def test_subtitles_keep_their_tags_and_never_share_a_name():
    endings = {
        "nt.srt": ".srt",
        "nt.eng.forced.srt": ".en.forced.srt",
        "nt.en.hi.srt": ".en.sdh.srt",
        "nt.hi.srt": ".hi.srt",
        "nt.pt-BR.srt": ".pt-BR.srt",
        "Subs/2_English.srt": ".en.srt",
        "Subs/3_English.srt": ".en.2.srt",
        "Subs/French (SDH).ass": ".fr.sdh.ass",
        "Subs/a.ger.sub": ".de.sub",
        "Subs/b.ger.idx": ".de.2.idx",
        "Subs/b.ger.sub": ".de.2.sub",
    }
    assert named(FILM, "nt.mkv", small=endings) == {"nt.mkv": f"{TRAIN}.mkv"} | {
        name: TRAIN + ending for name, ending in endings.items()
    }


def test_a_subtitles_place_tells_its_language():
    endings = {
        "eng/nt.srt": ".en.srt",
        "rus/nt.srt": ".ru.srt",
        "Subs/French (SDH)/nt.srt": ".fr.sdh.srt",
        "Subs/de/Forced/nt.srt": ".de.forced.srt",
        "Subs/nt/pt-BR/1.srt": ".pt-BR.srt",
        "UKR Subs [Lab]/Signs/nt.ass": ".uk.ass",
        "ItaSubs/nt.forced.srt": ".it.forced.srt",
        "Dutch/nt.hi.srt": ".nl.sdh.srt",
        "Hindi/nt.hi.srt": ".hi.srt",
        "English/nt.swe.srt": ".sv.srt",
        "[pol] nt.srt": ".pl.srt",
        "Let It Be/nt.srt": ".srt",
    }
    assert named(FILM, "nt.mkv", small=endings) == {"nt.mkv": f"{TRAIN}.mkv"} | {
        name: TRAIN + ending for name, ending in endings.items()
    }
    assert named(FILM, "It/nt.mkv", small=["It/nt.srt"])["It/nt.srt"] == f"{TRAIN}.srt"


def test_a_title_is_not_read_as_a_language():
    targets = named("Let.It.Be.1970", "a.mkv", small=["Let.It.Be.srt"])
    assert targets["Let.It.Be.srt"] == "movies/Let It Be (1970)/Let It Be (1970).srt"


def test_subtitles_in_a_pack_find_their_episodes():
    expected = {
        "Subs/h.s01e01/2_English.srt": f"{HARBOUR}E01.en.srt",
        "Subs/h.s01e02/2_English.srt": f"{HARBOUR}E02.en.srt",
        "Harbour 1x02.nl.srt": f"{HARBOUR}E02.nl.srt",
        "Harbour 1x01 No Way Out.srt": f"{HARBOUR}E01.srt",
        "Harbour 1x09.nl.srt": f"other/{PACK}/Harbour 1x09.nl.srt",
        "English.srt": f"other/{PACK}/English.srt",
    }
    assert expected.items() <= named(PACK, "h.s01e01.mkv", "h.s01e02.mkv", small=expected).items()


def test_a_long_title_is_cut_but_the_episode_and_the_tags_are_not():
    targets = named(f"{'海' * 120}.S01E02.{'Long.' * 60}720p", "a.mkv", small=["a.en.forced.srt"])
    assert "S01E02" in targets["a.mkv"]
    assert targets["a.en.forced.srt"] == targets["a.mkv"].removesuffix(".mkv") + ".en.forced.srt"


@pytest.mark.parametrize("seed", range(40))
def test_any_release_gets_legal_distinct_names_and_loses_nothing(seed):
    chance = random.Random(seed)
    words = [
        "a",
        "A",
        "a?",
        "a*",
        "CON",
        "..",
        "é" * 60,
        "S01E02",
        "s01e03",
        "2019",
        "cd1",
        "en",
        ":",
        "\udce9",
    ]

    def name():
        return chance.choice(" .").join(chance.choices(words, k=chance.randint(1, 3)))

    files = {
        PurePath(chance.choice(["", "x?", "x*"]), name() + chance.choice([".mkv", ".srt", ".idx", "x"])): size
        for size in range(100, 900, 100)
    }
    targets = name_files(files, name(), LibraryRoots(Path("m"), Path("m"), Path("m")))
    assert targets.keys() == files.keys()
    assert len({str(target).casefold() for target in targets.values()}) == len(files)
    for target in targets.values():
        assert target.parts[0] == "m"
        for part in target.parts:
            assert is_valid_filename(part, platform="windows")
            assert len(part.encode()) <= 255
            assert not part.startswith(".")
