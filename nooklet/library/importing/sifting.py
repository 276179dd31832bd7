"""Tell a download's features from its samples and extras. All pure."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from statistics import median

from nooklet.library import identifying, walking
from nooklet.library.importing.evidence import Candidate
from nooklet.releases.media_info import MediaInfo
from nooklet.releases.titles import Title

_SHORTER = 4  # times
_SMALLER = 10
_LONGEST_SAMPLE = 180.0  # seconds
_EXTRAS_WORD = re.compile(
    r"(?i)(?<![a-z])(?:extras?|bonus|featurettes?|trailers?|interviews?|making.of|behind.the.scenes|deleted.scenes"
    r"|gag.reel|bloopers|nc(?:op|ed))(?![a-z])"
)


def without_named_samples(sizes: Mapping[PurePath, int], title: Title) -> list[PurePath]:
    """A name is proof enough, unless the title or an episode has the word in its own."""
    names = (title.name, *(episode.name for episode in title.episodes))
    if any("sample" in name.lower() for name in names):
        return sorted(sizes.keys() - identifying.samples(sizes))
    return [path for path in sorted(sizes) if not identifying.named_as_sample(path)]


def is_slight(video: MediaInfo, other: MediaInfo) -> bool:
    """Whether `video` is too little to be another copy of `other`."""
    if video.seconds and other.seconds and video.seconds * _SHORTER <= other.seconds:
        return True
    is_longer = video.seconds and other.seconds and video.seconds > other.seconds * 1.5
    return video.size * _SMALLER <= other.size and not is_longer


def features(candidates: Sequence[Candidate], title: Title) -> list[Candidate]:
    """Never none: whatever is dropped is dropped beside something better."""
    candidates = [each for each in candidates if not _is_extra(each, candidates, title)] or candidates
    return [each for each in candidates if not _is_sample(each, candidates, title)] or list(candidates)


def _is_extra(video: Candidate, videos: Sequence[Candidate], title: Title) -> bool:
    if video.slots and all(slot.season == 0 for slot in video.slots):
        return False
    if identifying.is_extra(video.path) or walking.is_extra(video.path.name):
        return True
    rivals = (
        each for each in videos if each is not video and (not video.slots or each.slots in ((), video.slots))
    )
    if all(is_slight(each.media, video.media) for each in rivals):
        return False  # an episode may be called "The Interview"
    names = (title.name, *(episode.name for slot in video.slots if (episode := title.episode(slot))))
    own_words = {word.lower() for name in names for word in _EXTRAS_WORD.findall(name)}
    return any(word.lower() not in own_words for word in _EXTRAS_WORD.findall(video.path.stem))


def _is_sample(video: Candidate, videos: Sequence[Candidate], title: Title) -> bool:
    others = [other for other in videos if other is not video]
    if video.part and any(other.part not in (None, video.part) for other in others):
        return False
    if not video.slots and not video.is_numbered:
        # Beside episodes, the shortest sets the bar: one of them may be of double length.
        beside = [is_slight(video.media, other.media) for other in others if other.slots]
        return all(beside) if beside else any(is_slight(video.media, other.media) for other in others)
    rivals = [
        other for other in others if other.slots == video.slots or (not other.is_numbered and not other.slots)
    ]
    if len(rivals) == len(others) or any(other.slots for other in rivals):
        return any(is_slight(video.media, other.media) for other in rivals)
    return _is_a_stub(video, others, title)


def _is_a_stub(video: Candidate, others: Sequence[Candidate], title: Title) -> bool:
    """The only file for its episode, but far too short for it."""
    seconds, lengths = (
        video.media.seconds,
        [each.media.seconds for each in others if each.media.seconds],
    )
    if not seconds or not lengths or seconds > _LONGEST_SAMPLE or seconds * _SMALLER > median(lengths):
        return False
    episode = title.episode(video.slots[0]) if video.slots else None
    return not (episode and episode.runtime and episode.runtime * 60 < seconds * _SHORTER)
