"""Ten times the files or the downloads cost the main process at most fifteen times the work."""

from nooklet.library import ffprobe
from nooklet.releases.qualities import MediaInfo
from nooklet.store.downloads import EVERYONE
from nooklet.store.users import FIRST_ADMIN
from tests.support.archives import video
from tests.support.work import assert_linear, counting_lines
from tests.support.world import ending, until

FEW = 12


async def test_importing_many_episodes_with_subtitles(world, no_threads, monkeypatch):
    monkeypatch.setattr(ffprobe, "read_media_info", lambda _: MediaInfo(600))  # ffprobe runs once for each
    counts = []
    async with world.running() as app:
        for show, count in (("Heron", FEW), ("Marsh", 10 * FEW)):
            files = {
                f"{show}.S01E{number:03}.{ending}": video(600, seed=f"{show}{number}{ending}")[
                    ending != "mkv" :
                ]
                for number in range(1, count + 1)
                for ending in ("mkv", "en.srt")
            }
            submission = world.submission(world.post(f"{show}.S01.720p", files), imported=True)
            with counting_lines() as lines:
                await until(app, await app.queue.add(submission), lambda row: row.imported_at)
            assert len(list(world.library.glob(f"TV/{show}/*/*"))) == len(files)
            counts.append(lines)
    assert_linear(*counts)


async def test_working_through_a_long_queue(world, no_threads):
    counts = []
    async with world.running() as app:
        for count in (5, 50):
            films = [world.film(f"Film.{count}.{number}.2020.720p", size=600) for number in range(count)]
            world.provider.missing.update(film.ids[0] for film in films)  # so that none needs a finalizer
            with counting_lines() as lines:
                await app.queue.set_paused(EVERYONE, paused=True, by=FIRST_ADMIN, is_admin=True)
                jobs = [await app.queue.add(world.submission(film)) for film in films]
                await app.queue.set_paused(EVERYONE, paused=False, by=FIRST_ADMIN, is_admin=True)
                await ending(app, jobs[-1])
            counts.append(lines)
    assert_linear(*counts)
