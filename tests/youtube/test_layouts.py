import pytest

from nooklet.youtube import layouts
from nooklet.youtube.models import VideoNumber, YouTubeVideo


@pytest.mark.parametrize(
    ("title", "written"),
    [
        ("Dawn | Official Trailer", "Dawn - Official Trailer_"),
        ("Sample", "Sample_"),
        ("Dawn-short2", "Dawn-short2_"),
        ("Trailer park", "Trailer park"),
        ("A counterexample", "A counterexample"),
        ("The interview", "The interview"),
    ],
)
def test_no_episode_is_named_as_jellyfins_extras_are(title, written):
    stem = layouts.tv_stem("Show", VideoNumber(1, 2), YouTubeVideo(id="a", title=title))
    assert stem == f"Show/Season 1/S01E002 - {written}"
