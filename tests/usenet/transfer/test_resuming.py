"""What the journal claims after a power cut, and what happens when it cannot be believed."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from nooklet.usenet.transfer import staging
from nooklet.usenet.transfer.posted_file import JOURNAL
from tests.support.archives import make_rar, video
from tests.support.power import Disk, restore

FILM = {"Film.mkv": video(150_001), "Film.srt": b"Hello\n" * 900}
PACKS = {
    "direct": dict,
    "stored": partial(make_rar, "Film", volume_bytes=60_000),
    "encrypted": partial(make_rar, "Film", volume_bytes=60_000, password="secret"),
}


@pytest.fixture(autouse=True)
def _many_checkpoints(monkeypatch):
    monkeypatch.setattr(staging, "CHECKPOINT_INTERVAL", 0.002)


async def watch(release, provider, monkeypatch, files):
    release.post(files)
    release.options = replace(release.options, passwords=["secret"])
    provider.bytes_per_second = 2e6  # so that checkpoints fall in between
    with Disk(release.folder, monkeypatch) as disk:
        await release.fetch(provider)
    provider.bytes_per_second = None
    return disk.moments


@pytest.mark.parametrize("pack", PACKS.values(), ids=PACKS)
async def test_the_journal_never_claims_more_than_the_disk_holds(
    release, provider, backup, monkeypatch, pack
):
    """At each flush the power fails in the worst way: the journal is on the disk, and no unflushed data.

    A false claim that is believed delivers wrong bytes, and one that is caught fetches everything again.
    """
    images, spared = [], []
    for moment in await watch(release, provider, monkeypatch, pack(FILM)):
        image = moment.lucky(lambda path: path.name == JOURNAL)
        if not images or image.get(Path(JOURNAL)) != images[-1].get(Path(JOURNAL)):
            images.append(image)
    for number, image in enumerate(images):
        release.folder = restore(image, release.folder.with_name(f"cut-{number}"))
        backup.served.clear()
        finished, files = await release.download(backup)
        assert (finished.route_reason, files) == (None, FILM)
        spared.append(len(release.ids()) - len(backup.served))
    assert spared == sorted(spared)
    assert (spared[0], spared[-1]) == (0, len(release.ids()))
    assert len(set(spared)) > 2


@pytest.mark.parametrize("pack", PACKS.values(), ids=PACKS)
async def test_what_was_reported_fetched_or_finished_survives_a_power_cut(
    release, provider, monkeypatch, pack
):
    moments = await watch(release, provider, monkeypatch, pack(FILM))
    release.folder = restore(moments[-1].flushed, release.folder.with_name("fetched"))
    with Disk(release.folder, monkeypatch) as disk:
        finished, _ = release.finish()
    for number, moment in enumerate(disk.moments):
        release.folder = restore(moment.flushed, release.folder.with_name(f"finishing-{number}"))
        assert release.finish() == (finished, FILM)


async def before_the_manifest(release, provider, monkeypatch, files):
    """Every article is journaled by then."""
    await watch(release, provider, monkeypatch, files)
    (release.folder / "manifest").unlink()


def largest_member(folder):
    return max((folder / "placed").iterdir(), key=lambda path: path.stat().st_size)


DOUBTS = {
    "a member is gone": lambda folder: largest_member(folder).unlink(),
    "a member is short": lambda folder: os.truncate(largest_member(folder), 100_000),
    "the headers are gone": lambda folder: next((folder / "placed").glob("*.scraps")).unlink(),
    "the plan is gone": lambda folder: (folder / "plan").unlink(),
    "the plan is noise": lambda folder: (folder / "plan").write_bytes(b"\xc1noise"),
    "the plan is empty": lambda folder: (folder / "plan").write_bytes(b""),
    "the journal is noise": lambda folder: (folder / JOURNAL).write_bytes(b"noise" * 9),
    "the journal is gone": lambda folder: Path.unlink(folder / JOURNAL),
}


@pytest.mark.parametrize("pack", ["stored", "encrypted"])
@pytest.mark.parametrize("doubt", DOUBTS.values(), ids=DOUBTS)
async def test_an_untrusted_journal_starts_again_clean(release, provider, backup, monkeypatch, pack, doubt):
    await before_the_manifest(release, provider, monkeypatch, PACKS[pack](FILM))
    doubt(release.folder)
    (stale := release.folder / "placed" / "stale").touch()
    await release.fetch(backup)
    assert sorted(backup.served) == sorted(release.ids())
    assert not stale.exists()
    finished, files = release.finish()
    assert (finished.route, files) == ("one-pass", FILM)


@pytest.mark.parametrize("pack", ["stored", "encrypted"])
async def test_a_trusted_journal_fetches_nothing_again(release, provider, backup, monkeypatch, pack):
    await before_the_manifest(release, provider, monkeypatch, PACKS[pack](FILM))
    finished, files = await release.download(backup)
    assert (finished.route, files, backup.served) == ("one-pass", FILM, [])


@pytest.mark.parametrize("has_journal", [True, False])
async def test_the_folder_of_another_nzb_is_not_believed(release, provider, monkeypatch, has_journal):
    await before_the_manifest(release, provider, monkeypatch, PACKS["stored"](FILM))
    if not has_journal:
        (release.folder / JOURNAL).unlink()
    release.posted.clear()
    release.post(PACKS["stored"](other := {"Other.mkv": video(150_001, seed=1)}))
    finished, files = await release.download(provider)
    assert (finished.route, files) == ("one-pass", other)
