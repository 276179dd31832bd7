"""Reports and replacements, through the web server, real downloads and real archives."""

import contextlib
import secrets

import pytest
import trio

from nooklet.actors.janitor.actor import schedule_round
from nooklet.actors.messages import ComicQuarantined
from nooklet.actors.mylar import actor
from nooklet.actors.queue import lifecycle
from nooklet.runtime import mailbox
from nooklet.runtime.backoff import Backoff
from nooklet.runtime.clock import DAY
from nooklet.services import mylar as service
from nooklet.store import cleanup_rounds, downloads, mylar_calls, quarantine
from tests.support.comics import CleanupDirs, cbr, cbz, flipped
from tests.support.folders import files_in
from tests.support.listeners import Listener
from tests.support.mylar import KEY, LINK_KEY, LoopbackMylar, pages
from tests.support.web import serving
from tests.support.world import API_KEY, TIMEOUT, eventually, until

MYLAR = "/api/mylar"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(actor, "BACKOFF", Backoff(0, 0.05))
    monkeypatch.setenv("no_proxy", "*")


@contextlib.asynccontextmanager
async def linked(world, mylar):
    async with serving(world) as site:
        mylar.sab = site.url, API_KEY, "comics"
        (await site.admin.put(MYLAR, json={"url": mylar.url, "key": KEY})).raise_for_status()
        yield site


async def listed(site, condition=lambda calls: True):
    with trio.fail_after(TIMEOUT):
        while not condition(calls := (await site.admin.get(f"{MYLAR}/calls")).json()["items"][::-1]):
            await trio.sleep(0.02)
    return calls


async def settled(site):
    """Every call, oldest first, once the actor has nothing left to do."""
    with trio.fail_after(TIMEOUT):
        while "mylar" in await site.app.database.read(mailbox.depths):
            await trio.sleep(0.02)
    return await listed(site)


async def put_away(site, name, content=b"junk"):
    item = quarantine.QuarantineItem(secrets.token_hex(8), f"/done/{name}", len(content), "It is corrupt.", 0)
    (folder := site.app.settings.quarantine_dir / item.id).mkdir(parents=True)
    (folder / name).write_bytes(content)

    def commit(tx):
        quarantine.add(tx, item)
        tx.send(ComicQuarantined(item.id))

    await site.app.database.write(commit)
    return item.id


def release(world, name, *, broken=False):
    posted = world.post(name, {f"{name}.cbz": cbz(pages())})
    if broken:
        world.provider.missing.add(posted.ids[2])
    return posted


def doomed_issue(world, mylar):
    issue = mylar.watch("Marsh & Moor", 2020, "1")
    issue.releases = [release(world, "Marsh & Moor 001 (2020) (Bad)", broken=True)]
    return issue


async def download(mylar, issue, **extra):
    return await trio.to_thread.run_sync(lambda: mylar.follow(mylar.search(issue, **extra)))


async def test_a_failed_comic_is_reported_once_and_mylar_gets_the_next_release(world, mylar):
    issue = doomed_issue(world, mylar)
    issue.releases.append(release(world, "Marsh & Moor 001 (2020) (Good)"))
    async with linked(world, mylar) as site:
        failed = await download(mylar, issue)
        [call] = await settled(site)
        assert (failed["status"], call["state"], call["issue_id"]) == ("Failed", "done", issue.id)
        assert (mylar.blocked, mylar.post_processes) == ([issue.releases[0].name], True)
        assert (await trio.to_thread.run_sync(mylar.follow, mylar.jobs[1]))["status"] == "Completed"

        await site.stranger.get("/api", params={"mode": "retry", "value": mylar.jobs[0], "apikey": API_KEY})
        assert (await trio.to_thread.run_sync(mylar.follow, mylar.jobs[0]))["status"] == "Failed"
        assert await settled(site) == [call]
        assert len(mylar.acts) == 1


async def test_only_mylars_own_job_is_reported_and_only_for_its_content(world, mylar):
    issue = doomed_issue(world, mylar)
    [bad] = issue.releases
    async with linked(world, mylar) as site:
        query = {"mode": "addfile", "cat": "comics", "apikey": API_KEY}
        by_hand = await site.stranger.post("/api", params=query, files={"name": (f"{bad.name}.nzb", bad.nzb)})
        slots = [await trio.to_thread.run_sync(mylar.follow, by_hand.json()["nzo_ids"][0])]
        others_key = await site.key_of(await site.user(is_admin=True))
        for mylar.sab in ((site.url, others_key, "comics"), (site.url, API_KEY, "tv")):
            slots.append(await download(mylar, issue))
        mylar.sab = site.url, API_KEY, "comics"
        slots.append(await download(mylar, issue, name=mylar.link(bad) + "-gone"))
        calls = await settled(site)

    assert {slot["status"] for slot in slots} == {"Failed"}
    assert [call["state"] for call in calls] == ["skipped"] * 3
    for call, words in zip(calls, ("another user's", "category, tv,", "not at fault"), strict=True):
        assert words in call["reason"]
    assert mylar.acts == []
    assert LINK_KEY not in str([slots, calls])


async def test_a_missing_program_is_not_held_against_the_release(world, mylar, monkeypatch):
    issue = mylar.watch("Marsh", 2020, "1")
    issue.releases = [world.post("Marsh 001", {"Marsh 001.zip": cbz({"Marsh 001.cbz": cbz(pages())})})]
    monkeypatch.setattr(lifecycle, "AFTER_FAULT", Backoff(0.3))
    async with linked(world, mylar) as site:
        with monkeypatch.context() as patch:
            patch.setenv("PATH", str(world.root))
            job = await trio.to_thread.run_sync(mylar.search, issue)
            [added] = await site.app.database.read(downloads.queue)
            assert "7zz" in (await until(site.app, added, lambda row: row.reason)).reason
        assert (await trio.to_thread.run_sync(mylar.follow, job))["status"] == "Completed"
        assert (await settled(site), mylar.acts) == ([], [])


async def test_each_setting_that_mylar_lacks_is_named_and_a_refused_report_can_be_sent_again(world, mylar):
    mylar.failed_download_handling = mylar.failed_auto = False
    with Listener() as hook:
        async with linked(world, mylar) as site:
            await site.admin.post(
                "/api/notifications", json={"url": hook.apprise_url, "topics": ["attention"]}
            )
            await download(mylar, doomed_issue(world, mylar))
            [call] = await settled(site)
            assert (call["state"], "failed_download_handling" in call["reason"]) == ("refused", True)
            assert call["reason"] in (await eventually(lambda: hook.messages))[0]

            mylar.failed_download_handling = True
            await site.admin.post(resend := f"{MYLAR}/calls/{call['id']}/resend")
            [call] = await settled(site)
            assert (call["state"], "failed_auto" in call["reason"]) == ("done", True)
            assert (await site.admin.post(resend)).status_code == 409


async def test_a_report_that_had_to_wait_does_not_undo_a_download(world, mylar):
    issue = doomed_issue(world, mylar)
    mylar.api_enabled = False
    async with linked(world, mylar) as site:
        await download(mylar, issue)
        await listed(site, lambda calls: "API not enabled" in calls[0]["reason"] if calls else False)
        issue.status = "Downloaded"
        mylar.api_enabled = True
        [call] = await settled(site)
    assert (call["state"], mylar.acts) == ("skipped", [])


async def test_an_issue_is_asked_for_once_however_its_files_name_it(world, mylar):
    named, tagged, packed, noted = (mylar.watch("Marsh", 2020, number) for number in "1234")
    mylar.watch("Marsh", 2020, "5", status="Downloaded")
    tagged_pages = pages(info=f"<Notes>Tagged [CVDB{tagged.id}]</Notes>")
    files = [
        ("Marsh 001 (2020).cbz", b"junk"),
        (f"other scan[__{named.id}__].cbr", b"junk"),
        ("-x *.cbr", cbz(tagged_pages)[:30_000]),
        ("y.cbz", cbr(pages(info="<Series>Marsh</Series><Number>3</Number><Year>2020</Year>"))[:30_000]),
        (f"z[__{noted.id}__]\udcff.cbz", cbz(pages(info="<Series>Cut"))),
        ("Marsh 005 (2020).cbz", b"junk"),
    ]
    async with linked(world, mylar) as site:
        items = []
        for name, content in files:
            items.append(await put_away(site, name, content))
            await settled(site)
        await site.app.database.write(lambda tx: tx.send(ComicQuarantined(items[0])))
        calls = await settled(site)
        sentences = await site.app.database.read(
            lambda db: [mylar_calls.sentence_for(db, item) for item in (items[0], items[-1], "none")]
        )
    assert [call["state"] for call in calls] == ["done", "skipped", "done", "done", "done", "skipped"]
    assert mylar.acts == [("queueIssue", each.id) for each in (named, tagged, packed, noted)]
    assert sentences == [
        "Mylar was asked for another copy of Marsh (2020) #1.",
        "Mylar has Marsh (2020) #5 already.",
        None,
    ]


async def test_the_janitors_find_is_replaced_unless_mylar_may_be_at_it(world, mylar):
    stuck, fresh = mylar.watch("Marsh", 2020, "1"), mylar.watch("Marsh", 2020, "2")
    mylar.note(stuck, age=2 * DAY)
    mylar.note(fresh)
    dirs, corrupt = CleanupDirs(world.root / "dirs"), flipped(cbz(pages()))
    dirs.stock({"Marsh 001.cbz": corrupt, "Marsh 002.cbz": corrupt}, {"Fen 1.cbz": cbz(pages())})
    chosen = cleanup_rounds.CleanupSettings(
        (str(dirs.downloads),), (str(dirs.library),), settle=0, applies=True
    )
    async with linked(world, mylar) as site:
        await site.app.database.write(
            lambda tx: (cleanup_rounds.save_settings(tx, chosen), schedule_round(tx))
        )
        await listed(site, lambda calls: calls and calls[0]["state"] == "done")
        [item] = (await site.admin.get("/api/quarantine")).json()["items"]
    assert "another copy of Marsh (2020) #1" in item["replacement"]
    assert (mylar.acts, list(files_in(dirs.downloads))) == ([("queueIssue", stuck.id)], ["Marsh 002.cbz"])


async def test_files_that_come_at_once_ask_once(world, mylar):
    mylar.watch("Marsh", 2020, "1")
    async with linked(world, mylar) as site:
        for scan in range(5):
            await put_away(site, f"Marsh 001 (scan {scan}).cbz")
        assert sorted(call["state"] for call in await settled(site)) == ["done"] + ["skipped"] * 4
    assert len(mylar.acts) == 1


async def test_an_ambiguous_or_unknown_file_waits_for_a_person(world, mylar):
    _, new, other = (
        mylar.watch("Marsh", 2011, "1"),
        mylar.watch("Marsh", 2020, "1"),
        mylar.watch("Fen", 2020, "9"),
    )
    async with linked(world, mylar) as site:
        await put_away(site, "Marsh 001.cbz")
        await put_away(site, "scan.cbz")
        ambiguous, unknown = sorted(await settled(site), key=lambda call: call["name"])
        assert [each["title"] for each in ambiguous["candidates"]] == ["Marsh (2011) #1", "Marsh (2020) #1"]
        assert (unknown["state"], unknown["candidates"], mylar.acts) == ("unmatched", [], [])

        async def pick(call, issue_id):
            reply = await site.admin.post(f"{MYLAR}/calls/{call['id']}/pick", json={"issue_id": issue_id})
            return reply.status_code, next(
                each["state"] for each in await settled(site) if each["id"] == call["id"]
            )

        assert await pick(ambiguous, new.id) == (200, "done")
        assert await pick(ambiguous, new.id) == (409, "done")
        assert await pick(unknown, "Fen 9") == (422, "unmatched")
        assert await pick(unknown, "404") == (200, "unmatched")
        assert await pick(unknown, other.id) == (200, "done")
    assert mylar.acts == [("queueIssue", new.id), ("queueIssue", other.id)]


async def test_mylars_ok_to_an_annual_is_not_believed(world, mylar):
    mylar.watch("Marsh", 2020, "1")
    annual = mylar.watch("Marsh", 2020, "1", annual=True)
    async with linked(world, mylar) as site:
        await put_away(site, "Marsh Annual 01 (2020).cbz")
        [call] = await settled(site)
    assert (call["state"], mylar.acts) == ("unsure", [("queueIssue", annual.id)])


async def test_a_mylar_that_stays_down_is_ill_health_and_is_asked_when_it_is_back(world):
    async def failing():
        checks = (await site.stranger.get("/api/health")).json()["checks"]
        return [check["name"] for check in checks if not check["ok"]]

    world.environment |= {"NOOKLET_HEALTH_INTERVAL": "0.1", "NOOKLET_STALL_SECONDS": "0.5"}
    with LoopbackMylar() as mylar, trio.fail_after(TIMEOUT):
        issue = mylar.watch("Marsh", 2020, "1")
        async with linked(world, mylar) as site:
            await put_away(site, "Marsh 001.cbz")
            await listed(site, lambda calls: calls and "Cannot reach Mylar" in calls[0]["reason"])
            while "backlog:mylar" not in await failing():
                await trio.sleep(0.05)
            mylar.start()
            [call] = await settled(site)
            while await failing():
                await trio.sleep(0.05)
    assert (call["state"], mylar.acts) == ("done", [("queueIssue", issue.id)])


async def test_a_call_whose_connection_was_never_made_is_tried_again(world, mylar, monkeypatch):
    issue, real = mylar.watch("Marsh", 2020, "1"), service.MylarClient.search_again

    async def to_a_closed_port(client, issue_id):
        monkeypatch.setattr(service.MylarClient, "search_again", real)
        with LoopbackMylar() as closed:
            await real(service.MylarClient(closed.url, KEY), issue_id)

    monkeypatch.setattr(service.MylarClient, "search_again", to_a_closed_port)
    async with linked(world, mylar) as site:
        await put_away(site, "Marsh 001.cbz")
        [call] = await settled(site)
    assert (call["state"], mylar.acts) == ("done", [("queueIssue", issue.id)])


async def provoke(kind, site, mylar, issue):
    await (download(mylar, issue) if kind == "report" else put_away(site, "Marsh & Moor 001.cbz"))


@pytest.mark.parametrize("kind", ["report", "replacement"])
@pytest.mark.parametrize(("is_lost", "state"), [(False, "done"), (True, "unsure")])
async def test_with_no_answer_mylars_state_decides(world, mylar, monkeypatch, kind, is_lost, state):
    monkeypatch.setattr(service, "SEARCH_TIMEOUT", 1)
    issue = doomed_issue(world, mylar)
    if kind == "replacement":  # it is snatched again at once, so only its history changes
        issue.releases = [release(world, "Marsh & Moor 001")]
        mylar.note(issue, age=100)
    mylar.loses = is_lost
    mylar.may_answer.clear()
    async with linked(world, mylar) as site:
        await provoke(kind, site, mylar, issue)
        [call] = await settled(site)
    assert (call["state"], len(mylar.acts)) == (state, 1)


@pytest.mark.parametrize(("kind", "status"), [("report", 303), ("replacement", 408)])
async def test_an_http_error_is_no_proof_that_mylar_did_nothing(world, mylar, kind, status):
    issue = doomed_issue(world, mylar)
    if kind == "replacement":
        issue.releases = []
    mylar.status_of_acts = status
    async with linked(world, mylar) as site:
        await provoke(kind, site, mylar, issue)
        [call] = await settled(site)
    assert (call["state"], len(mylar.acts)) == ("done", 1)


@pytest.mark.parametrize(("kind", "method"), [("report", "report_failure"), ("replacement", "search_again")])
async def test_a_stop_between_the_intent_and_the_call_is_left_to_a_person(
    world, mylar, monkeypatch, kind, method
):
    issue = doomed_issue(world, mylar)
    with monkeypatch.context() as patch:
        patch.setattr(service.MylarClient, method, lambda *_: trio.Event().wait())
        async with linked(world, mylar) as site:
            await provoke(kind, site, mylar, issue)
            await listed(site, lambda calls: calls and calls[0]["state"] == "sent")
    issue.releases = []
    async with serving(world) as site:
        [call] = await settled(site)
        assert (call["state"], mylar.acts) == ("unsure", [])
        await site.admin.post(f"{MYLAR}/calls/{call['id']}/resend")
        [call] = await settled(site)
    assert (call["state"], len(mylar.acts)) == ("done", 1)


async def test_the_settings_keep_the_key_to_themselves(world, mylar):
    async with serving(world) as site:
        await put_away(site, "Marsh 001.cbz")
        assert await settled(site) == []

        async def finding(**fields):
            return (await site.admin.post(f"{MYLAR}/test", json=fields)).json()["finding"]

        for bad in ({"url": mylar.url}, {"url": mylar.url, "key": "short"}, {"url": "ftp://x", "key": KEY}):
            assert (await site.admin.put(MYLAR, json=bad)).status_code == 422
        saved = await site.admin.put(MYLAR, json={"url": f" {mylar.url}/home ", "key": KEY})
        assert saved.json() == {"url": mylar.url, "user_id": 1, "categories": ["comics"]}
        assert "failed_download_handling is on" in await finding()
        assert "Incorrect API key" in await finding(key="0" * 32)
        assert "HTTP 404" in await finding(url=f"{mylar.url}/elsewhere")
        with LoopbackMylar() as moved:
            assert "key again" in (await site.admin.post(f"{MYLAR}/test", json={"url": moved.url})).text
        assert mylar.post_processes
        for path in (MYLAR, "/settings/mylar", "/api/audit"):
            assert KEY not in (await site.admin.get(path)).raise_for_status().text
        assert not any(KEY.encode() in file.read_bytes() for file in world.data.glob("*.*"))
        assert (await site.admin.delete(MYLAR)).json()["url"] is None
        assert site.app.settings.mylar is None
