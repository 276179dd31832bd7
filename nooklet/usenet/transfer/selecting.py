"""Fetching only some videos of a release, such as one episode of a pack, with their subtitles."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from nooklet.usenet.filenames import is_program, safe_name
from nooklet.usenet.manifest import Manifest, Route
from nooklet.usenet.par2 import ProtectedFile
from nooklet.usenet.screening import impostor
from nooklet.usenet.transfer.companions import subtitles_of
from nooklet.usenet.transfer.fetcher import Fetcher, Spot
from nooklet.usenet.transfer.inventory import Content, Inventory, describe
from nooklet.usenet.transfer.posted import PostedFile
from nooklet.usenet.transfer.scouting import FEWEST_TO_JUDGE, samples

_LARGEST_DETOUR = 0.8  # of the release; a set that must be fetched whole saves little beyond that


class TakesWhole(Exception):
    """The chosen videos cannot be had without the rest. The message says why."""


class Selection:
    def __init__(
        self,
        fetcher: Fetcher,
        inventory: Inventory,
        identities: Mapping[PostedFile, ProtectedFile],
        names: Collection[str],
    ) -> None:
        """Raises TakesWhole, or ContentFault if one of the videos is a program. It blocks."""
        self._fetcher, self._identities, self._contents = fetcher, identities, inventory.contents
        videos = {each.name for each in self._contents if each.is_video}
        if unknown := sorted((chosen := set(names)) - videos):
            raise TakesWhole(f"The release does not show {_label(unknown[0])}.")
        self._videos = [each for each in self._contents if each.name in chosen]
        self._subtitles = subtitles_of(set(self._videos), self._contents)
        for video in self._videos:
            if is_program(video.signature or ""):
                raise impostor(video.name)
        self._check_reach()

    @property
    def route(self) -> Route:
        if any(each.needs_tools for each in self._videos):
            return Route.TOOLS
        return Route.ONE_PASS if any(each.member for each in self._videos) else Route.DIRECT

    async def scout(self) -> None:
        """Raises TakesWhole once an article of a chosen video is lost."""
        self._fetcher.tally.want_only(_spots(self._videos + self._subtitles))
        self._check_losses()
        await self._fetcher.fetch(samples(_spots(self._videos), FEWEST_TO_JUDGE))
        self._check_losses()

    async def fetch(self) -> Manifest:
        """Raises TakesWhole. A subtitle is not worth that, and is left out."""
        wanted = self._videos + self._subtitles
        # Articles of uneven sizes make the guesses miss, and each round corrects them.
        while spots := [spot for spot in _spots(wanted, gaps_only=True) if self._fetcher.is_open(*spot)]:
            self._fetcher.tally.want_also(spots)
            await self._fetcher.fetch(spots)
        kept = list(filter(self._is_sound, wanted))
        if damaged := set(self._videos).difference(kept):
            raise _needs_repair(next(filter(damaged.__contains__, self._videos)))
        files, names = dict.fromkeys(file for each in kept for file in each.files), {e.name for e in kept}
        return Manifest(
            [describe(file, self._identities.get(file)) for file in files],
            warnings=[f"{each.name} was lost, and is left out." for each in wanted if each.name not in names],
            selected=[each.member for each in kept if each.member],
            unwanted=[each.name for each in self._contents if each.needs_tools and each.name not in names],
        )

    def _check_reach(self) -> None:
        for video in self._videos:
            if not (video.member or video.files):
                raise _needs_repair(video)
        volumes = {file for each in self._videos if each.needs_tools for file in each.files}
        videos = [each for each in self._contents if each.is_video]
        dragged = [each for each in videos if not volumes.isdisjoint(each.files)]
        is_most = sum(each.size for each in dragged) > _LARGEST_DETOUR * sum(each.size for each in videos)
        if is_most and not set(dragged) <= set(self._videos):
            raise TakesWhole("The videos are compressed together, or packed in a way that only unrar reads.")

    def _check_losses(self) -> None:
        for video in self._videos:
            if any(segment in file.lost for file, segment in _spots([video], gaps_only=True)):
                raise _needs_repair(video)

    def _is_sound(self, content: Content) -> bool:
        """A file that came whole is held against PAR2. A member meets its own checksum later."""
        if not content.member:
            return bool(content.files) and all(map(self._is_proven, content.files))
        return all(
            self._is_proven(file) if (start, end) == (0, file.size) else file.first_gap(start, end) is None
            for file, start, end in content.stretches
        )

    def _is_proven(self, file: PostedFile) -> bool:
        if protected := self._identities.get(file):
            return file.extent_and_crc() == (protected.size, protected.crc)
        return file.is_whole()


def _spots(contents: Iterable[Content], *, gaps_only: bool = False) -> list[Spot]:
    spots: list[Spot] = []
    for content in contents:
        spots += [(file, segment) for file in content.files for segment in file.segments]
        for file, start, end in content.stretches:
            if (gap := file.first_gap(start, end) if gaps_only else start) is not None:
                spots += _guess(file, gap, end)
    return list(dict.fromkeys(spots))


def _guess(file: PostedFile, start: int, end: int) -> Iterator[Spot]:
    first, last = file.segment_at(start), file.segment_at(end - 1)
    if first is not None:
        yield from ((file, segment) for segment in range(first, max(first, last or 0) + 1))


def _needs_repair(video: Content) -> TakesWhole:
    return TakesWhole(f"{_label(video.name)} needs a repair.")


def _label(name: str) -> str:
    return safe_name(name.rpartition("/")[2])
