"""Everything in a data folder, as today's code reads it.

A release keeps what this returned then. When code is renamed, change this file to give the same answer.
"""

import dataclasses
import hashlib
import json

import msgspec

import nooklet.app  # noqa: F401  It imports every actor.
from nooklet.library.cleanup.remover import RemovalReceipt
from nooklet.library.quarantine import QuarantineReceipt, read_receipt
from nooklet.runtime import codec, mailbox
from nooklet.runtime.actor import Actor
from nooklet.store import (
    audit,
    cleanup_rounds,
    config,
    credentials,
    downloads,
    health,
    holdings,
    imports,
    media_files,
    notifications,
    quarantine,
    quotas,
    requests,
    rows,
    titles,
    users,
)
from nooklet.store.youtube import sources as youtube_sources
from nooklet.store.youtube import tools, transcripts, videos
from nooklet.usenet.nzb import Nzb
from nooklet.usenet.placement.plan import PlacementPlan
from nooklet.usenet.transfer.posted_file import JOURNAL, TransferJournal
from nooklet.youtube.models import YouTubeDownload, YouTubeSource


def lanes(actor=Actor):
    is_real = actor.__module__.startswith("nooklet.") and hasattr(actor, "lane")
    found = {actor.lane.name: actor.lane} if is_real else {}
    return found | {name: lane for each in actor.__subclasses__() for name, lane in lanes(each).items()}


def read_all(db, vault, root, facts):
    everyone = users.all_users(db)
    found = {
        "users": everyone,
        "keys": [credentials.keys_of_user(db, user.id) for user in everyone],
        "login": credentials.find_login(db, facts["login"], facts["made_at"]),
        "link": credentials.link_user(db, "setup", facts["link"]),
        "audit": audit.newest(db),
        "settings": _settings(db, vault, everyone),
        "downloads": _downloads(db, vault),
        "requests": [_request(db, each, facts["made_at"]) for each in requests.open_requests(db)],
        "youtube": [_source(db, each) for user in everyone for each in _sources_of(db, user)],
        "messages": _messages(db, "messages"),
        "dead letters": [mailbox.count_dead_letters(db), _messages(db, "dead_letters")],
        "cleanup": [
            cleanup_rounds.load_settings(db),
            cleanup_rounds.last(db),
            cleanup_rounds.findings(db, 100, 0),
        ],
        "quarantine": quarantine.newest(db),
        "receipts": [read_receipt(each, RemovalReceipt) for each in sorted(root.glob("data/receipts/*"))],
        "quarantine receipts": [
            read_receipt(each, QuarantineReceipt)
            for each in sorted(root.glob("data/quarantine/*/receipt.json"))
        ],
        "journals": [
            [PlacementPlan.load(each.parent), list(TransferJournal(each).replay())]
            for each in sorted(root.glob(f"work/*/{JOURNAL}"))
        ],
        "traffic": quotas.total_traffic(db),
        "health": [health.watches(db), sorted(health.alarms(db))],
    }
    return json.loads(json.dumps(_plain(found)))


def losses(old, new, place=""):
    """Where `new` does not hold what `old` held. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{place}/{key} is gone" for key in old if key not in new]
        return gone + [
            each for key in old if key in new for each in losses(old[key], new[key], f"{place}/{key}")
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [each for at, value in enumerate(old) for each in losses(value, new[at], f"{place}/{at}")]
    return [] if old == new else [f"{place} was {old!r}, and is {new!r}"]


def _plain(value):
    if isinstance(value, msgspec.Struct):
        return _plain(msgspec.structs.asdict(value))
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(each) for key, each in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return msgspec.to_builtins(value, enc_hook=str)


def _settings(db, vault, everyone):
    return {
        "servers": config.load_servers(db, vault),
        "indexers": config.load_indexers(db, vault),
        "media servers": notifications.media_servers(db, vault),
        "notifications": [notifications.targets_of_user(db, vault, user.id) for user in everyone],
        "tmdb": config.load_tmdb_key(db, vault),
        "mylar": config.load_mylar(db, vault),
        "kuma": health.push_url(db, vault),
        "cookies": tools.load_cookies(db, vault),
        "preferences": config.load_preferences(db),
        "profiles": {each.name: each for each in config.load_profiles(db)},
        "destinations": {
            each.id: [each, media_files.last_scan(db, each.id)] for each in config.load_destinations(db)
        },
    }


def _downloads(db, vault):
    found = {}
    for each in downloads.queue(db) + downloads.history(db, downloads.HistoryFilter(None), limit=100):
        found[each.id] = record = {
            "row": _download_row(each),
            "binding": each.import_target,
            "finished": downloads.finished_files(db, each.id),
            "imported": imports.files_of_download(db, each.id),
        }
        if each.awaits_transfer:
            nzb = Nzb.unpack(downloads.compressed_nzb(db, vault, each.id))
            articles = " ".join(article for file in nzb.files for article in file.message_ids)
            record["articles"] = hashlib.sha256(articles.encode()).hexdigest()
            record["passwords"] = downloads.passwords(db, vault, each.id)
    return found


def _download_row(download):
    """Version 0.1.0 had fewer states, and a flag for removal."""
    is_past_transfer = download.awaits_import or download.imported_at
    state = "completed" if is_past_transfer else "queued" if download.state == "grabbing" else download.state
    return _plain(download) | {"state": state, "removing": download.removing}


def _request(db, request, now):
    holding = holdings.get(db, request.holding_id)
    title = titles.get(db, holding.title_id)
    asked = [source for (source,) in db.execute("SELECT DISTINCT source FROM indexer_calls ORDER BY 1")]
    return {
        "request": request,
        "holding": [holding, holdings.monitoring_overrides(db, holding.id)],
        "title": title,
        "files": media_files.of_title(db, title, holding.destination_id),
        "attempts": requests.attempts_of(db, request.id),
        "exclusions": requests.exclusions(db, request.id),
        "candidates": requests.candidates_page(db, request.id, None, limit=100, offset=0),
        "indexers": [
            [
                quotas.calls(db, each, "search", now),
                quotas.reported_limits(db, each, "search"),
                quotas.seen(db, each, "series"),
            ]
            for each in asked
        ],
    }


def _sources_of(db, user):
    return rows.select(db, YouTubeSource, "FROM youtube_sources WHERE user_id = ? ORDER BY id", (user.id,))


def _source(db, source):
    show = videos.find_show(db, source)
    return {
        "source": source,
        "categories": youtube_sources.categories(db, source.id),
        "show": show,
        "entries": videos.entries_of_source(db, source.id),
        "videos": {
            video_id: {
                "video": video,
                "number": videos.episode_number(db, show.id, video_id),
                "downloads": rows.select(
                    db, YouTubeDownload, "FROM youtube_downloads WHERE video_id = ?", (video_id,)
                ),
                "files": sorted(
                    videos.files_of_video(db, source.destination_id, video_id), key=lambda f: f.path
                ),
                "cues": transcripts.cues(db, video_id),
            }
            for video_id, video in videos.of_source(db, source.id).items()
        },
    }


def _messages(db, table):
    kinds = {(lane.name, kind.__name__): kind for lane in lanes().values() for kind in lane.accepts}
    found = {}
    for number, lane, kind, body in db.execute(f"SELECT id, lane, kind, body FROM {table}"):
        assert (lane, kind) in kinds, f"no lane named {lane} accepts the stored {kind}"
        found[f"{number} {kind}"] = codec.decode(body, kinds[lane, kind])
    return found
