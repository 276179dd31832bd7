"""What the headers reveal fails the download before its bulk is fetched."""

from dataclasses import replace
from functools import partial

import pytest

from nooklet.runtime.faults import ContentFault
from nooklet.usenet.content_checks import PasswordFault
from tests.support.archives import make_par2, make_rar, video
from tests.support.rar4 import make_rar4

SIZE, VOLUME = 600_000, 250_000
MP4 = b"\0\0\0\x18ftypisom"
PROGRAM = video(SIZE, signature=b"MZ\x90\0\x03\0\0\0\x04\0\0\0\xff\xff\0\0\xb8\0\0\0\0\0\0\0")
rar5 = partial(make_rar, "Film", volume_bytes=VOLUME)
rar4 = partial(make_rar4, "Film", volume_bytes=VOLUME)
LOCKED = {
    "rar5 -p": partial(rar5, password="secret"),
    "rar5 -hp": partial(rar5, password="secret", hide_names=True),
    "rar4 -p": partial(rar4, password="secret"),
    "rar4 -hp": partial(rar4, password="secret", hide_names=True),
}


def split(files):
    ((name, data),) = files.items()
    return {f"{name}.{number + 1:03}": data[number * VOLUME :][:VOLUME] for number in range(3)}


PACKED = LOCKED | {"rar5": rar5, "rar4": rar4, "split": split, "direct": dict}


def assert_only_headers_came(release, provider):
    assert len(provider.served) <= 7 < len(release.ids()) / 10


@pytest.mark.parametrize("pack", LOCKED.values(), ids=LOCKED)
@pytest.mark.parametrize(("passwords", "says"), [([], "needs a password"), (["wrong", "too"], "is wrong")])
@pytest.mark.parametrize("name", ["Film.mkv", "Film.mp4"])
async def test_a_wrong_password_fails_at_once_and_the_right_one_goes_on(
    release, provider, pack, passwords, says, name
):
    film = {name: video(SIZE, signature=MP4) if name.endswith("mp4") else video(SIZE)}
    release.post(pack(film))
    release.options = replace(release.options, passwords=passwords)
    assert says in str(await release.failure(PasswordFault, provider))
    assert_only_headers_came(release, provider)

    release.options = replace(release.options, passwords=[*passwords, "secret"])
    finished, files = await release.download(provider)
    assert (finished.route, files) == ("one-pass", film)


async def test_a_compressed_archive_shows_a_wrong_password_too(release, provider):
    release.post(rar5({"Film.mkv": video(SIZE) + bytes(SIZE)}, password="secret", level=1))
    release.options = replace(release.options, passwords=["wrong"])
    await release.failure(PasswordFault, provider)
    assert_only_headers_came(release, provider)


async def test_a_transport_stream_named_mkv_is_not_taken_for_a_wrong_password(release, provider):
    stream = bytearray(video(50_000))
    stream[::188] = b"G" * len(stream[::188])
    release.post(LOCKED["rar4 -p"](film := {"Film.mkv": bytes(stream)}))
    release.options = replace(release.options, passwords=["another", "secret"])
    finished, files = await release.download(provider)
    assert (finished.route, files) == ("one-pass", film)


@pytest.mark.parametrize("pack", PACKED.values(), ids=PACKED)
@pytest.mark.parametrize("name", ["Film.exe", "Film.mkv.lnk", "Film.scr", "Film.mkv"])
async def test_a_program_in_place_of_the_video_fails_at_once(release, provider, pack, name):
    release.post(pack({name: PROGRAM}) | {"Film.nfo": b"Notes"})
    release.options = replace(release.options, passwords=["secret"])
    assert f"a program, {name}," in str(await release.failure(ContentFault, provider))
    assert_only_headers_came(release, provider)


async def test_a_lost_nfo_does_not_hide_a_program(release, provider):
    release.post(rar5({"Film.exe": PROGRAM}) | {"Film.nfo": b"Notes"})
    provider.missing = set(release.ids("nfo"))
    assert "a program" in str(await release.failure(ContentFault, provider))
    assert_only_headers_came(release, provider)


async def test_a_program_beside_the_video_is_only_left_out(release, provider):
    film = {"Film.mkv": video()}
    release.post(rar5(film | {"Codec.exe": PROGRAM[:5000]}))
    finished, files = await release.download(provider)
    assert (finished.route, files) == ("one-pass", film)
    assert finished.warnings == ["Left out Codec.exe, which is a program."]


@pytest.mark.parametrize("pack", [rar5, dict], ids=["rar5", "direct"])
async def test_a_program_without_a_name_fails_at_once(release, provider, pack):
    release.post(pack({"9f86d081884c7d659a2feaa0": PROGRAM}))
    assert "a program" in str(await release.failure(ContentFault, provider))
    assert_only_headers_came(release, provider)


async def test_a_program_without_a_name_is_kept_where_no_video_was_promised(release, provider):
    release.post(files := {"9f86d081884c7d659a2feaa0": PROGRAM})
    release.options = replace(release.options, title="Some Tool 3")
    assert (await release.download(provider))[1] == files


@pytest.mark.parametrize("pack", [partial(rar5, level=1), rar5, dict], ids=["compressed", "stored", "direct"])
async def test_a_program_whose_first_bytes_come_late_fails_all_the_same(release, provider, pack):
    files = pack({"Film.mkv": PROGRAM + bytes(50_000)})
    release.post(files | make_par2("Film", files))
    provider.missing = {release.ids()[0]}
    await release.fetch(provider)
    with pytest.raises(ContentFault, match=r"a program, Film\.mkv,"):
        release.finish()


@pytest.mark.parametrize("pack", [rar5, rar4, LOCKED["rar5 -hp"]], ids=["rar5", "rar4", "-hp"])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("has_par2", [False, True], ids=["no PAR2", "PAR2 for the rest"])
async def test_a_volume_that_nothing_can_give_fails_at_once(release, provider, pack, place, has_par2):
    volumes = pack({"Film.mkv": video(SIZE + 100_000)})
    del volumes[list(volumes)[place]]
    release.post(volumes | {"Film.nfo": b"Notes"} | (make_par2("Film", volumes) if has_par2 else {}))
    release.options = replace(release.options, passwords=["secret"])
    assert "A volume of Film.mkv is missing" in str(await release.failure(ContentFault, provider))
    assert len(provider.served) <= 6
