"""Which videos of a pack hold the episodes that are missing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from nooklet.library.importing import matching
from nooklet.library.importing.matching import VideoCandidate
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.titles import Slot, Title


@dataclass(frozen=True)
class SeasonPack:
    """It reads the names as the import will. Its methods block."""

    title: Title
    name: str
    missing: Collection[Slot]

    def choose(self, videos: Sequence[str]) -> list[str]:
        """None of them, where the names leave doubt: then the whole pack is fetched."""
        features = self._features(videos)
        if self._is_in_doubt(features):
            return []
        wanted = {each.path for each in features if not _slots_named(each).isdisjoint(self.missing)}
        return [video for video in videos if PurePath(video) in wanted]

    def offers(self, videos: Sequence[str]) -> tuple[Slot, ...]:
        """The missing episodes that it may hold."""
        features = self._features(videos)
        named = self.missing if self._is_in_doubt(features) else _slots_named(*features)
        return tuple(slot for slot in self.missing if slot in named)

    def _features(self, videos: Sequence[str]) -> list[VideoCandidate]:
        sizes = dict.fromkeys(map(PurePath, videos), 1)  # all alike, so that only the names speak
        media = dict.fromkeys(matching.without_named_samples(sizes, self.title), MediaInfo(1))
        return matching.main_videos(
            matching.read_candidates(media, matching.parse_with_title(self.name, self.title), self.title),
            self.title,
        )

    def _is_in_doubt(self, features: Sequence[VideoCandidate]) -> bool:
        """Beside named episodes, a readable name is an extra's."""
        named = _slots_named(*features)
        has_riddle = any(not each.slots and each.is_scrambled for each in features)
        return not named or (has_riddle and not named.issuperset(self.missing))


def _slots_named(*videos: VideoCandidate) -> set[Slot]:
    return {slot for video in videos for slot in (*video.slots, *video.hint)}
