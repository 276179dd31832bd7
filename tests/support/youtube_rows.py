"""YouTube rows, put straight into the store. A paused source keeps the actors away from them."""

from msgspec.structs import replace

from nooklet.store.users import FIRST_ADMIN
from nooklet.store.youtube import downloads, sources, transcripts, videos
from nooklet.youtube.models import Cue, SourceEntry, YouTubeDownload, YouTubeSource, YouTubeVideo

DEFAULT_DESTINATION = 3


def source(tx, title="Marsh Notes", *, user_id=FIRST_ADMIN, categories=(), **fields):
    usual = {"kind": "channel", "layout": "tv", "paused": True, "destination_id": DEFAULT_DESTINATION}
    url = f"https://www.youtube.com/@{title.replace(' ', '').lower()}"
    new = YouTubeSource(user_id=user_id, url=url, title=title, listed_at=tx.now, **usual | fields)
    new = sources.add(tx, replace(new, next_sync_at=tx.now + new.interval))
    sources.set_categories(tx, new.id, categories)
    return new


def entry(tx, source, video_id, title=None, *, video=None, download=None, says=(), **fields):
    """`video` and `download` are further fields of those rows. Each line that it `says` takes 3 s."""
    spoken = {"captions": "saved", "language": "en"} if says else {}
    videos.save(tx, YouTubeVideo(id=video_id, title=title or video_id, **spoken | (video or {})))
    if says:
        transcripts.save(tx, video_id, [Cue(3.0 * n, 3.0 * n + 3, text) for n, text in enumerate(says)])
    if download is not None:
        wanted = {
            "user_id": source.user_id,
            "destination_id": source.destination_id,
            "profile": source.profile,
        }
        downloads.save(
            tx, YouTubeDownload(id=f"{source.id}-{video_id}", video_id=video_id, **wanted, **download)
        )
    return videos.add_entry(tx, SourceEntry(source_id=source.id, video_id=video_id, **fields))
