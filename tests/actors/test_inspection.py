"""What an inspection reads of real videos before their download, and how many bytes that takes."""

import functools
from urllib.parse import urljoin

import httpx
import pytest
import trio

from nooklet.actors.pool import inspection
from nooklet.actors.pool.inspection import ReleaseInspector
from nooklet.actors.pool.video_server import serve_video
from nooklet.library import ffprobe
from nooklet.runtime.tls import client_context
from nooklet.usenet import nzb
from nooklet.usenet.servers import parse_server
from nooklet.usenet.transfer.transfer import NzbTransfer, TransferOptions
from tests.support.archives import make_7z, make_rar, video
from tests.support.transfers import bodies_asked
from tests.support.videos import made_by_ffmpeg, real_video

ARTICLE = 20_000
SIZE = 3_000_000
PASSWORD = "secret"


@functools.cache
def noisy(container, *options):
    """Half a minute with sound, in which no byte is filling."""
    picture = "color=size=160x90:rate=25:duration=30,noise=alls=100:allf=t"
    inputs = ["-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", "sine=duration=30:sample_rate=32000"]
    codecs = ["-c:v", "libx264", "-preset", "ultrafast", "-b:v", "2M", "-c:a", "ac3"]
    language = ["-metadata:s:a:0", "language=ger"]
    return made_by_ffmpeg(f"video.{container}", *inputs, *codecs, *language, *options)


async def inspect(world, files, *, chosen=(), lost=lambda ids: ()):
    """Returns the inspection, and the bytes that were served until it had ended."""
    release = world.post("Heron.Lake.2020.1080p", files, article_bytes=ARTICLE)
    world.provider.missing.update(lost(release.ids))
    options, found = TransferOptions(passwords=[PASSWORD]), []
    servers = [parse_server(world.provider.url, 0)]
    transfer = NzbTransfer(nzb.parse(release.nzb), world.root / "probe", servers, client_context(), options)

    async def choose(videos):
        return list(chosen)

    async def look(contents, names):
        found.append(await ReleaseInspector(transfer.reader).run(contents, names))
        probing.cancel()

    with trio.CancelScope() as probing:
        await transfer.probe(choose, look)
    asked = [each for each in bodies_asked(world.provider) if each not in world.provider.missing]
    assert len(asked) == len(set(asked))
    return found[0], len(asked) * ARTICLE


def facts_of(world, name, content):
    (path := world.root / name).write_bytes(content)
    return ffprobe.read_media_info(path)


def encrypted_rar(files):
    return make_rar("x", files, volume_bytes=2_000_000, password=PASSWORD, hide_names=True)


def encrypted_7z(files):
    return make_7z("x", files, volume_bytes=2_000_000, password=PASSWORD, hide_names=True, level=0)


@pytest.mark.parametrize(
    ("container", "pack"),
    [
        ("mkv", dict),
        ("mp4", dict),
        ("ts", dict),
        ("mkv", encrypted_rar),
        ("mp4", encrypted_rar),
        ("mp4", encrypted_7z),
    ],
)
async def test_a_few_articles_give_the_facts_that_the_whole_file_gives(world, container, pack):
    name, content = f"Heron.{container}", noisy(container)
    assert container != "mp4" or content.rindex(b"moov") > len(content) * 0.9

    found, served = await inspect(world, pack({name: content}))

    [read] = found.videos
    assert (read.name, read.media, found.may_hide_more) == (name, facts_of(world, name, content), False)
    assert (round(read.media.seconds), read.media.width, read.media.audio[0].language) == (30, 160, "de")
    assert len(content) > 7_000_000
    assert served < (3_500_000 if container == "ts" else 500_000)  # a stream has no header to go by


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(lambda: video(SIZE), id="noise"),
        pytest.param(lambda: real_video(size=SIZE)[: SIZE // 2], id="cut short"),
        pytest.param(lambda: real_video(size=SIZE, container="mp4")[: SIZE // 2], id="without its index"),
    ],
)
async def test_a_broken_video_shows_as_it_would_at_the_import(world, content):
    found, _ = await inspect(world, {"Heron.mkv": content()})

    media = found.videos[0].media
    assert media == facts_of(world, "Heron.mkv", content())
    assert media.is_cut_short or not media.is_video


async def test_a_lost_index_gives_no_facts_and_is_not_read_as_zeros(world):
    found, _ = await inspect(world, {"Heron.mp4": noisy("mp4")}, lost=lambda ids: ids[-1:])

    assert (found.videos[0].media, found.videos[0].why_unread) == (
        None,
        "A part of Heron.mp4 is missing or corrupt.",
    )


async def test_a_compressed_video_is_listed_without_facts(world):
    found, _ = await inspect(world, make_rar("x", {"Heron.mkv": real_video() + bytes(SIZE)}, level=1))

    assert [(each.name, each.media) for each in found.videos] == [("Heron.mkv", None)]


async def test_only_the_chosen_episodes_are_read(world):
    files = {f"Show.S01E0{each}.mp4": real_video(each, size=500_000, container="mp4") for each in range(1, 6)}

    found, served = await inspect(world, files, chosen=["Show.S01E03.mp4"])

    assert [(each.name, each.media.width) for each in found.videos] == [("Show.S01E03.mp4", 1920)]
    assert served <= 11 * ARTICLE


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_BYTES", 100_000), ("MAX_BYTES_EACH", 100_000), ("TIME_LIMIT", 0)]
)
async def test_an_inspection_ends_at_its_limits_with_no_facts(world, monkeypatch, limit, value):
    monkeypatch.setattr(inspection, limit, value)

    found, served = await inspect(world, {"Heron.ts": noisy("ts")})

    assert found.videos[0].media is None
    assert "limit" in found.videos[0].why_unread
    assert served <= 200_000


async def test_a_playlist_cannot_lead_ffprobe_to_another_file(world):
    (other := world.root / "other.mkv").write_bytes(real_video())
    playlist = f"ffconcat version 1.0\nfile 'file:{other}'\n".encode() + b"#" * 50_000

    found, _ = await inspect(world, {"Heron.mkv": playlist})

    assert not found.videos[0].media.is_video


async def test_the_video_is_served_only_at_its_secret_address():
    offsets = []

    async def read(offset):
        offsets.append(offset)
        return b"video"[offset:]

    async with serve_video(read, 5, ".mkv") as address, httpx.AsyncClient(trust_env=False) as client:
        assert (await client.get(address, headers={"Range": "bytes=2-"})).content == b"deo"
        assert (await client.get(address, headers={"Range": "bytes=5-"})).status_code == 416
        with pytest.raises(httpx.TransportError):
            await client.get(urljoin(address, "/other.mkv"))
    assert offsets == [2]
