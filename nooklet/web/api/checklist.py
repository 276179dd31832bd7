"""`/api/checklist`: what a first download needs."""

from msgspec import Struct
from quart import Blueprint

from nooklet.actors import checklist
from nooklet.actors.checklist import TITLES, StepId
from nooklet.actors.checks import Check
from nooklet.web import access
from nooklet.web.api.replies import not_found, replies
from nooklet.web.context import tree

routes = Blueprint("checklist", __name__, url_prefix="/api/checklist")


class Step(Struct):
    id: StepId
    title: str
    ok: bool | None  # null until it is tested
    finding: str
    remedy: str | None
    optional: bool  # then the checklist is complete without it


class Checklist(Struct):
    items: list[Step]
    total: int
    complete: bool


@routes.get("")
@access.admin_only
@replies(Checklist)
async def show() -> Checklist:
    """What is known from the last tests. It connects to nothing."""
    items = [_step(step, await checklist.standing(tree(), step)) for step in TITLES]
    return Checklist(items, len(items), complete=all(item.ok or item.optional for item in items))


@routes.post("/<step_id>/test")
@access.admin_only
@replies(Step)
async def test(step_id: str) -> Step:
    """Test one step now."""
    for step in TITLES:
        if step == step_id:
            return _step(step, await checklist.test(tree(), step))
    raise not_found("step")


def _step(step: StepId, check: Check | None) -> Step:
    optional = checklist.is_optional(tree(), step)
    if check is None:
        return Step(step, TITLES[step], None, "Not tested yet.", None, optional)
    return Step(step, TITLES[step], check.ok, check.finding, check.remedy, optional)
