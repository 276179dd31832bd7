"""What a route knows of its request: the running Nooklet, who is calling, and whether they may.

Every route needs a caller unless it is marked `public`. A caller shows an API key, or the login cookie
together with a CSRF token. `_authorize_request` has the rules, and `LoginThrottle` limits the guessing of
passwords.
"""

import hmac
import ipaddress
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, urlencode

from cachetools import FIFOCache
from itsdangerous import BadSignature
from quart import Quart, Response, ResponseReturnValue, current_app, g, redirect, request, websocket
from quart.wrappers import BaseRequestWebsocket
from quart_auth import AuthUser, QuartAuth, current_user, login_user, logout_user

from nooklet.actors.accounts import CREDENTIAL_TABLES, Accounts, AdminKey, Credential, LoginToken, UserKey
from nooklet.actors.application import Application
from nooklet.runtime.clock import Clock
from nooklet.store import users, vault
from nooklet.web.admin_key import load_admin_key
from nooklet.web.api.replies import ApiError, is_page_request

THROTTLE_SECONDS = 600
ATTEMPTS_PER_NAME = 10
ATTEMPTS_PER_ADDRESS = 30
_MAX_THROTTLE_KEYS = 50_000
COOKIE_NAME = "nooklet_login"
V = TypeVar("V", bound=Callable[..., object])
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class Caller:
    """The user who made the current request."""

    user_id: int
    name: str
    is_admin: bool


@dataclass(frozen=True)
class _AuthState:
    """What authentication keeps for as long as the web server runs."""

    accounts: Accounts
    throttle: "LoginThrottle"
    admin_key: bytes


def install(app: Quart) -> None:
    nooklet: Application = app.extensions["nooklet"]
    app.extensions["auth"] = _AuthState(
        Accounts(nooklet.database, nooklet.settings.data_dir),
        LoginThrottle(nooklet.database.time.steady),
        load_admin_key(nooklet.settings).encode(),
    )
    vault_key = (nooklet.settings.data_dir / vault.KEY_FILE).read_bytes()
    app.secret_key = hmac.digest(vault_key, b"cookie", "sha256")
    _LoginCookie(app, cookie_name=COOKIE_NAME, cookie_http_only=True, cookie_samesite="Lax")
    app.before_request(_authorize_request)
    app.before_websocket(_authorize_websocket)


def public(view: V) -> V:
    view.access = "public"  # type: ignore[attr-defined]
    return view


def admin_only(view: V) -> V:
    view.access = "admin"  # type: ignore[attr-defined]
    return view


def skips_user_lookup(view: V) -> V:
    """Mark a public view that must answer without the database: no caller is looked up for it."""
    view.skips_user_lookup = True  # type: ignore[attr-defined]
    return view


def accepts_bearer_token(view: V) -> V:
    """Mark a view that also takes the key in `Authorization`, which elsewhere may be a proxy's own."""
    view.accepts_bearer_token = True  # type: ignore[attr-defined]
    return view


def required_level(view: object) -> str:
    """Return who may call a view: "public", "user" or "admin"."""
    return getattr(view, "access", "user")


def application() -> Application:
    found: Application = current_app.extensions["nooklet"]
    return found


def caller() -> Caller:
    found: Caller = g.get("caller")
    return found


def is_authenticated() -> bool:
    """Return whether the request has a caller. Only a public view may have none."""
    return g.get("caller") is not None


def login_token() -> str:
    """Return the token of the caller's login, or an empty string if they used a key."""
    credential = g.get("credential")
    return credential.secret if isinstance(credential, LoginToken) else ""


def csrf_token() -> str:
    """Return the token that a page must send back in `X-CSRF-Token`."""
    return hmac.digest(login_token().encode(), b"csrf", "sha256").hex() if login_token() else ""


def client_address() -> str:
    return request.remote_addr or "0.0.0.0"


def accounts() -> Accounts:
    return _auth_state().accounts


def login_throttle() -> "LoginThrottle":
    return _auth_state().throttle


async def needs_setup() -> bool:
    return await application().database.read(users.needs_setup)


async def caller_with_key(key: str) -> Caller | None:
    return await _find_caller(_key_credential(key))


async def sign_in(token: str) -> None:
    """Make the new login `token` this browser's, in place of any that it had."""
    if earlier := current_user.auth_id:
        await accounts().sign_out(earlier)
    login_user(AuthUser(token), remember=True)
    await _authenticate(LoginToken(token))


async def sign_out() -> None:
    """End the caller's login, and clear its cookie."""
    await accounts().sign_out(login_token())
    logout_user()


async def wait_until_revoked() -> None:
    """Return once the caller's login, key or rights have ended, so that a websocket can close."""
    original = caller()
    with application().database.watching(*CREDENTIAL_TABLES) as wakeup:
        while current := await _find_caller(g.credential):
            if (current.user_id, current.is_admin) != (original.user_id, original.is_admin):
                return
            await wakeup.wait()


def require_same_origin(incoming: BaseRequestWebsocket) -> None:
    """Refuse what another site's page had a browser send. Other programs send no Origin."""
    origin = incoming.headers.get("Origin")
    if origin is None or incoming.headers.get("Sec-Fetch-Site") == "same-origin":
        return
    host = incoming.host.lower()
    # A proxy that ends TLS may not say so, so https is always accepted. An http page never is over https.
    if origin.lower() not in (f"https://{host}", None if incoming.is_secure else f"http://{host}"):
        raise ApiError(
            403,
            "cross_origin",
            "This came from another site's page, or through a proxy that does not send X-Forwarded-Host.",
        )


async def _authorize_request() -> ResponseReturnValue | None:
    skips_lookup = hasattr(_view_of(request), "skips_user_lookup") and request.method != "OPTIONS"
    if request.endpoint == "static" or skips_lookup:
        return None
    await _authenticate(_credential_of(request))
    lacks_csrf_token = bool(login_token()) and request.method not in _SAFE_METHODS and not _has_csrf_token()
    needed = required_level(_view_of(request))
    if needed == "public" and request.method != "OPTIONS":
        if lacks_csrf_token:
            await _authenticate(None)
        return None
    if not is_authenticated() and is_page_request():
        return await _redirect_to_login()
    _require_level(needed)
    if lacks_csrf_token:
        raise ApiError(403, "csrf", "This page is out of date: reload it, and try again.")
    return None


async def _authorize_websocket() -> None:
    await _authenticate(_credential_of(websocket))
    _require_level(required_level(_view_of(websocket)))
    require_same_origin(websocket)


def _view_of(incoming: BaseRequestWebsocket) -> object:
    return current_app.view_functions.get(incoming.endpoint or "")


def _require_level(needed: str) -> None:
    if not is_authenticated():
        raise ApiError(401, "unauthorized", "Sign in, or send an API key in X-Api-Key.")
    if needed == "admin" and not caller().is_admin:
        raise ApiError(403, "forbidden", "Only an administrator may do this.")


async def _redirect_to_login() -> ResponseReturnValue:
    root = request.script_root
    if await needs_setup():
        return redirect(f"{root}/setup", 303)
    if request.method != "GET" or request.url_rule is None:  # so `next` is always a page of ours
        return redirect(f"{root}/login", 303)
    wanted = f"{root}{quote(request.path)}?{request.query_string.decode()}".removesuffix("?")
    return redirect(f"{root}/login?{urlencode({'next': wanted})}", 303)


def _has_csrf_token() -> bool:
    return hmac.compare_digest(request.headers.get("X-CSRF-Token", "").encode(), csrf_token().encode())


def _credential_of(incoming: BaseRequestWebsocket) -> Credential | None:
    if key := incoming.headers.get("X-Api-Key"):
        return _key_credential(key)
    scheme, _, key = incoming.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and hasattr(_view_of(incoming), "accepts_bearer_token"):
        return _key_credential(key)
    return LoginToken(token) if (token := current_user.auth_id) else None


def _key_credential(key: str) -> Credential | None:
    if not (key := key.strip()):
        return None
    return AdminKey() if hmac.compare_digest(key.encode(), _auth_state().admin_key) else UserKey(key)


async def _authenticate(credential: Credential | None) -> None:
    g.caller = await _find_caller(credential)
    g.credential = credential if g.caller else None


async def _find_caller(credential: Credential | None) -> Caller | None:
    user = await accounts().authenticate(credential) if credential else None
    return Caller(user.id, user.name, user.is_admin) if user else None


def _auth_state() -> _AuthState:
    state: _AuthState = current_app.extensions["auth"]
    return state


class _LoginCookie(QuartAuth):
    """The signed cookie that carries a login's token."""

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


class LoginThrottle:
    """Limits how often a password may be guessed, for each user name and for each network."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._names, self._networks = _Attempts(ATTEMPTS_PER_NAME), _Attempts(ATTEMPTS_PER_ADDRESS)

    def attempt(self, name: str, address: str) -> None:
        """Count an attempt, or raise a 429. Call it before the check, so that parallel guesses count too."""
        now, name, network = self._clock(), _name_key(name), _network_key(address)
        wait = max(self._names.seconds_to_wait(name, now), self._networks.seconds_to_wait(network, now))
        if wait > 0:
            message = f"Too many wrong passwords: try again in {math.ceil(wait / 60)} min."
            raise ApiError(429, "too_many_requests", message, {"Retry-After": str(math.ceil(wait))})
        self._names.count(name, now)
        self._networks.count(network, now)

    def succeeded(self, name: str, address: str) -> None:
        """Record a right password.

        The address keeps its other attempts: an account of one's own buys no guesses at the rest.
        """
        self.reset(name)
        self._networks.refund(_network_key(address))

    def reset(self, name: str) -> None:
        self._names.forget(_name_key(name))


class _Attempts:
    """The times of the latest login attempts, by user name or by network."""

    def __init__(self, allowed: int) -> None:
        self._allowed = allowed
        self._times: FIFOCache[str, list[float]] = FIFOCache(_MAX_THROTTLE_KEYS)

    def seconds_to_wait(self, key: str, now: float) -> float:
        times = self._times.get(key, [])
        return times[0] + THROTTLE_SECONDS - now if len(times) == self._allowed else 0

    def count(self, key: str, now: float) -> None:
        self._times[key] = [*self._times.get(key, []), now][-self._allowed :]

    def refund(self, key: str) -> None:
        del self._times.get(key, [])[-1:]

    def forget(self, key: str) -> None:
        self._times.pop(key, None)


def _name_key(name: str) -> str:
    return users.fold_name(name)[:100]


def _network_key(address: str) -> str:
    """Return the address, or for IPv6 its /64, as one customer has all of that to choose from."""
    parsed = ipaddress.ip_address(address)
    if isinstance(parsed, ipaddress.IPv6Address):
        return str(parsed.ipv4_mapped or ipaddress.ip_network((int(parsed), 64), strict=False))
    return address
