"""The login cookie, which carries a login's token."""

import hmac

from itsdangerous import BadSignature
from quart import Quart, Response, current_app, request
from quart_auth import AuthUser, QuartAuth, current_user, login_user, logout_user

from nooklet.settings import Settings
from nooklet.store import vault

NAME = "nooklet_login"


class _Cookie(QuartAuth):
    def load_token(self, token: str, app: Quart | None = None) -> str | None:
        """Check the signature, but not its date, which may be a wrong clock's. The login's row expires."""
        key = (app or current_app).secret_key
        if not key or not self.salt:
            return None
        try:
            login: str = self.serializer_class(key, self.salt).loads(token)
        except BadSignature:
            return None
        return login

    async def after_request(self, response: Response) -> Response:
        # One Nooklet may be reached both over a LAN's plain http and under a proxy's https and sub-path.
        self.cookie_secure, self.cookie_path = request.is_secure, request.script_root or "/"
        return await super().after_request(response)


def token() -> str | None:
    return current_user.auth_id


def give(login: str) -> None:
    login_user(AuthUser(login), remember=True)


def take_back() -> None:
    logout_user()


def install(app: Quart, settings: Settings) -> None:
    app.secret_key = hmac.digest((settings.data_dir / vault.KEY_FILE).read_bytes(), b"cookie", "sha256")
    _Cookie(app, cookie_name=NAME, cookie_http_only=True, cookie_samesite="Lax")
