import dataclasses
import json
import os
import tempfile
import threading
import time

import apsw
import pytest

from nooklet.library.cleanup import remover
from nooklet.library.cleanup.model import SeenFile
from nooklet.library.comics import contents
from nooklet.runtime import progress
from nooklet.runtime.faults import InfrastructureFault
from tests.support.comics import INFO, TAGGED, cb7, cbr, cbz, flipped, packed, pages
from tests.support.folders import files_in
from tests.support.rar4 import make_rar4

PAGES = pages()
COMIC = cbz(PAGES)
FIRST, SECOND, THIRD = PAGES

NESTED = b"<Page>" * 250 + b"<b/>" * 5000 + b"</Page>" * 250
NOTED = b"<ComicInfo><!-- by hand --><Series>Heron</Series></ComicInfo>"


def with_comment(text):
    with tempfile.NamedTemporaryFile("w") as comment:
        print(text, file=comment, flush=True)
        return cbr(PAGES, f"-z{comment.name}")


def alike(members):
    return cbr(PAGES | members), cbz(PAGES | members)


PROVEN = {
    "RAR4": lambda: (make_rar4("1", {f"Héron/{k}": v for k, v in PAGES.items()})["1.rar"], COMIC),
    "a recovery record, and junk after it": lambda: (cbr(PAGES, "-rr5") + b"junk", COMIC),
    "Deflate64": lambda: (
        packed("7zz", ".zip", PAGES | {"a.txt": bytes(999)}, "-mm=Deflate64"),
        cbz(PAGES | {"a.txt": bytes(999)}),
    ),
    "backslashes": lambda: (cbz({"a\\": b""} | {f"a\\{k}": v for k, v in PAGES.items()}), COMIC),
    "a RAR's comment that was kept": lambda: (with_comment("Size: 1"), cbz(PAGES, comment=b"Size: 1")),
    "a comment in ComicInfo.xml": lambda: alike({"ComicInfo.xml": NOTED}),
    "a name like a complaint": lambda: alike({"it is not RAR archive.txt": b"1"}),
    "the same bytes": lambda: (COMIC, COMIC),
    "a CBR that became a CBZ": lambda: (cbr({f"Heron 1/{k}": v for k, v in PAGES.items()}, "-s"), COMIC),
    "a CB7 that became a CBR": lambda: (cb7(PAGES | {"empty.txt": b""}), cbr(PAGES | {"empty.txt": b""})),
    "packed in another order": lambda: (COMIC, cbz(dict(reversed(PAGES.items())))),
    "tagged by the library": lambda: (COMIC, cbz(PAGES | {"ComicInfo.xml": INFO}, comment=b"{}")),
    "tagged further": lambda: (cbz(PAGES | {"ComicInfo.xml": INFO}), cbz(PAGES | {"ComicInfo.xml": TAGGED})),
}
UNPROVEN = {
    "another scan": (COMIC, cbz(pages(1)), "another scan"),
    "swapped pages": (COMIC, cbz(PAGES | {FIRST: PAGES[SECOND], SECOND: PAGES[FIRST]}), "another scan"),
    "a page fewer": (COMIC, cbz(pages(count=2)), "another version"),
    "a page more": (COMIC, cbz(pages(count=4)), "another version"),
    "renamed pages": (COMIC, cbz({f"p{name}": data for name, data in PAGES.items()}), "another version"),
    "a lost sidecar": (cbz(PAGES | {"scan.nfo": b"by"}), COMIC, "lacks scan.nfo"),
    "a changed sidecar": (
        cbz(PAGES | {"a.txt": b"1"}),
        cbz(PAGES | {"a.txt": b"2"}),
        "not kept all of a.txt",
    ),
    "a lost comment": (cbz(PAGES, comment=b"{}"), COMIC, "lacks the archive's comment"),
    "a RAR's lost comment": (with_comment("Scanned by"), COMIC, "lacks the archive's comment"),
    "lost tags": (
        cbz(PAGES | {"ComicInfo.xml": TAGGED}),
        cbz(PAGES | {"ComicInfo.xml": INFO}),
        "ComicInfo.xml",
    ),
    "tags too deep to compare": (
        cbz(PAGES | {"ComicInfo.xml": NESTED}),
        cbz(PAGES | {"ComicInfo.xml": NESTED + b"\n"}),
        "ComicInfo.xml",
    ),
    "a corrupt copy": (COMIC, flipped(COMIC), "cannot be read"),
}


def kept_because(dirs):
    before = files_in(dirs.downloads)
    finding = dirs.round()[0]
    assert (finding.outcome, files_in(dirs.downloads)) == ("kept", before)
    return finding.reason


@pytest.mark.parametrize("make", PROVEN.values(), ids=PROVEN)
def test_a_comic_whose_content_is_in_the_library_is_removed_with_a_receipt(dirs, make):
    source, copy = make()
    dirs.stock({"comics/Job/heron_1.cbr": source}, {"Heron/Heron 001.cbz": copy})

    [finding] = dirs.round()

    [receipt] = (json.loads(path.read_text()) for path in dirs.scope.receipts.iterdir())
    assert (finding.outcome, list(dirs.downloads.rglob("*"))) == ("removed", [dirs.downloads / "comics"])
    assert (receipt["source"], receipt["size"]) == (str(finding.file.path), len(source))
    assert receipt["library_copy"] == str(dirs.library / "Heron/Heron 001.cbz")


@pytest.mark.parametrize(("source", "copy", "why"), UNPROVEN.values(), ids=UNPROVEN)
def test_any_difference_keeps_a_comic(dirs, source, copy, why):
    dirs.stock({"1.cbz": source}, {"1.cbz": copy})

    assert why in kept_because(dirs)


def test_a_video_needs_the_same_bytes_and_what_is_beside_it_stays(dirs):
    kept = {"b/b.mkv": b"film two", "a/notes.txt": b"mine"}
    dirs.stock({"a/a.mkv": b"film one", **kept}, {"One.mkv": b"film one", "Two.mkv": b"film 2.0"})

    assert [finding.outcome for finding in dirs.round()] == ["removed", "kept"]
    assert files_in(dirs.downloads) == kept


def test_two_matches_are_ambiguous(dirs):
    dirs.stock({"1.cbz": COMIC}, {"a.cbz": COMIC, "b.cbr": cbr(PAGES)})

    assert "ambiguous" in kept_because(dirs)


@pytest.mark.parametrize("place", ["#recycle", ".Trash-1000", "@eaDir"])
def test_a_recycle_bin_proves_nothing(dirs, place):
    dirs.stock({"1.cbz": COMIC}, {f"{place}/1.cbz": COMIC})

    assert "may not be mounted" in kept_because(dirs)


def test_with_the_library_missing_nothing_is_touched(dirs):
    dirs.stock(stock := {"1.cbz": COMIC, "2.cbz": b""}, {"1.cbz": COMIC})
    found = dirs.check()
    dirs.library.rename(dirs.library.with_name("away"))

    assert [dirs.apply(finding).outcome for finding in found] == ["kept", "kept"]
    with pytest.raises(InfrastructureFault, match="may not be mounted"):
        dirs.check()
    assert files_in(dirs.downloads) == stock


@pytest.mark.parametrize("data", [COMIC, b"corrupt"])
@pytest.mark.parametrize("link", ["hard", "in the library", "a folder in the library", "in the downloads"])
def test_a_link_on_either_side_keeps_it(dirs, link, data):
    source, copy = dirs.downloads / "Job/1.cbz", dirs.library / "1.cbz"
    dirs.stock({"Job/1.cbz": data})
    if link == "hard":
        copy.hardlink_to(source)
    elif link == "in the library":
        copy.symlink_to(source)
    elif link == "a folder in the library":
        (dirs.library / "Heron").symlink_to(source.parent)
    else:
        source.symlink_to(source.rename(copy))

    assert ("another path" if link == "hard" else "symbolic link") in kept_because(dirs)


def test_a_linked_copy_elsewhere_is_no_proof(dirs, tmp_path):
    dirs.stock({"1.cbz": COMIC})
    (tmp_path / "elsewhere.cbz").write_bytes(COMIC)
    (dirs.library / "1.cbz").symlink_to(tmp_path / "elsewhere.cbz")

    assert "is a symbolic link" in kept_because(dirs)


@pytest.mark.parametrize("downloads", ["", "Heron"])
def test_downloads_inside_the_library_are_the_library(dirs, downloads):
    dirs.stock({}, {"Heron/1.cbz": COMIC, "Heron/2.cbz": b"", "Other/1.cbz": COMIC})
    dirs.scope = dataclasses.replace(dirs.scope, downloads=(dirs.library / downloads,))

    assert {finding.reason for finding in dirs.round()} == {
        "It lies inside a library, or inside Nooklet's work folder."
    }


def test_a_library_inside_the_downloads_is_left_out(dirs, tmp_path):
    dirs.stock({"1.cbz": COMIC}, {"1.cbz": COMIC, "2.cbz": b""})
    dirs.scope = dataclasses.replace(dirs.scope, downloads=(tmp_path,))

    assert [finding.outcome for finding in dirs.round()] == ["removed"]


def test_both_sides_must_have_settled(dirs):
    dirs.stock({"1.cbz": COMIC}, {"1.cbz": COMIC})
    dirs.scope, earlier = dataclasses.replace(dirs.scope, settle=60), (time.time() - 90,) * 2
    assert kept_because(dirs) == "It changed recently, and has not settled yet."
    os.utime(dirs.downloads / "1.cbz", earlier)
    assert "library" in kept_because(dirs)
    os.utime(dirs.library / "1.cbz", earlier)
    assert dirs.check()[0].outcome == "proven"

    dirs.scope = dataclasses.replace(dirs.scope, settles_from_arrival=True)
    assert "has not settled yet" in kept_because(dirs)


def test_it_stays_away_from_work_in_progress(dirs):
    dirs.stock({"Job/1.cbz": b"", "mylar_x7k2/2.cbz": b"", "z.cbz": b"", "z.cbz.aria2": b""})

    assert [finding.reason for finding in dirs.check(busy=[dirs.downloads / "Job"])] == [
        "Nooklet is still working on it.",
        "It lies in a folder in which Mylar does its post-processing.",
        "It is still being downloaded.",
    ]


def test_a_second_round_reads_no_archive_that_has_not_changed(dirs, monkeypatch):
    dirs.stock({"1.cbz": COMIC, "2.cbz": b""}, {"1.cbz": COMIC, "3.cbz": cbz(pages(count=4))})
    first = dirs.check()
    with monkeypatch.context() as blind:
        blind.setattr(contents.archives, "open_comic", None)
        assert dirs.check() == first

    was = (dirs.library / "1.cbz").stat()
    time.sleep(0.02)
    dirs.stock({}, {"1.cbz": flipped(COMIC)})
    os.utime(dirs.library / "1.cbz", ns=(was.st_atime_ns, was.st_mtime_ns))
    assert dirs.check()[0].outcome == "kept"


@pytest.mark.parametrize("damage", ["all of it", "its second page", "a value"])
def test_a_damaged_cache_is_made_anew(dirs, damage):
    dirs.stock({"1.cbz": COMIC}, {"1.cbz": COMIC})
    first, cache = dirs.check(), dirs.scope.state_dir / "cache.db"
    if damage == "a value":
        db = apsw.Connection(str(cache))
        db.execute("UPDATE readings SET value = x'c1'")
        db.close()
    else:
        cache.write_bytes(cache.read_bytes()[: 0 if damage == "all of it" else 4096] + b"junk" * 1024)

    assert dirs.check() == first


def test_a_link_that_leads_to_itself_does_not_end_the_round(dirs):
    dirs.stock({"1.cbz": COMIC}, {"1.cbz": COMIC})
    for link in (dirs.downloads / "loop", dirs.library / "loop", dirs.library / "loop.cbz"):
        link.symlink_to(link)

    assert [finding.outcome for finding in dirs.round()] == ["removed"]


def test_a_folder_that_may_not_be_read_is_reported(dirs, monkeypatch):
    def scandir(path, real=os.scandir):  # no mode keeps root out
        if str(path).endswith("Private"):
            raise PermissionError
        return real(path)

    dirs.stock({"Private/1.cbz": COMIC, "z.cbz": COMIC}, {"Private/1.cbz": COMIC, "1.cbz": COMIC})
    monkeypatch.setattr(os, "scandir", scandir)

    closed, other = dirs.check()

    assert (closed.reason, other.outcome) == ("Nooklet has no permission to read it.", "proven")


def test_a_date_in_the_future_does_not_keep_a_file_for_ever(dirs):
    dirs.stock({"1.cbz": b""})
    os.utime(dirs.downloads / "1.cbz", (4e9, 4e9))
    dirs.scope = dataclasses.replace(dirs.scope, settle=60)
    assert "has not settled yet" in kept_because(dirs)

    dirs.scope = dataclasses.replace(dirs.scope, settle=1e-6, began_at=time.time())
    assert dirs.round()[0].outcome == "quarantined"


@pytest.mark.parametrize("data", [COMIC, b"corrupt"], ids=["sound", "corrupt"])
def test_a_library_that_is_only_a_stale_view_of_the_downloads_loses_nothing(dirs, data):
    class Remembered(SeenFile):
        def is_unchanged(self):
            return True

    dirs.stock(stock := {"1.cbz": data}, stock)
    for folder in (dirs.downloads, dirs.library):
        os.utime(folder / "1.cbz", (1, 1))
    [finding] = dirs.check()
    dirs.library.rename(dirs.library.with_name("away"))
    dirs.library.symlink_to(dirs.downloads)

    outcome = dirs.apply(finding._replace(copy=Remembered(*finding.copy)))

    assert "reached by another path" in outcome.reason
    assert files_in(dirs.downloads) == stock


def test_a_round_waits_for_anothers_turn_to_end(dirs):
    dirs.stock({"1.cbz": COMIC}, {"1.cbz": COMIC})
    [finding], is_waiting = dirs.check(), threading.Event()

    def second_round():
        progress.current.set(progress.Relay(is_waiting.set))
        dirs.apply(finding)

    with remover._exclusive(dirs.scope):
        (second := threading.Thread(target=second_round)).start()
        assert is_waiting.wait(10)
        assert list(files_in(dirs.downloads)) == ["1.cbz"]
    second.join()

    assert files_in(dirs.downloads) == {}
