"""The demo's films, series and YouTube channels. All of them are made up."""

from datetime import UTC, date, datetime, timedelta

from msgspec.structs import replace

from nooklet.demo.catalogue import DRAWN
from nooklet.demo.youtube import DemoChannel, DemoTrack, DemoYouTube
from nooklet.releases.titles import Episode, Title

FILM_MINUTES, EPISODE_MINUTES = 90, 22


def _film(number: int, name: str, year: int, overview: str) -> Title:
    return Title(kind="movie", name=name, year=year, overview=overview, tmdb_id=number, poster=DRAWN)


def _series(number: int, name: str, premiere: date, overview: str, *names: str) -> Title:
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
            Episode(1, n + 1, each, premiere + timedelta(weeks=n)) for n, each in enumerate(names)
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


_FIELD_NOTES = {
    ("2025-04-12 06:10", "First light on the marsh"): (
        "The tide turns at dawn.",
        "A heron lands in the reeds.",
    ),
    ("2025-04-12 19:40", "The marsh at dusk"): ("The starlings gather.", "Then the bittern begins to call."),
    ("2025-09-03 12:00", "Counting eels"): ("Eels travel by night.", "We count them at the sluice."),
}
_WORKSHOP = ("Sharpening a plane", "A dovetail by hand", "Steam-bending oak", "Finishing with wax")
_STEMS = (
    "S2025E041201 - First light on the marsh",
    "S2025E041202 - The marsh at dusk",
    "S2025E090301 - Counting eels",
)
FIELD_NOTES_FILES = {
    "Field Notes/tvshow.nfo",
    "Field Notes/poster.jpg",
    *(
        f"Field Notes/Season 2025/{stem}{ending}"
        for stem in _STEMS
        for ending in (".mp4", ".jpg", "-thumb.jpg", ".nfo", ".en.srt")
    ),
}


def field_notes(site: DemoYouTube) -> DemoChannel:
    """Add the channel that the demo follows, which should become FIELD_NOTES_FILES."""
    channel = site.add_channel("fieldnotes", "Field Notes", "A year on a salt marsh.")
    for (time, title), (first, second) in _FIELD_NOTES.items():
        channel.upload(
            title,
            published_at=datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp(),
            scene=title,
            heights=(360,),
            captions=[DemoTrack("en", [(0.2, 1.8, first), (2.0, 3.8, second)])],
        )
    return channel


def workshop(site: DemoYouTube) -> DemoChannel:
    """Add a second channel, for the user to subscribe to."""
    channel = site.add_channel("workshop", "The Slow Workshop", "Woodwork with hand tools.")
    for month, title in enumerate(_WORKSHOP, 1):
        channel.upload(
            title,
            published_at=datetime(2026, month, 1, tzinfo=UTC).timestamp(),
            scene=title,
            heights=(360,),
            captions=[DemoTrack("en", [(0.2, 3.8, f"Today: {title.lower()}.")], automatic=True)],
        )
    return channel


def with_running_time(title: Title) -> Title:
    """Give a title the length that the demo's videos have, by which a fake is recognised."""
    episodes = tuple(replace(each, runtime=EPISODE_MINUTES) for each in title.episodes)
    return replace(title, runtime=EPISODE_MINUTES if episodes else FILM_MINUTES, episodes=episodes)
