import pytest

from nooklet.releases.capacity import (
    MARGIN,
    Admit,
    BlockedByDisk,
    DiskSpace,
    SpaceNeed,
    TooLarge,
    WaitForSpace,
    admit,
    largest_download,
)


def disk(free, total=10_000, **options):
    return DiskSpace("/mnt", MARGIN + total, MARGIN + free, **options)


@pytest.mark.parametrize(
    ("active", "disks", "outcome"),
    [
        ([], [disk(200)], Admit),
        ([], [disk(199)], BlockedByDisk),
        ([], [disk(199, total=199)], TooLarge),
        ([], [disk(900), disk(199, holds_work=False)], BlockedByDisk),
        ([SpaceNeed(50, 20)], [disk(280)], Admit),
        ([SpaceNeed(50, 20)], [disk(279)], WaitForSpace),
        ([SpaceNeed(50, 20)], [disk(180)], WaitForSpace),
        ([SpaceNeed(50, 20)], [disk(179)], BlockedByDisk),
        ([SpaceNeed(50, 20, one_pass=True)], [disk(230)], Admit),
        ([SpaceNeed(50, 20, one_pass=True)], [disk(900), disk(249, holds_work=False)], WaitForSpace),
    ],
)
def test_a_new_release_needs_twice_its_size_beside_what_is_reserved(active, disks, outcome):
    assert isinstance(admit(SpaceNeed(100), active, disks), outcome)
    assert (largest_download(active, disks) >= 100) == (outcome is Admit)


def test_a_resumed_job_is_not_charged_for_what_it_has_written():
    assert admit(SpaceNeed(100, 90), [], [disk(110)]) == Admit()
    assert admit(SpaceNeed(100, 90, one_pass=True), [], [disk(10)]) == Admit()
