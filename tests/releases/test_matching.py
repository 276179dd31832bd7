from datetime import date

import pytest

from nooklet.releases.matching import TitleMatch, is_name_of, match_title, title_key
from nooklet.releases.name_mapping import slots_of
from nooklet.releases.names import ParsedName, parse_name
from nooklet.releases.titles import FILM, Episode, Title
from tests.support.known_titles import film, series


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Amélie", "AMELIE"),
        ("Ame\u0301lie", "Amélie"),
        ("Law & Order: SVU", "law.and.order.svu"),
        ("Grey\u2019s Anatomy", "Greys Anatomy"),
        ("S.W.A.T.", "Swat"),
        ("WALL·E", "Wall-E"),
        ("Æon Flux", "Aeon Flux"),
        ("Die Straße", "Die Strasse"),
        ("Alien³", "Alien 3"),
    ],
)
def test_one_title_has_one_key(one, other):
    assert title_key(one) == title_key(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("Up", "Upgrade"), ("進撃の巨人", "鬼滅の刃"), ("दिल", "दाल"), ("!!!", "$"), ("かき", "かぎ")],
)
def test_different_titles_have_different_keys(one, other):
    assert title_key(one) != title_key(other)


@pytest.mark.parametrize(
    ("name", "year", "title"),
    [
        ("Up", 2009, film("Up", 2009)),
        ("Up", 2010, film("Up", 2009)),
        ("Up", None, film("Up", 2009)),
        ("Up", 2009, film("Up", None)),
        ("Oben", 2009, film("Up", 2009, aliases=("Oben",))),
        ("Oben AKA Up", 2009, film("Up", 2009)),
        ("Wonder Woman", 1984, film("Wonder Woman 1984", 2020)),
        ("Wonder Woman 1984", 2020, film("Wonder Woman 1984", 2020)),
        ("Dracula", 2000, film("Dracula 2000", 2000)),
        ("1917", 2019, film("1917", 2019)),
        ("Matrix", 1999, film("The Matrix", 1999)),
        ("Matrix, The", None, film("The Matrix", 1999)),
        ("The Fantastic Four", 2005, film("Fantastic 4", 2005)),
        ("Rocky 2", 1979, film("Rocky II", 1979)),
        ("The Godfather 2", 1974, film("The Godfather Part II", 1974)),
        ("Kill Bill Volume One", 2003, film("Kill Bill: Vol. 1", 2003)),
        ("Twelve Monkeys", 1995, film("12 Monkeys", 1995)),
        ("Fast Furious", 2009, film("Fast & Furious", 2009)),
        ("Romeo and Juliet", 1996, film("Romeo + Juliet", 1996)),
        ("Fack ju Goehte", 2013, film("Fack ju Göhte", 2013)),
        ("Fack ju Gohte", 2013, film("Fack ju Göhte", 2013)),
        ("Mord mit Aussicht für alle", None, series("Mord mit Aussicht fuer alle")),
        ("Agents of SHIELD", None, series("Marvel's Agents of S.H.I.E.L.D.")),
        ("3 Percent", None, series("3%")),
        ("The Office US", None, series("The Office", 2005, country="US")),
        ("The Office (US) (2005)", None, series("The Office", 2005, country="US")),
        ("The Office (2005)", None, series("The Office", 2005, country="US")),
        ("The Office UK", None, series("The Office", 2001, country="GB")),
        ("The Office", None, series("The Office (US)", 2005, country="US")),
        ("MasterChef AU", None, series("MasterChef Australia", country="AU")),
        ("This Is Us", None, series("This Is Us", country="US")),
        ("The Last of Us", 2023, series("The Last of Us", 2023, country="CA")),
        ("Space", 1999, series("Space: 1999", 1975)),
        ("The Office U.S.", None, series("The Office", 2005, country="US")),
        ("Taskmaster New Zealand", None, series("Taskmaster", country="NZ")),
        ("Taskmaster New Zealand", None, series("Taskmaster NZ", country="NZ")),
        ("The Traitors India", None, series("The Traitors", country="IN")),
        ("Skam NO", None, series("Skam", country="NO")),
        ("House of Cards US", None, series("House of Cards", language="en")),
        ("Stephen Colbert", None, series("The Late Show with Stephen Colbert", is_daily=True)),
        ("The Tonight Show", None, series("The Tonight Show Starring Jimmy Fallon", is_daily=True)),
        ("Jimmy Kimmel", None, series("Jimmy Kimmel Live!", is_daily=True)),
        ("BBC Planet Earth II", None, series("Planet Earth II")),
        ("Spy x Family", None, series("SPY\u00d7FAMILY")),
        ("Ford vs Ferrari", 2019, film("Ford v Ferrari", 2019)),
        ("Up (Oben)", 2009, film("Up", 2009, aliases=("Oben",))),
        ("Oben / Up", 2009, film("Up", 2009, aliases=("Oben",))),
    ],
)
def test_a_title_is_known_however_it_is_written(name, year, title):
    assert is_name_of(name, year, title)


@pytest.mark.parametrize(
    ("name", "year", "title"),
    [
        ("Upgrade", 2009, film("Up", 2009)),
        ("Up in the Air", 2009, film("Up", 2009)),
        ("Up", 2011, film("Up", 2009)),
        ("", None, film("Up", 2009)),
        ("Dune", 1984, film("Dune", 2021)),
        ("Wonder Woman", 1984, film("Wonder Woman", 2017)),
        ("Wonder Woman", 2017, film("Wonder Woman 1984", 2020)),
        ("Wonder Woman", None, film("Wonder Woman 1984", 2020)),
        ("Blade Runner 2049", None, film("Blade Runner", 1982)),
        ("Scream 2", 1997, film("Scream", 1996)),
        ("Rocky III", None, film("Rocky II", 1979)),
        ("10", None, film("X", 2022)),
        ("Frozen", 2013, film("Frozen: Behind the Ice", 2013)),
        ("The Batman", None, series("Batman", 1966)),
        ("Fear the Walking Dead", None, series("The Walking Dead")),
        ("The Walking Dead Dead City", None, series("The Walking Dead")),
        ("Star Trek", None, series("Star Trek: Discovery")),
        ("The Office UK", None, series("The Office", 2005, country="US")),
        ("The Office US", None, series("The Office", 2001, country="GB")),
        ("The Office", 2001, series("The Office", 2005, country="US")),
        ("Love Is Blind UK", None, series("Love Is Blind")),
        ("MasterChef", None, series("MasterChef Australia", country="AU")),
        ("Doctor Who", 2005, series("Doctor Who", 1963)),
        ("Taskmaster New Zealand", None, series("Taskmaster", country="GB")),
        ("Narcos Mexico", None, series("Narcos", language="en")),
        ("Love Is Blind UK", None, series("Love Is Blind", language="en")),
        ("The Bridge US", None, series("The Bridge", language="sv")),
        ("The Office (Superfan Episodes)", None, series("The Office")),
        ("Bear Grylls", None, series("Running Wild with Bear Grylls")),
    ],
)
def test_another_title_is_not_taken_for_it(name, year, title):
    assert not is_name_of(name, year, title)


@pytest.mark.parametrize(
    ("name", "year", "title"),
    [
        ("Jack Ryan", None, series("Tom Clancy's Jack Ryan")),
        ("Last Week Tonight", None, series("Last Week Tonight with John Oliver")),
        ("Birds of Prey", 2020, film("Birds of Prey (and the Emancipation of Harley Quinn)", 2020)),
    ],
)
def test_an_abridged_name_needs_other_evidence_and_no_other_year(name, year, title):
    assert match_title(name, year, title) is TitleMatch.UNPROVEN
    assert match_title(name, 1990, title) is TitleMatch.NONE


def codes(name, title):
    return [slot.code for slot in slots_of(parse_name(name), title)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Heron.S02E03.720p", ["S02E03"]),
        ("Heron.S01E01E02.720p", ["S01E01", "S01E02"]),
        ("Heron.S01E02-E04.720p", ["S01E02", "S01E03", "S01E04"]),
        ("Heron.S01E04E05.720p", ["S01E04"]),
        ("Heron.S02.720p", ["S02E01", "S02E02", "S02E03"]),
        ("[Grp] Heron - 06 [720p]", ["S02E02"]),
        ("Heron.S01E05.720p", []),
        ("Heron.S03.720p", []),
        ("Heron.2020.720p", []),
    ],
)
def test_a_name_holds_only_episodes_that_the_title_has(name, expected):
    assert codes(name, series("Heron", seasons=(4, 3))) == expected


def test_anime_may_be_counted_straight_through_under_a_season():
    anime = series("Heron", seasons=(4, 3), is_anime=True)
    assert codes("Heron.S02E06.720p", anime) == codes("Heron.S01E06.720p", anime) == ["S02E02"]
    assert codes("Heron.S02E04.720p", anime) == []


def test_specials_do_not_count_towards_absolute_numbers_and_are_found_by_name():
    title = Title(kind="series", name="Heron", episodes=(Episode(0, 1, "Winter Visit"), Episode(1, 1)))
    assert codes("[Grp] Heron - 01 [720p]", title) == ["S01E01"]
    assert codes("Heron.S01E00.Winter.Visit.720p", title) == ["S00E01"]


def test_a_daily_show_goes_by_date_and_two_of_one_day_by_name():
    first, second = date(2024, 3, 4), date(2024, 3, 5)
    episodes = (
        Episode(0, 1, "Best Of", first),
        Episode(9, 1, "Otters", first),
        Episode(9, 2, "Voles", second),
        Episode(9, 3, "Newts", second),
    )
    show = Title(kind="series", name="Tonight", is_daily=True, episodes=episodes)
    assert codes("Tonight.2024.03.04.720p", show) == ["S09E01"]
    assert codes("Tonight.2024.03.05.Newts.720p", show) == ["S09E03"]
    assert codes("Tonight.2024.03.05.720p", show) == codes("Tonight.2024.03.06.720p", show) == []


def test_a_film_is_no_episode_unless_the_number_is_its_own():
    assert slots_of(parse_name("Heron.2020.720p"), film("Heron")) == (FILM,)
    assert codes("Heron.S01E01.720p", film("Heron")) == codes("[Grp] Heron - 13 [720p]", film("Heron")) == []
    assert slots_of(ParsedName("Apollo", episodes=(13,), absolute=(13,)), film("Apollo 13")) == (FILM,)
