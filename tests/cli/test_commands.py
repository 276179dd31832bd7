import os
import re
import shutil
import socket
import subprocess

import pytest
from click.testing import CliRunner

from nooklet.cli.commands import main
from nooklet.runtime.markers import MARKER
from tests.support.archives import make_rar
from tests.support.daemon import NOOKLET, run_nooklet
from tests.support.folders import files_in
from tests.support.world import wait_for

PLACE = "Heron Lake (2020)/Heron Lake (2020).mkv"


def saved(world, release):
    (path := world.root / f"{release.name}.nzb").write_bytes(release.nzb)
    return path


def get(world, nzb, *options):
    return run_nooklet("get", nzb, "--to", world.library, *options, environment=world.environment)


def is_one_sentence(result, said):
    return said in result.stderr and len(result.stderr.strip().splitlines()) == 1 and not result.stdout


def test_get_leaves_the_named_film_and_nothing_else_even_beside_the_daemon(world, daemon):
    film = world.film(par2=True)
    world.provider.missing.add(film.ids[4])
    daemon.start()
    (world.library / MARKER).unlink()  # the daemon's
    result = get(world, saved(world, film))

    assert (result.returncode, result.stdout) == (0, f"{world.library / PLACE}\n")
    assert files_in(world.library) == {PLACE: film.content}
    assert [path.name for path in world.library.iterdir()] == ["Heron Lake (2020)"]


def test_get_can_keep_the_posted_names(world):
    release = world.post("Odds", {"a.mkv": b"video", "a.nfo": b"notes"})

    assert get(world, saved(world, release), "--as-posted").returncode == 0
    assert files_in(world.library) == {"Odds/a.mkv": b"video", "Odds/a.nfo": b"notes"}


def test_get_resumes_after_an_interruption(world):
    film = world.film()
    world.provider.hold.update(film.ids[10:])
    command = [*NOOKLET, "get", saved(world, film), "--to", world.library]
    with subprocess.Popen(command, env=os.environ | world.environment) as first:
        wait_for(lambda: any(map(world.is_asked_for, film.ids[1:])))  # so the first is written
        first.terminate()
    assert first.returncode == 143
    world.provider.hold.clear()

    assert get(world, command[-3]).returncode == 0
    assert files_in(world.library) == {PLACE: film.content}
    assert world.provider.served.count(film.ids[0]) == 1


def test_get_keeps_a_download_that_it_cannot_place_until_it_can(world):
    film, theirs = world.film(), world.library / PLACE
    theirs.parent.mkdir()
    theirs.write_bytes(b"a home video")
    refused = get(world, saved(world, film))
    assert (refused.returncode, is_one_sentence(refused, "never overwrites")) == (3, True)

    theirs.unlink()
    assert get(world, saved(world, film)).returncode == 0
    assert files_in(world.library) == {PLACE: film.content}
    assert sorted(world.provider.served) == sorted(film.ids)


def test_get_takes_a_forgotten_password_without_fetching_again(world):
    film = world.film(pack=lambda files: make_rar("film", files, password="sesame", level=3))
    refused = get(world, saved(world, film))
    assert (refused.returncode, is_one_sentence(refused, "needs a password")) == (1, True)

    assert get(world, saved(world, film), "--password", "sesame", "--as-posted").returncode == 0
    assert files_in(world.library) == {f"{film.name}/{film.name}.mkv": film.content}
    assert sorted(world.provider.served) == sorted(film.ids)


def test_get_starts_afresh_when_its_hidden_folder_was_deleted(world):
    film, theirs = world.film(), world.library / PLACE
    theirs.parent.mkdir()
    theirs.write_bytes(b"a home video")
    assert get(world, saved(world, film)).returncode == 3
    shutil.rmtree(world.library)

    assert get(world, saved(world, film)).returncode == 0
    assert files_in(world.library) == {PLACE: film.content}


def test_get_takes_a_file_name_that_is_not_utf8(world):
    film = world.film()
    film.name = os.fsdecode(b"H\xe9ron.Lake.2020.1080p")

    assert get(world, saved(world, film)).returncode == 0
    assert list(files_in(world.library).values()) == [film.content]


@pytest.mark.parametrize(
    ("trouble", "code", "said"),
    [
        ("no file", 1, "Cannot read"),
        ("not an NZB", 1, "not an NZB"),
        ("a hole", 1, "incomplete"),
        ("no server", 3, "No news server"),
        ("wrong login", 3, "refused the login"),
        ("unwritable", 3, "Cannot write"),
        ("unreachable", 4, "Cannot reach the news server"),
    ],
)
def test_get_explains_a_fault_in_one_sentence_and_leaves_no_litter(world, trouble, code, said):
    film = world.film()
    nzb = saved(world, film)
    match trouble:
        case "no file":
            nzb.unlink()
        case "not an NZB":
            nzb.write_text("Dear diary")
        case "a hole":
            world.provider.missing.add(film.ids[2])
        case "no server":
            world.environment["NOOKLET_USENET_SERVERS"] = ""
        case "wrong login":
            world.provider.password = "changed"
        case "unwritable":
            world.library.rmdir()
            world.library.touch()
        case "unreachable":
            world.provider.go_down()
    result = get(world, nzb)

    assert result.returncode == code
    assert is_one_sentence(result, said), result.stderr
    assert list(world.library.rglob("*")) == []


def test_doctor_passes_a_sound_set_up(world):
    result = run_nooklet("doctor", environment=world.environment)

    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "All is well.")


def test_doctor_says_how_to_fix_each_fault(world):
    world.provider.password = "changed"
    world.work.touch()
    world.library.rmdir()
    result = run_nooklet("doctor", environment=world.environment | {"PATH": str(world.root)})

    assert result.returncode == 1
    for said in (
        "refused the login",
        "percent-encode",
        "DOWNLOAD_ENGINE_WORK_DIR",
        "Mount",
        "package is 7zip",
        "ffmpeg is not on the PATH",
        "It is the packaged one",
        "yt-dlp's JavaScript runtime, is at",  # although it is not on the PATH
    ):
        assert said in result.stdout
    assert not world.library.exists()


@pytest.mark.parametrize("shut", ["drive", "drive/media"])
def test_doctor_names_a_media_folder_that_cannot_be_entered_once(world, shut):
    (root := world.root / "drive/media").mkdir(parents=True)
    folders = {
        "APPROVED_MEDIA_ROOTS": root,
        "NOOKLET_MOVIES_DIR": root / "Movies",
        "NOOKLET_TV_DIR": root / "TV",
        "NOOKLET_YOUTUBE_DIR": root / "YouTube",
    }
    bound_by_modes = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    (world.root / shut).chmod(0o600)
    result = subprocess.run(
        [*bound_by_modes, *NOOKLET, "doctor"],
        env=os.environ | world.environment | folders,
        capture_output=True,
        text=True,
    )
    (world.root / shut).chmod(0o700)

    assert f"Cannot enter the media folder {root}: permission denied." in result.stdout
    assert "each folder above it" in result.stdout
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "1 to fix.")


def test_the_help_gives_each_command_a_whole_sentence():
    listed = CliRunner().invoke(main, "--help", terminal_width=78).output.partition("Commands:")[2]
    assert "migrate-layout" in listed
    assert "..." not in listed


def test_serve_explains_a_taken_port_and_a_taken_data_folder(world, daemon):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        bind = {"NOOKLET_BIND": f"127.0.0.1:{taken.getsockname()[1]}"}
        assert is_one_sentence(run_nooklet("serve", environment=world.environment | bind), "already in use")
    daemon.start()
    assert is_one_sentence(run_nooklet("serve", environment=world.environment), "Another Nooklet")


def test_the_demo_fills_a_library_and_cleans_up(tmp_path):
    with socket.socket() as deaf_proxy:
        deaf_proxy.bind(("127.0.0.1", 0))
        proxy = {"http_proxy": f"http://127.0.0.1:{deaf_proxy.getsockname()[1]}", "no_proxy": ""}
        result = run_nooklet("demo", "--check", environment={"TMPDIR": str(tmp_path)} | proxy)

    assert result.returncode == 0, result.stderr
    assert "The Lantern Ferry (2024) - S01E03 - The Fog Bell.mkv" in result.stdout
    assert re.search(r"S01E03.2160p.WEB.x264-FAKE: .*3 min", result.stdout)
    assert "All 10 files match what was posted" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_the_umask_variable_sets_the_rights_of_what_is_imported(world):
    world.environment["NOOKLET_UMASK"] = "007"
    assert get(world, saved(world, world.film())).returncode == 0
    film = world.library / PLACE
    assert [path.stat().st_mode & 0o777 for path in (film.parent, film)] == [0o770, 0o660]


@pytest.mark.parametrize("typed", ["775", "u=rwx"])
def test_a_mode_given_as_a_umask_is_refused(typed):
    refused = run_nooklet("doctor", environment={"NOOKLET_UMASK": typed})
    assert (refused.returncode, is_one_sentence(refused, "NOOKLET_UMASK must be")) == (3, True)
