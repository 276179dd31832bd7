"""What a person wants of a release."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from nooklet.releases.qualities import Quality, Source

Resolution = Literal[480, 720, 1080, 2160]  # 480 stands for all below 720, and for none named
RESOLUTIONS: tuple[Resolution, ...] = (2160, 1080, 720, 480)
SOURCES = tuple(source for source in reversed(Source) if source is not Source.CAM)
ORIGINAL = "original"  # as a language: the one that the title was made in
# A source that is not named is taken to be no cam, and no more than that.
_SOURCE_RANKS = {source: rank for rank, source in enumerate((Source.CAM, None, *reversed(SOURCES)))}


class Profile(Struct, frozen=True, kw_only=True):
    id: int = 0
    name: str
    resolutions: tuple[Resolution, ...] = RESOLUTIONS
    sources: tuple[Source, ...] = SOURCES
    languages: tuple[str, ...] = (ORIGINAL, "en")  # the first is best; none means any
    preferred_words: tuple[str, ...] = ()
    forbidden_words: tuple[str, ...] = ()
    min_bytes_per_hour: int | None = None
    max_bytes_per_hour: int | None = None
    cutoff_resolution: Resolution | None = None  # none means that nothing is upgraded
    cutoff_source: Source | None = None
    proper_days: int = 0  # for how long after its import a file gives way to a proper or repack
    upgrades_found_files: bool = False  # monitoring also upgrades files that Nooklet did not import
    is_built_in: bool = False

    def wants_better_than(self, held: Quality) -> bool:
        """Whether a file is known to be short of the cutoff."""
        if self.cutoff_resolution is None:
            return False
        return is_better(Quality(self.cutoff_resolution, self.cutoff_source), held)


def resolution_class(quality: Quality) -> Resolution:
    return next((each for each in RESOLUTIONS if (quality.resolution or 0) >= each), 480)


def source_rank(quality: Quality) -> int:
    return _SOURCE_RANKS[quality.source]


def is_better(offered: Quality, held: Quality) -> bool:
    """A held file is replaced only on proof, so what is not known of it counts in its favour."""
    if (offered.source is Source.CAM) != (held.source is Source.CAM):
        return held.source is Source.CAM
    if len(offered.drawbacks) > len(held.drawbacks):
        return False
    if len(offered.drawbacks) < len(held.drawbacks) and not is_better(
        replace(held, drawbacks=()), replace(offered, drawbacks=())
    ):
        return True
    if held.resolution is None and held.source not in (Source.CAM, Source.DVD, Source.TV):
        return False
    if resolution_class(offered) != resolution_class(held):
        return resolution_class(offered) > resolution_class(held)
    if held.source is None:
        return False
    return (source_rank(offered), offered.revision) > (source_rank(held), held.revision)
