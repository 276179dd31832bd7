"""Each table has one owner: the only package whose code writes it, by itself or through the store."""

import ast
import collections
import functools

import apsw
import apsw.ext
import pytest

from nooklet.store import integrity
from tests.support.source import MODULES, is_in, references

OWNERS = {
    "actors.accounts": "users logins one_time_links api_keys",
    "actors.catalogue": "titles episodes",
    "actors.checklist": "verifications",
    "actors.drive_monitor": "folder_markers",
    "actors.importer": "import_plans restore_plans reviews library_files",
    "actors.indexer_search": "indexer_calls indexer_feeds indexer_limits",
    "actors.janitor": "quarantine quarantine_drives last_round round_findings",
    "actors.liveness": "health_alarms health_watches",
    "actors.mylar": "mylar_calls",
    "actors.notifier": "notification_targets media_servers pending_notifications pending_scans",
    "actors.queue": "downloads download_sources finished_files queue_pauses server_traffic",
    "actors.requests": "requests holdings monitoring attempts candidates exclusions blocklist",
    "actors.scanner": "media_files media_folders library_scans",
    "actors.youtube": """youtube_categories youtube_cookies youtube_cooling youtube_downloads youtube_entries
        youtube_files youtube_numbers youtube_shows youtube_sources youtube_speech youtube_transcripts
        youtube_videos ytdlp_update""",
    "runtime": "messages dead_letters clock clock_gaps",
    "web": "servers indexers destinations profiles preferences catalogue_keys mylar kuma",
}
OWNER_OF = {table: owner for owner, tables in OWNERS.items() for table in tables.split()}
# The pruner deletes old rows, a jump of the clock moves stored times, and the others run before any actor.
ACROSS_TABLES = ("store.pruning", "store.stored_times", "store.backups", "store.migrations")
_WRITES = (apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE, apsw.SQLITE_DELETE)


@pytest.fixture(scope="module")
def writers(collected):
    """For each table, the modules outside the store that write it."""
    db, collector, _ = collected
    direct = collections.defaultdict(set)
    for function, statement in collector.statements:
        name = function if is_in(function, "runtime", "actors", "web", "cli") else f"store.{function}"
        direct[name] |= _written_by(db, statement)
    in_store = {
        f"{module}.{node.name}": references(node, module) - {f"{module}.{node.name}"}
        for module, tree in MODULES.items()
        if is_in(module, "store") and not is_in(module, *ACROSS_TABLES)
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
    }

    @functools.cache
    def through(function):
        return direct[function].union(*(through(each) for each in in_store[function] & in_store.keys()))

    found = collections.defaultdict(set)
    for module, tree in MODULES.items():
        if not is_in(module, "store"):
            own = (tables for name, tables in direct.items() if name.rpartition(".")[0] == module)
            for table in set().union(*own, *map(through, references(tree, module) & in_store.keys())):
                found[table].add(module)
    return found


def _written_by(db, statement):
    """SQLite names the statement's own table first, and then those that its foreign keys cascade to."""
    actions = apsw.ext.query_info(db, statement, actions=True).actions
    return set([each.table_name for each in actions if each.action in _WRITES][:1])


def test_every_table_has_an_owner(collected):
    assert set(integrity.tables(collected[0])) == {*OWNER_OF, "audit"}


def test_only_its_owner_writes_a_table(writers):
    assert [table for table, owner in OWNER_OF.items() if not writers[table]] == []
    strangers = {
        (table, module)
        for table, owner in OWNER_OF.items()
        for module in writers[table]
        if not is_in(module, owner)
    }
    assert sorted(strangers) == []


def test_the_audit_trail_is_only_appended_to(collected):
    db, collector, _ = collected
    changes = {
        (function, statement.split()[0])
        for function, statement in collector.statements
        if _written_by(db, statement) == {"audit"}
    }
    assert changes == {("audit.record", "INSERT"), ("pruning.audit_trail", "DELETE")}
