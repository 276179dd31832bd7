"""`/api/downloads/<id>/review`: the question about a download that is held, and its answer."""

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct
from quart import Blueprint

from nooklet.releases.questions import ImportAnswer, ImportQuestion
from nooklet.releases.titles import Slot
from nooklet.store import imports, titles
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.activity.models import Review
from nooklet.web.activity.views import review_of
from nooklet.web.api.downloads import own_download
from nooklet.web.api.replies import ApiError, Done, not_found, replies
from nooklet.web.api.validation import Text

routes = Blueprint("reviews", __name__, url_prefix="/api/downloads")


class Reply(Struct, kw_only=True, forbid_unknown_fields=True):
    """The answer to a review.

    Give either the id of a `choice`, which may be `reject`, or `assignments` of your own. Those give, for
    the path of each video to import, the episodes that it holds.
    """

    choice: Text | None = None
    assignments: Annotated[dict[str, list[Text]], Meta(max_length=2000)] | None = None


@routes.get("/<download_id>/review")
@replies(Review)
async def question(download_id: str) -> Review:
    """Why a download is held, and the answers. The first is the suggested one."""
    return review_of(await _question(download_id))


@routes.post("/<download_id>/review")
@replies(Done)
async def answer(download_id: str, data: Reply) -> Done:
    """Answer a review, and so let the import go on. A rejected download has failed for its content."""
    asked = await _question(download_id)
    given = _parse_reply(data, asked, await _slots(download_id, asked))
    if given.allows_worse and not access.caller().is_admin:
        raise ApiError(
            403, "forbidden", "Only an administrator may replace a file with one that may be worse."
        )
    await application().queue.answer(download_id, asked, given, by=access.caller().user_id)
    return Done()


async def _question(download_id: str) -> ImportQuestion:
    await own_download(download_id)
    if not (asked := await application().database.read(lambda db: imports.open_question(db, download_id))):
        raise not_found("open review")
    return asked


async def _slots(download_id: str, asked: ImportQuestion) -> dict[str, Slot]:
    """Return what a video may be said to be, by code: any of its title's episodes, wanted or not."""
    target = (await own_download(download_id)).import_target
    title = await application().database.read(lambda db: titles.get(db, target.title_id)) if target else None
    listed = [each.slot for each in title.episodes] if title else []
    return {slot.code: slot for slot in (*asked.slots, *listed)}


def _parse_reply(reply: Reply, asked: ImportQuestion, slots: dict[str, Slot]) -> ImportAnswer:
    if (reply.choice is None) == (reply.assignments is None):
        raise _invalid("Send either `choice` or `assignments`.")
    if reply.assignments is None:
        answers = {each.id: each.answer for each in asked.choices}
        if reply.choice not in answers:
            raise _invalid(f"`choice` must be one of {', '.join(answers)}.")
        return answers[reply.choice]
    if not asked.slots:
        raise _invalid("This question is answered with a `choice`.")
    codes = [code for each in reply.assignments.values() for code in each]
    if unknown := reply.assignments.keys() - {video.path for video in asked.videos}:
        raise _invalid(f"The download has no video {min(unknown)[:300]}.")
    if unwanted := set(codes) - slots.keys():
        raise _invalid(f"The catalogue does not list {min(unwanted)}.")
    if twice := [code for code, count in Counter(codes).items() if count > 1]:
        raise _invalid(f"{twice[0]} is given to more than one video.")
    if not codes:
        raise _invalid("Choose at least one video, or reject the download.")
    chosen = {path: sorted(slots[code] for code in each) for path, each in reply.assignments.items()}
    return ImportAnswer({path: tuple(each) for path, each in chosen.items() if each})


def _invalid(message: str) -> ApiError:
    return ApiError(400, "invalid_request", message)
