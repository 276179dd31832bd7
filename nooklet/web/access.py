"""Who is asking, and whether they may. Every route needs a caller unless it is marked `public`."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, urlencode

from quart import Quart, ResponseReturnValue, current_app, g, redirect, request, websocket
from quart.wrappers import BaseRequestWebsocket

from nooklet.actors.accounts import credentials
from nooklet.actors.accounts.credentials import Credential, LoginToken, OperatorsKey, UsersKey
from nooklet.actors.accounts.owner import Accounts
from nooklet.actors.tree import Tree
from nooklet.store import users
from nooklet.web import cookie
from nooklet.web.api.replies import ApiError, is_page
from nooklet.web.context import tree
from nooklet.web.operators_key import administrators_key
from nooklet.web.throttle import Throttle

V = TypeVar("V", bound=Callable[..., object])
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class Caller:
    user_id: int
    name: str
    is_admin: bool


@dataclass(frozen=True)
class _Gate:
    accounts: Accounts
    throttle: Throttle
    operators_key: bytes


def public(view: V) -> V:
    view.access = "public"  # type: ignore[attr-defined]
    return view


def admin_only(view: V) -> V:
    view.access = "admin"  # type: ignore[attr-defined]
    return view


def anonymous(view: V) -> V:
    """For a public view that must answer without the database: nobody is looked up."""
    view.is_anonymous = True  # type: ignore[attr-defined]
    return view


def takes_bearer(view: V) -> V:
    """The key may come in `Authorization`. Elsewhere that header may be a reverse proxy's own."""
    view.takes_bearer = True  # type: ignore[attr-defined]
    return view


def level(view: object) -> str:
    """Whom a view lets in: "public", "user" or "admin"."""
    return getattr(view, "access", "user")


def caller() -> Caller:
    found: Caller = g.get("caller")
    return found


def is_known() -> bool:
    """For a public view, whose caller may be a stranger."""
    return g.get("caller") is not None


def login() -> str:
    """The token of the caller's login. Empty for a key."""
    credential = g.get("credential")
    return credential.secret if isinstance(credential, LoginToken) else ""


def csrf_token() -> str:
    """For a page to send back in `X-CSRF-Token`."""
    return hmac.digest(login().encode(), b"csrf", "sha256").hex() if login() else ""


def address() -> str:
    return request.remote_addr or "0.0.0.0"


def accounts() -> Accounts:
    return _gate().accounts


def throttle() -> Throttle:
    return _gate().throttle


async def needs_setup() -> bool:
    return await tree().database.read(users.needs_setup)


async def caller_with_key(key: str) -> Caller | None:
    return await _holder(_key_credential(key))


async def sign_in(token: str) -> None:
    """Make the new login `token` this browser's, in place of any that it had."""
    if earlier := cookie.token():
        await accounts().sign_out(earlier)
    cookie.give(token)
    await _identify(LoginToken(token))


async def until_revoked() -> None:
    """Returns when the caller's login, key or rights end. A websocket closes then."""
    was = caller()
    with tree().database.watching(*credentials.TABLES) as doorbell:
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
    app.extensions["gate"] = _Gate(
        Accounts(running.database, running.settings.data_dir),
        Throttle(running.database.time.steady),
        administrators_key(running.settings).encode(),
    )
    cookie.install(app, running.settings)
    app.before_request(_admit_request)
    app.before_websocket(_admit_websocket)


async def _admit_request() -> ResponseReturnValue | None:
    is_anonymous = hasattr(_view_of(request), "is_anonymous") and request.method != "OPTIONS"
    if request.endpoint == "static" or is_anonymous:
        return None
    await _identify(_credential_of(request))
    forged = bool(login()) and request.method not in _SAFE_METHODS and not _has_csrf_token()
    needed = _level_of(request)
    if needed == "public" and request.method != "OPTIONS":
        if forged:
            await _identify(None)
        return None
    if not is_known() and is_page():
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
    return level(_view_of(asking))


def _view_of(asking: BaseRequestWebsocket) -> object:
    return current_app.view_functions.get(asking.endpoint or "")


def _require(needed: str) -> None:
    if not is_known():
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
    return LoginToken(token) if (token := cookie.token()) else None


def _key_credential(key: str) -> Credential | None:
    if not (key := key.strip()):
        return None
    return OperatorsKey() if hmac.compare_digest(key.encode(), _gate().operators_key) else UsersKey(key)


async def _identify(credential: Credential | None) -> None:
    g.caller = await _holder(credential)
    g.credential = credential if g.caller else None


async def _holder(credential: Credential | None) -> Caller | None:
    user = await accounts().holder(credential) if credential else None
    return Caller(user.id, user.name, user.is_admin) if user else None


def _gate() -> _Gate:
    gate: _Gate = current_app.extensions["gate"]
    return gate
