"""Real Apprise processes and real imports, heard by servers on loopback."""

import subprocess
import sys
import time

import pytest
import trio

from nooklet.actors.messages import Announcement, LibraryChanged, ScanOnMediaServer, SendNotification
from nooklet.actors.notifier import actor
from nooklet.runtime import mailbox
from nooklet.store import notifications
from tests.conftest import EPOCH
from tests.support.folders import files_in
from tests.support.listeners import HOOK_SECRET, TOKEN, Listener
from tests.support.web import serving
from tests.support.world import TIMEOUT, eventually, until

TARGETS, SERVERS = "/api/notifications", "/api/media-servers"


@pytest.fixture
def hook():
    with Listener() as hook:
        yield hook


async def add(client, path, **fields):
    reply = await client.post(path, json=fields)
    assert reply.status_code == 201, reply.text
    return f"{path}/{reply.json()['id']}"


async def send(site, message):
    await site.app.database.write(lambda tx: tx.send(message))


async def settled(site, but=0):
    with trio.fail_after(TIMEOUT):
        while (await site.app.database.read(mailbox.depths)).get("notifier", 0) > but:
            await trio.sleep(0.02)


async def last_try(client, path, after=0):
    with trio.fail_after(TIMEOUT):
        while ((last := (await client.get(path)).json()["items"][0]["last_try"])["at"] or 0) <= after:
            await trio.sleep(0.02)
    return last


async def imported(world, site, **options):
    download = await site.app.queue.add(world.submission(world.film(), imported=True, **options))
    return await until(site.app, download, lambda row: row.imported_at)


async def test_an_import_is_announced_and_scanned_and_waits_for_neither(world, hook):
    with Listener("plex", {"Films": "/media/Movies", "Others": "/media/Mov"}) as plex:
        async with serving(world) as site:
            await add(site.admin, TARGETS, url=f' "{hook.apprise_url}" ')
            mappings = [{"local": f"{world.library}/", "remote": " /media/"}]
            web_app = f"{plex.url}/web/index.html#!/"
            await add(site.admin, SERVERS, kind="plex", url=web_app, token=TOKEN, mappings=mappings)
            hook.open.clear()
            plex.open.clear()
            download = await imported(world, site)
            hook.open.set()
            plex.open.set()
            await settled(site)
            assert hook.messages == [f"{download.name} is in the library."]
            assert plex.scans == [("Films", "/media/Movies/Heron Lake (2020)")]

            shown = "".join([(await site.admin.get(path)).text for path in (TARGETS, SERVERS, "/api/audit")])
            for secret in (HOOK_SECRET, TOKEN):
                assert not any(
                    secret.encode() in kept for kept in [shown.encode(), *files_in(world.data).values()]
                )


async def test_a_download_fails_aloud_unless_it_is_an_attempt_of_a_request(world, hook):
    async with serving(world) as site:
        await add(site.admin, TARGETS, url=hook.apprise_url)
        await imported(world, site, request_id=7)
        for name, request_id in (("Quiet.2020", 7), ("Loud.2020", None)):
            world.provider.missing |= set((film := world.film(name)).ids)
            download = await site.app.queue.add(world.submission(film, request_id=request_id))
            failed = await until(site.app, download, lambda row: row.closed_at)
        await settled(site)
    assert (hook.messages, hook.heard[0].body["type"]) == ([f"Loud.2020: {failed.reason}"], "failure")


async def test_a_download_that_cannot_be_imported_asks_for_attention(world, hook):
    async with serving(world) as site:
        await add(site.admin, TARGETS, url=hook.apprise_url, topics=["attention"])
        (world.library / "Movies").symlink_to(world.root)
        await site.app.queue.add(world.submission(world.film(), imported=True))
        await eventually(lambda: hook.heard)
    assert hook.heard[0].body["title"] == "A download was not imported"


async def test_each_user_hears_their_own_chosen_topics_and_sees_only_their_targets(world, hook):
    async with serving(world) as site:
        robin, wren = await site.user("robin", is_admin=True), await site.user("wren", is_admin=True)
        target = await add(robin, TARGETS, url=hook.apprise_url, topics=["failed"])
        for user, topic in ((robin, "ready"), (robin, "failed"), (wren, "failed")):
            await send(site, Announcement(user.user_id, topic, "News", f"<b>{topic}</b> for {user.user_id}"))
        await settled(site)
        await robin.patch(target, json={"enabled": False})
        await send(site, Announcement(robin.user_id, "failed", "News", "unheard"))
        await settled(site)
        assert hook.messages == [f"<b>failed</b> for {robin.user_id}"]

        assert (await wren.get(TARGETS)).json()["items"] == []
        tries = [wren.patch(target, json={}), wren.delete(target), wren.post(f"{target}/test")]
        assert [(await each).status_code for each in tries] == [404] * 3
        await wren.delete(f"/api/users/{robin.user_id}")
        assert (
            await site.app.database.read(lambda db: db.execute("SELECT * FROM notification_targets").get)
            is None
        )


async def test_a_failed_notification_is_shown_and_tried_again_after_a_restart(world, hook):
    hook.statuses = [500]
    async with serving(world) as site:
        await add(site.admin, TARGETS, url=hook.apprise_url)
        await send(site, Announcement(1, "ready", "News", "Heron Lake"))
        failed = await last_try(site.admin, TARGETS)
    assert ("500" in failed["trouble"], failed["retry_at"] - failed["at"]) == (True, 30)

    async with serving(world, clock=lambda: time.time() + 30) as site:
        assert (await last_try(site.admin, TARGETS, after=failed["at"]))["trouble"] is None
    assert hook.messages == ["Heron Lake"] * 2


async def test_a_silent_service_is_given_up(world, hook, monkeypatch):
    async with serving(world) as site:
        hook.open.clear()
        monkeypatch.setattr(actor, "SEND_TIMEOUT", 1)
        outcome = (await site.admin.post(f"{TARGETS}/test", json={"url": hook.apprise_url})).json()
    assert (outcome["ok"], outcome["finding"]) == (False, "The notification did not go out in 1 s.")


async def test_a_users_target_reaches_a_private_host_only_if_it_is_allowed(world, hook):
    async with serving(world) as site:
        robin = await site.user()

        async def finding():
            return (await robin.post(f"{TARGETS}/test", json={"url": hook.apprise_url})).json()["finding"]

        assert ((await finding()).startswith("127.0.0.1 is not a public address"), hook.heard) == (True, [])
        await site.admin.patch("/api/preferences", json={"allowed_hosts": ["127.0.0.1"]})
        assert "went out through JSON" in await finding()
        hook.statuses = [307]  # to the same server, under a name that is not allowed
        assert ((await finding()).startswith("localhost is not a public address"), len(hook.heard)) == (
            True,
            2,
        )


async def test_a_url_that_is_no_good_or_touches_this_machine_is_not_saved(world):
    (template := world.root / "template.json").write_text("{}")
    async with serving(world) as site:
        robin = await site.user()
        for url, words in (
            ("ntfy.sh/topic", "begins with its service"),
            (f"nothing://{HOOK_SECRET}", "Apprise cannot use this URL"),
            (f"tgram://{HOOK_SECRET}", "Apprise cannot use this URL"),
            ("SysLog://", "the machine that Nooklet runs on"),
            (f"discord://{'1' * 18}/{HOOK_SECRET}?template={template}", "may name a file"),
        ):
            reply = await robin.post(TARGETS, json={"url": url})
            assert (reply.status_code, words in reply.text, HOOK_SECRET in reply.text) == (422, True, False)


def test_the_daemon_starts_without_apprise_and_httpx():
    check = (
        "import sys, nooklet.app, nooklet.web.server; sys.exit(len({'apprise', 'httpx'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.parametrize("kind", ["jellyfin", "emby"])
async def test_each_changed_folder_is_scanned_once_under_its_deepest_mapping(world, kind):
    mappings = [{"local": "/m", "remote": "/media"}, {"local": "/m/Kids", "remote": "D:\\Kids"}]
    files = ("/m/A & B/1.mkv", "/m/A & B/2.mkv", "/m/A & B/Subs/1.srt", "/m/Kids/Up/Up.mkv", "/more/C/c.mkv")
    with Listener(kind, {"Films": "/media/", "Kids": "d:\\kids", "More": "/more"}) as server:
        async with serving(world) as site:
            await add(site.admin, SERVERS, kind=kind, url=server.url, token=TOKEN, mappings=mappings)
            await send(site, LibraryChanged(files))
            worked = await last_try(site.admin, SERVERS)
            await send(site, LibraryChanged(("/unmapped/D/d.mkv",)))
            last = await last_try(site.admin, SERVERS, after=worked["at"])
            assert "holds /unmapped/D. Check the path" in last["trouble"]
            mappings.append({"local": "/unmapped", "remote": "/more"})
            await site.admin.patch(f"{SERVERS}/1", json={"mappings": mappings})
            await settled(site)
    folders = ("/media/A & B", "D:\\Kids\\Up", "/more/C", "/more/D")
    assert server.scans == [{"Path": folder, "UpdateType": "Created"} for folder in folders]


class Days:
    """A clock that the test moves on to a recipient's next try."""

    skipped = 0

    def __call__(self):
        return time.time() + self.skipped

    async def to_next_try(self, site, path, last):
        self.skipped += last["retry_at"] - self()
        await site.app.database.write(lambda tx: tx.wake("notifier"))
        return await last_try(site.admin, path, after=last["at"])


@pytest.mark.parametrize(
    ("status", "minutes"), [(503, [0.5, 2, 5, 15, 15, 15, 15]), (401, [30, 120, 360, 360, 360, 360, 360])]
)
async def test_a_scan_is_tried_until_it_is_taken_but_seldom_after_a_refusal(world, status, minutes):
    with Listener("jellyfin", {"Films": "/m"}) as server:
        server.statuses, waits = [status] * len(minutes), []
        async with serving(world, clock=(clock := Days())) as site:
            await add(site.admin, SERVERS, kind="jellyfin", url=server.url, token=TOKEN)
            await send(site, LibraryChanged(("/m/A/a.mkv",)))
            last = await last_try(site.admin, SERVERS)
            while last["retry_at"]:
                assert last["trouble"].startswith("Jellyfin")
                waits.append(round((last["retry_at"] - last["at"]) / 60, 1))
                last = await clock.to_next_try(site, SERVERS, last)
    assert (waits, last["trouble"], [each["Path"] for each in server.scans]) == (minutes, None, ["/m/A"])


async def test_scans_that_pile_up_are_merged_and_go_out_when_the_token_is_fixed(world):
    movies, shows = world.library / "Movies", world.library / "TV"
    with Listener("plex", {"Films": str(movies), "Shows": str(shows)}) as plex:
        async with serving(world) as site:
            path = await add(site.admin, SERVERS, kind="plex", url=plex.url, token="wrong")
            await send(site, LibraryChanged((f"{shows}/Marsh/1.mkv",)))
            await last_try(site.admin, SERVERS)
            await send(site, LibraryChanged(tuple(f"{movies}/{number}/a.mkv" for number in range(60))))
            await send(site, LibraryChanged((f"{movies}/Late/a.mkv",)))
            await settled(site, but=1)
            assert len(plex.heard) == 1
            await site.admin.patch(path, json={"token": TOKEN})
            await settled(site)
    assert sorted(plex.scans) == [("Films", str(movies)), ("Shows", str(shows))]


async def test_what_piled_up_in_an_outage_is_one_digest_once_the_test_passes(world, hook):
    def announce(tx):
        for number in range(200):
            tx.send(Announcement(1, "ready", "Ready to watch", f"Film {number} is in the library."))
        tx.send(Announcement(1, "failed", "A download failed", "Heron Lake"))

    hook.statuses = [503]
    async with serving(world, clock=lambda: EPOCH) as site:
        path = await add(site.admin, TARGETS, url=hook.apprise_url)
        await send(site, Announcement(1, "ready", "Ready to watch", "The first"))
        await last_try(site.admin, TARGETS)
        await site.app.database.write(announce)
        await settled(site, but=1)
        assert len(await site.app.database.read(lambda db: notifications.pending_notifications(db, 1))) == 51
        assert (await site.admin.post(f"{path}/test")).json()["ok"]
        await settled(site)
    _failed, _test, digest = (each.body for each in hook.heard)
    first, second, *listed, last = digest["message"].splitlines()
    assert (digest["title"], digest["type"]) == ("202 notifications from Nooklet", "failure")
    assert (first, second) == ("1 failed, 201 ready.", "A download failed: Heron Lake")
    assert (last, len(digest["message"]) <= 2000) == (f"And {201 - len(listed)} more.", True)


async def test_a_target_that_refuses_is_shown_as_failing_and_tried_seldom(world, hook):
    hook.statuses = [404]
    async with serving(world) as site:
        await add(site.admin, TARGETS, url=hook.apprise_url)
        await send(site, Announcement(1, "ready", "News", "Heron Lake"))
        last = await last_try(site.admin, TARGETS)
    assert ("404" in last["trouble"], round(last["retry_at"] - last["at"])) == (True, 1800)


async def test_silent_recipients_delay_no_other(world, hook):
    with Listener("plex") as silent:
        silent.open.clear()
        async with serving(world) as site:
            for _ in range(5):
                await add(site.admin, SERVERS, kind="plex", url=silent.url, token=TOKEN)
            for url in (*[f"{silent.apprise_url}?rto=60"] * 2, hook.apprise_url):
                await add(site.admin, TARGETS, url=url)
            await send(site, LibraryChanged(("/m/A/a.mkv",)))
            await send(site, Announcement(1, "ready", "News", "Heron Lake"))
            await eventually(lambda: hook.heard)
            waiting = [(await site.admin.get(path)).json()["items"] for path in (SERVERS, TARGETS)]
    assert [each["last_try"]["at"] for each in waiting[0] + waiting[1][:2]] == [None] * 7


async def test_what_an_earlier_version_left_in_the_mailbox_goes_out(world, hook):
    with Listener("jellyfin", {"Films": "/m"}) as server:
        async with serving(world) as site:
            await add(site.admin, TARGETS, url=hook.apprise_url)
            await add(site.admin, SERVERS, kind="jellyfin", url=server.url, token=TOKEN)
            for row_id in (1, 2):  # the second has been removed
                await send(site, SendNotification(row_id, "ready", "News", "Heron Lake", failures=3))
                await send(site, ScanOnMediaServer(row_id, "/m/A", failures=3))
            await settled(site)
    assert (hook.messages, [each["Path"] for each in server.scans]) == (["Heron Lake"], ["/m/A"])


@pytest.mark.parametrize("kind", ["plex", "jellyfin"])
async def test_a_media_servers_test_finds_a_wrong_token_and_a_missing_mapping(world, kind):
    with Listener(kind, {"Films": "/media/Movies"}) as server:
        async with serving(world) as site:
            path = await add(
                site.admin, SERVERS, kind=kind, url=server.url.removeprefix("http://"), token="wrong"
            )

            async def finding(**changes):
                await site.admin.patch(path, json=changes)
                return (await site.admin.post(f"{path}/test")).json()["finding"]

            assert "refused the token" in await finding()
            assert "Add a path mapping" in await finding(token=f" {TOKEN} ")
            mappings = [{"local": str(world.library), "remote": "/media"}]
            assert "will see new files in Films" in await finding(mappings=mappings)
            assert "token again" in (await site.admin.patch(path, json={"url": "other.invalid"})).text
            assert server.scans == []
