"""Compare a destination with its index. Everything here blocks, and nothing here changes a disk."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from msgspec.structs import replace

from nooklet.library import layouts
from nooklet.library.files import explained
from nooklet.library.walking import Video, Walk, is_system
from nooklet.releases.claims import Claim, Imported, Known, Sighting, TitleFolder, is_folder_of, key_prefixes
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.titles import Title, TitleKind
from nooklet.runtime import progress
from nooklet.runtime.faults import InfrastructureFault
from nooklet.runtime.markers import DriveAway, Markers
from nooklet.runtime.text import as_text
from nooklet.usenet.filenames import is_video


class LooksEmptied(DriveAway):
    """A drive that is mounted or linked inside a destination has no marker, so only a person can tell."""

    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"The videos that were in {as_text(str(folder))} are all gone, so its drive may not be"
            " mounted. Mount it, or say on the Library page that you emptied it."
        )


@dataclass(frozen=True)
class Site:
    """A destination, as a scan needs to know it."""

    root: Path
    kind: TitleKind
    markers: Markers
    skip: Collection[str] = ()  # other destinations, and Nooklet's own folders, inside it


@dataclass
class Changes:
    gone: list[int] = field(default_factory=list)  # rows of the index
    moved: set[int] = field(default_factory=set)  # those of them whose files are among the new
    new: list[Sighting] = field(default_factory=list)
    fault: InfrastructureFault | None = None  # about a part of it, whose files are taken to be still there


def require_mounted(site: Site) -> bool:
    """Whether the destination's folder exists, as it is created on first use. Raises DriveAway."""
    with explained(f"read {site.root}"):
        exists = site.root.exists()
    site.markers.check(site.root)
    return exists


def compare(
    site: Site,
    known: Mapping[str, Known],
    *,
    within: Collection[str] | None = None,
    was_emptied: bool = False,
) -> Changes:
    """`known` is what the index has `within`. With `was_emptied`, an empty mount point is believed."""
    changes, unseen = Changes(), dict(known)
    if not require_mounted(site):
        return Changes(gone=[each.id for each in known.values()])
    walk = Walk(site.root, within=within, skip=site.skip)
    with explained(f"read {site.root}"):
        for video in walk:
            was = unseen.get(video.path)
            if was and (was.size, was.modified, was.mount) == video[1:]:
                del unseen[video.path]
            elif sighting := _sight(video, site.kind, was):
                changes.new.append(sighting)
    if unseen:
        require_mounted(site)  # it may have gone away meanwhile
    _account_for(unseen, changes, site, walk.unreadable, was_emptied=was_emptied)
    return changes


def places_of(title: Title, site: Site) -> tuple[list[str], list[str]]:
    """What bears the title's name at the top of the destination, and which of that could be its folder."""
    if not require_mounted(site):
        return [], []
    places, homes, prefixes = [], [], key_prefixes(title)
    with explained(f"read {site.root}"), os.scandir(site.root) as listing:
        for entry in listing:
            progress.note()
            if is_system(entry.name) or not layouts.may_name(entry.name, prefixes):
                continue
            if is_video(entry.name) and not entry.is_dir():
                found = layouts.recognise(entry.name, site.kind)
                if found and (is_folder_of(found[0], title) or layouts.is_numbered_place_of(found[0], title)):
                    places.append(entry.name)
            elif entry.is_dir():
                folder = layouts.read_folder(entry.name, site.kind)
                if is_folder_of(folder, title):
                    places.append(entry.name)
                    homes += [entry.name] if folder.is_own else []
                elif layouts.is_numbered_place_of(folder, title):
                    places.append(entry.name)
    return places, sorted(homes)


def sight_imported(
    root: Path, kind: TitleKind, videos: Mapping[Path, tuple[Imported, MediaInfo | None]]
) -> list[Sighting]:
    """The index's entries for videos that were just put under `root`."""
    sightings = []
    for path, (imported, media) in videos.items():
        relative = path.relative_to(root).as_posix()
        if found := layouts.recognise(relative, kind):
            with explained(f"read {path}"):
                status = path.stat()
            sightings.append(
                Sighting(
                    relative, status.st_size, int(status.st_mtime), *found, imported=imported, media=media
                )
            )
    return sightings


def read_name(path: str, kind: TitleKind, *, is_imported: bool) -> tuple[TitleFolder, Claim] | None:
    """What a video's path says. One that Nooklet imported is no extra, whatever it is called."""
    return (layouts.recognise if is_imported else layouts.recognise_found)(path, kind)


def _sight(video: Video, kind: TitleKind, was: Known | None) -> Sighting | None:
    if not (found := read_name(video.path, kind, is_imported=bool(was and was.imported))):
        return None
    sighting = Sighting(video.path, video.size, video.modified, *found, video.mount)
    if not (was and was.size == video.size):
        return sighting
    media = was.media if was.modified == video.modified else None
    return replace(sighting, imported=was.imported, media=media, is_bad=was.is_bad)


def _account_for(
    unseen: Mapping[str, Known],
    changes: Changes,
    site: Site,
    unreadable: Mapping[str, str],
    *,
    was_emptied: bool,
) -> None:
    """Forget the files that were not seen, unless they are only out of reach."""
    mounts = set() if was_emptied else {each.mount for each in unseen.values() if each.mount}
    away = {mount for mount in mounts if _is_bare_mount_point(site.root / mount)}
    out_of_reach = set() if was_emptied else {*unreadable, *away}
    for path, was in unseen.items():
        blocked = out_of_reach and out_of_reach & {path, *map(str, PurePath(path).parents)}
        if not blocked:
            changes.gone.append(was.id)
        elif was.mount in away or not os.path.exists(site.root / min(blocked)):
            changes.fault = LooksEmptied(site.root / min(blocked))
    for path, why in unreadable.items():
        if changes.fault is None and os.path.exists(site.root / path):  # a dead link alone is no trouble
            changes.fault = InfrastructureFault(f"Cannot read {as_text(str(site.root / path))}: {why}.")
    _follow_renames(unseen, changes)


def _follow_renames(unseen: Mapping[str, Known], changes: Changes) -> None:
    """A file that a person has moved keeps what was known of it, but its new name says what it is of."""
    by_stamp = {(was.size, was.modified): was for was in unseen.values()}
    for place, new in enumerate(changes.new if by_stamp else ()):
        if not new.imported and (was := by_stamp.pop((new.size, new.modified), None)):
            imported = was.imported and replace(was.imported, title_id=None, slots=())
            changes.new[place] = replace(new, imported=imported, media=was.media, is_bad=was.is_bad)
            changes.moved.add(was.id)


def _is_bare_mount_point(folder: Path) -> bool:
    try:
        return folder.exists() and not any(Walk(folder))
    except OSError:
        return True
