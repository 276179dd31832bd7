import errno
import itertools
import os
import random
import time

import pytest

from nooklet.usenet.placement.plan import DirectWriter


def write_shuffled(writer, path, seed):
    chance = random.Random(seed)
    content = chance.randbytes(6 << 20)
    cuts = sorted({0, 1 << 20, len(content), *(chance.randrange(len(content)) for _ in range(9))})
    for start, end in chance.sample(list(itertools.pairwise(cuts)), len(cuts) - 1):
        writer.write(path, start, content[start:end])
    return content


@pytest.mark.parametrize("seed", range(5))
def test_writes_of_any_alignment_and_order_make_the_file(tmp_path, seed):
    assert write_shuffled(DirectWriter(), tmp_path / "film", seed) == (tmp_path / "film").read_bytes()


def test_a_filesystem_without_direct_writes_gets_plain_ones(tmp_path, monkeypatch):
    real_open = os.open

    def refuse_direct(path, flags, *mode):
        if flags & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return real_open(path, flags, *mode)

    monkeypatch.setattr(os, "open", refuse_direct)
    writer = DirectWriter()

    assert write_shuffled(writer, tmp_path / "film", 0) == (tmp_path / "film").read_bytes()
    assert not writer.is_direct


def test_a_slow_disk_goes_back_to_the_page_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count(step=0.2).__next__)
    writer = DirectWriter()

    assert write_shuffled(writer, tmp_path / "film", 0) == (tmp_path / "film").read_bytes()
    assert not writer.is_direct
