"""The API's models of a title and of the library."""

from datetime import date

from msgspec import Struct

from nooklet.releases.media_info import AudioRole, DynamicRange
from nooklet.releases.qualities import Quality
from nooklet.releases.titles import Slot, TitleKind
from nooklet.web.requests.models import MediaRequest


class TitleEpisode(Struct, kw_only=True):
    season: int
    episode: int
    name: str
    air_date: date | None
    has_aired: bool


class FileAudio(Struct, kw_only=True):
    codec: str
    channels: int
    language: str | None
    role: AudioRole


class FileFacts(Struct, kw_only=True):
    """What ffprobe found in a file. One that it cannot read has a width of 0."""

    seconds: float | None
    width: int
    height: int
    container: str
    video_codec: str
    dynamic_range: DynamicRange | None
    audio: list[FileAudio]
    subtitles: tuple[str, ...]  # their languages
    is_cut_short: bool


class TitleVideo(Struct, kw_only=True):
    """A video file of a title. `slots` are pairs of season and episode, and a film's is [-1, 0]."""

    path: str  # relative to the destination, except for an administrator
    size: int
    quality: Quality
    quality_name: str | None
    slots: tuple[Slot, ...]
    facts: FileFacts | None  # none until it has been inspected
    edition: str | None
    release: str | None  # that it came from


class TitleFile(TitleVideo, kw_only=True):
    """A file of a title that is in the library."""

    id: int
    destination_id: int
    wants_upgrade: bool  # by the profile of the caller's holding
    upgrade_profiles: list[int]  # the ids of all the profiles that want a better one
    is_bad: bool
    can_reject: bool  # the caller may call it a bad copy


class TitleReplacedFile(TitleVideo, kw_only=True):
    """A file that an import has replaced. `path` is where it was; `id` is its id in `/api/quarantine`."""

    id: str
    reason: str
    at: float


class TitleDownload(Struct, kw_only=True):
    id: str
    name: str
    slots: tuple[Slot, ...]
    request_id: int | None  # none for one that was picked by hand


class TitleHolding(Struct, kw_only=True):
    id: int
    profile_id: int
    monitored: bool  # the film, or the seasons that have no choice of their own
    monitored_slots: list[Slot]  # with episode 0 for a season
    removing: bool


class TitlePlace(Struct, kw_only=True):
    """A title in one destination. The files are everyone's, and the rest is the caller's own."""

    destination_id: int
    name: str
    is_default: bool
    is_out_of_reach: bool  # its files are as they were last seen
    holding: TitleHolding | None
    files: list[TitleFile]  # the best first
    deleted: list[Slot]  # a person deleted their files, so they are not fetched again unasked
    replaced: list[TitleReplacedFile]  # newest first
    requests: list[MediaRequest]  # the open ones, and the latest for each film, season and episode
    downloads: list[TitleDownload]


class TitleDetails(Struct, kw_only=True):
    """A title with its episodes, and all that the library has of it."""

    id: int
    kind: TitleKind
    name: str
    year: int | None
    overview: str
    poster_url: str | None
    runtime: int | None  # minutes
    released_at: float | None
    has_ended: bool
    tmdb_id: int | None
    tvmaze_id: int | None
    tvdb_id: int | None
    imdb_id: str | None
    episodes: list[TitleEpisode]
    places: list[TitlePlace]
    files: list[TitleFile]  # those of all its places


class LibraryEntry(Struct, kw_only=True):
    """One of the caller's holdings, or else a folder that a scan found and that none of them covers."""

    kind: TitleKind
    name: str
    year: int | None
    destination_id: int
    files: int
    bytes: int
    folder_id: int | None = None
    holding_id: int | None = None
    title_id: int | None = None
    poster_url: str | None = None
    owned: int | None = None  # of the film, or of the episodes without the specials
    aired: int | None = None  # the same, with those that are owned early
    missing: int | None = None  # aired, monitored, and neither owned nor deleted
    deleted: int | None = None  # by a person
    state: str | None = None  # of its open request that most needs attention


class LibraryEntries(Struct):
    items: list[LibraryEntry]
    total: int
