"""The one-time links that the console prints."""

from quart import Blueprint, ResponseReturnValue, redirect, request

from nooklet.actors.accounts.owner import Accounts
from nooklet.actors.tree import Tree
from nooklet.store import users
from nooklet.store.logins import Purpose
from nooklet.web import access
from nooklet.web.api.replies import ApiError

routes = Blueprint("links", __name__)


async def setup_path(tree: Tree) -> str | None:
    """A link that creates the administrator, in place of any earlier one. None once that is done."""
    if not await tree.database.read(users.needs_setup):
        return None
    first, *_ = await tree.database.read(users.administrators)
    return f"/setup?token={await _accounts(tree).issue_link(Purpose.SETUP, first.id)}"


async def sign_in_path(tree: Tree, user_id: int) -> str:
    """A link that signs one browser in, in place of any earlier one."""
    return f"/enter?token={await _accounts(tree).issue_link(Purpose.SIGN_IN, user_id)}"


@routes.get("/enter")
@access.public
async def enter() -> ResponseReturnValue:
    if login := await access.accounts().enter(request.args.get("token", ""), access.address()):
        await access.sign_in(login)
    elif not access.is_known():
        raise ApiError(403, "forbidden", "This link works only once, and it has been used or replaced.")
    return redirect(f"{request.script_root}/")


def _accounts(tree: Tree) -> Accounts:
    return Accounts(tree.database, tree.settings.data_dir)
