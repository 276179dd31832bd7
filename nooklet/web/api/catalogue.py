"""`/api/catalogue`: searching for titles, their posters, and TMDB's key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from quart import Blueprint, Response, url_for

from nooklet.actors.catalogue.search import MAX_QUERY_LENGTH
from nooklet.releases.titles import Title, TitleKind
from nooklet.runtime.database import Transaction
from nooklet.runtime.faults import Cause, Fault, parsing
from nooklet.services.catalogues.api import KeyRejected, parse_tmdb_key
from nooklet.services.catalogues.fields import Hit
from nooklet.services.catalogues.tmdb import TmdbKeyMissing
from nooklet.settings import TMDB_KEY_VARIABLE
from nooklet.store import config, titles
from nooklet.web import access
from nooklet.web.access import application
from nooklet.web.api.replies import ApiError, model_from, not_found, replies
from nooklet.web.api.resources import Outcome, change_settings
from nooklet.web.api.validation import Text, require_unlocked

routes = Blueprint("catalogue", __name__)


class CatalogueQuery(Struct, kw_only=True):
    q: Annotated[str, Meta(max_length=MAX_QUERY_LENGTH)] = ""
    kind: Literal["", "movie", "series"] = ""
    page: Annotated[int, Meta(ge=1, le=500)] = 1


class CatalogueHit(Struct, kw_only=True):
    """One film or series that a search of the catalogues found."""

    kind: TitleKind
    name: str
    year: int | None
    country: str | None
    overview: str
    tmdb_id: int | None
    tvmaze_id: int | None
    poster_url: str | None


class CatalogueHits(Struct, kw_only=True):
    items: list[CatalogueHit]
    total: int  # on this page
    has_more: bool
    has_tmdb_key: bool  # without one, there are no films
    troubles: tuple[str, ...]  # a sentence for each catalogue that failed while another answered


class TmdbKey(Struct):
    """Whether TMDB's key is set."""

    has_key: bool
    locked: str | None  # the variable that sets it


class NewTmdbKey(Struct, forbid_unknown_fields=True):
    """TMDB's key: an API key, or an API read access token."""

    key: Text


class TmdbKeyDraft(Struct, forbid_unknown_fields=True):
    """A TMDB key to test. With none, the current key is tested."""

    key: Text | None = None


def poster_url(subject: Title | Hit) -> str | None:
    """The URL of a poster for an `img`, with a proxy's sub-path."""
    return url_for("catalogue.poster", key=titles.poster_key(subject.poster)) if subject.poster else None


@routes.get("/api/catalogue")
@replies(CatalogueHits)
async def search(query_args: CatalogueQuery) -> CatalogueHits:
    """Search for films and series by name, by name and year, by IMDb id, or by `tvdb:` and an id."""
    catalogue = application().catalogue
    try:
        results = await catalogue.search(query_args.q, query_args.kind or None, query_args.page)
    except TmdbKeyMissing as fault:
        raise ApiError(422, "no_tmdb_key", str(fault)) from None
    return CatalogueHits(
        items=[model_from(CatalogueHit, hit, poster_url=poster_url(hit)) for hit in results.hits],
        total=len(results.hits),
        has_more=results.has_more,
        has_tmdb_key=catalogue.has_tmdb_key,
        troubles=results.troubles,
    )


@routes.get("/posters/<key>")
async def poster(key: str) -> Response:
    if not (image := await application().catalogue.posters.get(key)):
        raise not_found("poster")
    kept = {"Cache-Control": "private, max-age=2592000, immutable"}  # a new picture gets a new key
    return Response(image.content, content_type=image.media_type, headers=kept)


@routes.get("/api/catalogue/tmdb-key")
@access.admin_only
@replies(TmdbKey)
async def show_key() -> TmdbKey:
    """Whether TMDB's key is set. The key itself is never sent back."""
    return TmdbKey(application().catalogue.has_tmdb_key, _lock())


@routes.put("/api/catalogue/tmdb-key")
@access.admin_only
@replies(TmdbKey)
async def set_key(data: NewTmdbKey) -> TmdbKey:
    """Store TMDB's key, encrypted."""
    require_unlocked(_lock())
    vault, key = application().store.vault, _key(data.key)

    def work(tx: Transaction) -> tuple[TmdbKey, str]:
        config.save_tmdb_key(tx, vault, key)
        return TmdbKey(True, None), "TMDB"

    return await change_settings("catalogue_key.set", work)


@routes.delete("/api/catalogue/tmdb-key")
@access.admin_only
@replies(TmdbKey)
async def remove_key() -> TmdbKey:
    """Forget TMDB's key. Stored titles stay."""
    require_unlocked(_lock())
    had_key = application().catalogue.has_tmdb_key

    def work(tx: Transaction) -> tuple[TmdbKey, str]:
        config.remove_tmdb_key(tx)
        return TmdbKey(False, None), "TMDB" if had_key else ""

    return await change_settings("catalogue_key.removed", work)


@routes.post("/api/catalogue/tmdb-key/test")
@access.admin_only
@replies(Outcome)
async def test_key(data: TmdbKeyDraft) -> Outcome:
    """Ask TMDB whether it accepts a key."""
    key = _key(data.key) if data.key else None
    try:
        await application().catalogue.check_key(key)
    except TmdbKeyMissing:
        return Outcome(False, "There is no key to test.", "Paste one first.")
    except KeyRejected:
        return Outcome(
            False, "TMDB refused the key.", "Copy it again from the API page of your TMDB account."
        )
    except Fault as fault:
        remedy = "Check that this machine is online, or try again later."
        return Outcome(False, str(fault), remedy if fault.cause is Cause.INFRASTRUCTURE else None)
    return Outcome(True, "TMDB accepts the key.", None)


def _lock() -> str | None:
    return TMDB_KEY_VARIABLE if application().configuration.environment.catalogues.tmdb_key else None


def _key(typed: str) -> str:
    with parsing("The key"):
        return parse_tmdb_key(typed)
