"""Makes the demo's releases: small, playable videos, packed and posted as real ones are.

`build_releases` makes those that are added as NZBs. `build_listings` makes those that the indexer lists for a
title, of which the ones that rank first are fake or dead.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from nooklet.demo.samples import EPISODE_MINUTES, FILM_MINUTES
from nooklet.demo.spool import Spool, SpooledFile, write_nzb
from nooklet.releases.titles import Episode, Title
from nooklet.runtime import programs
from nooklet.runtime.faults import ConfigurationFault

_ARTICLE_BYTES = 40_000
_TAGS = "360p.WEB.x264-DEMO"
_PROGRAMS = ("ffmpeg", "par2", "7zz")
_PROGRAM_SECONDS = 120
_SUBTITLES = "1\n00:00:00,500 --> 00:00:05,000\nThis film came through Nooklet.\n"

_BEST, _NEXT_BEST = "1080p.BluRay.x264-GONE", "720p.WEB.x264-DEMO"
_FAKE = "2160p.WEB.x264-FAKE"
_PICTURE, _FRAMES = "1280x720", 12
_SHORT_FILM_SECONDS = 120


@dataclass(frozen=True)
class DemoRelease:
    """One posted release, and the files that it should put into the library."""

    name: str
    description: str  # what it shows
    nzb: bytes
    expected: dict[str, str]  # path in the library -> SHA-256
    missing: frozenset[str] = frozenset()  # articles that the provider should lack


def build_releases(spool: Spool, scratch: Path) -> list[DemoRelease]:
    """Make the releases and post them to `spool`. Nothing stays in `scratch`."""
    if absent := [program for program in _PROGRAMS if not shutil.which(program)]:
        raise ConfigurationFault(f"The demo needs {' and '.join(absent)} on the PATH to make its releases.")
    scratch.mkdir(parents=True, exist_ok=True)
    recipes = (_film_with_subtitles, _damaged_film, _scrambled_episode, _locked_season)
    with TemporaryDirectory(dir=scratch) as folder, ThreadPoolExecutor() as pool:
        return list(pool.map(lambda recipe: recipe(spool, Path(folder).absolute()), recipes))


def _film_with_subtitles(spool: Spool, folder: Path) -> DemoRelease:
    name = f"The.Paper.Lighthouse.Keeper.2021.{_TAGS}"
    place = "Movies/The Paper Lighthouse Keeper (2021)/The Paper Lighthouse Keeper (2021)"
    video = _render(folder / f"{name}.mkv", pitch=262, minutes=FILM_MINUTES)
    subtitles = folder / f"{name}.en.srt"
    subtitles.write_text(_SUBTITLES)
    posted = _post(spool, _with_par2(name, [video, subtitles]))
    expected = {f"{place}.mkv": _digest(video), f"{place}.en.srt": _digest(subtitles)}
    return DemoRelease(name, "a film with subtitles", write_nzb(posted), expected)


def _damaged_film(spool: Spool, folder: Path) -> DemoRelease:
    name = f"Moths.of.Quillon.Marsh.2019.{_TAGS}"
    place = "Movies/Moths of Quillon Marsh (2019)/Moths of Quillon Marsh (2019)"
    video = _render(folder / f"{name}.mkv", pitch=294, minutes=FILM_MINUTES)
    posted = _post(spool, _with_par2(name, [video]))
    articles = posted[0].ids
    missing = frozenset(articles[len(articles) * quarter // 4] for quarter in (1, 2, 3))
    description = "a film with missing articles, which PAR2 repairs"
    return DemoRelease(name, description, write_nzb(posted), {f"{place}.mkv": _digest(video)}, missing)


def _scrambled_episode(spool: Spool, folder: Path) -> DemoRelease:
    name = f"Tinwhistle.Harbour.2022.S01E02.The.Borrowed.Tide.{_TAGS}"
    place = "TV/Tinwhistle Harbour (2022)/Season 01/Tinwhistle Harbour (2022) - S01E02 - The Borrowed Tide"
    video = _render(folder / f"{name}.mkv", pitch=330, minutes=EPISODE_MINUTES)
    expected = {f"{place}.mkv": _digest(video)}
    _, *recovery = _with_par2(secrets.token_hex(12), [video])
    posted = _post(spool, [video.rename(folder / secrets.token_hex(16)), *recovery])
    description = "an episode with scrambled file names, which PAR2 restores"
    return DemoRelease(name, description, write_nzb(posted), expected)


def _locked_season(spool: Spool, folder: Path) -> DemoRelease:
    show, password = "The.Orrery.Menders.2023", "brass & clockwork"
    name = f"{show}.S01.{_TAGS}"
    place = "TV/The Orrery Menders (2023)/Season 01/The Orrery Menders (2023)"
    videos, expected = [], {}
    for number, title, pitch in (("S01E01", "A Loose Moon", 349), ("S01E02", "Saturn Runs Late", 392)):
        video = folder / f"{show}.{number}.{title.replace(' ', '.')}.{_TAGS}.mkv"
        videos.append(_render(video, pitch=pitch, minutes=EPISODE_MINUTES))
        expected[f"{place} - {number} - {title}.mkv"] = _digest(videos[-1])
    _run("7zz", "a", "-mx0", "-mhe=on", "-v2m", f"-p{password}", folder / f"{name}.7z", *videos)
    posted = _post(spool, _with_par2(name, sorted(folder.glob(f"{name}.7z.*"))))
    description = "a season in a split 7z, with its password in the NZB"
    return DemoRelease(name, description, write_nzb(posted, password=password), expected)


def build_short_film(spool: Spool, scratch: Path) -> DemoRelease:
    """Make a film to watch while it downloads: it moves, and is an MP4 that any browser plays."""
    name = "Tide.Tables.2024.WEB.x264-DEMO"
    picture = f"testsrc2=size=480x270:rate=15:duration={_SHORT_FILM_SECONDS}"
    sound = (
        f"sine=frequency=220:sample_rate=16000:duration={_SHORT_FILM_SECONDS},tremolo=f=0.25:d=1,volume=0.3"
    )
    sources = ["-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", sound]
    codecs = ["-c:v", "libx264", "-preset", "ultrafast", "-b:v", "1200k", "-g", "15", "-pix_fmt", "yuv420p"]
    with TemporaryDirectory(dir=scratch) as folder:
        video = Path(folder).absolute() / f"{name}.mp4"
        _run(
            "ffmpeg", "-loglevel", "error", *sources, *codecs, "-c:a", "aac", "-movflags", "faststart", video
        )
        expected = {"Movies/Tide Tables (2024)/Tide Tables (2024).mp4": _digest(video)}
        nzb = write_nzb(_post(spool, [video]))
    return DemoRelease(name, "a short film to watch while it downloads", nzb, expected)


def build_listings(title: Title, spool: Spool, scratch: Path) -> list[DemoRelease]:
    """Make a title's releases, best first, and post them to `spool`. Nothing stays in `scratch`."""
    with TemporaryDirectory(dir=scratch) as folder:
        return (_film if title.kind == "movie" else _season)(title, spool, Path(folder).absolute())


def _film(title: Title, spool: Spool, folder: Path) -> list[DemoRelease]:
    stem = _dotted(f"{title.name} {title.year}")
    video = _render(folder / f"{stem}.mkv", pitch=220, minutes=FILM_MINUTES, size=_PICTURE, frames=_FRAMES)
    places = {video: f"Movies/{title.label}/{title.label}.mkv"}
    small = _render(folder / f"{stem}.{_FAKE}.mkv", pitch=110, minutes=FILM_MINUTES, frames=_FRAMES)
    fake = _fake(spool, "a fake that is named 2160p and is 360p", small)
    return [fake, _dead(spool, stem, "a dead copy", [video]), _complete(spool, stem, "a sound copy", places)]


def _season(title: Title, spool: Spool, folder: Path) -> list[DemoRelease]:
    show = _dotted(title.name)

    def make(episode: Episode) -> tuple[Path, str]:
        code, pitch = episode.slot.code, 50 * (title.tvmaze_id or 1) + 37 * episode.number
        video = _render(
            folder / f"{show}.{code}.mkv", pitch=pitch, minutes=EPISODE_MINUTES, size=_PICTURE, frames=_FRAMES
        )
        return video, f"TV/{title.label}/Season 01/{title.label} - {code} - {episode.name}.mkv"

    with ThreadPoolExecutor() as pool:
        places = dict(pool.map(make, title.episodes))
    dead = _dead(spool, f"{show}.S01", "a dead pack", list(places))
    left_out = list(places)[-2]
    single = _complete(spool, left_out.stem, "the real one", {left_out: places.pop(left_out)})
    clip = _render(folder / f"{left_out.stem}.{_FAKE}.mkv", pitch=110, minutes=3, frames=_FRAMES)
    fake = _fake(spool, "a 3-minute fake of that episode", clip)
    return [dead, _complete(spool, f"{show}.S01", "a pack that lacks an episode", places), fake, single]


def _fake(spool: Spool, description: str, video: Path) -> DemoRelease:
    return DemoRelease(video.stem, description, write_nzb(_post(spool, [video])), {})


def _dead(spool: Spool, stem: str, description: str, videos: Sequence[Path]) -> DemoRelease:
    posted = _post(spool, videos)
    missing = frozenset(article for file in posted for article in file.ids)
    return DemoRelease(f"{stem}.{_BEST}", description, write_nzb(posted), {}, missing)


def _complete(spool: Spool, stem: str, description: str, places: dict[Path, str]) -> DemoRelease:
    expected = {place: _digest(video) for video, place in places.items()}
    return DemoRelease(f"{stem}.{_NEXT_BEST}", description, write_nzb(_post(spool, list(places))), expected)


def _dotted(words: str) -> str:
    return words.replace(" ", ".")


def _render(video: Path, *, pitch: int, minutes: int, size: str = "640x360", frames: int = 144) -> Path:
    """Encode a test card with a tone at its start. The pitch also tints the picture, so no two are alike.

    The frames are spread over the running time, so that a long video is as quickly made as a short one.
    """
    rate = f"{frames}/{minutes * 60}"
    card = f"testsrc2=size={size}:rate=24,trim=end_frame={frames},hue=h={pitch * 7 % 360}"
    picture = f"{card},setpts=N/({rate})/TB"
    sound = f"sine=frequency={pitch}:duration=2"
    sources = ["-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", sound]
    codecs = ["-c:v", "libx264", "-preset", "ultrafast", "-qp", "12", "-pix_fmt", "yuv420p", "-c:a", "aac"]
    _run("ffmpeg", "-loglevel", "error", *sources, *codecs, "-r", rate, video)
    return video


def _with_par2(name: str, files: Sequence[Path]) -> list[Path]:
    """Return the files, followed by a new PAR2 set for them."""
    folder = files[0].parent
    _run("par2", "create", "-q", "-s32768", "-c15", folder / f"{name}.par2", *files)
    return [*files, *sorted(folder.glob(f"{name}*.par2"))]


def _post(spool: Spool, files: Sequence[Path]) -> list[SpooledFile]:
    return [spool.post(file, article_bytes=_ARTICLE_BYTES) for file in files]


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _run(program: str, *arguments: str | Path) -> None:
    path, environment = Path(shutil.which(program) or program), os.environ | programs.ENVIRONMENT
    words = [str(each) for each in arguments]
    try:
        result = programs.run(path, words, stdin=b"", environment=environment, limit=_PROGRAM_SECONDS)
    except programs.ProgramTimeout as error:
        raise ConfigurationFault(f"The demo's releases could not be made: {error}") from None
    if result.code:
        reason = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.code}"
        raise ConfigurationFault(f"{program} could not make the demo's releases: {reason.rstrip('.')}.")
