"""What an inspection finds in a release before it is downloaded."""

from msgspec import Struct

from nooklet.releases.qualities import MediaInfo


class InspectedVideo(Struct, frozen=True):
    """One video of a release, with its facts or the reason that it has none."""

    name: str  # untrusted; with its folders, and with the extension that its first bytes call for
    size: int
    media: MediaInfo | None = None
    why_unread: str | None = None


class ReleaseInspection(Struct, frozen=True):
    """The videos of a release, or the chosen ones of a pack, the largest first."""

    videos: tuple[InspectedVideo, ...] = ()
    may_hide_more: bool = False  # a good part of it is packed out of sight, or awaits a repair
