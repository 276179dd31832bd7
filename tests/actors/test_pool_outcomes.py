"""What the pool tells the queue when a transfer cannot go on."""

import errno
import os

import pytest

from nooklet.actors.pool.process import _outcome_of
from nooklet.actors.pool.protocol import JobRejected, Postponed
from nooklet.demo.provider import DemoProvider
from nooklet.runtime.faults import Cause
from nooklet.usenet.nntp import scheduler
from tests.support.archives import make_rar, video
from tests.support.transfers import Release, bodies_asked

FILM = {"Film.mkv": video(400_000)}


@pytest.fixture
def release(tmp_path, monkeypatch):
    monkeypatch.setattr(scheduler, "RECONNECT_DELAYS", (0.01,))
    release = Release(tmp_path)
    release.post(make_rar("Film", FILM, volume_bytes=150_000))
    return release


@pytest.fixture
def provider(release):
    with DemoProvider(release.spool) as provider:
        yield provider


@pytest.mark.parametrize(
    ("reply", "cause", "words"),
    [
        ("502 Too many connections", Cause.INFRASTRUCTURE, "no more connections"),
        ("481 max simultaneous IP addresses reached", Cause.INFRASTRUCTURE, "another address"),
        ("482 Download limit exceeded", Cause.INFRASTRUCTURE, "used up or expired"),
        ("400 Back soon", Cause.INFRASTRUCTURE, "dropped the connection"),
        ("481 Authentication failed", Cause.CONFIGURATION, "refused the login"),
    ],
)
async def test_a_refusal_is_a_wait_that_names_its_cause(release, provider, reply, cause, words):
    provider.refusal = reply
    outcome = await _outcome_of(release.transfer(provider))
    assert isinstance(outcome, Postponed)
    assert outcome.cause is cause
    assert words in outcome.reason
    assert reply in outcome.reason


async def test_missing_articles_count_against_the_release(release, provider):
    provider.missing = {release.ids()[5]}
    assert isinstance(await _outcome_of(release.transfer(provider)), JobRejected)


async def test_a_disk_that_fills_is_a_wait_and_what_was_written_is_kept(release, provider, monkeypatch):
    room, write = 300_000, os.pwrite

    def write_while_there_is_room(descriptor, data, offset):
        nonlocal room
        if (room := room - len(data)) < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data, offset)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", write_while_there_is_room)
        outcome = await _outcome_of(release.transfer(provider))
    assert isinstance(outcome, Postponed)
    assert outcome.cause is Cause.INFRASTRUCTURE
    assert str(release.folder) in outcome.reason

    with DemoProvider(release.spool) as later:
        assert (await release.download(later))[1] == FILM
    assert 0 < len(bodies_asked(later)) < 0.7 * len(release.ids())


@pytest.mark.parametrize(
    ("code", "takes_new_files", "affects_all"),
    [
        (errno.EFBIG, True, False),
        (errno.EILSEQ, True, False),
        (errno.EIO, True, False),
        (errno.EIO, False, True),
        (errno.EROFS, False, True),
        (errno.ENOSPC, True, True),
    ],
)
async def test_only_an_error_of_the_whole_drive_holds_up_the_queue(
    release, provider, monkeypatch, code, takes_new_files, affects_all
):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "pwrite", fail)
    if not takes_new_files:
        monkeypatch.setattr("tempfile.TemporaryFile", fail)
    assert (await _outcome_of(release.transfer(provider))).affects_all is affects_all
