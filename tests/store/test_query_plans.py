"""No statement reads all of a table that grows. Without statistics, SQLite plans alike at any size."""

import re

import apsw.ext

SMALL = {
    # Settings, and what there is one of for each of them.
    *["destinations", "indexers", "media_servers", "mylar", "kuma", "preferences", "profiles", "servers"],
    *["youtube_cookies", "youtube_cooling", "ytdlp_update", "last_round", "health_alarms", "health_watches"],
    *["folder_markers", "clock", "clock_gaps"],
    # People, and the few things that each has.
    *["users", "api_keys", "logins", "notification_targets", "one_time_links", "queue_pauses"],
    "server_traffic",  # a row for each account and day, until the pruner sums them up
    "round_findings",  # of the last round only
    *["messages", "import_plans", "restore_plans"],  # one goes when it is handled
}
# Partial indexes, which a row leaves when its work is done.
OPEN_WORK = {
    "downloads_open",
    "downloads_bound",
    "downloads_removing",
    "downloads_keeping_turn",
    "requests_open",
    "youtube_downloads_open",
}
# The functions whose plans look like a scan, by why each may.
EXCUSED = {
    "It stops after a few entries of an index": """
        audit.latest_id downloads.last_closed holdings.any_in requests.current_versions
        quotas.count_call youtube.videos.sample_found_paths youtube.videos.sample_paths""",
    "The System page names each lane's last error, and every one of these rows is a bug": """
        runtime.mailbox.last_errors""",
    "It reads one page of a list, in the order of an index": """
        audit.newest downloads.history mylar_calls.newest quarantine.newest
        runtime.mailbox.dead_letters""",
    "The answer has the total of a list, or of a search for any part of a name": """
        audit.count downloads.count_history downloads.totals_since holdings.page library_listing.page
        media_files.totals mylar_calls.count quarantine.totals requests.page
        runtime.mailbox.count_dead_letters
        youtube.browsing.categories youtube.browsing.downloads youtube.browsing.entries
        youtube.browsing.sources""",
    "A person reads the blocklist with its total, or clears it": "blocklist.clear blocklist.page",
    "A person's search by text compares its results with every blocked name": "blocklist.named",
    "A person marks a found file whose folder names no title for sure": "titles.of_kind",
    "It runs once after an upgrade, or when the clock is set": "stored_times.last_seen stored_times.update",
    "Adding a source counts them, up to their limit": "youtube.sources.count",
    "It reads the ids of one user's sources, or of the videos that YouTube withholds": """
        youtube.browsing.entry_status youtube.browsing.status_counts youtube.transcripts.search""",
    "It reads a row for each title, show or source of a destination, beside slow work on its disk": """
        media_files.sample_files youtube.videos.ensure_show youtube.sources.in_destination""",
    "Its job is with all of them: a scan, a round, a look at the feeds, the day's pruning": """
        holdings.monitored media_files.known pruning.unused_videos quarantine.places quarantine.settled_ids
        media_files.read_by_another_version
        media_files.mounts quarantine.unfinished_deletions quarantine.unmeasured_items
        quarantine.drive_usage""",
    "A person removes a user or a destination, or brings a whole destination in": """
        media_files.clear media_files.invalidate
        config.remove_destination holdings.ids_of youtube.sources.delete_of_user
        youtube.videos.ids_in_destination youtube.videos.misplaced
        youtube.videos.video_paths""",
}
# A search by these alone may still meet every row.
_WIDE = re.compile(r"((user_id|destination_id)=\?( AND |$))*(closed_at>\?)?")


def wide_reads(db, statement):
    """The steps of its plan that may read a whole table, each with that table."""
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")}
    aliases = {alias: name for name, alias in re.findall(r"(\w+) AS (\w+)", statement) if name in tables}
    for step in _steps(apsw.ext.query_info(db, statement, explain_query_plan=True).query_plan):
        if found := re.match(r"(SCAN|SEARCH) (\w+)(?:.*? INDEX (\w+))?[^(]*(?:\((.*)\))?", step):
            how, name, index, terms = found.groups()
            is_wide = how == "SCAN" or "AUTOMATIC" in step or _WIDE.fullmatch(terms or "")
            table = aliases.get(name, name)
            if is_wide and table in tables - SMALL and index not in OPEN_WORK and "VIRTUAL" not in step:
                yield step


def _steps(plan):
    return [plan.detail, *(step for part in plan.sub or () for step in _steps(part))] if plan else []


def test_every_statement_in_the_source_is_collected(collected):
    _, collector, sites = collected
    assert sorted(sites - collector.reached) == []


def test_no_statement_reads_all_of_a_growing_table(collected):
    db, collector, _ = collected
    found = {(who, step) for who, statement in collector.statements for step in wide_reads(db, statement)}
    excused = {name for names in EXCUSED.values() for name in names.split()}
    assert sorted((who, step) for who, step in found if who not in excused) == []
    assert excused == {who for who, _ in found}, "an excuse is no longer needed"


def test_a_missing_index_is_noticed(collected):
    db, statement = collected[0], "SELECT 1 FROM attempts AS tried WHERE {} = ?"
    assert list(wide_reads(db, statement.format("request_id"))) == []
    assert list(wide_reads(db, statement.format("indexer"))) == ["SCAN tried"]
