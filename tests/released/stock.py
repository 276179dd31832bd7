"""Has a real daemon fill its folders, and kills it in mid-download. Every secret here is made up."""

import hashlib
import re
import time
from functools import partial

import httpx
import msgspec.inspect
import trio

from nooklet.demo.catalogue import KEY
from nooklet.demo.youtube import DemoTrack
from nooklet.runtime import mailbox
from nooklet.store import config, credentials, health
from nooklet.store.connection import open_store
from nooklet.usenet.transfer.posted_file import JOURNAL, TransferJournal
from tests.released.records import lanes
from tests.released.versions import HOME
from tests.support.archives import make_rar, video
from tests.support.comics import cbz, pages, put
from tests.support.request_world import SEASON
from tests.support.web import PASSWORD
from tests.support.world import wait_for
from tests.support.youtube import at

FAR_OFF = 1e11  # the specimens of messages are read, and never fall due
COOKIES = ".youtube.com\tTRUE\t/\tTRUE\t0\tPREF\tmade-up\n"
FILM = "Heron.Lake.2020.1080p.WEB-GRP"


def stock(request_world, youtube):
    """Returns the facts that the tests need."""
    call, daemon = request_world.call, request_world.daemon
    daemon.start()
    key = _add_user(request_world)
    _settle_settings(call)
    _clean_up(request_world)
    _follow_channel(request_world, youtube)
    season = _begin_season(request_world)
    daemon.verdict(
        daemon.add(request_world.world.film("Reed.Bed.2019.720p.WEB-GRP", size=3000), cat="movies")
    )
    film = _die_in_mid_film(request_world, key)
    with open_store(request_world.world.data, time.time) as store:
        for lane in lanes().values():
            store.database.router.connect(lane)
        login = trio.run(store.database.write, partial(_add_the_rest, store.vault))
    facts = {"made_at": time.time(), "user": "robin", "password": PASSWORD, "key": key, "login": login}
    return facts | {"season": season, "film": film, "link": re.search(r"setup\?token=(\S+)", daemon.log)[1]}


def _add_user(request_world):
    request_world.call("POST", "/api/users", name="robin", password=PASSWORD)
    with httpx.Client(base_url=request_world.daemon.url, trust_env=False, timeout=30) as robin:
        token = robin.post("/api/login", json={"name": "robin", "password": PASSWORD}).json()["csrf_token"]
        return robin.post("/api/keys", json={"name": "Sonarr"}, headers={"X-CSRF-Token": token}).json()["key"]


def _settle_settings(call):
    off = partial(call, "POST", enabled=False)
    off("/api/servers", host="news.invalid", username="reader", password="made-up password", quota=10**12)
    off("/api/indexers", name="Spare", url="https://indexer.invalid/api", key="made-up-indexer-key")
    off("/api/media-servers", name="Den", kind="jellyfin", url="http://den.invalid", token="made-up-token")
    off("/api/notifications", name="Phone", url="json://phone.invalid/made-up", topics=["failed"])
    call("POST", "/api/profiles", name="Small", resolutions=[720], forbidden_words=["cam"])
    call("PATCH", "/api/preferences", categories=["tv", "movies", "comics", "talks"])


def _clean_up(request_world):
    world = request_world.world
    put(world.finished, {"Marsh 001.cbz": cbz(pages(count=1)), "Marsh 002.cbz": b"corrupt"})
    put(world.library, {"Comics/Marsh 1.cbz": cbz(pages(count=1))})
    places = {"folders": [str(world.finished)], "libraries": [str(world.library)]}
    request_world.call("PATCH", "/api/cleanup", **places, settle=0, applies=True)
    wait_for(lambda: request_world.call("GET", "/api/cleanup")["last_round"])
    assert request_world.call("GET", "/api/quarantine")["total"] == 1
    assert request_world.call("GET", "/api/cleanup/receipts")["total"] == 1


def _follow_channel(request_world, youtube):
    youtube.add_channel("heronlake", "Heron Lake").upload(
        "First light",
        published_at=at("2024-03-05 12:00"),
        heights=(360,),
        single_file="mp4",
        captions=[DemoTrack("en", [(0.5, 2, "Good morning")])],
    )
    added = request_world.call("POST", "/api/channels", url="@heronlake", categories=["Birds"])
    wait_for(lambda: len(list((request_world.world.library / "YouTube").rglob("[!.]*.*"))) == 7)
    request_world.call("PATCH", f"/api/channels/{added['id']}", paused=True)
    request_world.call("PUT", "/api/youtube/tools/cookies", text=COOKIES)


def _begin_season(request_world):
    """One episode arrives, a pack proves dead, and the plan waits for the rest."""
    offered = request_world.pack(1, 2, 3, 4, dead=True), request_world.episode(1)
    asked = request_world.ask(**SEASON)
    path = f"/api/requests/{asked['id']}"
    wait_for(
        lambda: [each["outcome"] for each in request_world.call("GET", path)["attempts"]] == ["imported"]
    )
    request_world.until(asked, "partial")
    for release in offered:
        for article in release.ids:
            (request_world.world.provider.spool.folder / article).unlink()
    return asked["id"]


def _die_in_mid_film(request_world, key):
    world, content = request_world.world, video(45_000)
    volumes = make_rar("film", {f"{FILM}.mkv": content}, volume_bytes=24_000, password="made-up")
    film = world.post(FILM, volumes, article_bytes=3000)
    world.provider.hold.update(film.posted[-1].ids[2:-1])
    added = httpx.post(
        f"{request_world.daemon.url}/api/downloads",
        headers={"X-Api-Key": key},
        data={"password": "made-up"},
        files={"nzb": (f"{FILM}.nzb", film.nzb)},
        trust_env=False,
    ).raise_for_status()

    def fetched():
        copy = world.root / "journal-copy"  # replaying cuts off a checkpoint that is being written
        copy.write_bytes(b"".join(each.read_bytes() for each in world.work.glob(f"*/{JOURNAL}")))
        pieces = (piece for each in TransferJournal(copy).replay() for piece in each.pieces)
        return {film.posted[piece.file].ids[piece.segment] for piece in pieces}

    wait_for(lambda: 2 * len(fetched()) >= len(film.ids))
    request_world.daemon.kill()
    to_fetch = sorted(set(film.ids) - fetched())
    return {"id": added.json()["id"], "sha256": hashlib.sha256(content).hexdigest(), "to_fetch": to_fetch}


def _add_the_rest(vault, tx):
    """What a running daemon would act on at once. Returns a login's token."""
    config.save_tmdb_key(tx, vault, KEY)
    health.save_push_url(tx, vault, "https://kuma.invalid/api/push/made-up")
    config.save_mylar(
        tx, vault, config.MylarConnection("http://mylar.invalid", "made-up-mylar-key", 1, ("comics",))
    )
    kinds = list(dict.fromkeys(kind for lane in lanes().values() for kind in lane.accepts))
    for kind in kinds:
        tx.send(_specimen(msgspec.inspect.type_info(kind)), due=FAR_OFF)
    doomed = lanes()["discarder"]
    tx.send(_specimen(msgspec.inspect.type_info(doomed.accepts[0])), due=0)
    while mailbox.release(tx, mailbox.claim_next(tx, doomed.name), "A specimen.", -tx.now) is False:
        pass
    credentials.add_login(tx, 2, credentials.digest(token := credentials.new_token()))
    return token


def _specimen(kind):
    """A value of this type, in which no field has its default."""
    match kind:
        case msgspec.inspect.StructType():
            return kind.cls(**{field.name: _specimen(field.type) for field in kind.fields})
        case msgspec.inspect.UnionType():
            return _specimen(kind.types[0])
        case msgspec.inspect.ListType() | msgspec.inspect.VarTupleType():
            return [_specimen(kind.item_type)]
        case msgspec.inspect.EnumType():
            return list(kind.cls)[-1]
        case msgspec.inspect.LiteralType():
            return kind.values[-1]
    plain = {"StrType": f"{HOME}/specimen", "IntType": 9999, "FloatType": 1.5, "BoolType": True}
    return plain[type(kind).__name__]
