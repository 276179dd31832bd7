"""The languages that an indexer lists for a release, in the ranking and at the import."""

import pytest
from msgspec.structs import replace

from nooklet.releases.qualities import Profile
from nooklet.releases.ranking import rules
from nooklet.releases.ranking.rules import SearchCriteria, parse_release
from nooklet.releases.release_info import Release
from nooklet.releases.titles import FILM
from nooklet.store import config
from tests.support.libraries import HERON, import_for, owned, stored
from tests.support.videos import real_video

ENGLISH = replace(HERON, language="en", runtime=None)


@pytest.mark.parametrize(
    ("tag", "listed", "languages", "is_taken"),
    [
        ("", ("de",), ("de",), False),
        ("", ("en",), (), True),
        ("", ("de", "en"), ("de", "en"), True),
        ("GERMAN.", ("de", "en"), ("de", "en"), True),
        ("GERMAN.", ("en",), ("de",), False),
        ("MULTi.", ("fr",), ("multi", "fr"), True),
        ("MULTi.", ("fr", "de"), ("fr", "de"), False),
    ],
)
def test_they_count_where_the_name_says_nothing_or_less(tag, listed, languages, is_taken):
    wanted = SearchCriteria(ENGLISH, FILM, Profile(name="Usual"), None)
    offered = parse_release(
        Release(name=f"Heron.Lake.2020.{tag}1080p.WEB-GRP", indexer="", languages=listed), wanted
    )
    assert (offered.parsed.languages, not rules.language(offered, wanted)) == (languages, is_taken)


@pytest.mark.parametrize(("audio", "is_taken"), [("ger", True), (None, True), ("fre", False)])
async def test_the_import_holds_the_audio_to_them(world, audio, is_taken):
    def want_german(tx):
        config.save_profile(
            tx, replace(config.get_profile(tx.db, config.DEFAULT_PROFILE_ID), languages=("de",))
        )

    async with world.running() as app:
        await app.database.write(want_german)
        title, files = await stored(app, ENGLISH), {"a.mkv": real_video(audio=[audio])}
        name = "Heron.Lake.2020.1080p.WEB-GRP"
        row = await import_for(world, app, title, [FILM], name, files, languages=("de",))
        held = [file.imported.languages for file in (await owned(app, title)).values()]
    assert (held, "Wrong language" in (row.reason or "")) == ([("de",)] * is_taken, not is_taken)
