"""The routes of accounts: setting up, signing in and out, one-time links, API keys and users."""

from msgspec import Struct
from msgspec.structs import asdict
from quart import Blueprint, ResponseReturnValue, current_app, redirect, request

from nooklet.actors.accounts import Accounts, clean_name
from nooklet.actors.application import Application
from nooklet.store import credentials, users
from nooklet.store.credentials import LinkPurpose
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, Done, Paging, model_from, replies
from nooklet.web.api.validation import Text

routes = Blueprint("accounts", __name__, url_prefix="/api")

link_routes = Blueprint("links", __name__)
key_routes = Blueprint("keys", __name__, url_prefix="/api/keys")
user_routes = Blueprint("users", __name__, url_prefix="/api/users")


class SignIn(Struct, forbid_unknown_fields=True):
    """A user's name and password."""

    name: Text
    password: Text


class Setup(SignIn):
    """The first administrator's name and password, with the token of the set-up link."""

    token: Text


class NewPassword(Struct, forbid_unknown_fields=True):
    current_password: Text
    new_password: Text


class Me(Struct):
    """The caller."""

    id: int
    name: str
    is_admin: bool
    csrf_token: str  # empty for a key, which needs none


class Key(Struct):
    """An API key, without its secret."""

    id: int
    name: str
    prefix: str
    created_at: float
    last_used_at: float | None


class Keys(Struct):
    items: list[Key]
    total: int


class NewKey(Struct, forbid_unknown_fields=True):
    name: Text


class IssuedKey(Struct):
    """A new API key, with its secret."""

    id: int
    name: str
    key: str


class User(Struct):
    id: int
    name: str
    is_admin: bool
    created_at: float


class Users(Struct):
    items: list[User]
    total: int


class NewUser(Struct, forbid_unknown_fields=True):
    name: Text
    password: Text
    is_admin: bool = False


class UserChange(Struct, forbid_unknown_fields=True):
    """A change to a user. A field that is absent or null keeps its value."""

    name: Text | None = None
    password: Text | None = None
    is_admin: bool | None = None


@routes.post("/setup")
@access.public
@replies(Me)
async def setup(data: Setup) -> Me:
    """Create the administrator, with the token of the link that the console printed, and sign in."""
    access.require_same_origin(request)
    await access.sign_in(
        await access.accounts().set_up(data.token, data.name, data.password, access.client_address())
    )
    return _me()


@routes.post("/login")
@access.public
@replies(Me)
async def login(data: SignIn) -> Me:
    """Sign in, and get the login cookie. Too many wrong passwords get 429, with Retry-After."""
    access.require_same_origin(request)
    accounts, address = access.accounts(), access.client_address()
    access.login_throttle().attempt(data.name, address)
    if not (token := await accounts.sign_in(data.name, data.password, address)):
        # Not awaited: the time of a write would tell that the name is real.
        current_app.add_background_task(accounts.record_failed_login, data.name, address)
        raise ApiError(401, "wrong_credentials", "The name or the password is wrong.")
    access.login_throttle().succeeded(data.name, address)
    await access.sign_in(token)
    return _me()


@routes.post("/logout")
@replies(Done)
async def logout() -> Done:
    """End this login."""
    await access.sign_out()
    return Done()


@routes.get("/me")
@replies(Me)
async def me() -> Me:
    """Show the caller. With the cookie, POST, PUT, PATCH and DELETE need `csrf_token` in X-CSRF-Token."""
    return _me()


@routes.put("/me/password")
@replies(Done)
async def change_password(data: NewPassword) -> Done:
    """Change the caller's password, and end their other logins."""
    caller = access.caller()
    access.login_throttle().attempt(caller.name, access.client_address())
    await access.accounts().change_password(
        caller.user_id, data.current_password, data.new_password, keep_login=access.login_token()
    )
    access.login_throttle().succeeded(caller.name, access.client_address())
    return Done()


def _me() -> Me:
    caller = access.caller()
    return Me(caller.user_id, caller.name, caller.is_admin, access.csrf_token())


async def setup_path(app: Application) -> str | None:
    """Issue a link that creates the administrator, in place of any earlier one. None once that is done."""
    if not await app.database.read(users.needs_setup):
        return None
    first, *_ = await app.database.read(users.administrators)
    return f"/setup?token={await _accounts(app).issue_link(LinkPurpose.SETUP, first.id)}"


async def sign_in_path(app: Application, user_id: int) -> str:
    """Issue a link that signs one browser in, in place of any earlier one."""
    return f"/enter?token={await _accounts(app).issue_link(LinkPurpose.SIGN_IN, user_id)}"


@link_routes.get("/enter")
@access.public
async def enter() -> ResponseReturnValue:
    """Sign in with a one-time link that the console printed."""
    if login := await access.accounts().sign_in_with_link(
        request.args.get("token", ""), access.client_address()
    ):
        await access.sign_in(login)
    elif not access.is_authenticated():
        raise ApiError(403, "forbidden", "This link works only once, and it has been used or replaced.")
    return redirect(f"{request.script_root}/")


def _accounts(app: Application) -> Accounts:
    return Accounts(app.database, app.settings.data_dir)


@key_routes.get("")
@replies(Keys)
async def list_keys(query_args: Paging) -> Keys:
    """List the caller's keys, oldest first. `last_used_at` may be five minutes behind."""
    user_id = access.caller().user_id
    own = await application().database.read(lambda db: credentials.keys_of_user(db, user_id))
    return Keys([model_from(Key, key) for key in query_args.of(own)], len(own))


@key_routes.post("")
@replies(IssuedKey, 201)
async def add_key(data: NewKey) -> IssuedKey:
    """Make a key with the caller's rights. This is the only time that it is shown."""
    name = clean_name(data.name)
    key_id, key = await access.accounts().add_key(access.caller().user_id, name)
    return IssuedKey(key_id, name, key)


@key_routes.delete("/<int:key_id>")
@replies(Done)
async def remove_key(key_id: int) -> Done:
    """Revoke a key at once."""
    await access.accounts().remove_key(access.caller().user_id, key_id)
    return Done()


@user_routes.get("")
@access.admin_only
@replies(Users)
async def list_users(query_args: Paging) -> Users:
    """List everyone with an account, oldest first."""
    everyone = await application().database.read(users.all_users)
    return Users([model_from(User, user) for user in query_args.of(everyone)], len(everyone))


@user_routes.post("")
@access.admin_only
@replies(User, 201)
async def add_user(data: NewUser) -> User:
    """Add a user. A name that is taken gets 409."""
    by = access.caller().user_id
    user = await access.accounts().add_user(data.name, data.password, is_admin=data.is_admin, by=by)
    return model_from(User, user)


@user_routes.patch("/<int:user_id>")
@access.admin_only
@replies(User)
async def change_user(user_id: int, data: UserChange) -> User:
    """Change a user. A new password ends their logins. Demoting the last administrator gets 409."""
    by, login = access.caller().user_id, access.login_token()
    user = await access.accounts().change_user(user_id, by=by, keep_login=login, **asdict(data))
    if data.password:
        access.login_throttle().reset(user.name)
    return model_from(User, user)


@user_routes.delete("/<int:user_id>")
@access.admin_only
@replies(Done)
async def remove_user(user_id: int) -> Done:
    """Remove a user, with their logins, keys, titles and requests. Their other downloads and files stay."""
    await access.accounts().remove_user(user_id, by=access.caller().user_id)
    return Done()
