"""What the demo's catalogue lists. All of it is made up."""

from datetime import date, timedelta

from msgspec.structs import replace

from nooklet.demo.catalogue import DRAWN
from nooklet.releases.titles import Episode, Title

FILM_MINUTES, EPISODE_MINUTES = 90, 22


def with_running_time(title: Title) -> Title:
    """The title with the length that the demo's videos have, by which a fake is told."""
    episodes = tuple(replace(each, runtime=EPISODE_MINUTES) for each in title.episodes)
    return replace(title, runtime=EPISODE_MINUTES if episodes else FILM_MINUTES, episodes=episodes)


def _film(number: int, name: str, year: int, overview: str) -> Title:
    return Title(kind="movie", name=name, year=year, overview=overview, tmdb_id=number, poster=DRAWN)


def _series(number: int, name: str, premiere: date, overview: str, *episodes: str) -> Title:
    return Title(
        kind="series",
        name=name,
        year=premiere.year,
        overview=overview,
        tmdb_id=number,
        tvmaze_id=number,
        tvdb_id=900_000 + number,
        poster=DRAWN,
        has_ended=True,
        episodes=tuple(
            Episode(1, place + 1, each, premiere + timedelta(weeks=place))
            for place, each in enumerate(episodes)
        ),
    )


FERRY = _series(
    6,
    "The Lantern Ferry",
    date(2024, 3, 4),
    "The last boat of the night calls at islands that are on no chart.",
    "Slack Water",
    "A Fare in Buttons",
    "The Fog Bell",
    "Both Shores",
)
OWLS = _series(
    7,
    "Owls of the Night Post",
    date(2023, 10, 2),
    "A mountain sorting office takes on staff who can see in the dark.",
    "First Class",
    "Return to Sender",
    "Postage Due",
    "The Dead Letter Loft",
)
KITES = _film(8, "A Winter of Kites", 2022, "Two snowed-in villages keep up their quarrel by air.")
LISTED = (FERRY, OWLS, KITES)  # on the indexer; the others come as NZBs

TITLES = (
    *LISTED,
    _film(
        1, "The Paper Lighthouse Keeper", 2021, "A lighthouse folded from sea charts must last one winter."
    ),
    _film(
        2, "Moths of Quillon Marsh", 2019, "The marsh's last lantern goes out, and its moths find the moon."
    ),
    _film(3, "The Salt Cartographer", 2018, "A map of the salt flats is finished on the day that it rains."),
    _series(
        4,
        "Tinwhistle Harbour",
        date(2022, 4, 3),
        "In this harbour the tide keeps its own hours.",
        "Slack Water",
        "The Borrowed Tide",
    ),
    _series(
        5,
        "The Orrery Menders",
        date(2023, 9, 8),
        "A workshop repairs clockwork heavens, and the real one starts to follow.",
        "A Loose Moon",
        "Saturn Runs Late",
    ),
)
