"""`/api/checklist`: the first-run checklist of what a download needs."""

from msgspec import Struct
from quart import Blueprint

from nooklet.actors import checklist
from nooklet.actors.checklist import STEP_TITLES, StepId
from nooklet.actors.checks import CheckResult
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import not_found, replies

routes = Blueprint("checklist", __name__, url_prefix="/api/checklist")


class Step(Struct):
    """One step of the checklist, with the result of its last test."""

    id: StepId
    title: str
    ok: bool | None  # null until it is tested
    finding: str
    remedy: str | None
    optional: bool  # then the checklist is complete without it


class Checklist(Struct):
    """The steps of the first-run checklist."""

    items: list[Step]
    total: int
    complete: bool


@routes.get("")
@access.admin_only
@replies(Checklist)
async def show() -> Checklist:
    """Show the results of the last tests. It connects to nothing."""
    items = [_step(step, await checklist.last_result(application(), step)) for step in STEP_TITLES]
    return Checklist(items, len(items), complete=all(item.ok or item.optional for item in items))


@routes.post("/<step_id>/test")
@access.admin_only
@replies(Step)
async def test(step_id: str) -> Step:
    """Test one step now."""
    for step in STEP_TITLES:
        if step == step_id:
            return _step(step, await checklist.run_step(application(), step))
    raise not_found("step")


def _step(step: StepId, check: CheckResult | None) -> Step:
    optional = checklist.is_optional(application(), step)
    if check is None:
        return Step(step, STEP_TITLES[step], None, "Not tested yet.", None, optional)
    return Step(step, STEP_TITLES[step], check.ok, check.finding, check.remedy, optional)
