import shutil
import tempfile
from pathlib import Path

import pytest

from nooklet.library.files import TargetTaken, delete_files
from nooklet.library.importing import decisions, identification, plans
from nooklet.library.importing.identification import ExistingFiles, ImportJob, ImportPolicy
from nooklet.library.importing.plans import FileMove, import_file
from nooklet.library.naming import LibraryRoots
from nooklet.releases.qualities import Profile
from nooklet.runtime import codec
from nooklet.runtime.faults import ConfigurationFault, ContentFault, InfrastructureFault

VIDEO = "Night Train (2019)/Night Train (2019).mkv"
SUBTITLE = "Night Train (2019)/Night Train (2019).en.srt"
IMPORTED = {VIDEO: "the whole film", SUBTITLE: "words"}


def fill(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def finished(tmp_path):
    texts = {"nt.mkv": "the whole film", "Subs/English.srt": "words", "Sample/nt.mkv": "bit", "nt.nfo": "hi"}
    return fill(tmp_path / "job", texts)


@pytest.fixture
def library():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (Path(folder) / "media").mkdir()
        yield Path(folder) / "media"


def plan(finished, library):
    job = ImportJob(
        id="job",
        name="Night.Train.2019.1080p",
        folder=finished,
        user_id=1,
        now=0,
        policy=ImportPolicy.ASK,
        roots=LibraryRoots(library, library, library),
        approved_roots=[library],
        profile=Profile(name="Any"),
    )
    found = identification.identify(inside := identification.inspect(job), ())
    pairs = [plans.with_existing(job, video, ExistingFiles(library)) for video in found.videos]
    return plans.plan_import(inside, decisions.decide(job, pairs), found.others).placements


def test_a_stored_plan_can_be_repeated_from_the_start_at_any_point(finished, library):
    stored = codec.encode(plan(finished, library))
    assert contents(library) == {}
    import_file(codec.decode(stored, list[FileMove])[0], finished, [library])
    for _ in range(2):
        for placement in codec.decode(stored, list[FileMove]):
            import_file(placement, finished, [library])
        delete_files(finished, ["nt.mkv", "Subs/English.srt", "Sample/nt.mkv", "nt.nfo"])
        assert contents(library) == IMPORTED
        assert not finished.exists()


def test_a_film_that_is_already_owned_counts_as_imported(finished, library):
    fill(library, IMPORTED)
    for placement in plan(finished, library):
        import_file(placement, finished, [library])
    assert contents(library) == IMPORTED
    assert not (finished / "nt.mkv").exists()


def test_a_persons_subtitles_keep_their_name(finished, library):
    fill(library, {SUBTITLE: "mine"})
    assert plan(finished, library)[1].target.endswith("Night Train (2019).en.2.srt")


@pytest.mark.parametrize("obstacle", [f"{VIDEO}/a.txt", "Night Train (2019)"])
def test_a_conflict_is_found_before_anything_moves(finished, library, obstacle):
    fill(library, {obstacle: "mine"})
    with pytest.raises(TargetTaken, match="Night Train"):
        plan(finished, library)


def test_a_library_folder_that_links_elsewhere_is_refused(finished, library, tmp_path):
    video = plan(finished, library)[0]
    (tmp_path / "elsewhere").mkdir()
    (library / "Night Train (2019)").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(ConfigurationFault, match="outside the approved"):
        import_file(video, finished, [library])
    with pytest.raises(ConfigurationFault, match="outside the approved"):
        plan(finished, library)
    assert contents(tmp_path / "elsewhere") == {}


def test_a_source_that_links_out_of_the_job_is_refused(finished, library, tmp_path):
    subtitle = plan(finished, library)[1]
    (finished / "Subs").rename(tmp_path / "private")
    (finished / "Subs").symlink_to(tmp_path / "private")
    with pytest.raises(ContentFault, match="outside the job's folder"):
        import_file(subtitle, finished, [library])
    with pytest.raises(ContentFault, match="not a regular file"):
        plan(finished, library)


def test_an_unmounted_drive_is_not_filled_in(finished, library):
    video = plan(finished, library)[0]
    library.rmdir()
    with pytest.raises(InfrastructureFault, match="may not be mounted"):
        import_file(video, finished, [library.parent, library])
    assert not library.exists()


def test_a_lost_or_changed_source_is_not_reported_as_imported(finished, library):
    video = plan(finished, library)[0]
    fill(finished, {"nt.mkv": "cut"})
    with pytest.raises(ContentFault, match="size has changed"):
        import_file(video, finished, [library])
    (finished / "nt.mkv").unlink()
    fill(library, {VIDEO: "another"})
    with pytest.raises(InfrastructureFault, match="it is gone"):
        import_file(video, finished, [library])


def test_a_missing_or_empty_job_is_a_fault(finished, library):
    shutil.rmtree(finished)
    with pytest.raises(InfrastructureFault, match="no such file"):
        plan(finished, library)
    finished.mkdir()
    with pytest.raises(ContentFault, match="nothing to import"):
        plan(finished, library)


@pytest.mark.parametrize("name", ["film.mkv", "The.Sample.2019.1080p.mkv", "The.Sample.mkv", "Sample/a.txt"])
def test_a_file_that_the_download_did_not_bring_stays_in_its_folder(tmp_path, name):
    delete_files(fill(tmp_path / "job", {name: "precious", "a.nfo": "hi"}), ["a.nfo"])
    assert contents(tmp_path / "job") == {name: "precious"}


def test_discarding_follows_no_link(tmp_path):
    mine = fill(tmp_path / "mine", {"film.nfo": "my notes"})
    (fill(tmp_path / "job", {"a.nfo": "hi"}) / "link").symlink_to(mine)
    delete_files(tmp_path / "job", ["a.nfo", "link", "link/film.nfo"])
    delete_files(tmp_path / "job" / "link", ["film.nfo"])
    assert contents(mine) == {"film.nfo": "my notes"}
