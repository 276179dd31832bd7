"""The YouTube actors on the mock clock, with the real database and disk. `FakeYouTube` plays the runner."""

import contextlib
from collections import defaultdict
from datetime import UTC, datetime

import trio
from msgspec.structs import asdict, replace

from nooklet.actors.configuration import Configuration
from nooklet.actors.live_status import LiveStatus
from nooklet.actors.messages import Announcement, LibraryChanged
from nooklet.actors.youtube import commands
from nooklet.actors.youtube.service import YouTubeService
from nooklet.runtime import mailbox
from nooklet.runtime.actor import Actor
from nooklet.runtime.markers import MARKER
from nooklet.runtime.messages import Lane
from nooklet.settings import load_settings
from nooklet.store import users
from nooklet.store.users import FIRST_ADMIN
from nooklet.store.youtube import downloads, sources, videos
from nooklet.supervisor import ChildSpec, Supervisor
from nooklet.youtube.models import (
    Captions,
    Cue,
    ListedVideo,
    SourceListing,
    VideoMetadata,
    VideoProgress,
    YouTubeError,
    YouTubeSource,
)

URLS = {
    "channel": "https://www.youtube.com/@pond",
    "playlist": "https://www.youtube.com/playlist?list=PLfrogs",
    "video": "https://www.youtube.com/watch?v=a",
}
TRANSFER_TIME = 2.0


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def youtube_error(obstacle, retry_at=None):
    return YouTubeError(obstacle, f"YouTube says {obstacle}.", retry_at)


class FakeYouTube:
    """One channel and one playlist. It outlives restarts."""

    def __init__(self):
        self.videos, self.channel, self.playlist = {}, [], []  # oldest first
        self.listed_as = defaultdict(dict)  # what a listing says beyond id and title
        self.errors = {}  # by call and id
        self.languages, self.suffixes = {}, {}  # by video; by profile
        self.calls = defaultdict(list)
        self.transfer_time, self.captions_time = TRANSFER_TIME, 1.0
        self.at_once, self.most_at_once = defaultdict(int), defaultdict(int)

    def upload(self, video_id, published="2024-03-05 10:00", language="en", **details):
        usual = {"title": f"Video {video_id}", "seconds": 600, "picture_url": f"picture of {video_id}"}
        self.videos[video_id] = VideoMetadata(
            id=video_id, published_at=at(published), channel="Pond", channel_id="UCpond", **usual | details
        )
        self.languages[video_id] = language
        self.channel.append(video_id)

    def alter(self, video_id, **details):
        self.videos[video_id] = replace(self.videos[video_id], **details)

    def times(self, call, subject=None):
        return [round(time) for time, each in self.calls[call] if subject in (None, each)]

    def subjects(self, call):
        return [each for _, each in self.calls[call]]

    @contextlib.asynccontextmanager
    async def _call(self, call, subject):
        self.calls[call].append((trio.current_time(), subject))
        if error := self.errors.get((call, subject), self.errors.get(call)):
            raise error
        self.at_once[call] += 1
        self.most_at_once[call] = max(self.most_at_once[call], self.at_once[call])
        try:
            yield
        finally:
            self.at_once[call] -= 1

    async def list(self, address, limit=None):
        async with self._call("list", address.kind):
            await trio.sleep(0.01)
            owner = {"channel": "Pond", "channel_id": "UCpond", "picture_url": "avatar"}
            if address.kind == "channel":
                uploads = tuple(map(self._listed, reversed(self.channel)))
                return SourceListing(
                    id="UCpond", title="Pond", description="Still water.", uploads=uploads, **owner
                )
            return SourceListing(
                id="PLfrogs", title="Frogs", uploads=tuple(map(self._listed, self.playlist)), **owner
            )

    def _listed(self, video_id):
        known = {
            name: asdict(self.videos[video_id])[name] for name in ("id", "title", "seconds", "picture_url")
        }
        return ListedVideo(**known | self.listed_as[video_id])

    async def picture(self, url):
        async with self._call("picture", url):
            return url.encode()

    async def captions(self, video_id):
        async with self._call("captions", video_id):
            await trio.sleep(self.captions_time)
            language = self.languages[video_id]
            return Captions(self.videos[video_id], language, (Cue(1, 2.5, "Ribbit."),) if language else ())

    async def download(self, video_id, profile, folder, approve, report):
        async with self._call("download", video_id):
            if not await approve(self.videos[video_id]):
                return None
            (part := folder / "video.part").write_bytes(b"half")
            report(VideoProgress(4, 8))
            await trio.sleep(self.transfer_time)
            part.write_text(f"{video_id} in {profile}")
            return part.rename(folder / f"video{self.suffixes.get(profile, '.mp4')}")


class Listener(Actor):
    lane = Lane("listener", accepts=(Announcement, LibraryChanged))

    def __init__(self, database, heard):
        super().__init__(database)
        self.heard = heard

    async def handle(self, delivery):
        self.heard.append(delivery.message)


class YouTubeHarness:
    def __init__(self, root, reopen):
        self.fake, self.heard, self._reopen = FakeYouTube(), [], reopen
        self.library = root / "library"
        self.library.mkdir()
        self.settings = load_settings(
            {"NOOKLET_DATA_DIR": str(root / "data"), "NOOKLET_YOUTUBE_DIR": str(self.library)}
        )
        self.staging = self.settings.youtube_work_dir / "incomplete"

    @contextlib.asynccontextmanager
    async def running(self):
        with self._reopen() as store:
            self.database, self.supervisor = store.database, (supervisor := Supervisor())
            self.configuration = Configuration(store, self.settings)
            await self.configuration.load()
            self.service = YouTubeService(self.database, self.configuration, self.fake, LiveStatus())
            listener = ChildSpec("listener", Listener(self.database, self.heard).run)
            async with supervisor.running(
                [listener, ChildSpec("markers", self.configuration.markers.run), *self.service.children]
            ):
                yield self
                crashes = {name: each.last_error for name, each in supervisor.children.items()}
                assert not any(crashes.values()), crashes
                assert not await self.database.read(mailbox.last_errors)

    async def settle(self, seconds=120):
        await trio.sleep(seconds)

    async def add(self, kind="channel", settle=120, categories=(), **fields):
        usual = {"user_id": FIRST_ADMIN, "url": URLS[kind], "layout": "folder" if kind == "video" else "tv"}
        source = YouTubeSource(kind=kind, destination_id=3, **usual | fields)
        self.id = (await self.database.write(lambda tx: commands.add_source(tx, source, categories))).id
        await self.settle(settle)
        return self.id

    async def add_user(self):
        return (await self.database.write(lambda tx: users.add(tx, "guest", "", is_admin=False))).id

    async def command(self, action, *arguments, source_id=None, settle=120, **options):
        def commit(tx):
            action(tx, sources.get(tx.db, source_id or self.id), *arguments, **options)

        await self.database.write(commit)
        await self.settle(settle)

    async def sync(self, **options):
        await self.command(commands.sync_now, **options)

    async def change(self, settle=120, **fields):
        await self.command(commands.change_source, fields, settle=settle)

    async def command_download(self, action, video_id, settle=120):
        await self.command(
            lambda tx, source: action(tx, downloads.find(tx.db, source, video_id)), settle=settle
        )

    async def pick(self, video_id, wanted=True):
        entry = await self.entry(video_id)
        await self.command(lambda tx, source: commands.set_wanted(tx, entry, wanted=wanted))

    async def source(self):
        return await self.database.read(lambda db: sources.get(db, self.id))

    async def video(self, video_id):
        return await self.database.read(lambda db: videos.get(db, video_id))

    async def entry(self, video_id):
        entries = await self.database.read(lambda db: videos.entries_of_source(db, self.id))
        return next(each for each in entries if each.video_id == video_id)

    async def download(self, video_id):
        return await self.database.read(lambda db: downloads.find(db, sources.get(db, self.id), video_id))

    def files(self, pattern="*", root=None):
        root = root or self.library
        return sorted(
            str(path.relative_to(root))
            for path in root.rglob(pattern)
            if path.is_file() and path.name != MARKER
        )

    def video_files(self):
        return [path for path in self.files() if path.endswith((".mp4", ".webm"))]

    def quarantined(self):
        names = (path.partition("/")[2] for path in self.files(root=self.settings.quarantine_dir))
        return sorted(name for name in names if name != "receipt.json")

    def unmount(self, leave_mount_point=True):
        self.library.rename(self.library.with_name("away"))
        if leave_mount_point:
            self.library.mkdir()

    def mount(self):
        self.library.with_name("away").rename(self.library)
