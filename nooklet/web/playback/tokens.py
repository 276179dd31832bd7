"""The token in a player's link, which opens one video for one user, for a day.

It is signed rather than stored. It ends early with its user's account or password.
"""

import hashlib

import apsw
import msgspec
from itsdangerous import BadData, URLSafeSerializer
from msgspec import Struct
from quart import current_app

from nooklet.runtime.clock import DAY, HOUR
from nooklet.store import credentials, downloads, users
from nooklet.store.users import StoredUser
from nooklet.web.api.replies import ApiError

LIFETIME = DAY
_CLOCK_SLACK = HOUR


class LinkedFile(Struct, frozen=True, array_like=True, tag="f"):
    """A video in the library."""

    file_id: int


class LinkedDownload(Struct, frozen=True, array_like=True, tag="d"):
    """One video of a download, wherever it is by now."""

    download_id: str
    video: str


LinkedVideo = LinkedFile | LinkedDownload


class PlayToken(Struct, frozen=True, array_like=True):
    """What a link's token says."""

    user_id: int
    password_stamp: str
    expires_at: int
    video: LinkedVideo


def issue(user: StoredUser, video: LinkedVideo, now: float) -> PlayToken:
    return PlayToken(user.id, _password_stamp(user), int(now + LIFETIME), video)


def encode(token: PlayToken) -> str:
    return _serializer().dumps(msgspec.to_builtins(token))


def decode(text: str) -> PlayToken:
    """Read a token that this Nooklet has signed. Any other text gets 403."""
    try:
        return msgspec.convert(_serializer().loads(text), PlayToken)
    except (BadData, msgspec.ValidationError):
        raise ApiError(403, "invalid_link", "This link is not valid. Copy all of it again.") from None


def require_valid(db: apsw.Connection, token: PlayToken, now: float) -> None:
    """Raise a 403 unless the token still opens its video."""
    # One that was made while the clock was far ahead would otherwise last until that day.
    if not 0 < token.expires_at - now <= LIFETIME + _CLOCK_SLACK:
        raise ApiError(403, "link_expired", "This link has expired. Press Play for a new one.")
    user = users.get(db, token.user_id)
    if user is None or _password_stamp(user) != token.password_stamp or not _may_play(db, user, token.video):
        raise ApiError(403, "link_revoked", "This link ended when its user's account or password changed.")


def _may_play(db: apsw.Connection, user: StoredUser, video: LinkedVideo) -> bool:
    """Whether the user still has the right, which an administrator who was demoted may have lost."""
    download = downloads.get(db, video.download_id) if isinstance(video, LinkedDownload) else None
    return download is None or user.is_admin or download.user_id == user.id


def _password_stamp(user: StoredUser) -> str:
    """Return a value that changes with the password. The hash is salted, so it tells nothing of that."""
    return credentials.digest(user.password_hash or "").hex()[:12]


def _serializer() -> URLSafeSerializer:
    assert current_app.secret_key
    return URLSafeSerializer(current_app.secret_key, "play", signer_kwargs={"digest_method": hashlib.sha256})
