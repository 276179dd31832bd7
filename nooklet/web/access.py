"""How often a password may be guessed.

The login cookie, which carries a login's token.

Who is asking, and whether they may. Every route needs a caller unless it is marked `public`.
"""

import hmac
import ipaddress
import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, urlencode

from itsdangerous import BadSignature
from quart import Quart, Response, ResponseReturnValue, current_app, g, redirect, request, websocket
from quart.wrappers import BaseRequestWebsocket
from quart_auth import AuthUser, QuartAuth, current_user, login_user, logout_user

from nooklet.actors.accounts import CREDENTIAL_TABLES, Accounts, AdminKey, Credential, LoginToken, UserKey
from nooklet.actors.tree import Tree
from nooklet.runtime.clock import Clock
from nooklet.settings import Settings
from nooklet.store import users, vault
from nooklet.web.admin_key import load_admin_key
from nooklet.web.api.replies import ApiError, is_page_request
from nooklet.web.context import application

THROTTLE_SECONDS = 600
ATTEMPTS_PER_NAME = 10
ATTEMPTS_PER_ADDRESS = 30
_MOST_REMEMBERED = 50_000


class _Attempts:
    """The times of each key's latest tries."""

    def __init__(self, allowed: int) -> None:
        self._allowed = allowed
        self._times: OrderedDict[str, list[float]] = OrderedDict()

    def wait(self, key: str, now: float) -> float:
        times = self._times.get(key, [])
        return times[0] + THROTTLE_SECONDS - now if len(times) == self._allowed else 0

    def count(self, key: str, now: float) -> None:
        self._times[key] = [*self._times.pop(key, []), now][-self._allowed :]
        if len(self._times) > _MOST_REMEMBERED:
            self._times.popitem(last=False)

    def refund(self, key: str) -> None:
        del self._times.get(key, [])[-1:]

    def forget(self, key: str) -> None:
        self._times.pop(key, None)


class LoginThrottle:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._names, self._networks = _Attempts(ATTEMPTS_PER_NAME), _Attempts(ATTEMPTS_PER_ADDRESS)

    def attempt(self, name: str, address: str) -> None:
        """Count a try before it is checked, so that many at once get no further. Raises a 429."""
        now, name, network = self._clock(), _name_key(name), _network_key(address)
        if (wait := max(self._names.wait(name, now), self._networks.wait(network, now))) > 0:
            message = f"Too many wrong passwords: try again in {math.ceil(wait / 60)} min."
            raise ApiError(429, "too_many_requests", message, {"Retry-After": str(math.ceil(wait))})
        self._names.count(name, now)
        self._networks.count(network, now)

    def succeeded(self, name: str, address: str) -> None:
        """The address keeps its other tries: an account of one's own buys no guesses at the rest."""
        self.forgive(name)
        self._networks.refund(_network_key(address))

    def forgive(self, name: str) -> None:
        self._names.forget(_name_key(name))


def _name_key(name: str) -> str:
    return users.fold(name)[:100]


def _network_key(address: str) -> str:
    """An IPv6 customer has a whole /64 to choose from."""
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or ipaddress.ip_network((int(parsed), 64), strict=False))
    return address


COOKIE_NAME = "nooklet_login"


class _LoginCookie(QuartAuth):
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


def _cookie_token() -> str | None:
    return current_user.auth_id


def _set_cookie(login: str) -> None:
    login_user(AuthUser(login), remember=True)


def clear_cookie() -> None:
    logout_user()


def _install_cookie(app: Quart, settings: Settings) -> None:
    app.secret_key = hmac.digest((settings.data_dir / vault.KEY_FILE).read_bytes(), b"cookie", "sha256")
    _LoginCookie(app, cookie_name=COOKIE_NAME, cookie_http_only=True, cookie_samesite="Lax")


V = TypeVar("V", bound=Callable[..., object])
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class Caller:
    user_id: int
    name: str
    is_admin: bool


@dataclass(frozen=True)
class _AuthState:
    accounts: Accounts
    throttle: LoginThrottle
    operators_key: bytes


def public(view: V) -> V:
    view.access = "public"  # type: ignore[attr-defined]
    return view


def admin_only(view: V) -> V:
    view.access = "admin"  # type: ignore[attr-defined]
    return view


def skips_user_lookup(view: V) -> V:
    """For a public view that must answer without the database: nobody is looked up."""
    view.is_anonymous = True  # type: ignore[attr-defined]
    return view


def accepts_bearer_token(view: V) -> V:
    """The key may come in `Authorization`. Elsewhere that header may be a reverse proxy's own."""
    view.takes_bearer = True  # type: ignore[attr-defined]
    return view


def required_level(view: object) -> str:
    """Whom a view lets in: "public", "user" or "admin"."""
    return getattr(view, "access", "user")


def caller() -> Caller:
    found: Caller = g.get("caller")
    return found


def is_authenticated() -> bool:
    """For a public view, whose caller may be a stranger."""
    return g.get("caller") is not None


def login_token() -> str:
    """The token of the caller's login. Empty for a key."""
    credential = g.get("credential")
    return credential.secret if isinstance(credential, LoginToken) else ""


def csrf_token() -> str:
    """For a page to send back in `X-CSRF-Token`."""
    return hmac.digest(login_token().encode(), b"csrf", "sha256").hex() if login_token() else ""


def client_address() -> str:
    return request.remote_addr or "0.0.0.0"


def accounts() -> Accounts:
    return _auth_state().accounts


def login_throttle() -> LoginThrottle:
    return _auth_state().throttle


async def needs_setup() -> bool:
    return await application().database.read(users.needs_setup)


async def caller_with_key(key: str) -> Caller | None:
    return await _holder(_key_credential(key))


async def sign_in(token: str) -> None:
    """Make the new login `token` this browser's, in place of any that it had."""
    if earlier := _cookie_token():
        await accounts().sign_out(earlier)
    _set_cookie(token)
    await _identify(LoginToken(token))


async def wait_until_revoked() -> None:
    """Returns when the caller's login, key or rights end. A websocket closes then."""
    was = caller()
    with application().database.watching(*CREDENTIAL_TABLES) as doorbell:
        while now := await _holder(g.credential):
            if (now.user_id, now.is_admin) != (was.user_id, was.is_admin):
                return
            await doorbell.wait()


def require_same_origin(asking: BaseRequestWebsocket) -> None:
    """Refuse what another site's page had a browser send. Other programs send no Origin."""
    origin = asking.headers.get("Origin")
    if origin is None or asking.headers.get("Sec-Fetch-Site") == "same-origin":
        return
    host = asking.host.lower()
    # A proxy that ends TLS may not say so, but a plain page never speaks for a secure one.
    if origin.lower() not in (f"https://{host}", None if asking.is_secure else f"http://{host}"):
        raise ApiError(
            403,
            "cross_origin",
            "This came from another site's page, or through a proxy that does not send X-Forwarded-Host.",
        )


def install(app: Quart) -> None:
    running: Tree = app.extensions["nooklet"]
    app.extensions["gate"] = _AuthState(
        Accounts(running.database, running.settings.data_dir),
        LoginThrottle(running.database.time.steady),
        load_admin_key(running.settings).encode(),
    )
    _install_cookie(app, running.settings)
    app.before_request(_admit_request)
    app.before_websocket(_admit_websocket)


async def _admit_request() -> ResponseReturnValue | None:
    is_anonymous = hasattr(_view_of(request), "is_anonymous") and request.method != "OPTIONS"
    if request.endpoint == "static" or is_anonymous:
        return None
    await _identify(_credential_of(request))
    forged = bool(login_token()) and request.method not in _SAFE_METHODS and not _has_csrf_token()
    needed = _level_of(request)
    if needed == "public" and request.method != "OPTIONS":
        if forged:
            await _identify(None)
        return None
    if not is_authenticated() and is_page_request():
        return await _to_the_door()
    _require(needed)
    if forged:
        raise ApiError(403, "csrf", "This page is out of date: reload it, and try again.")
    return None


async def _admit_websocket() -> None:
    await _identify(_credential_of(websocket))
    _require(_level_of(websocket))
    require_same_origin(websocket)


def _level_of(asking: BaseRequestWebsocket) -> str:
    return required_level(_view_of(asking))


def _view_of(asking: BaseRequestWebsocket) -> object:
    return current_app.view_functions.get(asking.endpoint or "")


def _require(needed: str) -> None:
    if not is_authenticated():
        raise ApiError(401, "unauthorized", "Sign in, or send an API key in X-Api-Key.")
    if needed == "admin" and not caller().is_admin:
        raise ApiError(403, "forbidden", "Only an administrator may do this.")


async def _to_the_door() -> ResponseReturnValue:
    root = request.script_root
    if await needs_setup():
        return redirect(f"{root}/setup", 303)
    if request.method != "GET" or request.url_rule is None:  # so `next` is always a page of ours
        return redirect(f"{root}/login", 303)
    wanted = f"{root}{quote(request.path)}?{request.query_string.decode()}".removesuffix("?")
    return redirect(f"{root}/login?{urlencode({'next': wanted})}", 303)


def _has_csrf_token() -> bool:
    return hmac.compare_digest(request.headers.get("X-CSRF-Token", "").encode(), csrf_token().encode())


def _credential_of(asking: BaseRequestWebsocket) -> Credential | None:
    if key := asking.headers.get("X-Api-Key"):
        return _key_credential(key)
    scheme, _, key = asking.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and hasattr(_view_of(asking), "takes_bearer"):
        return _key_credential(key)
    return LoginToken(token) if (token := _cookie_token()) else None


def _key_credential(key: str) -> Credential | None:
    if not (key := key.strip()):
        return None
    return AdminKey() if hmac.compare_digest(key.encode(), _auth_state().operators_key) else UserKey(key)


async def _identify(credential: Credential | None) -> None:
    g.caller = await _holder(credential)
    g.credential = credential if g.caller else None


async def _holder(credential: Credential | None) -> Caller | None:
    user = await accounts().holder(credential) if credential else None
    return Caller(user.id, user.name, user.is_admin) if user else None


def _auth_state() -> _AuthState:
    gate: _AuthState = current_app.extensions["gate"]
    return gate
