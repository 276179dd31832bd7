"""Each check can fail."""

import json
import subprocess
import time

import pytest

from nooklet.store.connection import open_store
from nooklet.store.data_folder import DATABASE_FILE, connect
from tests.support.comics import put
from tests.torture import checks
from tests.torture.drives import Refusing
from tests.torture.jobs import Job, digest
from tests.torture.rig import Places

FILM, REMOVED, TORN = "library/Movies/Film.mkv", "work/inbox/film.mkv", "work/inbox/torn.cbz"
JOBS = [
    Job("film", "Film", "", {}, "requests", "succeeded", {FILM: digest(b"film")}, id=1),
    Job("janitor", "Inbox", "", removed={REMOVED: digest(b"film")}, quarantined={TORN: digest(b"torn")}),
]
REQUEST = """INSERT INTO requests (holding_id, user_id, kind, state, is_automatic, created_at, closed_at)
    VALUES (1, 1, 'movie', {}, 0, 0, {})"""


def run(places, sql):
    with connect(places.data / DATABASE_FILE) as db:
        db.pragma("foreign_keys", False)
        db.execute(sql)


@pytest.fixture
def places(tmp_path):
    """As a sound run leaves them."""

    def receipt(source, content):
        return json.dumps({"source": str(tmp_path / source), "sha256": digest(content)}).encode()

    places = Places(tmp_path)
    with open_store(places.data, time.time):
        run(places, REQUEST.format("'succeeded'", 1))
    put(tmp_path, {FILM: b"film", "data/receipts/1.json": receipt(REMOVED, b"film")})
    put(places.data / "quarantine/1", {"torn.cbz": b"torn", "receipt.json": receipt(TORN, b"torn")})
    assert checks.complaints(places, JOBS) == []
    return places


@pytest.mark.parametrize(
    ("path", "content", "words"),
    [
        (FILM, None, "is missing"),
        (FILM, b"flim", "wrong hash"),
        ("library/Movies/Film (2).mkv", b"film", "should not be there"),
        ("library/Movies/.nooklet-1.part", b"fi", "should not be there"),
        ("work/finished/Film/Film.mkv", b"film", "should not be there"),
        ("data/receipts/1.json", None, "no receipt"),
        ("data/receipts/2.json", b'{"source": "/other.mkv", "sha256": "0"}', "wrong or a second receipt"),
        ("data/quarantine/1/torn.cbz", b"to", "not whole in quarantine"),
        ("data/quarantine/2/.partial", b"to", "left behind"),
        ("data/janitor/note.json", b"{}", "left behind"),
        ("work/incomplete/job/journal", b"", "left behind"),
        ("work/youtube/incomplete/yt-1/video.mp4", b"", "left behind"),
        ("tmp/anything", b"", "left behind"),
    ],
)
def test_a_wrong_file_is_noticed(places, path, content, words):
    (places.root / path).unlink() if content is None else put(places.root, {path: content})

    [complaint] = checks.complaints(places, JOBS)
    assert words in complaint


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("DELETE FROM requests", "is not over"),
        ("UPDATE requests SET state = 'cancelled'", "should be succeeded"),
        (REQUEST.format("'blocked'", "NULL"), "still blocked"),
        ("INSERT INTO dead_letters VALUES (1, 'lane', 'Kind', x'', NULL, 5, 'Killed.', 0)", "dead letter"),
        (
            "INSERT INTO messages (lane, kind, body, due_at, claim) VALUES ('a', 'B', x'', 0, 'c')",
            "claimed",
        ),
        ("INSERT INTO messages (lane, kind, body, due_at) VALUES ('a', 'B', x'', 0)", "to be handled"),
        ("INSERT INTO messages (lane, kind, body, due_at) VALUES ('a', 'B', x'', 9e9)", "too long"),
        ("INSERT INTO library_files VALUES (1, 1, 'job', 'from', 'to', 1, NULL)", "to be placed"),
    ],
)
def test_a_wrong_row_is_noticed(places, sql, words):
    run(places, sql)

    [complaint] = checks.complaints(places, JOBS)
    assert words in complaint


def test_a_file_on_a_bare_mount_point_is_noticed(tmp_path):
    drives = Refusing(tmp_path)
    put(tmp_path / "work", {"before": b""})
    drives.take_away("work")
    put(tmp_path / "work", {"meanwhile": b""})
    drives.bring_back("work")

    assert list(checks.bare_mount_points(drives)) == [
        f"{tmp_path}/work/meanwhile was written on a bare mount point"
    ]
    assert [path.name for path in (tmp_path / "work").iterdir()] == ["before"]


def test_a_stray_process_is_noticed(places):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=places.library) as stray:
        assert checks.complaints(places, JOBS) == [f"The process {stray.pid} is left behind"]
