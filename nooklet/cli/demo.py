"""The `demo` command, which downloads generated releases from loopback servers with the real actors."""

import contextlib
import hashlib
import os
import random
import socket
import tempfile
from collections.abc import Sequence
from pathlib import Path

import trio

from nooklet.actors.application import Application
from nooklet.actors.queue.commands import Submission
from nooklet.actors.requests.transactions import HoldingChoice
from nooklet.actors.youtube import commands
from nooklet.app import running
from nooklet.cli.progress import follow_downloads, follow_request, follow_source
from nooklet.cli.serve import address_of, listen
from nooklet.demo import samples
from nooklet.demo.catalogue import KEY, DemoCatalogue
from nooklet.demo.indexer import DemoIndexer
from nooklet.demo.provider import DemoProvider
from nooklet.demo.releases import DemoRelease, build_listings, build_releases, build_short_film
from nooklet.demo.samples import FERRY, KITES, LISTED, OWLS, TITLES, with_running_time
from nooklet.demo.spool import Spool, write_nzb
from nooklet.demo.youtube import DemoChannel, DemoYouTube
from nooklet.releases.plans.model import RequestStatus
from nooklet.releases.titles import Slot, Title
from nooklet.runtime.faults import ConfigurationFault, ContentFault
from nooklet.runtime.markers import MARKER
from nooklet.settings import load_settings
from nooklet.store import requests
from nooklet.store.downloads import Download, Priority
from nooklet.store.users import FIRST_ADMIN
from nooklet.web.api.accounts import sign_in_path
from nooklet.youtube.models import YouTubeSource

_WATCHABLE_SECONDS = 60


async def demo(*, check: bool) -> None:
    """Run the demo. It reads no setting but NOOKLET_BIND, and touches no folder of the user's."""
    os.environ["no_proxy"] = "*"  # a proxy cannot reach this machine's loopback
    with contextlib.ExitStack() as cleanup:
        listener = None if check else cleanup.enter_context(_listen())
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="nooklet-demo-")))
        library, spool = scratch / "library", Spool(scratch / "spool")
        library.mkdir()
        releases = await _post(spool, scratch, is_interactive=not check)
        indexer = cleanup.enter_context(DemoIndexer())
        listed = await _list_on_indexer([FERRY] if check else LISTED, indexer, spool, scratch)
        missing = {article for release in releases + listed for article in release.missing}
        provider = cleanup.enter_context(DemoProvider(spool, missing=missing))
        catalogue = cleanup.enter_context(DemoCatalogue([with_running_time(each) for each in TITLES]))
        site = cleanup.enter_context(DemoYouTube())
        os.environ.update(site.environment)
        settings = load_settings(
            {
                "NOOKLET_DATA_DIR": str(scratch / "data"),
                "NOOKLET_USENET_SERVERS": provider.url,
                "NOOKLET_INDEXERS": indexer.url,
                "APPROVED_MEDIA_ROOTS": str(library),
                "NOOKLET_MOVIES_DIR": str(library / "Movies"),
                "NOOKLET_TV_DIR": str(library / "TV"),
                "NOOKLET_YOUTUBE_DIR": str(library / "YouTube"),
                "NOOKLET_TMDB_KEY": KEY,
                **catalogue.environment,
            }
        )
        async with running(settings, listener) as app:
            channel = await _follow_channel(app, samples.field_notes(site))
            if listener:
                workshop = samples.workshop(site)
                print(f"In YouTube, add @{workshop.handle}, or search the transcripts for heron.")
                await _run_interactively(app, releases, provider, address_of(listener), library)
            else:
                await _check(app, releases, listed, channel, library)


def _listen() -> socket.socket:
    if bind := os.environ.get("NOOKLET_BIND", "").strip():
        return listen(load_settings({"NOOKLET_BIND": bind}))
    try:
        return listen(load_settings({}))
    except ConfigurationFault:
        return listen(load_settings({"NOOKLET_BIND": "127.0.0.1:0"}))


async def _post(spool: Spool, scratch: Path, *, is_interactive: bool) -> list[DemoRelease]:
    print("Posting to a news server on loopback:", flush=True)
    releases = await trio.to_thread.run_sync(build_releases, spool, scratch)
    if is_interactive:
        releases.insert(1, await trio.to_thread.run_sync(_lost_film, spool, scratch))
        releases.append(await trio.to_thread.run_sync(build_short_film, spool, scratch))
    print(*(f"  {release.description}" for release in releases), "", sep="\n", flush=True)
    return releases


async def _list_on_indexer(
    titles: Sequence[Title], indexer: DemoIndexer, spool: Spool, scratch: Path
) -> list[DemoRelease]:
    print("Listing on an indexer on loopback:", flush=True)
    listed = []
    for title in titles:
        releases = await trio.to_thread.run_sync(build_listings, title, spool, scratch)
        for each in releases:
            indexer.add(each.name, each.nzb, tmdb_id=title.tmdb_id, tvmaze_id=title.tvmaze_id)
        print(f"  {title.label}: {', '.join(each.description for each in releases)}", flush=True)
        listed += releases
    print()
    return listed


def _lost_film(spool: Spool, scratch: Path) -> DemoRelease:
    name = "The.Salt.Cartographer.2018.360p.WEB.x264-DEMO"
    (video := scratch / f"{name}.mkv").write_bytes(random.randbytes(2_000_000))
    posted = spool.post(video, article_bytes=40_000)
    return DemoRelease(name, "a film beyond repair", write_nzb([posted]), {}, frozenset(posted.ids[20:30]))


async def _queue(
    app: Application, releases: list[DemoRelease], priority: Priority = Priority.NORMAL
) -> list[Download]:
    to = app.configuration.destination()
    return [
        await app.queue.add(
            Submission(
                user_id=FIRST_ADMIN, name=each.name, upload=each.nzb, destination=to, priority=priority
            )
        )
        for each in releases
    ]


async def _request_season(app: Application) -> int:
    title = await app.catalogue.find("series", tvmaze_id=FERRY.tvmaze_id)
    return await app.requests.ask(title, Slot(1, 0), HoldingChoice(FIRST_ADMIN))


async def _follow_channel(app: Application, channel: DemoChannel) -> int:
    print(f"Following {channel.title}, a channel on a YouTube on loopback.\n", flush=True)
    destination = next(each for each in app.settings.destination_folders if each.kind == "youtube")
    source = YouTubeSource(
        user_id=FIRST_ADMIN, kind="channel", url=channel.url, destination_id=destination.id, layout="tv"
    )
    return (await app.database.write(lambda tx: commands.add_source(tx, source, ["Nature"]))).id


async def _report_season(app: Application, request_id: int) -> RequestStatus | None:
    ending = await follow_request(app, request_id)
    judged, _ = await app.database.read(
        lambda db: requests.candidates_page(db, request_id, None, limit=50, offset=0)
    )
    tried = [f"  {each.name}: {each.reason}" for each in judged if each.verdict != "rejected"]
    reason = ending.reason if ending else ""
    print(f"\nAsked for {FERRY.name}, season 1. {reason}", *tried, sep="\n", flush=True)
    return ending


async def _run_interactively(
    app: Application, releases: list[DemoRelease], provider: DemoProvider, address: str, library: Path
) -> None:
    """Run until Ctrl-C. The user may pause, reorder or remove anything, so nothing is verified."""
    provider.bytes_per_second = 1_000_000  # until the total is known
    *others, short_film = releases
    added, season = await _queue(app, others), await _request_season(app)
    provider.bytes_per_second = sum(download.total_bytes for download in added) / _WATCHABLE_SECONDS
    added += await _queue(app, [short_film], Priority.LOW)  # so it is unfinished for as long as can be
    print(f"Watch it at {address}{await sign_in_path(app, FIRST_ADMIN)}")
    print(f"In Activity, press Play on {short_film.name}, last in the queue: it plays while it downloads.")
    print(f"In Discover, look for {OWLS.name} or {KITES.name}, and request it.")
    print("Each has a fake among its best releases, which is passed over before it is downloaded.")
    print('"Releases considered" says why, and Inspect under "Pick a release" shows what is in it.')
    print(f"The library is {library}\nCtrl-C ends the demo and removes all of it.\n", flush=True)
    await follow_downloads(app, [download.id for download in added])
    await _report_season(app, season)
    await trio.sleep_forever()


async def _check(
    app: Application, releases: list[DemoRelease], listed: list[DemoRelease], channel: int, library: Path
) -> None:
    season = await _request_season(app)
    for download in await follow_downloads(app, [download.id for download in await _queue(app, releases)]):
        if download.reason:
            raise ContentFault(f"{download.name} did not reach the library. {download.reason}")
    if (ending := await _report_season(app, season)) and ending.state != "succeeded":
        raise ContentFault(f"{FERRY.name} did not reach the library. {ending.reason}")
    expected = {path: digest for release in releases + listed for path, digest in release.expected.items()}
    await follow_source(app, channel)
    show = {f"YouTube/{path}" for path in samples.FIELD_NOTES_FILES}
    await trio.to_thread.run_sync(_verify, library, expected, show)
    print("", *sorted({*expected, *show}), sep="\n  ")
    print(f"\nAll {len(expected)} files match what was posted, and the channel's {len(show)} are there.")


def _verify(library: Path, expected: dict[str, str], show: set[str]) -> None:
    """Compare the library with what was posted.

    The files of the YouTube `show` are merged here, so their bytes are not known and they need only exist.
    """
    found = {
        str(path.relative_to(library)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in library.rglob("*")
        if path.is_file() and path.name != MARKER
    }
    merged = {path: found.get(path, "missing") for path in show}
    if wrong := sorted({path for path, _ in found.items() ^ (expected | merged).items()}):
        raise ContentFault(f"The demo's library is not as it should be: {', '.join(wrong)}.")
