"""Whatever people, YouTube and the drive do, and whenever Nooklet stops, the library comes right."""

import contextlib
import random

import pytest
import trio

from nooklet.actors.youtube import commands
from nooklet.actors.youtube.messages import CookiesChanged
from nooklet.runtime import mailbox
from nooklet.runtime.clock import DAY, HOUR
from nooklet.runtime.faults import Fault
from nooklet.store.users import FIRST_ADMIN
from nooklet.store.youtube import downloads, sources, videos
from nooklet.youtube import layouts
from nooklet.youtube.models import Obstacle, VideoState
from tests.support.youtube import youtube_error

LAYOUTS, PROFILES = ("tv", "folder"), ("mp4-1080p", "best")
PASSING = (Obstacle.NETWORK, Obstacle.RATE_LIMIT, Obstacle.BOT_CHECK, Obstacle.OTHER)


class Turmoil:
    def __init__(self, yt_harness, seed):
        self.yt_harness, self.dice, self.users, self.is_away = (
            yt_harness,
            random.Random(seed),
            [FIRST_ADMIN],
            False,
        )

    async def act(self):
        acts = [self.add] * 2 + [self.command] * 6 + [self.upload, self.refuse, self.move_drive, self.migrate]
        with contextlib.suppress(Fault):
            await self.dice.choice(acts)()
        # To the moment when a transfer ends, or some steps into whatever is under way.
        await trio.sleep(self.dice.choice([0, 0, 0.01, 2, 2, 2.01, 30, HOUR]))
        for _ in range(self.dice.randrange(60)):
            await trio.lowlevel.checkpoint()

    async def add(self):
        pick = self.dice.choice
        fields = {"layout": pick(LAYOUTS), "profile": pick(PROFILES), "user_id": pick(self.users)}
        await self.yt_harness.add(pick(["channel", "playlist", "video"]), settle=0, interval=DAY, **fields)

    async def command(self):
        pick = self.dice.choice

        def commit(tx):
            if not (kept := sources.in_destination(tx.db, 3)):
                return
            source = pick(kept)
            acts = [
                lambda: commands.change_source(tx, source, {"layout": pick(LAYOUTS)}),
                lambda: commands.change_source(tx, source, {"profile": pick(PROFILES)}),
                lambda: commands.change_source(tx, source, {"paused": not source.paused}),
                lambda: commands.change_source(tx, source, {"title_excludes": pick(["", "Video a"])}),
                lambda: commands.sync_now(tx, source),
                lambda: commands.remove_source(tx, source),
            ]
            if entries := videos.entries_of_source(tx.db, source.id):
                entry = pick(entries)
                acts.append(lambda: commands.set_wanted(tx, entry, wanted=pick([True, False])))
                if download := downloads.find(tx.db, source, entry.video_id):
                    acts += [
                        lambda: commands.cancel_download(tx, download),
                        lambda: commands.retry_download(tx, download),
                    ]
            pick(acts)()

        await self.yt_harness.database.write(commit)

    async def upload(self):
        fake = self.yt_harness.fake
        if unused := [name for name in "cd" if name not in fake.videos]:
            fake.upload(unused[0])
        fake.playlist = self.dice.sample(fake.channel, 2)

    async def refuse(self):
        errors, pick = self.yt_harness.fake.errors, self.dice.choice
        if errors:
            errors.clear()
        else:
            errors[pick(["list", "download", "captions", "picture"])] = youtube_error(pick(PASSING))

    async def move_drive(self):
        if self.is_away:
            self.yt_harness.mount()  # it fails if anything was written to the bare mount point
            self.is_away = False
        elif len(self.yt_harness.video_files()) > 1:
            self.yt_harness.unmount(leave_mount_point=self.dice.random() < 0.7)
            self.is_away = True

    async def migrate(self):
        await self.yt_harness.service.migration.start(FIRST_ADMIN, dry_run=False)

    async def calm_down(self):
        self.yt_harness.fake.errors.clear()
        if self.is_away:
            await self.move_drive()

        def resume(tx):
            tx.send(CookiesChanged())
            for source in sources.in_destination(tx.db, 3):
                commands.change_source(tx, source, {"paused": False})

        await self.yt_harness.database.write(resume)
        await trio.sleep(3 * DAY)


def check_entries(yt_harness, db):
    for source in sources.in_destination(db, 3):
        assert source.trouble is None
        for entry in videos.entries_of_source(db, source.id):
            video, download = videos.get(db, entry.video_id), downloads.find(db, source, entry.video_id)
            assert (entry.origin, entry.warning) == (None, None)
            assert entry.path or entry.skipped or download.state is VideoState.CANCELLED
            if entry.path:
                assert entry.layout in (source.layout, "found")
                assert (yt_harness.library / entry.path).read_text().startswith(f"{video.id} in ")
                assert (video.has_picture, video.captions) == (True, "saved")
                assert all((yt_harness.library / path).exists() for path in layouts.sidecars(entry, video))
    assert not db.execute("SELECT * FROM youtube_downloads WHERE closed_at IS NULL").fetchall()
    assert set(mailbox.depths(db)) <= {"youtube-syncs"}


def contents(folder):
    return [(path.parent, path.read_text()) for path in folder.rglob("*") if path.suffix in (".mp4", ".webm")]


@pytest.mark.parametrize("seed", range(8))
async def test_the_library_comes_right(yt_harness, autojump_clock, monkeypatch, seed):
    monkeypatch.setattr(trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", True)
    trio._core._run._r.seed(seed)
    turmoil, finished = Turmoil(yt_harness, seed), set()
    for video_id in "ab":
        yt_harness.fake.upload(video_id)
        yt_harness.fake.playlist.append(video_id)
    yt_harness.fake.suffixes["best"] = ".webm"
    for life in range(6):
        async with yt_harness.running():
            if not life:
                turmoil.users.append(await yt_harness.add_user())
                await turmoil.add()
            for _ in range(5):
                await turmoil.act()
                finished |= {text for _, text in contents(yt_harness.library)}

    async with yt_harness.running():
        await turmoil.calm_down()
        await yt_harness.database.read(lambda db: check_entries(yt_harness, db))
        at_rest = yt_harness.files()
        yt_harness.fake.calls.clear()
        await trio.sleep(DAY)

    assert (yt_harness.files(), set(yt_harness.fake.calls) - {"list"}) == (at_rest, set())
    films = contents(yt_harness.library)
    assert len(set(films)) == len(films), "no folder has a video twice in one profile"
    assert finished <= {text for _, text in films + contents(yt_harness.settings.quarantine_dir)}
    assert {text[0] for text in finished} <= {text[0] for _, text in films}
    assert (yt_harness.files(".*"), yt_harness.files(root=yt_harness.staging)) == ([], [])
