import pytest

from tests.support.comics import CleanupDirs, cbr, cbz, flipped, pages
from tests.support.daemon import run_nooklet
from tests.support.folders import files_in


@pytest.fixture
def dirs(tmp_path):
    dirs = CleanupDirs(tmp_path)
    sources = {"a.cbr": cbr(pages()), "b.cbz": flipped(cbz(pages())), "c.cbz": cbz(pages(count=2))}
    dirs.stock(sources, {"Heron 1.cbz": cbz(pages())})
    return dirs


def cleanup(dirs, *options):
    folders = ("--downloads", "downloads", "--library", "library")
    environment = {"NOOKLET_DATA_DIR": str(dirs.data)}
    return run_nooklet("cleanup", *folders, *options, environment=environment, cwd=dirs.data.parent)


def test_it_reports_until_it_is_told_to_apply(dirs):
    before = files_in(dirs.downloads)

    assert cleanup(dirs, "--apply").stdout.endswith("\nKept 3.\n")
    report = cleanup(dirs, "--settle", "0")

    assert (report.returncode, files_in(dirs.downloads)) == (0, before)
    assert report.stdout.splitlines() == [
        f"would remove: {dirs.downloads}/a.cbr",
        f"  Its content is in the library as {dirs.library}/Heron 1.cbz.",
        f"would quarantine: {dirs.downloads}/b.cbz",
        "  Its contents fail their checksum.",
        f"kept: {dirs.downloads}/c.cbz",
        "  It is not in the library.",
        "",
        "Would remove 1, would quarantine 1, kept 1. Nothing was changed: add --apply to do this.",
    ]

    assert cleanup(dirs, "--settle", "0", "--apply").stdout.endswith("\nRemoved 1, quarantined 1, kept 1.\n")
    assert list(files_in(dirs.downloads)) == ["c.cbz"]


def test_a_missing_library_is_an_error(dirs):
    dirs.library.rename(dirs.library.with_name("away"))

    result = cleanup(dirs, "--settle", "0", "--apply")

    assert (result.returncode, len(files_in(dirs.downloads))) == (4, 3)
    assert f"{dirs.library} is missing" in result.stderr
