"""Records what YouTube says about sources and videos, and applies each source's backlog and filters."""

from collections.abc import Iterable

from msgspec.structs import replace

from nooklet.actors.youtube import messages
from nooklet.actors.youtube.messages import VideoDiscovered
from nooklet.runtime.database import Transaction
from nooklet.store.youtube import downloads, sources, videos
from nooklet.youtube import decisions
from nooklet.youtube.models import (
    ListedVideo,
    Obstacle,
    SourceEntry,
    SourceListing,
    VideoMetadata,
    YouTubeSource,
    YouTubeVideo,
)

_REASONS = {
    Obstacle.UPCOMING: "It has not premiered yet.",
    Obstacle.PRIVATE: "It is private.",
    Obstacle.REMOVED: "It was removed from YouTube.",
    Obstacle.MEMBERS: "It is for the channel's members only.",
    Obstacle.AGE: "It is age-restricted, so it needs cookies.",
    Obstacle.REGION: "It is not offered in this country.",
    Obstacle.LIVE: "It is a live stream.",
    Obstacle.SHORT: "It is a Short.",
}


def record_listing(tx: Transaction, source: YouTubeSource, listing: SourceListing) -> YouTubeSource:
    """Store a source's listing, and announce its new videos. An unchanged listing writes no video."""
    is_first = source.listed_at is None
    source = replace(
        source,
        remote_id=listing.id,
        title=listing.title,
        description=listing.description,
        channel=listing.channel,
        channel_id=listing.channel_id,
        picture_url=listing.picture_url,
        listed_at=tx.now,
    )
    sources.save(tx, source)
    uploads = listing.uploads[::-1] if source.kind == "channel" else listing.uploads
    new, has_changed = _record_uploads(tx, source, uploads, is_backfill=is_first and source.kind != "video")
    if has_changed:
        apply_filters_to_source(tx, source, has_new_backlog=is_first)
    if (source.kind, source.layout) == ("playlist", "tv"):
        videos.number_playlist(tx, source)
    for entry in videos.entries_of_source(tx.db, source.id) if new else ():
        if entry.video_id in new and not entry.skipped:
            tx.send(VideoDiscovered(entry.video_id), due=messages.due_time(entry), key=entry.video_id)
    return source


def single_video_listing(source: YouTubeSource, video: YouTubeVideo | None) -> SourceListing:
    """Make up the listing of a single video without asking YouTube. Its download learns the rest."""
    video = video or YouTubeVideo(id=source.video_id, title=source.video_id)
    uploads = (ListedVideo(id=video.id, title=video.title),)
    return SourceListing(
        id=video.id, title=video.title, channel=video.channel, channel_id=video.channel_id, uploads=uploads
    )


def record_video(tx: Transaction, before: YouTubeVideo, details: VideoMetadata) -> YouTubeVideo:
    """Store the metadata from a video's own page, and apply the filters to it again."""
    video = replace(
        before,
        title=details.title or before.title,
        channel=details.channel or before.channel,
        channel_id=details.channel_id or before.channel_id,
        seconds=details.seconds or before.seconds,
        picture_url=details.picture_url or before.picture_url,
    )
    if not video.is_dated and details.obstacle not in (Obstacle.UPCOMING, Obstacle.LIVE):
        published_at = details.published_at or before.published_at or tx.now
        video = replace(video, published_at=published_at, is_dated=True)
    videos.save(tx, video := with_obstacle(video, details.obstacle))
    videos.set_description(tx, video.id, details.description)
    downloads.clear_cooldown(tx, ended_by=tx.now)
    apply_filters_to_video(tx, video.id)
    _name_single_sources(tx, video)
    return video


def with_obstacle(video: YouTubeVideo, obstacle: Obstacle | None, reason: str | None = None) -> YouTubeVideo:
    if obstacle is Obstacle.LIVE and video.obstacle is Obstacle.UPCOMING:
        return replace(video, reason="It is premiering now.")
    return replace(video, obstacle=obstacle, reason=obstacle and (reason or _REASONS.get(obstacle)))


def clear_obstacle(tx: Transaction, video_id: str) -> None:
    if (video := videos.get(tx.db, video_id)) and video.is_unavailable:
        videos.save(tx, replace(video, obstacle=None, reason=None))


def apply_filters_to_source(tx: Transaction, source: YouTubeSource, *, has_new_backlog: bool = False) -> None:
    """Decide again which of a source's entries are skipped, and drop unwanted downloads."""
    known, entries = videos.of_source(tx.db, source.id), videos.entries_of_source(tx.db, source.id)
    if has_new_backlog:
        entries = _choose_backlog(tx, source, entries, known)
    for entry in entries:
        _apply_filters(tx, source, entry, known[entry.video_id])
    downloads.drop_unwanted(tx)


def apply_filters_to_video(tx: Transaction, video_id: str) -> None:
    """Decide again which of a video's entries are skipped, and drop unwanted downloads."""
    video = videos.get(tx.db, video_id)
    for entry in videos.entries_of_video(tx.db, video_id):
        if video and (source := sources.get(tx.db, entry.source_id)):
            _apply_filters(tx, source, entry, video)
    downloads.drop_unwanted(tx, video_id)


def _apply_filters(tx: Transaction, source: YouTubeSource, entry: SourceEntry, video: YouTubeVideo) -> None:
    if (skipped := decisions.skip_reason(source, entry, video)) != entry.skipped:
        videos.change_entry(tx, entry.id, skipped=skipped)


def _choose_backlog(
    tx: Transaction, source: YouTubeSource, entries: list[SourceEntry], known: dict[str, YouTubeVideo]
) -> list[SourceEntry]:
    backlog = [known[entry.video_id] for entry in entries if entry.is_backfill]
    chosen = decisions.choose_backlog(source, backlog)
    picks = set(source.backlog_picks.split()) if source.backlog == "picked" else set()
    for entry in entries:
        if entry.is_backfill and entry.is_chosen != (entry.video_id in chosen):
            videos.change_entry(tx, entry.id, is_chosen=not entry.is_chosen)
        if entry.video_id in picks:
            videos.change_entry(tx, entry.id, by_hand=True)
    return videos.entries_of_source(tx.db, source.id)


def _record_uploads(
    tx: Transaction, source: YouTubeSource, uploads: Iterable[ListedVideo], *, is_backfill: bool
) -> tuple[set[str], bool]:
    """Store the listed videos. Returns the ids that are new to the source, and whether anything changed."""
    known, new, has_changed = videos.of_source(tx.db, source.id), set(), False
    unseen = {entry.video_id: entry for entry in videos.entries_of_source(tx.db, source.id)}
    for upload in uploads:
        before = known.get(upload.id) or videos.get(tx.db, upload.id)
        if (video := _as_listed(before, upload, source)) != before:
            videos.save(tx, video)
            has_changed = True
        if not (entry := unseen.pop(upload.id, None)):
            videos.add_entry(tx, SourceEntry(source_id=source.id, video_id=video.id, is_backfill=is_backfill))
            new.add(video.id)
        elif not entry.is_listed:
            videos.change_entry(tx, entry.id, is_listed=True)
            has_changed = True
    for entry in unseen.values():
        if entry.is_listed:
            videos.change_entry(tx, entry.id, is_listed=False)
            has_changed = True
    return new, has_changed or bool(new)


def _as_listed(before: YouTubeVideo | None, upload: ListedVideo, source: YouTubeSource) -> YouTubeVideo:
    """Fill the gaps in a video's metadata from a listing.

    The listed title does not always win: it may be translated, or say only that the video is private.
    """
    video = before or with_obstacle(YouTubeVideo(id=upload.id, title=upload.title), upload.obstacle)
    owner = source if source.kind == "channel" else upload
    return replace(
        video,
        title=video.title if video.is_dated or upload.obstacle else upload.title,
        channel=video.channel or owner.channel,
        channel_id=video.channel_id or owner.channel_id,
        seconds=video.seconds or upload.seconds,
        published_at=video.published_at or upload.published_at,
        picture_url=video.picture_url or upload.picture_url,
    )


def _name_single_sources(tx: Transaction, video: YouTubeVideo) -> None:
    for entry in videos.entries_of_video(tx.db, video.id):
        source = sources.get(tx.db, entry.source_id)
        if source and source.kind == "video":
            named = replace(source, title=video.title, channel=video.channel, channel_id=video.channel_id)
            if named != source:
                messages.schedule_sync(tx, replace(named, must_check_files=True), tx.now)
