"""What the transfer and the finalizer refuse for its content, and which of that is blocklisted."""

import pytest

from nooklet.releases.titles import FILM
from nooklet.runtime.faults import Cause
from nooklet.store import audit, blocklist
from nooklet.store.downloads import DownloadState
from tests.support.archives import make_7z, make_rar
from tests.support.folders import files_in
from tests.support.libraries import HERON, fetch_for, stored
from tests.support.videos import real_video
from tests.support.world import until

NAME = "Heron.Lake.2020.1080p.WEB-GRP"
PROGRAM = {f"{NAME}.mkv.exe": b"MZ" + bytes(50_000)}


def whole(size=400_000):
    return real_video(size=size)


def cut(size=400_000):
    return whole(size)[: size * 3 // 4]


def pieces(count):
    return {f"x.mkv.{n + 1:03}": whole()[n * 100_000 :][:100_000] for n in range(count)}


async def added_by_hand(world, files, **options):
    async with world.running() as app:
        download = await app.queue.add(world.submission(world.post(NAME, files), **options))
        return await until(app, download, lambda row: row.finished_at)


@pytest.mark.parametrize(
    "files",
    [
        pytest.param(lambda: pieces(3), id="three of four pieces"),
        pytest.param(lambda: make_rar("x", {"x.mkv": cut()}), id="in a RAR"),
        pytest.param(lambda: make_7z("x", {"x.mkv": cut()}), id="in a 7z"),
        pytest.param(lambda: {"x.mkv": cut(), "x-sample.mkv": whole(20_000)}, id="beside a whole sample"),
        pytest.param(
            lambda: {"Show.S01E01.mkv": whole(500_000), "Show.S01E02.The.Interview.mkv": cut()},
            id="in a pack",
        ),
    ],
)
async def test_a_download_whose_video_is_cut_short_fails(world, files):
    row = await added_by_hand(world, files(), imported=True)

    assert (row.state, row.cause) == (DownloadState.FAILED, Cause.CONTENT)
    assert row.reason.endswith(
        ".mkv is cut short: its container declares at least 400,000 bytes, and it has 300,000."
    )
    assert not files_in(world.library)
    assert not files_in(world.finished)


async def test_another_tools_job_fails_too_and_completes_with_all_of_its_pieces(world):
    assert (await added_by_hand(world, pieces(3))).state is DownloadState.FAILED
    assert (await added_by_hand(world, pieces(4))).state is DownloadState.COMPLETED


async def test_a_sample_or_an_extra_that_is_cut_short_fails_nothing(world):
    lesser = dict.fromkeys(["x-sample.mkv", "Extras/Reeds.mkv", "x-trailer.mkv"], cut(200_000))
    files = make_rar("x", {"x.mkv": whole(), "y.mkv": cut(30_000), **lesser})
    assert (await added_by_hand(world, files)).state is DownloadState.COMPLETED


async def test_a_titles_download_that_is_cut_short_is_left_to_the_importer(world):
    async with world.running() as app:
        await fetch_for(world, app, await stored(app, HERON), [FILM], NAME, pieces(3))
        trail = await app.database.read(audit.newest)
    assert "download.completed" in [entry.action for entry in trail]


@pytest.mark.parametrize(
    ("files", "is_blocked"),
    [
        pytest.param(lambda: PROGRAM, True, id="a program that the transfer sees"),
        pytest.param(lambda: make_7z("x", PROGRAM), True, id="a program that only unpacking shows"),
        pytest.param(
            lambda: make_rar("x", {"x.mkv": whole()}, password="secret", hide_names=True),
            False,
            id="a locked archive",
        ),
        pytest.param(lambda: {"x.mkv.001": whole(), "x.mkv.003": whole()}, False, id="a missing piece"),
    ],
)
async def test_only_proof_of_wrong_content_puts_a_titles_release_on_the_blocklist(world, files, is_blocked):
    async with world.running() as app:
        title = await stored(app, HERON)
        row = await fetch_for(world, app, title, [FILM], NAME, files())
        blocked = await app.database.read(lambda db: blocklist.of_title(db, title.id))

    assert (row.state, row.cause) == (DownloadState.FAILED, Cause.CONTENT)
    entries = [(each.name, each.kind, each.reason) for each in blocked]
    assert entries == ([(NAME, "wrong_content", row.reason)] if is_blocked else [])
