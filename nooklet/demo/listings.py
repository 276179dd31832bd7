"""What the demo's indexer lists for a title. The releases that rank first are fake or dead."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from nooklet.demo.posting import Spool, write_nzb
from nooklet.demo.releases import DemoRelease, digest, post, render
from nooklet.demo.titles import EPISODE_MINUTES, FILM_MINUTES
from nooklet.releases.titles import Episode, Title

_BEST, _NEXT_BEST = "1080p.BluRay.x264-GONE", "720p.WEB.x264-DEMO"
_FAKE = "2160p.WEB.x264-FAKE"
_PICTURE, _FRAMES = "1280x720", 12


def build_listings(title: Title, spool: Spool, scratch: Path) -> list[DemoRelease]:
    """Make a title's releases, best first, and post them to `spool`. Nothing stays in `scratch`."""
    with TemporaryDirectory(dir=scratch) as folder:
        return (_film if title.kind == "movie" else _season)(title, spool, Path(folder).absolute())


def _film(title: Title, spool: Spool, folder: Path) -> list[DemoRelease]:
    stem = _dotted(f"{title.name} {title.year}")
    video = render(folder / f"{stem}.mkv", pitch=220, minutes=FILM_MINUTES, size=_PICTURE, frames=_FRAMES)
    places = {video: f"Movies/{title.label}/{title.label}.mkv"}
    small = render(folder / f"{stem}.{_FAKE}.mkv", pitch=110, minutes=FILM_MINUTES, frames=_FRAMES)
    fake = _fake(spool, "a fake that is named 2160p and is 360p", small)
    return [fake, _dead(spool, stem, "a dead copy", [video]), _alive(spool, stem, "a sound copy", places)]


def _season(title: Title, spool: Spool, folder: Path) -> list[DemoRelease]:
    show = _dotted(title.name)

    def make(episode: Episode) -> tuple[Path, str]:
        code, pitch = episode.slot.code, 50 * (title.tvmaze_id or 1) + 37 * episode.number
        video = render(
            folder / f"{show}.{code}.mkv", pitch=pitch, minutes=EPISODE_MINUTES, size=_PICTURE, frames=_FRAMES
        )
        return video, f"TV/{title.label}/Season 01/{title.label} - {code} - {episode.name}.mkv"

    with ThreadPoolExecutor() as pool:
        places = dict(pool.map(make, title.episodes))
    dead = _dead(spool, f"{show}.S01", "a dead pack", list(places))
    left_out = list(places)[-2]
    single = _alive(spool, left_out.stem, "the real one", {left_out: places.pop(left_out)})
    clip = render(folder / f"{left_out.stem}.{_FAKE}.mkv", pitch=110, minutes=3, frames=_FRAMES)
    fake = _fake(spool, "a 3-minute fake of that episode", clip)
    return [dead, _alive(spool, f"{show}.S01", "a pack that lacks an episode", places), fake, single]


def _fake(spool: Spool, story: str, video: Path) -> DemoRelease:
    return DemoRelease(video.stem, story, write_nzb(post(spool, [video])), {})


def _dead(spool: Spool, stem: str, story: str, videos: Sequence[Path]) -> DemoRelease:
    posted = post(spool, videos)
    missing = frozenset(article for file in posted for article in file.ids)
    return DemoRelease(f"{stem}.{_BEST}", story, write_nzb(posted), {}, missing)


def _alive(spool: Spool, stem: str, story: str, places: dict[Path, str]) -> DemoRelease:
    expected = {place: digest(video) for video, place in places.items()}
    return DemoRelease(f"{stem}.{_NEXT_BEST}", story, write_nzb(post(spool, list(places))), expected)


def _dotted(words: str) -> str:
    return words.replace(" ", ".")
