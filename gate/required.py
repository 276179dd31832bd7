"""Which tests the gate demands, in what order they run, and which it leaves out.

Each name is a folder, a file or a test under tests/, and has to match at least one test.
"""

REQUIRED = {
    "contracts": [f"contracts/test_{name}.py" for name in ("sabctools", "yt_dlp", "par2", "unrar", "7zz")],
    "dead-worker detection": [
        "actors/liveness",
        "test_supervisor.py",
        "runtime/test_link.py",
        "end_to_end/test_health.py::test_a_frozen_pool_is_unhealthy_and_then_replaced_and_its_download_finishes",
    ],
    "timeouts": [
        "actors/test_bound_import.py::test_ffprobe_has_a_deadline_and_its_own_failure_is_not_the_releases",
        "actors/test_grabber.py::test_a_server_that_is_down_or_silent_is_waited_for",
        "actors/test_notifier.py::test_a_silent_service_is_given_up",
        "actors/test_probing.py::test_a_probe_has_a_deadline",
        "actors/test_scanner.py::test_a_drive_that_never_answers_holds_up_nothing_else",
        "actors/youtube/test_runner.py::test_a_stalled_transfer_is_ended",
        "services/test_catalogue_calls.py::test_silence_ends_in_a_fault",
        "services/test_newznab.py::test_a_silent_indexer_is_given_up",
        "usenet/finishing/test_unpacking.py::test_a_tool_that_falls_silent_is_stopped",
        "usenet/nntp/test_pool.py::test_an_idle_connection_takes_over_from_a_stalled_one",
    ],
    "crash recovery": [
        "runtime/test_database.py",
        "runtime/test_mailboxes.py",
        "usenet/transfer/test_resuming.py",
        "library/test_files.py",
        "end_to_end/test_crashes.py",
    ],
    "cleanup safety": [
        "library/cleanup/test_removing.py",
        "library/cleanup/test_quarantining.py",
        "library/cleanup/test_any_moment.py",
        "actors/test_janitor.py",
        "end_to_end/test_cleanup.py",
    ],
    "backups and upgrades": [
        "store/test_backups.py",
        "store/test_upgrading.py",
        "end_to_end/test_backups.py",
    ],
    "released data": ["released/test_stored_data.py", "store/test_opening.py"],
    "released interface": ["released/test_interface.py", "released/test_comparing.py"],
}
NAMES = [name for names in REQUIRED.values() for name in names]
REST = "the rest"
GROUPS = [*REQUIRED, REST]

LEFT_OUT = {
    "browser": "needs Chromium",
    "end_to_end/test_inn.py": "needs INN",
    "youtube/test_real_youtube.py": "needs the internet",
    "gate": "is about the checkout",
    "image": "is about the checkout",
    "scripts": "is about the checkout",
}
# sabyenc3, which these compare with, has no wheel past Python 3.11.
NEED_SABYENC = ["demo/test_spool.py", "usenet/nntp/test_articles.py"]


def covers(name: str, test: str) -> bool:
    """`test` is a pytest node id."""
    return f"{test}/".startswith(tuple(f"tests/{name}{joint}" for joint in ("/", "::", "[")))


def group_of(test: str) -> str:
    groups = (group for group, names in REQUIRED.items() if any(covers(name, test) for name in names))
    return next(groups, REST)


def place(test: str) -> tuple[bool, bool, int]:
    """Required tests come first, and of those the slow ones last, so that a block comes soon."""
    number = next((number for number, name in enumerate(NAMES) if covers(name, test)), None)
    return (True, False, 0) if number is None else (False, covers("end_to_end", test), number)
