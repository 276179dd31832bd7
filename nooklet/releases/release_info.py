"""A release as an indexer lists it, before its name is parsed."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Release:
    """One result of an indexer's search or feed."""

    name: str
    indexer: str  # its name
    source: str = ""  # which indexer, whatever it is named: `Indexer.source`
    link: str = field(default="", repr=False)  # to the NZB; it holds a key
    size: int = 0  # 0 when the indexer does not say
    posted_at: float | None = None
    grabs: int | None = None
    passworded: bool = False
    tvdb_id: int | None = None  # what the indexer takes it for
    tmdb_id: int | None = None
    imdb_id: str | None = None  # with its "tt"
    languages: tuple[str, ...] = ()  # of its audio, by the indexer: ISO 639-1 codes, and "multi"


def claimed_languages(
    named: tuple[str, ...], listed: tuple[str, ...], original: str | None
) -> tuple[str, ...]:
    """Return a release's languages: its name's, or its indexer's where those agree and say more."""
    if not named:  # which already means the original language alone
        return () if listed == (original or "en",) else listed
    if not listed or not {*named} <= {*listed, "multi"}:
        return named
    return listed if len(listed) > 1 else tuple(dict.fromkeys((*named, *listed)))
