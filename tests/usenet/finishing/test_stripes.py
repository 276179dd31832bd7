"""A repair in stripes: that it is right, and how little it puts on the disk."""

import random

import pytest

from nooklet.runtime import programs
from nooklet.runtime.faults import ContentFault
from nooklet.usenet.manifest import POSTED
from nooklet.usenet.placement.plan import PLACED
from nooklet.usenet.postprocessing import stripes
from nooklet.usenet.transfer.transfer import TransferOptions
from tests.support.archives import make_par2, make_rar, video

FILM = {"Film.mkv": video(600_001)}


@pytest.fixture
def scratch_sizes(monkeypatch):
    """The size of the stripe at each run of par2. A small release gets as many stripes as a large one."""
    sizes, run = [], programs.run

    def measure(program, arguments, **options):
        if program.name == "par2":
            sizes.append((options["folder"] / arguments[-1]).stat().st_size)
        return run(program, arguments, **options)

    monkeypatch.setattr(programs, "run", measure)
    monkeypatch.setattr(stripes, "_SMALL_STRIPE", 0)
    monkeypatch.setattr(stripes, "_MIN_WIDTH", 4)
    return sizes


def rebuilt(folder, slices, lost, exponents):
    """Rebuild some of these slices, which are of one length, from the blocks with those exponents."""
    (film := folder / "film").write_bytes(b"".join(slices))
    made = stripes.make_blocks(programs.require(programs.PAR2), film, len(slices[0]), exponents)
    (posted := folder / "blocks").write_bytes(b"".join(made))
    blocks = [stripes.RecoveryBlock(each, posted, at * len(slices[0])) for at, each in enumerate(exponents)]

    def read(number, offset, length):
        assert number not in lost
        return slices[number][offset : offset + length]

    paths = stripes.SliceRebuilder(folder, list(map(len, slices)), lost, read, blocks).rebuild(lambda _: None)
    return [paths[number].read_bytes() for number in lost]


@pytest.mark.parametrize(
    ("count", "length", "losses", "exponents"),
    [
        (1, 4, 1, [0]),
        (5, 40_004, 5, [0, 2, 3, 40, 900]),
        (300, 64, 7, [1, 50, *range(100, 108)]),
        (300, 64, 210, range(31, 241)),
    ],
    ids=["smallest", "all lost", "blocks to spare", "many lost"],
)
def test_any_blocks_rebuild_any_slices(tmp_path, count, length, losses, exponents):
    chance = random.Random(count)
    slices = [chance.randbytes(length) for _ in range(count)]
    lost = sorted(chance.sample(range(count), losses))
    assert rebuilt(tmp_path, slices, lost, exponents) == [slices[number] for number in lost]


def test_blocks_without_a_solution_are_made_up_for_by_another(tmp_path):
    # The constants of slices 1 and 129 are 2 ** 2 and 2 ** 259, whose 255th powers are equal.
    slices = [bytes([number]) * 8 for number in range(130)]
    with pytest.raises(ContentFault, match="could not repair it"):
        rebuilt(tmp_path, slices, [1, 129], [0, 255])
    assert rebuilt(tmp_path, slices, [1, 129], [0, 255, 600]) == [slices[1], slices[129]]


def volumes(**options):
    return make_rar("Film", FILM, volume_bytes=170_000, **options)


def pieces():
    content = FILM["Film.mkv"]
    return {f"Film.mkv.{at + 1:03}": content[at * 170_000 :][:170_000] for at in range(4)}


def protected(files, over=None):
    return files | make_par2("Film", over or files, slice_bytes=20_004, blocks=8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: protected(FILM),
        lambda: protected(pieces()),
        lambda: protected(pieces(), FILM),
        lambda: protected(volumes()),
        lambda: protected(volumes(password="secret")),
    ],
    ids=["plain", "split", "split after par2", "stored", "encrypted"],
)
async def test_a_video_is_repaired_in_place_with_little_scratch(release, provider, scratch_sizes, make):
    release.options = TransferOptions("Film", ["secret"])
    release.post(make(), article_bytes=40_000)
    provider.missing = {release.ids()[2], release.ids()[7]}
    await release.fetch(provider)
    fetched = [*release.folder.glob(f"{POSTED}/*"), *release.folder.glob(f"{PLACED}/*")]
    (inode,) = {path.stat().st_ino for path in fetched if path.stat().st_size > 400_000}

    finished, files = release.finish()

    assert (files, finished.repaired) == (FILM, True)
    assert (release.folder / "result" / "Film.mkv").stat().st_ino == inode
    assert len(scratch_sizes) >= 12
    assert max(scratch_sizes) < len(FILM["Film.mkv"]) / 11


@pytest.mark.parametrize(("slices", "length"), [(1500, 1_433_600), (2000, 25 << 20), (32_768, 716_800)])
def test_the_stripes_of_a_large_release_fit_the_space_that_is_reserved(slices, length):
    assert stripes.stripe_width([length] * slices) <= length / 12
