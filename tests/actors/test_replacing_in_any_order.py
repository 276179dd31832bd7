"""No order of upgrades, picks, hand-added NZBs, restores and crashes makes a library worse."""

import contextlib
import random
import threading
from dataclasses import dataclass

import pytest
import trio

from nooklet.actors.messages import FinishRestore
from nooklet.actors.queue.lifecycle import ActionNotAllowed
from nooklet.library import files
from nooklet.releases.titles import FILM
from nooklet.runtime import durable
from nooklet.runtime.faults import Cause, Fault, InfrastructureFault
from nooklet.store import downloads, imports, media_files, quarantine
from nooklet.store.downloads import ImportTarget
from tests.support.folders import files_in
from tests.support.libraries import (
    E1,
    E2,
    HERON,
    REEDS,
    completed,
    destination_of,
    settled,
    stored,
    visible_files,
)
from tests.support.videos import real_video

PICTURES = {480: (640, 360), 720: (1280, 720), 1080: (1920, 1080)}
SOURCES = ["CAM", "HDTV", "WEB", "BluRay"]
STEPS = 18


@dataclass(frozen=True)
class Truth:
    """What a video really is."""

    slots: tuple
    lines: int
    source: str
    is_whole: bool
    share: float  # of the catalogue's time

    @property
    def rank(self):
        return self.source != "CAM", self.lines, SOURCES.index(self.source)


class Household:
    def __init__(self, world, seed):
        self.world, self.random = world, random.Random(seed)
        self.known = HERON if seed % 2 else REEDS
        self.truths, self.floors, self.ever_visible = {}, {}, set()
        self.chosen = []  # by an administrator, and maybe still on their way
        self.fuse, self.faults, self.lock = None, [], threading.Lock()

    def check(self):
        """Runs at every flush of a file or a folder, so at each instant that a crash could preserve."""
        visible = [data for data in visible_files(self.world).values() if data != b"words"]
        self.ever_visible.update(visible)
        assert self.ever_visible <= set(files_in(self.world.library).values()), "a video was lost"
        assert all(self.truths[data].is_whole for data in visible)
        for slot in (FILM, E1, E2):
            there = [self.truths[data] for data in visible if slot in self.truths[data].slots]
            for measure in ("rank", "share"):
                best = max((getattr(each, measure) for each in there), default=None)
                if floor := self.floors.get((slot, measure)):
                    assert best, f"{slot.code} has no video"
                    assert best >= min(
                        [floor, *(getattr(each, measure) for each in self.chosen if slot in each.slots)]
                    )
                self.floors[slot, measure] = best

    def flush(self, *_, **__):
        with self.lock:
            try:
                self.check()
            except AssertionError as error:
                self.faults.append(error)
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                self.fuse = None
                raise InfrastructureFault("The power went.")

    def release(self):
        choose = self.random.choice
        slots = (FILM,) if self.known is HERON else choose([(E1,), (E2,), (E1, E2)])
        named, source, container = choose([*PICTURES]), choose(SOURCES), choose(["mkv", "mkv", "mp4"])
        lines, is_whole = choose([named, named, choose([*PICTURES])]), self.random.random() > 0.1
        share = choose([1, 1, 1, 0.6]) if self.known is HERON else 1
        seconds = int((104 if self.known is HERON else 45 * len(slots)) * 60 * share)
        data = real_video(len(self.truths), seconds=seconds, picture=PICTURES[lines], container=container)
        data = data if is_whole else data[: 700 + len(self.truths)]
        self.truths[data] = Truth(slots, lines, source, is_whole, share)
        what = (
            "Heron.Lake.2020"
            if self.known is HERON
            else "Reed.Beds.2021.S01" + "".join(f"E0{each.episode}" for each in slots)
        )
        name = f"{what}.{named}p.{source}-G{len(self.truths)}"
        return name, {f"{name}.{container}": data, f"{name}.en.srt": b"words"}, self.truths[data]

    async def download(self, app, kind):
        name, posted, truth = self.release()
        terms = {
            "replaces": True,
            "accepts_lesser": self.random.random() < 0.5,
            "allows_worse": kind == "admin",
        }
        import_target = (
            None
            if kind == "added"
            else ImportTarget(self.title.id, destination_of(self.title), truth.slots, **terms)
        )
        self.chosen += [truth] * (kind == "admin")
        fields = {"binding": import_target, "request_id": 1 if kind == "upgrade" else None}
        await settled(app, await completed(self.world, app, name, posted, **fields))

    async def answer(self, app):
        for each in await app.database.read(downloads.queue):
            if asked := await app.database.read(lambda db, id=each.id: imports.open_question(db, id)):
                choice = self.random.choice(asked.choices)
                if choice.answer.allows_worse:
                    self.chosen += [
                        self.truths[data]
                        for data in files_in(self.world.finished / each.id).values()
                        if data != b"words"
                    ]
                await app.queue.answer(each.id, asked, choice.answer)
                await settled(app, each)

    async def restore(self, app):
        if items := await app.database.read(quarantine.newest):
            item = self.random.choice(sorted(items, key=lambda each: (each.at, each.source)))
            self.chosen += [
                self.truths[data]
                for data in files_in(self.world.library.joinpath(item.folder, item.id)).values()
                if data in self.truths
            ]
            with contextlib.suppress(Fault):
                await app.importer.restore(item.id, 1)

    async def resume(self, app):
        """What the minute's wait would bring. Returns whether anything was unfinished."""
        restores = [
            each.id for each in await app.database.read(imports.unfinished_journals) if each.restored_by
        ]
        for item_id in restores:
            await app.database.write(lambda tx, id=item_id: tx.send(FinishRestore(id), key=id))
            await trio.sleep(0.05)
        waiting = [
            each for each in await app.database.read(downloads.queue) if each.cause is Cause.INFRASTRUCTURE
        ]
        for each in self.random.sample(sorted(waiting, key=lambda each: each.name), len(waiting)):
            with contextlib.suppress(ActionNotAllowed):
                await app.queue.retry(each.id)
            await settled(app, each)
        if not (waiting or restores):
            self.chosen.clear()
        return bool(waiting or restores)

    async def step(self, app):
        self.fuse = self.random.randrange(14) if self.random.random() < 0.4 else None
        kinds = [
            "upgrade",
            "upgrade",
            "pick",
            "admin",
            "added",
            "answer",
            "restore",
            "restore",
            "resume",
            "resume",
            "scan",
        ]
        match kind := self.random.choice(kinds):
            case "scan":
                await app.scanner.scan(destination_of(self.title))
            case "answer" | "restore" | "resume":
                await getattr(self, kind)(app)
            case _:
                await self.download(app, kind)


@pytest.mark.parametrize("seed", range(6))
async def test_no_order_leaves_a_place_empty_or_worse_than_an_administrator_chose(world, monkeypatch, seed):
    home = Household(world, seed)
    for module in (files, durable):
        monkeypatch.setattr(module, "sync", home.flush)
    for _ in range(2):
        async with world.running() as app:
            home.title = getattr(home, "title", None) or await stored(app, home.known)
            for _ in range(STEPS // 2):
                await home.step(app)
    async with world.running() as app:
        home.fuse = None
        with trio.fail_after(30):
            while await home.resume(app):
                pass
        stuck = [
            each for each in await app.database.read(downloads.queue) if each.cause is Cause.CONFIGURATION
        ]
        assert all(
            [await app.database.read(lambda db, id=each.id: imports.is_in_review(db, id)) for each in stuck]
        ), stuck
        indexed = await app.database.read(
            lambda db: media_files.of_title(db, home.title, destination_of(home.title))
        )

    home.check()
    assert home.faults == []
    videos = {path: home.truths[data] for path, data in visible_files(world).items() if data != b"words"}
    assert videos
    assert not [path for path in visible_files(world) if ".new-" in path]
    assert {file.path: (file.quality.resolution, file.slots) for file in indexed} == {
        str(world.library / path): (truth.lines, truth.slots) for path, truth in videos.items()
    }
