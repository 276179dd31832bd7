"""What is said in a video, and the search for where something is said."""

from typing import Annotated

from msgspec import Meta, Struct
from quart import Blueprint
from quart_schema import validate_querystring

from nooklet.store.youtube import transcripts
from nooklet.store.youtube.browsing import Scope
from nooklet.web.api.replies import ApiError, Paging, replies
from nooklet.web.youtube import owning, views
from nooklet.web.youtube.fields import Category, RowId, Words
from nooklet.web.youtube.models import VideoItem
from nooklet.youtube import phrases
from nooklet.youtube.facts import Cue

routes = Blueprint("transcripts", __name__, url_prefix="/youtube")

_MOST_VIDEOS = 500
_MOMENTS_SHOWN = 5


class TranscriptLine(Struct):
    start: float
    end: float
    text: str


class Transcript(Struct):
    items: list[TranscriptLine]
    total: int


class SpeechQuery(Paging, kw_only=True):
    q: Words
    source_id: RowId | None = None
    category: Category = ""
    limit: Annotated[int, Meta(ge=1, le=50)] = 10


class SpokenMoment(Struct):
    start: float  # seconds into the video
    before: str
    match: str
    after: str


class SpokenIn(Struct):
    video: VideoItem
    moments: list[SpokenMoment]  # the first few
    count: int


class SpeechResults(Struct):
    items: list[SpokenIn]
    total: int
    has_more: bool  # than `total`, which stops at 500
    is_loose: bool  # no video has the phrase, and these have its words near each other


@routes.get("/search")
@validate_querystring(SpeechQuery)
@replies(SpeechResults)
async def search(query_args: SpeechQuery) -> SpeechResults:
    """Where a phrase is said in the caller's videos, from the latest published."""
    query = query_args

    def read(scene: views.Scene) -> SpeechResults:
        scope = Scope(scene.user_id, query.source_id, query.category)
        terms, words = (phrases.terms(query.q, loosely=each) for each in (False, True))
        found = transcripts.search(scene.db, scope, terms, _MOST_VIDEOS + 1)
        if is_loose := not found and len(words) > 1:
            terms, found = words, transcripts.search(scene.db, scope, words, _MOST_VIDEOS + 1)
        items = [_spoken_in(scene, entry_id, terms) for entry_id in query.of(found[:_MOST_VIDEOS])]
        return SpeechResults(items, min(len(found), _MOST_VIDEOS), len(found) > _MOST_VIDEOS, is_loose)

    return await views.read(read)


def _spoken_in(scene: views.Scene, entry_id: int, terms: list[str]) -> SpokenIn:
    source, entry = owning.entry(scene.db, scene.user_id, entry_id)
    moments, count = phrases.moments(transcripts.cues(scene.db, entry.video_id), terms, _MOMENTS_SHOWN)
    return SpokenIn(scene.entry(source, entry), [SpokenMoment(*each) for each in moments], count)


@routes.get("/videos/<int:entry_id>/transcript", endpoint="show")
@replies(Transcript)
async def show(entry_id: int) -> Transcript:
    """Each line, with its time in seconds."""
    cues = await views.read(lambda scene: cues_of(scene, entry_id))
    return Transcript([TranscriptLine(cue.start, cue.end, cue.text) for cue in cues], len(cues))


def cues_of(scene: views.Scene, entry_id: int) -> list[Cue]:
    _, entry = owning.entry(scene.db, scene.user_id, entry_id)
    if not (cues := transcripts.cues(scene.db, entry.video_id)):
        raise ApiError(404, "not_found", "This video has no subtitles.")
    return cues
