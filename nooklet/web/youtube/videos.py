"""The routes for the videos of the caller's sources, their transcripts, and the search of transcripts."""

import functools
from typing import Annotated, Literal

from msgspec import Meta, Struct
from quart import Blueprint

from nooklet.actors.youtube import commands
from nooklet.store.youtube import browsing, transcripts
from nooklet.store.youtube.browsing import EntryStatus, SourceScope
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, Paging, replies
from nooklet.web.youtube import views
from nooklet.web.youtube.views import Category, RowId, SearchText, VideoDetails, VideoItem, VideoList
from nooklet.youtube import subtitles
from nooklet.youtube.models import Cue, YouTubeSource

routes = Blueprint("videos", __name__, url_prefix="/youtube/videos")
_COMING: list[EntryStatus] = ["queued", "fetching", "importing"]
transcript_routes = Blueprint("transcripts", __name__, url_prefix="/youtube")
_MAX_RESULTS = 500
_MATCHES_SHOWN = 5


class VideoFilter(Paging, kw_only=True):
    """Which page of videos to list. The state `coming` stands for queued, fetching and importing."""

    state: Literal["", "coming", EntryStatus] = ""
    search: SearchText = ""  # in the title
    category: Category = ""


class TranscriptLine(Struct):
    start: float
    end: float
    text: str


class Transcript(Struct):
    items: list[TranscriptLine]
    total: int


class SpeechQuery(Paging, kw_only=True):
    """A phrase to look for in transcripts."""

    q: SearchText
    source_id: RowId | None = None
    category: Category = ""
    limit: Annotated[int, Meta(ge=1, le=50)] = 10


class SpokenMoment(Struct):
    """One place where the phrase is said, with the text around it."""

    start: float  # seconds into the video
    before: str
    match: str
    after: str


class SpokenIn(Struct):
    """A video in which the phrase is said."""

    video: VideoItem
    moments: list[SpokenMoment]  # the first few
    count: int


class SpeechResults(Struct):
    """A page of the videos in which a phrase is said."""

    items: list[SpokenIn]
    total: int
    has_more: bool  # than `total`, which stops at 500
    is_loose: bool  # no video has the phrase, and these have its words near each other


@routes.get("")
@replies(VideoList)
async def listing(query_args: VideoFilter) -> VideoList:
    """List the videos of all the caller's sources, the last found first."""
    return await views.read(lambda view: page(view, query_args))


def page(view: views.YouTubeView, query: VideoFilter, source: YouTubeSource | None = None) -> VideoList:
    found, total = browsing.entries(
        view.db,
        SourceScope(view.user_id, source.id if source else None, query.category),
        states=_COMING if query.state == "coming" else [query.state] if query.state else [],
        search=query.search,
        first_to_last=source is not None and source.kind == "playlist",
        limit=query.limit,
        offset=query.offset,
    )
    source_of = functools.cache(functools.partial(views.own_source, view.db, view.user_id))
    return VideoList([view.entry(source_of(entry.source_id), entry) for entry in found], total)


@routes.get("/<int:entry_id>")
@replies(VideoDetails)
async def show(entry_id: int) -> VideoDetails:
    """Show one video, with its description."""
    return await details(entry_id)


@routes.post("/<int:entry_id>/fetch")
@replies(VideoDetails)
async def fetch(entry_id: int) -> VideoDetails:
    """Fetch a video, whatever the backlog and the filters say, and even if it has failed before."""
    return await _set_wanted(entry_id, wanted=True)


@routes.post("/<int:entry_id>/skip")
@replies(VideoDetails)
async def skip(entry_id: int) -> VideoDetails:
    """Skip a video. A file that it already has stays."""
    return await _set_wanted(entry_id, wanted=False)


async def details(entry_id: int) -> VideoDetails:
    return await views.read(lambda view: view.details(*views.own_entry(view.db, view.user_id, entry_id)))


async def _set_wanted(entry_id: int, *, wanted: bool) -> VideoDetails:
    user_id = access.caller().user_id
    await application().database.write(
        lambda tx: commands.set_wanted(tx, views.own_entry(tx.db, user_id, entry_id)[1], wanted=wanted)
    )
    return await details(entry_id)


@transcript_routes.get("/search")
@replies(SpeechResults)
async def search(query_args: SpeechQuery) -> SpeechResults:
    """Find where a phrase is said in the caller's videos, from the latest published."""
    query = query_args

    def read(view: views.YouTubeView) -> SpeechResults:
        scope = SourceScope(view.user_id, query.source_id, query.category)
        terms, words = (subtitles.search_terms(query.q, loosely=each) for each in (False, True))
        found = transcripts.search(view.db, scope, terms, _MAX_RESULTS + 1)
        if is_loose := not found and len(words) > 1:
            terms, found = words, transcripts.search(view.db, scope, words, _MAX_RESULTS + 1)
        items = [_spoken_in(view, entry_id, terms) for entry_id in query.of(found[:_MAX_RESULTS])]
        return SpeechResults(items, min(len(found), _MAX_RESULTS), len(found) > _MAX_RESULTS, is_loose)

    return await views.read(read)


def _spoken_in(view: views.YouTubeView, entry_id: int, terms: list[str]) -> SpokenIn:
    source, entry = views.own_entry(view.db, view.user_id, entry_id)
    moments, count = subtitles.find_matches(transcripts.cues(view.db, entry.video_id), terms, _MATCHES_SHOWN)
    return SpokenIn(view.entry(source, entry), [SpokenMoment(*each) for each in moments], count)


@transcript_routes.get("/videos/<int:entry_id>/transcript", endpoint="show")
@replies(Transcript)
async def transcript(entry_id: int) -> Transcript:
    """List each line of a video's transcript, with its times in seconds."""
    cues = await views.read(lambda view: cues_of(view, entry_id))
    return Transcript([TranscriptLine(cue.start, cue.end, cue.text) for cue in cues], len(cues))


def cues_of(view: views.YouTubeView, entry_id: int) -> list[Cue]:
    _, entry = views.own_entry(view.db, view.user_id, entry_id)
    if not (cues := transcripts.cues(view.db, entry.video_id)):
        raise ApiError(404, "not_found", "This video has no subtitles.")
    return cues
