import errno
import os

import pytest

from nooklet.demo.youtube import ERRORS
from nooklet.youtube.models import Obstacle
from nooklet.youtube.ytdlp.errors import classify, from_warnings


@pytest.mark.parametrize("prefix", ["", "\x1b[0;31mERROR:\x1b[0m [youtube] captcha_429: "])
@pytest.mark.parametrize("name", ERRORS)
def test_each_known_text_has_its_obstacle(name, prefix):
    assert name.startswith(classify(prefix + ERRORS[name]).obstacle)


@pytest.mark.parametrize(
    ("text", "obstacle"),
    [
        ("Video unavailable. This video is private", Obstacle.PRIVATE),
        ("Video unavailable. Something that YouTube has not said before", Obstacle.OTHER),
        ("Video unavailable. The owner has blocked it in your country", Obstacle.REGION),
        ("unable to download video data: HTTP Error 403: Forbidden", Obstacle.NETWORK),
        ("Unable to download webpage: HTTP Error 404: Not Found", Obstacle.NETWORK),
        ("[download] Got error: 100 bytes read, 900 more expected", Obstacle.NETWORK),
        ("Unable to extract player response", Obstacle.OTHER),
    ],
)
def test_only_a_positive_statement_is_terminal(text, obstacle):
    assert classify(text).obstacle is obstacle


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG, errno.EIO])
def test_a_failed_write_is_the_drives_fault(code):
    text = f"ERROR: unable to download video data: {OSError(code, os.strerror(code))}"
    assert classify(text).obstacle is Obstacle.DRIVE


def test_a_temporary_cause_among_warnings_comes_first():
    assert (
        from_warnings([ERRORS["removed_bare"], ERRORS["rate_limit_429"], "odd"]).obstacle
        is Obstacle.RATE_LIMIT
    )
    assert from_warnings(["odd"]) is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "ERROR: [youtube] a: Odd reply\nfrom https://a.example/v?sig=1 at /play?sig=2 (caused by X(1))",
            "yt-dlp failed: Odd reply from (an address) at (an address).",
        ),
        ("Odd; please report this issue on  https://a.example", "yt-dlp failed: Odd."),
        (
            "ERROR: unable to write data: [Errno 28] No space left on device",
            "Cannot write the download: no space left on device.",
        ),
    ],
)
def test_a_message_is_one_plain_sentence(text, said):
    assert str(classify(text)) == said
