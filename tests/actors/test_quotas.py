import pytest

from nooklet.demo.provider import DemoProvider
from nooklet.store import quotas
from nooklet.store.downloads import DownloadState
from nooklet.usenet.servers import parse_server
from tests.support.web import serving
from tests.support.world import ending, until


@pytest.fixture
def backup(world):
    with DemoProvider(world.provider.spool) as backup:
        yield backup


def use(world, *urls):
    world.environment["NOOKLET_USENET_SERVERS"] = " ".join(urls)


async def test_the_next_server_takes_over_at_the_quota_and_both_are_counted(world, backup):
    use(world, f"{world.provider.url}&quota=50k", f"{backup.url}&quota=1G")
    async with serving(world) as site:
        done = await ending(site.app, await site.app.queue.add(world.submission(world.film())))
        assert done.state is DownloadState.COMPLETED
    async with serving(world) as site:
        first, second = [each["usage"] for each in (await site.admin.get("/api/servers")).json()["items"]]
    assert 50_000 <= first["quota_used"] == first["total"] < 140_000
    assert second["total"] == pytest.approx(backup.bytes_sent, abs=1000)


async def test_with_no_quota_left_the_queue_waits_for_a_reset(world):
    world.provider.connections = 1
    use(world, f"{world.provider.url}&quota=150k")
    async with serving(world) as site:
        download = await site.app.queue.add(world.submission(world.film()))
        waiting = await until(site.app, download, lambda row: row.reason)
        assert (waiting.state, "reached its quota" in waiting.reason) == (DownloadState.QUEUED, True)
        usage = (await site.admin.post("/api/servers/env-1/reset-quota")).json()["usage"]
        assert usage["quota_used"] == 0 < usage["total"]
        assert (await ending(site.app, download)).state is DownloadState.COMPLETED


async def test_an_outage_is_waited_out_and_a_block_account_gets_only_what_is_missing(world, backup):
    use(world, world.provider.url, f"{backup.url}&quota=1G")
    film = world.film()
    world.provider.hold.update(film.ids[10:])
    world.provider.missing.add(film.ids[15])
    async with world.running() as app:
        download = await app.queue.add(world.submission(film))
        await until(app, download, lambda row: row.articles_done == 10)
        world.provider.go_down()
        waiting = await until(app, download, lambda row: row.reason)
        assert (waiting.state, waiting.articles_done, backup.asked) == (DownloadState.QUEUED, 10, [])
        assert "Cannot reach" in waiting.reason

        world.provider.hold.clear()
        world.provider.come_back()
        assert (await ending(app, download)).state is DownloadState.COMPLETED
    assert backup.served == [film.ids[15]]
    assert [world.provider.served.count(article) for article in film.ids[:10]] == [1] * 10


async def test_what_only_a_used_up_server_could_have_does_not_fail_the_release(world, backup):
    use(world, world.provider.url, f"{backup.url}&quota=1")
    film = world.film()
    world.provider.missing.add(film.ids[5])
    async with world.running() as app:
        await app.database.write(lambda tx: quotas.add_traffic(tx, app.settings.servers[1].account_key, 1))
        waiting = await until(app, await app.queue.add(world.submission(film)), lambda row: row.reason)
    assert (waiting.state, "quota" in waiting.reason, backup.asked) == (DownloadState.QUEUED, True, [])


@pytest.mark.parametrize(("period", "charged"), [("once", 7), ("month", 0)])
async def test_only_a_monthly_quota_renews(reopen, period, charged):
    server = parse_server(f"nntps://news.test?quota=1.5GiB&quota_period={period}")
    assert server.quota == 3 << 29
    with reopen() as store:
        await store.database.write(lambda tx: quotas.add_traffic(tx, server.account_key, 7))
        later = store.database.clock() + 32 * 86400
        usage = await store.database.read(lambda db: quotas.server_traffic(db, server, later))
    assert usage == quotas.TrafficUsage(today=0, this_month=0, total=7, charged=charged)
