import hashlib
import shutil
import subprocess

import pytest
import sabctools
from lxml import etree

from nooklet.demo.releases import build_releases
from nooklet.demo.spool import Spool
from nooklet.runtime.faults import ConfigurationFault


def download(release, spool, folder):
    """Write every article that the provider has at its offset."""
    folder.mkdir()
    for segment in etree.fromstring(release.nzb).iter("{*}segment"):
        if segment.text in release.missing:
            continue
        reply = b"222 0 <id>\r\n" + spool.wire(segment.text)
        decoder = sabctools.Decoder(len(reply))
        memoryview(decoder)[: len(reply)] = reply
        decoder.process(len(reply))
        article = next(decoder)
        with sabctools.FileWriter(folder / article.file_name) as file:
            file.write(article.data, article.part_begin)


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, input="", capture_output=True, text=True, check=True)


def payload(folder):
    files = [*folder.glob("*.mkv"), *folder.glob("*.srt")]
    return {hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


def test_the_standard_tools_turn_each_release_into_the_playable_files_it_promises(tmp_path):
    spool = Spool(tmp_path / "spool")
    releases = build_releases(spool, tmp_path / "scratch [1]")
    ready_as_posted = []

    for release in releases:
        folder = tmp_path / release.name
        download(release, spool, folder)
        promised = set(release.expected.values())
        ready_as_posted.append(payload(folder) == promised)
        run("par2", "repair", min(folder.glob("*.par2")), *folder.iterdir(), cwd=folder)
        if password := etree.fromstring(release.nzb).findtext(".//{*}meta[@type='password']"):
            first, _second, *_ = sorted(folder.glob("*.7z.*"))
            with pytest.raises(subprocess.CalledProcessError):
                run("7zz", "l", "-pwrong", first, cwd=folder)
            run("7zz", "x", f"-p{password}", first, cwd=folder)

        assert payload(folder) == promised
        for video in folder.glob("*.mkv"):
            assert not run("ffmpeg", "-v", "error", "-i", video, "-f", "null", "-", cwd=folder).stderr

    assert ready_as_posted == [True, False, False, False]
    assert len({digest for release in releases for digest in release.expected.values()}) == 6
    assert not list((tmp_path / "scratch [1]").iterdir())


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """A PATH that holds only the three programs."""
    folder = tmp_path / "bin"
    folder.mkdir()
    for program in ("ffmpeg", "par2", "7zz"):
        (folder / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.mark.parametrize("program", ["ffmpeg", "par2", "7zz"])
def test_a_missing_program_is_named(programs, tmp_path, program):
    (programs / program).unlink()
    with pytest.raises(ConfigurationFault, match=f"needs {program} on the PATH"):
        build_releases(Spool(tmp_path / "spool"), tmp_path)


def test_a_failing_program_is_quoted(programs, tmp_path):
    (programs / "ffmpeg").unlink()
    (programs / "ffmpeg").write_text("#!/bin/sh\necho 'Unknown encoder libx264' >&2\nexit 1\n")
    (programs / "ffmpeg").chmod(0o755)
    with pytest.raises(ConfigurationFault, match=r"^ffmpeg .*: Unknown encoder libx264\.$"):
        build_releases(Spool(tmp_path / "spool"), tmp_path)
